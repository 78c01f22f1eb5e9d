use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcp_cache::{Catalog, CatalogCache, CatalogSource, Change, Claims, SourceError};
use mcp_config::{Server, Settings, Stdio};
use mcp_transport::wire::{Json, ListKind, Object, Outcome, Peer, Request, Version};
use parking_lot::Mutex;
use proptest::test_runner::{Config, RngSeed};
use tokio::sync::mpsc;
use tokio::time::sleep;

pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) struct Fake {
    pub(crate) server: Server,
    pub(crate) behaviour: Mutex<Behaviour>,
    sender: mpsc::UnboundedSender<Change>,
    changes: tokio::sync::Mutex<mpsc::UnboundedReceiver<Change>>,
}

#[derive(Default)]
pub(crate) struct Behaviour {
    pub(crate) lists: [Vec<String>; 4],
    pub(crate) delay: Duration,
    pub(crate) is_down: bool,
    pub(crate) fails_to_list: bool,
    pub(crate) ttl_ms: Option<u64>,
    pub(crate) announces_when_listed: bool,
    pub(crate) tool_reads: usize,
}

impl Fake {
    pub(crate) fn new(
        name: &str,
        tools: &[impl ToString],
        edit: impl FnOnce(&mut Server, &mut Behaviour),
    ) -> Arc<Self> {
        let (mut server, mut behaviour) =
            (Server::new(name, Stdio::default()), Behaviour::default());
        behaviour.lists[0] = tools.iter().map(ToString::to_string).collect();
        edit(&mut server, &mut behaviour);
        let (sender, changes) = mpsc::unbounded_channel();
        let (behaviour, changes) = (Mutex::new(behaviour), changes.into());
        Arc::new(Self {
            server,
            behaviour,
            sender,
            changes,
        })
    }

    pub(crate) fn report(&self, change: Change) {
        self.sender.send(change).unwrap();
    }

    pub(crate) fn set_tools(&self, tools: &[&str]) {
        self.behaviour.lock().lists[0] = tools.iter().map(ToString::to_string).collect();
    }

    pub(crate) fn reads(&self) -> usize {
        self.behaviour.lock().tool_reads
    }
}

#[async_trait]
impl CatalogSource for Fake {
    async fn describe(&self) -> Result<Peer, SourceError> {
        let capabilities = Object::new()
            .with("tools", Object::new())
            .with("resources", Object::new());
        if self.behaviour.lock().is_down {
            Err(SourceError::new("down"))
        } else {
            Ok(Peer::new(
                Version::MODERN,
                &Object::new().with("capabilities", capabilities),
            ))
        }
    }

    async fn page(&self, request: &Request) -> Result<Outcome, SourceError> {
        let kind = ListKind::read_by(request.method()).unwrap();
        let (page, delay) = {
            let mut behaviour = self.behaviour.lock();
            behaviour.tool_reads += usize::from(kind == ListKind::Tools);
            if behaviour.fails_to_list {
                return Err(SourceError::new("no list"));
            }
            if behaviour.announces_when_listed {
                self.report(Change::Stale(kind.into()));
            }
            let entry = |name: &String| {
                let entry = Object::new().with(kind.words().identity, name.as_str());
                entry.with("inputSchema", Object::new())
            };
            let entries: Json = behaviour.lists[kind as usize].iter().map(entry).collect();
            let page = Object::new().with(kind.words().entries, entries);
            (
                page.with("ttlMs", behaviour.ttl_ms.unwrap_or(u64::MAX)),
                behaviour.delay,
            )
        };
        sleep(delay).await;
        Ok(Ok(page))
    }

    async fn changed(&self) -> Change {
        self.changes.lock().await.recv().await.unwrap()
    }
}

pub(crate) fn follow(cache: &CatalogCache, fakes: &[Arc<Fake>], settings: &Settings) {
    let member = |fake: &Arc<Fake>| (fake.server.clone(), fake.clone() as Arc<dyn CatalogSource>);
    cache.reconcile(fakes.iter().map(member), settings);
}

pub(crate) fn cache_of(fakes: &[Arc<Fake>]) -> Arc<CatalogCache> {
    let cache = CatalogCache::new(Claims::default());
    follow(&cache, fakes, &Settings::default());
    cache
}

pub(crate) async fn listed(cache: &CatalogCache) -> Vec<String> {
    let catalog = cache.for_list(ListKind::Tools, None).await;
    let tools = catalog.merged().entries(ListKind::Tools);
    tools.map(|route| route.name().to_owned()).collect()
}

/// The catalog that `fakes` settle on, in a runtime of its own.
pub(crate) fn settled(fakes: &[Arc<Fake>], settings: &Settings, claims: Claims) -> Arc<Catalog> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let cache = CatalogCache::new(claims);
        follow(&cache, fakes, settings);
        cache.for_handshake(None, SECOND * 60).await
    })
}

pub(crate) fn seeded() -> Config {
    Config {
        cases: 256,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(2026),
        ..Config::default()
    }
}
