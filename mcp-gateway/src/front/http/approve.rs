//! Approving a server's changed tool definitions.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use super::App;
use super::openapi::{Access, Operation};
use super::problem::failure;
use crate::ApproveError;

/// What an approval covered.
#[derive(Serialize, JsonSchema)]
struct Approval {
    /// Always true.
    success: bool,
    /// The server's own names for the tools that had changed.
    approved: Vec<String>,
}

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new().route("/servers/{server}/approve", post(approve))
}

pub(super) fn operations() -> Vec<Operation> {
    let route = "POST /api/mcp/servers/{server}/approve";
    let summary = "Trusts a server's changed tool definitions as they now are";
    vec![
        Operation::new(route, "approve_server", Access::Admin, summary)
            .returns::<Approval>()
            .fails(404, "No such server is running")
            .fails(
                500,
                "The approval could not be stored, and lasts until a restart",
            ),
    ]
}

async fn approve(State(app): State<Arc<App>>, Path(server): Path<String>) -> Response {
    match app.front.gateway.approve(&server).await {
        Ok(approved) => Json(Approval {
            success: true,
            approved,
        })
        .into_response(),
        Err(error @ ApproveError::NoSuchServer) => {
            failure(StatusCode::NOT_FOUND, &error.to_string())
        }
        Err(error) => failure(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}
