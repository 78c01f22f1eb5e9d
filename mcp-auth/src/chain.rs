//! The headers that one caller's request to one server carries.
//!
//! Lowest to highest: `headers`, `oauth`, `forward_headers`, `user_auth`, `headers_from_context`.
//! Names are in lower case throughout, so exactly one of each goes out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use mcp_config::{Credentials, OnMissing, Remote, Secret};
use sha2::{Digest, Sha256};

use crate::{Caller, CredentialError, CredentialSource, Rejection};

const AUTHORIZATION: &str = "authorization";
const MAX_VALUE_BYTES: usize = 32 * 1024;

type Headers = BTreeMap<String, Secret>;

/// What a request brings for the chain. It lives as long as the request, and is never stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Supplied {
    secrets: BTreeMap<String, Secret>,
    headers: Headers,
    is_absent: bool,
}

impl Supplied {
    /// For work that goes on after its request, such as a poll. `headers_from_context` is left out.
    pub fn absent() -> Self {
        Self {
            is_absent: true,
            ..Self::default()
        }
    }

    /// Adds a secret for `headers_from_context`, and says whether its key is new. Case, `-` and `_`
    /// do not matter in a key, since it may have travelled in a header's name.
    pub fn set_secret(&mut self, key: &str, value: impl Into<Secret>) -> bool {
        self.secrets.insert(plain_key(key), value.into()).is_none()
    }

    /// Adds an inbound header, which goes only to a server that lists it in `forward_headers`.
    pub fn set_header(&mut self, name: &str, value: impl Into<Secret>) {
        self.headers.insert(name.to_ascii_lowercase(), value.into());
    }
}

fn plain_key(key: &str) -> String {
    key.to_lowercase().replace(['-', '_'], "")
}

/// One server's layers of headers, in which each replaces the same header of those before it:
/// `headers`, `oauth`, `forward_headers`, `user_auth`, `headers_from_context`.
pub struct Chain {
    fixed: Headers,
    layers: Credentials,
    oauth: Option<Arc<dyn CredentialSource>>,
}

/// The credential that a [`Chain`] chose for a caller.
#[derive(Clone, Debug)]
pub struct Credential {
    chain: Arc<Chain>,
    personal: Headers,
    account: Option<String>,
    fingerprint: Option<Arc<str>>,
}

impl Chain {
    /// The layers of `remote`, with `oauth` to issue its tokens.
    pub fn new(remote: &Remote, oauth: Option<Arc<dyn CredentialSource>>) -> Arc<Self> {
        let fixed = remote.headers.iter();
        Arc::new(Self {
            fixed: fixed
                .map(|(name, value)| (name.to_ascii_lowercase(), value.clone()))
                .collect(),
            layers: (*remote.credentials).clone(),
            oauth,
        })
    }

    /// Whether callers can differ in what they are given.
    pub fn can_be_personal(&self) -> bool {
        self.depends_on_request()
            || self.layers.user_auth.is_some()
            || self.oauth.as_ref().is_some_and(|oauth| oauth.is_personal())
    }

    /// Whether [`Chain::choose`] reads what is [`Supplied`]. If not, its choice holds for every request
    /// of a user.
    pub fn depends_on_request(&self) -> bool {
        self.layers.from_context.is_some() || !self.layers.forward_headers.is_empty()
    }

    /// Whether some of `supplied` goes into the credential, which no later request could then have.
    pub fn uses(&self, supplied: &Supplied) -> bool {
        let layers = &self.layers;
        let is_forwarded =
            |name: &String| supplied.headers.contains_key(&name.to_ascii_lowercase());
        let mut keys = layers
            .from_context
            .iter()
            .flat_map(|it| it.headers.values());
        layers.forward_headers.iter().any(is_forwarded)
            || keys.any(|key| supplied.secrets.contains_key(&plain_key(key)))
    }

    /// The gateway's own credential, for discovery: the two lowest layers.
    pub fn own(self: &Arc<Self>) -> Credential {
        Credential {
            chain: self.clone(),
            personal: Headers::new(),
            account: None,
            fingerprint: None,
        }
    }

