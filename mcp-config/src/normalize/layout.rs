//! Noticing servers that are written where they would not be read.
//!
//! The rest of the top level belongs to whichever program shares the file, and is left alone.

use super::field::Field;
use super::table::Table;
use crate::document::{Format, Value};

pub(super) const SERVER_KEYS: [&str; 2] = ["mcpServers", "mcp_servers"];
/// Where other clients keep their servers.
const FOREIGN_SERVER_KEYS: [&str; 3] = ["context_servers", "mcp", "servers"];
const ENDPOINT_KEYS: [&str; 4] = ["command", "httpUrl", "serverUrl", "url"];
/// How far below a top-level key an entry may be: `projects.DIR.mcpServers.NAME` is three.
const SEARCH_DEPTH: usize = 3;

pub(super) fn check(top: &Table<'_>, format: Format) {
    let has_list = SERVER_KEYS.iter().any(|key| top.field.value.has(key));
    let lists_none = SERVER_KEYS.iter().all(|key| top.get(key).is_blank());
    for member in top.unknown() {
        let meant = top.meant_by(member.key);
        // A YAML file is usually a whole agent's config, full of other commands and URLs.
        let is_suspect =
            format == Format::Json || meant.is_some() || FOREIGN_SERVER_KEYS.contains(&member.key);
        let lost_its_indent = has_list && lists_none && is_server(member.value);
        if lost_its_indent || (is_suspect && holds_server(member.value, SEARCH_DEPTH)) {
            report_stray(&member, has_list);
        } else if meant.is_some() {
            top.report_unknown(&member);
        }
    }
    if has_list {
        return;
    }
    if is_server(top.field.value) {
        top.field
            .error(r#"a server with no name; put it inside {"mcpServers": {"NAME": ...}}"#);
    } else {
        top.field
            .warn("no `mcpServers` or `mcp_servers` key, so no servers; list them under one");
    }
}

fn report_stray(member: &Field<'_>, has_list: bool) {
    let message = "servers written here are not read; move them under `mcpServers`";
    if has_list {
        member.warn(message);
    } else {
        member.error(message);
    }
}

fn is_server(value: &Value) -> bool {
    ENDPOINT_KEYS.iter().any(|key| value.has(key))
}

fn holds_server(value: &Value, depth: usize) -> bool {
    let below = |value| depth > 0 && holds_server(value, depth - 1);
    match value {
        Value::List(items) => items.iter().any(|item| below(&item.value)),
        Value::Map(members) => {
            is_server(value) || members.iter().any(|member| below(&member.node.value))
        }
        _ => false,
    }
}
