//! MCP clients for stdio, Streamable HTTP and HTTP+SSE that relay raw JSON in either protocol era.
//!
//! From the bottom up: [`wire`] is messages and framing; a `Connector` opens one `Connection`,
//! finding out which era the server speaks and bridging it to the caller's; an `Upstream` keeps a
//! server's connections alive within the limits of a `Pool`. Everything but [`wire`] is behind the
//! default feature `client`.
//!
//! This crate never learns who a user is: it gets an opaque partition key.

pub mod wire;

#[cfg(feature = "client")]
mod backoff;
#[cfg(feature = "client")]
mod call;
#[cfg(feature = "client")]
mod connection;
#[cfg(feature = "client")]
mod error;
#[cfg(feature = "client")]
mod link;
#[cfg(feature = "client")]
mod pool;
#[cfg(feature = "client")]
mod process;
#[cfg(feature = "client")]
mod secrets;
#[cfg(feature = "client")]
mod session;

#[cfg(feature = "client")]
pub use {
    call::{Call, Client, ClientChannel, ClientId, LogLevel, Responder},
    connection::{
        Connection, Connector, HeaderSource, Subscription, Target, UpdateSink, Workspace,
    },
    error::{Delivery, Error, ErrorKind, Side},
    pool::{Changes, Partition, Pinned, Pool, State, Status, Upstream, is_within_share},
    process::MalwareCheck,
    session::StandardConnector,
};
