//! A server's time limits, which each product names in its own way.

use std::time::Duration;

use super::field::Field;
use super::source::Dialect;
use super::table::{Table, set};
use crate::Server;

const SHORTEST_KEEPALIVE_SECONDS: f64 = 5.0;
/// Clients that count `timeout` in seconds stop here, so more is another client's milliseconds.
const LONGEST_TIMEOUT_IN_SECONDS: f64 = 3600.0;
/// From here up, a `timeout` makes sense in either unit.
const SHORTEST_TIMEOUT_IN_MILLISECONDS: f64 = 1000.0;

pub(super) fn read(table: &Table<'_>, server: &mut Server) {
    // Of two keys for one limit, the one with the more exact name is read last, and wins.
    let bare = bare_timeout(&table.get("timeout"));
    match table.field.scope.source.dialect {
        Dialect::OpenCode => set(&mut server.start_timeout, bare.map(Some)),
        _ => set(&mut server.call_timeout, bare),
    }
    let call = table.one_of(&["tool_call_timeout", "tool_timeout_sec"]);
    set(&mut server.call_timeout, call.seconds());

    let session_init = table.get("session_init_timeout");
    if session_init.is_absent() && table.field.value.has(session_init.key) {
        // DeerFlow's explicit null: no limit.
        server.start_timeout = None;
    }
    for start in [
        milliseconds(&table.get("startup_timeout_ms")),
        table.get("startup_timeout_sec").seconds(),
        table.get("connect_timeout").seconds(),
        session_init.seconds(),
    ] {
        set(&mut server.start_timeout, start.map(Some));
    }

    let keepalive = table.get("keepalive_interval");
    let interval = keepalive
        .number()
        .map(|seconds| seconds.max(SHORTEST_KEEPALIVE_SECONDS));
    set(
        &mut server.keepalive_interval,
        interval.and_then(|seconds| keepalive.duration(seconds)),
    );

    table
        .get("lifecycle")
        .table(|lifecycle| expiry(lifecycle, server));
    expiry(table, server);
}

fn expiry(table: &Table<'_>, server: &mut Server) {
    for (key, expiry) in [
        ("idle_timeout_seconds", &mut server.idle_timeout),
        ("max_lifetime_seconds", &mut server.max_lifetime),
    ] {
        let field = table.get(key);
        if !field.is_absent() {
            *expiry = field.seconds_or_never();
        }
    }
}

fn milliseconds(field: &Field<'_>) -> Option<Duration> {
    field.duration(field.number()? / 1000.0)
}

/// `timeout` is seconds to some clients and milliseconds to others, under the same `mcpServers`.
fn bare_timeout(field: &Field<'_>) -> Option<Duration> {
    let number = field.number()?;
    let is_short = number < SHORTEST_TIMEOUT_IN_MILLISECONDS;
    match field.scope.source.dialect {
        Dialect::Cline | Dialect::Hermes | Dialect::Zed => field.duration(number),
        Dialect::Roo if number <= LONGEST_TIMEOUT_IN_SECONDS => field.duration(number),
        Dialect::ClaudeCode | Dialect::Gemini | Dialect::OpenCode => {
            let timeout = field.duration(number / 1000.0)?;
            if is_short {
                field.warn("less than a second, since this client counts milliseconds; raise it");
            }
            Some(timeout)
        }
        _ if is_short => field.duration(number),
        _ => guess_unit(field, number),
    }
}

fn guess_unit(field: &Field<'_>, number: f64) -> Option<Duration> {
    let (unit, seconds) = if number > LONGEST_TIMEOUT_IN_SECONDS {
        ("milliseconds", number / 1000.0)
    } else {
        ("seconds", number)
    };
    let timeout = field.duration(seconds)?;
    field.warn(format_args!(
        "read as {unit}, though clients differ; write `tool_call_timeout`, in seconds, to be exact"
    ));
    Some(timeout)
}
