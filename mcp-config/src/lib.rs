//! Reads the MCP server lists that people already have into one model.
//!
//! This crate depends on no other crate of the workspace, starts no process and opens no socket.

mod secret;
mod server;
mod settings;

pub use secret::Secret;
pub use server::{
    ClientCertificate, Elicitation, Endpoint, Era, Isolation, Remote, RemoteTransport, Sampling,
    SamplingAudit, Server, Stdio, Tls, ToolFilter, Verification,
};
pub use settings::{Limits, Llm, Naming, Settings, Workspaces};
