//! Messages that wait for a client to read them. Writing never blocks, so a slow client holds up
//! nobody; past a bound it loses notifications, and never a request or a response.

use std::collections::VecDeque;
use std::pin::pin;

use mcp_transport::wire::{Message, Notification};
use parking_lot::Mutex;
use tokio::sync::Notify;

const MAX_NOTIFICATIONS: usize = 4096;
const MAX_NOTIFICATION_BYTES: usize = 4 * 1024 * 1024;

#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    /// How many have been read.
    popped: usize,
    /// For each batch among them, `popped` once its first is read, and how many follow that.
    batches: VecDeque<(usize, usize)>,
    bytes: usize,
    notifications: usize,
    notification_bytes: usize,
    is_closed: bool,
}

impl Queue {
    fn has_room(&self) -> bool {
        self.notifications < MAX_NOTIFICATIONS && self.notification_bytes < MAX_NOTIFICATION_BYTES
    }

    fn holds(&self, notification: &Notification) -> bool {
        self.messages
            .iter()
            .any(|queued| matches!(queued, Message::Notification(n) if n == notification))
    }

    fn pop(&mut self) -> Option<Message> {
        let message = self.messages.pop_front()?;
        self.popped = self.popped.wrapping_add(1);
        self.bytes -= message.size();
        if matches!(message, Message::Notification(_)) {
            self.notifications -= 1;
            self.notification_bytes -= message.size();
        }
        Some(message)
    }
}

impl Outbox {
    /// Queues a message that must arrive. False if nobody will read it.
    pub(super) fn push(&self, message: Message) -> bool {
        self.push_if(message, |_| true)
    }

    /// Queues responses that are to be written together.
    pub(super) fn push_batch(&self, batch: Vec<Message>) {
        let mut queue = self.queue.lock();
        if queue.is_closed || batch.is_empty() {
            return;
        }
        let first = queue.popped.wrapping_add(queue.messages.len() + 1);
        queue.batches.push_back((first, batch.len() - 1));
        queue.bytes += batch.iter().map(Message::size).sum::<usize>();
        queue.messages.extend(batch);
        drop(queue);
        self.changed.notify_waiters();
    }

    /// If the message that was just read begins a batch, the others in it.
    pub(super) fn rest_of_batch(&self) -> Option<Vec<Message>> {
        let mut queue = self.queue.lock();
        let popped = queue.popped;
        let (_, others) = queue.batches.pop_front_if(|(first, _)| *first == popped)?;
        let rest = (0..others).filter_map(|_| queue.pop()).collect();
        drop(queue);
        self.changed.notify_waiters();
        Some(rest)
    }

    /// Queues a notification, unless the client is too far behind.
    pub(super) fn offer(&self, notification: Notification) {
        self.push_if(Message::Notification(notification), Queue::has_room);
    }

    /// Like [`Outbox::offer`], for news that is no newer for being said twice.
    pub(super) fn offer_once(&self, news: Notification) {
        let message = Message::Notification(news.clone());
        self.push_if(message, |queue| queue.has_room() && !queue.holds(&news));
    }

    /// For news of which there are only a few kinds, so that it need never be lost.
    pub(super) fn push_once(&self, news: Notification) {
        self.push_if(Message::Notification(news.clone()), |queue| {
            !queue.holds(&news)
        });
    }

    fn push_if(&self, message: Message, admits: impl FnOnce(&Queue) -> bool) -> bool {
        let mut queue = self.queue.lock();
        if queue.is_closed || !admits(&queue) {
            return false;
        }
        queue.bytes += message.size();
        if matches!(message, Message::Notification(_)) {
            queue.notifications += 1;
            queue.notification_bytes += message.size();
        }
        queue.messages.push_back(message);
        drop(queue);
        self.changed.notify_waiters();
        true
    }

    /// Takes no more. What is queued can still be read.
    pub(super) fn close(&self) {
        self.queue.lock().is_closed = true;
        self.changed.notify_waiters();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.lock().messages.is_empty()
    }

    /// The next message, or `None` once the outbox is closed and empty. Safe to cancel.
    pub(super) async fn next(&self) -> Option<Message> {
        let message = self
            .when(|queue| queue.pop().map(Some).or(queue.is_closed.then_some(None)))
            .await;
        self.changed.notify_waiters();
        message
    }

    /// Waits until there is something to read.
    pub(super) async fn filled(&self) {
        self.when(|queue| (!queue.messages.is_empty()).then_some(()))
            .await;
    }

    /// Waits until it is closed.
    pub(super) async fn abandoned(&self) {
        self.when(|queue| queue.is_closed.then_some(())).await;
    }

    /// Waits until at most `bytes` are queued.
    pub(super) async fn drained_to(&self, bytes: usize) {
        self.when(|queue| (queue.bytes <= bytes || queue.is_closed).then_some(()))
            .await;
    }

    async fn when<T>(&self, mut check: impl FnMut(&mut Queue) -> Option<T>) -> T {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            if let Some(found) = check(&mut self.queue.lock()) {
                return found;
            }
            changed.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use mcp_transport::wire::Object;

    use super::*;

    fn note(text: &str) -> Notification {
        Notification::new("notifications/message", Object::new().with("data", text))
    }

    #[tokio::test]
    async fn a_reader_that_falls_behind_loses_notifications_but_not_its_response() {
        for (size, most) in [(1, MAX_NOTIFICATIONS), (1024 * 1024, 4)] {
            let (outbox, note) = (Outbox::default(), note(&"x".repeat(size)));
            (0..2 * most).for_each(|_| outbox.offer(note.clone()));
            let response = Message::Response(1.into(), Ok(Object::new()));
            assert!(outbox.push(response.clone()));
            outbox.close();

            let mut read = Vec::new();
            while let Some(message) = outbox.next().await {
                read.push(message);
            }
            assert_eq!((read.len(), read.last()), (most + 1, Some(&response)));
        }
    }

    #[tokio::test]
    async fn a_batch_is_counted_and_keeps_its_place() {
        use futures_util::FutureExt;

        let outbox = Outbox::default();
        let response = |id: u64| Message::Response(id.into(), Ok(Object::new()));
        outbox.offer(note("progress"));
        outbox.push_batch(vec![response(1), response(2)]);
        outbox.push_batch(vec![response(3)]);
        assert!(outbox.next().await.is_some() && outbox.rest_of_batch().is_none());
        assert!(outbox.drained_to(0).now_or_never().is_none());
        for (first, rest) in [(1, vec![response(2)]), (3, vec![])] {
            assert_eq!(outbox.next().await, Some(response(first)));
            assert_eq!(outbox.rest_of_batch(), Some(rest));
        }
        assert!(outbox.drained_to(0).now_or_never().is_some());
    }

    #[tokio::test]
    async fn news_that_is_still_queued_is_not_queued_again() {
        let outbox = Outbox::default();
        (0..50).for_each(|_| outbox.offer_once(note("changed")));
        assert!(outbox.next().await.is_some() && outbox.is_empty());
        outbox.offer_once(note("changed"));
        assert!(!outbox.is_empty());
    }
}
