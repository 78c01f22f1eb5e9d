//! One server's URL, with the headers, credentials and redirects of a request to it.

use std::sync::Arc;

use http::header::{LOCATION, USER_AGENT, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use mcp_config::{Remote, http_client};
use url::Url;

use super::cookies::Cookies;
use super::pool::{ConnectionPool, ConnectionPools};
use super::request::{Action, AddHeaders, Address, Outgoing};
use super::{Response, userinfo};
use crate::link::lost_session;
use crate::secrets::Secrets;
use crate::wire::Message;
use crate::{Error, ErrorKind, HeaderSource, Rejected, Target};

const MAX_REDIRECTS: usize = 5;

/// A URL with the connections and headers that reach it.
pub(crate) struct Endpoint {
    pool: Arc<ConnectionPool>,
    address: Arc<Address>,
    entry_headers: Vec<(HeaderName, HeaderValue)>,
    source: Option<Arc<dyn HeaderSource>>,
    secrets: Arc<Secrets>,
    cookies: Cookies,
}

impl Endpoint {
    pub(crate) async fn new(
        pools: &ConnectionPools,
        remote: &Remote,
        target: &Target,
    ) -> Result<Self, Error> {
        let setup = |problem: String| Error::not_sent(ErrorKind::Setup, problem);
        let url = Url::parse(remote.url.expose());
        let mut url = url.map_err(|error| setup(format!("`url` is not a URL: {error}")))?;
        let mut headers = HeaderMap::new();
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(http_client::USER_AGENT),
        );
        let basic = userinfo::take(&mut url);
        let basic = basic.as_ref().map(|value| ("authorization", value));
        let written = remote.headers.iter().map(|(name, it)| (name.as_str(), it));
        for (name, value) in basic.into_iter().chain(written) {
            let header = HeaderName::try_from(name).ok();
            let header = header.zip(HeaderValue::from_str(value.expose()).ok());
            let (name, mut value) =
                header.ok_or_else(|| setup(format!("illegal header {name}")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let address = Address::new(url).ok_or_else(|| setup("`url` is not an HTTP URL".into()))?;
        Ok(Self {
            pool: pools.pool_for(&address, &remote.tls).await?,
            address: Arc::new(address),
            entry_headers: headers
                .iter()
                .map(|(name, it)| (name.clone(), it.clone()))
                .collect(),
            source: target.headers.clone(),
            secrets: target.secrets.clone(),
            cookies: Cookies::default(),
        })
    }

    /// The same endpoint at `url`, if that is within its origin.
    pub(in crate::link) fn moved_to(mut self, url: Url) -> Option<Self> {
        self.address = self.within_origin(url)?;
        Some(self)
    }

    /// Whether a 401 has been shown to a source of credentials before it is returned.
    pub(in crate::link) fn has_header_source(&self) -> bool {
        self.source.is_some()
    }

    pub(in crate::link) fn post<'a>(
        &'a self,
        message: &'a Message,
        add_headers: AddHeaders<'a>,
    ) -> impl Future<Output = Result<Response, Error>> {
        self.send(Action::Post(message), add_headers)
    }

    pub(in crate::link) async fn get_events(
        &self,
        add_headers: AddHeaders<'_>,
    ) -> Result<Response, Error> {
        self.send(Action::GetEvents, add_headers).await
    }

    pub(in crate::link) async fn delete(
        &self,
        add_headers: AddHeaders<'_>,
    ) -> Result<Response, Error> {
        self.send(Action::Delete, add_headers).await
    }

    /// Sends the request with the current credentials, and once more if they are rejected and the
    /// source then has others.
    async fn send(
        &self,
        action: Action<'_>,
        add_headers: AddHeaders<'_>,
    ) -> Result<Response, Error> {
        let mut is_retry = false;
        loop {
            let credentials = match &self.source {
                Some(source) => Some(source.headers().await?),
                None => None,
            };
            if let Some(credentials) = &credentials {
                self.secrets.note_sent(credentials);
            }
            let outgoing = Outgoing {
                action,
                add_headers,
                credentials: credentials.as_ref(),
                entry_headers: &self.entry_headers,
                cookies: &self.cookies,
            };
            let mut response = self.send_following_redirects(&outgoing).await?;
            let Some((source, sent)) = self.source.as_ref().zip(credentials.as_ref()) else {
                return Ok(response);
            };
            // Older servers answer 401 for a session that they lack, whatever the credentials.
            if response.status() == StatusCode::UNAUTHORIZED
                && !response.headers().contains_key(WWW_AUTHENTICATE)
            {
                let start;
                (start, response) = Box::pin(response.peek()).await?;
                if lost_session::is_said_by(&String::from_utf8_lossy(&start)) {
                    return Ok(response);
                }
            }
            match rejection(&response, sent) {
                None if is_retry => source.recovered(),
                Some(rejected) if !is_retry => {
                    is_retry = source.rejected(rejected).await?;
                    if is_retry {
                        continue;
                    }
                }
                _ => {}
            }
            return Ok(response);
        }
    }

    async fn send_following_redirects(&self, outgoing: &Outgoing<'_>) -> Result<Response, Error> {
        let (mut address, mut redirects) = (self.address.clone(), 0);
        loop {
            let response = self.pool.send(outgoing, address).await?;
            self.cookies.store(response.url(), response.headers());
            match self.redirect(&response) {
                Some(next) if redirects < MAX_REDIRECTS => address = next,
                _ => return Ok(response),
            }
            redirects += 1;
        }
    }

    /// Where `response` sends us, if we follow it. Other redirects would turn a POST into a GET.
    fn redirect(&self, response: &Response) -> Option<Arc<Address>> {
        match response.status() {
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
                let location = response.headers().get(LOCATION)?;
                let location = str::from_utf8(location.as_bytes()).ok()?;
                self.within_origin(response.url().join(location).ok()?)
            }
            _ => None,
        }
    }

    /// Any header or the body may hold a credential, so nothing goes to another origin.
    fn within_origin(&self, url: Url) -> Option<Arc<Address>> {
        let own = &self.address.url;
        // A `blob:` URL has the origin of the URL inside it.
        let is_within = url.scheme() == own.scheme() && url.origin() == own.origin();
        Address::new(url).filter(|_| is_within).map(Arc::new)
    }
}

/// The server's refusal of the credentials that were `sent`, if `response` is one.
fn rejection<'a>(response: &'a Response, sent: &'a HeaderMap) -> Option<Rejected<'a>> {
    let challenge = || response.headers().get(WWW_AUTHENTICATE)?.to_str().ok();
    match response.status().as_u16() {
        401 => Some(Rejected::new(401, challenge(), sent)),
        403 => Some(Rejected::new(403, Some(challenge()?), sent)),
        _ => None,
    }
}
