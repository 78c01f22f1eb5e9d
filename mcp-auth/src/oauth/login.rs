//! A person's sign-in, in three steps: a [`Login`] to visit, an [`Approval`], a connected account.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_config::Secret;
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde_json::Value;
use subtle::ConstantTimeEq;
use url::form_urlencoded;

use super::account::Ledger;
use super::client::Client;
use super::discovery::Issuer;
use super::reply;
use super::{OAuthSource, scope, stopped, store_failed};
use crate::{CredentialError, CredentialSource, TokenRecord, Tokens};

const OFFLINE: &str = "offline_access";

/// A sign-in that waits for the issuer's redirect.
pub struct Login {
    url: String,
    state: String,
    verifier: Secret,
    redirect_uri: String,
    party: Party,
}

/// Tokens that a person has granted, which belong to no account until [`Approval::connect`].
pub struct Approval {
    tokens: Tokens,
    party: Party,
}

struct Party {
    source: Arc<OAuthSource>,
    account: Option<String>,
    issuer: Issuer,
    client: Client,
}

impl OAuthSource {
    /// The redirect URI of the account's stored client. Using it again saves a registration.
    pub async fn registered_redirect(&self, account: Option<&str>) -> Option<String> {
        let client = Client::of(&self.load(&self.account(account)).await.ok()?)?;
        client.redirect_uris().next().map(str::to_owned)
    }

    /// Finds the issuer, registers if need be, and makes the URL for a person to visit. It asks for
    /// the scopes that the account had, and any that the server has since demanded.
    pub async fn begin_login(
        &self,
        account: Option<&str>,
        redirect_uri: &str,
    ) -> Result<Login, CredentialError> {
        if !self.is_personal() {
            return Err(denied(
                "this server uses a machine grant, so nobody signs in",
            ));
        }
        let redirect = RedirectUrl::new(redirect_uri.to_owned())
            .map_err(|_| denied("the redirect URI is not a URL"))?;
        let found = self.discover(None).await?;
        let issuer = found.issuer;
        // A server from before metadata cannot say; every other must.
        let has_pkce = issuer.lists("code_challenge_methods_supported", "S256");
        if !has_pkce.unwrap_or(issuer.id().is_none()) {
            return Err(denied(
                "the issuer does not declare support for PKCE with S256",
            ));
        }
        let endpoint = self
            .http
            .vet(issuer.text("authorization_endpoint").unwrap_or_default())?;

        let record = self.load(&self.account(account)).await?;
        let stored = Client::of(&record);
        let is_same_issuer =
            Issuer::of(&record).is_none_or(|old| old.identity() == issuer.identity());
        let configured = stored
            .as_ref()
            .and_then(|client| client.notes.configured_scope.clone());
        let keeps_earlier = is_same_issuer && configured == self.settings.scope;
        let earlier = [
            stored
                .as_ref()
                .and_then(|client| client.notes.scope.as_deref()),
            record
                .tokens
                .as_ref()
                .and_then(|tokens| tokens.scope.as_deref()),
        ];
        let first = self.settings.scope.as_deref().or(found.scope.as_deref());
        let scopes = scope::union(earlier.into_iter().filter(|_| keeps_earlier).chain([first]));
        let is_offline =
            scopes.is_some() && issuer.lists("scopes_supported", OFFLINE) == Some(true);
        let scopes = scope::union([scopes.as_deref(), is_offline.then_some(OFFLINE)]);

        let client = self.client_for(
            &issuer,
            stored,
            record.tokens.is_some(),
            redirect_uri,
            scopes.as_deref(),
        );
        let mut client = client.await?;
        client.notes.resource = found.resource;
        client.notes.scope = scopes.clone();
        client
            .notes
            .configured_scope
            .clone_from(&self.settings.scope);

        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let builder = BasicClient::new(ClientId::new(client.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoint))
            .set_redirect_uri(redirect);
        let mut request = builder
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.map(Scope::new));
        for (name, value) in [
            ("resource", self.resource(&client)?),
            ("audience", self.settings.audience.clone()),
            // OpenID Connect drops `offline_access` from a request that does not ask for consent.
            ("prompt", is_offline.then(|| "consent".into())),
        ] {
            if let Some(value) = value {
                request = request.add_extra_param(name, value);
            }
        }
        let (url, state) = request.url();
        Ok(Login {
            url: url.into(),
            state: state.into_secret(),
            verifier: verifier.into_secret().into(),
            redirect_uri: redirect_uri.to_owned(),
            party: Party {
                source: self.this.upgrade().ok_or_else(stopped)?,
                account: account.map(str::to_owned),
                issuer,
                client,
            },
        })
    }
}

