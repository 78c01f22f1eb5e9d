#![doc = include_str!("../README.md")]
//!
//! A [`CatalogCache`] follows each server through a [`CatalogSource`] and publishes a new
//! [`Catalog`] whenever something changes. Readers take the current one without a lock, and resolve
//! names in it by table. Each tool passes the guards on its way in ([`scan`], [`Pins`]), and can be
//! found by [`search`].
//!
//! Of `mcp-transport` this crate uses only the wire types: it does not know how a server is reached.

mod apps;
mod cache;
mod catalog;
mod claims;
mod discovery;
mod follower;
mod guard;
mod hints;
mod item;
mod naming;
mod personal;
mod schema;
pub mod search;
mod skills;
mod source;
mod uris;
mod utility;

pub use apps::AppRole;
pub use cache::CatalogCache;
pub use catalog::{AudienceList, Catalog, Route, ServerCatalog, View};
pub use claims::Claims;
pub use guard::{Pins, Suspicion, scan};
pub use hints::ToolHints;
pub use naming::named_after;
pub use personal::PersonalCatalogs;
pub use source::{CatalogSource, Change, Presence, SourceError};
pub use uris::unmarked;
pub use utility::Utility;
