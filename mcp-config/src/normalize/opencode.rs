//! OpenCode's tool rules: those of the top level, which apply here, and each agent's, which do not.

use std::sync::Arc;

use super::field::Field;
use super::keys;
use super::scalars::parse_flag;
use crate::filter::{Rule, Rules};

/// Rules over `server_tool`.
#[derive(Default)]
pub(super) struct ToolRules {
    /// `tools` and `permission`. A tool must pass both.
    top_level: Vec<Arc<[Rule]>>,
    agents: Vec<Agent>,
}

struct Agent {
    key_path: String,
    /// Passes the tools that the agent turns on, and no others.
    rules: Arc<[Rule]>,
}

impl ToolRules {
    pub(super) fn read(root: &Field<'_>) -> Self {
        let tools = root.find("tools").members();
        let switches = tools
            .iter()
            .filter_map(|tool| Some(Rule::new(tool.key, tool.switch()?)));
        let lists: [Arc<[Rule]>; 2] = [switches.collect(), permissions(root).into()];
        let mut agents = Vec::new();
        // `mode` is the older name.
        for block in ["agent", "mode"].map(|key| root.find(key)) {
            let members = block.value.members().iter();
            agents.extend(members.filter_map(|agent| Agent::read(block.key, &block.member(agent))));
        }
        Self {
            top_level: lists
                .into_iter()
                .filter(|rules| !rules.is_empty())
                .collect(),
            agents,
        }
    }

    pub(super) fn of_server(&self, server: &str) -> Vec<Rules> {
        self.top_level
            .iter()
            .map(|rules| prefixed(server, rules))
            .collect()
    }

    /// The warning for a server that loses tools which an agent has, or all of them.
    ///
    /// Its tools are not known yet, so the rules are tried on a name that fits each pattern.
    pub(super) fn warning(&self, server: &str) -> Option<String> {
        let top_level = self.of_server(server);
        let is_hidden = |name: &String| !top_level.iter().all(|rules| rules.admit(name));
        let examples = Vec::from_iter(top_level.iter().flat_map(Rules::examples));
        if !examples.iter().any(is_hidden) {
            return None;
        }
        let regains_tools = |agent: &&Agent| {
            let rules = prefixed(server, &agent.rules);
            let mut names = rules.examples().chain(examples.iter().cloned());
            names.any(|name| rules.admit(&name) && is_hidden(&name))
        };
        let advice = "the gateway does not know which agent calls, so allow them at the top level";
        match self.agents.iter().find(regains_tools) {
            Some(agent) => Some(format!(
                "the top-level `tools` or `permission` hides tools that `{}` turns on; {advice}",
                agent.key_path
            )),
            // An agent that turns them on may be in a file of its own.
            None => examples.iter().all(is_hidden).then(|| {
                format!("every tool is hidden by the top-level `tools` or `permission`; {advice}")
            }),
        }
    }
}

impl Agent {
    /// An agent hides nothing here, so a mistake in it is left to OpenCode.
    fn read(block: &str, agent: &Field<'_>) -> Option<Self> {
        if agent.find("disable").value.scalar().and_then(parse_flag) == Some(true) {
            return None;
        }
        let tools = agent.find("tools").value.members().iter();
        let switches = tools
            .filter_map(|tool| Some(Rule::new(&tool.key, parse_flag(tool.node.value.scalar()?)?)));
        let rules = std::iter::once(Rule::new("*", false)).chain(switches);
        Some(Self {
            key_path: keys::path(block, agent.key),
            rules: rules.chain(permissions(agent)).collect(),
        })
    }
}

/// The rules in `holder`'s `permission`. Whether a person is asked is the client's business, so
/// only `deny` hides a tool.
fn permissions(holder: &Field<'_>) -> Vec<Rule> {
    let admits = |action: &Field<'_>| {
        let for_any_input = action.find("*").value.scalar();
        action.value.scalar().or(for_any_input) != Some("deny")
    };
    let permission = holder.find("permission");
    if let Some(action @ ("allow" | "ask" | "deny")) = permission.value.scalar() {
        return vec![Rule::new("*", action != "deny")];
    }
    let actions = permission.value.members().iter();
    actions
        .map(|action| Rule::new(&action.key, admits(&permission.member(action))))
        .collect()
}

fn prefixed(server: &str, rules: &Arc<[Rule]>) -> Rules {
    Rules::after_prefix(&format!("{server}_"), rules.clone())
}
