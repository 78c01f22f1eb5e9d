//! The person's part of a sign-in, from the consent page to the code.
//!
//! The provider sees one client, the gateway, and may ask the person nothing. So consent is asked here
//! every time, and both the form and the return from the provider count only in the browser that was
//! shown it. Otherwise a client could consent for itself, and send the rest of the way to a victim.

use std::time::Duration;

use jsonwebtoken::get_current_timestamp as now;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::clients::{Client, digest};
use super::parameters::Parameters;
use super::sessions::Proof;
use super::{AuthorizationServer, CALLBACK_PATH, ErrorCode, Refusal, settings};
use crate::Caller;
use crate::oauth::provider::{Provider, Visit};
use crate::sign_in::state_in;
use crate::sign_in::store::Row;

/// For answering the page, and again for the visit to the provider.
const STEP_LIFETIME: Duration = Duration::from_secs(15 * 60);
const MAX_STATE_BYTES: usize = 4096;
/// For one address.
const WRONG_KEYS_PER_MINUTE: u32 = 10;

/// The browser behind a request.
#[derive(Clone, Copy)]
pub struct Browser<'a> {
    /// The address at which it reaches the gateway.
    pub base: &'a str,
    /// A secret that it keeps in a cookie, which no other site can read or set.
    pub cookie: &'a str,
    /// Its network address, against which what it makes and guesses is counted.
    pub source: &'a str,
}

impl std::fmt::Debug for Browser<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Browser")
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}

/// What the consent page shows. Its form sends `request`, `decision` (`allow` or `deny`) and, with no
/// provider, `key`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Consent {
    /// The name that the client gives itself.
    pub client_name: String,
    /// The host of its metadata document, which is all that is known to be true of it.
    pub publisher: Option<String>,
    /// Where the browser will be sent with the code.
    pub redirect_uri: String,
    /// The host of that, or the scheme of an application.
    pub destination: String,
    /// Whether that is a program on the person's own device, which any other could pose as.
    pub is_on_device: bool,
    /// The provider's host. With none, the person enters an API key.
    pub provider: Option<String>,
    /// The value of the form's `request`.
    pub request: String,
}

/// A client's authorization request, once it has been checked.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// The digest of the client's id.
    pub(super) client: String,
    pub(super) client_name: String,
    publisher: Option<String>,
    pub(super) redirect_uri: String,
    state: Option<String>,
    pub(super) challenge: String,
    expires_at: u64,
}

/// A request that a person has agreed to, while they are at the provider.
#[derive(Serialize, Deserialize)]
pub(super) struct Waiting {
    request: Request,
    visit: Visit,
    browser: String,
}

impl AuthorizationServer {
    /// Checks the `query` of an authorization request. `own_url` is the gateway's address as its
    /// operator gave it, and never from a `Host` header: it decides where a document may be fetched.
    pub async fn authorize(
        &self,
        browser: Browser<'_>,
        own_url: &str,
        query: &str,
    ) -> Result<Consent, Refusal> {
        settings(&self.config.load())?;
        let query = Parameters::parse(query.as_bytes())?;
        let id = query.require("client_id")?;
        let client = match Client::registered(id) {
            Some(client) => client,
            None => self.documents.client(id, own_url, browser.source).await?,
        };
        let invalid = |problem| Refusal::new(ErrorCode::InvalidRequest, problem);
        let redirect_uri = client.redirect_uri(query.get("redirect_uri"));
        let request = Request {
            client: digest(id),
            client_name: client.name(),
            publisher: host_of(id),
            redirect_uri: redirect_uri
                .ok_or_else(|| invalid("`redirect_uri` is not one of the client's"))?,
            state: query.get("state").map(Into::into),
            challenge: query.get("code_challenge").unwrap_or_default().into(),
            expires_at: now() + STEP_LIFETIME.as_secs(),
        };
        if request
            .state
            .as_ref()
            .is_some_and(|it| it.len() > MAX_STATE_BYTES)
        {
            return Err(invalid("`state` is over 4,096 bytes"));
        }
        let is_digest = request.challenge.len() == digest("").len();
        let checked = match (
            query.get("response_type"),
            query.get("code_challenge_method"),
        ) {
            (Some("code"), Some("S256")) if is_digest => query.check_resource(browser.base),
            (Some("code"), _) => Err(invalid("PKCE with S256 is required")),
            _ => Err(Refusal::new(
                ErrorCode::UnsupportedResponseType,
                "`response_type` must be `code`",
            )),
        };
        checked.map_err(|refusal| request.refuse(browser.base, refusal))?;
        Ok(self.consent(browser, &request))
    }

    /// The page that `form` was sent from, to show again beside a refusal.
    pub fn consent_behind(&self, browser: Browser<'_>, form: &[u8]) -> Option<Consent> {
        let request = self
            .request_in(browser, &Parameters::parse(form).ok()?)
            .ok()?;
        Some(self.consent(browser, &request))
    }

    /// Takes the consent page's `form`, and says where to send the browser.
    pub async fn decide(&self, browser: Browser<'_>, form: &[u8]) -> Result<String, Refusal> {
        let (config, form) = (self.config.load_full(), Parameters::parse(form)?);
        settings(&config)?;
        let request = self.request_in(browser, &form)?;
        if form.get("decision") != Some("allow") {
            return Ok(request.answer(browser.base, [("error", "access_denied")]));
        }
        if let Some(provider) = &config.provider {
            return self.send_to(provider, browser, request, false).await;
        }
        let (key, user) = self.guess(browser.source, form.get("key").unwrap_or_default().trim())?;
        let code = self.begin_session(browser.base, &request, user.user(), Proof::Key(key));
        Ok(request.answer(browser.base, [("code", &*code.await?)]))
    }

