//! Joins the credential chain to the transport, which sees only finished headers.

use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_auth::{Credential, CredentialError, OAuthSource, Rejection};
use mcp_cache::Catalog;
use mcp_transport::wire::ListKind;
use mcp_transport::{Error, ErrorKind, HeaderSource, Rejected};

use super::{Gateway, Origin};

/// Hiding anything shorter would shred the errors that it occurs in.
const SHORTEST_SECRET: usize = 4;

pub(super) struct Headers(pub(super) Credential);

#[async_trait]
impl HeaderSource for Headers {
    async fn headers(&self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        for (name, secret) in self.0.added_headers().await.map_err(refusal)? {
            let header = HeaderName::try_from(&name)
                .ok()
                .zip(HeaderValue::from_str(secret.expose()).ok());
            let illegal = || {
                refusal(CredentialError::Denied(format!(
                    "the header {name} is not legal"
                )))
            };
            let (name, mut value) = header.ok_or_else(illegal)?;
            value.set_sensitive(value.len() >= SHORTEST_SECRET);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    async fn rejected(&self, rejected: Rejected<'_>) -> Result<bool, Error> {
        let mut rejection = Rejection::new(rejected.status);
        rejection.challenge = rejected.challenge.map(Into::into);
        rejection.sent = rejected
            .sent
            .get(AUTHORIZATION)
            .and_then(|value| Some(value.to_str().ok()?.into()));
        self.0.rejected(&rejection).await.map_err(refusal)
    }

    fn recovered(&self) {
        self.0.recovered();
    }
}

pub(super) fn refusal(error: CredentialError) -> Error {
    let kind = match error {
        CredentialError::NeedsLogin(_) => ErrorKind::NeedsLogin,
        CredentialError::Unavailable(_) => ErrorKind::NoCredential,
        _ => ErrorKind::Denied,
    };
    Error::not_sent(kind, error.to_string())
}

impl Gateway {
    /// The issuer of `server`'s tokens, if its entry has `oauth`.
    pub(crate) fn oauth(&self, server: &str) -> Option<Arc<OAuthSource>> {
        self.source(server)?.oauth.clone()
    }

    /// A server that could not be listed for want of a sign-in may have had one since, in another
    /// process. If so, this returns a catalog in which it has been read. `None` if it was not asked.
    pub(super) async fn catalog_after_sign_in(
        &self,
        origin: &Origin,
        catalog: &Catalog,
        kind: ListKind,
        name: &str,
    ) -> Option<Result<Arc<Catalog>, Error>> {
        let source = self
            .source(origin.likely_server(catalog, kind, name)?)
            .filter(|source| source.oauth.is_some())?;
        // A sign-in cures no other failure, and each try costs the server a request.
        let status = source.upstream.status();
        let failure = status.last_error.filter(|_| status.state.is_down());
        if origin.caller.is_local() && failure.is_some_and(|e| e.kind() != ErrorKind::NeedsLogin) {
            return None;
        }
        let partition = self.partition(origin, &source).ok()?;
        if let Err(refusal) = source.upstream.peer(&partition).await {
            return Some(Err(refusal));
        }
        Some(Ok(self.cache(origin).read_again(source.name(), kind).await))
    }

    /// Someone has signed in to `server` or out of it. The sessions and lists of their old account
    /// must not serve the new one.
    pub(crate) fn credentials_changed(&self, server: &str, account: Option<&str>) {
        let Some(user) = account else {
            self.restart(server);
            return;
        };
        self.upstream(server)
            .inspect(|upstream| upstream.release(|owner, _| owner == user));
        self.0.personal.forget(user);
        self.0.reloads.send_replace(());
    }
}
