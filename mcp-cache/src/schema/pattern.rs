//! The syntax of a JavaScript regular expression with the `u` flag, which is how Ajv compiles a pattern.
//!
//! This is ECMAScript 2024. Node 20 and 22 lack the inline flags and repeated group names of 2025.

use std::collections::HashSet;
use std::sync::LazyLock;

/// V8's limit.
const MAX_GROUPS: u64 = 32_767;

/// What `\p{...}` may name in Unicode 17, as `(kind, name)`.
static PROPERTIES: LazyLock<HashSet<(&str, &str)>> = LazyLock::new(|| {
    let lines = include_str!("unicode_properties.txt").lines();
    let lines = lines.filter_map(|line| line.split_once(": "));
    let names = lines.flat_map(|(kind, names)| names.split(' ').map(move |name| (kind, name)));
    names.collect()
});

pub(super) fn is_valid(pattern: &str) -> bool {
    let mut reader = Reader {
        rest: pattern,
        ..Reader::default()
    };
    reader.pattern().is_some()
        && reader.groups <= MAX_GROUPS
        && reader.highest_reference <= reader.groups
        && reader.referenced_names.is_subset(&reader.names)
}

/// What an escape or a member of a class stands for.
enum Atom {
    CodePoint(u32),
    Set,
}

/// Each method reads one construct, and gives `None` for a syntax error.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    groups: u64,
    highest_reference: u64,
    names: HashSet<String>,
    referenced_names: HashSet<String>,
}

impl<'a> Reader<'a> {
    fn pattern(&mut self) -> Option<()> {
        // For each open group, whether it can be repeated.
        let mut open = Vec::new();
        let mut can_repeat = false;
        while let Some(letter) = self.next() {
            can_repeat = match letter {
                '|' | '^' | '$' => false,
                '(' => {
                    open.push(self.group()?);
                    false
                }
                ')' => open.pop()?,
                '*' | '+' | '?' | '{' if can_repeat => {
                    if letter == '{' {
                        self.counts()?;
                    }
                    self.take("?");
                    false
                }
                '*' | '+' | '?' | '{' | '}' | ']' => return None,
                '[' => self.class().map(|()| true)?,
                '\\' if self.take("b") || self.take("B") => false,
                '\\' => self.reference_or_escape().map(|()| true)?,
                _ => true,
            };
        }
        open.is_empty().then_some(())
    }

    /// The start of a group. Returns whether the group can be repeated, which a lookaround cannot.
    fn group(&mut self) -> Option<bool> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|it| self.take(it)) {
            return Some(false);
        }
        if self.take("?:") {
            return Some(true);
        }
        self.groups += 1;
        if self.take("?<") {
            let name = self.name()?;
            self.names.insert(name).then_some(())?;
        }
        Some(true)
    }

    fn name(&mut self) -> Option<String> {
        let mut name = String::new();
        while !self.take(">") {
            let letter = if self.take("\\u") {
                char::from_u32(self.unicode_escape()?)?
            } else {
                self.next()?
            };
            let can_start = letter.is_alphabetic() || matches!(letter, '$' | '_');
            (can_start || (!name.is_empty() && letter.is_numeric())).then_some(())?;
            name.push(letter);
        }
        (!name.is_empty()).then_some(name)
    }

    fn counts(&mut self) -> Option<()> {
        let least = self.number(10)?;
        let most = self.take(",").then(|| self.number(10)).flatten();
        (self.take("}") && most.is_none_or(|most| least <= most)).then_some(())
    }

    fn class(&mut self) -> Option<()> {
        self.take("^");
        while !self.take("]") {
            let first = self.class_member()?;
            if !self.rest.starts_with("-]") && self.take("-") {
                match (first, self.class_member()?) {
                    (Atom::CodePoint(first), Atom::CodePoint(last)) if first <= last => {}
                    _ => return None,
                }
            }
        }
        Some(())
    }

    fn class_member(&mut self) -> Option<Atom> {
        match self.next()? {
            '\\' if self.take("b") => Some(Atom::CodePoint(8)),
            '\\' if self.take("-") => Some(Atom::CodePoint('-'.into())),
            '\\' => self.escape(),
            letter => Some(Atom::CodePoint(letter.into())),
        }
    }

    fn reference_or_escape(&mut self) -> Option<()> {
        if self.take("k<") {
            let name = self.name()?;
            self.referenced_names.insert(name);
        } else if self.rest.starts_with(|it| matches!(it, '1'..='9')) {
            self.highest_reference = self.highest_reference.max(self.number(10)?);
        } else {
            self.escape()?;
        }
        Some(())
    }

    fn escape(&mut self) -> Option<Atom> {
        Some(Atom::CodePoint(match self.next()? {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Some(Atom::Set),
            'p' | 'P' => return self.property(),
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            '0' if !self.rest.starts_with(|it: char| it.is_ascii_digit()) => 0,
            'c' => u32::from(self.next().filter(char::is_ascii_alphabetic)?) % 32,
            'x' => self.hex(2)?,
            'u' => self.unicode_escape()?,
            sign if r"^$\.*+?()[]{}|/".contains(sign) => sign.into(),
            _ => return None,
        }))
    }

    fn property(&mut self) -> Option<Atom> {
        let (property, rest) = self.rest.strip_prefix('{')?.split_once('}')?;
        self.rest = rest;
        let is_a = |kind, name| PROPERTIES.contains(&(kind, name));
        let is_known = match property.split_once('=') {
            None => is_a("category", property) || is_a("binary", property),
            Some(("General_Category" | "gc", name)) => is_a("category", name),
            Some(("Script" | "Script_Extensions" | "sc" | "scx", name)) => is_a("script", name),
            Some(_) => false,
        };
        is_known.then_some(Atom::Set)
    }

    /// What follows `\u`. Two escapes that form a surrogate pair are one code point.
    fn unicode_escape(&mut self) -> Option<u32> {
        if self.take("{") {
            let point = u32::try_from(self.number(16)?).ok()?;
            return (self.take("}") && point <= char::MAX.into()).then_some(point);
        }
        let high = self.hex(4)?;
        let after_high = self.rest;
        if (0xd800..0xdc00).contains(&high)
            && self.take("\\u")
            && let Some(low @ 0xdc00..0xe000) = self.hex(4)
        {
            return Some(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
        }
        self.rest = after_high;
        Some(high)
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        (0..digits).try_fold(0, |sum, _| Some(sum * 16 + self.next()?.to_digit(16)?))
    }

    /// One or more digits. A number that is too large counts as the largest.
    fn number(&mut self, radix: u32) -> Option<u64> {
        let end = self.rest.find(|it: char| !it.is_digit(radix));
        let (digits, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        (!digits.is_empty()).then(|| u64::from_str_radix(digits, radix).unwrap_or(u64::MAX))
    }

    fn next(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let letter = letters.next();
        self.rest = letters.as_str();
        letter
    }

    fn take(&mut self, text: &str) -> bool {
        let rest: Option<&'a str> = self.rest.strip_prefix(text);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }
}
