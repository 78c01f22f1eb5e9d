//! Joins the credential chain to the transport, which sees only finished headers.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_auth::{Credential, CredentialError, Rejection};
use mcp_transport::{Error, ErrorKind, HeaderSource, Partition, Rejected};

/// Hiding anything shorter would shred the errors that it occurs in.
const SHORTEST_SECRET: usize = 4;

/// A chosen credential, as the transport asks for it.
pub(crate) struct CredentialHeaders {
    credential: Credential,
    /// The headers of a credential that never changes, once they have been made.
    fixed: OnceLock<HeaderMap>,
}

impl CredentialHeaders {
    pub(super) fn new(credential: Credential) -> Arc<Self> {
        let fixed = OnceLock::new();
        Arc::new(Self { credential, fixed })
    }

    /// `partition`, kept apart from every other credential's and sending this one.
    pub(super) fn apply_to(self: Arc<Self>, partition: Partition) -> Partition {
        let fingerprint = self.credential.fingerprint().cloned();
        partition.with_credential(fingerprint.unwrap_or_default(), self)
    }

    async fn make(&self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        for (name, secret) in self
            .credential
            .added_headers()
            .await
            .map_err(transport_error)?
        {
            let header = HeaderName::try_from(&name)
                .ok()
                .zip(HeaderValue::from_str(secret.expose()).ok());
            let illegal = || {
                transport_error(CredentialError::Denied(format!(
                    "the header {name} is not legal"
                )))
            };
            let (name, mut value) = header.ok_or_else(illegal)?;
            value.set_sensitive(value.len() >= SHORTEST_SECRET);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

#[async_trait]
impl HeaderSource for CredentialHeaders {
    async fn headers(&self) -> Result<HeaderMap, Error> {
        if let Some(fixed) = self.fixed.get() {
            return Ok(fixed.clone());
        }
        let headers = Box::pin(self.make()).await?;
        if self.credential.is_fixed() {
            self.fixed.get_or_init(|| headers.clone());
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
        self.credential
            .rejected(&rejection)
            .await
            .map_err(transport_error)
    }

    fn recovered(&self) {
        self.credential.recovered();
    }
}

pub(super) fn transport_error(error: CredentialError) -> Error {
    let kind = match error {
        CredentialError::NeedsLogin(_) => ErrorKind::NeedsLogin,
        CredentialError::Unavailable(_) => ErrorKind::NoCredential,
        _ => ErrorKind::Denied,
    };
    Error::not_sent(kind, error.to_string())
}
