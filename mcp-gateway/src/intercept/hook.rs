//! An interceptor behind a URL, for other languages. Whatever goes wrong with it denies the call.

use std::time::Duration;

use async_trait::async_trait;
use mcp_config::http_client::{self, read_at_most};
use mcp_config::{Limits, Secret};
use mcp_transport::wire::{Json, Object, Outcome, RpcError};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use tokio::sync::OnceCell;
use url::Url;

use super::{Interceptor, ToolCall, Verdict, denial_text};
use crate::pipeline::results::text_result;

pub(super) struct Hook {
    url: Url,
    timeout: Duration,
    max_bytes: usize,
    client: OnceCell<Client>,
}

impl Hook {
    pub(super) fn new(entry: &Secret, limits: &Limits) -> Option<Self> {
        Some(Self {
            url: Self::url_in(entry.expose())?,
            timeout: limits.interceptor_timeout,
            max_bytes: limits.max_message_bytes,
            client: OnceCell::new(),
        })
    }

    pub(super) fn url_in(entry: &str) -> Option<Url> {
        let url = Url::parse(entry).ok().filter(|_| entry.contains("://"))?;
        matches!(url.scheme(), "http" | "https").then_some(url)
    }

    /// The hook's `action`, and the rest of its reply.
    async fn ask(&self, question: Object) -> Result<(String, Object), &'static str> {
        let failed = |error: reqwest::Error| {
            if error.is_timeout() {
                "did not answer in time"
            } else {
                "cannot be reached"
            }
        };
        let build = async || http_client::client(&self.url).await.or(Err(NO_TLS));
        let client = self.client.get_or_try_init(build).await?;
        let request = client.post(self.url.clone()).timeout(self.timeout);
        let request = request.header(CONTENT_TYPE, "application/json");
        let request = request.body(question.to_json().to_string());
        let mut response = request.send().await.map_err(failed)?;
        match response.status() {
            StatusCode::NO_CONTENT => return Ok(("continue".into(), Object::new())),
            StatusCode::OK => {}
            _ => return Err("answered with a status other than 200 or 204"),
        }
        let body = read_at_most(&mut response, self.max_bytes)
            .await
            .map_err(failed)?;
        let body = body.ok_or("answered with more than `limits.max_message_bytes`")?;
        let reply = String::from_utf8(body)
            .ok()
            .and_then(|text| Json::parse(text).ok());
        let reply = reply
            .and_then(|reply| reply.object().ok())
            .ok_or(MALFORMED)?;
        Ok((reply.text("action").ok_or(MALFORMED)?.into(), reply))
    }

    /// Callers are not told where the hook is.
    fn failure(&self, problem: &str) -> String {
        let host = self.url.host_str().unwrap_or_default();
        tracing::warn!(
            host,
            port = self.url.port(),
            "an interceptor {problem}, so nothing passes it"
        );
        format!("an interceptor {problem}")
    }
}

const NO_TLS: &str = "cannot be reached, since the system has no root certificates";
const MALFORMED: &str = "gave a malformed answer";

#[async_trait]
impl Interceptor for Hook {
    async fn before(&self, call: &mut ToolCall) -> Verdict {
        let asked = self.ask(question("before", call)).await;
        let verdict = asked.and_then(|(action, reply)| match action.as_str() {
            "continue" => {
                if reply.has("arguments") {
                    call.arguments = reply.object("arguments").ok_or(MALFORMED)?;
                }
                Ok(Verdict::Continue)
            }
            "answer" => reply.object("result").map(Verdict::Answer).ok_or(MALFORMED),
            "deny" => Ok(Verdict::Deny(reason(&reply))),
            _ => Err(MALFORMED),
        });
        verdict.unwrap_or_else(|problem| Verdict::Deny(self.failure(problem)))
    }

    async fn after(&self, call: &ToolCall, outcome: Outcome) -> Outcome {
        let judged = self.try_after(call, outcome).await;
        judged.unwrap_or_else(|problem| withheld(&problem))
    }

    async fn try_after(&self, call: &ToolCall, outcome: Outcome) -> Result<Outcome, String> {
        let question = match &outcome {
            Ok(result) => question("after", call).with("result", result.clone()),
            Err(error) => question("after", call).with("error", RpcError::members(error).clone()),
        };
        let asked = self.ask(question).await;
        let outcome = asked.and_then(|(action, reply)| match action.as_str() {
            "continue" if !reply.has("result") => Ok(outcome),
            "continue" | "answer" => reply.object("result").map(Ok).ok_or(MALFORMED),
            "deny" => Ok(withheld(&reason(&reply))),
            _ => Err(MALFORMED),
        });
        outcome.map_err(|problem| self.failure(problem))
    }
}

fn withheld(reason: &str) -> Outcome {
    let reason = format!("{reason}. It has run, and its result is withheld.");
    Ok(text_result(&denial_text(&reason), true))
}

fn question(phase: &str, call: &ToolCall) -> Object {
    let or_null = |text: Option<&str>| text.map_or(Json::NULL, Into::into);
    Object::new()
        .with("phase", phase)
        .with("purpose", serde_json::json!(call.purpose))
        .with("user", call.caller.user())
        .with("thread", or_null(call.caller.thread()))
        .with("server", or_null(call.server.as_deref()))
        .with("tool", call.tool.as_str())
        .with("task_id", or_null(call.task_id.as_deref()))
        .with("arguments", call.arguments.clone())
}

fn reason(reply: &Object) -> String {
    reply
        .lossy_text("reason")
        .map_or("an interceptor refused it".into(), Into::into)
}
