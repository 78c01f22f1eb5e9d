//! One server's `sampling` block, applied around a [`Sampler`].

#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::{Redactor, Sampling, SamplingAudit, Server};
use tokio::time::timeout;

use super::redaction::without_secrets;
use super::window::Window;
use super::{Sampler, SamplingError, SamplingRequest, conversation};
use crate::Responder;
use crate::wire::names::method;
use crate::wire::{Json, Object, Outcome, Request, RpcError};

/// The code with which a client turns a sampling request down.
const REFUSED: i64 = -1;
const MAX_MODEL_NAME_BYTES: usize = 256;

/// Answers `server`'s sampling requests, if it has an enabled `sampling` block.
///
/// The result belongs in [`Target::sampler`](crate::Target::sampler).
pub fn responder(
    server: &Server,
    sampler: Arc<dyn Sampler>,
    default_model: Option<String>,
) -> Option<Arc<dyn Responder>> {
    let limits = server.sampling.clone().filter(|block| block.enabled)?;
    Some(Arc::new(Policy {
        server: server.name.clone(),
        redactor: Redactor::for_server(server),
        credentials: Redactor::for_credentials(server),
        window: Window::new(limits.max_rpm),
        limits,
        sampler,
        default_model,
    }))
}

struct Policy {
    server: String,
    limits: Sampling,
    sampler: Arc<dyn Sampler>,
    default_model: Option<String>,
    window: Window,
    /// For errors and the log.
    redactor: Redactor,
    /// For the model's text.
    credentials: Redactor,
}

#[async_trait]
impl Responder for Policy {
    async fn ask(&self, request: Request) -> Outcome {
        if request.method() != method::SAMPLE {
            return Err(RpcError::method_not_found(request.method()));
        }
        self.complete(request.params).await.map_err(|error| {
            let problem = format!("{:.1000}", self.redactor.redact(&error.to_string()));
            tracing::warn!(server = %self.server, ?problem, "sampling refused");
            let message = format!("Sampling refused: {problem}");
            match error {
                SamplingError::InvalidRequest(_) => RpcError::invalid_params(message),
                SamplingError::Failed(_) => RpcError::new(REFUSED, message),
            }
        })
    }
}

impl Policy {
    async fn complete(&self, params: Object) -> Result<Object, SamplingError> {
        // The rounds are read from the request. A counter here would mix up the conversations of
        // the server's users, which reach this one responder at the same time.
        let rounds = conversation::tool_rounds(&conversation::read(&params)?);
        let request = self.admit(params)?;
        self.audit(&request, rounds);

        let limit = self.limits.timeout;
        let result = timeout(limit, self.sampler.sample(request)).await;
        let result = result.map_err(|_| {
            SamplingError::failed(format!("no reply within {limit:?} (`sampling.timeout`)"))
        })??;
        let blocks = conversation::blocks_of(&result)
            .map_err(|problem| SamplingError::failed(format!("in the model's reply, {problem}")))?;
        if conversation::uses_tools(&blocks) && rounds >= self.limits.max_tool_rounds {
            return Err(self.out_of_rounds());
        }
        Ok(without_secrets(result, &self.credentials))
    }

    /// The rate limit comes last, so that only requests that reach the model count.
    fn admit(&self, params: Object) -> Result<SamplingRequest, SamplingError> {
        let wanted = params.get("maxTokens").and_then(Json::decode::<f64>);
        let wanted = wanted.filter(|tokens| *tokens >= 1.0);
        let wanted =
            wanted.ok_or_else(|| SamplingError::invalid("`maxTokens` must be at least 1"))?;
        let max_tokens = self.limits.max_tokens_cap.min(wanted as u64);
        let model = self.choose_model(&params)?;
        let tools = params.get("tools").and_then(Json::array);
        if self.limits.max_tool_rounds == 0 && tools.is_some_and(|tools| !tools.is_empty()) {
            return Err(self.out_of_rounds());
        }
        if !self.window.admit() {
            return Err(SamplingError::failed(format!(
                "the limit of {} requests a minute is reached (`sampling.max_rpm`)",
                self.limits.max_rpm
            )));
        }
        let mut request = SamplingRequest::new(&self.server, max_tokens, params);
        request.model = model;
        Ok(request)
    }

    fn choose_model(&self, params: &Object) -> Result<Option<String>, SamplingError> {
        let allowed = &self.limits.allowed_models;
        let is_allowed = |model: &String| allowed.is_empty() || allowed.contains(model);
        match self.limits.model.clone().or_else(|| first_hint(params)) {
            Some(model) if is_allowed(&model) => Ok(Some(model)),
            Some(model) => Err(SamplingError::failed(format!(
                "the model {model:?} is not in `sampling.allowed_models` {allowed:?}"
            ))),
            None => {
                let default = self.default_model.clone().filter(is_allowed);
                Ok(default.or_else(|| allowed.first().cloned()))
            }
        }
    }

    fn out_of_rounds(&self) -> SamplingError {
        SamplingError::failed(format!(
            "the model may use tools {} times in a row (`sampling.max_tool_rounds`)",
            self.limits.max_tool_rounds
        ))
    }

    /// Records who spends what, and never a prompt.
    fn audit(&self, request: &SamplingRequest, tool_rounds: usize) {
        let model = request.model.as_deref().unwrap_or_default();
        let model = self.redactor.redact(model);
        let (server, max_tokens) = (&self.server, request.max_tokens);
        // A level must be a constant where it is logged.
        macro_rules! record {
            ($level:ident) => {
                tracing::$level!(%server, ?model, max_tokens, tool_rounds, "sampling request")
            };
        }
        match self.limits.audit {
            SamplingAudit::Debug => record!(debug),
            SamplingAudit::Warning => record!(warn),
            _ => record!(info),
        }
    }
}

fn first_hint(params: &Object) -> Option<String> {
    let hints = params.object("modelPreferences")?.get("hints")?.array()?;
    let name = |hint: &Json| Some(hint.object().ok()?.text("name")?.into_owned());
    let mut names = hints.iter().filter_map(name);
    names.find(|name| (1..=MAX_MODEL_NAME_BYTES).contains(&name.len()))
}
