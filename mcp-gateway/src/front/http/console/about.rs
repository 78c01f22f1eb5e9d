//! What the console needs to know of the gateway in order to write a client's settings.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use crate::front::http::App;
use crate::front::http::openapi::{Access, Operation};

pub(super) fn operations() -> Vec<Operation> {
    let (route, summary) = ("GET /api/mcp/console", "For the console: how to connect");
    vec![Operation::new(route, "console_about", Access::Admin, summary).returns::<About>()]
}

#[derive(JsonSchema, Serialize)]
#[schemars(rename = "ConsoleAbout")]
pub(super) struct About {
    /// The gateway's version.
    version: &'static str,
    /// `gateway.public_url`, without a final slash or `/mcp`.
    public_url: Option<String>,
    /// Whether a client must send a bearer token.
    needs_token: bool,
    /// The names under `gateway.groups`.
    groups: Vec<String>,
}

pub(super) async fn show(State(app): State<Arc<App>>) -> Json<About> {
    let gateway = &app.front.gateway;
    let settings = &gateway.config().settings;
    Json(About {
        version: env!("CARGO_PKG_VERSION"),
        public_url: gateway.snapshot().public_base(),
        needs_token: settings.auth.is_some(),
        groups: settings.groups.keys().cloned().collect(),
    })
}
