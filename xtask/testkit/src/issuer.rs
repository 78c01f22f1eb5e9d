//! An issuer of JWTs that publishes its keys on loopback.

use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use crate::{HttpReply, Mock, Upstream};

/// Serves OpenID metadata and a key set, and signs tokens with its first key.
pub struct Issuer {
    /// The server, to count its requests or to stop it.
    pub mock: Mock,
    /// The first key, whose id is `first`.
    pub key: JwtKey,
    documents: Arc<Mutex<Value>>,
}

/// A signing key with an id.
pub struct JwtKey {
    id: String,
    pair: KeyPair,
}

impl Issuer {
    /// The `aud` of its tokens.
    pub const AUDIENCE: &str = "https://gateway.example/mcp";
    /// The path of its metadata.
    pub const METADATA: &str = "/.well-known/openid-configuration";
    /// The path of its key set.
    pub const KEYS: &str = "/keys";

    /// Starts one with a new key.
    pub fn start() -> Self {
        let mock = Mock::start("issuer", Upstream::LEGACY_HTTP);
        let documents = Arc::new(Mutex::new(json!({})));
        let served = documents.clone();
        mock.script().intercept(move |request| {
            Some(match &served.lock()[request.target()] {
                Value::Null => HttpReply::new(404, "text/plain", ""),
                document => HttpReply::new(200, "application/json", document.to_string()),
            })
        });
        let key = JwtKey::ed25519("first");
        let issuer = Self {
            mock,
            key,
            documents,
        };
        issuer.serve(Self::METADATA, issuer.metadata());
        issuer.publish(&[issuer.key.jwk()]);
        issuer
    }

    /// Its identifier.
    pub fn url(&self) -> String {
        format!("http://{}", self.mock.address())
    }

    /// The metadata that it begins with.
    pub fn metadata(&self) -> Value {
        json!({"issuer": self.url(), "jwks_uri": self.url() + Self::KEYS})
    }

    /// Answers `path` with `document`, or for a null with 404.
    pub fn serve(&self, path: &str, document: Value) {
        self.documents.lock()[path] = document;
    }

    /// Replaces its key set.
    pub fn publish(&self, keys: &[Value]) {
        self.serve(Self::KEYS, json!({"keys": keys}));
    }

    /// How often `path` was asked for.
    pub fn fetches(&self, path: &str) -> usize {
        let record = self.mock.record();
        record.iter().filter(|it| it.target() == path).count()
    }

    /// Good claims for the user `ada`, with `changes`. A null removes a claim.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({
            "iss": self.url(), "aud": Self::AUDIENCE, "sub": "ada", "exp": Self::time(3600),
        });
        crate::gateway::merge(&mut claims, changes);
        claims
    }

    /// A token with those claims.
    pub fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }

    /// The Unix time this many seconds from now.
    pub fn time(seconds: i64) -> u64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("a clock");
        now.as_secs().saturating_add_signed(seconds)
    }
}

impl JwtKey {
    /// A new key for `EdDSA`.
    pub fn ed25519(id: &str) -> Self {
        Self::generate(id, &rcgen::PKCS_ED25519)
    }

    /// A new key for `RS256`.
    pub fn rsa(id: &str) -> Self {
        Self::generate(id, &rcgen::PKCS_RSA_SHA256)
    }

    fn generate(id: &str, algorithm: &'static rcgen::SignatureAlgorithm) -> Self {
        let pair = KeyPair::generate_for(algorithm).expect("a key pair");
        Self {
            id: id.into(),
            pair,
        }
    }

    /// Its public half.
    pub fn jwk(&self) -> Value {
        let public = self.pair.public_key_raw();
        if self.is_ed25519() {
            return json!({"kty": "OKP", "crv": "Ed25519", "kid": self.id, "x": encode(public)});
        }
        // In the DER of a 2048-bit key, the modulus follows nine bytes of tags and lengths.
        json!({"kty": "RSA", "kid": self.id, "n": encode(&public[9..265]), "e": "AQAB"})
    }

    /// A token that names this key.
    pub fn sign(&self, claims: &Value) -> String {
        let algorithm = if self.is_ed25519() { "EdDSA" } else { "RS256" };
        self.sign_as(&json!({"alg": algorithm, "kid": self.id}), claims)
    }

    /// A token with any header.
    pub fn sign_as(&self, header: &Value, claims: &Value) -> String {
        let signed = [header, claims]
            .map(|part| encode(part.to_string()))
            .join(".");
        let signature = self.pair.sign(signed.as_bytes()).expect("a signature");
        format!("{signed}.{}", encode(signature))
    }

    fn is_ed25519(&self) -> bool {
        self.pair.algorithm() == &rcgen::PKCS_ED25519
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
