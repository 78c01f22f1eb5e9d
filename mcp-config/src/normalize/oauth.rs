//! `auth` and `oauth`. DeerFlow's `oauth` is a machine grant that is active when present; Hermes's
//! describes a sign-in, and is inert without `auth: oauth`.

use super::field::Field;
use super::remote::is_header_name;
use super::scalars::parse_flag;
use super::source::Dialect;
use super::table::{Table, set};
use crate::document::Value;
use crate::{OAuth, OAuthGrant, OAuthResource, Secret};

const GRANTS: [(&str, OAuthGrant); 3] = [
    ("client_credentials", OAuthGrant::ClientCredentials),
    ("refresh_token", OAuthGrant::RefreshToken),
    ("authorization_code", OAuthGrant::AuthorizationCode),
];

const SIGNING_ALGORITHMS: [&str; 9] = [
    "ES256", "ES384", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "EdDSA",
];

/// Keys that no Hermes block has.
const MACHINE_KEYS: [&str; 4] = ["grant_type", "private_key", "refresh_token", "token_url"];
/// Keys that mean nothing to a machine grant.
const SIGN_IN_KEYS: [&str; 6] = [
    "client_metadata_url",
    "client_name",
    "redirect_host",
    "redirect_port",
    "redirect_uri",
    "timeout",
];

pub(super) fn read(auth: &Field<'_>, field: &Field<'_>) -> Option<OAuth> {
    let signs_in = asks_for_sign_in(auth);
    let sign_in = || OAuth::new(OAuthGrant::AuthorizationCode);
    // Some clients write `oauth: false` to say that there is none.
    if let Value::Bool(_) = field.value {
        return field.flag()?.then(sign_in);
    }
    let block = Table::of(field);
    if field.is_blank() || !matches!(field.value, Value::Map(_)) {
        return signs_in.then(sign_in);
    }
    if block.get("enabled").switch() == Some(false) {
        return None;
    }
    let implied = if signs_in {
        OAuthGrant::AuthorizationCode
    } else if is_machine_grant(&block) {
        OAuthGrant::ClientCredentials
    } else {
        field.at_key().warn(
            "has no effect by itself; add `auth: oauth` beside it to sign in, \
             or `grant_type` inside it for a machine grant",
        );
        return None;
    };
    let mut oauth = OAuth::new(block.get("grant_type").choice(&GRANTS).unwrap_or(implied));
    client(&block, &mut oauth);
    request(&block, &mut oauth);
    reply(&block, &mut oauth);
    redirect(&block, &mut oauth);
    block.report_unknown_keys();
    Some(oauth)
}

fn asks_for_sign_in(auth: &Field<'_>) -> bool {
    let written = auth.value.scalar().and_then(|_| auth.whole_text());
    match written.map(|text| text.trim().to_lowercase()).as_deref() {
        Some("oauth") => return true,
        Some("" | "none") => {}
        // An unset variable, which has been reported.
        None if auth.is_blank() || auth.value.scalar().is_some() => {}
        _ => auth.at_key().warn(
            "this version acts only on `auth: oauth`; write that, or put a token in `headers`",
        ),
    }
    false
}

fn is_machine_grant(block: &Table<'_>) -> bool {
    let has = |key| !block.get(key).is_blank();
    // An id and a secret alone fit both shapes, so the file's own dialect decides.
    let is_bare_client = has("client_id") && has("client_secret");
    let is_hermes = block.field.scope.source.dialect == Dialect::Hermes;
    MACHINE_KEYS.into_iter().any(has)
        || (is_bare_client && !is_hermes && !SIGN_IN_KEYS.into_iter().any(has))
}

