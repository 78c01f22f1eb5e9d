//! A receiver of Standard Webhooks. It turns some events away at first, so that they are sent again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use sha2::Sha256;
use tokio_util::task::AbortOnDropHandle;

use super::history::is_terminal;

const KEY: &[u8] = b"signs-the-webhooks-of-this-run-only";
const TOLERANCE_SECONDS: u64 = 300;

pub(super) struct Receiver {
    url: String,
    inbox: Arc<Mutex<Inbox>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
pub(super) struct Inbox {
    /// Each task's events by their version.
    pub(super) events: HashMap<String, BTreeMap<u64, Event>>,
    /// Requests with a wrong signature, time or id.
    pub(super) invalid: Vec<String>,
    /// Tries whose body differs from that of the first under the same id.
    pub(super) unstable: Vec<String>,
}

pub(super) struct Event {
    pub(super) body: Value,
    pub(super) tries: usize,
    pub(super) acceptances: usize,
}

impl Receiver {
    pub(super) async fn start(random: Rng) -> anyhow::Result<Self> {
        let inbox = Arc::<Mutex<Inbox>>::default();
        let state = Arc::new((inbox.clone(), Mutex::new(random)));
        let receive = async move |headers: HeaderMap, body: String| {
            let (roll, opened) = (state.1.lock().u8(..100), open(&headers, &body));
            let mut inbox = state.0.lock();
            let taken = opened.and_then(|(id, body)| inbox.take(id, body, roll));
            taken.unwrap_or_else(|error| {
                inbox.invalid.push(format!("{error:#}: {body}"));
                StatusCode::BAD_REQUEST
            })
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        let server = axum::serve(listener, axum::Router::new().route("/", post(receive)));
        Ok(Self {
            url,
            inbox,
            _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())),
        })
    }

    /// The value of `gateway.tasks.webhook`.
    pub(super) fn settings(&self) -> Value {
        json!({"url": self.url, "secret": format!("whsec_{}", BASE64_STANDARD.encode(KEY))})
    }

    pub(super) fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock()
    }
}

impl Inbox {
    /// The events that say that the task has ended. There should be one.
    pub(super) fn final_events(&self, task: &str) -> impl Iterator<Item = &Event> {
        let events = self.events.get(task).into_iter().flat_map(BTreeMap::values);
        events.filter(|event| {
            event.body["data"]["status"]
                .as_str()
                .is_some_and(is_terminal)
        })
    }

    fn take(&mut self, id: String, body: Value, roll: u8) -> anyhow::Result<StatusCode> {
        let task = body["data"]["task_id"].as_str().context("no task")?;
        let version = body["data"]["event_version"]
            .as_u64()
            .context("no version")?;
        ensure!(id == format!("{task}-{version}"), "its id is {id}");
        let events = self.events.entry(task.into()).or_default();
        let event = events.entry(version).or_insert_with(|| Event {
            body: body.clone(),
            tries: 0,
            acceptances: 0,
        });
        if event.body != body {
            let problem = format!("{id} was {} and then {body}", event.body);
            self.unstable.push(problem);
        }
        event.tries += 1;
        Ok(match (event.tries, roll) {
            (1, 0..5) => StatusCode::INTERNAL_SERVER_ERROR,
            (1, 5..10) => StatusCode::TOO_MANY_REQUESTS,
            _ => {
                event.acceptances += 1;
                StatusCode::NO_CONTENT
            }
        })
    }
}

/// Verifies a request, and returns its id and body.
fn open(headers: &HeaderMap, body: &str) -> anyhow::Result<(String, Value)> {
    let header = |name: &str| {
        let value = headers.get(name).and_then(|value| value.to_str().ok());
        value.with_context(|| format!("no {name}"))
    };
    let (id, sent_at) = (header("webhook-id")?, header("webhook-timestamp")?);
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    ensure!(
        now.abs_diff(sent_at.parse()?) <= TOLERANCE_SECONDS,
        "it was signed at {sent_at}"
    );
    let signature = header("webhook-signature")?.strip_prefix("v1,");
    let signature = BASE64_STANDARD.decode(signature.context("no v1 signature")?)?;
    let mut mac = Hmac::<Sha256>::new_from_slice(KEY)?;
    mac.update([id, sent_at, body].join(".").as_bytes());
    mac.verify_slice(&signature).context("a wrong signature")?;
    Ok((id.into(), serde_json::from_str(body)?))
}
