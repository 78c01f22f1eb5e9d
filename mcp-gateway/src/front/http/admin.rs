//! The operator's routes, behind the admin key. Errors have DeerFlow's shape.

use std::pin::pin;
use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Path, RawPathParams, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, StatusCode};
use mcp_auth::Caller;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::authenticate::{bearer, identify};
use super::openapi::{Access, Operation};
use super::{App, approve, config, console, observe, sign_in, tasks};
use crate::ServerStatus;
use crate::telemetry::{Activity, Denial, Ending};

const RECORDED_AS_A_CALL: &str = "POST /api/mcp/console/call";

pub(super) fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/servers", get(servers))
        .route("/servers/{server}/restart", post(restart))
        .route("/cache/reset", post(reset))
        .merge(config::routes())
        .merge(approve::routes())
        .merge(console::admin_routes())
        .merge(observe::admin_routes())
        .merge(tasks::admin_routes())
        .merge(sign_in::routes::<sign_in::Shared>())
        .route_layer(from_fn_with_state(app, require_admin_key))
}

pub(super) fn operations() -> Vec<Operation> {
    let admin = |route, id, summary| Operation::new(route, id, Access::Admin, summary);
    vec![
        admin(
            "GET /api/mcp/servers",
            "list_servers",
            "Where each server stands",
        )
        .returns::<Overview>(),
        admin(
            "POST /api/mcp/servers/{server}/restart",
            "restart_server",
            "Restarts a server once its calls have finished",
        )
        .returns::<Success>()
        .fails(404, "No such server is running"),
        admin(
            "POST /api/mcp/cache/reset",
            "reset_cache",
            "Reads every server's lists again, and closes every breaker",
        )
        .returns::<Success>(),
    ]
}

/// Lets admins through, and records what they change.
async fn require_admin_key(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    match admit_admin(&app, request.headers(), &action_of(&request)).await {
        Ok(admin) => serve_recorded(app, admin, request, next).await,
        Err(refusal) => refusal,
    }
}

/// For routes that any caller may use, and on which an admin reaches what is others'.
pub(super) async fn record_if_admin(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Response {
    let token = bearer(request.headers());
    let admin = if request.method().is_safe() {
        None
    } else if app.is_admin_key(token) {
        Some(Caller::local())
    } else {
        let identity = identify(&app.front.gateway, token).await.ok();
        identity.filter(|it| it.is_admin).map(|it| it.caller)
    };
    match admin {
        Some(admin) => serve_recorded(app, admin, request, next).await,
        None => next.run(request).await,
    }
}

fn action_of(request: &Request) -> String {
    let route = request.extensions().get::<MatchedPath>();
    format!(
        "{} {}",
        request.method(),
        route.map_or("", MatchedPath::as_str)
    )
}

async fn serve_recorded(app: Arc<App>, admin: Caller, request: Request, next: Next) -> Response {
    let action = action_of(&request);
    if request.method().is_safe() || action == RECORDED_AS_A_CALL {
        return next.run(request).await;
    }
    let (mut parts, body) = request.into_parts();
    let mut change = Activity::change(app.front.gateway.telemetry(), Some(admin), &action);
    let named = RawPathParams::from_request_parts(&mut parts, &app).await;
    for (key, value) in named.iter().flatten() {
        match key {
            "server" | "name" => change.changes(value),
            _ => change.aims_at(value),
        }
    }
    let response = pin!(next.run(Request::from_parts(parts, body)));
    change.run(response, judge).await
}

/// The admin who sent `headers`, or else the refusal, which is recorded. The admin key is `local`'s.
pub(super) async fn admit_admin(
    app: &App,
    headers: &HeaderMap,
    action: &str,
) -> Result<Caller, Response> {
    let (gateway, token) = (&app.front.gateway, bearer(headers));
    if app.is_admin_key(token) {
        return Ok(Caller::local());
    }
    let telemetry = gateway.telemetry();
    match identify(gateway, token).await {
        Ok(identity) if identity.is_admin => Ok(identity.caller),
        Ok(identity) if !identity.caller.is_local() => {
            let caller = Some(&identity.caller);
            telemetry.denied(Denial::Forbidden, caller, action, "not an admin");
            Err(failure(
                StatusCode::FORBIDDEN,
                "This token is not an admin's",
            ))
        }
        _ => {
            telemetry.denied(Denial::Authentication, None, action, "no admin key");
            let refusal = failure(
                StatusCode::UNAUTHORIZED,
                "Send the admin key as a bearer token",
            );
            Err(([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response())
        }
    }
}

fn judge(change: &mut Activity, response: &Response) {
    if response.status().is_success() {
        change.end(Ending::Ok);
    } else if !change.is_denied() {
        change.end(Ending::Error);
        change.explain(&format!("HTTP {}", response.status()));
    }
}

#[derive(JsonSchema, Serialize)]
struct Overview {
    #[schemars(with = "std::collections::BTreeMap<String, ServerStatus>")]
    #[serde(serialize_with = "by_name")]
    servers: Vec<ServerStatus>,
    /// Why the config file's latest content is not in use.
    config_error: Option<String>,
}

fn by_name<S: Serializer>(servers: &[ServerStatus], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(servers.iter().map(|server| (&server.name, server)))
}

async fn servers(State(app): State<Arc<App>>) -> Json<Overview> {
    let gateway = &app.front.gateway;
    Json(Overview {
        servers: gateway.status(),
        config_error: gateway.0.config_error.lock().clone(),
    })
}

async fn restart(State(app): State<Arc<App>>, Path(server): Path<String>) -> Response {
    if app.front.gateway.restart(&server) {
        success("The server restarts; its calls in progress will finish")
    } else {
        failure(StatusCode::NOT_FOUND, "No such server is running")
    }
}

async fn reset(State(app): State<Arc<App>>) -> Response {
    app.front.gateway.refresh();
    success("Every server's lists are being read again")
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Success<'a> {
    success: bool,
    message: &'a str,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Failure<'a> {
    /// What is wrong, for a person to read.
    detail: &'a str,
}

pub(super) fn success(message: &str) -> Response {
    let success = true;
    Json(Success { success, message }).into_response()
}

pub(super) fn failure(status: StatusCode, detail: &str) -> Response {
    (status, Json(Failure { detail })).into_response()
}
