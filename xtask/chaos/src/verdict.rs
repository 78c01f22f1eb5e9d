//! The checks, each printed with its figures whether it holds or not.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::fleet::Fleet;
use crate::ledger::{Answer, Books};
use crate::run::tally;

/// Refusing everything would pass every other check.
const LEAST_SERVED_PERCENT: usize = 70;
const LEAST_SERVED_PERCENT_OF_ONE_SERVER: usize = 25;
/// Over 100,000 calls this is about 70 bytes a call.
const MOST_GROWTH_KIBIBYTES: u64 = 4096;
const EXAMPLES: usize = 5;

/// The gateway's anonymous memory after so many answers.
pub(crate) struct Sample {
    pub(crate) answered: usize,
    pub(crate) kibibytes: u64,
}

#[derive(Default)]
pub(crate) struct Verdict {
    failures: usize,
}

impl Verdict {
    pub(crate) fn calls(&mut self, books: &Books, calls: usize, fleet: &Fleet) {
        let mut kinds = BTreeMap::<Answer, usize>::new();
        for (_, answer) in books.answers.values() {
            *kinds.entry(*answer).or_default() += 1;
        }
        let answered = books.answers.len();
        let text = format!("{answered} of {calls} calls answered exactly once");
        self.check(
            answered == calls,
            format!("{text}: {}", tally(kinds.clone())),
        );
        self.none("missing, doubled or malformed answers", &books.misanswered);
        let progress = books.progress_notifications;
        self.none(
            &format!("calls, answers or progress ({progress} checked) in the wrong hands"),
            &books.misdelivered,
        );
        let has_hurt = kinds.contains_key(&Answer::OutcomeUnknown);
        self.check(has_hurt, "the faults cut calls short");
        self.side_effects(books);
        self.served_share(books, fleet);
    }

    fn side_effects(&mut self, books: &Books) {
        let repeated = books.runs.iter().filter(|(_, runs)| **runs > 1);
        let repeated = repeated.map(|(call, runs)| format!("call {call} ran {runs} times"));
        self.none(
            &format!("of {} side effects ran twice", books.runs.len()),
            &Vec::from_iter(repeated),
        );
        let contradicted = books.answers.iter().filter_map(|(call, (_, answer))| {
            let has_run = books.runs.contains_key(call);
            let agrees =
                *answer == Answer::OutcomeUnknown || has_run == (*answer == Answer::Served);
            (!agrees).then(|| format!("call {call} was answered {answer:?}; it ran: {has_run}"))
        });
        self.none(
            "calls ran though reported as not sent, or were served without running",
            &Vec::from_iter(contradicted),
        );
    }

    fn served_share(&mut self, books: &Books, fleet: &Fleet) {
        let percent = |only: Option<usize>| {
            let answers = books.answers.values();
            let answers = answers.filter(|(server, _)| only.is_none_or(|only| only == *server));
            let served = answers.clone().filter(|(_, it)| *it == Answer::Served);
            (served.count() * 100).checked_div(answers.count())
        };
        let all = percent(None).unwrap_or_default();
        self.check(
            all >= LEAST_SERVED_PERCENT,
            format!("{all}% of the calls served (at least {LEAST_SERVED_PERCENT}%)"),
        );
        let servers = fleet.servers.iter().enumerate();
        let shares =
            servers.filter_map(|(index, it)| Some((percent(Some(index))?, it.mock.name())));
        let (least, name) = shares.min().unwrap_or_default();
        let bound = LEAST_SERVED_PERCENT_OF_ONE_SERVER;
        self.check(
            least >= bound,
            format!("{least}% served by {name}, the worst server (at least {bound}%)"),
        );
    }

    /// Compares medians, which neither the warm-up nor a burst of restarts can move.
    pub(crate) fn memory(&mut self, samples: &[Sample], calls: usize) {
        let median = |percent: RangeInclusive<usize>| {
            let within = |sample: &&Sample| percent.contains(&(sample.answered * 100 / calls));
            let amounts = samples.iter().filter(within).map(|it| it.kibibytes);
            let mut amounts: Vec<u64> = amounts.collect();
            amounts.sort_unstable();
            amounts.get(amounts.len() / 2).copied()
        };
        let Some((early, late)) = median(20..=39).zip(median(80..=100)) else {
            return self.check(false, "too few samples of memory");
        };
        let fifths = [0, 20, 40, 60, 80].map(|from| median(from..=from + 19).unwrap_or_default());
        self.check(
            late <= early + MOST_GROWTH_KIBIBYTES,
            format!(
                "anonymous memory {early} KiB in the second fifth of the calls and {late} KiB in \
                 the last (at most {MOST_GROWTH_KIBIBYTES} more); by fifths {fifths:?}"
            ),
        );
    }

    pub(crate) fn descriptors(&mut self, at_start: usize, left: &[String], after: Duration) {
        let text = format!("{} descriptors {after:.0?} later", left.len());
        let holds = left.len() <= at_start;
        self.check(holds, format!("{text}, and {at_start} at the start"));
        if !holds {
            println!("        {:.2000}", left.join(" "));
        }
    }

    /// Expects no `offences`, and shows the first few.
    pub(crate) fn none(&mut self, what: &str, offences: &[String]) {
        self.check(offences.is_empty(), format!("{} {what}", offences.len()));
        for offence in offences.iter().take(EXAMPLES) {
            println!("        {offence:.2000}");
        }
    }

    pub(crate) fn conclude(self) -> anyhow::Result<()> {
        anyhow::ensure!(self.failures == 0, "{} checks failed", self.failures);
        Ok(())
    }

    pub(crate) fn check(&mut self, holds: bool, text: impl Display) {
        self.failures += usize::from(!holds);
        println!("{:<7} {text}", if holds { "ok" } else { "FAILED" });
    }
}
