//! Keys of features that this version lacks.
//!
//! Each is checked for shape and draws a warning when it asks for something. Where carrying on
//! without the feature would grant more than the file allows, the server or the file is refused.

use std::collections::HashSet;

use super::endpoint::Transport;
use super::field::Field;
use super::remote::{header_members, is_header_name};
use super::table::Table;
use crate::document::Value;

const NO_OAUTH: &str = "no token is fetched; put one in `headers`";

const OAUTH_TEXT_KEYS: [&str; 17] = [
    "audience",
    "client_id",
    "client_metadata_url",
    "client_name",
    "client_secret",
    "default_token_type",
    "expires_in_field",
    "private_key",
    "redirect_host",
    "redirect_uri",
    "refresh_token",
    "resource",
    "scope",
    "signing_algorithm",
    "token_field",
    "token_type_field",
    "token_url",
];

/// Each key of `gateway.tasks` that is a number, with its least and its most.
const TASK_RANGES: [(&str, usize, usize); 8] = [
    ("input_required_poll_interval_seconds", 5, 3600),
    ("lease_seconds", 5, 3600),
    ("max_concurrent_polls", 1, 64),
    ("max_poll_backoff_seconds", 1, 3600),
    ("max_result_bytes", 1024, 10_485_760),
    ("poll_interval_seconds", 1, 300),
    ("result_preview_max_chars", 64, 100_000),
    ("tracking_degraded_after_errors", 1, 100),
];

pub(super) fn server(table: &Table<'_>, transport: Transport) {
    let (auth, oauth) = (table.get("auth"), table.get("oauth"));
    // Some clients write `oauth: false` to say that there is none.
    let wants_oauth = match oauth.value {
        Value::Bool(_) => oauth.flag(),
        _ => oauth.table(oauth_block),
    };
    if wants_oauth == Some(true) {
        unsupported(&oauth, NO_OAUTH);
    } else if !auth.is_blank() && auth.value.scalar() != Some("none") {
        unsupported(&auth, NO_OAUTH);
    }

    caller_credentials(&table.get("user_auth"), transport, user_auth);
    caller_credentials(&table.get("headers_from_context"), transport, |block| {
        for header in header_members(&block.get("headers")) {
            header.require("write the name of a secret").word();
        }
    });
    for (key, consequence) in [
        (
            "forward_headers",
            "no client header is passed on; set it in `headers`",
        ),
        (
            "background_tools",
            "these tools run as ordinary calls; raise `tool_call_timeout` for them",
        ),
    ] {
        let field = table.get(key);
        if !field.names().is_empty() {
            unsupported(&field, consequence);
        }
    }
    task_toolsets(&table.get("task_toolsets"));
    routing(&table.get("routing"));
}

/// Whether the block is switched on.
fn oauth_block(table: &Table<'_>) -> bool {
    for key in OAUTH_TEXT_KEYS {
        table.get(key).text();
    }
    let grants = ["client_credentials", "refresh_token"];
    table
        .get("grant_type")
        .choice(&grants.map(|grant| (grant, ())));
    table.get("refresh_skew_seconds").seconds_or_zero();
    table.get("redirect_port").integer(0..=u16::MAX.into());
    table.get("timeout").seconds();
    for parameter in table.get("extra_token_params").members() {
        parameter.text();
    }
    table.get("enabled").flag().unwrap_or(true)
}

/// A block that gives each caller a credential of their own, and by default refuses the others.
fn caller_credentials(field: &Field<'_>, transport: Transport, check: impl FnOnce(&Table<'_>)) {
    let Some(Some(denies)) = field.table(|block| {
        check(block);
        let denies = block
            .get("on_missing")
            .choice(&[("deny", true), ("passthrough", false)]);
        let enabled = block.get("enabled").flag().unwrap_or(true);
        enabled.then_some(denies.unwrap_or(true))
    }) else {
        return;
    };
    if transport == Transport::Stdio {
        field.warn("applies only to a server with a `url`; remove it");
    } else if denies {
        field.hold_back(
            "this version has no per-caller credentials, so every caller would act as one account; \
             write `on_missing: passthrough` to allow that",
        );
    } else {
        unsupported(field, "every caller uses `headers`; remove it");
    }
}

