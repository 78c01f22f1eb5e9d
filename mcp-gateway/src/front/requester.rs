//! Who a request is from, once its token, its headers and its `_meta` have had their say.

use std::sync::Arc;

use mcp_auth::{Caller, Identity, Supplied};
use mcp_transport::Client;
use mcp_transport::wire::RpcError;

use crate::telemetry::{Denial, TraceHeaders};
use crate::{Gateway, Origin};

/// An identity, and the caller and the secrets that its request names.
#[derive(Clone)]
pub(super) struct Requester {
    pub(super) identity: Identity,
    pub(super) caller: Caller,
    pub(super) supplied: Supplied,
    pub(super) idempotency_key: Option<Arc<str>>,
    pub(super) trace_headers: Option<Arc<TraceHeaders>>,
}

/// Why a request cannot be taken as it says.
pub(super) enum RequesterError {
    Malformed(RpcError),
    /// With the user who tried to act as another.
    Forbidden(RpcError, Caller),
}

impl RequesterError {
    /// Leaves an audit record, if it is a denial.
    pub(super) fn recorded(self, gateway: &Gateway) -> Self {
        if let Self::Forbidden(_, caller) = &self {
            (gateway.telemetry()).denied(Denial::Forbidden, Some(caller), "act_as_user", "");
        }
        self
    }
}

impl From<RequesterError> for RpcError {
    fn from(error: RequesterError) -> Self {
        let (RequesterError::Malformed(error) | RequesterError::Forbidden(error, _)) = error;
        error
    }
}

impl Requester {
    pub(super) fn new(identity: Identity) -> Self {
        Self {
            caller: identity.caller.clone(),
            identity,
            supplied: Supplied::default(),
            idempotency_key: None,
            trace_headers: None,
        }
    }

    pub(super) fn act_as(&mut self, user: &str) -> Result<(), RequesterError> {
        let caller = self.caller.clone().with_user(user).map_err(malformed)?;
        if !self.identity.may_act_as(user) {
            let problem =
                "Naming a user needs a key with `act_as_user`, and a user other than `local`";
            let error = RpcError::invalid_request(problem);
            return Err(RequesterError::Forbidden(
                error,
                self.identity.caller.clone(),
            ));
        }
        self.caller = caller;
        Ok(())
    }

    pub(super) fn enter_thread(&mut self, thread: &str) -> Result<(), RequesterError> {
        self.caller = self.caller.clone().with_thread(thread).map_err(malformed)?;
        Ok(())
    }

    pub(super) fn origin(self, client: Client) -> Origin {
        let mut origin = Origin::new(self.caller, client);
        origin.grant = self.identity.grant;
        origin.grant_basis = self.identity.basis;
        origin.supplied = self.supplied;
        origin.idempotency_key = self.idempotency_key;
        origin.trace_headers = self.trace_headers;
        origin
    }
}

pub(super) fn malformed(problem: impl std::fmt::Display) -> RequesterError {
    RequesterError::Malformed(RpcError::invalid_params(format!(
        "Invalid caller: {problem}"
    )))
}
