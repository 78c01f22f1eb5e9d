//! The client's side of Streamable HTTP.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::exchange::{Event, Source};
use super::{Client, Request};
use crate::message::named_by;
use crate::{Era, Message, meta, within};

/// An HTTP client for loopback: it uses no proxy, follows no redirect and loads no roots.
pub fn http_client() -> reqwest::Client {
    trusting(None)
}

pub(crate) fn trusting(root: Option<reqwest::Certificate>) -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only(root);
    let builder = builder.redirect(reqwest::redirect::Policy::none());
    builder.build().expect("an HTTP client")
}

impl Client {
    /// Begins a request to the endpoint, with the headers of this client's session.
    pub fn http(&self, method: Method) -> RequestBuilder {
        self.with_headers(method, self.headers())
    }

    /// The POST that carries `request`, for a test that reads the response itself.
    pub fn http_request(&self, request: &Request) -> RequestBuilder {
        let request = self.fill_in(request.clone());
        let mut headers = self.headers();
        if self.era() == Era::Modern {
            let version = request.params["_meta"][meta::VERSION].as_str();
            set(&mut headers, "mcp-protocol-version", version);
            set(&mut headers, "mcp-method", Some(&request.method));
            let name = named_by(&request.method).and_then(|key| request.params[key].as_str());
            set(&mut headers, "mcp-name", name.map(encode).as_deref());
        }
        for (name, value) in &request.headers {
            set(&mut headers, name, value.as_deref());
        }
        self.with_headers(Method::POST, headers)
            .body(request.text())
    }

    /// Posts a notification or a response, and returns the status.
    pub async fn post(&self, message: &Value) -> u16 {
        let response = self.http(Method::POST).body(message.to_string()).send();
        let response = within("a POST to be accepted", response).await;
        response.expect("an HTTP response").status().as_u16()
    }

    fn with_headers(&self, method: Method, headers: HeaderMap) -> RequestBuilder {
        let path = &self.0.profile.path;
        let request = match &self.0.profile.proxy {
            Some((origin, http)) => http.request(method, format!("{origin}{path}")),
            None => self.0.http.request(method, self.gateway().url(path)),
        };
        request.headers(headers)
    }

    fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let accept = "application/json, text/event-stream";
        set(&mut headers, "accept", Some(accept));
        set(&mut headers, "content-type", Some("application/json"));
        if let Some(session) = self.session() {
            set(&mut headers, "mcp-session-id", Some(&session));
            let handshake = self.0.handshake.lock().clone().unwrap_or_default();
            let agreed = handshake["protocolVersion"].as_str();
            let version = agreed.unwrap_or(&self.0.profile.version);
            let version = (version >= "2025-06-18").then_some(version);
            set(&mut headers, "mcp-protocol-version", version);
        }
        for (name, value) in &self.0.profile.headers {
            set(&mut headers, name, Some(value));
        }
        headers
    }
}

fn set(headers: &mut HeaderMap, name: &str, value: Option<&str>) {
    let name: HeaderName = name.parse().expect("a header name");
    match value {
        Some(value) => headers.insert(
            name,
            HeaderValue::from_bytes(value.as_bytes()).expect("a header"),
        ),
        None => headers.remove(name),
    };
}

fn encode(text: &str) -> String {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return text.into();
    }
    format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
}

pub(super) fn begin(request: RequestBuilder) -> Source {
    let (sender, events) = mpsc::unbounded_channel();
    let reader = tokio::spawn(async move {
        if let Err(error) = read(request, &sender).await {
            eprintln!("an HTTP exchange with the gateway broke: {error:?}");
        }
    });
    Source {
        events,
        _reader: Some(AbortOnDropHandle::new(reader)),
    }
}

async fn read(
    request: RequestBuilder,
    sender: &mpsc::UnboundedSender<Event>,
) -> reqwest::Result<()> {
    let emit = |event| drop(sender.send(event));
    let mut response = request.send().await?;
    let headers = response.headers().clone();
    let content_type = headers.get("content-type").map(HeaderValue::as_bytes);
    let is_stream = content_type.is_some_and(|it| it.starts_with(b"text/event-stream"));
    emit(Event::Head(response.status().as_u16(), headers));
    if !is_stream {
        emit(Event::Message(Message::new(response.text().await?)));
        return Ok(());
    }
    let (mut unread, mut data) = (Vec::new(), Vec::new());
    while let Some(chunk) = response.chunk().await? {
        unread.extend_from_slice(&chunk);
        if !chunk.contains(&b'\n') {
            continue;
        }
        let end = unread.iter().rposition(|byte| *byte == b'\n').unwrap_or(0);
        let rest = unread.split_off(end + 1);
        for line in String::from_utf8_lossy(&unread).lines() {
            if let Some(text) = line.strip_prefix("data:") {
                // A browser's parser ends the line at a bare CR, so what follows would be lost.
                let text = text.split('\r').next().unwrap_or_default();
                data.push(text.strip_prefix(' ').unwrap_or(text).to_owned());
            } else if line.starts_with(':') {
                emit(Event::Comment);
            } else if line.is_empty() {
                let text = std::mem::take(&mut data).join("\n");
                if !text.is_empty() {
                    emit(Event::Message(Message::new(text)));
                }
            }
        }
        unread = rest;
    }
    Ok(())
}
