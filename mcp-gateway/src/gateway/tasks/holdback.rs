//! Keeping a reload from cutting unfinished tasks off from their server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mcp_config::{Config, Endpoint, Server};
use mcp_tasks::TaskStore;
use parking_lot::Mutex;

use super::upstream_id;
use crate::gateway::source::Source;
use crate::gateway::{Gateway, Roster};

/// Which upstreams have unfinished tasks, known without a wait.
#[derive(Default)]
pub(super) struct Activity(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    in_store: HashSet<String>,
    /// The submits that the last look at the store may have missed. One in progress has a second
    /// owner.
    submits: HashMap<String, Arc<()>>,
}

impl Activity {
    /// Counts `upstream` as busy until the value is dropped and the store has been read since.
    pub(super) fn submitting(&self, upstream: &str) -> Arc<()> {
        let mut known = self.0.lock();
        known.submits.entry(upstream.into()).or_default().clone()
    }

    pub(super) async fn refresh(&self, store: &dyn TaskStore) {
        {
            let Known { in_store, submits } = &mut *self.0.lock();
            let ended = submits.extract_if(|_, submit| Arc::strong_count(submit) == 1);
            in_store.extend(ended.map(|(upstream, _)| upstream));
        }
        // The worker reports a store that is down, and meanwhile what was known stands.
        if let Ok(busy) = store.busy_upstreams().await {
            self.0.lock().in_store = busy.into_iter().collect();
        }
    }

    fn is_busy(&self, upstream: &str) -> bool {
        let known = self.0.lock();
        known.in_store.contains(upstream) || known.submits.contains_key(upstream)
    }
}

/// What of a config waits for tasks to finish.
#[derive(Clone, Default)]
pub(in crate::gateway) struct Held {
    /// The config as it was given, if the one in use differs.
    wanted: Option<Arc<Config>>,
    /// The upstream that each of these servers is kept at.
    changed: HashMap<String, String>,
    /// Servers that no caller can reach any more, by upstream.
    pub(in crate::gateway) removed: HashMap<String, Arc<Source>>,
}

impl Held {
    pub(in crate::gateway) fn warning(&self, server: &str) -> Option<String> {
        let what = if self.changed.contains_key(server) {
            "its new address or task bindings are held back until its unfinished tasks end"
        } else if self.removed.values().any(|source| source.name() == server) {
            "it takes no calls, and runs on only until its unfinished tasks end"
        } else {
            return None;
        };
        Some(format!(
            "{what}; to give them up, POST /api/mcp/tasks/{{id}}/abandon"
        ))
    }

    pub(in crate::gateway) fn wanted(&self) -> Option<Arc<Config>> {
        self.wanted.clone()
    }
}

impl Gateway {
    /// The config to run in place of `wanted`.
    pub(in crate::gateway) fn hold_back(
        &self,
        before: &Roster,
        wanted: Arc<Config>,
    ) -> (Arc<Config>, Held) {
        let (mut config, mut held) = (wanted.clone(), Held::default());
        // With no worker the tasks would never end, and the held bindings would start more.
        if !wanted.settings.tasks.enabled {
            return (config, held);
        }
        let sources = before.task_sources.iter();
        for (upstream, source) in sources.filter(|(id, _)| self.0.tasks.activity.is_busy(id)) {
            let name = source.name();
            let named = |server: &&Server| server.name == name;
            let old = before.config.servers().find(named);
            let old = old.filter(|old| upstream_id(old) == *upstream);
            match (old, wanted.servers().find(named)) {
                (Some(old), Some(new))
                    if upstream_id(new) != *upstream || !binds_alike(old, new) =>
                {
                    let entries = Arc::make_mut(&mut config).entries.iter_mut();
                    let mut servers = entries.filter_map(|entry| entry.server.as_mut());
                    if let Some(new) = servers.find(|s| s.name == name) {
                        keep_reachable(old, new);
                    }
                    held.changed.insert(name.into(), upstream.clone());
                }
                (_, Some(new)) if upstream_id(new) == *upstream => continue,
                // Switching a server off must take effect at once.
                _ => drop(held.removed.insert(upstream.clone(), source.clone())),
            }
            if let Some(warning) = held
                .warning(name)
                .filter(|_| before.held.warning(name).is_none())
            {
                tracing::warn!(server = name, "{warning}");
            }
            held.wanted = Some(wanted.clone());
        }
        (config, held)
    }

    pub(super) fn apply_what_was_held(&self) {
        let _turn = self.0.applying.lock();
        let held = &self.roster().held;
        let mut upstreams = held.changed.values().chain(held.removed.keys());
        if upstreams.any(|upstream| !self.0.tasks.activity.is_busy(upstream))
            && let Some(wanted) = held.wanted()
        {
            tracing::info!("applying a config change that waited for tasks to end");
            self.reconcile(wanted, None);
        }
    }
}

fn binds_alike(old: &Server, new: &Server) -> bool {
    // Isolation decides which process a poll goes to.
    (&old.task_toolsets, &old.background_tools, old.isolation)
        == (&new.task_toolsets, &new.background_tools, new.isolation)
}

/// Gives `new` the address and bindings of `old`. Its credentials stay, unless they were written for
/// another host or program.
fn keep_reachable(old: &Server, new: &mut Server) {
    new.task_toolsets.clone_from(&old.task_toolsets);
    new.background_tools.clone_from(&old.background_tools);
    new.isolation = old.isolation;
    let origin = |url: &mcp_config::Secret| url::Url::parse(url.expose()).ok().map(|u| u.origin());
    match (&old.endpoint, &mut new.endpoint) {
        (Endpoint::Remote(old), Endpoint::Remote(new)) if origin(&old.url) == origin(&new.url) => {
            (new.url, new.transport) = (old.url.clone(), old.transport);
        }
        (Endpoint::Stdio(old), Endpoint::Stdio(new))
            if (&old.command, &old.args) == (&new.command, &new.args) =>
        {
            new.cwd.clone_from(&old.cwd);
        }
        (old, new) => *new = old.clone(),
    }
}
