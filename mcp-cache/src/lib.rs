//! One immutable, well-named catalog of the tools, prompts and resources of many MCP servers.
//!
//! A [`CatalogCache`] follows each server through a [`CatalogSource`] and publishes a new
//! [`Catalog`] whenever something changes. Readers take the current one without a lock, and resolve
//! names in it by table.
//!
//! Of `mcp-transport` this crate uses only the wire types: it does not know how a server is reached.

mod cache;
mod catalog;
mod claims;
mod discovery;
mod follower;
mod item;
mod naming;
mod schema;
mod source;
mod uris;
mod utility;

pub use cache::CatalogCache;
pub use catalog::{Catalog, Route, ServerCatalog, View};
pub use claims::Claims;
pub use source::{CatalogSource, Change, Presence};
pub use utility::Utility;
