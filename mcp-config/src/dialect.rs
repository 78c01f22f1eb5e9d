//! Telling whose file a document is, and where it keeps its servers.

use std::path::Path;

use crate::Environment;
use crate::document::{Document, Format, Member, Value};

/// Where the gateway's own format lists servers.
pub(crate) const SERVER_KEYS: [&str; 2] = ["mcpServers", "mcp_servers"];
/// Where other clients do, for a file that has neither of those.
pub(crate) const CLIENT_LISTS: [(&[&str], Dialect); 5] = [
    (&["context_servers"], Dialect::Zed),
    (&["servers"], Dialect::VsCode),
    (&["mcp.servers"], Dialect::VsCode),
    (&["mcp", "servers"], Dialect::VsCode),
    (&["mcp"], Dialect::OpenCode),
];
const ENDPOINT_KEYS: [&str; 5] = {
    let [first, second, third] = crate::normalize::URL_KEYS;
    ["command", "transport", first, second, third]
};

/// Whose defaults and units apply. An entry's keys are understood in any file, since people paste
/// between products.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// An `mcpServers` file with nothing peculiar: ours, DeerFlow's, Claude Desktop's, Windsurf's.
    Plain,
    ClaudeCode,
    Cline,
    Codex,
    Cursor,
    Gemini,
    Hermes,
    OpenCode,
    Roo,
    VsCode,
    Zed,
}

pub(crate) struct Layout {
    pub(crate) dialect: Dialect,
    /// The keys that lead to each map of servers. No keys at all is the top level itself. Of two
    /// entries with one name, that in the later list counts.
    pub(crate) lists: Vec<Vec<String>>,
    /// The key under `projects`, in Claude Code's user file, that is about the working directory.
    pub(crate) project: Option<String>,
}

impl Layout {
    pub(crate) fn of(document: &Document, path: &Path, environment: &Environment) -> Self {
        let root = &document.root.value;
        let named = Dialect::by_name(&environment.working_dir().join(path));
        let own_keys = SERVER_KEYS.into_iter().filter(|key| root.has(key));
        let mut lists: Vec<_> = own_keys.map(|key| vec![key.to_owned()]).collect();
        let project = current_project(root, environment);
        if let Some(project) = &project {
            let keys = ["projects", project, "mcpServers"];
            lists.extend(
                root.at(&keys)
                    .is_map()
                    .then(|| keys.map(String::from).into()),
            );
        }

        let is_gemini = ["allowed", "excluded"]
            .iter()
            .any(|key| root.at(&["mcp"]).has(key));
        let dialect = match document.format {
            Format::Yaml if root.has("mcp_servers") => Dialect::Hermes,
            Format::Toml if root.has("mcp_servers") => Dialect::Codex,
            _ if projects(root).next().is_some() => Dialect::ClaudeCode,
            _ if is_gemini => Dialect::Gemini,
            _ if !lists.is_empty() => named,
            format => {
                let (keys, dialect) = client_list(root, format, named).unzip();
                lists.extend(keys.map(|keys| keys.iter().map(|&key| key.into()).collect()));
                dialect.unwrap_or(named)
            }
        };
        Self {
            dialect,
            lists,
            project,
        }
    }

    /// Whether the servers are at the top level, as in a Claude Code plugin.
    pub(crate) fn is_flat(&self) -> bool {
        self.lists.iter().any(Vec::is_empty)
    }

    /// Whether the top-level `key` names a server.
    pub(crate) fn is_entry(&self, root: &Value, key: &str) -> bool {
        let is_ours = is_annotation(key) || matches!(key, "gateway" | "mcpInterceptors");
        self.is_flat() && (!is_ours || is_server(root.at(&[key])))
    }
}

impl Dialect {
    fn by_name(path: &Path) -> Self {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_ascii_lowercase();
        let (folder, file) = (name(path.parent().unwrap_or(path)), name(path));
        match (&*folder.to_string_lossy(), &*file.to_string_lossy()) {
            (_, "cline_mcp_settings.json") => Self::Cline,
            (_, "mcp_settings.json") | (".roo", "mcp.json") => Self::Roo,
            (_, "opencode.json" | "opencode.jsonc") => Self::OpenCode,
            (_, ".mcp.json" | ".claude.json") => Self::ClaudeCode,
            (".gemini", "settings.json") | (_, "gemini-extension.json") => Self::Gemini,
            (".cursor", "mcp.json") => Self::Cursor,
            (".zed" | "zed", "settings.json") => Self::Zed,
            _ => Self::Plain,
        }
    }
}

fn client_list(
    root: &Value,
    format: Format,
    named: Dialect,
) -> Option<(&'static [&'static str], Dialect)> {
    let found = CLIENT_LISTS
        .into_iter()
        .find(|(keys, _)| is_list(root.at(keys)));
    match found {
        // Version 2 of OpenCode and the older VS Code share these keys.
        Some((keys @ ["mcp", "servers"], _))
            if named == Dialect::OpenCode || values(root.at(keys)).any(is_opencode_entry) =>
        {
            Some((keys, Dialect::OpenCode))
        }
        None if format == Format::Json && is_flat(root) => Some((&[], named)),
        found => found,
    }
}

fn is_list(value: &Value) -> bool {
    // An editor's extension supplies the command of an entry that has only these.
    let is_entry = |entry| is_server(entry) || entry.has("enabled") || entry.has("settings");
    value.is_map()
        && !is_server(value)
        && (value.members().is_empty() || values(value).any(is_entry))
}

/// Every value must be a map, or any JSON file with a `url` somewhere would pass.
fn is_flat(root: &Value) -> bool {
    let fits = |member: &Member| {
        member.node.value.is_map() || is_annotation(&member.key) || member.key == "mcpInterceptors"
    };
    !is_server(root) && values(root).any(is_server) && root.members().iter().all(fits)
}

fn is_opencode_entry(entry: &Value) -> bool {
    matches!(entry.at(&["type"]).scalar(), Some("local" | "remote"))
}

/// Whether `value` says where a server is. A list that holds a server called `url` does not.
pub(crate) fn is_server(value: &Value) -> bool {
    let mut endpoints = ENDPOINT_KEYS.iter().filter_map(|key| value.member(key));
    endpoints.any(|member| match (member.key.as_str(), &member.node.value) {
        ("command", nested @ Value::Map(_)) => nested.has("path"),
        ("transport", nested) => is_server(nested),
        (_, other) => !other.is_map(),
    })
}

/// Whether `key` is like the `"//"`, `"_comment"` or `"$schema"` of a format with no comments.
pub(crate) fn is_annotation(key: &str) -> bool {
    key.starts_with(['/', '#', '_', '$'])
}

fn values(map: &Value) -> impl Iterator<Item = &Value> {
    map.members().iter().map(|member| &member.node.value)
}

/// The directories about which Claude Code's user file says anything to do with servers.
pub(crate) fn projects(root: &Value) -> impl Iterator<Item = &Member> {
    let keys = ["mcpServers", "disabledMcpServers", "disabledMcpjsonServers"];
    let projects = root.at(&["projects"]).members().iter();
    projects.filter(move |project| keys.iter().any(|key| project.node.value.has(key)))
}

/// The project of the working directory, or else of the repository around it.
fn current_project(root: &Value, environment: &Environment) -> Option<String> {
    projects(root).next()?;
    let here = environment.working_dir();
    let repository = here.ancestors().find(|folder| folder.join(".git").exists());
    let project_at = |folder| projects(root).find(|project| Path::new(&project.key) == folder);
    let project = project_at(here).or_else(|| project_at(repository?))?;
    Some(project.key.clone())
}