fn user_auth(block: &Table<'_>) {
    let header = block.get("header");
    if header.word().is_some_and(|name| !is_header_name(&name)) {
        header.error("not a header name; write letters, digits and -, with no colon or space");
    }
    for user in block.get("users").members() {
        user.text();
    }
}

fn task_toolsets(field: &Field<'_>) {
    let mut bound = HashSet::new();
    let toolsets = field.items();
    for toolset in &toolsets {
        toolset.require("write a toolset").table(|toolset| {
            toolset.get("name").require("name the toolset").word();
            toolset.get("input_tool").word();
            for key in ["submit_tool", "status_tool", "cancel_tool"] {
                let tool = toolset.get(key);
                let name = tool.require("name one of the server's tools").word();
                if name.is_some_and(|name| !bound.insert(name)) {
                    tool.error("this tool already has a role; use each tool once");
                }
            }
        });
    }
    if !toolsets.is_empty() {
        unsupported(
            field,
            "the tools are exposed as they are; have the client poll them",
        );
    }
}

pub(super) fn routing(field: &Field<'_>) {
    let asks = field.table(|routing| {
        routing.get("priority").number();
        routing.get("keywords").names();
        routing
            .get("mode")
            .choice(&[("off", false), ("prefer", true)])
    });
    if asks.flatten() == Some(true) {
        unsupported(field, "no hint reaches the model; put it in the prompt");
    }
}

/// Another program's code, so a bad shape is not worth refusing the file for.
pub(super) fn interceptors(field: &Field<'_>) {
    if !field.is_blank() {
        unsupported(
            field,
            "no interceptor sees or guards any call; hide risky tools with `tools.exclude`",
        );
    }
}

pub(super) fn gateway(table: &Table<'_>) {
    for field in [table.get("auth"), table.get("groups")] {
        if !field.is_absent() {
            field.error(
                "this version has no inbound auth, so it would let everyone use every tool; \
                 remove this key and listen on loopback",
            );
        }
    }
    let database = table.get("database");
    if database.word().is_some() {
        unsupported(&database, "nothing is stored; remove it");
    }
    feature(
        &table.get("tool_search"),
        false,
        "every tool is listed; remove it",
        |search| {
            search.get("auto_promote_top_k").number();
            search.get("always_listed").names();
        },
    );
    feature(
        &table.get("tasks"),
        true,
        "no task is tracked; remove it",
        |tasks| {
            for (key, least, most) in TASK_RANGES {
                tasks.get(key).integer(least..=most);
            }
            tasks.get("webhook").table(|webhook| {
                webhook
                    .get("url")
                    .require("write the webhook's URL")
                    .http_url();
                webhook.get("secret").word();
            });
        },
    );
    feature(
        &table.get("osv"),
        true,
        "packages start unchecked; remove it",
        |osv| {
            osv.get("endpoint").http_url();
        },
    );
}

pub(super) fn rate_limit(field: &Field<'_>) {
    if field.count().is_some() {
        unsupported(
            field,
            "calls are not rationed; bound them with `max_calls_per_server`",
        );
    }
}

fn feature(
    field: &Field<'_>,
    on_by_default: bool,
    consequence: &str,
    check: impl FnOnce(&Table<'_>),
) {
    let enabled = field.table(|block| {
        check(block);
        block.get("enabled").flag().unwrap_or(on_by_default)
    });
    if enabled == Some(true) {
        unsupported(field, consequence);
    }
}

fn unsupported(field: &Field<'_>, consequence: &str) {
    field.at_key().warn(format_args!(
        "this version does not act on this key, so {consequence}"
    ));
}
