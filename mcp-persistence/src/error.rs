//! Why a database cannot be used.

use std::time::Duration;

/// A database's failure. Its text holds no URL and no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DatabaseError {
    /// The text given for its location names no database that we can use.
    #[error("not a usable database URL: {0}")]
    Location(String),
    /// It cannot be reached, or a statement failed.
    #[error("cannot use the database: {0}")]
    Failed(String),
    /// A connection pooler before it is set up in a way that we cannot use.
    #[error("PgBouncer refuses the gateway; {0}")]
    Pooler(String),
    /// Its key cannot be changed while a gateway uses the old one.
    #[error(
        "a gateway is using the database; stop every gateway, and wait 30 seconds for one that was killed"
    )]
    InUse,
    /// A later version has migrated it.
    #[error(
        "the database has schema version {found}, and this gateway knows only up to {known}; \
         upgrade the gateway"
    )]
    #[non_exhaustive]
    NewerSchema {
        /// The database's version.
        found: i64,
        /// The latest that this build has.
        known: i64,
    },
    /// Its records are encrypted under another key.
    #[error(
        "the database is sealed with another secret key (its id is {found}, ours is {ours}); \
         set MCP_GATEWAY_SECRET_KEY to that key, or use another database"
    )]
    #[non_exhaustive]
    WrongKey {
        /// The id of the key that sealed it.
        found: String,
        /// The id of the key that was given.
        ours: String,
    },
}

impl DatabaseError {
    /// Whether it may pass with no change to a setting or a key.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    pub(crate) fn no_answer(limit: Duration) -> Self {
        Self::Failed(format!("no answer in {} s", limit.as_secs_f32()))
    }
}
