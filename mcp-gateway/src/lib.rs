//! One endpoint in front of any number of MCP servers.
//!
//! [`Gateway`] is the whole runtime without a network face: give [`Gateway::handle`] an [`Origin`]
//! and a request. [`HttpFront`] and [`StdioFront`] put it before clients of either protocol era.
//!
//! ```
//! use mcp_auth::Caller;
//! use mcp_config::Config;
//! use mcp_gateway::{ApplyError, Gateway, Options, Origin};
//! use mcp_transport::Client;
//! use mcp_transport::wire::{Object, Request, Version};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let data_dir = tempfile::tempdir()?;
//! let gateway = Gateway::start(Config::default(), Options::new(data_dir.path())?)?;
//! let origin = Origin::new(Caller::local(), Client::new(Version::LEGACY));
//! let tools = gateway.handle(&origin, Request::new("tools/list", Object::new())).await?;
//! assert_eq!(tools.to_json().as_str(), r#"{"tools":[]}"#);
//! gateway.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! This crate composes the others. Logic that fits one of them belongs there.

pub mod blocking;
mod front;
mod gateway;
mod markup;
mod reload;
mod telemetry;
mod workspace;

pub use front::{HttpFront, ListenError, StdioFront};
pub use gateway::search::{HostPrompt, ToolEntry, ToolSet};
pub use gateway::{ApplyError, ApproveError, Gateway, Options, Origin, ServerStatus};
pub use gateway::{Interceptor, LocalTool, Purpose, TaskStorage, ToolCall, Verdict};
pub use mcp_transport::sampling::{Sampler, SamplingError, SamplingRequest};
pub use reload::ConfigFile;
pub use telemetry::enable_traces;
