//! Which servers' MCP Apps each client has lately shown. A view's call does not say whose view it is.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use mcp_auth::Caller;
use tokio::time::Instant;

use crate::Origin;

/// A view that has made no call for this long is taken to be closed.
const LIFETIME: Duration = Duration::from_secs(60 * 60);
/// Past this many, a user's client that has been quiet longest is forgotten.
const MAX_CLIENTS_PER_USER: usize = 256;

/// What shows that a client has an app open, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Evidence {
    /// It has read the view, which a host may do ahead of need.
    Read,
    /// It has called a tool that has the view, or has read the view after it drew another.
    Called,
}

/// A thread, and the session in it.
type ClientKey = (Caller, Option<Arc<str>>);
type Apps = HashMap<(String, Evidence), Instant>;

#[derive(Default)]
pub(crate) struct OpenApps(DashMap<Box<str>, HashMap<ClientKey, Apps>>);

impl OpenApps {
    pub(crate) fn note(&self, origin: &Origin, server: &str, evidence: Evidence) {
        let mut clients = self.0.entry(origin.caller.user().into()).or_default();
        let apps = clients.entry(key(origin)).or_default();
        apps.insert((server.into(), evidence), Instant::now());
        if clients.len() > MAX_CLIENTS_PER_USER {
            let quietest = clients.iter().min_by_key(|(_, apps)| apps.values().max());
            let quietest = quietest.map(|(key, _)| key.clone());
            quietest.and_then(|key| clients.remove(&key));
        }
    }

    /// Notes that a view of `server` has been read. A host reads ahead only before it draws any, so
    /// a later read is of a view that it restores.
    pub(crate) fn note_read(&self, origin: &Origin, server: &str) {
        let has_drawn = |apps: &Apps| {
            let mut fresh = apps.iter().filter(|(_, noted)| noted.elapsed() < LIFETIME);
            fresh.any(|((_, evidence), _)| *evidence == Evidence::Called)
        };
        let clients = self.0.get(origin.caller.user());
        if clients.is_some_and(|it| it.get(&key(origin)).is_some_and(has_drawn)) {
            self.note(origin, server, Evidence::Called);
        }
        self.note(origin, server, Evidence::Read);
    }

    /// Whether there is `evidence` that the client of `origin` shows an app of `server`.
    pub(crate) fn has(&self, origin: &Origin, server: &str, evidence: Evidence) -> bool {
        let noted = || {
            let clients = self.0.get(origin.caller.user())?;
            clients
                .get(&key(origin))?
                .get(&(server.into(), evidence))
                .copied()
        };
        noted().is_some_and(|noted| noted.elapsed() < LIFETIME)
    }

    /// Forgets what has run out.
    pub(super) fn prune(&self) {
        self.0.retain(|_, clients| {
            clients.retain(|_, apps| apps.values().any(|noted| noted.elapsed() < LIFETIME));
            !clients.is_empty()
        });
    }
}

fn key(origin: &Origin) -> ClientKey {
    (origin.caller.clone(), origin.session.clone())
}
