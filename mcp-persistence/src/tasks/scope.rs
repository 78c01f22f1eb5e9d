//! Whose tasks a store sees, where programs with different configs share a database.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use mcp_tasks::Handle;
use sqlx::Row;

use super::columns::key;
use crate::DatabaseError;
use crate::commit::Write;
use crate::database::Shared;
use crate::statement::Statement;

/// The value of the `config` column: a hash in hex, and so safe in SQL, or empty for all.
pub(crate) struct Scope(String);

impl Scope {
    pub(crate) const ALL: Self = Self(String::new());

    /// The config that one of `names` is known to stand for, the first such counting, or else a new
    /// one. All of them stand for it from then on.
    pub(crate) async fn named(
        database: &Arc<Shared>,
        names: &[&str],
    ) -> Result<Self, DatabaseError> {
        let hash = |name: &&str| hex::encode(&digest(&SHA256, name.as_bytes()).as_ref()[..8]);
        let (names, mut known) = (Vec::from_iter(names.iter().map(hash)), Vec::new());
        for name in &names {
            let select = Statement::new("SELECT config FROM task_configs WHERE name = $1");
            let row = database.read(&select.bind(name.clone())).await?.pop();
            known.push(row.and_then(|row| row.try_get::<String, _>(0).ok()));
        }
        let is_hex = |config: &&String| config.bytes().all(|byte| byte.is_ascii_hexdigit());
        // The last name is the one that two programs which start together are likeliest to share.
        let config = known.iter().flatten().find(is_hex).or(names.last());
        let config = config.cloned().unwrap_or_default();
        let insert = Statement::new(
            "INSERT INTO task_configs (name, config) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        for (name, _) in names
            .into_iter()
            .zip(known)
            .filter(|(_, known)| known.is_none())
        {
            // On a full disk the tasks can still be read, and a later start records the name.
            let _ = database
                .commit(Write::new(insert.clone().bind(name).bind(config.clone())))
                .await;
        }
        Ok(Self(config))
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
