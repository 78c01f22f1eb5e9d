//! A request in progress, or an open stream.

use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Client, Reply, Request};
use crate::message::capability_for;
use crate::{Era, Message, meta, within};

/// More rounds of input than any test makes.
const MAX_ROUNDS: usize = 50;

pub(super) enum Event {
    Head(u16, HeaderMap),
    Message(Message),
    Comment,
}

/// The events of one exchange, and the task that reads them from its HTTP response.
pub(super) struct Source {
    pub(super) events: mpsc::UnboundedReceiver<Event>,
    pub(super) _reader: Option<AbortOnDropHandle<()>>,
}

/// What comes back for one request or on one stream. Dropping it closes its HTTP connection.
pub struct Exchange {
    client: Client,
    source: Source,
    /// The request as the test wrote it, and as it was sent.
    request: Option<(Request, Request)>,
    so_far: Reply,
}

impl Exchange {
    pub(super) fn new(client: Client, source: Source, request: Option<(Request, Request)>) -> Self {
        Self {
            client,
            source,
            request,
            so_far: Reply::default(),
        }
    }

    /// The request's id.
    pub fn id(&self) -> Value {
        let id = self.request.as_ref().and_then(|(_, sent)| sent.id.clone());
        id.unwrap_or_default()
    }

    /// Waits for the HTTP status.
    pub async fn status(&mut self) -> u16 {
        loop {
            if let Some(status) = self.so_far.status {
                return status;
            }
            self.event().await.expect("an HTTP response");
        }
    }

    /// The next message, which must come.
    pub async fn next(&mut self) -> Message {
        let message = self.next_or_end().await;
        message.unwrap_or_else(|| panic!("the stream ended after {:?}", self.so_far))
    }

    /// The next message, or nothing if the stream ends first.
    pub async fn next_or_end(&mut self) -> Option<Message> {
        within("a message from the gateway", async {
            loop {
                if let Event::Message(message) = self.event().await? {
                    return Some(message);
                }
            }
        })
        .await
    }

    /// Skips to the next message with this method.
    pub async fn until(&mut self, method: &str) -> Message {
        loop {
            let message = self.next().await;
            if message.method() == method {
                return message;
            }
        }
    }

    /// Skips to the next comment of an event stream.
    pub async fn comment(&mut self) {
        while !matches!(self.event().await.expect("an open stream"), Event::Comment) {}
    }

    /// Waits for the response, answering legacy input requests on the way.
    pub async fn reply(mut self) -> Reply {
        loop {
            let message = self.next().await;
            if message.is_request() {
                let result = self.answer(&message);
                let response = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
                self.client.deliver(&response).await;
            } else if message.method().is_empty() {
                self.so_far.message = message;
                return std::mem::take(&mut self.so_far);
            } else {
                self.so_far.notifications.push(message);
            }
        }
    }

    /// Waits for the final response, also retrying a modern request with the input that it needs.
    pub async fn finish(mut self) -> Reply {
        let (client, request) = (self.client.clone(), self.request.clone());
        let (mut request, _) = request.expect("a request");
        request.id = None;
        for _ in 0..MAX_ROUNDS {
            let mut reply = self.reply().await;
            if reply["result"]["resultType"] != "input_required" {
                return reply;
            }
            let inputs = reply["result"]["inputRequests"].as_object().cloned();
            for input in inputs.iter().flat_map(|inputs| inputs.values()) {
                client.expect_declared(input);
                reply.asked.push(input.clone());
            }
            self = client.begin(client.retry_of(request.clone(), &reply));
            self.so_far.asked = reply.asked;
            self.so_far.notifications = reply.notifications;
        }
        panic!("the gateway never stopped asking for input");
    }

    /// Cancels the request, the way its era and front do.
    pub async fn cancel(self) {
        let leaves = self.client.era() == Era::Modern && self.client.gateway().pipes().is_none();
        if !leaves {
            let params = json!({"requestId": self.id()});
            self.client.notify("notifications/cancelled", params).await;
        }
    }

    fn answer(&mut self, request: &Message) -> Value {
        if request.method() != "ping" {
            self.client.expect_declared(request);
            let asked = json!({"method": request.method(), "params": request["params"]});
            self.so_far.asked.push(asked);
        }
        self.client.answer(request.method())
    }

    async fn event(&mut self) -> Option<Event> {
        let event = within("the gateway to answer", self.source.events.recv()).await?;
        match &event {
            Event::Head(status, headers) => {
                self.so_far.status = Some(*status);
                self.so_far.headers = headers.clone();
            }
            Event::Message(message) => self.check(message),
            Event::Comment => {}
        }
        Some(event)
    }

    fn check(&self, message: &Message) {
        let is_modern = self.client.era() == Era::Modern;
        let forbidden = is_modern && message.is_request();
        assert!(!forbidden, "a modern client was sent {message:?}");
        if let Some(result) = message.get("result") {
            let is_typed = result.get("resultType").is_some();
            assert_eq!(is_typed, is_modern, "resultType is modern: {message:?}");
            let is_ours = self.request.is_none() || message["id"] == self.id();
            assert!(is_ours, "not the reply to {}: {message:?}", self.id());
        }
        let listens = |(request, _): &(Request, _)| request.method == "subscriptions/listen";
        if !message.method().is_empty() {
            let expected = self
                .request
                .as_ref()
                .is_some_and(listens)
                .then(|| self.id());
            let tag = message.meta().get(meta::SUBSCRIPTION);
            assert_eq!(tag, expected.as_ref(), "the subscription of {message:?}");
        }
    }
}

impl Client {
    /// The modern retry of `request` that gives `interim` what it asks for.
    pub fn retry_of(&self, mut request: Request, interim: &Reply) -> Request {
        let result = interim.result();
        assert_eq!(result["resultType"], "input_required", "{interim:?}");
        if let Some(inputs) = result["inputRequests"].as_object() {
            let answer = |input: &Value| self.answer(input["method"].as_str().unwrap_or_default());
            let answers = inputs
                .iter()
                .map(|(key, input)| (key.clone(), answer(input)));
            request = request.param("inputResponses", Value::from_iter(answers));
        }
        match result.get("requestState") {
            Some(state) => request.param("requestState", state.clone()),
            None => request,
        }
    }

    fn expect_declared(&self, input: &Value) {
        let capability = capability_for(input["method"].as_str().unwrap_or_default());
        let declared = self.0.profile.capabilities.get(capability).is_some();
        assert!(declared, "a client without the capability got {input}");
    }
}
