//! Finding a few tools among thousands, with no model.
//!
//! [`SearchIndex`] needs no catalog and no runtime. [`Catalog::search`](crate::Catalog::search) keeps
//! one for each snapshot.

mod document;
mod index;
mod pattern;
mod promotions;
mod query;
mod rank;
mod related;
mod tools;
mod words;

pub use document::Document;
pub use index::SearchIndex;
pub use promotions::{Promoted, Promotions};
pub use tools::{
    CALL_TOOL, READ_ONLY_CALL_TOOL, SEARCH_TOOL, call_tool, read_only_call_tool, search_tool,
};

/// The most results of a query, other than `select:`.
const MAX_RESULTS: usize = 5;
/// The most names that `select:` reads.
pub const MAX_SELECTED: usize = 20;
const MAX_QUERY_BYTES: usize = 8192;
const MAX_TOOLS: usize = 250_000;

/// What a query found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found<T> {
    /// The tools, best first.
    pub tools: Vec<T>,
    /// The names after `select:` that lead to no admitted tool.
    pub unknown: Vec<String>,
    /// Whether `select:` named too many tools, or a regular expression ran out of time.
    pub is_cut_short: bool,
}

impl<T> Found<T> {
    fn all(tools: Vec<T>) -> Self {
        Self {
            tools,
            unknown: Vec::new(),
            is_cut_short: false,
        }
    }

    pub(crate) fn filter_map<U>(self, convert: impl FnMut(T) -> Option<U>) -> Found<U> {
        Found {
            tools: self.tools.into_iter().filter_map(convert).collect(),
            unknown: self.unknown,
            is_cut_short: self.is_cut_short,
        }
    }
}

/// Why there is no answer to a query.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// The fault is the query's.
    #[error("the query is longer than {MAX_QUERY_BYTES} bytes")]
    QueryTooLong,
    /// No index was built.
    #[error("the search index cannot hold more than {MAX_TOOLS} tools")]
    TooManyTools,
    /// The thread that was building or reading the index ended early.
    #[error("the search was interrupted")]
    Interrupted,
}
