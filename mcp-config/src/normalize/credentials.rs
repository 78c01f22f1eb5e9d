//! The keys that add credentials to a remote server's static headers.

use std::collections::BTreeMap;

use super::endpoint::Transport;
use super::field::Field;
use super::oauth;
use super::remote::{
    NOT_A_HEADER_NAME, SAME_HEADER_TWICE, header_members, is_header_name, is_header_value,
};
use super::table::Table;
use crate::document::Value;
use crate::{ContextHeaders, Credentials, OnMissing, Secret, UserAuth};

const KEYS: [&str; 7] = [
    "auth",
    "forward_headers",
    "headers_from_context",
    "oauth",
    "oauth_resource",
    "scopes",
    "user_auth",
];

/// Headers that describe one connection or one body. Those that start with `mcp-` do too.
const PER_HOP_HEADERS: [&str; 18] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "last-event-id",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn read(table: &Table<'_>, transport: Transport) -> Credentials {
    if transport == Transport::Stdio {
        report_on_stdio(table);
        return Credentials::default();
    }
    Credentials {
        oauth: oauth::read(table),
        forward_headers: forward_headers(&table.get("forward_headers")),
        user_auth: if_enabled(&table.get("user_auth"), user_auth),
        from_context: if_enabled(&table.get("headers_from_context"), context_headers),
    }
}

/// The blocks are not read, so that nothing in them can hold the child back.
fn report_on_stdio(table: &Table<'_>) {
    for field in KEYS.map(|key| table.get(key)) {
        let asks = match field.value {
            Value::Map(_) => field.find("enabled").flag() != Some(false),
            other => !field.is_blank() && !matches!(other.scalar(), Some("none" | "false")),
        };
        if asks {
            let message = "applies only to a server with a `url`; remove it";
            field.at_key().warn(message);
        }
    }
}

/// A block that is switched off is often a template, so the rest of it is not read.
fn if_enabled<T>(field: &Field<'_>, read: impl FnOnce(&Table<'_>) -> T) -> Option<T> {
    let block = Table::of(field);
    if !matches!(field.value, Value::Map(_)) || block.get("enabled").switch() == Some(false) {
        return None;
    }
    let result = read(&block);
    block.report_unknown_keys();
    Some(result)
}

fn forward_headers(field: &Field<'_>) -> Vec<String> {
    let mut names = Vec::new();
    for item in field.one_or_many() {
        let Some(name) = item.word().and_then(|name| header_name(&item, &name)) else {
            continue;
        };
        if name.starts_with("x-mcp-") {
            item.error("X-Mcp-* headers are addressed to the gateway and stop there; remove it");
        } else if names.contains(&name) {
            item.error(SAME_HEADER_TWICE);
        } else {
            names.push(name);
        }
    }
    names.sort();
    names
}

/// The lower-case form of a header whose value the gateway does not make itself.
fn header_name(field: &Field<'_>, name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    if !is_header_name(&name) {
        field.reject(NOT_A_HEADER_NAME)
    } else if name.starts_with("mcp-") || PER_HOP_HEADERS.contains(&name.as_str()) {
        field.reject("the gateway makes this header afresh for each hop; name another")
    } else {
        Some(name)
    }
}

fn user_auth(block: &Table<'_>) -> UserAuth {
    let header = block.get("header");
    let header = header.word().and_then(|name| header_name(&header, &name));
    let users = block.get("users").members();
    let users = users
        .iter()
        .map(|user| (user.key.to_owned(), user_value(user)));
    UserAuth {
        header: header.unwrap_or_else(|| UserAuth::default().header),
        users: users.collect(),
        on_missing: on_missing(block),
    }
}

/// One user's bad value must not cost the others their server, so it is only a warning.
fn user_value(field: &Field<'_>) -> Secret {
    let Some(template) = field.value.scalar() else {
        let found = field.value.kind();
        field.warn(format_args!(
            "this user has no credential: expected a string, found {found}; write the header's value"
        ));
        return Secret::default();
    };
    let Some(expansion) = field.expand_any(template) else {
        return Secret::default();
    };
    if let Some(gap) = expansion.gaps.first() {
        // What surrounds the gap is not a credential, and must not be sent as one.
        field.warn(format_args!("this user has no credential: {gap}"));
        return Secret::default();
    }
    let value = expansion.text;
    if value.is_empty() {
        field.warn("this user has no credential: the value is empty; write the header's value");
    } else if !is_header_value(&value) {
        field.warn(
            "this user's calls are refused: not a legal header value; \
             write printable ASCII with no white space at either end",
        );
    }
    value.into()
}

fn context_headers(block: &Table<'_>) -> ContextHeaders {
    let mut headers = BTreeMap::new();
    for header in header_members(&block.get("headers")) {
        let name = header_name(&header.at_key(), header.key);
        let secret = header.require("write the name of a secret").word();
        headers.extend(name.zip(secret));
    }
    ContextHeaders {
        headers,
        on_missing: on_missing(block),
    }
}

fn on_missing(block: &Table<'_>) -> OnMissing {
    let choices = [
        ("deny", OnMissing::Deny),
        ("passthrough", OnMissing::Passthrough),
    ];
    block.get("on_missing").choice(&choices).unwrap_or_default()
}
