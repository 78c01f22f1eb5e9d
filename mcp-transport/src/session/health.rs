//! Noticing a server that has hung or gone while nobody was calling it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;

use super::Session;
use super::pending::Deadline;
use crate::wire::names::method;
use crate::wire::{ListKind, Object};
use crate::{Error, ErrorKind};

const LONGEST_WAIT: Duration = Duration::from_secs(30);

impl Session {
    /// Ends the connection when the server answers neither a ping nor a list that it declares. One
    /// that merely ignores pings, or is busy with a call, is left alone.
    pub(super) async fn check_health(self: Arc<Self>) {
        let interval = self.channel.target().server.keepalive_interval;
        let deadline = Deadline::Fixed(interval.min(LONGEST_WAIT), "keepalive_interval");
        let ping = self.ping_method();
        let mut lists = ListKind::ALL.iter().map(|kind| kind.words());
        let list = lists.find(|words| self.peer.has(words.capability));
        let heard = || self.router().messages_received.load(Ordering::Relaxed);

        'checks: loop {
            let heard_before = heard();
            sleep(interval).await;
            for method in [Some(ping), list.map(|words| words.method)] {
                let Some(method) = method.filter(|_| heard() == heard_before && !self.is_busy())
                else {
                    continue 'checks;
                };
                let reply = self.ask(method, Object::new(), deadline).await;
                if !reply.is_err_and(|error| is_silence(&error)) {
                    continue 'checks;
                }
            }
            if heard() == heard_before && !self.is_busy() {
                let problem = "the server stopped answering health checks";
                return self
                    .router()
                    .close(Error::not_sent(ErrorKind::Closed, problem));
            }
        }
    }

    /// A call is no excuse for a server that let an earlier one time out and has said nothing since.
    fn is_busy(&self) -> bool {
        let router = self.router();
        if router.received_at_timeout.load(Ordering::Relaxed)
            == router.messages_received.load(Ordering::Relaxed)
        {
            return false;
        }
        self.has_calls()
    }

    pub(super) fn ping_method(&self) -> &'static str {
        if self.peer.version.is_modern() {
            method::DISCOVER
        } else {
            method::PING
        }
    }

    pub(super) fn has_calls(&self) -> bool {
        let pending_calls = self.router().pending_calls.lock();
        pending_calls
            .all()
            .any(|pending| !self.router().watchers.is_listen(pending.id))
    }
}

fn is_silence(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Closed)
}
