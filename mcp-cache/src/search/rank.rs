//! Scoring the tools for a query in words.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use super::index::{SearchIndex, Term};
use super::words::{self, Side};
use super::{MAX_RESULTS, related};

/// The words of a query that are read.
const MAX_WORDS: usize = 128;
/// What a related, longer or shorter word is worth beside the word itself.
const NEAR_MISS: f32 = 0.5;
/// The least that two stems must share for one to stand for the other, as `repo` for `repositori`.
const SHORTEST_PREFIX: usize = 4;
const MAX_LONGER_STEMS: usize = 16;
/// More would let `photoshop` find every `photo`.
const MAX_DROPPED_LETTERS: usize = 3;
/// A routing hint multiplies a score by this at priority 0, and by one more at 100.
const LEAST_LIFT: f32 = 1.5;

#[derive(Clone, Copy, Default)]
struct Score {
    total: f32,
    /// The part of it that is for the word of the query numbered `word`.
    share: f32,
    word: u32,
}

impl SearchIndex {
    /// The best admitted tools whose score is above `floor`. Ties keep the order of the index.
    pub(super) fn rank(
        &self,
        text: &str,
        floor: f32,
        admits: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let mut best: Vec<(f32, usize)> = Vec::with_capacity(MAX_RESULTS + 1);
        let mut bar = floor;
        for (place, Score { total, .. }) in self.scores(text).into_iter().enumerate() {
            if total > bar && admits(place) {
                best.insert(best.partition_point(|it| it.0 >= total), (total, place));
                best.truncate(MAX_RESULTS);
                bar = best.get(MAX_RESULTS - 1).map_or(floor, |last| last.0);
            }
        }
        best.into_iter().map(|(_, place)| place).collect()
    }

    fn scores(&self, text: &str) -> Vec<Score> {
        let mut words = Vec::new();
        words::split(text, Side::Query, |word| words.push(word.to_owned()));
        words.truncate(MAX_WORDS);
        let mut counts = BTreeMap::<String, f32>::new();
        for word in &words {
            *counts.entry(words::stem(word).into()).or_default() += 1.0;
        }

        let mut scores = vec![Score::default(); self.tools.len()];
        let mut word = 0;
        // A tool gets its best reading of each word, not the sum of them.
        let mut credit = |readings: &[(&Term, f32)], emphasis: f32| {
            word += 1;
            for (term, worth) in readings {
                for (place, strength) in &term.postings {
                    let (score, share) =
                        (&mut scores[*place as usize], emphasis * worth * strength);
                    let earlier = if score.word == word { score.share } else { 0.0 };
                    score.total += (share - earlier).max(0.0);
                    (score.share, score.word) = (share.max(earlier), word);
                }
            }
        };
        for (stem, count) in &counts {
            credit(&self.readings(stem), 1.0 + count.ln() / 2.0);
        }
        // `git hub` finds `github`.
        let pairs = words.windows(2).map(|pair| pair.concat());
        let mut compounds: Vec<_> = pairs.map(|it| words::stem(&it).into_owned()).collect();
        compounds.sort_unstable();
        compounds.dedup();
        compounds.retain(|stem| !counts.contains_key(stem));
        for term in compounds.iter().filter_map(|stem| self.terms.get(stem)) {
            credit(&[(term, term.rarity)], 1.0);
        }

        let is_said = |keyword: &Vec<String>| {
            !keyword.is_empty() && keyword.iter().all(|stem| counts.contains_key(stem))
        };
        for hint in self
            .hints
            .iter()
            .filter(|it| it.keywords.iter().any(is_said))
        {
            let lift = LEAST_LIFT + f32::from(hint.priority) / 100.0;
            hint.tools.iter().for_each(|it| scores[*it].total *= lift);
        }
        scores
    }

    /// The terms that `stem` may mean, and what each is worth. A rare stand-in for a common word is
    /// worth no more than the common one.
    fn readings(&self, stem: &str) -> Vec<(&Term, f32)> {
        let exact = self.terms.get(stem);
        let related = related::to(stem).iter();
        let mut near: Vec<_> = related.filter_map(|it| self.terms.get(it)).collect();
        if stem.len() >= SHORTEST_PREFIX && stem.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            let following = self.terms.range::<str, _>((Excluded(stem), Unbounded));
            let longer = following.take_while(|(other, _)| other.starts_with(stem));
            near.extend(longer.take(MAX_LONGER_STEMS).map(|(_, term)| term));
            let shortest = SHORTEST_PREFIX.max(stem.len() - MAX_DROPPED_LETTERS);
            near.extend((shortest..stem.len()).filter_map(|end| self.terms.get(&stem[..end])));
        }
        let ceiling = exact.map_or(f32::MAX, |term| term.rarity);
        let near = near
            .into_iter()
            .map(|term| (term, NEAR_MISS * term.rarity.min(ceiling)));
        near.chain(exact.map(|term| (term, term.rarity))).collect()
    }
}
