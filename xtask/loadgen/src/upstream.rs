//! A stateless server with one tool, `echo`.

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::value::RawValue;

const INITIALIZE: &str = r#""protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"loadgen","version":"1"}"#;
const DISCOVER: &str = r#""supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":3600000,"cacheScope":"public""#;
const TOOLS: &str = r#""tools":[{"name":"echo","description":"Returns its text.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}],"ttlMs":3600000,"cacheScope":"public""#;

pub(crate) async fn serve_http() -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("Listening on http://{}/mcp", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, axum::Router::new().route("/mcp", post(handle))).await?)
}

async fn handle(body: Bytes) -> Response {
    match answer(&body) {
        Ok(Some(reply)) => ([(CONTENT_TYPE, "application/json")], reply).into_response(),
        Ok(None) => StatusCode::ACCEPTED.into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}

pub(crate) fn serve_stdio() -> anyhow::Result<()> {
    let mut input = BufReader::new(io::stdin().lock());
    let mut output = BufWriter::new(io::stdout().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        if let Some(reply) = answer(&line)? {
            writeln!(output, "{reply}")?;
        }
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(output.flush()?)
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

/// One shape serves both eras, since a legacy client ignores the fields that it does not know.
fn answer(message: &[u8]) -> serde_json::Result<Option<String>> {
    let Message {
        id: Some(id),
        method,
        params,
    } = serde_json::from_slice(message)?
    else {
        return Ok(None);
    };
    let result = |fields: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"resultType":"complete",{fields}}}}}"#)
    };
    Ok(Some(match (method, params.arguments) {
        ("tools/call", Some(Arguments { text })) => {
            result(&format!(r#""content":[{{"type":"text","text":{text}}}]"#))
        }
        ("initialize", _) => result(INITIALIZE),
        ("server/discover", _) => result(DISCOVER),
        ("tools/list", _) => result(TOOLS),
        ("ping", _) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#),
        _ => format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"no such method"}}}}"#
        ),
    }))
}
