//! What a client has been told to deny or ask about. It knows tools by names that the gateway changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::clients::Client;
use super::text;
use crate::edit::tree::Tree;
use crate::filter::as_shown;
use crate::pattern::{ANY_NAME, matches, remainders};
use crate::{Diagnostic, Environment, file};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Limit {
    Deny,
    Ask,
}

pub(super) struct Guards {
    client: Client,
    /// Patterns over a tool's name behind its server's [prefix](Self::prefix).
    rules: Vec<(Limit, String)>,
    /// Hooks, agents and the like, which can be searched for a name but not translated.
    opaque: Vec<(PathBuf, String)>,
    /// The regular expressions by which hooks choose their tools.
    matchers: Vec<(PathBuf, Regex)>,
    /// The servers in OpenCode's file, whose filters hold its denials already, with their exceptions.
    filtered: Vec<String>,
}

impl Guards {
    /// Reads those of the client whose file at `path` holds `root`.
    pub(super) fn read(
        client: Client,
        path: &Path,
        root: &Tree,
        here: &Path,
        environment: &Environment,
    ) -> Result<Self, Diagnostic> {
        let mut guards = Self {
            client,
            rules: Vec::new(),
            opaque: Vec::new(),
            matchers: Vec::new(),
            filtered: Vec::new(),
        };
        match client {
            Client::ClaudeCode => guards.read_claude_code(path, root, here, environment)?,
            Client::Codex => {
                guards.read_codex(root);
                guards.note_hooks(path, root);
                let hooks = path.with_file_name("hooks.json");
                guards.note_hooks(&hooks, &text::read(&hooks)?);
            }
            Client::Cursor => {
                let settings = text::read(&path.with_file_name("cli-config.json"))?;
                let rules = listed(&settings, "deny")
                    .filter_map(|it| it.strip_prefix("Mcp(")?.strip_suffix(')'));
                guards
                    .rules
                    .extend(rules.map(|it| (Limit::Deny, it.into())));
                let hooks = path.with_file_name("hooks.json");
                guards.note_hooks(&hooks, &text::read(&hooks)?);
            }
            Client::Gemini => {
                guards.note_hooks(path, root);
                guards.note_files(&path.with_file_name("policies"))?;
            }
            Client::OpenCode => {
                guards.read_opencode(root);
                for key in ["agent", "mode"] {
                    guards.note_part(path, root.get(key));
                }
                for folder in ["agent", "agents"] {
                    guards.note_files(&path.with_file_name(folder))?;
                }
            }
            Client::VsCode => {
                let path = path.with_file_name("settings.json");
                guards.note_part(
                    &path,
                    text::read(&path)?.get("chat.tools.eligibleForAutoApproval"),
                );
            }
            Client::Zed => guards.note_part(path, root.get("agent")),
            Client::ClaudeDesktop | Client::Cline | Client::Roo | Client::Windsurf => {}
        }
        Ok(guards)
    }

    /// A rule of any project counts, since the user's servers are in every project.
    fn read_claude_code(
        &mut self,
        path: &Path,
        root: &Tree,
        here: &Path,
        environment: &Environment,
    ) -> Result<(), Diagnostic> {
        let managed = match std::env::consts::OS {
            "macos" => "/Library/Application Support/ClaudeCode",
            "windows" => r"C:\Program Files\ClaudeCode",
            _ => "/etc/claude-code",
        };
        let mut files = BTreeSet::from([Path::new(managed).join("managed-settings.json")]);
        let mut folders = BTreeSet::from_iter(environment.folder("CLAUDE_CONFIG_DIR", ".claude"));
        folders.extend(here.ancestors().map(|it| it.join(".claude")));
        for (project, about) in members(root.get("projects")) {
            folders.insert(Path::new(project).join(".claude"));
            let switched_off = about.get("disabledMcpServers").map_or(&[][..], Tree::items);
            let replaced = members(about.get("mcpServers")).map(|(name, _)| name.as_str());
            for server in switched_off.iter().filter_map(Tree::text).chain(replaced) {
                self.opaque.push((path.into(), self.prefix(server)));
            }
        }
        for folder in folders {
            files.extend(["settings.json", "settings.local.json"].map(|name| folder.join(name)));
            self.note_files(&folder.join("agents"))?;
        }
        for path in files {
            let settings = text::read(&path)?;
            self.note_hooks(&path, &settings);
            for (limit, key) in [(Limit::Deny, "deny"), (Limit::Ask, "ask")] {
                for rule in listed(&settings, key) {
                    match rule.strip_prefix("mcp__") {
                        _ if rule.contains('(') => self.opaque.push((path.clone(), rule.into())),
                        Some(server) if !server.contains("__") && !server.ends_with('*') => {
                            self.rules.push((limit, format!("{rule}__*")))
                        }
                        _ => self.rules.push((limit, rule.into())),
                    }
                }
            }
        }
        Ok(())
    }

    fn read_codex(&mut self, root: &Tree) {
        let prompts = |holder: &Tree, key| holder.get(key).and_then(Tree::text) == Some("prompt");
        for (server, entry) in members(root.get("mcp_servers")) {
            let tools = members(entry.get("tools")).filter(|(_, it)| prompts(it, "approval_mode"));
            let all = prompts(entry, "default_tools_approval_mode").then_some("*");
            for tool in tools.map(|(name, _)| name.as_str()).chain(all) {
                self.rules.push((Limit::Ask, self.prefix(server) + tool));
            }
        }
    }

