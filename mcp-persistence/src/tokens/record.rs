//! A record as the JSON that gets encrypted. Fields may be added, but never renamed.

use std::time::{Duration, UNIX_EPOCH};

use mcp_auth::{TokenRecord, Tokens};
use mcp_config::Secret;
use serde::{Deserialize, Serialize};

const MAX_RECORD_BYTES: usize = 1024 * 1024;

#[derive(Deserialize, Serialize)]
struct StoredRecord {
    tokens: Option<StoredTokens>,
    client: Option<String>,
    issuer_metadata: Option<String>,
    origin: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct StoredTokens {
    access_token: String,
    token_type: String,
    /// Since the epoch.
    expires_at: Option<Duration>,
    refresh_token: Option<String>,
    scope: Option<String>,
}

pub(super) fn encode(record: &TokenRecord) -> Result<Vec<u8>, &'static str> {
    let exposed = |secret: &Secret| secret.expose().to_owned();
    let tokens = record.tokens.as_ref().map(|tokens| StoredTokens {
        access_token: exposed(&tokens.access_token),
        token_type: tokens.token_type.clone(),
        expires_at: tokens
            .expires_at
            .map(|time| time.duration_since(UNIX_EPOCH).unwrap_or_default()),
        refresh_token: tokens.refresh_token.as_ref().map(exposed),
        scope: tokens.scope.clone(),
    });
    let stored = StoredRecord {
        tokens,
        client: record.client.as_ref().map(exposed),
        issuer_metadata: record.issuer_metadata.clone(),
        origin: record.origin.clone(),
    };
    match serde_json::to_vec(&stored) {
        Ok(content) if content.len() <= MAX_RECORD_BYTES => Ok(content),
        Ok(_) => Err("the record is larger than 1 MiB"),
        Err(_) => Err("cannot encode the record"),
    }
}

pub(super) fn decode(content: &[u8]) -> Result<TokenRecord, &'static str> {
    // The parser's own message may quote a token.
    let stored: StoredRecord = serde_json::from_slice(content).map_err(|_| "is malformed")?;
    let mut record = TokenRecord::default();
    record.tokens = stored.tokens.map(decode_tokens);
    record.client = stored.client.map(Secret::from);
    record.issuer_metadata = stored.issuer_metadata;
    record.origin = stored.origin;
    Ok(record)
}

fn decode_tokens(stored: StoredTokens) -> Tokens {
    let mut tokens = Tokens::default();
    tokens.access_token = stored.access_token.into();
    tokens.token_type = stored.token_type;
    tokens.expires_at = stored
        .expires_at
        .and_then(|time| UNIX_EPOCH.checked_add(time));
    tokens.refresh_token = stored.refresh_token.map(Secret::from);
    tokens.scope = stored.scope;
    tokens
}
