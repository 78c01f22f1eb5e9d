//! What a token request holds, and which replies are understood.

use std::time::SystemTime;

use mcp_auth::{CredentialError, CredentialSource};
use mcp_config::OAuthGrant::{ClientCredentials, RefreshToken};
use mcp_config::OAuthResource;

use super::issuer::{Issuer, SECRET, form, header, refusal};

#[tokio::test]
async fn harmless_variants_are_accepted() {
    for (body, field, expected, life) in [
        (
            r#"{"access_token":"t","expires_in":"120"}"#,
            "access_token",
            "Bearer t",
            120,
        ),
        (
            r#"{"access_token":"t","expires_in":120.4}"#,
            "access_token",
            "Bearer t",
            120,
        ),
        (
            r#"{"access_token":"t","expires_in":0}"#,
            "access_token",
            "Bearer t",
            0,
        ),
        (
            r#"{"access_token":"t","expires_in":-5}"#,
            "access_token",
            "Bearer t",
            0,
        ),
        (
            r#"{"access_token":"t","expires_in":"NaN"}"#,
            "access_token",
            "Bearer t",
            3600,
        ),
        (
            r#"{"access_token":"t","expires_in":1e300}"#,
            "access_token",
            "Bearer t",
            315_360_000,
        ),
        (
            r#"{"access_token":"t","token_type":"Key"}"#,
            "access_token",
            "Key t",
            3600,
        ),
        (
            "access_token=t%2B&token_type=bearer&expires_in=90\n",
            "access_token",
            "Bearer t+",
            90,
        ),
        (
            r#"{"user":{"token":"t","expires_in":90}}"#,
            "user.token",
            "Bearer t",
            90,
        ),
        (r#"{"user.token":"t"}"#, "user.token", "Bearer t", 3600),
    ] {
        let issuer = Issuer::start().await;
        issuer.answer(200, body);
        let mut settings = issuer.settings(RefreshToken);
        settings.token_field = field.into();
        assert_eq!(
            header(&issuer.source(settings)).await.unwrap(),
            expected,
            "{body}"
        );
        let tokens = issuer.successor().await;
        let left = tokens.expires_at.unwrap().duration_since(SystemTime::now());
        assert!(
            left.unwrap_or_default().as_secs().abs_diff(life) < 20,
            "{body}"
        );
        assert_eq!(
            tokens.refresh_token.unwrap().expose(),
            "refresh-0",
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_failure_names_its_cause_and_no_secret() {
    let echo = format!(
        r#"{{"error":"invalid_client","error_description":"{SECRET} marker%2Fclient%2Bsecret refresh-0"}}"#
    );
    for (status, body, expected, is_passing) in [
        (
            200,
            r#"{"error":"nope","error_description":"Ask\nBob"}"#,
            "nope: Ask Bob",
            false,
        ),
        (200, "error=bad_code", "bad_code", false),
        (200, r#"{"token":"marker"}"#, "no `access_token`", false),
        (
            200,
            r#"{"access_token":"marker\r\nX: y"}"#,
            "not legal",
            false,
        ),
        (200, r#"{"access_token":"marker "}"#, "not legal", false),
        (
            200,
            r#"{"access_token":"marker","token_type":"é"}"#,
            "not legal",
            false,
        ),
        (400, r#"{"access_token":"marker"}"#, "HTTP 400", false),
        (401, &echo, "invalid_client", false),
        (429, r#"{"error":"invalid_grant"}"#, "invalid_grant", true),
        (502, "<html>marker</html>", "HTTP 502", true),
        (200, &"x".repeat(2 << 20), "over 1048576 bytes", true),
    ] {
        let issuer = Issuer::start().await;
        issuer.answer(status, body);
        let error = header(&issuer.source(issuer.settings(RefreshToken)))
            .await
            .unwrap_err();
        let text = error.to_string();
        assert!(text.contains(expected), "{text}");
        assert!(
            !text.contains("marker") && !text.contains("refresh-0"),
            "{text}"
        );
        assert_eq!(
            matches!(error, CredentialError::Unavailable(_)),
            is_passing,
            "{text}"
        );
    }
}

#[tokio::test]
async fn named_fields_beat_extras_and_credentials_go_in_the_body() {
    let issuer = Issuer::start().await;
    let mut settings = issuer.settings(ClientCredentials);
    (settings.scope, settings.audience) = (Some("a b".into()), Some("api".into()));
    for name in ["scope", "grant_type", "client_secret", "tenant"] {
        settings
            .extra_token_params
            .insert(name.into(), "extra".into());
    }
    header(&issuer.source(settings)).await.unwrap();
    let expected = format!(
        "grant_type=client_credentials&client_id=machine&client_secret=marker/client%2Bsecret\
         &scope=a+b&audience=api&tenant=extra&resource={}/mcp",
        issuer.url
    );
    assert_eq!(issuer.last(), form(&expected));
}

#[tokio::test]
async fn resource_can_be_replaced_or_left_out() {
    let issuer = Issuer::start().await;
    for (resource, expected) in [
        (OAuthResource::Named("urn:wiki".into()), Some("urn:wiki")),
        (OAuthResource::Omitted, None),
    ] {
        let mut settings = issuer.settings(RefreshToken);
        settings.resource = resource;
        header(&issuer.source(settings)).await.unwrap();
        assert_eq!(issuer.last().get("resource").map(String::as_str), expected);
    }
}

#[tokio::test]
async fn credentials_follow_no_redirect() {
    let issuer = Issuer::start().await;
    let mut settings = issuer.settings(ClientCredentials);
    settings.token_url = Some(format!("{}/moved", issuer.url).into());
    let error = header(&issuer.source(settings)).await.unwrap_err();
    assert!(error.to_string().contains("HTTP 307"), "{error}");
    assert_eq!(issuer.count(), 0);
}

#[tokio::test]
async fn a_discovered_client_secret_stays_with_its_first_issuer() {
    let (issuer, other) = (Issuer::start().await, Issuer::start().await);
    let mut settings = issuer.settings(ClientCredentials);
    settings.token_url = None;
    let source = issuer.source(settings);
    let first = header(&source).await.unwrap();
    let request = issuer.last();
    assert_eq!(
        (&*request["scope"], &request["resource"]),
        ("read", &issuer.url)
    );
    assert!(request.contains_key("basic") && !request.contains_key("client_secret"));

    *issuer.moved_to.lock() = Some(other.url.clone());
    let error = source.rejected(None, &refusal(&first)).await.unwrap_err();
    assert!(error.to_string().contains("has moved"), "{error}");
    assert_eq!(other.count(), 0);
}

#[tokio::test]
async fn a_bad_private_key_is_named_but_not_shown() {
    let issuer = Issuer::start().await;
    for key in [
        "-----BEGIN PRIVATE KEY-----\nmarker\n",
        "no/such/marker.pem",
    ] {
        let mut settings = issuer.settings(ClientCredentials);
        settings.private_key = Some(key.into());
        let error = header(&issuer.source(settings))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("private_key") && !error.contains("marker"),
            "{error}"
        );
    }
    assert_eq!(issuer.count(), 0);
}
