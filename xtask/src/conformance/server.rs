//! The gateway as a server: suite, then `/mcp`, then the rmcp fixture.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::scenarios::Scenarios;
use super::verdict::{self, Tally};
use super::{LEGACY, MODERN, Revision, Rig};
use crate::process::{Process, Server};
use crate::workspace::Gateway;

const RUN_LIMIT: Duration = Duration::from_secs(600);

/// Scenarios that test what only a modern upstream can do, so no bridge could pass them.
const NEED_A_MODERN_UPSTREAM: [&str; 9] = [
    // These expect the server's own key for a question, and a legacy question has none.
    "input-required-result-basic-elicitation",
    "input-required-result-ignore-extra-params",
    // The fixture's legacy questions come one at a time.
    "input-required-result-multiple-input-requests",
    // These change capabilities by request, and a legacy server is told them once.
    "input-required-result-capability-check",
    "server-stateless",
    // These need a task that asks a question, or a question and then a task. Only the extension
    // has those, and the tasks of a legacy upstream are the gateway's `background_tools`.
    "tasks-dispatch-and-envelope",
    "tasks-mrtr-composition",
    "tasks-mrtr-input",
    // This expects a refusal, and a background tool serves clients without the extension too.
    "tasks-required-task-error",
];

pub(super) fn run(rig: &Rig, only: &str, tally: &mut Tally) -> anyhow::Result<()> {
    for &(revision, upstream) in rig.pairs() {
        run_pair(rig, revision, Some(upstream), only, tally)?;
    }
    for revision in [LEGACY, MODERN] {
        run_pair(rig, revision, None, only, tally)?;
    }
    Ok(())
}

/// With no `upstream`, the gateway chooses the era, and a wrong choice fails the plain questions.
fn run_pair(
    rig: &Rig,
    revision: Revision,
    upstream: Option<Revision>,
    only: &str,
    tally: &mut Tally,
) -> anyhow::Result<()> {
    let mut scenarios = Scenarios::load(&rig.node, revision, "server")?;
    scenarios.retain(|name| name.contains(only));
    let is_modern_to_legacy = (revision, upstream) == (MODERN, Some(LEGACY));
    if is_modern_to_legacy {
        scenarios.retain(|name| !NEED_A_MODERN_UPSTREAM.contains(&name));
    }
    if scenarios == Scenarios::default() {
        return Ok(());
    }
    let era = upstream.map_or("unpinned", |upstream| upstream.era);
    let directory = rig
        .workspace
        .scratch(&format!("conformance/server-{}-to-{era}", revision.era))?;
    let fixture = Server::start(
        Command::new(&rig.peers)
            .arg("fixture")
            .args(upstream.is_none().then_some("--plain-questions")),
        &directory.join("fixture"),
    )?;
    let mut servers = json!({
        "fixture": { "url": fixture.url, "type": "http", "tool_name_prefix": false },
    });
    if let Some(upstream) = upstream {
        servers["fixture"]["protocol"] = upstream.era.into();
    }
    if is_modern_to_legacy {
        servers["fixture"]["background_tools"] =
            json!(["slow_compute", "failing_job", "protocol_error_job"]);
    }
    let gateway = match &rig.gateway {
        Some(program) => Some(Gateway::configure(program, &directory, servers)?.serve()?),
        None => None,
    };

    let results = directory.join("results");
    let run_suite = |selection: &[&str], log: &str| {
        let mut suite = rig.node.on_loopback("conformance");
        suite.args(["server", "--url", &gateway.as_ref().unwrap_or(&fixture).url]);
        suite.args(selection).arg("--output-dir").arg(&results);
        // The saved checks decide, since the exit status also covers scenarios that are left out.
        Process::spawn(&mut suite, &directory.join(log))?.wait(RUN_LIMIT)
    };
    if only.is_empty() {
        run_suite(&["--requirements", revision.date], "suite")?;
    } else {
        for name in scenarios.required.iter().chain(&scenarios.unscored) {
            let one = [
                "--scenario",
                name,
                "--spec-version",
                revision.date,
                "--force",
            ];
            run_suite(&one, name)?;
        }
    }

    let judge = |name: &str| {
        verdict::judge(&verdict::saved_results(
            &results,
            &format!("server-{name}"),
        )?)
    };
    let title = format!("as a server, {}, {era} upstream", revision.date);
    tally.group(&format!("{title}, required"), &scenarios.required, judge);
    tally.group(&format!("{title}, unscored"), &scenarios.unscored, judge);
    Ok(())
}
