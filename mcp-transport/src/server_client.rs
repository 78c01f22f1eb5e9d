//! The short way to one server.

use std::sync::Arc;

use mcp_config::{Limits, Server};
use serde::Serialize;

use crate::wire::names::method;
use crate::wire::{Object, Request, RpcError, Version};
use crate::{Call, Client, Error, Partition, Pool, Target, Upstream};

/// A client of one server, which it connects to, and reconnects to, in whichever era that speaks.
///
/// It is an [`Upstream`] in a [`Pool`] of its own, under the default limits. Results have the shape
/// of [`Version::LEGACY`]. Dropping it ends the server's process or session in the background.
#[derive(Debug)]
pub struct ServerClient {
    pool: Arc<Pool>,
    upstream: Arc<Upstream>,
    client: Client,
}

/// Why a [`ServerClient`] has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// Nothing was sent.
    #[error("the parameters must be a JSON object: {0}")]
    Params(#[from] serde_json::Error),
    /// The server gave no answer.
    #[error(transparent)]
    Unanswered(#[from] Error),
    /// The server answered with this error.
    #[error(transparent)]
    Server(#[from] RpcError),
}

impl ServerClient {
    /// Starts connecting to `server`. Needs a tokio runtime.
    pub fn start(server: Server) -> Self {
        let pool = Pool::new(Limits::default());
        Self {
            upstream: Upstream::start(&pool, Target::new(server)),
            client: Client::new(Version::LEGACY),
            pool,
        }
    }

    /// Makes one request. Dropping the future cancels it.
    pub async fn request(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<Object, RequestError> {
        let request = Request::new(method, Object::encode(params)?);
        let call = Call::new(&request).for_client(&self.client);
        Ok(self.upstream.call(&Partition::home(), call).await??)
    }

    /// Calls the tool `name`.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<Object, RequestError> {
        let call = Request::tool_call(name, Object::encode(arguments)?);
        self.request(method::CALL_TOOL, call.params).await
    }

    /// Returns when the server's process or session has ended.
    pub async fn close(self) {
        self.pool.shutdown().await;
    }
}

impl Drop for ServerClient {
    fn drop(&mut self) {
        self.upstream.retire();
    }
}
