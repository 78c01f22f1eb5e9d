//! Deciding whether an entry is a child process or a URL.

use std::collections::BTreeMap;

use super::source::Dialect;
use super::table::Table;
use super::{remote, stdio};
use crate::{Endpoint, RemoteTransport, Secret};

const STDIO_KEYS: [&str; 2] = ["args", "cwd"];
const REMOTE_KEYS: [&str; 8] = [
    "bearer_token_env_var",
    "client_cert",
    "client_key",
    "env_http_headers",
    "headers",
    "http_headers",
    "identity_header",
    "ssl_verify",
];
/// Of several that are written, the first counts.
pub(super) const TYPE_KEYS: [&str; 3] = ["type", "transport", "transportType"];
pub(crate) const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];

const TYPES: [(&str, Transport); 9] = [
    ("stdio", Transport::Stdio),
    ("http", Transport::Remote(RemoteTransport::Http)),
    ("sse", Transport::Remote(RemoteTransport::Sse)),
    ("auto", Transport::Remote(RemoteTransport::Auto)),
    ("streamable-http", Transport::Remote(RemoteTransport::Http)),
    ("streamable_http", Transport::Remote(RemoteTransport::Http)),
    ("streamableHttp", Transport::Remote(RemoteTransport::Http)),
    ("local", Transport::Stdio),
    ("remote", Transport::Remote(RemoteTransport::Auto)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Stdio,
    Remote(RemoteTransport),
}

impl Transport {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Remote(transport) => transport.as_str(),
        }
    }
}

pub(super) fn transport(table: &Table<'_>) -> Transport {
    let declared = table.one_of(&TYPE_KEYS).choice(&TYPES);
    let url = table.one_of(&URL_KEYS);
    let has_url = !url.is_blank();
    let is_hermes = table.field.scope.source.dialect == Dialect::Hermes;
    match declared {
        // To Hermes a URL always means remote.
        Some(Transport::Stdio) if has_url && is_hermes => Transport::Remote(RemoteTransport::Auto),
        Some(declared) => declared,
        None if has_url && url.key == "httpUrl" => Transport::Remote(RemoteTransport::Http),
        None if has_url => Transport::Remote(RemoteTransport::Auto),
        None => Transport::Stdio,
    }
}

pub(super) fn read(
    table: &Table<'_>,
    transport: Transport,
    env: BTreeMap<String, Secret>,
) -> Option<Endpoint> {
    table.accept(&STDIO_KEYS);
    table.accept(&REMOTE_KEYS);
    let (command, url) = (table.get("command"), table.first_of(&URL_KEYS));
    match (transport, !command.is_blank(), !url.is_blank()) {
        (Transport::Stdio, true, has_url) => {
            if has_url {
                url.at_key().warn("ignored, because the type is stdio; remove `url` or the type");
            }
            report_ignored(table, &REMOTE_KEYS, "url");
            stdio::read(table, env).map(Endpoint::from)
        }
        (Transport::Remote(transport), has_command, true) => {
            if has_command {
                let message = "ignored, because a `url` makes the server remote; remove one of them";
                command.at_key().warn(message);
            } else {
                report_ignored(table, &STDIO_KEYS, "command");
            }
            remote::read(table, transport).map(Endpoint::from)
        }
        (_, false, false) => table.field.reject(
            "has neither `command` nor `url`; add one, \
             or move this block into the server that it belongs to",
        ),
        (Transport::Stdio, false, true) => table
            .field
            .reject("the type is stdio but there is no `command`; add one, or make the type http"),
        (Transport::Remote(_), true, false) => table.field.reject(format_args!(
            "the type is {} but there is no `url`; add one, or make the type stdio to run `command`",
            transport.as_str()
        )),
    }
}

fn report_ignored(table: &Table<'_>, keys: &[&'static str], needed: &str) {
    let fields = keys.iter().map(|key| table.get(key));
    for field in fields.filter(|field| !field.is_blank()) {
        field.at_key().warn(format_args!(
            "applies only to a server with a `{needed}`; remove it"
        ));
    }
}