fn client(block: &Table<'_>, oauth: &mut OAuth) {
    let is_machine = oauth.grant == OAuthGrant::ClientCredentials;
    let key = block.get("private_key");
    let needs_id = is_machine.then_some("this grant needs the client's id");
    let needs_secret = (is_machine && key.is_blank())
        .then_some("this grant needs the client's secret, or its `private_key`");
    oauth.client_id = value(&block.get("client_id"), needs_id);
    oauth.client_secret = value(&block.get("client_secret"), needs_secret).map(Secret::from);
    oauth.private_key = private_key(&key);
    oauth.signing_algorithm = block
        .get("signing_algorithm")
        .choice(&SIGNING_ALGORITHMS.map(|name| (name, name)))
        .map(str::to_owned);
    let document = block.get("client_metadata_url");
    oauth.client_metadata_url = written(&document)
        .and_then(Field::secure_url)
        .map(|(text, _)| text);
    set(
        &mut oauth.client_name,
        value(&block.get("client_name"), None),
    );
}

fn private_key(field: &Field<'_>) -> Option<Secret> {
    let text = written(field)?.word()?;
    if text.contains("-----BEGIN") {
        return Some(text.into());
    }
    Some(field.resolve(&text)?.to_string_lossy().into())
}

fn request(block: &Table<'_>, oauth: &mut OAuth) {
    oauth.token_url = url(&block.get("token_url")).map(Secret::from);
    let needs_token =
        (oauth.grant == OAuthGrant::RefreshToken).then_some("this grant needs a refresh token");
    oauth.refresh_token = value(&block.get("refresh_token"), needs_token).map(Secret::from);
    oauth.scope = value(&block.get("scope"), None);
    oauth.audience = value(&block.get("audience"), None);
    if let Some(resource) = value(&block.get("resource"), None) {
        oauth.resource = match parse_flag(&resource) {
            Some(true) => OAuthResource::Server,
            Some(false) => OAuthResource::Omitted,
            None => OAuthResource::Named(resource),
        };
    }
    for parameter in block.get("extra_token_params").members() {
        if let Some(text) = parameter.whole_text() {
            let name = parameter.key.to_owned();
            oauth.extra_token_params.insert(name, text.into());
        }
    }
}

fn reply(block: &Table<'_>, oauth: &mut OAuth) {
    for (key, setting) in [
        ("token_field", &mut oauth.token_field),
        ("token_type_field", &mut oauth.token_type_field),
        ("expires_in_field", &mut oauth.expires_in_field),
    ] {
        set(setting, value(&block.get(key), None));
    }
    let scheme = block.get("default_token_type");
    set(&mut oauth.default_token_type, value(&scheme, None));
    if !is_header_name(&oauth.default_token_type) {
        scheme.error("not an authorization scheme; write one word, such as Bearer");
    }
    set(
        &mut oauth.refresh_skew,
        block.get("refresh_skew_seconds").seconds_or_zero(),
    );
}

fn redirect(block: &Table<'_>, oauth: &mut OAuth) {
    set(
        &mut oauth.redirect_host,
        value(&block.get("redirect_host"), None),
    );
    let port = block.get("redirect_port").integer(0..=u16::MAX.into());
    set(
        &mut oauth.redirect_port,
        port.and_then(|port| port.try_into().ok()),
    );
    oauth.redirect_uri = url(&block.get("redirect_uri"));
    set(&mut oauth.login_timeout, block.get("timeout").seconds());
}

/// Trimmed text, of which blank is none. With `need`, none is an error that gives that reason.
fn value(field: &Field<'_>, need: Option<&str>) -> Option<String> {
    let text = if field.is_absent() {
        String::new()
    } else {
        field.whole_text()?
    };
    match (text.trim(), need) {
        ("", Some(need)) => field.reject(format_args!("missing; {need}")),
        ("", None) => None,
        (text, _) => Some(text.to_owned()),
    }
}

fn url(field: &Field<'_>) -> Option<String> {
    written(field)?.http_url().map(|(text, _)| text)
}

fn written<'f, 'a>(field: &'f Field<'a>) -> Option<&'f Field<'a>> {
    (!field.is_blank()).then_some(field)
}
