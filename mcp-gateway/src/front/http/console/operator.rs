//! Whose tools the console shows and calls.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::request::Parts;
use mcp_transport::Client;
use mcp_transport::wire::Version;

use crate::Origin;
use crate::front::Ticket;
use crate::front::http::App;
use crate::front::http::problem::Problem;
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
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let visitor = Visitor::from_request_parts(parts, app).await?;

        let mut origin = visitor.visit.clone().origin(Client::new(Version::LEGACY));
        origin.uses_tool_search = false;
        let ticket = app.front.admit_request(&origin.caller);
        Ok(Self {
            visitor,
            origin,
            _ticket: ticket.map_err(Refusal::overloaded)?,
        })
    }
}
