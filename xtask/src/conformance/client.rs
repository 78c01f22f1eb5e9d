//! The gateway as a client: driver, then gateway, then each scenario's server.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;

use super::scenarios::Scenarios;
use super::verdict::{self, Tally};
use super::{MODERN, Revision, Rig};
use crate::process::Process;

const SCENARIO_LIMIT: Duration = Duration::from_secs(90);

/// The skills extension, which is in no requirement file.
const SKILLS: [&str; 4] = [
    "sep-2640-client-no-prefetch",
    "sep-2640-client-verify-digest",
    "sep-2640-client-verify-size",
    "sep-2640-client-verify-frontmatter",
];

pub(super) fn run(rig: &Rig, only: &str, tally: &mut Tally) -> anyhow::Result<()> {
    for &(revision, host) in rig.pairs() {
        let directory = rig.workspace.scratch(&format!(
            "conformance/client-{}-to-{}",
            host.era, revision.era
        ))?;
        let mut scenarios = Scenarios::load(&rig.node, revision, "client")?;
        scenarios.retain(|name| name.contains(only));
        if rig.gateway.is_none() {
            // The driver's SDK refuses this server's result that has no `resultType`.
            scenarios.retain(|name| name != "sep-2322-client-request-state");
            // The driver leaves OAuth to the gateway.
            scenarios.retain(|name| !name.starts_with("auth/"));
        }
        // One at a time, because a scenario times how soon a stream is resumed.
        let judge = |name: &str| run_scenario(rig, name, revision, host, &directory.join(name));
        let title = format!("as a client, {}, {} host", revision.date, host.era);
        tally.group(&format!("{title}, required"), &scenarios.required, judge);
        tally.group(&format!("{title}, unscored"), &scenarios.unscored, judge);
        if revision == MODERN {
            let mut skills = SKILLS.map(String::from).to_vec();
            skills.retain(|name| name.contains(only));
            tally.group(&format!("{title}, skills"), &skills, judge);
        }
    }
    Ok(())
}

fn run_scenario(
    rig: &Rig,
    name: &str,
    revision: Revision,
    host: Revision,
    directory: &Path,
) -> anyhow::Result<()> {
    fs::create_dir_all(directory)?;
    let mut suite = rig.node.on_loopback("conformance");
    suite.args([
        "client",
        "--command",
        "node conformance-driver.mjs",
        "--scenario",
        name,
    ]);
    suite
        .args(["--spec-version", revision.date, "--output-dir"])
        .arg(directory);
    let is_extension = SKILLS.contains(&name) || name.starts_with("auth/client-credentials");
    suite.args(is_extension.then_some("--force"));
    suite
        .env("DRIVER_ERA", host.era)
        .env("DRIVER_DIRECTORY", directory);
    suite.env("DRIVER_GATEWAY", rig.gateway.clone().unwrap_or_default());
    let status = Process::spawn(&mut suite, &directory.join("suite"))?.wait(SCENARIO_LIMIT)?;

    let saved = verdict::saved_results(directory, name)?;
    // Some scenarios forgive a client that fails, but the driver's own assertions must hold too.
    let driver_finished = fs::read_to_string(saved.join("stdout.txt"))?.ends_with("finished\n");
    ensure!(
        driver_finished,
        "the driver failed; see {}",
        saved.join("stderr.txt").display()
    );
    verdict::judge(&saved)?;
    ensure!(status.success(), "the suite ended with {status}");
    Ok(())
}
