//! Which tools a server exposes, and under what names.

use std::collections::{BTreeMap, HashSet};

use super::field::Field;
use super::scalars::parse_flag;
use super::schema::Asked;
use super::source::Dialect;
use super::table::{Table, set};
use super::{keys, overrides, search, unhonoured};
use crate::document::Value;
use crate::filter::Rules;
use crate::pattern::{Syntax, has_class};
use crate::{Naming, Server};

const FILTER_KEYS: [&str; 4] = ["exclude", "include", "prompts", "resources"];
/// Other clients' filters, in which hiding always wins.
pub(super) const ALLOW_LISTS: [&str; 2] = ["enabled_tools", "includeTools"];
pub(super) const DENY_LISTS: [&str; 3] = ["disabledTools", "disabled_tools", "excludeTools"];

pub(super) fn read(table: &Table<'_>, naming: &Naming, server: &mut Server) {
    let is_hermes = table.field.scope.source.dialect == Dialect::Hermes;
    server.resource_tools = is_hermes;
    server.prompt_tools = is_hermes;
    if is_hermes {
        server.tools.syntax = Syntax::Fnmatch;
    }
    set(
        &mut server.tool_name_prefix,
        table.get("tool_name_prefix").flag(),
    );
    server.aliases = aliases(&table.get("aliases"), naming);
    server.tools.disabled = DENY_LISTS.map(|key| table.get(key).names()).concat();
    let allow_lists = ALLOW_LISTS.map(|key| allow_list(&table.get(key)));
    server.tools.rules.extend(allow_lists.into_iter().flatten());

    let routing = search::routing(&table.get("routing"), &server.routing);
    set(&mut server.routing, routing);

    server.is_untrusted = is_untrusted(&table.get("trust"), is_hermes);

    let tools = table.get("tools");
    if matches!(tools.value, Value::List(_)) && !(is_hermes && tools.is_blank()) {
        return server.tools.rules.extend(allow_list(&tools));
    }
    if !tools.value.is_map() && !tools.is_blank() {
        return tools.expected(
            "an object",
            r#"write {"include": [...]} or {"exclude": [...]}"#,
        );
    }
    tools.note(|asked| asked.keys.extend(FILTER_KEYS));
    for member in tools.members() {
        tools_member(&member, server);
    }
}

/// `trust` is a word to Hermes, for which all but `full` is untrusted, and a switch to Gemini CLI.
fn is_untrusted(trust: &Field<'_>, is_hermes: bool) -> bool {
    trust.note(Asked::text);
    let is_switch = trust.is_blank()
        || trust
            .value
            .scalar()
            .is_none_or(|it| parse_flag(it).is_some());
    if trust.is_absent() || (is_switch && !is_hermes) {
        unhonoured::approval(trust);
        return false;
    }
    let word = trust.text().unwrap_or_default().trim().to_lowercase();
    if !matches!(word.as_str(), "full" | "untrusted") {
        trust.warn("taken for `untrusted`; write that, or `full`");
    }
    word != "full"
}

fn allow_list(field: &Field<'_>) -> Option<Rules> {
    if field.is_absent() {
        return None;
    }
    if field.is_blank() {
        field.warn("empty, so every tool is hidden; remove it to expose them all");
    }
    // Gemini CLI takes `name(arguments)` for `name`.
    let names = field.names();
    let names = names.iter().filter_map(|name| name.split('(').next());
    Some(Rules::only(names.map(str::to_owned)))
}

/// `tools` is a filter to Hermes and a map of settings by tool to DeerFlow. Shape tells them apart,
/// member by member, so that a tool may be called `include`.
fn tools_member(member: &Field<'_>, server: &mut Server) {
    let is_hermes = member.scope.source.dialect == Dialect::Hermes;
    let is_filter_key = FILTER_KEYS.contains(&member.key);
    let has_settings = || {
        overrides::KEYS
            .iter()
            .chain(&["routing"])
            .any(|key| member.value.has(key))
    };
    let is_per_tool = matches!(member.value, Value::Map(_))
        && (!is_filter_key || member.is_blank() || has_settings());
    match member.key {
        _ if is_per_tool => {
            member.table(|tool| {
                if let Some(routing) = search::routing(&tool.get("routing"), &server.routing) {
                    server.tool_routing.insert(member.key.to_owned(), routing);
                }
                unhonoured::approval(&tool.get("approval_mode"));
                if let Some(changes) = overrides::read(tool) {
                    server.tool_overrides.insert(member.key.to_owned(), changes);
                }
            });
        }
        // Hermes writes this when every tool is unticked. In other files it is no filter.
        "include" if is_hermes && member.is_blank() => {
            server.tools.rules.extend(allow_list(member))
        }
        "include" => server.tools.include = patterns(member, server.tools.syntax),
        "exclude" => server.tools.exclude = patterns(member, server.tools.syntax),
        "resources" => set(&mut server.resource_tools, member.switch()),
        "prompts" => set(&mut server.prompt_tools, member.switch()),
        _ if member.is_absent() || keys::is_comment(member) => {}
        // Not a mere warning: a filter that is ignored exposes what it was meant to hide.
        key => match keys::closest(key, &FILTER_KEYS) {
            Some(meant) => member
                .at_key()
                .error(format_args!("unknown key; did you mean `{meant}`?")),
            None => member
                .at_key()
                .error("unknown key; name tools under `include` or `exclude`"),
        },
    }
}

/// The patterns of `include` or `exclude`, with a warning if one was pasted from a Hermes file.
fn patterns(field: &Field<'_>, syntax: Syntax) -> Vec<String> {
    let patterns = field.names();
    if syntax == Syntax::Wildcards && patterns.iter().any(|pattern| has_class(pattern)) {
        field.warn(
            "[...] is a set of characters only in a Hermes file, and plain text here; \
             write a pattern for each character, or ? for a real bracket",
        );
    }
    patterns
}

fn aliases(field: &Field<'_>, naming: &Naming) -> BTreeMap<String, String> {
    let mut taken = HashSet::new();
    let aliases = field.members().into_iter().filter_map(|member| {
        let alias = member.require("write the name to expose").word()?;
        let limit = naming.max_length;
        if alias.len() > limit || !alias.chars().all(is_name_character) {
            return member.reject(format_args!(
                "not a legal tool name; write at most {limit} letters, digits, _ and -"
            ));
        }
        if !taken.insert(alias.clone()) {
            return member.reject("another tool has the same alias; give each its own");
        }
        Some((member.key.to_owned(), alias))
    });
    aliases.collect()
}

/// What every model API allows in a tool's name.
pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}
