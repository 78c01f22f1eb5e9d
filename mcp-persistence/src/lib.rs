//! SQLite and PostgreSQL storage for the gateway: one [`Database`], its migrations, and the stores
//! that live in it.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use mcp_auth::Key;
//! use mcp_persistence::{Database, Location};
//!
//! let key = Key::from_file("data/secret.key".as_ref())?;
//! let database = Database::open(&Location::sqlite("data/gateway.db"), &key).await?;
//! let (tokens, tasks) = (database.token_store(), database.task_store());
//! # Ok(())
//! # }
//! ```
//!
//! The storage traits belong to the crates that use them. This is the only crate that may depend on
//! sqlx, and none of sqlx's types is in a public signature.

mod cipher;
mod commit;
mod database;
mod engine;
mod error;
mod location;
mod migrations;
mod statement;
mod tasks;
mod tokens;

pub use database::Database;
pub use error::DatabaseError;
pub use location::Location;
