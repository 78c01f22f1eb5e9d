use std::time::Duration;

use mcp_config::{Credentials, OAuth, OAuthGrant, OAuthResource, OnMissing, Redactor};

use crate::support::{assert_only, assert_says, pairs, parse, remote, rows, server, with_entry};

fn entry(keys: &str) -> String {
    format!(r#"{{"url": "http://h", {keys}}}"#)
}

fn credentials(keys: &str) -> Credentials {
    *remote(&server(&entry(keys))).credentials.clone()
}

#[test]
fn the_shape_of_an_entry_gives_its_grant() {
    for (keys, expected) in rows(
        r#"
        "auth": "oauth" => Some(AuthorizationCode)
        "oauth": true => Some(AuthorizationCode)
        "auth": "OAuth", "oauth": {"client_id": 7, "client_secret": "hush"} => Some(AuthorizationCode)
        "oauth": {"token_url": "http://t", "client_id": "a", "client_secret": "hush"} => Some(ClientCredentials)
        "oauth": {"client_id": "a", "client_secret": "hush", "scope": null} => Some(ClientCredentials)
        "oauth": {"client_id": "a", "private_key": "k.pem"} => Some(ClientCredentials)
        "auth": "oauth", "oauth": {"grant_type": "refresh_token", "refresh_token": "hush"} => Some(RefreshToken)
        "auth": "oauth", "oauth": {"enabled": false, "token_url": "$UNSET"} => None
        "auth": "none", "oauth": false => None
        "#,
    ) {
        let grant = credentials(keys).oauth.map(|oauth| oauth.grant);
        assert_eq!(format!("{grant:?}"), expected, "{keys}");
    }
}

#[test]
fn a_hermes_block_is_inert_without_auth() {
    let text = "mcp_servers: {s: {url: 'http://h', oauth: {client_id: a, client_secret: $UNSET}}}";
    let pasted = entry(r#""oauth": {"client_id": "a", "client_secret": "b", "redirect_port": 1}"#);
    for config in [parse("c.yaml", text).unwrap(), with_entry(&pasted)] {
        assert_only(&config.warnings, "s.oauth: has no effect by itself");
        let server = config.servers().next().unwrap();
        assert_eq!(remote(server).credentials.oauth, None);
    }
}

#[test]
fn every_oauth_key_is_read() {
    let read = credentials(
        r#""oauth": {"grant_type": "refresh_token", "token_url": "https://t/x", "client_id": "id",
        "client_secret": "$TOKEN", "private_key": "~/k.pem", "signing_algorithm": "es256",
        "client_metadata_url": "https://c/m.json", "refresh_token": "r", "scope": "a b",
        "audience": "aud", "resource": false, "token_field": "d.t", "token_type_field": "k",
        "expires_in_field": "e", "default_token_type": "Token", "refresh_skew_seconds": 0,
        "extra_token_params": {"n": 1}, "client_name": "me", "redirect_host": "localhost",
        "redirect_port": 9, "redirect_uri": "https://g/cb", "timeout": 5}"#,
    );
    let mut oauth = OAuth::new(OAuthGrant::RefreshToken);
    oauth.token_url = Some("https://t/x".into());
    oauth.client_id = Some("id".into());
    oauth.client_secret = Some("hush token".into());
    oauth.private_key = Some("/home/ada/k.pem".into());
    oauth.signing_algorithm = Some("ES256".into());
    oauth.client_metadata_url = Some("https://c/m.json".into());
    oauth.refresh_token = Some("r".into());
    oauth.scope = Some("a b".into());
    oauth.audience = Some("aud".into());
    oauth.resource = OAuthResource::Omitted;
    oauth.token_field = "d.t".into();
    oauth.token_type_field = "k".into();
    oauth.expires_in_field = "e".into();
    oauth.default_token_type = "Token".into();
    oauth.refresh_skew = Duration::ZERO;
    oauth.extra_token_params.insert("n".into(), "1".into());
    oauth.client_name = "me".into();
    oauth.redirect_host = "localhost".into();
    oauth.redirect_port = 9;
    oauth.redirect_uri = Some("https://g/cb".into());
    oauth.login_timeout = Duration::from_secs(5);
    assert_eq!(read.oauth, Some(oauth));

    let named = credentials(r#""auth": "oauth", "oauth": {"resource": "urn:x"}"#).oauth;
    assert_eq!(
        named.unwrap().resource,
        OAuthResource::Named("urn:x".into())
    );
}

#[test]
fn header_layers_are_read_by_lower_case_name() {
    let read = credentials(
        r#""forward_headers": ["X-Trace", "Authorization"], "user_auth": {"header": "X-Key"},
        "headers_from_context": {"headers": {"X-Org": "Org_Id"}, "on_missing": "passthrough"}"#,
    );
    assert_eq!(read.forward_headers, ["authorization", "x-trace"]);
    let (user_auth, context) = (read.user_auth.unwrap(), read.from_context.unwrap());
    assert_eq!(
        (&*user_auth.header, user_auth.on_missing),
        ("x-key", OnMissing::Deny)
    );
    assert_eq!(
        (&*context.headers["x-org"], context.on_missing),
        ("Org_Id", OnMissing::Passthrough)
    );
    let off = credentials(r#""user_auth": {"enabled": false, "users": {"a": "$UNSET"}}"#);
    assert_eq!(off, Credentials::default());
}

#[test]
fn one_users_bad_value_costs_nobody_else() {
    for (written, kept, warning) in [
        (r#""Bearer hush${UNSET}""#, "", "UNSET is not set"),
        (r#""$EMPTY""#, "", "the value is empty"),
        ("null", "", "found nothing"),
        (r#""hush ""#, "hush ", "calls are refused"),
        (r#""hush\u0000é""#, "hush\0é", "calls are refused"),
    ] {
        let keys = format!(r#""user_auth": {{"users": {{"ada": "$TOKEN", "bob": {written}}}}}"#);
        let config = with_entry(&entry(&keys));
        assert_only(&config.warnings, warning);
        let server = config.entries[0].server.as_ref().unwrap();
        let block = remote(server).credentials.user_auth.as_ref().unwrap();
        assert_eq!(block.header, "authorization");
        assert_eq!(pairs(&block.users), [("ada", "hush token"), ("bob", kept)]);
    }
}

#[test]
fn a_mistake_in_a_layer_costs_the_server() {
    for (keys, expected) in rows(
        r#"
        "forward_headers": ["X-A", "x-a"] => forward_headers[1]: the same header twice
        "forward_headers": "Mcp-Session-Id" => afresh for each hop
        "forward_headers": ["Transfer-Encoding"] => afresh for each hop
        "forward_headers": ["X-Mcp-Secret-A"] => addressed to the gateway
        "forward_headers": ["A: hush"] => not a header name
        "user_auth": {"header": "Host"} => afresh for each hop
        "user_auth": {"on_missing": "allow"} => one of deny, passthrough
        "user_auth": true => expected an object
        "headers_from_context": {"headers": {"X-A": "a", "x-A": "b"}} => the same header twice
        "headers_from_context": {"headers": {"X-A": " "}} => empty
        "oauth": {"token_url": "http://t", "client_secret": "hush"} => client_id: missing
        "oauth": {"token_url": "http://t", "client_id": "a", "client_secret": "$EMPTY"} => client_secret: missing
        "oauth": {"grant_type": "refresh_token"} => refresh_token: missing
        "auth": "oauth", "oauth": {"grant_type": "password"} => unknown value
        "auth": "oauth", "oauth": {"token_url": "hush"} => not an http or https URL
        "auth": "oauth", "oauth": {"default_token_type": "a b"} => not an authorization scheme
        "auth": "oauth", "oauth": {"client_secret": "$UNSET"} => held back
        "#,
    ) {
        let config = with_entry(&entry(keys));
        assert_only(&[config.errors, config.warnings].concat(), expected);
        assert_eq!(config.entries[0].server, None, "{keys}");
    }
}

#[test]
fn a_child_process_runs_without_these_keys() {
    let config = with_entry(
        r#"{"command": "x", "auth": "oauth", "oauth": {"client_id": "$UNSET"},
        "forward_headers": ["Host"], "user_auth": {}, "headers_from_context": {"headers": {"A": ""}}}"#,
    );
    assert!(config.entries[0].server.is_some());
    assert_eq!(config.warnings.len(), 5);
    for warning in &config.warnings {
        assert_says(warning, "applies only to a server with a `url`");
    }
}

#[test]
fn the_redactor_knows_every_layers_secrets() {
    let server = server(&entry(
        r#""user_auth": {"users": {"ada": "Token hush-1"}},
        "oauth": {"token_url": "https://t/x?key=hush-2", "client_id": "gateway-id",
        "client_secret": "hush-3", "refresh_token": "hush-4", "extra_token_params": {"password": "hush-5"},
        "private_key": "-----BEGIN PRIVATE KEY-----\nhush-6-hush\n-----END PRIVATE KEY-----"}"#,
    ));
    let text = "gateway-id hush-1 hush-2 hush-3 hush-4 hush-5 hush-6-hush";
    let expected = format!("gateway-id{}", " [REDACTED]".repeat(6));
    assert_eq!(Redactor::for_server(&server).redact(text), expected);
    assert!(!format!("{server:?}").contains("hush"));
}
