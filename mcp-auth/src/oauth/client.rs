//! Who we are to an issuer: a configured client, a metadata document, or a dynamic registration.

use std::time::Duration;

use mcp_config::Secret;
use reqwest::Method;
use reqwest::header::ACCEPT;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::time::Instant;
use url::Url;

use super::discovery::Issuer;
use super::{OAuthSource, device, reply, scope};
use crate::{CredentialError, TokenRecord};

/// How long a registration is offered to other accounts. Issuers purge them without notice.
const SHARING_TIME: Duration = Duration::from_secs(3600);
pub(super) const METHODS: &str = "token_endpoint_auth_methods_supported";

/// A client as RFC 7591 describes it. A configured secret is never copied here.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Client {
    pub(super) client_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) client_secret: Option<String>,
    #[serde(rename = "mcp_gateway")]
    pub(super) notes: Notes,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// What we keep beside the standard fields.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Notes {
    /// The issuer that knows this client.
    #[serde(skip_serializing_if = "Option::is_none")]
    issuer: Option<String>,
    /// The server's identifier, as discovered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) resource: Option<String>,
    /// Every scope that has been asked for, or that the server has since demanded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) scope: Option<String>,
    /// `oauth.scope` at the last sign-in. An edit of it starts the scopes afresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) configured_scope: Option<String>,
    /// Whether the issuer has withheld a refresh token from a sign-in that did not force consent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) needs_consent: bool,
}

impl Client {
    pub(super) fn of(record: &TokenRecord) -> Option<Self> {
        let mut client: Self = serde_json::from_str(record.client.as_ref()?.expose()).ok()?;
        if client.notes.issuer.is_none() {
            client.notes.issuer = Issuer::of(record).map(|issuer| issuer.identity().to_owned());
        }
        Some(client)
    }

    pub(super) fn named(id: &str, redirect_uri: Option<&str>) -> Self {
        Self {
            client_id: id.to_owned(),
            rest: Map::from_iter([("redirect_uris".into(), json!(redirect_uri.as_slice()))]),
            ..Self::default()
        }
    }

    /// Has the secret presented by `method`.
    pub(super) fn use_method(&mut self, method: &str) {
        self.rest
            .insert("token_endpoint_auth_method".into(), method.into());
    }

    pub(super) fn to_json(&self) -> Secret {
        json!(self).to_string().into()
    }

    /// How a secret is presented: as registered, else in the body if the issuer takes it there.
    pub(super) fn method(&self, issuer: Option<&Issuer>) -> &str {
        let registered = self.rest.get("token_endpoint_auth_method");
        registered.and_then(Value::as_str).unwrap_or_else(|| {
            if issuer.is_none_or(|issuer| issuer.lists(METHODS, "client_secret_post") == Some(true))
            {
                "client_secret_post"
            } else {
                "client_secret_basic"
            }
        })
    }

    pub(super) fn redirect_uris(&self) -> impl Iterator<Item = &str> {
        let uris = self.rest.get("redirect_uris").and_then(Value::as_array);
        uris.into_iter().flatten().filter_map(Value::as_str)
    }

    fn suits(&self, issuer: &Issuer, redirect_uri: Option<&str>, scopes: Option<&str>) -> bool {
        let expiry = self.rest.get("client_secret_expires_at");
        let expiry = expiry.and_then(Value::as_u64).filter(|&time| time != 0);
        // An issuer holds a client to the scopes that it registered.
        let allowed = self.rest.get("scope").and_then(Value::as_str);
        !self.client_id.is_empty()
            && self.notes.issuer.as_deref() == Some(issuer.identity())
            && redirect_uri.is_some_and(|wanted| self.redirect_uris().any(|uri| uri == wanted))
            && expiry.is_none_or(|time| time > jsonwebtoken::get_current_timestamp())
            && (allowed.is_none() || scope::covers(allowed, scopes.unwrap_or_default()))
    }
}

