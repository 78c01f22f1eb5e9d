//! Resource subscriptions, which outlive a reload that restarts their server.

use std::sync::Arc;
use std::time::Duration;

use mcp_transport::wire::Notification;
use mcp_transport::{Subscription, UpdateSink, Upstream};

use super::{Context, Pipeline, resources};
use crate::{Failure, Origin};

const RENEWAL_RETRY: Duration = Duration::from_secs(5);

/// All that is needed to subscribe again.
struct Subscriber {
    pipeline: Arc<Pipeline>,
    origin: Origin,
    server: String,
    own_uri: String,
    sink: UpdateSink,
}

/// Sends updates of `uri` to `sink`, spelt as the client spelt it, until the result is dropped.
pub(crate) async fn subscribe(
    context: &Context,
    uri: &str,
    sink: impl Fn(Notification) + Send + Sync + 'static,
) -> Result<Subscription, Failure> {
    let mut context = context.detached();
    context.origin.client.channel = None;
    let catalog = resources::catalog_for_uris(&context).await;
    let (server, own_uri) = resources::resolve_uri(&mut context, &catalog, uri)?;
    let (server, own_uri) = (server.name().to_owned(), own_uri.into_owned());

    let (cache, reader) = (context.catalog_cache(), context.origin.clone());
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

    let subscriber = Subscriber {
        pipeline: context.pipeline.clone(),
        origin: context.origin.clone(),
        server,
        own_uri,
        sink,
    };
    let held = subscriber.open().await?;
    let (subscription, dropped) = Subscription::new();
    context.pipeline.shutdown.spawn(async move {
        tokio::select! {
            () = subscriber.renew(held) => {}
            () = dropped => {}
        }
    });
    Ok(subscription)
}

/// [`subscribe`] for a client that has been told that it is subscribed, so it is tried until it works.
pub(crate) fn eventually(
    pipeline: &Arc<Pipeline>,
    origin: Origin,
    uri: String,
    sink: impl Fn(Notification) + Clone + Send + Sync + 'static,
) -> Subscription {
    let ((subscription, dropped), stages) = (Subscription::new(), pipeline.clone());
    let attempts = async move {
        let _held = loop {
            let context = Context::new(&stages, origin.clone());
            match subscribe(&context, &uri, sink.clone()).await {
                Ok(held) => break held,
                Err(_) => tokio::time::sleep(RENEWAL_RETRY).await,
            }
        };
        std::future::pending().await
    };
    pipeline.shutdown.spawn(async move {
        tokio::select! {
            () = attempts => {}
            () = dropped => {}
        }
    });
    subscription
}

impl Subscriber {
    /// Subscribes on the server as it now runs.
    async fn open(&self) -> Result<(Arc<Upstream>, Subscription), Failure> {
        let context = Context::new(&self.pipeline, self.origin.clone());
        let server = context.server(&self.server)?;
        let failed = |error| Failure::upstream(&self.server, error);
        let partition = context.partition(server).map_err(failed)?;
        let (uri, sink) = (self.own_uri.clone(), self.sink.clone());
        let answer = server.upstream.subscribe(partition, uri, sink).await;
        let subscription = answer.map_err(failed)?.map_err(Failure::of_server)?;
        Ok((server.upstream.clone(), subscription))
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
