//! An admin's word that a server's changed tools are fine.

use std::io;

use super::Gateway;

/// Why an approval did not go through, or will not last.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApproveError {
    /// Nothing was approved.
    #[error("no such server is running")]
    NoSuchServer,
    /// The tools are approved in this process only.
    #[error("the approval could not be stored, and lasts only until a restart: {0}")]
    NotStored(#[source] io::Error),
}

impl Gateway {
    /// Trusts the tools in [`ServerStatus::changed_tools`](super::ServerStatus::changed_tools) as
    /// they now are, and returns their names. One with a suspicious description stays suspicious.
    pub async fn approve(&self, server: &str) -> Result<Vec<String>, ApproveError> {
        if !self.has_server(server) {
            return Err(ApproveError::NoSuchServer);
        }
        let approved = self.0.cache.approve_with(server, &self.0.personal.caches());
        tracing::info!(
            server,
            tools = approved.len(),
            "changed definitions were approved"
        );
        self.save_pins().await.map_err(ApproveError::NotStored)?;
        Ok(approved)
    }

    pub(super) async fn save_pins(&self) -> io::Result<()> {
        match self.0.pins_file.clone() {
            Some(file) => file.save(self.0.cache.clone()).await,
            None => Ok(()),
        }
    }
}
