//! What is done to the config file. Each edit is seen to be applied or refused before the next.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use testkit::{Gateway, Method, Setup, eventually};
use tokio_util::sync::CancellationToken;

use crate::fleet::Fleet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Edit {
    /// Restarts nothing.
    Describe,
    /// Drains and restarts one server.
    Change,
    Disable,
    Remove,
    BreakEntry,
    Truncate,
    Delete,
}

/// Deals shuffled rounds of every edit until the round in which `done` is cancelled.
pub(crate) async fn inflict(
    fleet: &Fleet,
    gateway: &Gateway,
    mut random: Rng,
    done: &CancellationToken,
) -> anyhow::Result<BTreeMap<Edit, usize>> {
    use Edit::*;
    let (mut counts, mut revision) = (BTreeMap::new(), 0);
    let mut good = fleet.setup.clone();
    let mut entries = BTreeMap::new();
    let path = good.config_path();
    while !done.is_cancelled() {
        let mut round = [
            Describe, Change, Change, Disable, Remove, BreakEntry, Truncate, Delete,
        ];
        random.shuffle(&mut round);
        for edit in round {
            tokio::time::sleep(Duration::from_millis(random.u64(..500))).await;
            revision += 1;
            let server = fleet.pick(&mut random, |_| true);
            let name = server.mock.name();
            let entry = entries.entry(name).or_insert_with(|| server.entry.clone());
            match edit {
                Describe => entry["description"] = format!("edit {revision}").into(),
                Change => entry["connect_timeout"] = (10 + revision).into(),
                _ => {}
            }
            good = good.entry(name, entry.clone());
            let with = |key: &str, value: Value| {
                let mut entry = entry.clone();
                entry[key] = value;
                good.clone().entry(name, entry)
            };
            match edit {
                Describe | Change => {}
                Disable => apply(&with("enabled", false.into()), gateway).await,
                Remove => apply(&good.clone().without(name), gateway).await,
                BreakEntry => apply(&with("isolation", "wrong".into()), gateway).await,
                Truncate => {
                    let text = fs::read(&path)?;
                    fs::write(&path, &text[..text.len() / 2])?;
                    overview(gateway, |it| it["config_error"].is_string()).await;
                }
                Delete => {
                    fs::remove_file(&path)?;
                    overview(gateway, |it| it["config_error"].is_string()).await;
                }
            }
            *counts.entry(edit).or_default() += usize::from(!done.is_cancelled());
            apply(&good, gateway).await;
        }
    }
    Ok(counts)
}

/// Writes a usable config, and waits until the gateway runs it.
pub(crate) async fn apply(setup: &Setup, gateway: &Gateway) {
    // A disabled entry starts nothing, and shows in the status which file is in use.
    let marker = format!("marker-{}", fastrand::u64(..));
    let entry = json!({"command": "true", "enabled": false});
    setup.clone().entry(&marker, entry).write_config();
    let is_applied =
        |it: &Value| it["servers"][&marker].is_object() && it["config_error"].is_null();
    overview(gateway, is_applied).await;
}

async fn overview(gateway: &Gateway, wanted: impl Fn(&Value) -> bool) {
    let seen = || async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let response = gateway.admin(Method::GET, "/api/mcp/servers").send().await;
        let overview: Value = response.ok()?.json().await.ok()?;
        wanted(&overview).then_some(())
    };
    eventually("the gateway to notice an edit", seen).await;
}
