//! A stateless server whose first tool is `echo`.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::net::TcpSocket;

use crate::protocol::filler;

const INITIALIZE: &str = r#""protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"loadgen","version":"1"}"#;
const DISCOVER: &str = r#""supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":3600000,"cacheScope":"public""#;
const ECHO: &str = r#"{"name":"echo","description":"Returns its text.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}"#;
const PERSONAL: &str = r#",{"name":"personal","description":"Opens the caller's diary.","inputSchema":{"type":"object"}}"#;
const SESSION: &str = "5f0c2a9be1d74c38a6b3907d41e8c2f6";
const BACKLOG: u32 = 4096;
const PIPE_BYTES: usize = 64 * 1024;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Serve on stdin and stdout.
    #[arg(long)]
    stdio: bool,
    /// Answer with a stream of events, as the official SDKs do, rather than with plain JSON.
    #[arg(long, conflicts_with = "stdio")]
    events: bool,
    /// How many tools are listed.
    #[arg(long, default_value_t = 10)]
    tools: usize,
    /// List one more tool, `personal`, to a request that has an `Authorization` header.
    #[arg(long, conflicts_with = "stdio")]
    personal_tool: bool,
    /// The port, if not any free one.
    #[arg(long, default_value_t = 0, conflicts_with = "stdio")]
    port: u16,
}

pub(crate) async fn serve(options: Options) -> anyhow::Result<()> {
    let tools: String = (1..options.tools).map(further_tool).collect();
    let list =
        |more| format!(r#""tools":[{ECHO}{tools}{more}],"ttlMs":3600000,"cacheScope":"public""#);
    let server = Server {
        list: list(""),
        personal_list: options.personal_tool.then(|| list(PERSONAL)),
        sends_events: options.events,
    };
    if options.stdio {
        server.over_stdio()
    } else {
        server.over_http(options.port).await
    }
}

/// About 400 bytes, with the comma that goes before it.
fn further_tool(number: usize) -> String {
    format!(
        r#",{{"name":"find_records_{number}","description":"Finds the records of collection {number} that match a query, and returns a page of them with the newest first.","inputSchema":{{"type":"object","properties":{{"query":{{"type":"string","description":"Words that a record must contain"}},"limit":{{"type":"integer","minimum":1,"description":"The most records to return"}}}},"required":["query"]}}}}"#
    )
}

struct Server {
    list: String,
    personal_list: Option<String>,
    sends_events: bool,
}

type Events = StreamBody<stream::Iter<std::array::IntoIter<io::Result<Frame<Bytes>>, 3>>>;

impl Server {
    async fn over_http(self, port: u16) -> anyhow::Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(([127, 0, 0, 1], port).into())?;
        let (listener, server) = (socket.listen(BACKLOG)?, Arc::new(self));
        println!("Listening on http://{}/mcp", listener.local_addr()?);
        loop {
            let (stream, server) = (listener.accept().await?.0, server.clone());
            let _ = stream.set_nodelay(true);
            let service = service_fn(move |request| server.clone().respond(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> anyhow::Result<Response<Either<Full<Bytes>, Events>>> {
        let (mut response, empty) = (Response::builder(), Either::Left(Full::default()));
        if request.method() != Method::POST {
            return Ok(response
                .status(StatusCode::METHOD_NOT_ALLOWED)
                .body(empty)?);
        }
        let is_user = || request.headers().contains_key(AUTHORIZATION);
        let list = self.personal_list.as_ref().filter(|_| is_user());
        let body = request.into_body().collect().await?.to_bytes();
        let message: Message = serde_json::from_slice(&body)?;
        let Some(reply) = answer(&message, list.unwrap_or(&self.list)) else {
            return Ok(response.status(StatusCode::ACCEPTED).body(empty)?);
        };
        if let Some(delay) = message.delay() {
            tokio::time::sleep(delay).await;
        }
        if message.method == "initialize" {
            response = response.header("mcp-session-id", SESSION);
        }
        let (content_type, body) = if self.sends_events {
            let parts = ["event: message\ndata: ".into(), reply.into(), "\n\n".into()];
            let frames = stream::iter(parts.map(|part: Bytes| Ok(Frame::data(part))));
            ("text/event-stream", Either::Right(StreamBody::new(frames)))
        } else {
            ("application/json", Either::Left(reply.into()))
        };
        Ok(response.header(CONTENT_TYPE, content_type).body(body)?)
    }

    fn over_stdio(&self) -> anyhow::Result<()> {
        let mut input = BufReader::with_capacity(PIPE_BYTES, io::stdin().lock());
        let mut output = BufWriter::with_capacity(PIPE_BYTES, io::stdout().lock());
        let mut line = Vec::new();
        while input.read_until(b'\n', &mut line)? > 0 {
            let message: Message = serde_json::from_slice(&line)?;
            if let Some(delay) = message.delay() {
                std::thread::sleep(delay);
            }
            if let Some(reply) = answer(&message, &self.list) {
                writeln!(output, "{reply}")?;
            }
            if input.buffer().is_empty() {
                output.flush()?;
            }
            line.clear();
        }
        Ok(output.flush()?)
    }
}

/// One shape serves both eras, since a legacy client ignores the fields that it does not know.
fn answer(message: &Message, list: &str) -> Option<String> {
    let id = message.id?;
    let result = |fields: std::fmt::Arguments| {
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"resultType":"complete",{fields}}}}}"#)
    };
    Some(match (message.method, message.params.arguments) {
        ("tools/call", Some(Arguments { text, padding, .. })) => {
            let (unclosed, padding) = (text.get().strip_suffix('"')?, filler(padding));
            result(format_args!(
                r#""content":[{{"type":"text","text":{unclosed}{padding}"}}]"#
            ))
        }
        ("initialize", _) => result(format_args!("{INITIALIZE}")),
        ("server/discover", _) => result(format_args!("{DISCOVER}")),
        ("tools/list", _) => result(format_args!("{list}")),
        ("ping", _) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#),
        _ => format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"no such method"}}}}"#
        ),
    })
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow, default)]
    params: Params<'a>,
}

impl Message<'_> {
    fn delay(&self) -> Option<Duration> {
        self.params.arguments?.delay_ms.map(Duration::from_millis)
    }
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Clone, Copy, Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
    #[serde(default)]
    padding: usize,
    delay_ms: Option<u64>,
}
