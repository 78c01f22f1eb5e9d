//! All that differs between the two engines' SQL.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    /// An expression for the database's clock, in milliseconds since the epoch. Leases go by it, so
    /// replicas need not agree on the time.
    pub(crate) fn now_ms(self) -> &'static str {
        match self {
            Self::Sqlite => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
            Self::Postgres => "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
        }
    }

    /// Starts the transaction of a migration.
    pub(crate) fn begin_migration(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN IMMEDIATE",
            // A stricter default would hide what the previous holder of the lock committed.
            Self::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED",
        }
    }

    /// Makes other migrations wait for this one. SQLite's `BEGIN IMMEDIATE` has done so already.
    pub(crate) fn exclude_migrations(self) -> Option<&'static str> {
        match self {
            Self::Sqlite => None,
            // Any number will do, as long as it never changes.
            Self::Postgres => Some("SELECT 1 FROM pg_advisory_xact_lock(7882267301942511)"),
        }
    }
}
