//! A [`Sampler`] for an OpenAI-compatible chat completions endpoint.

mod call_id;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use http::header::CONTENT_TYPE;
use mcp_config::http_client::{self, read_at_most, root_cause};
use mcp_config::{Llm, Redactor, Remote, Server};
use reqwest::{Client, StatusCode};
use tokio::sync::OnceCell;
use url::Url;

use super::redaction::without_secrets;
use super::{Sampler, SamplingError, SamplingRequest};
use crate::wire::{Json, Object};

const MAX_REPLY_BYTES: usize = 8 * 1024 * 1024;
/// A shorter key is a placeholder such as `ollama` or `EMPTY`, which a model may well write.
const SHORTEST_REAL_KEY: usize = 12;

/// A sampler that asks the OpenAI-compatible endpoint `llm`. Nothing is opened until the first request.
pub fn openai(llm: &Llm) -> Arc<dyn Sampler> {
    Arc::new(ChatCompletions {
        llm: llm.clone(),
        client: OnceCell::new(),
    })
}

struct ChatCompletions {
    llm: Llm,
    client: OnceCell<Client>,
}

#[async_trait]
impl Sampler for ChatCompletions {
    async fn sample(&self, request: SamplingRequest) -> Result<Object, SamplingError> {
        let mut body = request::body(&request)?;
        // Each pass but the last takes a member out of the body, so there are at most four.
        loop {
            let (status, text) = self.post(&body).await?;
            let reply = Json::parse(text.as_str()).ok();
            let reply = reply.and_then(|reply| reply.object().ok());
            let reply = reply.unwrap_or_default();
            if status.is_success() && !reply.has("error") {
                let result = reply::result(&reply, request.model.as_deref())?;
                return Ok(without_secrets(result, &self.credentials()));
            }
            let error = reply.object("error").unwrap_or_default();
            let complaint = error.lossy_text("message").unwrap_or(text.into());
            let parameter = error.text("param").unwrap_or_default();
            if status != StatusCode::BAD_REQUEST || !adapt(&mut body, &complaint, &parameter) {
                return Err(self.rejection(status, &complaint));
            }
        }
    }
}

/// Changes what the endpoint turned down, if the request can do without it.
///
/// `max_tokens` goes first because the two mistakes differ: a model that wants
/// `max_completion_tokens` says so, while a server that does not know that name may ignore it and
/// generate without a limit.
fn adapt(body: &mut Object, complaint: &str, parameter: &str) -> bool {
    if complaint.contains("max_completion_tokens")
        && let Some(limit) = body.remove("max_tokens")
    {
        body.set("max_completion_tokens", limit);
        return true;
    }
    matches!(parameter, "temperature" | "stop") && body.remove(parameter).is_some()
}

impl ChatCompletions {
    async fn post(&self, body: &Object) -> Result<(StatusCode, String), SamplingError> {
        let url = self.url()?;
        let client = self
            .client
            .get_or_try_init(|| http_client::client(&url))
            .await;
        let client = client.map_err(|error| SamplingError::failed(error.to_string()))?;
        let mut post = client.post(url);
        if let Some(key) = &self.llm.api_key {
            post = post.bearer_auth(key.expose());
        }
        let post = post.header(CONTENT_TYPE, "application/json");
        let sent = post.body(body.to_json().to_string()).send().await;
        let mut response = sent.map_err(unreachable)?;
        let bytes = read_at_most(&mut response, MAX_REPLY_BYTES)
            .await
            .map_err(unreachable)?;
        let too_long = || format!("the model's reply exceeds {MAX_REPLY_BYTES} bytes");
        let bytes = bytes.ok_or_else(|| SamplingError::failed(too_long()))?;
        Ok((response.status(), String::from_utf8_lossy(&bytes).into()))
    }

    /// Extends the path and keeps the query, in which some providers take a version or a key.
    fn url(&self) -> Result<Url, SamplingError> {
        let invalid = || SamplingError::failed("`gateway.llm.base_url` is not an HTTP URL");
        let mut url = Url::parse(self.llm.base_url.expose()).map_err(|_| invalid())?;
        (url.path_segments_mut().map_err(|()| invalid())?)
            .pop_if_empty()
            .extend(["chat", "completions"]);
        Ok(url)
    }

    fn rejection(&self, status: StatusCode, complaint: &str) -> SamplingError {
        let detail = match status.as_u16() {
            300..=399 => "redirects are not followed; check `gateway.llm.base_url`".into(),
            // These replies tend to quote a part of the key, which no redactor would recognise.
            401 | 403 => "check `gateway.llm.api_key`".into(),
            _ => format!("{:.300}", self.redactor().redact(complaint.trim())),
        };
        SamplingError::failed(format!("the model endpoint answered {status}: {detail}"))
    }

    /// Everything about the endpoint that may be a secret, for errors.
    fn redactor(&self) -> Redactor {
        let keys = self.llm.api_key.iter();
        keys.fold(Redactor::for_server(&self.endpoint()), Redactor::with)
    }

    /// Only what surely is one, for the model's text.
    fn credentials(&self) -> Redactor {
        let keys = self.llm.api_key.iter();
        let keys = keys.filter(|key| key.expose().len() >= SHORTEST_REAL_KEY);
        keys.fold(Redactor::for_credentials(&self.endpoint()), Redactor::with)
    }

    fn endpoint(&self) -> Server {
        Server::new("llm", Remote::new(self.llm.base_url.clone()))
    }
}

fn unreachable(error: reqwest::Error) -> SamplingError {
    let cause = root_cause(error);
    SamplingError::failed(format!("the request to the model endpoint failed: {cause}"))
}
