//! Verdicts from the checks that the suite saves. They are stricter than its exit status: an
//! unscored scenario counts, and so does a warning.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) passed: usize,
    pub(super) failed: usize,
}

impl Tally {
    /// Judges each scenario, and prints the count and every miss.
    pub(super) fn group(
        &mut self,
        title: &str,
        scenarios: &[String],
        judge: impl Fn(&str) -> anyhow::Result<()>,
    ) {
        if scenarios.is_empty() {
            return;
        }
        let misses: Vec<_> = scenarios
            .iter()
            .filter_map(|name| Some((name, judge(name).err()?)))
            .collect();
        let passed = scenarios.len() - misses.len();
        println!("{title:<56} {passed:>2} of {}", scenarios.len());
        for (name, reason) in &misses {
            println!("    FAILED {name}: {reason:#}");
        }
        self.passed += passed;
        self.failed += misses.len();
    }
}

/// The directory in which the suite saved a scenario: its name, a dash and a timestamp.
pub(super) fn saved_results(results: &Path, name: &str) -> anyhow::Result<PathBuf> {
    const TIMESTAMP_LENGTH: usize = "-2026-01-01T00-00-00-000Z".len();
    let (group, name) = name.rsplit_once('/').unwrap_or(("", name));
    fs::read_dir(results.join(group))
        .context("the suite saved no results")?
        .flatten()
        .find(|entry| {
            let found = entry.file_name();
            found.len() == name.len() + TIMESTAMP_LENGTH
                && found.to_string_lossy().starts_with(&format!("{name}-"))
        })
        .map(|entry| entry.path())
        .context("the suite did not run it")
}

pub(super) fn judge(saved: &Path) -> anyhow::Result<()> {
    let checks = fs::read(saved.join("checks.json")).context("the suite saved no checks")?;
    judge_checks(&serde_json::from_slice::<Vec<Value>>(&checks)?)
}

fn judge_checks(checks: &[Value]) -> anyhow::Result<()> {
    let misses: Vec<_> = checks
        .iter()
        .filter(|check| {
            !matches!(
                check["status"].as_str(),
                Some("SUCCESS" | "INFO" | "SKIPPED")
            )
        })
        .map(|check| {
            let reason = check.get("errorMessage").unwrap_or(&check["description"]);
            format!("\n        {} {}: {reason}", check["status"], check["id"])
        })
        .collect();
    ensure!(misses.is_empty(), "{}", misses.concat());
    ensure!(
        checks.iter().any(|check| check["status"] != "SKIPPED"),
        "nothing was checked"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_warning_or_an_empty_run_is_a_miss() {
        let passes = |statuses: &[&str]| {
            let checks: Vec<_> = statuses
                .iter()
                .map(|status| json!({ "status": status }))
                .collect();
            judge_checks(&checks).is_ok()
        };
        assert!(passes(&["SUCCESS", "SKIPPED", "INFO"]));
        assert!(!passes(&["SUCCESS", "FAILURE"]));
        assert!(!passes(&["SUCCESS", "WARNING"]));
        assert!(!passes(&["SKIPPED"]));
        assert!(!passes(&[]));
    }
}
