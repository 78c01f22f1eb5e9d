//! Keeping a reload from cutting unfinished tasks off from their server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mcp_config::{Config, Endpoint, Server};
use mcp_tasks::TaskStore;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::upstream_id;
use crate::servers::{RunningServer, Snapshot};

/// Which upstreams have unfinished tasks, known without a wait.
#[derive(Default)]
pub(crate) struct BusyUpstreams {
    known: Mutex<Known>,
    /// Signalled after each look at the store.
    pub(crate) refreshed: Notify,
}

#[derive(Default)]
struct Known {
    in_store: HashSet<String>,
    /// The submits that the last look at the store may have missed. One in progress has a second
    /// owner.
    submits: HashMap<String, Arc<()>>,
}

impl BusyUpstreams {
    /// Counts `upstream` as busy until the value is dropped and the store has been read since.
    pub(crate) fn submitting(&self, upstream: &str) -> Arc<()> {
        let mut known = self.known.lock();
        known.submits.entry(upstream.into()).or_default().clone()
    }

    pub(super) async fn refresh(&self, store: &dyn TaskStore) {
        {
            let Known { in_store, submits } = &mut *self.known.lock();
            let ended = submits.extract_if(|_, submit| Arc::strong_count(submit) == 1);
            in_store.extend(ended.map(|(upstream, _)| upstream));
        }
        // The worker reports a store that is down, and meanwhile what was known stands.
        if let Ok(busy) = store.busy_upstreams().await {
            self.known.lock().in_store = busy.into_iter().collect();
        }
        self.refreshed.notify_one();
    }

    fn is_busy(&self, upstream: &str) -> bool {
        let known = self.known.lock();
        known.in_store.contains(upstream) || known.submits.contains_key(upstream)
    }
}

/// What of a config waits for tasks to finish.
#[derive(Clone, Default)]
pub(crate) struct Held {
    /// The config as it was given, if the one in use differs.
    wanted: Option<Arc<Config>>,
    /// The upstream that each of these servers is kept at.
    changed: HashMap<String, String>,
    /// Servers that no caller can reach any more, by upstream.
    pub(crate) removed: HashMap<String, Arc<RunningServer>>,
}

impl Held {
    pub(crate) fn warning(&self, server: &str) -> Option<String> {
        let what = if self.changed.contains_key(server) {
            "its new address or task bindings are held back until its unfinished tasks end"
        } else if self
            .removed
            .values()
            .any(|running| running.name() == server)
        {
            "it takes no calls, and runs on only until its unfinished tasks end"
        } else {
            return None;
        };
        Some(format!(
            "{what}; to give them up, POST /api/mcp/tasks/{{id}}/abandon"
        ))
    }

    pub(crate) fn wanted(&self) -> Option<Arc<Config>> {
        self.wanted.clone()
    }
}

impl BusyUpstreams {
    /// The config to run in place of `wanted`.
    pub(crate) fn hold_back(&self, before: &Snapshot, wanted: Arc<Config>) -> (Arc<Config>, Held) {
        let (mut config, mut held) = (wanted.clone(), Held::default());
        // With no worker the tasks would never end, and the held bindings would start more.
        if !wanted.settings.tasks.enabled {
            return (config, held);
        }
        let servers = before.by_upstream_id.iter();
        for (upstream, running) in servers.filter(|(id, _)| self.is_busy(id)) {
            let name = running.name();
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
                _ => drop(held.removed.insert(upstream.clone(), running.clone())),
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

    /// The config that waited for tasks, if some of those have ended.
    pub(crate) fn released(&self, held: &Held) -> Option<Arc<Config>> {
        let mut upstreams = held.changed.values().chain(held.removed.keys());
        held.wanted()
            .filter(|_| upstreams.any(|it| !self.is_busy(it)))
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