impl Login {
    /// Where the person signs in.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The `state` that the redirect will carry, which tells this sign-in from others.
    pub fn state(&self) -> &str {
        &self.state
    }

    /// Checks the query string of the issuer's redirect, and trades its code for tokens.
    pub async fn redeem(self, query: &str) -> Result<Approval, CredentialError> {
        let Party {
            source,
            account,
            issuer,
            client,
        } = &self.party;
        let fields = self.verified(query)?;
        if fields.get("error").is_some_and(|it| it == "invalid_scope") {
            source
                .forget_wanted(&source.account(account.as_deref()))
                .await?;
        }
        let code = self.code_in(fields)?;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code.expose()),
            ("code_verifier", self.verifier.expose()),
            ("redirect_uri", &self.redirect_uri),
        ];
        let requested = source.request_tokens(Some(issuer), client, &form).await;

        let mut tokens = requested?;
        reply::header(&tokens)?;
        source.share_registration(client);
        tokens.scope = tokens.scope.or_else(|| client.notes.scope.clone());
        Ok(Approval {
            tokens,
            party: self.party,
        })
    }

    /// The redirect's fields, if it answers this sign-in.
    fn verified(&self, query: &str) -> Result<HashMap<String, String>, CredentialError> {
        let mut fields = HashMap::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
            if fields.insert(name, value).is_some() {
                return Err(denied("the redirect repeats a parameter"));
            }
        }
        let state = fields.get("state").map_or("", String::as_str);
        if !bool::from(state.as_bytes().ct_eq(self.state.as_bytes())) {
            return Err(denied("the redirect belongs to another sign-in"));
        }
        // RFC 9207: compared exactly, and before even an error in the redirect is believed.
        let issuer = &self.party.issuer;
        match fields.get("iss") {
            Some(named) if Some(&**named) != issuer.id() => {
                return Err(denied("the redirect's `iss` names another issuer"));
            }
            None if issuer.affirms("authorization_response_iss_parameter_supported") => {
                return Err(denied(
                    "the redirect lacks the `iss` that its issuer promises",
                ));
            }
            _ => {}
        }
        Ok(fields)
    }

    fn code_in(&self, mut fields: HashMap<String, String>) -> Result<Secret, CredentialError> {
        let code = fields.remove("code").map(Secret::from);
        if let Some(words) = reply::complaint(&fields.into_iter().collect::<Value>()) {
            let words = self.party.source.quote(&words, code.as_slice());
            return Err(denied(&format!("the issuer refused the sign-in: {words}")));
        }
        code.ok_or_else(|| denied("the redirect has no `code`"))
    }
}

impl Approval {
    /// Whether `source` has the URL and OAuth settings that this sign-in began with. Check it before
    /// [`connect`](Self::connect) if the config can change while a person signs in.
    pub fn suits(&self, source: &OAuthSource) -> bool {
        let begun = &self.party.source;
        (&begun.url, &begun.settings) == (&source.url, &source.settings)
    }

    /// Stores the tokens as those of the account that the sign-in was begun for.
    pub async fn connect(&self) -> Result<(), CredentialError> {
        let Party {
            source,
            account,
            issuer,
            client,
        } = &self.party;
        let record = TokenRecord {
            tokens: Some(self.tokens.clone()),
            client: Some(client.to_json()),
            issuer_metadata: Some(issuer.to_json()),
            origin: None,
        };
        let account = source.account(account.as_deref());
        let mut ledger = account.turn().await;
        let lock = source
            .store
            .lock(&account.key)
            .await
            .map_err(store_failed)?;
        lock.save(&record).await.map_err(store_failed)?;
        *ledger = Ledger::default();
        source.hold_new(&account, &self.tokens).map(drop)
    }
}

fn denied(problem: &str) -> CredentialError {
    CredentialError::Denied(problem.to_owned())
}
