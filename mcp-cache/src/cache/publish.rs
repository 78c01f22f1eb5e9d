//! Building the next catalog from what the followers have read.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use futures_util::future::OptionFuture;
use tokio::sync::{oneshot, watch};
use tokio::task::spawn_blocking;

use super::{CatalogCache, Followed, Member};
use crate::follower::Context;
use crate::{Catalog, Claims, ServerCatalog, catalog};

impl CatalogCache {
    /// Returns once the catalog is as new as the records, and as the base's. The build is off the
    /// runtime's threads, and one serves however much news arrived during the last.
    pub(super) async fn publish_news(&self) {
        let _turn = match self.base {
            Some(_) => self.family.overlay_builds.acquire().await,
            None => self.family.base_builds.acquire().await,
        };
        let Some(cache) = self.this.upgrade() else {
            return;
        };
        let _ = spawn_blocking(move || {
            let mut claims = cache.claims.lock();
            let current = cache.current();
            let under = current.shared.as_ref().unwrap_or(&current);
            let is_behind = |base: &Arc<Self>| !Arc::ptr_eq(under, &base.current());
            if cache.context.is_stale.load(SeqCst) || cache.base.as_ref().is_some_and(is_behind) {
                cache.publish_with(&mut claims);
            }
        })
        .await;
    }

    /// Builds and publishes a catalog on this thread.
    pub(super) fn publish(&self) {
        self.publish_with(&mut self.claims.lock());
    }

    fn publish_with(&self, claims: &mut Claims) {
        self.context.is_stale.store(false, SeqCst);
        match &self.base {
            Some(base) => self.publish_over(&base.current(), claims),
            None => self.publish_whole(claims),
        }
    }

    fn publish_whole(&self, claims: &mut Claims) {
        let state = self.family.state.lock();
        let read = |it: &Member| {
            (
                it.config.clone(),
                it.followed.follower.record.lock().clone(),
            )
        };
        let (servers, settings) = (
            state.members.iter().map(read).collect(),
            state.settings.clone(),
        );
        let generation = state.generation;
        drop(state);
        let (mut catalog, held) = catalog::build(servers, settings, claims, &self.family.pins);
        catalog.generation = generation;
        let before = self.current();
        catalog.inherit_index(&before);
        catalog.contested.keep(&before.contested, &held);
        self.log_new_warnings(&[&before], &catalog);
        self.keep_names(&catalog, held, claims);
        self.store(Arc::new(catalog));
    }

    fn publish_over(&self, shared: &Arc<Catalog>, claims: &mut Claims) {
        let read = |own: &Followed| {
            let usual = &shared.server(&own.follower.name)?.0;
            let record = own.follower.record.lock().clone();
            let is_usual = !record.is_pending()
                && !usual.record.is_pending()
                && record.has_the_entries_of(&usual.record);
            (!is_usual).then_some((usual.place, record))
        };
        let personal = Vec::from_iter(self.personal.iter().filter_map(read));
        // Most personal lists turn out to equal the shared ones, and then need no layer at all.
        if personal.is_empty() {
            return self.store(shared.clone());
        }
        let (catalog, held) = catalog::layer(shared, personal, claims, &self.family.pins);
        self.log_new_warnings(&[shared, &self.current()], &catalog);
        self.keep_names(&catalog, held, claims);
        self.store(Arc::new(catalog));
    }

    /// Makes the names that are `held` in `catalog` the `claims`, once a client may see them.
    fn keep_names(&self, catalog: &Catalog, held: Claims, claims: &mut Claims) {
        let is_complete = catalog.pending.is_empty() && !catalog.servers().is_empty();
        if self.names_are_fixed.fetch_or(is_complete, SeqCst) || is_complete {
            *claims = held;
        }
    }

    fn log_new_warnings(&self, known: &[&Catalog], after: &Catalog) {
        if self.family.is_silent.load(SeqCst) {
            return;
        }
        let servers = after.servers().iter();
        for server in servers.filter(|server| !server.warnings().is_empty()) {
            let known = known.iter().filter_map(|it| it.server(server.name()));
            let known: HashSet<_> = known.flat_map(ServerCatalog::warnings).collect();
            for warning in server.warnings().iter().filter(|it| !known.contains(it)) {
                tracing::warn!(server = server.name(), "{warning}");
            }
        }
    }

    fn store(&self, catalog: Arc<Catalog>) {
        self.current.store(catalog.clone());
        self.published.send_replace(catalog);
    }
}

/// Publishes whenever a follower or the `base` has news, until the cache is dropped.
pub(super) async fn keep_current(
    cache: oneshot::Receiver<Weak<CatalogCache>>,
    context: Arc<Context>,
    mut base: Option<watch::Receiver<Arc<Catalog>>>,
) {
    let cache = cache.await.unwrap_or_default();
    loop {
        tokio::select! {
            () = context.news.notified() => {}
            Some(Ok(())) = OptionFuture::from(base.as_mut().map(watch::Receiver::changed)) => {}
        }
        let Some(cache) = cache.upgrade() else { return };
        cache.publish_news().await;
    }
}
