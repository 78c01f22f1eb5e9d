//! JWTs, checked against the keys of an issuer on loopback.

use std::time::Duration;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mcp_auth::{AuthError, Authenticator, Identity};
use mcp_config::{Config, Environment, Settings};
use serde_json::{Value, json};
use testkit::{Issuer, JwtKey, eventually};

fn settings(issuer: &Issuer, mut jwt: Value) -> Settings {
    (jwt["issuer"], jwt["audience"]) = (issuer.url().into(), Issuer::AUDIENCE.into());
    let groups = json!({"wiki": {"include": ["wiki"]}, "admin": {"include": ["vault"]}});
    let text = json!({"mcpServers": {}, "gateway": {"auth": {"jwt": jwt}, "groups": groups}});
    let config = Config::parse(
        &text.to_string(),
        "a.json".as_ref(),
        &Environment::default(),
    );
    config.unwrap().settings
}

fn start() -> (Issuer, Authenticator) {
    let issuer = Issuer::start();
    let authenticator = Authenticator::new(&settings(&issuer, json!({})));
    (issuer, authenticator)
}

async fn check(authenticator: &Authenticator, token: &str) -> Result<Identity, AuthError> {
    authenticator.authenticate(Some(token)).await
}

async fn assert_refused(authenticator: &Authenticator, token: &str, words: &str) {
    let error = check(authenticator, token).await.expect_err(words);
    assert!(
        error.to_string().contains(words),
        "no {words:?} in: {error}"
    );
}

/// Time runs again afterwards, or a wait for a socket would skip to its timeout.
async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_good_token_names_a_plain_user() {
    let (issuer, authenticator) = start();
    let rsa = JwtKey::rsa("rsa");
    issuer.publish(&[json!({"kty": "unheard-of"}), rsa.jwk(), issuer.key.jwk()]);
    let claims = issuer.claims(json!({"admin": true, "act_as_user": true}));
    for token in [
        issuer.key.sign(&claims),
        rsa.sign(&claims),
        issuer.key.sign_as(&json!({"alg": "EdDSA"}), &claims),
        issuer.token(json!({"aud": ["other", Issuer::AUDIENCE], "nbf": Issuer::time(20)})),
    ] {
        let identity = check(&authenticator, &token).await.unwrap();
        assert_eq!(identity.caller.user(), "ada");
        assert!(!identity.is_admin && !identity.may_act_as_user && identity.expires_at.is_some());
    }
}

#[tokio::test]
async fn each_claim_is_checked() {
    let (issuer, authenticator) = start();
    for (changes, words) in [
        (json!({"iss": issuer.url() + "/"}), "another issuer"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": []}), "another audience"),
        (json!({"exp": Issuer::time(-40)}), "expired"),
        (json!({"nbf": Issuer::time(600)}), "not valid yet"),
        (json!({"iss": null}), "lacks"),
        (json!({"aud": null}), "lacks"),
        (json!({"exp": null}), "lacks"),
        (json!({"aud": 7}), "the token"),
        (json!({"exp": "never"}), "the token"),
        (json!({"nbf": "soon"}), "the token"),
        (json!({"sub": null}), "lacks the user"),
        (json!({"sub": "local"}), "no usable user"),
        (json!({"sub": ""}), "no usable user"),
        (json!({"sub": "a\nb"}), "no usable user"),
    ] {
        let error = check(&authenticator, &issuer.token(changes.clone())).await;
        let error = error.expect_err(&changes.to_string()).to_string();
        assert!(error.contains(words), "{changes}: {error}");
    }
}

#[tokio::test]
async fn only_a_private_key_of_the_issuer_signs() {
    let (issuer, authenticator) = start();
    let (claims, shared) = (issuer.claims(json!({})), [0; 32]);
    let stranger = JwtKey::ed25519("first");
    let (mut for_encryption, mut for_rsa) = (stranger.jwk(), stranger.jwk());
    (for_encryption["use"], for_rsa["alg"]) = ("enc".into(), "RS256".into());
    let symmetric = json!({"kty": "oct", "k": "A".repeat(43)});
    issuer.publish(&[issuer.key.jwk(), symmetric, for_encryption, for_rsa]);

    let secret = EncodingKey::from_secret(&shared).unwrap();
    let hmac = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &secret).unwrap();
    assert_refused(&authenticator, &hmac, "algorithm").await;
    let none = issuer.key.sign_as(&json!({"alg": "none"}), &claims);
    let unsigned = &none[..=none.rfind('.').unwrap()];
    let oversized = issuer.token(json!({"padding": "x".repeat(32 * 1024)}));
    for token in [&none, unsigned, &oversized, "a.b.c", ".."] {
        assert_refused(&authenticator, token, "nor a signed JWT").await;
    }
    assert_eq!(issuer.mock.record().len(), 0);

    let (good, forged) = (issuer.token(json!({})), issuer.token(json!({"sub": "bob"})));
    let spliced = [
        forged.rsplit_once('.').unwrap().0,
        good.rsplit_once('.').unwrap().1,
    ]
    .join(".");
    let embedded = stranger.sign_as(&json!({"alg": "EdDSA", "jwk": stranger.jwk()}), &claims);
    for token in [stranger.sign(&claims), spliced, embedded] {
        assert_refused(&authenticator, &token, "not signed by a key").await;
    }
    check(&authenticator, &good).await.unwrap();
}

