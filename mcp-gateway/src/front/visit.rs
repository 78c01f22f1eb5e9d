//! Who a request is from, once its token, its headers and its `_meta` have had their say.

use mcp_auth::{Caller, Identity, Supplied};
use mcp_transport::Client;
use mcp_transport::wire::RpcError;

use crate::Origin;

#[derive(Clone)]
pub(super) struct Visit {
    pub(super) identity: Identity,
    pub(super) caller: Caller,
    pub(super) supplied: Supplied,
}

/// Why a request cannot be taken as it says.
pub(super) enum VisitError {
    Malformed(RpcError),
    Forbidden(RpcError),
}

impl From<VisitError> for RpcError {
    fn from(error: VisitError) -> Self {
        let (VisitError::Malformed(error) | VisitError::Forbidden(error)) = error;
        error
    }
}

impl Visit {
    pub(super) fn new(identity: Identity) -> Self {
        Self {
            caller: identity.caller.clone(),
            identity,
            supplied: Supplied::default(),
        }
    }

    pub(super) fn act_as(&mut self, user: &str) -> Result<(), VisitError> {
        let caller = self.caller.clone().with_user(user).map_err(malformed)?;
        if !self.identity.may_act_as(user) {
            let problem =
                "Naming a user needs a key with `act_as_user`, and a user other than `local`";
            return Err(VisitError::Forbidden(RpcError::invalid_request(problem)));
        }
        self.caller = caller;
        Ok(())
    }

    pub(super) fn enter_thread(&mut self, thread: &str) -> Result<(), VisitError> {
        self.caller = self.caller.clone().with_thread(thread).map_err(malformed)?;
        Ok(())
    }

    pub(super) fn origin(self, client: Client) -> Origin {
        let mut origin = Origin::new(self.caller, client);
        origin.grant = self.identity.grant;
        origin.supplied = self.supplied;
        origin
    }
}

pub(super) fn malformed(problem: impl std::fmt::Display) -> VisitError {
    VisitError::Malformed(RpcError::invalid_params(format!(
        "Invalid caller: {problem}"
    )))
}
