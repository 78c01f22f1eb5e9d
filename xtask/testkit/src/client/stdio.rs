//! The client's side of the stdio front: one pipe, sorted into exchanges.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use super::Request;
use super::exchange::{Event, Source};
use crate::{Message, meta};

pub(crate) struct Pipes {
    lines: Mutex<Option<mpsc::UnboundedSender<Vec<u8>>>>,
    router: Arc<Mutex<Router>>,
}

#[derive(Default)]
struct Router {
    waiters: Vec<Waiter>,
    strays: Vec<Message>,
}

struct Waiter {
    wants: Wants,
    events: mpsc::UnboundedSender<Event>,
}

enum Wants {
    Request {
        id: Value,
        token: Option<Value>,
    },
    Subscription {
        id: Value,
    },
    /// A response whose id no request has, such as null.
    AnyResponse,
    Changes,
}

impl Pipes {
    pub(crate) fn new(mut input: ChildStdin, output: ChildStdout) -> Self {
        let (lines, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(line) = queue.recv().await {
                let _ = input.write_all(&line).await;
            }
        });
        let router = Arc::<Mutex<Router>>::default();
        let reader = router.clone();
        tokio::spawn(async move {
            let mut lines = BufReader::new(output).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                reader.lock().route(Message::new(line));
            }
            reader.lock().waiters.clear();
        });
        Self {
            lines: Mutex::new(Some(lines)),
            router,
        }
    }

    pub(crate) fn close(&self) {
        self.lines.lock().take();
    }

    pub(super) fn write(&self, mut line: Vec<u8>) {
        line.push(b'\n');
        let _ = self
            .lines
            .lock()
            .as_ref()
            .expect("an open stdin")
            .send(line);
    }

    pub(super) fn begin(&self, request: &Request) -> Source {
        let id = request.id.clone().unwrap_or_default();
        let token = request.params["_meta"].get("progressToken").cloned();
        let source = self.wait_for(match request.method.as_str() {
            "subscriptions/listen" => Wants::Subscription { id },
            _ => Wants::Request { id, token },
        });
        self.write(request.text().into_bytes());
        source
    }

    pub(super) fn begin_unrouted(&self, line: Vec<u8>) -> Source {
        let source = self.wait_for(Wants::AnyResponse);
        self.write(line);
        source
    }

    pub(super) fn open_stream(&self) -> Source {
        self.wait_for(Wants::Changes)
    }

    pub(super) fn strays(&self) -> Vec<Message> {
        self.router.lock().strays.clone()
    }

    fn wait_for(&self, wants: Wants) -> Source {
        let (sender, events) = mpsc::unbounded_channel();
        self.router.lock().waiters.push(Waiter {
            wants,
            events: sender,
        });
        Source {
            events,
            _reader: None,
        }
    }
}

impl Router {
    fn route(&mut self, message: Message) {
        self.waiters.retain(|waiter| !waiter.events.is_closed());
        let is_response = message.method().is_empty();
        let find = |wanted: &dyn Fn(&Wants) -> bool| {
            self.waiters.iter().position(|waiter| wanted(&waiter.wants))
        };
        let found = find(&|wants| wants.claims(&message))
            .or_else(|| find(&|wants| is_response && matches!(wants, Wants::AnyResponse)));
        let Some(index) = found else {
            return self.strays.push(message);
        };
        let _ = self.waiters[index].events.send(Event::Message(message));
        if is_response {
            self.waiters.remove(index);
        }
    }
}

impl Wants {
    /// Log messages and input requests name no call, so the oldest request takes them.
    fn claims(&self, message: &Message) -> bool {
        let method = message.method();
        let subscription = message.meta().get(meta::SUBSCRIPTION);
        let is_change = method.ends_with("/list_changed") || method.ends_with("/updated");
        match self {
            Self::Request { id, .. } | Self::Subscription { id } if method.is_empty() => {
                message["id"] == *id
            }
            Self::Request { token, .. } if method == "notifications/progress" => {
                message["params"].get("progressToken") == token.as_ref()
            }
            Self::Request { .. } => subscription.is_none() && !is_change,
            Self::Subscription { id } => subscription == Some(id),
            Self::Changes => is_change,
            Self::AnyResponse => false,
        }
    }
}
