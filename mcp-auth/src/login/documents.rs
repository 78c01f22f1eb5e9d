//! Clients whose id is the URL of a document that describes them. A stranger chooses that URL.

use std::collections::HashMap;
use std::time::Duration;

use mcp_config::Remote;
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::{ACCEPT, CACHE_CONTROL};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

use super::clients::{Client, MAX_ID_BYTES};
use super::{ErrorCode, Refusal};
use crate::RateLimiter;
use crate::oauth::http::{Http, Reply};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 16 * 1024;
const MAX_CACHED: usize = 256;
const LONGEST_CACHED: Duration = Duration::from_secs(300);
/// For one address.
const FETCHES_PER_MINUTE: u32 = 120;

#[derive(Default)]
pub(super) struct Documents {
    /// Each with its expiry, by its URL.
    cached: Mutex<HashMap<String, (Instant, Client)>>,
    fetches: RateLimiter,
}

impl Documents {
    /// The client at `id`, for a browser at `source`. The gateway's `own_url` takes the place that a
    /// server's has in discovery, so loopback is reached only by a gateway that is there itself.
    pub(super) async fn client(
        &self,
        id: &str,
        own_url: &str,
        source: &str,
    ) -> Result<Client, Refusal> {
        let cached = self.cached.lock().get(id).cloned();
        if let Some((_, client)) = cached.filter(|it| it.0 > Instant::now()) {
            return Ok(client);
        }
        let is_nearby = |url: &Url| url.scheme() == "http" && mcp_config::is_loopback(url);
        let is_usable = |url: &Url| {
            (url.scheme() == "https" || is_nearby(url))
                && url.path() != "/"
                && (url.username(), url.password(), url.fragment()) == ("", None, None)
                && url.as_str() == id
        };
        if id.len() > MAX_ID_BYTES || !Url::parse(id).is_ok_and(|url| is_usable(&url)) {
            return Err(unknown(
                "`client_id` was not registered here, and is no https URL with a path",
            ));
        }
        self.fetches
            .admit(source, FETCHES_PER_MINUTE)
            .map_err(|wait| Refusal {
                retry_after: Some(wait),
                ..Refusal::new(
                    ErrorCode::TemporarilyUnavailable,
                    "too many clients have been looked up; wait a moment",
                )
            })?;
        // What an address inside the network answers is none of a stranger's business.
        let reply = timeout(TIMEOUT, fetch(id, own_url))
            .await
            .unwrap_or(Err("it timed out".into()));
        let (document, lifetime) = reply.map_err(|problem| {
            tracing::info!(
                client = id,
                "cannot read a client's metadata document: {problem}"
            );
            unknown("the client's metadata document cannot be read; the gateway's log says why")
        })?;
        let is_public = document["token_endpoint_auth_method"]
            .as_str()
            .is_none_or(|it| it == "none")
            || (document["token_endpoint_auth_methods_supported"].as_array())
                .is_some_and(|it| it.contains(&"none".into()));
        if !is_public {
            return Err(unknown(
                "the client's metadata document must allow the authentication method `none`",
            ));
        }
        let client = Client::described(&document)?;
        let mut cached = self.cached.lock();
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        cached.insert(id.into(), (Instant::now() + lifetime, client.clone()));
        Ok(client)
    }
}

async fn fetch(id: &str, own_url: &str) -> Result<(Value, Duration), String> {
    let http = Http::new(&Remote::new(own_url));
    let request = http
        .discovered(Method::GET, id)
        .await
        .map_err(|it| it.to_string())?;
    let reply = http
        .send_within(
            request.header(ACCEPT, "application/json"),
            MAX_DOCUMENT_BYTES,
        )
        .await?;
    let document: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    match reply.status().as_u16() {
        200 if document["client_id"] == id => Ok((document, lifetime(&reply))),
        200 => Err("it is not JSON with that `client_id`".into()),
        status => Err(format!("HTTP {status}")),
    }
}

fn lifetime(reply: &Reply) -> Duration {
    let values = reply.headers().get_all(CACHE_CONTROL).iter();
    let directives = values
        .filter_map(|it| it.to_str().ok())
        .flat_map(|it| it.split(','));
    let limits = directives.filter_map(|directive| match directive.trim() {
        "no-store" | "no-cache" => Some(0),
        other => other.strip_prefix("max-age=")?.parse().ok(),
    });
    limits
        .map(Duration::from_secs)
        .fold(LONGEST_CACHED, Duration::min)
}

fn unknown(problem: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, problem)
}