    fn read_opencode(&mut self, root: &Tree) {
        for (pattern, action) in members(root.get("permission")).chain(members(root.get("tools"))) {
            let action = action.get("*").unwrap_or(action);
            match action.text() {
                Some("ask") => self.rules.push((Limit::Ask, pattern.clone())),
                text if text == Some("deny") || *action == Tree::Bool(false) => {
                    self.rules.push((Limit::Deny, pattern.clone()))
                }
                _ => {}
            }
        }
        let list = root.get("mcp").map(|it| it.get("servers").unwrap_or(it));
        self.filtered
            .extend(members(list).map(|(name, _)| name.clone()));
    }

    fn note_hooks(&mut self, path: &Path, settings: &Tree) {
        self.note_part(path, settings.get("hooks"));
        let hooks = members(settings.get("hooks")).flat_map(|(_, of_event)| of_event.items());
        for matcher in hooks.filter_map(|it| it.get("matcher")?.text()) {
            // One that only its client can read is taken to be about every server.
            let stand_in = if matcher.contains("mcp") {
                &format!("^mcp_+{ANY_NAME}")
            } else {
                "^$"
            };
            let regex = Regex::new(matcher).or_else(|_| Regex::new(stand_in));
            self.matchers.extend(regex.map(|it| (path.into(), it)));
        }
    }

    fn note_part(&mut self, path: &Path, part: Option<&Tree>) {
        self.opaque
            .extend(part.map(|it| (path.into(), it.to_string())));
    }

    /// Notes the file at `path`, or those in that folder.
    fn note_files(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let inside = path
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path());
        for path in inside.chain([path.into()]).filter(|it| it.is_file()) {
            let (bytes, _) = file::read(&path).map_err(file::unreadable(&path))?;
            self.opaque
                .push((path, encoding_rs::UTF_8.decode(&bytes).0.into()));
        }
        Ok(())
    }

    /// What stands before the name of a tool of `server` in a rule.
    fn prefix(&self, server: &str) -> String {
        match self.client {
            Client::ClaudeCode => format!("mcp__{}__", as_shown(server, "")),
            Client::OpenCode => format!("{}_", as_shown(server, "")),
            _ => format!("{server}:"),
        }
    }

    /// A file with something about `server` that would stop working if its tools had other names.
    pub(super) fn obstacle(&self, server: &str, tools: &[String], gateway: &str) -> Option<&Path> {
        let shown = as_shown(server, "");
        let spellings = match self.client {
            Client::ClaudeCode | Client::Codex => vec![format!("mcp__{shown}")],
            Client::OpenCode => vec![self.prefix(server)],
            _ => vec![
                format!("\"{server}\""),
                format!("'{server}'"),
                format!("{server}:"),
                format!("{server}/"),
                format!("{shown}_"),
            ],
        };
        let names_it = |text: &String| spellings.iter().any(|it| text.contains(it));
        let found = self.opaque.iter().find(|(_, text)| names_it(text));
        let gap = if self.client == Client::Gemini {
            "_"
        } else {
            "__"
        };
        let loses_a_tool = |matcher: &Regex| {
            tools.iter().map(|it| as_shown(it, "")).any(|tool| {
                matcher.is_match(&format!("mcp{gap}{shown}{gap}{tool}"))
                    && !matcher.is_match(&format!("mcp{gap}{gateway}{gap}{shown}_{tool}"))
            })
        };
        let broken = || {
            self.matchers
                .iter()
                .find(|(_, it)| loses_a_tool(it))
                .map(|(path, _)| path)
        };
        found
            .map(|(path, _)| path)
            .or_else(broken)
            .map(PathBuf::as_path)
    }

    /// The limits on `server`, which has these `tools`, as patterns over its own names for them.
    /// Those that cover the whole entry named `gateway` still hold, and are left out.
    pub(super) fn limits(
        &self,
        server: &str,
        tools: &[String],
        gateway: &str,
    ) -> Vec<(Limit, String)> {
        let (prefix, gateway) = (self.prefix(server), self.prefix(gateway));
        let covers_gateway = |rule: &str| remainders(rule, &gateway).contains(&"*");
        let is_filtered =
            |limit: Limit| limit == Limit::Deny && self.filtered.iter().any(|it| it == server);
        let mut limits = Vec::new();
        for (limit, rule) in self
            .rules
            .iter()
            .filter(|(limit, rule)| !covers_gateway(rule) && !is_filtered(*limit))
        {
            for pattern in remainders(rule, &prefix) {
                let is_respelt = |tool: &&String| {
                    !matches(pattern, tool) && matches(pattern, &as_shown(tool, ""))
                };
                let respelt = Vec::from_iter(tools.iter().filter(is_respelt).map(String::as_str));
                // A wildcard that reaches back into the server's name leaves patterns that nobody meant.
                let is_meant = rule.starts_with(&prefix);
                let is_needed = pattern == "*"
                    || (is_meant && (respelt.is_empty() || pattern.contains('*')))
                    || tools.iter().any(|it| matches(pattern, it));
                let patterns = is_needed.then_some(pattern).into_iter().chain(respelt);
                limits.extend(patterns.map(|it| (*limit, it.to_owned())));
            }
        }
        limits
    }
}

fn members(map: Option<&Tree>) -> impl Iterator<Item = (&String, &Tree)> {
    map.and_then(Tree::members).into_iter().flatten()
}

/// The rules under `permissions.KEY`.
fn listed<'t>(settings: &'t Tree, key: &str) -> impl Iterator<Item = &'t str> + use<'t> {
    let rules = settings.get("permissions").and_then(|it| it.get(key));
    rules
        .map_or(&[][..], Tree::items)
        .iter()
        .filter_map(Tree::text)
}
