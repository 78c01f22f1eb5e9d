//! Sign-in over HTTP: the pages that a browser sees, and the routes for users and admins.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, RawQuery, State};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use mcp_auth::CredentialError;
use mcp_auth::sign_in::{FlowError, Owner};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::App;
use super::body::read_bytes;
use super::problem::{Problem, failure, success};
use super::request_head::RequestHead;
use crate::markup::escaped;
use crate::sign_in::{CALLBACK_PATH, LINK_PATH, SignInError};

const MAX_BODY_BYTES: usize = 1024;
const POLICY: &str =
    "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// For a browser, which has no token.
pub(super) fn pages() -> Router<Arc<App>> {
    Router::new()
        .route(&format!("{LINK_PATH}/{{id}}"), get(start))
        .route(CALLBACK_PATH, get(callback))
        .route_layer(axum::middleware::map_response(
            async |response: Response| {
                let headers = [
                    (CONTENT_SECURITY_POLICY, POLICY),
                    (REFERRER_POLICY, "no-referrer"),
                    (CACHE_CONTROL, "no-store"),
                    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                ];
                (headers, response)
            },
        ))
}

/// The routes on which `A` decides whose account is meant.
pub(super) fn routes<A: Account>() -> Router<Arc<App>> {
    Router::new()
        .route("/servers/{server}/login", post(login::<A>))
        .route("/servers/{server}/confirm", post(confirm::<A>))
        .route("/servers/{server}/logout", post(logout::<A>))
}

pub(super) trait Account: FromRequestParts<Arc<App>> + Into<Owner> + Send + 'static {}

/// The caller's own account.
pub(super) struct Personal(Owner);
/// The gateway's account, on routes that only an admin reaches.
pub(super) struct Shared(Owner);

impl Account for Personal {}
impl Account for Shared {}

impl From<Personal> for Owner {
    fn from(account: Personal) -> Self {
        account.0
    }
}

impl From<Shared> for Owner {
    fn from(account: Shared) -> Self {
        account.0
    }
}

impl FromRequestParts<Arc<App>> for Personal {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        let head = RequestHead::from_request_parts(parts, app).await;
        let RequestHead {
            requester, server, ..
        } = head.map_err(IntoResponse::into_response)?;
        if requester.caller.is_local() {
            let advice = "The gateway's own account is an admin's to connect, under /api/mcp";
            return Err(failure(StatusCode::FORBIDDEN, advice));
        }
        let server = server.unwrap_or_default();
        Ok(Self(Owner::new(&server, Some(requester.caller.user()))))
    }
}

impl FromRequestParts<Arc<App>> for Shared {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        let server = Path::<String>::from_request_parts(parts, app).await;
        let server = server.map_err(IntoResponse::into_response)?;
        Ok(Self(Owner::new(&server, None)))
    }
}

#[derive(JsonSchema, Serialize)]
pub(super) struct SignInLink {
    /// For the account's owner to open in a browser.
    url: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Confirmation {
    /// What the last page of the sign-in showed.
    code: String,
}

async fn login<A: Account>(
    State(app): State<Arc<App>>,
    account: A,
) -> Result<Response, SignInError> {
    let url = app.sign_ins().link(&account.into())?;
    Ok(Json(SignInLink { url }).into_response())
}

async fn confirm<A: Account>(
    State(app): State<Arc<App>>,
    account: A,
    body: Body,
) -> Result<Response, SignInError> {
    let body = match read_bytes(body, MAX_BODY_BYTES).await {
        Ok(body) => body,
        Err(refusal) => return Ok(Problem::from(refusal).into_response()),
    };
    let Ok(Confirmation { code }) = serde_json::from_slice(&body) else {
        return Ok(failure(StatusCode::BAD_REQUEST, r#"Send {"code": "..."}"#));
    };
    app.sign_ins().confirm(&account.into(), &code).await?;
    Ok(success("The account is connected"))
}

async fn logout<A: Account>(
    State(app): State<Arc<App>>,
    account: A,
) -> Result<Response, SignInError> {
    app.sign_ins().sign_out(&account.into()).await?;
    Ok(success("No account is connected"))
}

/// The link is spent by a click on its page, since chat programs fetch every link to preview it.
async fn start(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let sign_ins = app.sign_ins();
    if query.as_deref() == Some("continue") {
        let issuer = sign_ins.follow_link(&id).await;
        return issuer.map_or_else(error_page, |url| Redirect::to(&url).into_response());
    }
    sign_ins
        .flows
        .owner_of_link(&id)
        .map_err(SignInError::from)
        .map_or_else(error_page, |owner| {
            let body = format!(
                "<p>This connects an account at <b>{}</b> to {}. Stop here if you did not ask for \
             that.</p><p><a href=\"?continue\">Continue</a></p>",
                escaped(&owner.server),
                whose(&owner),
            );
            page(StatusCode::OK, "Sign in", &body)
        })
}

async fn callback(State(app): State<Arc<App>>, RawQuery(query): RawQuery) -> Response {
    let returned = app
        .sign_ins()
        .return_from_issuer(query.as_deref().unwrap_or_default());
    returned.await.map_or_else(error_page, |(owner, code)| {
        let body = format!(
            "<p>Enter this code where you got the link:</p><h2><code>{code}</code></h2>\
             <p>It lets {} act as you at <b>{}</b>. If someone sent you the link, do not give \
             them the code.</p>",
            whose(&owner),
            escaped(&owner.server),
        );
        page(StatusCode::OK, "One more step", &body)
    })
}

fn whose(owner: &Owner) -> String {
    match owner.account() {
        Some(user) => format!("the gateway's user <b>{}</b>", escaped(user)),
        None => "the gateway itself".into(),
    }
}

fn error_page(error: SignInError) -> Response {
    let body = format!("<p>{}.</p>", escaped(&error.to_string()));
    page(status(&error), "Not signed in", &body)
}

fn page(status: StatusCode, title: &str, body: &str) -> Response {
    let html = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\">\
         <title>{title}</title><h1>{title}</h1>{body}</html>"
    );
    (status, Html(html)).into_response()
}

fn status(error: &SignInError) -> StatusCode {
    match error {
        SignInError::NoSuchServer | SignInError::Flow(FlowError::Gone) => StatusCode::NOT_FOUND,
        SignInError::NoAddress => StatusCode::CONFLICT,
        SignInError::Flow(FlowError::Busy)
        | SignInError::Credential(CredentialError::Unavailable(_)) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        SignInError::Flow(FlowError::WrongCode) | SignInError::Credential(_) => {
            StatusCode::BAD_REQUEST
        }
    }
}

impl IntoResponse for SignInError {
    fn into_response(self) -> Response {
        failure(status(&self), &self.to_string())
    }
}
