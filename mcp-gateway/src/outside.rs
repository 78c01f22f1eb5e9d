//! Reaching other services, and passing on text that is not ours.

use reqwest::Client;
use reqwest::redirect::Policy;

/// A client that follows no redirect, which would take a request where nobody configured. Loading the
/// system's certificates reads files, so it is done off the runtime. `None` if that is stopping.
pub(crate) async fn client_for(url: &url::Url) -> Option<reqwest::Result<Client>> {
    let builder = || {
        Client::builder()
            .user_agent(concat!("mcp-gateway/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
    };
    let is_plain = url.scheme() == "http";
    let built = tokio::task::spawn_blocking(move || match builder().build() {
        // A system with no certificates can still reach a plain URL.
        Err(_) if is_plain => builder().tls_certs_only([]).build(),
        built => built,
    });
    built.await.ok()
}

/// Safe between tags, and not in an attribute.
pub(crate) fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
