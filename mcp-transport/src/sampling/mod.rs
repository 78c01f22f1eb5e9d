//! Sampling by the gateway: a model answers a server's `sampling/createMessage`, not the client.
//!
//! A [`Sampler`] supplies the model. The [`responder`] in front of it applies one server's limits,
//! whichever sampler that is.

mod conversation;
mod openai;
mod policy;
mod redaction;
mod window;

use async_trait::async_trait;

pub use openai::openai;
pub use policy::responder;

use crate::wire::Object;

/// A language model for the servers that have a `sampling` block.
///
/// The [`responder`] has already applied the server's limits to a request. It also enforces the timeout,
/// takes the server's credentials out of the text that comes back, and redacts errors.
///
/// ```
/// use mcp_transport::sampling::{Sampler, SamplingError, SamplingRequest};
/// use mcp_transport::wire::Object;
///
/// struct Agreeable;
///
/// #[async_trait::async_trait]
/// impl Sampler for Agreeable {
///     async fn sample(&self, _: SamplingRequest) -> Result<Object, SamplingError> {
///         Ok(Object::new()
///             .with("role", "assistant")
///             .with("content", Object::new().with("type", "text").with("text", "Yes."))
///             .with("model", "agreeable-1"))
///     }
/// }
/// ```
#[async_trait]
pub trait Sampler: Send + Sync {
    /// Returns the result of `sampling/createMessage`. Dropping the future withdraws the request.
    async fn sample(&self, request: SamplingRequest) -> Result<Object, SamplingError>;
}

/// One completion that a server asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SamplingRequest {
    /// The name of the server that asks.
    pub server: String,
    /// The model to use. `None` when neither the config nor the server names one.
    pub model: Option<String>,
    /// The most tokens to generate, which is within the server's cap.
    pub max_tokens: u64,
    /// The parameters of `sampling/createMessage`, with `maxTokens` lowered to `max_tokens`.
    pub params: Object,
}

impl SamplingRequest {
    /// A request that names no model.
    pub fn new(server: impl Into<String>, max_tokens: u64, params: Object) -> Self {
        Self {
            server: server.into(),
            model: None,
            max_tokens,
            params: params.with("maxTokens", max_tokens),
        }
    }
}

/// Why there is no completion. The server that asked reads the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SamplingError {
    /// The request is malformed, or holds something that this model cannot take.
    #[error("{0}")]
    InvalidRequest(String),
    /// The model could not be reached, declined, or gave an unusable reply.
    #[error("{0}")]
    Failed(String),
}

impl SamplingError {
    fn invalid(problem: impl Into<String>) -> Self {
        Self::InvalidRequest(problem.into())
    }

    fn failed(problem: impl Into<String>) -> Self {
        Self::Failed(problem.into())
    }
}