    /// The credential of `caller`, or why the call must not be made. It does no I/O.
    pub fn choose(
        self: &Arc<Self>,
        caller: &Caller,
        supplied: &Supplied,
    ) -> Result<Credential, CredentialError> {
        let mut credential = self.own();
        let mut lay =
            |header: &str, value: Option<&Secret>, on_missing, source: &dyn Fn() -> String| {
                match value.filter(|value| !value.expose().is_empty()) {
                    Some(value) => {
                        check_legal(value, source)?;
                        credential
                            .personal
                            .insert(header.to_ascii_lowercase(), value.clone());
                    }
                    None if on_missing == OnMissing::Passthrough => {}
                    None => {
                        return Err(CredentialError::Denied(format!(
                            "{} is missing or empty",
                            source()
                        )));
                    }
                }
                Ok(())
            };

        for header in &self.layers.forward_headers {
            let value = supplied.headers.get(&header.to_ascii_lowercase());
            lay(header, value, OnMissing::Passthrough, &|| {
                format!("the forwarded header {header}")
            })?;
        }
        if let Some(layer) = &self.layers.user_auth {
            let source = || {
                format!(
                    "the credential of user {:?} in `user_auth.users`",
                    caller.user()
                )
            };
            lay(
                &layer.header,
                layer.users.get(caller.user()),
                layer.on_missing,
                &source,
            )?;
        }
        if let Some(layer) = self
            .layers
            .from_context
            .as_ref()
            .filter(|_| !supplied.is_absent)
        {
            for (header, key) in &layer.headers {
                let source =
                    || format!("the request's secret {key:?}, which `headers_from_context` needs,");
                lay(
                    header,
                    supplied.secrets.get(&plain_key(key)),
                    layer.on_missing,
                    &source,
                )?;
            }
        }

        let has_own_account =
            credential.oauth().is_some_and(|oauth| oauth.is_personal()) && !caller.is_local();
        credential.account = has_own_account.then(|| caller.user().to_owned());
        if has_own_account || !credential.personal.is_empty() {
            credential.fingerprint = Some(fingerprint(caller.user(), &credential.personal));
        }
        Ok(credential)
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain")
            .field("fixed", &self.fixed)
            .field("layers", &self.layers)
            .finish_non_exhaustive()
    }
}

impl Credential {
    /// Differs between any two credentials that must not share a session or a list. `None` for the
    /// gateway's own.
    pub fn fingerprint(&self) -> Option<&Arc<str>> {
        self.fingerprint.as_ref()
    }

    /// The user whose own sign-in it needs, if it is not the gateway's.
    pub fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }

    /// Every header to send now, by lower-case name.
    pub async fn headers(&self) -> Result<BTreeMap<String, Secret>, CredentialError> {
        let mut headers = self.chain.fixed.clone();
        headers.extend(self.added_headers().await?);
        Ok(headers)
    }

    /// Whether its headers never change, since none holds an OAuth token.
    pub fn is_fixed(&self) -> bool {
        self.oauth().is_none()
    }

    /// Those of [`Credential::headers`] that the layers above the static ones give, for a transport
    /// that sends the static ones itself.
    pub async fn added_headers(&self) -> Result<BTreeMap<String, Secret>, CredentialError> {
        let mut headers = Headers::new();
        if let Some(oauth) = self.oauth()
            && let Some(token) = oauth.authorization(self.account()).await?
        {
            headers.insert(AUTHORIZATION.into(), token);
        }
        headers.extend(self.personal.clone());
        for (name, value) in &headers {
            check_legal(value, &|| format!("the header {name}"))?;
        }
        Ok(headers)
    }

    /// The server refused those headers. True if there are now others to try.
    pub async fn rejected(&self, rejection: &Rejection) -> Result<bool, CredentialError> {
        match self.oauth() {
            Some(oauth) => oauth
                .rejected(self.account(), rejection)
                .await
                .map(|()| true),
            None => Ok(false),
        }
    }

    /// The headers that were tried after a rejection have been accepted.
    pub fn recovered(&self) {
        self.oauth()
            .inspect(|oauth| oauth.recovered(self.account()));
    }

    /// A token that a higher layer replaces is never fetched.
    fn oauth(&self) -> Option<&Arc<dyn CredentialSource>> {
        self.chain
            .oauth
            .as_ref()
            .filter(|_| !self.personal.contains_key(AUTHORIZATION))
    }
}

/// A line break would begin another header, and servers disagree about the rest.
pub(crate) fn is_legal_in_header(text: &str) -> bool {
    let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    is_printable && text.trim() == text && text.len() <= MAX_VALUE_BYTES
}

fn check_legal(value: &Secret, source: &dyn Fn() -> String) -> Result<(), CredentialError> {
    if is_legal_in_header(value.expose()) {
        return Ok(());
    }
    Err(CredentialError::Denied(format!(
        "{} is not a legal header value: it must be printable ASCII with no space at either end, \
         and at most {MAX_VALUE_BYTES} bytes",
        source()
    )))
}

/// No part can hold a line break, so no two inputs read the same.
fn fingerprint(user: &str, headers: &Headers) -> Arc<str> {
    let mut digest = Sha256::new_with_prefix(user);
    for (name, value) in headers {
        ["\n", name, "\n", value.expose()]
            .iter()
            .for_each(|part| digest.update(part));
    }
    hex::encode(digest.finalize()).into()
}
