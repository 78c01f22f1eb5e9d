//! The place for SQL: repositories and migrations for SQLite and PostgreSQL.
//!
//! The crate holds no code yet. It implements the storage traits of `mcp-tasks` and `mcp-auth`, and
//! is the only crate that may depend on sqlx.
