//! What a gateway needs that is not in the config file.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_auth::{Key, MemoryTokenStore, TokenStore};

use crate::Sampler;

/// How to start a [`Gateway`](crate::Gateway).
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where workspaces and contested names are kept. It is made when first needed.
    pub data_dir: PathBuf,
    /// Seals session ids and input handles. They survive a restart only if the key does.
    pub secret_key: Key,
    /// Tells this gateway's stored names from those of others in the same data directory: the path
    /// of its config file, say. With `None`, names are not stored.
    pub identity: Option<String>,
    /// Keeps OAuth tokens.
    pub token_store: Arc<dyn TokenStore>,
    /// Answers servers' sampling requests, in place of `gateway.llm`.
    pub sampler: Option<Arc<dyn Sampler>>,
    /// When false, OSV is never asked, whatever `gateway.osv` says. It starts as false if
    /// `MCP_GATEWAY_OSV` is `off`.
    pub may_ask_osv: bool,
}

impl Options {
    /// Options with a random secret key, and tokens kept in memory only.
    pub fn new(data_dir: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self {
            data_dir: std::path::absolute(data_dir)?,
            secret_key: Key::random().map_err(io::Error::other)?,
            identity: None,
            token_store: Arc::new(MemoryTokenStore::default()),
            sampler: None,
            may_ask_osv: std::env::var_os("MCP_GATEWAY_OSV").is_none_or(|switch| switch != "off"),
        })
    }
}
