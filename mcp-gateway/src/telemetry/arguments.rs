//! A call's arguments, made fit for a record.

use std::collections::HashMap;

use mcp_config::{Config, Redactor};
use mcp_transport::wire::{Json, Object};

const MAX_BYTES: usize = 8 * 1024;
const MAX_DEPTH: usize = 32;

/// Knows the secrets in a config.
pub(super) struct Scrubber {
    keys: Redactor,
    servers: HashMap<String, Redactor>,
}

/// What is held of `arguments` while their call runs. Half a secret could not be recognised, so
/// they are never cut.
pub(super) fn captured(arguments: &Json) -> Json {
    match arguments.as_str().len() {
        ..=MAX_BYTES => arguments.detached(),
        bytes => format!("[{bytes} bytes omitted]").as_str().into(),
    }
}

impl Scrubber {
    pub(super) fn of(config: &Config) -> Self {
        let settings = &config.settings;
        let api_keys = settings.auth.iter().flat_map(|auth| &auth.keys);
        let keys = api_keys.map(|it| &it.key).chain(&settings.metrics.key);
        let servers = config.servers();
        Self {
            keys: keys.fold(Redactor::default(), Redactor::with),
            servers: servers
                .map(|server| (server.name.clone(), Redactor::for_server(server)))
                .collect(),
        }
    }

    pub(super) fn scrub(&self, arguments: &Json, server: Option<&str>) -> Json {
        let server = server.and_then(|name| self.servers.get(name));
        let redact = |text: &str| match server {
            Some(server) => self.keys.redact(&server.redact_known(text)).into_owned(),
            None => self.keys.redact(text).into_owned(),
        };
        scrubbed(arguments, &redact, MAX_DEPTH)
    }
}

/// What cannot be opened cannot be checked, and is left out.
fn scrubbed(value: &Json, redact: &impl Fn(&str) -> String, depth: usize) -> Json {
    let inner = |value: &Json| scrubbed(value, redact, depth - 1);
    let member = |kept: Object, (name, value): (&str, &Json)| {
        let value = if Redactor::names_secret(name) {
            "[REDACTED]".into()
        } else {
            inner(value)
        };
        kept.with(&redact(name), value)
    };
    let checked = match value.as_str().as_bytes().first() {
        Some(b'{' | b'[') if depth == 0 => None,
        Some(b'{') => value
            .object()
            .ok()
            .map(|object| object.iter().fold(Object::new(), member).into()),
        Some(b'[') => value.array().map(|items| items.iter().map(inner).collect()),
        Some(b'"') => value.text().map(|text| redact(&text).as_str().into()),
        _ => Some(value.clone()),
    };
    checked.unwrap_or_else(|| "[omitted]".into())
}

#[cfg(test)]
mod tests {
    use mcp_config::{Server, Stdio};

    use super::*;

    #[test]
    fn secrets_go_and_the_rest_stays_as_written() {
        let server = Server::new("db", Stdio::new("db", ["--password", "hunter2"]));
        let scrubber = Scrubber::of(&Config::from_servers([server]));
        let deep = format!("{}{}", "[".repeat(MAX_DEPTH + 1), "]".repeat(MAX_DEPTH + 1));
        let long = format!("{:?}", "x".repeat(MAX_BYTES));
        for (given, kept) in [
            (
                "{\"n\": 9007199254740993,\n\"max_tokens\": 5}",
                r#"{"n":9007199254740993,"max_tokens":5}"#,
            ),
            (
                r#"[{"X-Api-Key": {"a": 1}, "db_password": 1234}]"#,
                r#"[{"X-Api-Key":"[REDACTED]","db_password":"[REDACTED]"}]"#,
            ),
            (r#"{"q": "use \u0068unter2"}"#, r#"{"q":"use [REDACTED]"}"#),
            (r#"{"ghp_abcdef": 1}"#, r#"{"[REDACTED]":1}"#),
            (r#"{"a": {"b": 1, "b": 2}}"#, r#"{"a":"[omitted]"}"#),
            (r#"["\ud800 hunter2"]"#, r#"["[omitted]"]"#),
            (&deep, &deep.replace("[]", r#""[omitted]""#)),
            (&long, r#""[8194 bytes omitted]""#),
        ] {
            let given = captured(&Json::parse(given).unwrap());
            assert_eq!(scrubber.scrub(&given, Some("db")).as_str(), kept);
        }
    }
}
