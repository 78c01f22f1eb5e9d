//! A raw client for either era, over HTTP or stdio, that hides nothing on the wire.

mod exchange;
mod http;
mod profile;
mod reply;
mod request;
mod shorthand;
mod stdio;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};

pub use exchange::Exchange;
pub use http::http_client;
pub(crate) use http::trusting;
pub use profile::Profile;
pub use reply::Reply;
pub use request::Request;
pub(crate) use stdio::Pipes;

use crate::{Era, Gateway, Message, meta};

/// A client of one gateway, which it keeps running. Clones share a session.
///
/// It fails the test when the gateway sends what its era or its capabilities do not allow.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    gateway: Gateway,
    profile: Profile,
    http: reqwest::Client,
    next_id: AtomicU64,
    session: Mutex<Option<String>>,
    handshake: Mutex<Option<Value>>,
}

impl Client {
    pub(crate) fn new(gateway: Gateway, profile: Profile) -> Self {
        Self(Arc::new(Inner {
            gateway,
            profile,
            http: http_client(),
            // Far from the ids that tests choose, and from those that the gateway mints.
            next_id: AtomicU64::new(7_000_000),
            session: Mutex::default(),
            handshake: Mutex::default(),
        }))
    }

    /// The gateway that it talks to.
    pub fn gateway(&self) -> &Gateway {
        &self.0.gateway
    }

    /// Its era.
    pub fn era(&self) -> Era {
        self.0.profile.era
    }

    /// Its HTTP session id.
    pub fn session(&self) -> Option<String> {
        self.0.session.lock().clone()
    }

    /// Uses this HTTP session id from now on.
    pub fn set_session(&self, id: &str) {
        *self.0.session.lock() = Some(id.into());
    }

    /// Shakes hands, if it is a legacy client.
    pub async fn initialize(&self) {
        let profile = &self.0.profile;
        if profile.era == Era::Modern {
            return;
        }
        let params = json!({
            "protocolVersion": profile.version,
            "capabilities": profile.capabilities,
            "clientInfo": self.info(),
        });
        let reply = self.request("initialize", params).await;
        *self.0.handshake.lock() = Some(reply.result().clone());
        *self.0.session.lock() = reply.header("mcp-session-id").map(String::from);
        self.notify("notifications/initialized", json!({})).await;
    }

    /// What the gateway says of itself: the result of the handshake, or of `server/discover`.
    pub async fn introduction(&self) -> Value {
        let handshake = self.0.handshake.lock().clone();
        match handshake {
            Some(handshake) => handshake,
            None => (self.request("server/discover", json!({})).await.result()).clone(),
        }
    }

    /// Sends a request and answers input requests, the way its era does, until it is complete.
    pub async fn send(&self, request: Request) -> Reply {
        self.begin(request).finish().await
    }

    /// Sends a request and returns at once.
    pub fn begin(&self, request: Request) -> Exchange {
        let sent = self.fill_in(request.clone());
        let source = match self.gateway().pipes() {
            Some(pipes) => pipes.begin(&sent),
            None => http::begin(self.http_request(&sent)),
        };
        Exchange::new(self.clone(), source, Some((request, sent)))
    }

    /// Sends exactly `text` as a body or a line, and returns the first response.
    ///
    /// Over HTTP it has the headers that `like` would have.
    pub async fn send_text(&self, text: impl Into<Vec<u8>>, like: &Request) -> Reply {
        let source = match self.gateway().pipes() {
            Some(pipes) => pipes.begin_unrouted(text.into()),
            None => http::begin(self.http_request(like).body(text.into())),
        };
        Exchange::new(self.clone(), source, None).reply().await
    }

    /// The text that `request` would be sent as.
    pub fn text_of(&self, request: &Request) -> String {
        self.fill_in(request.clone()).text()
    }

    /// Sends a notification.
    pub async fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.deliver(&message).await;
    }

    /// Sends a notification or a response, which the HTTP front must accept with 202.
    pub async fn deliver(&self, message: &Value) {
        match self.gateway().pipes() {
            Some(pipes) => pipes.write(message.to_string().into_bytes()),
            None => assert_eq!(self.post(message).await, 202, "for {message}"),
        }
    }

    /// What this client says to an input request.
    pub fn answer(&self, method: &str) -> Value {
        let name = &self.0.profile.name;
        match method {
            "elicitation/create" => json!({"action": "accept", "content": {"name": name}}),
            "sampling/createMessage" => json!({
                "role": "assistant",
                "content": {"type": "text", "text": name},
                "model": "test-model",
            }),
            "roots/list" => json!({"roots": [{"uri": format!("file:///home/{name}")}]}),
            _ => json!({}),
        }
    }

    /// Opens the legacy stream for messages that belong to no request, and waits until it is open.
    pub async fn open_stream(&self) -> Exchange {
        if let Some(pipes) = self.gateway().pipes() {
            return Exchange::new(self.clone(), pipes.open_stream(), None);
        }
        let source = http::begin(self.http(reqwest::Method::GET));
        let mut stream = Exchange::new(self.clone(), source, None);
        assert_eq!(stream.status().await, 200, "for the GET stream");
        stream
    }

    /// What the stdio front sent that nothing was waiting for.
    pub fn strays(&self) -> Vec<Message> {
        self.gateway()
            .pipes()
            .map(Pipes::strays)
            .unwrap_or_default()
    }

    fn fill_in(&self, mut request: Request) -> Request {
        let next_id = || self.0.next_id.fetch_add(1, Ordering::Relaxed).into();
        request.id.get_or_insert_with(next_id);
        let profile = &self.0.profile;
        if profile.era == Era::Modern {
            for (key, value) in [
                (meta::VERSION, json!(profile.version)),
                (meta::CAPABILITIES, profile.capabilities.clone()),
                (meta::CLIENT_INFO, self.info()),
            ] {
                if request.params["_meta"].get(key).is_none() {
                    request = request.meta(key, value);
                }
            }
        }
        request
    }

    fn info(&self) -> Value {
        json!({"name": self.0.profile.name, "version": "1.0.0"})
    }
}
