//! Removing the operator's secrets from JSON that callers will read, in one pass.

use std::collections::BTreeSet;
use std::fmt;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use url::form_urlencoded;

use super::sieve::Sieve;
use super::{MASK, suspects};
use crate::{Config, Secret};

/// Up to about this many texts, the finder is quick by itself.
const FEW: usize = 32;

/// Replaces exact secrets with `[REDACTED]`, however a JSON string spells them.
///
/// ```
/// use mcp_config::{Secret, SecretFilter};
///
/// let filter = SecretFilter::new([&Secret::from("s3cr3t/4f1c")]);
/// assert_eq!(filter.apply(br#""is s3cr3t\/4f1c""#).unwrap(), br#""is [REDACTED]""#);
/// assert_eq!(filter.apply(br#""is public""#), None);
/// ```
pub struct SecretFilter {
    finder: Option<AhoCorasick>,
    sieve: Option<Sieve>,
}

impl SecretFilter {
    /// A filter for exactly these `secrets`.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let secrets = secrets
            .into_iter()
            .map(Secret::expose)
            .filter(|it| !it.is_empty());
        let spellings = BTreeSet::from_iter(secrets.flat_map(spellings));
        let mut builder = AhoCorasick::builder();
        Self {
            sieve: (spellings.len() > FEW)
                .then(|| Sieve::new(spellings.iter().map(String::as_bytes))),
            finder: builder
                .match_kind(MatchKind::LeftmostLongest)
                .build(spellings)
                .ok(),
        }
    }

    /// A filter for what is surely a secret in `config`, and for the `others`, which may be URLs.
    pub fn of_operator(config: &Config, others: &[Secret]) -> Self {
        Self::new(&suspects::of_operator(config, others))
    }

    /// `json` without the secrets, or `None` if it has none.
    pub fn apply(&self, json: &[u8]) -> Option<Vec<u8>> {
        // Only gigabytes of secrets fail to build, and nothing passes then.
        let Some(finder) = &self.finder else {
            return Some(Vec::new());
        };
        let start = self
            .sieve
            .as_ref()
            .map_or(Some(0), |it| it.earliest(json))?;
        let mut secrets = finder.find_iter(Input::new(json).range(start..)).peekable();
        secrets.peek()?;
        let (mut filtered, mut done) = (Vec::with_capacity(json.len()), 0);
        for secret in secrets {
            let before = &json[done..secret.start()];
            // Half of an escape would not be JSON.
            let backslashes = before.iter().rev().take_while(|it| **it == b'\\').count();
            filtered.extend_from_slice(&before[..before.len() - backslashes % 2]);
            filtered.extend_from_slice(MASK.as_bytes());
            done = secret.end();
        }
        filtered.extend_from_slice(&json[done..]);
        Some(filtered)
    }
}

impl fmt::Debug for SecretFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretFilter").finish_non_exhaustive()
    }
}

/// `secret` within a URL, within a JSON string, and within JSON that is itself a string.
fn spellings(secret: &str) -> Vec<String> {
    let once = escaped(secret);
    let twice = Vec::from_iter(once.iter().flat_map(|it| escaped(it)));
    let in_url = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    once.into_iter().chain(twice).chain([in_url]).collect()
}

/// `text` as the usual encoders put it into a string: JavaScript's, Python's, Go's, .NET's and PHP's.
fn escaped(text: &str) -> BTreeSet<String> {
    let quoted = serde_json::Value::from(text).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let with_codes = |is_coded: fn(char) -> bool, code: fn(u16) -> String| {
        let spell = |it: char| match it.encode_utf16(&mut [0; 2]) {
            units if is_coded(it) => units.iter().copied().map(code).collect(),
            _ => it.to_string(),
        };
        String::from_iter(plain.chars().map(spell))
    };
    let ascii = with_codes(|it| !it.is_ascii(), |unit| format!("\\u{unit:04x}"));
    BTreeSet::from([
        plain.to_owned(),
        with_codes(|it| "<>&".contains(it), |unit| format!("\\u{unit:04x}")),
        with_codes(
            |it| !it.is_ascii() || "<>&+'`".contains(it),
            |unit| format!("\\u{unit:04X}"),
        ),
        ascii.replace('/', "\\/"),
        ascii,
    ])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Environment;

    #[test]
    fn what_is_surely_a_secret_goes_and_what_only_may_be_one_stays() {
        let uuid = "0b9d3c1e-52f7-4a86-9e04-7c1d5a38f6b2";
        let hidden = json!({
            "GITHUB_TOKEN": "f81d4fae7dec11d0a765", "DB_PASSWORD": "Tr0ub\"4dor&3",
            "APP_PASSWORD": "qhzvkcmwplxtbrdn", "SLASH_SECRET": "/k3j-Secret-778",
            "MAPS_KEY": "9c1185a5c5e9fc546128", "UNTELLING": "ghp_16C7e42F292c6912E7710c838347Ae178B4a",
        });
        let shown = json!({
            "WORKSPACE_ID": uuid, "AWS_ACCESS_KEY_ID": "7d793037a0760186574b", "PROJECT_KEY": "PLATFORM2",
            "POSTGRES_PASSWORD": "postgres", "TOKEN_URL": "https://id.test/oauth2/v1", "PIN": "12345678",
            "API_KEY_EXPIRES": "2027-01-01", "PASSWORD_HASH_ALGORITHM": "argon2id", "TOKEN_ADDRESS": "0xa0b86991c6218b36c1d1",
            "PUBLIC_KEY": "2c26b46b68ffc68ff99b", "TOKEN_FILE": "secrets/token2.txt", "AUTH_MODE": "oauth2-pkce",
        });
        let args = json!([
            "--commit",
            "e4d909c290d0fb1ca068ffaddf22cbd0",
            "postgres://app:pw-8c41x7@db/app"
        ]);
        let file = json!({"mcpServers": {
            "hook": {"command": "a", "env": {"WEBHOOK_URL": "https://hooks.test/T01/Zq3vB8mK2xW9pL4nR7tY"}},
            "one": {"command": "a", "env": hidden}, "two": {"command": "b", "env": shown, "args": args},
        }});
        let config = Config::parse(
            &file.to_string(),
            "c.json".as_ref(),
            &Environment::default(),
        );
        let many = Vec::from_iter((0..FEW).map(|it| format!("key-of-user-{it}").into()));
        let filter = SecretFilter::of_operator(&config.unwrap(), &many);
        let apply = |value: serde_json::Value| {
            let filtered = filter.apply(value.to_string().as_bytes())?;
            serde_json::from_slice::<serde_json::Value>(&filtered).ok()
        };
        for secret in hidden.as_object().unwrap().values() {
            assert_eq!(apply(secret.clone()), Some(MASK.into()), "{secret}");
            assert_eq!(
                apply(secret.to_string().into()),
                Some(format!("\"{MASK}\"").into())
            );
        }
        assert_eq!(filter.apply(shown.to_string().as_bytes()), None);
        assert_eq!(
            apply(args.clone()).unwrap(),
            json!([args[0], args[1], "postgres://app:[REDACTED]@db/app"])
        );
        assert_eq!(apply("Zq3vB8mK2xW9pL4nR7tY".into()), Some(MASK.into()));
        // The `f` of a form feed begins the first secret.
        assert_eq!(apply("\u{c}81d4fae7dec11d0a765".into()), Some(MASK.into()));
    }
}
