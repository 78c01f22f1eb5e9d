//! Legacy sessions over HTTP.
//!
//! A session id is sealed to its user and endpoint and holds the whole handshake, so any process
//! with the secret key can serve it. The table here holds only what has happened since.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use http::StatusCode;
use mcp_config::fairness::eviction_order;
use mcp_transport::wire::headers::SESSION_ID;
use mcp_transport::wire::{Json, Object, RpcError};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::reply::HttpError;
use super::request_head::RequestHead;
use crate::front::legacy::{Session, greet};
use crate::front::running::Running;
use crate::front::{Front, nonce};
use crate::{Failure, Origin};

/// How long an unused session's log level and subscriptions, or a deleted one's id, are remembered.
const MEMORY: Duration = Duration::from_secs(60 * 60);
const TOMBSTONE: Duration = Duration::from_secs(24 * 60 * 60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A full table forgets one entry in this many.
const EVICTED_SHARE: usize = 8;
/// Keeps the id, which travels in a header, well inside what proxies accept.
const MAX_SEALED_BYTES: usize = 1536;

/// A digest of an id and what it is bound to. Finding it in the table proves that the id has been
/// opened before, under the same binding.
type Key = [u8; 32];

#[derive(Default)]
pub(super) struct Sessions {
    live: DashMap<Key, Entry>,
    deleted: DashMap<Key, (Arc<str>, Instant)>,
    /// One eviction makes room for many, so one at a time is enough.
    evicting: Mutex<()>,
}

struct Entry {
    session: Arc<Session>,
    last_used: Instant,
    /// Ends the GET stream when it is replaced or the session is deleted.
    stream: Option<DropGuard>,
}

impl Entry {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.session) == 1
    }
}

impl Sessions {
    /// Begins a session from the parameters of `initialize`, and returns its id.
    pub(super) fn begin(
        &self,
        front: &Front,
        head: &RequestHead,
        params: &Object,
    ) -> Result<String, RpcError> {
        let client = greet(params)?;
        let mut sealed = Object::new()
            .with("nonce", nonce()?.as_str())
            .with("protocolVersion", client.version.as_str())
            .with("capabilities", client.capabilities.clone())
            .with("clientInfo", client.info.unwrap_or(Json::NULL));
        if sealed.size() > MAX_SEALED_BYTES {
            sealed.set(
                "clientInfo",
                name_and_version(&sealed.object("clientInfo").unwrap_or_default()),
            );
        }
        if sealed.size() > MAX_SEALED_BYTES {
            sealed.set("capabilities", routed_capabilities(&client.capabilities));
        }
        Ok(front
            .sealer
            .seal(sealed.to_json().as_str().as_bytes(), &binding(head)))
    }

    pub(super) fn find(
        &self,
        front: &Front,
        head: &RequestHead,
        id: &str,
    ) -> Result<Arc<Session>, HttpError> {
        let key = key(head, id);
        if self.deleted.contains_key(&key) {
            return Err(unknown_session());
        }
        if let Some(mut entry) = self.live.get_mut(&key) {
            entry.last_used = Instant::now();
            return Ok(entry.session.clone());
        }

        let sealed = front.sealer.open(id, &binding(head));
        let sealed = sealed.and_then(|bytes| {
            Json::parse(String::from_utf8(bytes).ok()?)
                .ok()?
                .object()
                .ok()
        });
        let sealed = sealed.ok_or_else(unknown_session)?;
        let nonce = sealed.text("nonce").ok_or_else(unknown_session)?;
        self.make_room(head)?;
        let mut origin = Origin::new(head.requester.caller.clone(), greet(&sealed)?);
        origin.grant = head.requester.identity.grant.clone();
        origin.server.clone_from(&head.server);
        origin.session = Some(nonce.into());
        let entry = self.live.entry(key).or_insert_with(|| Entry {
            session: Session::new(
                front.gateway.clone(),
                origin,
                Arc::default(),
                Running::default(),
            ),
            last_used: Instant::now(),
            stream: None,
        });
        Ok(entry.session.clone())
    }

