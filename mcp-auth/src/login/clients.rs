//! Who a client says that it is, and where its codes may be sent.
//!
//! Anyone may register anything, so a registration proves nothing and none is stored: the id is the
//! description itself. No stranger can fill a table, and no client is ever forgotten.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use mcp_config::Secret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::parameters::Parameters;
use super::{ErrorCode, Refusal};
use crate::sign_in::new_id;

pub(super) const GRANTS: [&str; 2] = ["authorization_code", "refresh_token"];
pub(super) const METHODS: [&str; 3] = ["none", "client_secret_post", "client_secret_basic"];
pub(super) const MAX_ID_BYTES: usize = 4096;
const MAX_URI_BYTES: usize = 2048;
const MAX_NAME_CHARACTERS: usize = 100;
const ID_PREFIX: &str = "client_";
/// Schemes that a browser handles itself, and so lead to no application.
const BROWSER_SCHEMES: [&str; 11] = [
    "about",
    "blob",
    "data",
    "file",
    "filesystem",
    "ftp",
    "javascript",
    "vbscript",
    "view-source",
    "ws",
    "wss",
];

/// Its JSON is in every registered id, and so is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    #[serde(rename = "n")]
    name: String,
    #[serde(rename = "r")]
    redirect_uris: Vec<String>,
    /// The digest of its secret, if it has one.
    #[serde(rename = "s", default, skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    /// Tells apart two registrations that say the same.
    #[serde(rename = "i", default)]
    instance: String,
}

/// Dynamic client registration (RFC 7591): the reply to the JSON in `body`.
pub fn register(body: &[u8]) -> Result<Value, Refusal> {
    let description: Value = serde_json::from_slice(body)
        .map_err(|_| Refusal::new(ErrorCode::InvalidClientMetadata, "the body is not JSON"))?;
    let mut client = Client::described(&description)?;
    let asked = description["token_endpoint_auth_method"].as_str();
    let method = asked.filter(|it| METHODS.contains(it)).unwrap_or("none");
    let secret = (method != "none").then(new_id).transpose()?;
    client.secret = secret.as_deref().map(digest);
    client.instance = new_id()?[..12].into();
    let id = ID_PREFIX.to_owned() + &BASE64_URL_SAFE_NO_PAD.encode(json!(client).to_string());
    if id.len() > MAX_ID_BYTES {
        return Err(Refusal::new(
            ErrorCode::InvalidRedirectUri,
            "the redirect URIs are too long together",
        ));
    }
    let mut reply = json!({
        "client_id": id,
        "client_id_issued_at": jsonwebtoken::get_current_timestamp(),
        "client_name": client.name(),
        "redirect_uris": client.redirect_uris,
        "grant_types": GRANTS,
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    if let Some(secret) = secret {
        reply["client_secret"] = secret.into();
        reply["client_secret_expires_at"] = 0.into();
    }
    Ok(reply)
}

impl Client {
    /// The client of a registration's or a document's JSON.
    pub(super) fn described(description: &Value) -> Result<Self, Refusal> {
        let uris = Vec::<String>::deserialize(&description["redirect_uris"]).unwrap_or_default();
        if uris.is_empty() || !uris.iter().all(|uri| redirect_url(uri).is_some()) {
            return Err(Refusal::new(
                ErrorCode::InvalidRedirectUri,
                "`redirect_uris` must list URIs with no fragment: https, http on loopback, or an application's own scheme",
            ));
        }
        let name = description["client_name"].as_str().unwrap_or_default();
        Ok(Self {
            name: printable(name),
            redirect_uris: uris,
            secret: None,
            instance: String::new(),
        })
    }

    /// The client that registered as `id`. Anyone can make one up, so it is checked again at each use.
    pub(super) fn registered(id: &str) -> Option<Self> {
        let encoded = id
            .strip_prefix(ID_PREFIX)
            .filter(|_| id.len() <= MAX_ID_BYTES)?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
    }

    pub(super) fn name(&self) -> String {
        Some(printable(&self.name))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| "An unnamed client".into())
    }

    /// `wanted`, if the client lists it. A native application cannot know its port beforehand (RFC 8252).
    pub(super) fn redirect_uri(&self, wanted: Option<&str>) -> Option<String> {
        let wanted = match (wanted, &self.redirect_uris[..]) {
            (Some(wanted), _) => wanted,
            (None, [only]) => only,
            (None, _) => return None,
        };
        let on_any_port = |uri: &str| {
            let mut url = redirect_url(uri).filter(|it| it.scheme() == "http")?;
            url.set_port(None).ok().map(|()| url)
        };
        let loose = on_any_port(wanted);
        let fits = |uri: &String| uri == wanted || (loose.is_some() && on_any_port(uri) == loose);
        (redirect_url(wanted).is_some() && self.redirect_uris.iter().any(fits))
            .then(|| wanted.into())
    }
}

fn redirect_url(uri: &str) -> Option<Url> {
    let is_plain = uri.len() <= MAX_URI_BYTES && uri.bytes().all(|it| it.is_ascii_graphic());
    let url = Url::parse(uri).ok().filter(|_| is_plain)?;
    let is_safe = match url.scheme() {
        "http" => mcp_config::is_loopback(&url),
        scheme => !BROWSER_SCHEMES.contains(&scheme),
    };
    let is_bare = url.fragment().is_none() && url.username().is_empty() && url.password().is_none();
    (is_safe && is_bare).then_some(url)
}

/// Without what would hide or reorder the words around it.
fn printable(name: &str) -> String {
    let shows = |c: &char| c.is_alphanumeric() || c.is_ascii_graphic() || *c == ' ';
    String::from_iter(name.chars().filter(shows).take(MAX_NAME_CHARACTERS))
        .trim()
        .into()
}

pub(super) fn digest(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

/// The id of the client that sent `form` and this `Authorization`, whose secret is checked if it has one.
pub(super) fn identify(
    form: &Parameters,
    authorization: Option<&str>,
) -> Result<Option<String>, Refusal> {
    let basic = authorization.and_then(|value| {
        let (_, encoded) = value
            .split_once(' ')
            .filter(|it| it.0.eq_ignore_ascii_case("basic"))?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        let (id, secret) = pair.rsplit_once(':')?;
        Parameters::parse(format!("client_id={id}&client_secret={secret}").as_bytes()).ok()
    });
    let sent = basic.as_ref().unwrap_or(form);
    let Some(id) = sent.get("client_id") else {
        return Ok(None);
    };
    let presented = digest(sent.get("client_secret").unwrap_or_default());
    match Client::registered(id).and_then(|client| client.secret) {
        Some(known) if !Secret::from(&known).matches(&presented) => Err(Refusal::new(
            ErrorCode::InvalidClient,
            "the client's secret is wrong",
        )),
        _ => Ok(Some(id.into())),
    }
}
