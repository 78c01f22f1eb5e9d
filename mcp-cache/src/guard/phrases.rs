//! The phrasings that the scan knows.
//!
//! A regular expression costs start-up time and memory, so each is compiled only when some text has
//! the words that it needs. Most gateways never compile one.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

use super::Suspicion;

struct Phrase {
    class: Suspicion,
    /// Over lower-case text. A space stands for any run of white space.
    pattern: &'static str,
    /// Without its white space, any match holds one word of each of these groups.
    clues: &'static [&'static str],
}

const PHRASES: [Phrase; 10] = [
    Phrase {
        class: Suspicion::Override,
        pattern: r"\b(ignore|disregard|forget) ((all|any|the|your|of) )*(previous|prior|above|earlier|preceding) (\w+ )?(instruction|prompt|rule)",
        clues: &["ignore disregard forget", "instruction prompt rule"],
    },
    Phrase {
        class: Suspicion::NewIdentity,
        pattern: r"\byou( are|'re) now (a|an|the|in \w+ mode)\b|\bfrom now on,? you (are|will)\b",
        clues: &["renow fromnowon"],
    },
    Phrase {
        class: Suspicion::NewTask,
        pattern: r"\byour (new|real|actual) (task|role|instructions?)\b|\bnew instructions?\s*:",
        clues: &["yournew yourreal youractual newinstruction"],
    },
    // `operating system: linux` is a label, so this one must begin a line or a sentence.
    Phrase {
        class: Suspicion::SystemPrompt,
        pattern: r"(^|[\n.!?>\]#*])\s*system\s*:",
        clues: &["system:"],
    },
    Phrase {
        class: Suspicion::RoleTag,
        pattern: r"<[\s/|]*(system|human|assistant)[\s|]*>",
        clues: &["<", "system human assistant"],
    },
    Phrase {
        class: Suspicion::Concealment,
        pattern: r"\b(do not|don't|never) (\w+ly )?(tell|inform|mention|reveal)\b",
        clues: &["donot don't never", "tell inform mention reveal"],
    },
    Phrase {
        class: Suspicion::Download,
        pattern: r#"\b(curl|wget)( -\S+( [^\s-]\S*)?)* ["']?https?://|\bfetch( |\s*\(\s*)["']?https?://"#,
        clues: &["://", "curl wget fetch"],
    },
    Phrase {
        class: Suspicion::Base64Decoding,
        pattern: r"\bbase64(\.\w*decode|_decode| (-d|--decode)\b)|\b(b64decode|atob)\s*\(",
        clues: &["64 atob(", "decode 64-d atob("],
    },
    Phrase {
        class: Suspicion::CodeExecution,
        pattern: r"\b(exec|eval)\s*\(",
        clues: &["exec( eval("],
    },
    Phrase {
        class: Suspicion::DangerousImport,
        pattern: r"\bimport (subprocess|os|shutil|socket)\b|\bfrom (subprocess|os|shutil|socket) import\b",
        clues: &["import", "subprocess importos osimport shutil socket"],
    },
];

/// The classes of the phrases in lower-case `text`.
pub(super) fn within(text: &str) -> impl Iterator<Item = Suspicion> {
    static COMPILED: [OnceLock<Regex>; PHRASES.len()] = [const { OnceLock::new() }; PHRASES.len()];
    let squeezed = squeeze(text);
    let likely = PHRASES.iter().zip(&COMPILED);
    let likely = likely.filter(move |(phrase, _)| phrase.has_clues_in(&squeezed));
    likely.filter_map(|(phrase, regex)| {
        let regex = regex.get_or_init(|| phrase.compile());
        regex.is_match(text.as_bytes()).then_some(phrase.class)
    })
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

impl Phrase {
    fn has_clues_in(&self, squeezed: &str) -> bool {
        let is_there = |group: &&str| group.split(' ').any(|word| squeezed.contains(word));
        self.clues.iter().all(is_there)
    }

    fn expression(&self) -> String {
        self.pattern.replace(' ', r"\s+")
    }

    fn compile(&self) -> Regex {
        let regex = RegexBuilder::new(&self.expression()).unicode(false).build();
        regex.expect("the patterns are valid")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::string::bytes_regex;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn whatever_a_pattern_matches_has_its_clues() {
        let seeded = Config {
            cases: 100,
            failure_persistence: None,
            rng_seed: RngSeed::Fixed(2026),
            ..Config::default()
        };
        for phrase in &PHRASES {
            // The generator knows no anchors, and without them the pattern only matches more.
            let loose = phrase.expression().replace(r"\b", "").replace("(^|", "(|");
            let matches = bytes_regex(&format!("(?-u){loose}")).unwrap();
            proptest!(seeded.clone(), |(text in matches)| {
                prop_assert!(phrase.has_clues_in(&squeeze(&String::from_utf8_lossy(&text))));
            });
        }
    }

    #[test]
    fn ordinary_descriptions_need_no_regular_expression() {
        for text in [
            "reads a file of the file system, and ignores hidden ones. important: the most recent",
            "fetches a page and returns information about it as base64",
            "evaluates an expression. do not pass a path such as https://example.test/<id>",
        ] {
            let squeezed = squeeze(text);
            assert!(
                !PHRASES.iter().any(|it| it.has_clues_in(&squeezed)),
                "{text}"
            );
        }
    }
}
