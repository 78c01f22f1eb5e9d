//! One entry of the server list.

use super::endpoint::{self, Transport};
use super::field::{Field, Findings, Part, Scope};
use super::scalars::MAX_COUNT;
use super::table::{Table, set};
use super::{credentials, stdio, tasks, timing, tools};
use crate::document::Value;
use crate::{
    Diagnostic, Elicitation, Endpoint, Entry, Era, Isolation, Sampling, SamplingAudit, Secret,
    Server, Settings, Stdio,
};

const MAX_NAME_CHARACTERS: usize = 256;

/// Whether a person is asked before a call is the client's business. These hide no tool.
const APPROVAL_KEYS: [&str; 3] = ["alwaysAllow", "autoApprove", "trust"];

/// Other clients' keys, each with what does the same here.
const FOREIGN_KEYS: [(&str, &str); 15] = [
    ("bearer_token_env_var", "headers"),
    ("disabled_tools", "disabledTools"),
    ("enabled_tools", "tools.include"),
    ("envFile", "env"),
    ("environment", "env"),
    ("excludeTools", "disabledTools"),
    ("headersHelper", "headers"),
    ("httpUrl", "url"),
    ("http_headers", "headers"),
    ("includeTools", "tools.include"),
    ("quarantined", "disabled"),
    ("serverUrl", "url"),
    ("startup_timeout_sec", "connect_timeout"),
    ("tool_timeout_sec", "tool_call_timeout"),
    ("transportType", "type"),
];

const PROTOCOLS: [(&str, Option<Era>); 8] = [
    ("auto", None),
    ("legacy", Some(Era::Legacy)),
    ("modern", Some(Era::Modern)),
    ("2024-11-05", Some(Era::Legacy)),
    ("2025-03-26", Some(Era::Legacy)),
    ("2025-06-18", Some(Era::Legacy)),
    ("2025-11-25", Some(Era::Legacy)),
    ("2026-07-28", Some(Era::Modern)),
];

const ISOLATIONS: [(&str, Isolation); 4] = [
    ("shared", Isolation::Shared),
    ("user", Isolation::User),
    ("thread", Isolation::Thread),
    ("session", Isolation::Session),
];

const AUDIT_LEVELS: [(&str, SamplingAudit); 3] = [
    ("debug", SamplingAudit::Debug),
    ("info", SamplingAudit::Info),
    ("warning", SamplingAudit::Warning),
];

pub(super) fn read(field: &Field<'_>, settings: &Settings) -> (Entry, Findings) {
    let source = field.scope.source;
    let scope = Scope::new(source, Part::Server(field.key.into()));
    let field = scope.adopt(field);
    let (transport, enabled, server) = match field.value {
        Value::Map(_) => declaration(&Table::of(&field), settings),
        other => {
            let found = other.kind();
            field.error(format_args!(
                r#"expected a server, found {found}; write {{"command": ...}} or {{"url": ...}}"#
            ));
            (Transport::Stdio, true, None)
        }
    };
    if source.is_in_safe_mode() {
        field.hold_back("HERMES_SAFE_MODE is on; unset it to run servers");
    }

    // A disabled entry is often a template that nobody has filled in.
    let mut findings = if enabled {
        scope.findings.take()
    } else {
        Findings::default()
    };
    findings.errors.sort_by_key(Diagnostic::position);
    let problem = findings.errors.first().or(findings.held_back.as_ref());
    let problem = problem.map(ToString::to_string);
    let server = server
        .filter(|_| enabled && problem.is_none())
        .map(|server| Server {
            expanded_credentials: sorted(std::mem::take(&mut findings.credentials)),
            ..server
        });
    let entry = Entry {
        name: field.key.to_owned(),
        transport: transport.as_str(),
        enabled,
        server,
        problem,
    };
    (entry, findings)
}

/// Reordering an entry's keys must leave its server equal, or a reload would restart it.
fn sorted(mut secrets: Vec<Secret>) -> Vec<Secret> {
    secrets.sort_by(|left, right| left.expose().cmp(right.expose()));
    secrets.dedup();
    secrets
}

