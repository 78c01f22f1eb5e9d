//! The faces that clients see. Both fronts serve both eras through the modules here, and differ only
//! in how bytes arrive and leave.

mod admission;
mod changes;
mod http;
mod inbound;
mod legacy;
mod modern;
mod outbox;
mod parking;
mod running;
mod shares;
mod stdio;
mod visit;

use std::sync::Arc;

use mcp_transport::wire::{RpcError, WireLimits};
use tokio_util::sync::CancellationToken;

pub use http::{HttpFront, ListenError};
pub use stdio::StdioFront;

use self::admission::Admission;
use self::shares::Ticket;
use crate::Gateway;

/// What all the clients of one front share.
struct Front {
    gateway: Gateway,
    parking: parking::Parking,
    admission: Admission,
    /// Cancelled when the front begins to stop, which ends its notification streams.
    draining: CancellationToken,
}

impl Front {
    fn new(gateway: Gateway, admission: Admission) -> Arc<Self> {
        Arc::new(Self {
            draining: gateway.0.stopped.child_token(),
            gateway,
            parking: parking::Parking::default(),
            admission,
        })
    }

    fn wire_limits(&self) -> WireLimits {
        let limits = &self.gateway.config().settings.limits;
        WireLimits::new(limits.max_message_bytes, limits.max_nesting_depth)
    }
}

fn nonce() -> Result<String, RpcError> {
    mcp_auth::random_id().map_err(|_| RpcError::internal("No randomness is available"))
}
