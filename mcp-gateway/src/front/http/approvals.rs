//! Listing and deciding the calls that wait for an admin.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::StatusCode;
use mcp_auth::Identity;
use mcp_auth::approval::{ApprovalError, Decision};
use schemars::JsonSchema;
use serde::Deserialize;

use super::App;
use super::admin::ChangeRecord;
use super::openapi::{Access, Operation};
use super::problem::{Problem, Success, success, unprocessable};
use crate::paging::page_limit;
use crate::{ApprovalRequest, Denial};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 500;
const NO_STORE: &str = "The database does not answer";
const NOT_FOUND: &str = "No such request is waiting; it may have expired, or been answered";

pub(super) fn routes() -> Router<Arc<App>> {
    let deciding =
        |decision| post(move |app, admin, record, id| decide(app, admin, record, id, decision));
    Router::new()
        .route("/approvals", get(list))
        .route("/approvals/{id}/approve", deciding(Decision::Approved))
        .route("/approvals/{id}/deny", deciding(Decision::Denied))
}

pub(super) fn operations() -> Vec<Operation> {
    let admin =
        |route, id, summary| Operation::new(route, id, Access::Admin, summary).fails(503, NO_STORE);
    vec![
        admin(
            "GET /api/mcp/approvals",
            "list_approvals",
            "The calls that wait for approval, oldest first",
        )
        .query::<Page>()
        .returns::<Vec<ApprovalRequest>>()
        .fails(422, "The query is malformed"),
        admin(
            "POST /api/mcp/approvals/{id}/approve",
            "approve_call",
            "Lets a call be made, once. An API key that could have made the call gets 403",
        )
        .returns::<Success>()
        .fails(404, NOT_FOUND),
        admin(
            "POST /api/mcp/approvals/{id}/deny",
            "deny_call",
            "Refuses a call, or takes back an approval that is not yet used",
        )
        .returns::<Success>()
        .fails(404, NOT_FOUND),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Page {
    /// From 1 to 500; 100 if left out.
    limit: Option<usize>,
    /// How many of the oldest to leave out.
    offset: Option<usize>,
}

async fn list(
    State(app): State<Arc<App>>,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<Vec<ApprovalRequest>>, Problem> {
    let Query(page) = page?;
    let limit = page_limit(page.limit, DEFAULT_LIMIT, MAX_LIMIT).map_err(unprocessable)?;
    let waiting = match app
        .front
        .gateway
        .pipeline
        .approvals
        .existing_store()
        .await?
    {
        Some(store) => store.waiting(page.offset.unwrap_or(0), limit).await?,
        None => Vec::new(),
    };
    Ok(Json(waiting.into_iter().map(Into::into).collect()))
}

async fn decide(
    State(app): State<Arc<App>>,
    Extension(admin): Extension<Identity>,
    Extension(record): Extension<ChangeRecord>,
    Path(id): Path<String>,
    decision: Decision,
) -> Result<Response, Problem> {
    let approvals = &app.front.gateway.pipeline.approvals;
    let not_found = || Problem::new(StatusCode::NOT_FOUND, NOT_FOUND);
    let store = approvals.existing_store().await?.ok_or_else(not_found)?;
    let question = store.get(&id).await?.ok_or_else(not_found)?.question;
    record.0.lock().concerns(&question.server);
    if decision == Decision::Approved && could_call_as(&admin, &question.user) {
        record.0.lock().deny(Denial::Forbidden);
        let problem = "This key could have made the call, so it cannot approve it; use the admin key, or another admin's";
        return Err(Problem::new(StatusCode::FORBIDDEN, problem));
    }
    if !store.decide(&id, decision).await? {
        return Err(not_found());
    }
    approvals.decided.notify_waiters();
    Ok(success(match decision {
        Decision::Approved => "The call is approved, once",
        Decision::Denied => "The call is denied",
    }))
}

/// An API key with `admin: true` is a caller's token too, which an agent may hold. The admin key is not.
fn could_call_as(admin: &Identity, user: &str) -> bool {
    !admin.caller.is_local() && (admin.caller.user() == user || admin.may_act_as(user))
}

impl From<ApprovalError> for Problem {
    fn from(error: ApprovalError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}
