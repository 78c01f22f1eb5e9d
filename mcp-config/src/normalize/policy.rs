//! Switches and filters that a client keeps outside the entries that they are about.
//!
//! A mistake here refuses the file, since ignoring one would expose what it hides.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::field::{Field, Part, Scope};
use super::source::{Dialect, Source};
use super::{first_error, keys};
use crate::dialect::Layout;
use crate::document::Document;
use crate::filter::{Rule, Rules};
use crate::{Diagnostic, file};

const DISABLED_FROM_PROJECT_FILE: &str = "disabledMcpjsonServers";

#[derive(Default)]
pub(super) struct Policy {
    /// Names of servers, in lower case.
    excluded: HashSet<String>,
    /// A server must be in each.
    allowed: Vec<HashSet<String>>,
    /// OpenCode's, over `server_tool`.
    prefixed_rules: Vec<Arc<[Rule]>>,
    /// Gemini CLI's, over a tool's name with or without its server's.
    excluded_tools: Arc<[Rule]>,
}

impl Policy {
    pub(super) fn read(root: &Field<'_>, layout: &Layout) -> Result<Self, Diagnostic> {
        let mut policy = Self::default();
        policy.read_gemini(root);
        policy.read_claude_code(root, layout)?;
        if layout.dialect == Dialect::OpenCode {
            policy.read_opencode(root);
            if layout.lists.iter().any(|keys| keys == &["mcp", "servers"]) {
                report_other_members(&root.find("mcp"), &["servers"]);
            }
        }
        Ok(policy)
    }

    pub(super) fn allows(&self, server: &str) -> bool {
        !self.excluded.contains(&server.to_lowercase())
            && self.allowed.iter().all(|names| names.contains(server))
    }

    pub(super) fn tool_rules(&self, server: &str) -> Vec<Rules> {
        let opencode = self.prefixed_rules.iter();
        let opencode = opencode.map(|rules| (format!("{server}_"), rules));
        let gemini = [
            String::new(),
            format!("{server}__"),
            format!("mcp_{server}_"),
        ];
        let all = opencode.chain(gemini.map(|prefix| (prefix, &self.excluded_tools)));
        all.filter(|(_, rules)| !rules.is_empty())
            .map(|(prefix, rules)| Rules::after_prefix(&prefix, rules.clone()))
            .collect()
    }

    fn exclude(&mut self, servers: &Field<'_>) {
        let names = servers.names();
        self.excluded
            .extend(names.iter().map(|name| name.to_lowercase()));
    }

    fn read_gemini(&mut self, root: &Field<'_>) {
        let mut tools = root.find("excludeTools").names();
        let mut lists = vec![(root.find("allowMCPServers"), root.find("excludeMCPServers"))];
        if root.scope.source.dialect == Dialect::Gemini {
            let block = root.find("mcp");
            lists.push((block.find("allowed"), block.find("excluded")));
            tools.extend(root.find("tools").find("exclude").names());
            report_other_members(&block, &["allowed", "excluded"]);
        }
        for (allowed, excluded) in lists {
            self.exclude(&excluded);
            if allowed.is_absent() {
                continue;
            }
            if allowed.is_blank() {
                allowed.warn("empty, so no server runs; remove it to allow them all");
            }
            self.allowed.push(allowed.names().into_iter().collect());
        }
        self.excluded_tools = tools.iter().map(|tool| Rule::new(tool, false)).collect();
    }

    fn read_claude_code(&mut self, root: &Field<'_>, layout: &Layout) -> Result<(), Diagnostic> {
        self.exclude(&root.find("disabledMcpServers"));
        self.exclude(&root.find(DISABLED_FROM_PROJECT_FILE));
        if let Some(project) = &layout.project {
            self.exclude(
                &root
                    .find("projects")
                    .find(project)
                    .find("disabledMcpServers"),
            );
        }
        let source = root.scope.source;
        if !source.path.ends_with(".mcp.json") {
            return Ok(());
        }
        for path in claude_code_settings(source).filter(|path| path.is_file()) {
            let text = file::read_text(&path)?;
            if text.trim().is_empty() {
                continue;
            }
            let document = Document::parse(&text, &path)?;
            let settings = Source::new(Dialect::ClaudeCode, &path, source.environment)?;
            let scope = Scope::new(&settings, Part::Policy);
            let root = scope.root(&document.root);
            let directory = source.directory.to_string_lossy();
            let project = root.find("projects").find(&directory);
            self.exclude(&root.find(DISABLED_FROM_PROJECT_FILE));
            self.exclude(&project.find(DISABLED_FROM_PROJECT_FILE));
            self.exclude(&project.find("disabledMcpServers"));
            first_error(scope.findings.take().errors)?;
        }
        Ok(())
    }

    fn read_opencode(&mut self, root: &Field<'_>) {
        let tools = root.find("tools").members();
        let switches = tools
            .iter()
            .filter_map(|tool| Some(Rule::new(tool.key, tool.switch()?)));
        self.prefixed_rules.push(switches.collect());

        // Whether a person is asked is the client's business, so only `deny` counts here.
        let admits = |action: &Field<'_>| {
            let for_any_input = action.find("*").value.scalar();
            action.value.scalar().or(for_any_input) != Some("deny")
        };
        let permission = root.find("permission");
        let actions = permission.value.members().iter();
        let rules =
            actions.map(|action| Rule::new(&action.key, admits(&permission.member(action))));
        let for_all = (permission.value.scalar() == Some("deny")).then(|| Rule::new("*", false));
        self.prefixed_rules.push(rules.chain(for_all).collect());
    }
}

/// The files in which Claude Code turns off the servers of a project's `.mcp.json`.
fn claude_code_settings(source: &Source<'_>) -> impl Iterator<Item = PathBuf> {
    let of_project = [".claude/settings.json", ".claude/settings.local.json"];
    let of_user = [".claude/settings.json", ".claude.json"];
    let of_user = source
        .environment
        .home()
        .map(|home| of_user.map(|name| home.join(name)));
    let of_project = of_project.map(|name| source.directory.join(name));
    of_project.into_iter().chain(of_user.into_iter().flatten())
}

fn report_other_members(block: &Field<'_>, honoured: &[&'static str]) {
    let members = block.value.members().iter();
    for member in members.filter(|member| !honoured.contains(&member.key.as_str())) {
        let field = block.member(member).at_key();
        match keys::closest(field.key, honoured) {
            Some(meant) => field.error(format_args!("unknown key; did you mean `{meant}`?")),
            None => field.warn("the gateway does not act on this key"),
        }
    }
}
