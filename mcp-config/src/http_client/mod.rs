//! The one place that builds TLS configurations and HTTP clients. It needs the feature `http-client`.
//!
//! Every client follows the same rules:
//!
//! - **Roots.** The system's root certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, are
//!   loaded once, by the first client that needs them. Plain HTTP needs none.
//! - **Proxies.** `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` apply, except that loopback
//!   is always dialled directly.
//! - **Redirects** are not followed, since they would take a request where nobody configured.
//!
//! The first two depend on the URL, so a client serves only the origin that it was built for.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let url = "http://127.0.0.1:8080/hook".parse()?;
//! let client = mcp_config::http_client::client(&url).await?;
//! let request = client.post(url).body("{}");
//! # Ok(()) }
//! ```

mod identity;
mod proxy;
mod tls;
mod verifier;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Response};
use url::Url;

pub use proxy::proxy_for;
pub use tls::{TlsOptions, tls_config};

/// The `User-Agent` of every request.
pub const USER_AGENT: &str = concat!("mcp-gateway/", env!("CARGO_PKG_VERSION"));

/// Why a client cannot be built. Its text holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

/// A client for the origin of `url`, which trusts the system's roots.
pub async fn client(url: &Url) -> Result<Client, SetupError> {
    let built = builder(url, TlsOptions::default()).await?.build();
    built.map_err(|error| SetupError(format!("cannot set up HTTP: {}", root_cause(error))))
}

/// The builder of a client for the origin of `url`, for a caller that has more to set.
pub async fn builder(url: &Url, tls: TlsOptions) -> Result<ClientBuilder, SetupError> {
    let builder = Client::builder()
        .user_agent(USER_AGENT)
        .redirect(Policy::none())
        .tls_backend_preconfigured(tls_config(url, tls).await?);
    // Left alone, reqwest reads the variables with the same matcher as `proxy_for`.
    Ok(match proxy_for(url) {
        Some(_) => builder,
        None => builder.no_proxy(),
    })
}

/// The whole body, or `None` as soon as it is over `limit` bytes.
pub async fn read_at_most(
    response: &mut Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The innermost cause of `error`. The outer ones name layers, and the URL, which may hold a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
