//! Events as signed POSTs, in the form of Standard Webhooks 1.0.

use std::fmt::Display;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use mcp_config::Webhook;
use mcp_config::http_client::{self, root_cause};
use mcp_transport::wire::Object;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, StatusCode, Url};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::text::timestamp;
use crate::{Event, Notifier, NotifyError};

/// Posts each event to one URL.
pub struct WebhookNotifier {
    url: Url,
    audience: String,
    signer: Hmac<Sha256>,
    client: OnceCell<Client>,
}

/// The webhook's settings cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the webhook cannot be used: {0}")]
pub struct WebhookError(&'static str);

impl WebhookNotifier {
    /// A notifier for `webhook`.
    pub fn new(webhook: &Webhook) -> Result<Self, WebhookError> {
        let secret = webhook.secret.expose();
        let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
        let signer = key.ok().and_then(|key| Hmac::new_from_slice(&key).ok());
        let url = Url::parse(webhook.url.expose());
        Ok(Self {
            url: url.map_err(|_| WebhookError("its `url` is not a URL"))?,
            audience: format!(
                "webhook:{}",
                hex::encode(Sha256::digest(webhook.url.expose()))
            ),
            signer: signer.ok_or(WebhookError("its secret is not base64"))?,
            client: OnceCell::new(),
        })
    }

    fn signature(&self, id: &str, sent_at: u64, body: &str) -> String {
        let mut signer = self.signer.clone();
        signer.update(format!("{id}.{sent_at}.{body}").as_bytes());
        format!("v1,{}", STANDARD.encode(signer.finalize().into_bytes()))
    }

    /// Signs and posts the JSON `body`. A receiver tells a repeat by its `id`.
    pub async fn post(&self, id: String, body: String) -> Result<(), NotifyError> {
        let build = || http_client::client(&self.url);
        let client = self.client.get_or_try_init(build).await;
        let sent_at = SystemTime::now().duration_since(UNIX_EPOCH);
        let sent_at = sent_at.unwrap_or_default().as_secs();
        let request = client
            .map_err(unreachable)?
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-signature", self.signature(&id, sent_at, &body))
            .header("webhook-id", id)
            .header("webhook-timestamp", sent_at)
            .body(body);
        let response = request
            .send()
            .await
            .map_err(root_cause)
            .map_err(unreachable)?;
        let answered = || format!("the receiver answered {}", response.status());
        let wanted = response.headers().get(RETRY_AFTER);
        let wanted = wanted.and_then(|value| value.to_str().ok()?.parse().ok());
        let wanted = wanted.map(Duration::from_secs);
        match response.status() {
            status if status.is_success() => Ok(()),
            StatusCode::CONFLICT => Err(NotifyError::Busy(wanted)),
            StatusCode::TOO_MANY_REQUESTS => Err(NotifyError::Throttled(wanted)),
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => Err(NotifyError::Rejected(answered())),
            StatusCode::GONE => Err(NotifyError::Gone(answered())),
            _ => Err(NotifyError::Failed(answered())),
        }
    }
}

#[async_trait]
impl Notifier for WebhookNotifier {
    fn audience(&self) -> &str {
        &self.audience
    }

    async fn notify(&self, event: &Event) -> Result<(), NotifyError> {
        self.post(event.id(), body(event)).await
    }
}

fn body(event: &Event) -> String {
    let data = event.data.object().unwrap_or_default();
    let kind = match data.get("tracking_degraded") {
        Some(is_degraded) if is_degraded.is_true() => "tracking_degraded".into(),
        _ => data.text("status").unwrap_or_default(),
    };
    let body = Object::new()
        .with("type", format!("task.{kind}").as_str())
        .with("timestamp", timestamp(event.occurred_at).as_str())
        .with("data", event.data.clone());
    body.to_json().to_string()
}

fn unreachable(cause: impl Display) -> NotifyError {
    NotifyError::Failed(format!("the receiver cannot be reached: {cause}"))
}