    /// Ends the session's GET stream, and returns the token that will end the next one.
    pub(super) fn replace_stream(&self, head: &RequestHead) -> CancellationToken {
        let token = CancellationToken::new();
        let guard = token.clone().drop_guard();
        if let Some(mut entry) = self.live.get_mut(&key_of(head)) {
            entry.stream = Some(guard);
        }
        token
    }

    pub(super) fn delete(&self, head: &RequestHead, session: &Session) {
        let key = key_of(head);
        let (limit, user) = (head.snapshot.limits().max_sessions, session.user());
        if self.deleted.len() >= limit {
            let entries = self.deleted.iter();
            let entries = entries.map(|it| (it.0.clone(), Some(it.1.elapsed()), *it.key()));
            for key in eviction_order(entries, &user)
                .iter()
                .take(limit.div_ceil(EVICTED_SHARE))
            {
                self.deleted.remove(key);
            }
        }
        self.deleted.insert(key, (user, Instant::now()));
        self.live.remove(&key);
        session.running.cancel_all();
        session.hang_up();
    }

    /// Forgetting an idle session costs little, since its id still works.
    fn make_room(&self, head: &RequestHead) -> Result<(), HttpError> {
        let (_turn, limit) = (self.evicting.lock(), head.snapshot.limits().max_sessions);
        if let Some(excess) = self.live.len().checked_sub(limit) {
            let entries = self.live.iter().map(|it| {
                let idle = it.is_idle().then(|| it.last_used.elapsed());
                (it.session.user(), idle, *it.key())
            });
            let order = eviction_order(entries, &head.requester.caller.shared_user());
            for key in order.iter().take(excess + limit.div_ceil(EVICTED_SHARE)) {
                self.live.remove_if(key, |_, entry| entry.is_idle());
            }
        }
        if self.live.len() < limit {
            Ok(())
        } else {
            Err(Failure::overloaded("limits.max_sessions").into())
        }
    }

    /// Forgets old sessions and tombstones, for as long as the future is polled.
    pub(super) async fn expire(&self) -> Infallible {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.deleted.retain(|_, (_, at)| at.elapsed() < TOMBSTONE);
            self.live.retain(|_, entry| {
                if !entry.is_idle() {
                    entry.last_used = Instant::now();
                }
                entry.last_used.elapsed() < MEMORY
            });
        }
    }
}

pub(super) fn unknown_session() -> HttpError {
    let error = RpcError::invalid_request("Session not found; send `initialize` again");
    HttpError::new(StatusCode::NOT_FOUND, error)
}

fn binding(head: &RequestHead) -> [&str; 4] {
    [
        "session",
        head.requester.caller.user(),
        head.group.as_deref().unwrap_or_default(),
        head.server.as_deref().unwrap_or_default(),
    ]
}

fn key_of(head: &RequestHead) -> Key {
    key(head, head.header(&SESSION_ID).unwrap_or_default())
}

/// A sealed id has only one spelling.
fn key(head: &RequestHead, id: &str) -> Key {
    let mut digest = Sha256::new();
    for part in binding(head) {
        digest.update(part.len().to_le_bytes());
        digest.update(part);
    }
    digest.chain_update(id).finalize().into()
}

fn name_and_version(info: &Object) -> Object {
    let clipped = |key| format!("{:.64}", info.text(key).unwrap_or_default());
    let info = Object::new().with("name", clipped("name").as_str());
    info.with("version", clipped("version").as_str())
}

/// The capabilities that decide what a client can be asked, and nothing else.
fn routed_capabilities(declared: &Object) -> Object {
    let mut kept = Object::new();
    for capability in ["elicitation", "roots", "sampling"] {
        if let Some(features) = declared.object(capability) {
            let known = ["context", "form", "tools", "url"]
                .into_iter()
                .filter(|f| features.has(f));
            kept.set(
                capability,
                known.fold(Object::new(), |all, f| all.with(f, Object::new())),
            );
        }
    }
    kept
}
