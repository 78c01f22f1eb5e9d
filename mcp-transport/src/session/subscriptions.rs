//! Change notifications: `resources/subscribe` in the legacy era, `subscriptions/listen` in the
//! modern one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use super::pending::Deadline;
use crate::backoff::Backoff;
use crate::wire::names::method;
use crate::wire::{Json, ListKind, ListKinds, Notification, Object, Request, RpcError};
use crate::{Call, Error, Subscription, UpdateSink};

/// A server that never acknowledges may still deliver, so we go on without.
const ACKNOWLEDGEMENT_WAIT: Duration = Duration::from_secs(2);

/// Who wants to hear of which resource on one connection.
#[derive(Default)]
pub(super) struct Watchers {
    sinks: Mutex<BTreeMap<(String, u64), UpdateSink>>,
    next_key: AtomicU64,
    /// Keeps a legacy unsubscribe from overtaking the subscribe that follows it.
    turn: tokio::sync::Mutex<()>,
    /// Counts changes to the set of URIs, and how many of them an open stream has caught up with.
    wanted: watch::Sender<u64>,
    granted: watch::Sender<u64>,
    /// The ids of the newest listen request, and of the newest that was acknowledged.
    listen_id: AtomicU64,
    acknowledged_id: watch::Sender<u64>,
}

impl Watchers {
    /// An update can name a resource below the one subscribed to.
    pub(super) fn deliver(&self, update: &Notification) {
        let updated = update.params.text("uri").unwrap_or_default();
        let is_within = |uri: &str| {
            let rest = updated.strip_prefix(uri);
            rest.is_some_and(|rest| {
                rest.is_empty() || uri.ends_with('/') || rest.starts_with(['/', '#', '?'])
            })
        };
        let sinks = self.sinks.lock();
        let interested = sinks.iter().filter(|((uri, _), _)| is_within(uri));
        interested.for_each(|(_, sink)| sink(update.clone()));
    }

    pub(super) fn acknowledge(&self, id: u64) {
        self.acknowledged_id
            .send_modify(|newest| *newest = id.max(*newest));
    }

    pub(super) fn is_listen(&self, id: u64) -> bool {
        self.listen_id.load(Ordering::Relaxed) == id
    }

    fn uris(&self) -> BTreeSet<String> {
        self.sinks
            .lock()
            .keys()
            .map(|(uri, _)| uri.clone())
            .collect()
    }

    fn is_watched(&self, uri: &str) -> bool {
        let all_keys = (uri.to_owned(), 0)..=(uri.to_owned(), u64::MAX);
        self.sinks.lock().range(all_keys).next().is_some()
    }

    async fn caught_up(&self) {
        let wanted = *self.wanted.borrow();
        let mut granted = self.granted.subscribe();
        let _ = timeout(ACKNOWLEDGEMENT_WAIT, granted.wait_for(|g| *g >= wanted)).await;
    }
}

/// Takes out the sink of a subscribe that was refused or abandoned before its turn ends. The next
/// subscriber would otherwise take the resource for watched, and not ask the server.
struct Attempt<'a>(&'a Watchers, Option<(String, u64)>);

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let Some(key) = &self.1 {
            self.0.sinks.lock().remove(key);
        }
    }
}

impl Session {
    pub(super) async fn subscribe(
        self: &Arc<Self>,
        uri: &str,
        sink: UpdateSink,
    ) -> Result<Result<Subscription, RpcError>, Error> {
        if !self.peer.has_flag("resources", "subscribe") {
            let problem = "This resource's server does not offer subscriptions";
            return Ok(Err(RpcError::invalid_params(problem)));
        }
        let watchers = &self.router().watchers;
        let _turn = watchers.turn.lock().await;
        let is_new = !watchers.is_watched(uri);
        let key = (
            uri.to_owned(),
            watchers.next_key.fetch_add(1, Ordering::Relaxed),
        );
        watchers.sinks.lock().insert(key.clone(), sink);
        let (subscription, dropped) = Subscription::new();
        self.router()
            .spawn(self.clone().unsubscribe_when(dropped, key.clone()));
        let mut attempt = Attempt(watchers, Some(key));

        if is_new && let Err(error) = self.change_upstream(method::SUBSCRIBE, uri).await? {
            return Ok(Err(error));
        }
        attempt.1 = None;
        Ok(Ok(subscription))
    }

