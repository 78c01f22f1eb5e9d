//! Which scenarios a revision has, read from the suite's own requirement files.

use std::fs;

use anyhow::ensure;

use super::Revision;
use crate::runtimes::Node;

const OUT_OF_SCOPE: [&str; 4] = [
    // Extensions that the gateway does not have.
    "auth/dpop",
    "auth/enterprise-managed-authorization",
    "auth/wif-jwt-bearer",
    // The suite skips its one check without connecting, so no server can pass or fail it.
    "tasks-status-notifications",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Scenarios {
    pub(super) required: Vec<String>,
    pub(super) unscored: Vec<String>,
}

impl Scenarios {
    /// `leg` is `server` or `client`.
    pub(super) fn load(node: &Node, revision: Revision, leg: &str) -> anyhow::Result<Self> {
        let file = node
            .package("conformance")
            .join(format!("requirements/{}.yaml", revision.date));
        let scenarios = Self::parse(&fs::read_to_string(&file)?, leg);
        ensure!(
            !scenarios.required.is_empty(),
            "{} names no {leg} scenario",
            file.display()
        );
        Ok(scenarios)
    }

    // The suite is pinned and its files are three flat lists, so lines are enough.
    fn parse(yaml: &str, leg: &str) -> Self {
        let mut scenarios = Self::default();
        let (mut section, mut entry) = ("", "");
        for line in yaml.lines().filter(|line| !line.starts_with('#')) {
            if let Some(name) = line.strip_prefix("  - scenario: ") {
                entry = name;
            } else if line.strip_prefix("    leg: ") == Some(leg) {
                scenarios.unscored.push(entry.into());
            } else if let Some(name) = line.strip_prefix("  - ") {
                scenarios
                    .required
                    .extend((section == leg).then(|| name.into()));
            } else if let Some(name) = line.strip_suffix(':') {
                section = name;
            }
        }
        scenarios.retain(|name| !OUT_OF_SCOPE.iter().any(|prefix| name.starts_with(prefix)));
        scenarios
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.required.retain(|name| keep(name));
        self.unscored.retain(|name| keep(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leg_gets_only_its_own_scenarios_that_are_in_scope() {
        let yaml = "# note:\nserver:\n  - a\n\nclient:\n  - b\n  - auth/dpop\n\nnot_scored:\n  \
                    - scenario: d\n    leg: client\n  - scenario: e\n    leg: server\n";
        let client = Scenarios {
            required: vec!["b".into()],
            unscored: vec!["d".into()],
        };
        assert_eq!(Scenarios::parse(yaml, "client"), client);
        let server = Scenarios {
            required: vec!["a".into()],
            unscored: vec!["e".into()],
        };
        assert_eq!(Scenarios::parse(yaml, "server"), server);
    }
}
