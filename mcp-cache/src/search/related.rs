//! A small thesaurus of what software does and what it works on: one group of English words a line.
//! It has no subjects, such as travel or finance, since any choice of them suits one catalog only.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::words::stem;

/// The other stems in the groups of `stem`.
pub(super) fn to(stem: &str) -> &'static [String] {
    static RELATED: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(read);
    RELATED.get(stem).map_or(&[], Vec::as_slice)
}

fn read() -> HashMap<String, Vec<String>> {
    let mut related = HashMap::<_, Vec<_>>::new();
    for line in include_str!("related_words.txt").lines() {
        let group: Vec<String> = line.split(' ').map(|word| stem(word).into()).collect();
        for member in &group {
            let others = group.iter().filter(|other| *other != member).cloned();
            related.entry(member.clone()).or_default().extend(others);
        }
    }
    related
}
