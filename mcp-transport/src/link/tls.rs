//! HTTP clients: trust, client certificates, proxies and redirects.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcp_config::http_client::{self, TlsOptions};
use mcp_config::{Remote, Tls};
use parking_lot::Mutex;
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, StatusCode};
use url::{Origin, Url};

use super::http::causes;
use crate::{Error, ErrorKind};

const MAX_REDIRECTS: usize = 5;
const MAX_IDLE_CONNECTIONS_PER_HOST: usize = 256;
/// Under the minute after which most load balancers drop an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Servers of one origin with no TLS settings share a client. It goes, with its idle sockets, when
/// the last of them does.
#[derive(Clone, Default)]
pub(crate) struct HttpClients(Arc<Mutex<HashMap<Origin, Weak<Client>>>>);

impl HttpClients {
    /// Certificate files are read for each new session, so a renewed one is picked up.
    pub(crate) async fn client(&self, remote: &Remote) -> Result<Arc<Client>, Error> {
        let setup = |problem: String| Error::not_sent(ErrorKind::Setup, problem);
        let url = Url::parse(remote.url.expose());
        let url = url.map_err(|error| setup(format!("`url` is not a URL: {error}")))?;
        let builder = http_client::builder(&url, TlsOptions::new(remote.tls.clone())).await;
        let built = builder
            .map_err(|error| setup(error.to_string()))?
            .redirect(Policy::custom(follow_within_origin))
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_CONNECTION)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS_PER_HOST)
            .build();
        let client = Arc::new(built.map_err(|error| setup(causes(error)))?);
        if remote.tls != Tls::default() {
            return Ok(client);
        }
        let mut shared = self.0.lock();
        shared.retain(|_, client| client.strong_count() > 0);
        let entry = shared.entry(url.origin()).or_default();
        let client = entry.upgrade().unwrap_or(client);
        *entry = Arc::downgrade(&client);
        Ok(client)
    }
}

/// Any header or the body may hold a credential, so nothing goes to another origin. Redirects
/// other than 307 and 308 would turn a POST into a GET.
fn follow_within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_method = matches!(
        attempt.status(),
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    let first = attempt.previous().first();
    let same_origin = first.is_some_and(|first| first.origin() == attempt.url().origin());
    if keeps_method && same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