    async fn unsubscribe_when(
        self: Arc<Self>,
        dropped: impl Future<Output = ()>,
        key: (String, u64),
    ) {
        dropped.await;
        let watchers = &self.router().watchers;
        let _turn = watchers.turn.lock().await;
        watchers.sinks.lock().remove(&key);
        if !watchers.is_watched(&key.0) {
            let _ = self.change_upstream(method::UNSUBSCRIBE, &key.0).await;
        }
    }

    async fn change_upstream(&self, method: &str, uri: &str) -> super::pending::Reply {
        if !self.peer.version.is_modern() {
            let params = Object::new().with("uri", uri);
            let outcome = self.ask(method, params, self.start_deadline()).await?;
            return Ok(self.channel.target().secrets.scrub(outcome));
        }
        let watchers = &self.router().watchers;
        watchers.wanted.send_modify(|count| *count += 1);
        if method == method::SUBSCRIBE {
            watchers.caught_up().await;
        }
        Ok(Ok(Object::new()))
    }

    /// Keeps one `subscriptions/listen` open for all that is wanted of a modern server.
    pub(super) async fn listen(self: &Arc<Self>) {
        let watchers = &self.router().watchers;
        watchers.wanted.send_modify(|count| *count += 1);
        self.router().spawn(self.clone().keep_listening());
        watchers.caught_up().await;
    }

    async fn keep_listening(self: Arc<Self>) {
        let watchers = &self.router().watchers;
        let mut wanted = watchers.wanted.subscribe();
        let mut backoff = Backoff::default();
        let (mut _previous, mut has_gap) = (None, false);
        loop {
            let generation = *wanted.borrow_and_update();
            let started = Instant::now();
            let mut acknowledged = watchers.acknowledged_id.subscribe();
            let mut stream = AbortOnDropHandle::new(tokio::spawn(self.clone().listen_once()));
            let is_open = self.listen_filter().is_empty()
                || tokio::select! {
                    _ = timeout(ACKNOWLEDGEMENT_WAIT, acknowledged.changed()) => true,
                    _ = &mut stream => false,
                };
            // The old stream closes only now, so that no update falls between the two.
            _previous = None;
            watchers.granted.send_replace(generation);

            if is_open {
                if std::mem::take(&mut has_gap) {
                    // Nothing replays what we missed.
                    self.channel.target().lists_changed(ListKinds::ALL);
                }
                tokio::select! {
                    _ = wanted.changed() => {
                        _previous = Some(stream);
                        continue;
                    }
                    _ = &mut stream => {}
                }
            }
            backoff.reset_if_stable(started.elapsed());
            let _ = timeout(backoff.next_delay(), wanted.changed()).await;
            has_gap |= is_open;
        }
    }

    /// Returns when the stream ends. With nothing to listen for, it never does.
    async fn listen_once(self: Arc<Self>) {
        let filter = self.listen_filter();
        if filter.is_empty() {
            return std::future::pending().await;
        }
        let request = Request::new(method::LISTEN, Object::new().with("notifications", filter));
        if let Ok(exchange) = self.channel.begin(Call::new(&request), self.peer.version) {
            let watchers = &self.router().watchers;
            watchers.listen_id.store(exchange.id(), Ordering::Relaxed);
            let _ = exchange.run(Deadline::Unlimited).await;
        }
    }

    fn listen_filter(&self) -> Object {
        let mut filter = Object::new();
        for words in ListKind::ALL.iter().map(|kind| kind.words()) {
            if self.peer.has_flag(words.capability, "listChanged") {
                filter.set(words.filter, true);
            }
        }
        let uris = self.router().watchers.uris();
        if !uris.is_empty() {
            let uris: Json = uris.iter().map(String::as_str).collect();
            filter.set("resourceSubscriptions", uris);
        }
        filter
    }
}