fn declaration(table: &Table<'_>, settings: &Settings) -> (Transport, bool, Option<Server>) {
    // First, because every other key may use these as variables.
    let env = stdio::environment(&table.get("env"));
    let enabled = table.get("enabled").switch() != Some(false);
    let disabled = table.get("disabled").switch() == Some(true);
    let transport = endpoint::transport(table);
    let endpoint = endpoint::read(table, transport, env);

    // The other keys are checked even with no endpoint, so that one run shows every mistake.
    let is_complete = endpoint.is_some();
    let endpoint = endpoint.unwrap_or_else(|| Stdio::default().into());
    let mut server = Server::new(name(&table.field), endpoint);
    behaviour(table, &mut server);
    timing::read(table, &mut server);
    tools::read(table, &settings.naming, &mut server);
    let credentials = credentials::read(table, transport);
    if let Endpoint::Remote(remote) = &mut server.endpoint {
        *remote.credentials = credentials;
    }
    tasks::bindings(table, &mut server);
    report_other_keys(table);
    (
        transport,
        enabled && !disabled,
        is_complete.then_some(server),
    )
}

fn name<'a>(entry: &Field<'a>) -> &'a str {
    let name = entry.key;
    if name.trim().is_empty()
        || name.chars().count() > MAX_NAME_CHARACTERS
        || name.contains(char::is_control)
    {
        entry.error(format_args!(
            "unusable server name; write 1 to {MAX_NAME_CHARACTERS} printable characters"
        ));
    }
    name
}

fn behaviour(table: &Table<'_>, server: &mut Server) {
    set(&mut server.description, table.get("description").text());
    set(
        &mut server.protocol,
        table.get("protocol").choice(&PROTOCOLS),
    );
    set(
        &mut server.isolation,
        table.get("isolation").choice(&ISOLATIONS),
    );
    set(&mut server.lazy, table.get("lazy").flag());
    set(&mut server.forward_roots, table.get("forward_roots").flag());
    server.max_concurrency = table.get("max_concurrency").count();
    server.max_processes = table.get("max_processes").count();
    server.sampling = table.get("sampling").table(sampling);
    set(
        &mut server.elicitation,
        table.get("elicitation").table(elicitation),
    );
    // Calls always run in parallel and there is no preflight, so neither changes anything.
    table.get("supports_parallel_tool_calls").flag();
    table.get("skip_preflight").flag();
}

fn sampling(table: &Table<'_>) -> Sampling {
    let mut sampling = Sampling {
        model: table
            .get("model")
            .whole_text()
            .filter(|model| !model.is_empty()),
        allowed_models: table.get("allowed_models").names(),
        ..Sampling::default()
    };
    let tokens = table.get("max_tokens_cap").count();
    set(
        &mut sampling.max_tokens_cap,
        tokens.map(|tokens| tokens as u64),
    );
    set(&mut sampling.enabled, table.get("enabled").switch());
    set(&mut sampling.timeout, table.get("timeout").seconds());
    set(&mut sampling.max_rpm, table.get("max_rpm").count());
    set(
        &mut sampling.max_tool_rounds,
        table.get("max_tool_rounds").integer(0..=MAX_COUNT),
    );
    set(
        &mut sampling.audit,
        table.get("log_level").choice(&AUDIT_LEVELS),
    );
    sampling
}

fn elicitation(table: &Table<'_>) -> Elicitation {
    let mut elicitation = Elicitation::default();
    set(&mut elicitation.enabled, table.get("enabled").switch());
    set(&mut elicitation.timeout, table.get("timeout").seconds());
    elicitation
}

fn report_other_keys(table: &Table<'_>) {
    table.accept(&APPROVAL_KEYS);
    for member in table.unknown() {
        match FOREIGN_KEYS.iter().find(|(key, _)| *key == member.key) {
            Some((_, ours)) => member.warn(format_args!(
                "this version does not act on this key; use `{ours}`"
            )),
            None => table.report_unknown(&member),
        }
    }
}
