//! What the files hold.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mcp_config::Secret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::disk::failed;
use crate::{StoreError, Tokens};

/// `<stem>.json`, in Hermes's shape.
#[derive(Deserialize, Serialize)]
pub(super) struct TokenFile {
    access_token: String,
    token_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_in: Option<serde_json::Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refresh_token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
}

/// `<stem>.gateway.json`: whose the files beside it are. It stands apart from them because Hermes
/// drops the fields that it does not know when it refreshes a token.
#[derive(Deserialize, PartialEq, Serialize)]
pub(super) struct Binding {
    /// The digest of the server's name, its URL and the account.
    pub(super) bound_to: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) origin: Option<String>,
}

impl TokenFile {
    pub(super) fn of(tokens: &Tokens) -> Self {
        let since = |start| {
            let end = tokens.expires_at?;
            Some(end.duration_since(start).unwrap_or_default())
        };
        let refresh_token = tokens.refresh_token.as_ref();
        Self {
            access_token: tokens.access_token.expose().to_owned(),
            token_type: Some(tokens.token_type.clone()),
            expires_in: since(SystemTime::now()).map(|left| left.as_secs().into()),
            expires_at: since(UNIX_EPOCH).map(|epoch| epoch.as_secs_f64()),
            refresh_token: refresh_token.map(|token| token.expose().to_owned()),
            scope: tokens.scope.clone(),
        }
    }

    /// A file with no `expires_at` counts its `expires_in` from when it was `written`.
    pub(super) fn into_tokens(self, written: SystemTime) -> Tokens {
        let lifetime = self.expires_in.and_then(|seconds| seconds.as_f64());
        let expiry = match self.expires_at {
            Some(seconds) => Some((UNIX_EPOCH, seconds)),
            None => lifetime.map(|seconds| (written, seconds)),
        };
        // A time that no clock can show counts as past.
        let after = |(start, seconds): (SystemTime, f64)| {
            let length = Duration::try_from_secs_f64(seconds).ok();
            let end = length.and_then(|length| start.checked_add(length));
            end.unwrap_or(UNIX_EPOCH)
        };
        Tokens {
            access_token: self.access_token.into(),
            token_type: self.token_type.unwrap_or_else(|| "Bearer".into()),
            expires_at: expiry.map(after),
            refresh_token: self.refresh_token.map(Secret::from),
            scope: self.scope,
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, StoreError> {
    // The parser's own message may quote a token.
    serde_json::from_str(text).map_err(|error| {
        let line = error.line();
        let problem = format!("it is malformed at line {line}; remove it and sign in again");
        failed("read", path, problem)
    })
}

pub(super) fn print(content: &impl Serialize) -> Result<String, StoreError> {
    serde_json::to_string_pretty(content).map_err(|_| StoreError::new("cannot encode a record"))
}
