//! Requests to an issuer: bounded in time and size, and never redirected.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use mcp_config::{Remote, Secret, Verification};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Method, RequestBuilder};
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use tokio::sync::OnceCell;
use url::Url;

use super::address::{self, Resolver};
use crate::CredentialError;
use crate::documents::read_at_most;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1024 * 1024;

pub(super) type Reply = ::http::Response<Vec<u8>>;

pub(super) struct Http {
    /// The server's URL without the parts that may hold a secret.
    server: Option<Url>,
    verification: Verification,
    /// One client for each combination of [`Reach`]'s fields, made on first use.
    clients: [OnceCell<Client>; 8],
}

#[derive(Clone, Copy)]
struct Reach {
    is_discovered: bool,
    is_server: bool,
    is_plain: bool,
}

impl Http {
    pub(super) fn new(remote: &Remote) -> Self {
        let server = Url::parse(remote.url.expose()).ok().and_then(|mut url| {
            url.set_query(None);
            url.set_fragment(None);
            url.set_password(None).and(url.set_username("")).ok()?;
            Some(url)
        });
        Self {
            server,
            verification: remote.tls.verification.clone(),
            clients: Default::default(),
        }
    }

    pub(super) fn server(&self) -> Result<&Url, CredentialError> {
        let invalid = || CredentialError::Denied("`url` is not a URL".into());
        self.server.as_ref().ok_or_else(invalid)
    }

    /// A POST to the operator's own `token_url`.
    pub(super) async fn configured(&self, url: &Secret) -> Result<RequestBuilder, CredentialError> {
        let url = Url::parse(url.expose())
            .map_err(|_| CredentialError::Denied("`oauth.token_url` is not a URL".into()))?;
        Ok(self.client(&url, false).await?.post(url))
    }

    /// A request to a URL that the server or its issuer named.
    pub(super) async fn discovered(
        &self,
        method: Method,
        url: &str,
    ) -> Result<RequestBuilder, CredentialError> {
        let url = self.vet(url)?;
        Ok(self.client(&url, true).await?.request(method, url))
    }

    pub(super) fn vet(&self, url: &str) -> Result<Url, CredentialError> {
        let refused = |objection| {
            CredentialError::Denied(format!(
                "the OAuth metadata names a URL that is refused: {objection}"
            ))
        };
        let url = Url::parse(url).map_err(|_| refused("it is malformed"))?;
        address::objection(self.server()?, &url)
            .map_or(Ok(url), |objection| Err(refused(objection)))
    }

    /// An error does not hold the URL, but must still be redacted.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Reply, String> {
        let failed = |error: reqwest::Error| causes(&error.without_url());
        let mut response = request.send().await.map_err(failed)?;
        let mut reply = Reply::default();
        *reply.status_mut() = response.status();
        *reply.headers_mut() = std::mem::take(response.headers_mut());
        // A server that needs no token answers a probe with a stream that never ends.
        let kind = reply.headers().get(reqwest::header::CONTENT_TYPE);
        if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return Ok(reply);
        }
        let body = read_at_most(&mut response, MAX_REPLY_BYTES).await;
        let too_large = || format!("the reply is over {MAX_REPLY_BYTES} bytes");
        *reply.body_mut() = body.map_err(failed)?.ok_or_else(too_large)?;
        Ok(reply)
    }

    async fn client(&self, url: &Url, is_discovered: bool) -> Result<&Client, CredentialError> {
        let server = self.server()?;
        let reach = Reach {
            is_discovered,
            is_server: url.origin() == server.origin(),
            is_plain: url.scheme() == "http",
        };
        let index = usize::from(reach.is_discovered)
            + 2 * usize::from(reach.is_server)
            + 4 * usize::from(reach.is_plain);
        let make = || async {
            let (server, verification) = (server.clone(), self.verification.clone());
            // Loading the system's roots is slow.
            let built = tokio::task::spawn_blocking(move || build(server, &verification, reach));
            built
                .await
                .map_err(|_| super::stopped())?
                .map_err(|problem| {
                    CredentialError::Denied(format!("cannot set up TLS for OAuth: {problem}"))
                })
        };
        self.clients[index].get_or_try_init(make).await
    }
}

fn build(server: Url, verification: &Verification, reach: Reach) -> Result<Client, String> {
    let mut builder = ClientBuilder::new()
        .user_agent(concat!("mcp-gateway/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .timeout(TIMEOUT)
        // Requests are rare, and a refresh that meets a dead connection cannot safely be repeated.
        .pool_max_idle_per_host(0);
    if reach.is_discovered {
        builder = builder.dns_resolver(Arc::new(Resolver(server)));
    }
    builder = match verification {
        _ if reach.is_plain => builder.tls_certs_only([]),
        Verification::Off if reach.is_server => builder.tls_danger_accept_invalid_certs(true),
        Verification::Authority(path) => {
            let pem = std::fs::read(path).map_err(|error| format!("`ssl_verify`: {error}"))?;
            let roots = Certificate::from_pem_bundle(&pem).map_err(|error| causes(&error))?;
            // A private server may well have a public issuer.
            if reach.is_server {
                builder.tls_certs_only(roots)
            } else {
                builder.tls_certs_merge(roots)
            }
        }
        _ => builder,
    };
    builder.build().map_err(|error| causes(&error))
}

pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// How rmcp's discovery reaches the network. It follows redirects within an origin by itself.
impl OAuthHttpClient for Http {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let (head, body) = request.request.into_parts();
            let request = self.discovered(head.method, &head.uri.to_string()).await?;
            Ok(self.send(request.headers(head.headers).body(body)).await?)
        })
    }
}
