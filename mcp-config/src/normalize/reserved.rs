//! Keys of features that this version lacks.
//!
//! Each is checked for shape and draws a warning when it asks for something.

use std::collections::HashSet;

use super::field::Field;
use super::table::Table;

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

pub(super) fn server(table: &Table<'_>) {
    let background = table.get("background_tools");
    if !background.names().is_empty() {
        unsupported(
            &background,
            "these tools run as ordinary calls; raise `tool_call_timeout` for them",
        );
    }
    task_toolsets(&table.get("task_toolsets"));
    routing(&table.get("routing"));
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