    /// Takes the `query` with which the provider sent the browser back, and says where to send it next.
    pub async fn callback(&self, browser: Browser<'_>, query: &str) -> Result<String, Refusal> {
        let gone = || {
            Refusal::new(
                ErrorCode::InvalidRequest,
                "this sign-in has expired or has been used; start again in your client",
            )
        };
        let provider = self.config.load().provider.clone().ok_or_else(gone)?;
        let waiting = self
            .visits
            .take(&state_in(query))
            .await?
            .ok_or_else(gone)?
            .value;
        let (request, base) = (waiting.request, browser.base);
        if waiting.browser != browser.digest() {
            return Err(another_browser());
        }
        let person = provider.finish(waiting.visit, query).await;
        let Some(person) = person.map_err(|error| request.refuse(base, error.into()))? else {
            return self.send_to(&provider, browser, request, true).await;
        };
        let user = person.user.clone();
        let code = self
            .begin_session(base, &request, &user, Proof::Provider(Box::new(person)))
            .await;
        let code = code.map_err(|refusal| request.refuse(base, refusal))?;
        Ok(request.answer(base, [("code", &*code)]))
    }

    /// Checks an API key from `source`. After too many wrong ones, none from there is looked at for a while.
    pub fn try_key(&self, source: &str, key: &str) -> Result<(), Refusal> {
        self.guess(source, key).map(drop)
    }

    /// The digest of `key`, and its user.
    fn guess(&self, source: &str, key: &str) -> Result<([u8; 32], Caller), Refusal> {
        let denied = |problem| Refusal::new(ErrorCode::AccessDenied, problem);
        let (config, digest) = (self.config.load(), Sha256::digest(key).into());
        let found = config
            .key(&digest)
            .map(|(_, identity)| identity.caller.clone());
        let counted = self
            .guesses
            .admit_if(source, WRONG_KEYS_PER_MINUTE, found.is_none());
        counted.map_err(|wait| Refusal {
            retry_after: Some(wait),
            ..denied("too many wrong keys have come from your address; wait a moment")
        })?;
        Ok((
            digest,
            found.ok_or_else(|| denied("the gateway does not know this key"))?,
        ))
    }

    async fn send_to(
        &self,
        provider: &Provider,
        browser: Browser<'_>,
        request: Request,
        forces_consent: bool,
    ) -> Result<String, Refusal> {
        let callback = format!("{}{CALLBACK_PATH}", browser.base);
        let (url, visit) = provider.begin(&callback, forces_consent).await?;
        let state = visit.redirect.state.clone();
        let waiting = Waiting {
            request,
            visit,
            browser: browser.digest(),
        };
        self.visits
            .put(&Row::new(&state, browser.source, waiting, STEP_LIFETIME))
            .await?;
        Ok(url)
    }

    fn consent(&self, browser: Browser<'_>, request: &Request) -> Consent {
        let url = Url::parse(&request.redirect_uri).ok();
        let scheme = url.as_ref().map(Url::scheme).unwrap_or_default();
        let is_web = matches!(scheme, "http" | "https");
        let provider = self.config.load().provider.clone();
        Consent {
            client_name: request.client_name.clone(),
            publisher: request.publisher.clone(),
            redirect_uri: request.redirect_uri.clone(),
            destination: host_of(&request.redirect_uri)
                .filter(|_| is_web)
                .unwrap_or_else(|| format!("{scheme}:")),
            is_on_device: !is_web || url.as_ref().is_some_and(mcp_config::is_loopback),
            provider: provider.and_then(|it| host_of(&it.config.issuer)),
            request: self
                .sealer
                .seal(json!(request).to_string().as_bytes(), &browser.binding()),
        }
    }

    fn request_in(&self, browser: Browser<'_>, form: &Parameters) -> Result<Request, Refusal> {
        let content = self
            .sealer
            .open(form.require("request")?, &browser.binding());
        let request: Option<Request> = content.and_then(|it| serde_json::from_slice(&it).ok());
        let request = request.ok_or_else(another_browser)?;
        if request.expires_at < now() {
            let expired = Refusal::new(
                ErrorCode::InvalidRequest,
                "this page has expired; start again in your client",
            );
            return Err(request.refuse(browser.base, expired));
        }
        Ok(request)
    }
}

impl Browser<'_> {
    fn binding(&self) -> [&str; 3] {
        ["consent", self.base, self.cookie]
    }

    fn digest(&self) -> String {
        digest(&self.binding().join("\n"))
    }
}

impl Request {
    /// The redirect URI with these `fields`, the client's `state` and our identifier (RFC 9207).
    fn answer<const N: usize>(&self, base: &str, fields: [(&str, &str); N]) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let state = self.state.as_deref().map(|state| ("state", state));
        query
            .extend_pairs(fields)
            .extend_pairs(state)
            .append_pair("iss", base);
        let joint = if self.redirect_uri.contains('?') {
            '&'
        } else {
            '?'
        };
        format!("{}{joint}{}", self.redirect_uri, query.finish())
    }

    fn refuse(&self, base: &str, refusal: Refusal) -> Refusal {
        let code = json!(refusal.code);
        let fields = [
            ("error", code.as_str().unwrap_or_default()),
            ("error_description", &refusal.description),
        ];
        Refusal {
            return_url: Some(self.answer(base, fields)),
            ..refusal
        }
    }
}

fn another_browser() -> Refusal {
    Refusal::new(
        ErrorCode::AccessDenied,
        "this sign-in began in another browser, or this one keeps no cookies; start again in your client",
    )
}

fn host_of(url: &str) -> Option<String> {
    Url::parse(url).ok()?.host_str().map(Into::into)
}
