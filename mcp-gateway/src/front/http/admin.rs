//! The operator's routes, behind the admin key.

use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Path, RawPathParams, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use mcp_auth::Identity;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::authenticate::record_stranger;
use super::openapi::{Access, Operation};
use super::problem::{Problem, Success, Told, failure, success};
use super::{App, approvals, approve, audit, config, console, observe, sign_in, tasks};
use crate::telemetry::{Denial, Ending, Recorder};
use crate::{EmbeddingsStatus, ServerStatus};

/// These change nothing, or belong to a call, which has its own record.
const UNRECORDED: [&str; 3] = [
    "POST /api/mcp/console/call",
    "POST /api/mcp/console/answer",
    "POST /api/mcp/console/parse",
];

/// The audit record of an admin's change, among the extensions of its request.
#[derive(Clone)]
pub(super) struct ChangeRecord(pub(super) Arc<Mutex<Recorder>>);

pub(super) fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/servers", get(servers))
        .route("/servers/{server}/restart", post(restart))
        .route("/cache/reset", post(reset))
        .merge(config::routes())
        .merge(approvals::routes())
        .merge(approve::routes())
        .merge(audit::routes())
        .merge(console::admin_routes())
        .merge(observe::admin_routes())
        .merge(tasks::admin_routes())
        .merge(sign_in::servers::routes::<sign_in::servers::Shared>())
        .merge(sign_in::accounts::admin_routes())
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
    let action = action_of(&request);
    match admit_admin(&app, request.headers(), &action).await {
        Ok(admin) => serve_as(admin, (app, &action), request, next).await,
        Err(refusal) => refusal,
    }
}

/// For routes that any caller may use, and on which an admin reaches what is others'.
pub(super) async fn require_caller_or_admin(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Response {
    match app.identify(request.headers()).await {
        Ok(identity) => serve_as(identity, (app, &action_of(&request)), request, next).await,
        Err(error) => {
            record_stranger(&app.front.gateway, request.method(), &error);
            Problem::from(error).into_response()
        }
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

/// Leaves `identity` among the request's extensions, and records what an admin changes.
async fn serve_as(
    identity: Identity,
    (app, action): (Arc<App>, &str),
    mut request: Request,
    next: Next,
) -> Response {
    let admin = identity.is_admin.then(|| identity.caller.clone());
    request.extensions_mut().insert(identity);
    if admin.is_none() || request.method().is_safe() || UNRECORDED.contains(&action) {
        return next.run(request).await;
    }
    let (mut parts, body) = request.into_parts();
    let mut change = Recorder::change(app.front.gateway.telemetry(), admin, action);
    let named = RawPathParams::from_request_parts(&mut parts, &app).await;
    let mut targets = Vec::new();
    for (key, value) in named.iter().flatten() {
        match key {
            "server" | "name" => change.concerns(value),
            "thread" => {}
            _ => targets.push(value),
        }
    }
    if !targets.is_empty() {
        change.aims_at(&targets.join("/"));
    }
    let change = ChangeRecord(Arc::new(Mutex::new(change)));
    parts.extensions.insert(change.clone());
    let response = next.run(Request::from_parts(parts, body)).await;
    judge(&mut change.0.lock(), &response);
    response
}

/// The admin who sent `headers`, or else the refusal, which is recorded.
pub(super) async fn admit_admin(
    app: &App,
    headers: &HeaderMap,
    action: &str,
) -> Result<Identity, Response> {
    let telemetry = app.front.gateway.telemetry();
    match app.identify(headers).await {
        Ok(identity) if identity.is_admin => Ok(identity),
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
            Err(failure(
                StatusCode::UNAUTHORIZED,
                "Send the admin key as a bearer token",
            ))
        }
    }
}

fn judge(change: &mut Recorder, response: &Response) {
    if response.status().is_success() {
        change.end(Ending::Ok);
    } else if !change.is_denied() {
        change.end(Ending::Error);
        change.explain(&format!("HTTP {}", response.status()));
    }
    if let Some(Told(reason)) = response.extensions().get() {
        change.told(reason);
    }
}

#[derive(JsonSchema, Serialize)]
struct Overview {
    #[schemars(with = "std::collections::BTreeMap<String, ServerStatus>")]
    #[serde(serialize_with = "by_name")]
    servers: Vec<ServerStatus>,
    /// Why the config file's latest content is not in use.
    config_error: Option<String>,
    /// Where search by meaning stands. It is there only with `gateway.tool_search.embeddings`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    embeddings: Option<EmbeddingsStatus>,
}

fn by_name<S: Serializer>(servers: &[ServerStatus], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(servers.iter().map(|server| (&server.name, server)))
}

async fn servers(State(app): State<Arc<App>>) -> Json<Overview> {
    let gateway = &app.front.gateway;
    Json(Overview {
        servers: gateway.status(),
        config_error: gateway.config_error(),
        embeddings: gateway.embeddings_status(),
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
