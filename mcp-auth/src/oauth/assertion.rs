//! `private_key_jwt`: a client proves itself with a signature (RFC 7523).

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mcp_config::Secret;
use oauth2::CsrfToken;
use serde_json::json;

use crate::CredentialError;

pub(super) const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const LIFE_SECONDS: u64 = 300;

/// `key` is PEM or a path. A file is read each time, so that a replaced key is picked up.
pub(super) async fn sign(
    key: &Secret,
    algorithm: Option<&str>,
    client_id: &str,
    audience: &str,
) -> Result<Secret, CredentialError> {
    let denied = |problem: &str| CredentialError::Denied(format!("`oauth.private_key` {problem}"));
    let pem = if key.expose().contains("-----BEGIN") {
        key.expose().as_bytes().to_vec()
    } else {
        tokio::fs::read(key.expose())
            .await
            .map_err(|error| denied(&format!("is neither PEM nor a readable file: {error}")))?
    };
    let named = algorithm.map(str::parse::<Algorithm>).transpose();
    let named = named.map_err(|_| denied("has an unknown `signing_algorithm`"))?;
    let (key, usual) = (EncodingKey::from_rsa_pem(&pem).map(|key| (key, Algorithm::RS256)))
        .or_else(|_| EncodingKey::from_ec_pem(&pem).map(|key| (key, Algorithm::ES256)))
        .or_else(|_| EncodingKey::from_ed_pem(&pem).map(|key| (key, Algorithm::EdDSA)))
        .map_err(|_| denied("is not an unencrypted RSA, EC or Ed25519 key in PKCS #8 PEM"))?;

    let now = jsonwebtoken::get_current_timestamp();
    let claims = json!({
        "iss": client_id,
        "sub": client_id,
        "aud": audience,
        "iat": now,
        "exp": now + LIFE_SECONDS,
        "jti": CsrfToken::new_random().secret(),
    });
    let signed = jsonwebtoken::encode(&Header::new(named.unwrap_or(usual)), &claims, &key);
    signed
        .map(Secret::from)
        .map_err(|_| denied("does not suit `signing_algorithm`"))
}
