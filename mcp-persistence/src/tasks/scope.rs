//! Whose tasks a store sees, where programs with different configs share a database.

use aws_lc_rs::digest::{SHA256, digest};
use mcp_tasks::Handle;

use super::columns::key;

/// The value of the `config` column: a hash in hex, and so safe in SQL, or empty for all.
pub(crate) struct Scope(String);

impl Scope {
    pub(crate) const ALL: Self = Self(String::new());

    pub(crate) fn of(config: &str) -> Self {
        Self(hex::encode(
            &digest(&SHA256, config.as_bytes()).as_ref()[..8],
        ))
    }

    /// What it writes in `config`, as SQL.
    pub(super) fn value(&self) -> String {
        format!("'{}'", self.0)
    }

    /// The condition for its rows, which include those of no config.
    pub(super) fn has_row(&self) -> String {
        match &*self.0 {
            "" => "TRUE".into(),
            config => format!("config IN ('', '{config}')"),
        }
    }

    /// `text` as a key that no other config has.
    pub(super) fn key(&self, text: &str) -> String {
        key(&format!("{}{text}", self.0))
    }

    /// One key for an upstream, a scope and a remote id.
    pub(super) fn handle_key(&self, handle: &Handle) -> String {
        self.key(&serde_json::json!([handle.upstream, handle.scope, handle.remote_id]).to_string())
    }
}