#[tokio::test]
async fn the_named_claims_give_the_user_and_the_groups() {
    let issuer = Issuer::start();
    for (claim, claims, reaches_wiki) in [
        ("groups", json!({"groups": ["wiki", "undefined", 7]}), true),
        ("groups", json!({"groups": "wiki"}), true),
        ("groups", json!({"groups": "not admin"}), false),
        ("groups", json!({}), false),
        ("scope", json!({"scope": "openid wiki"}), true),
        ("realm.roles", json!({"realm": {"roles": ["wiki"]}}), true),
        (
            "https://a.example/g",
            json!({"https://a.example/g": ["wiki"]}),
            true,
        ),
    ] {
        let names = json!({"user_claim": "id", "groups_claim": claim});
        let authenticator = Authenticator::new(&settings(&issuer, names));
        let mut claims = issuer.claims(claims);
        claims["id"] = 42.into();
        let identity = check(&authenticator, &issuer.key.sign(&claims))
            .await
            .unwrap();
        assert_eq!(identity.caller.user(), "42");
        assert_eq!(identity.grant.admits("wiki", "x"), reaches_wiki, "{claims}");
        assert!(!identity.grant.touches("vault"), "{claims}");
    }
}

#[tokio::test]
async fn keys_are_fetched_once_for_many_callers_and_outlive_a_reload() {
    let (issuer, authenticator) = start();
    let token = issuer.token(json!({}));
    let one = || async { check(&authenticator, &token).await.unwrap() };
    tokio::join!(one(), one(), one(), one());
    skip(60).await;
    let reloaded = authenticator.updated(&settings(&issuer, json!({})));
    check(&reloaded, &token).await.unwrap();
    assert_eq!(issuer.fetches(Issuer::KEYS), 1);
}

#[tokio::test]
async fn a_new_key_works_on_first_sight_and_unknown_ones_do_not_flood_the_issuer() {
    let (issuer, authenticator) = start();
    check(&authenticator, &issuer.token(json!({})))
        .await
        .unwrap();
    let (claims, second) = (issuer.claims(json!({})), JwtKey::ed25519("second"));
    issuer.publish(&[second.jwk()]);
    skip(3).await;
    check(&authenticator, &second.sign(&claims)).await.unwrap();

    tokio::time::pause();
    for _ in 0..20 {
        assert_refused(&authenticator, &issuer.token(json!({})), "not signed").await;
    }
    assert_eq!(issuer.fetches(Issuer::KEYS), 2);
}

#[tokio::test]
async fn a_withdrawn_key_stops_working() {
    let (issuer, authenticator) = start();
    let token = issuer.token(json!({}));
    check(&authenticator, &token).await.unwrap();
    issuer.publish(&[]);
    skip(301).await;
    let refusal = || async { check(&authenticator, &token).await.err() };
    let error = eventually("the key to be dropped", refusal).await;
    assert!(matches!(error, AuthError::Invalid(_)), "{error}");
}

#[tokio::test]
async fn known_keys_serve_for_an_hour_while_the_issuer_is_down() {
    let (issuer, authenticator) = start();
    let token = issuer.token(json!({}));
    check(&authenticator, &token).await.unwrap();
    issuer.mock.stop().await;
    skip(3000).await;
    check(&authenticator, &token).await.unwrap();
    skip(700).await;
    assert_eq!(
        check(&authenticator, &token).await,
        Err(AuthError::Unavailable)
    );

    issuer.mock.restart().await;
    skip(3).await;
    check(&authenticator, &token).await.unwrap();
}

#[tokio::test]
async fn keys_are_found_through_either_metadata_or_a_configured_url() {
    let issuer = Issuer::start();
    let attempt = async |jwt| {
        let authenticator = Authenticator::new(&settings(&issuer, jwt));
        check(&authenticator, &issuer.token(json!({}))).await.err()
    };
    issuer.serve(Issuer::METADATA, Value::Null);
    assert_eq!(
        attempt(json!({"jwks_url": issuer.url() + Issuer::KEYS})).await,
        None
    );
    assert_eq!(issuer.mock.record().len(), 1);
    assert_eq!(attempt(json!({})).await, Some(AuthError::Unavailable));
    issuer.serve("/.well-known/oauth-authorization-server", issuer.metadata());
    assert_eq!(attempt(json!({})).await, None);
}

#[tokio::test]
async fn untrustworthy_documents_give_no_keys() {
    let elsewhere = Issuer::start();
    for fault in ["issuer", "jwks_uri", "size", "shape"] {
        let (issuer, authenticator) = start();
        elsewhere.publish(&[issuer.key.jwk()]);
        match fault {
            "size" => issuer.publish(&[issuer.key.jwk(), "x".repeat(1 << 20).into()]),
            "shape" => issuer.serve(Issuer::KEYS, json!([])),
            member => {
                let mut metadata = issuer.metadata();
                metadata[member] = elsewhere.metadata()[member].take();
                issuer.serve(Issuer::METADATA, metadata);
            }
        }
        let outcome = check(&authenticator, &issuer.token(json!({}))).await;
        assert_eq!(outcome, Err(AuthError::Unavailable), "{fault}");
    }
    assert_eq!(elsewhere.mock.record().len(), 0);
}
