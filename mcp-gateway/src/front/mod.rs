//! The faces that clients see. Both fronts serve both eras through the modules here, and differ only
//! in how bytes arrive and leave.

mod changes;
mod http;
mod inbound;
mod legacy;
mod modern;
mod outbox;
mod parking;
mod requester;
mod running;
mod stdio;

use std::sync::Arc;

use mcp_auth::{Caller, Sealer};
use mcp_config::Limits;
use mcp_transport::wire::{RpcError, WireLimits};
use tokio_util::sync::CancellationToken;

pub use http::{HttpFront, ListenError};
pub use stdio::StdioFront;

use crate::admission::{Admission, Permit};
use crate::{Failure, Gateway};

/// What all the clients of one front share.
struct Front {
    gateway: Gateway,
    /// Seals session ids and input handles.
    sealer: Sealer,
    parking: parking::Parking,
    /// Cancelled when the front begins to stop, which ends its notification streams.
    draining: CancellationToken,
}

impl Front {
    fn new(gateway: Gateway) -> Arc<Self> {
        Arc::new(Self {
            draining: gateway.pipeline.shutdown.0.child_token(),
            sealer: Sealer::new(&gateway.options.secret_key),
            parking: parking::Parking::default(),
            gateway,
        })
    }

    fn admission(&self) -> &Admission {
        &self.gateway.pipeline.admission
    }

    /// Admits a request that the front answers itself, outside the pipeline.
    fn admit_request(&self, caller: &Caller) -> Result<Permit, Failure> {
        (self.admission()).admit_request(self.gateway.snapshot().limits(), caller)
    }
}

fn wire_limits(limits: &Limits) -> WireLimits {
    WireLimits::new(limits.max_message_bytes, limits.max_nesting_depth)
}

fn nonce() -> Result<String, RpcError> {
    mcp_auth::random_id().map_err(|_| RpcError::internal("No randomness is available"))
}
