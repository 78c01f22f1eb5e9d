//! The search index of a catalog: built once, off the request threads, and handed on to the next
//! catalog if that has the same tools.

use std::sync::Arc;

use mcp_transport::wire::ListKind;
use tokio::sync::{OnceCell, watch};
use tokio::task::spawn_blocking;

use super::routes::Routes;
use super::{Catalog, Route};
use crate::search::{Document, Found, SearchError, SearchIndex};

pub(super) type IndexCell = Arc<OnceCell<Result<Arc<SearchIndex>, SearchError>>>;

impl Catalog {
    /// Answers a [query](SearchIndex::search) from the listed tools of the merged view that `admits`.
    /// Waits for the index if it is not built yet.
    pub async fn search(
        self: &Arc<Self>,
        query: &str,
        admits: impl Fn(&Self, &Route) -> bool + Send + 'static,
    ) -> Result<Found<&Route>, SearchError> {
        let (index, catalog, query) = (self.index().await?, self.clone(), query.to_owned());
        let found = spawn_blocking(move || {
            index.search(&query, |place| {
                let route = catalog.tools().at(place);
                route.is_some_and(|route| route.is_listed && admits(&catalog, route))
            })
        });
        let found = found.await.map_err(|_| SearchError::Interrupted)??;
        Ok(found.filter_map(|place| self.tools().at(place)))
    }

    /// Every tool, even one that is not listed, so that a server's outage needs no new index.
    fn tools(&self) -> &Arc<Routes> {
        self.merged.routes(ListKind::Tools)
    }

    /// A personal catalog indexes only its own tools, over the shared index.
    async fn index(self: &Arc<Self>) -> Result<Arc<SearchIndex>, SearchError> {
        let Some(shared) = &self.shared else {
            return self.index_over(None).await;
        };
        let shared_index = shared.index_over(None).await?;
        if Arc::ptr_eq(shared.tools(), self.tools()) {
            return Ok(shared_index);
        }
        self.index_over(Some(shared_index)).await
    }

    async fn index_over(
        self: &Arc<Self>,
        shared: Option<Arc<SearchIndex>>,
    ) -> Result<Arc<SearchIndex>, SearchError> {
        let (cell, catalog) = (&self.index, self.clone());
        let build = move || {
            let documents = catalog.tools().own().iter().map(|route| {
                let server = catalog.server_of(route).config();
                let document = Document::from_definition(route.name(), route.definition())
                    .with_server(&server.name);
                match server.hint_for(route.own_name()) {
                    Some(hint) => document.with_keywords(&hint.keywords, hint.priority),
                    None => document,
                }
            });
            SearchIndex::build_over(shared, documents).map(Arc::new)
        };
        let built = cell.get_or_try_init(|| spawn_blocking(build)).await;
        built.map_err(|_| SearchError::Interrupted)?.clone()
    }

    pub(crate) fn inherit_index(&mut self, earlier: &Self) {
        fn sources(catalog: &Catalog) -> impl Iterator<Item = impl PartialEq> {
            catalog.tools().own().iter().map(|route| {
                let server = catalog.server_of(route).config();
                let hint = server.hint_for(route.own_name());
                (route.name(), route.item.fingerprint, &server.name, hint)
            })
        }
        if sources(self).eq(sources(earlier)) {
            self.index = earlier.index.clone();
        }
    }
}

/// Builds the index of the latest catalog before anyone asks, while tool search is on.
pub(crate) async fn keep_indexed(mut catalogs: watch::Receiver<Arc<Catalog>>) {
    while catalogs.changed().await.is_ok() {
        let catalog = catalogs.borrow_and_update().clone();
        if catalog.settings.tool_search.enabled
            && let Err(error) = catalog.index().await
        {
            tracing::error!("tool search will fail: {error}");
        }
    }
}
