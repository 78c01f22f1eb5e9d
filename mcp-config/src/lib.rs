//! Reads the MCP server lists that people already have into one model.
//!
//! This crate depends on no other crate of the workspace, starts no process and opens no socket.

mod config;
mod diagnostic;
mod environment;
mod file;
mod filter;
mod locate;
mod redact;
mod secret;
mod server;
mod settings;
mod signature;
mod words;

pub use config::{Config, Entry};
pub use diagnostic::Diagnostic;
pub use environment::Environment;
pub use filter::ToolFilter;
pub use locate::locate;
pub use redact::Redactor;
pub use secret::Secret;
pub use server::{
    ClientCertificate, Elicitation, Endpoint, Era, Isolation, Remote, RemoteTransport, Sampling,
    SamplingAudit, Server, Stdio, Tls, Verification,
};
pub use settings::{Limits, Llm, Naming, Settings, Workspaces};
pub use signature::Signature;
