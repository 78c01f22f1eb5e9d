//! Resource subscriptions, which outlive a reload that restarts their server.

use std::sync::Arc;
use std::time::Duration;

use mcp_transport::wire::{Notification, RpcError};
use mcp_transport::{Subscription, UpdateSink, Upstream};

use super::origin::no_such_server;
use super::resources::resolve_uri;
use super::{Gateway, Origin, failure};

const RENEWAL_RETRY: Duration = Duration::from_secs(5);

/// All that is needed to subscribe again.
struct Interest {
    gateway: Gateway,
    origin: Origin,
    server: String,
    own_uri: String,
    sink: UpdateSink,
}

impl Gateway {
    /// Sends updates of `uri` to `sink`, spelt as the client spelt it, until the result is dropped.
    pub(crate) async fn subscribe(
        &self,
        origin: &Origin,
        uri: &str,
        sink: impl Fn(Notification) + Send + Sync + 'static,
    ) -> Result<Subscription, RpcError> {
        let catalog = self.catalog_for_uris(origin).await;
        let (server, own_uri) = resolve_uri(origin, &catalog, uri)?;
        let (server, own_uri) = (server.name().to_owned(), own_uri.to_owned());

        let mut origin = origin.clone();
        origin.client.channel = None;
        let (cache, reader) = (self.cache(&origin), origin.clone());
        let (name, subscribed, asked) = (server.clone(), own_uri.clone(), uri.to_owned());
        let sink = Arc::new(move |mut update: Notification| {
            let updated = update.params.text("uri").unwrap_or_default().into_owned();
            if !reader.may_read(&name, &updated) {
                return;
            }
            let catalog = cache.current();
            let shown = match catalog.server(&name) {
                _ if updated == subscribed => asked.as_str().into(),
                Some(server) if reader.server.is_none() => catalog.expose_uri(server, &updated),
                _ => updated.as_str().into(),
            };
            update.params.set("uri", &*shown);
            sink(update);
        });

        let gateway = self.clone();
        let interest = Interest {
            gateway,
            origin,
            server,
            own_uri,
            sink,
        };
        let held = interest.open().await?;
        let (subscription, dropped) = Subscription::new();
        self.spawn(async move {
            tokio::select! {
                () = interest.renew(held) => {}
                () = dropped => {}
            }
        });
        Ok(subscription)
    }
}

impl Interest {
    async fn open(&self) -> Result<(Arc<Upstream>, Subscription), RpcError> {
        let source = self
            .gateway
            .source(&self.server)
            .ok_or_else(|| no_such_server(&self.server))?;
        let failed = |error| failure::rpc_error(&error, &self.server);
        let partition = self
            .gateway
            .partition(&self.origin, &source)
            .map_err(failed)?;
        let subscribing =
            source
                .upstream
                .subscribe(partition, self.own_uri.clone(), self.sink.clone());
        Ok((source.upstream.clone(), subscribing.await.map_err(failed)??))
    }

    async fn renew(&self, mut held: (Arc<Upstream>, Subscription)) {
        loop {
            held.0.retired().await;
            held = loop {
                match self.open().await {
                    Ok(held) => break held,
                    Err(_) => tokio::time::sleep(RENEWAL_RETRY).await,
                }
            };
        }
    }
}
