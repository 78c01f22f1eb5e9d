//! The faces that clients see. Both fronts serve both eras through the modules here, and differ only
//! in how bytes arrive and leave.

mod changes;
mod http;
mod inbound;
mod legacy;
mod modern;
mod outbox;
mod parking;
mod running;
mod stdio;
mod visit;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_auth::{Caller, RateLimiter};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{ListKind, Object, RpcError, WireLimits};
use tokio_util::sync::CancellationToken;

pub use http::{HttpFront, ListenError};
pub use stdio::serve_stdio;

use crate::Gateway;

const RETRY_AFTER_KEY: &str = "retry_after_seconds";

/// What all the clients of one front share.
struct Front {
    gateway: Gateway,
    parking: parking::Parking,
    requests: Arc<AtomicUsize>,
    streams: Arc<AtomicUsize>,
    rates: RateLimiter,
    /// Cancelled when the front begins to stop, which ends its notification streams.
    draining: CancellationToken,
}

/// One request or stream, counted until it is dropped.
struct Ticket(Arc<AtomicUsize>);

impl Front {
    fn new(gateway: Gateway) -> Arc<Self> {
        Arc::new(Self {
            draining: gateway.0.stopped.child_token(),
            gateway,
            parking: parking::Parking::default(),
            requests: Arc::default(),
            streams: Arc::default(),
            rates: RateLimiter::default(),
        })
    }

    fn wire_limits(&self) -> WireLimits {
        let limits = &self.gateway.config().settings.limits;
        WireLimits::new(limits.max_message_bytes, limits.max_nesting_depth)
    }

    fn admit_request(&self) -> Result<Ticket, RpcError> {
        let limit = self.gateway.config().settings.limits.max_requests;
        Ticket::take(&self.requests, limit, "limits.max_requests")
    }

    fn admit_stream(&self) -> Result<Ticket, RpcError> {
        let limit = self.gateway.config().settings.limits.max_sessions;
        Ticket::take(&self.streams, limit, "limits.max_sessions")
    }

    /// What a client must do merely to connect and to see its tools is free.
    fn check_rate(&self, caller: &Caller, name: &str) -> Result<(), RpcError> {
        let is_free = matches!(
            name,
            method::INITIALIZE | method::DISCOVER | method::PING | method::SET_LOG_LEVEL
        ) || ListKind::read_by(name).is_some();
        let limit = self.gateway.config().settings.limits.calls_per_minute;
        let Some(Err(wait)) = limit
            .filter(|_| !is_free)
            .map(|limit| self.rates.admit(caller.user(), limit))
        else {
            return Ok(());
        };
        let seconds = wait.as_secs() + 1;
        let message = format!("Over `limits.calls_per_minute`; try again in {seconds} seconds");
        Err(RpcError::internal(message).with_data(not_sent().with(RETRY_AFTER_KEY, seconds)))
    }

    /// A listen lasts for hours, and must not use up the room for calls.
    fn admit(&self, method: &str) -> Result<Ticket, RpcError> {
        match method {
            method::LISTEN => self.admit_stream(),
            _ => self.admit_request(),
        }
    }
}

impl Ticket {
    fn take(count: &Arc<AtomicUsize>, limit: usize, setting: &str) -> Result<Self, RpcError> {
        let ticket = Self(count.clone());
        if count.fetch_add(1, Ordering::Relaxed) < limit {
            Ok(ticket)
        } else {
            Err(overloaded(setting))
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn overloaded(setting: &str) -> RpcError {
    RpcError::internal(format!("The gateway is at `{setting}`; try again shortly"))
        .with_data(not_sent())
}

fn not_sent() -> Object {
    Object::new()
        .with("outcome", "not_sent")
        .with("retryable", true)
}

/// 128 random bits, as hex.
fn nonce() -> Result<String, RpcError> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|_| RpcError::internal("No randomness is available"))?;
    Ok(hex::encode(bytes))
}