impl OAuthSource {
    /// The client for a sign-in at `issuer`. `stored` is the account's previous one, and `has_tokens`
    /// whether those that it was issued still stand. With no `redirect_uri` it is for the device flow.
    pub(super) async fn client_for(
        &self,
        issuer: &Issuer,
        stored: Option<Client>,
        has_tokens: bool,
        redirect_uri: Option<&str>,
        scopes: Option<&str>,
    ) -> Result<Client, CredentialError> {
        let document = self
            .settings
            .client_metadata_url
            .as_ref()
            .filter(|_| issuer.affirms("client_id_metadata_document_supported"));
        let mut client = if let Some(id) = &self.settings.client_id {
            let bound = stored.and_then(|client| client.notes.issuer);
            if bound.is_some_and(|bound| bound != issuer.identity()) && !self.is_issuer_named() {
                return Err(self.issuer_changed(issuer));
            }
            Client::named(id, redirect_uri)
        } else if let Some(url) = document {
            Client::named(url, redirect_uri)
        } else {
            // An issuer tells only the browser that it has forgotten a client. So the shared one is
            // taken, and put back by a sign-in that finishes.
            let shared = self.registration.lock().take();
            let shared = shared.filter(|(used, _)| used.elapsed() < SHARING_TIME);
            let mut known = stored
                .into_iter()
                .filter(|_| has_tokens)
                .chain(shared.map(|(_, client)| client));
            match known.find(|client| client.suits(issuer, redirect_uri, scopes)) {
                Some(client) => client,
                None => self.register(issuer, redirect_uri, scopes).await?,
            }
        };
        client.notes.issuer = Some(issuer.identity().to_owned());
        Ok(client)
    }

    pub(super) fn share_registration(&self, client: &Client) {
        *self.registration.lock() = Some((Instant::now(), client.clone()));
    }

    /// rmcp's registration drops the method and the expiry that the issuer chose.
    async fn register(
        &self,
        issuer: &Issuer,
        redirect_uri: Option<&str>,
        scopes: Option<&str>,
    ) -> Result<Client, CredentialError> {
        let endpoint = issuer.text("registration_endpoint").ok_or_else(|| {
            let problem = "the issuer does not register clients; set `oauth.client_id`";
            CredentialError::Denied(problem.into())
        })?;
        let mut methods = ["none", "client_secret_post", "client_secret_basic"].into_iter();
        let method = methods.find(|method| issuer.lists(METHODS, method) != Some(false));
        let is_web = redirect_uri
            .and_then(|it| Url::parse(it).ok())
            .is_some_and(|url| url.scheme().starts_with("http") && !mcp_config::is_loopback(&url));
        let mut description = json!({
            "client_name": self.settings.client_name,
            "application_type": if is_web { "web" } else { "native" },
            "redirect_uris": redirect_uri.as_slice(),
            "grant_types": [redirect_uri.map_or(device::GRANT, |_| "authorization_code"), "refresh_token"],
            "response_types": redirect_uri.and(Some("code")).as_slice(),
            "token_endpoint_auth_method": method.unwrap_or("none"),
        });
        if let Some(scopes) = scopes {
            description["scope"] = scopes.into();
        }

        let describe =
            |problem: &str| format!("cannot register a client: {}", self.quote(problem, &[]));
        let request = self.http.discovered(Method::POST, endpoint).await?;
        let request = request
            .header(ACCEPT, "application/json")
            .json(&description);
        let reply = self.http.send(request).await;
        let reply = reply.map_err(|problem| CredentialError::Unavailable(describe(&problem)))?;
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let client = Client::deserialize(&body).ok();
        let client =
            client.filter(|client| reply.status().is_success() && !client.client_id.is_empty());
        let Some(mut client) = client else {
            let status = format!("HTTP {} with no client id", reply.status().as_u16());
            let problem = describe(&reply::complaint(&body).unwrap_or(status));
            return Err(if reply.status().is_server_error() {
                CredentialError::Unavailable(problem)
            } else {
                CredentialError::Denied(problem)
            });
        };
        client.client_secret.take_if(|secret| secret.is_empty());
        client
            .rest
            .retain(|name, value| !value.is_null() && name != "registration_access_token");
        client
            .rest
            .entry("redirect_uris")
            .or_insert_with(|| json!(redirect_uri.as_slice()));
        client.notes = Notes {
            issuer: Some(issuer.identity().to_owned()),
            ..Notes::default()
        };

        Ok(client)
    }
}
