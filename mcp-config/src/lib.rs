//! Reads the MCP server lists that people already have into one model.
//!
//! [`locate()`] finds the file and [`Config::load`] reads it, in three steps: its bytes become text,
//! the text becomes a tree that is the same for JSON, YAML and TOML, and one normalising pass turns
//! the tree into [`Server`]s and [`Settings`].
//!
//! ```
//! use mcp_config::{Config, Environment};
//!
//! let text = r#"{"mcpServers": {
//!   "wiki": {"url": "https://wiki.example/mcp", "headers": {"X-Key": "${WIKI_KEY}"}},
//!   "oops": {"args": ["--verbose"]},
//! }}"#;
//! let environment = Environment::default().with_variable("WIKI_KEY", "abc");
//! let config = Config::parse(text, "servers.json".as_ref(), &environment)?;
//!
//! // A bad entry never stops the good ones.
//! assert!(config.servers().map(|server| &server.name).eq(["wiki"]));
//! assert!(config.errors[0].to_string().starts_with("servers.json:3:3: mcpServers.oops: "));
//! # Ok::<(), mcp_config::Diagnostic>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Notice that the file has changed | [`Signature`] |
//! | Show and change its servers without showing their secrets | `edit`, with the default feature of that name |
//! | Move the servers of the user's clients into one file | `edit::adopt` |
//! | Judge a command line, or find the packages that it runs | [`launch`] |
//! | Keep a server's secrets out of a log | [`Redactor`] |
//! | Check a file in an editor | [`json_schema`] |
//! | Write a key or a token where only its owner can read it | [`private_file`] |
//!
//! The model can grow, so build its types from `new` or `default` and then set their fields.
//!
//! This crate depends on no other crate of the workspace, starts no process and opens no socket.
//! With the feature `http-client` it builds the HTTP clients that the other crates use.

mod access;
pub mod case;
mod config;
mod credentials;
mod diagnostic;
mod dialect;
mod document;
mod dotenv;
#[cfg(feature = "edit")]
pub mod edit;
mod environment;
pub mod fairness;
mod file;
mod filter;
mod guards;
#[cfg(feature = "http-client")]
pub mod http_client;
pub mod launch;
mod locate;
mod loopback;
mod loops;
mod normalize;
mod osv;
mod overrides;
mod pattern;
pub mod private_file;
mod redact;
mod results;
mod rules;
mod sandbox;
mod search;
mod secret;
mod server;
mod settings;
mod signature;
mod tasks;
mod text;
mod variables;
mod words;

pub use access::{
    ApiKey, Auth, Group, IdentityProvider, Jwt, LOCAL_USER, Login, MAX_ID_BYTES, MIN_KEY_BYTES,
    is_valid_id,
};
pub use config::{Config, Entry};
pub use credentials::{
    ContextHeaders, Credentials, OAuth, OAuthGrant, OAuthResource, OnMissing, UserAuth,
};
pub use diagnostic::Diagnostic;
pub use environment::Environment;
pub use file::MAX_FILE_BYTES;
pub use filter::ToolFilter;
pub use guards::{GuardAction, Guards};
pub use locate::{locate, named_config, searched_paths, user_config};
pub use loopback::is_loopback;
pub use loops::refuse_loop;
pub use normalize::json_schema;
pub use osv::Osv;
pub use overrides::ToolOverride;
pub use redact::{Redactor, SecretFilter};
pub use results::Results;
pub use rules::{Action, Approvals, Approver, Rule, ToolPattern};
pub use sandbox::{HostList, HostPattern, Network, NotAHost, Sandbox, SandboxRules};
pub use search::{Embeddings, Routing, ToolSearch};
pub use secret::Secret;
pub use server::{
    ClientCertificate, Elicitation, Endpoint, Era, Isolation, Remote, RemoteTransport, Sampling,
    SamplingAudit, Server, Stdio, Tls, Verification,
};
pub use settings::{Audit, Limits, Llm, Metrics, Naming, Settings, Workspaces};
pub use signature::Signature;
pub use tasks::{TaskToolset, Tasks, Webhook};
pub use text::{basic_token, is_ignorable};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
