//! Whose tools the console shows and calls.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::response::Response;
use http::StatusCode;
use http::request::Parts;
use mcp_auth::Identity;
use mcp_transport::Client;
use mcp_transport::wire::Version;

use crate::Origin;
use crate::front::Ticket;
use crate::front::http::App;
use crate::front::http::admin::failure;
use crate::front::http::authenticate::{bearer, identify};
use crate::front::http::reply::Refusal;
use crate::front::http::visitor::Visitor;

/// An admin as a caller. The admin key is the user `local`, as a command is. An API key stays its
/// own user, with its own grant.
pub(super) struct Operator {
    pub(super) visitor: Visitor,
    pub(super) origin: Origin,
    _ticket: Ticket,
}

impl FromRequestParts<Arc<App>> for Operator {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        let token = bearer(&parts.headers);
        let identity = if app.is_admin_key(token) {
            Some(Identity::local())
        } else {
            identify(&app.front.gateway, token).await.ok()
        };
        let lapsed = || failure(StatusCode::UNAUTHORIZED, "The token is no longer valid");
        parts.extensions.insert(identity.ok_or_else(lapsed)?);
        let visitor = Visitor::from_request_parts(parts, app).await;
        let visitor = visitor.map_err(refused)?;

        let mut origin = visitor.visit.clone().origin(Client::new(Version::LEGACY));
        origin.uses_tool_search = false;
        let ticket = app.front.admit_request(&origin.caller);
        let ticket = ticket.map_err(Refusal::overloaded);
        Ok(Self {
            visitor,
            origin,
            _ticket: ticket.map_err(refused)?,
        })
    }
}

/// A refusal in the shape of the other `/api` routes.
pub(super) fn refused(refusal: Refusal) -> Response {
    failure(refusal.status, &refusal.error.message())
}
