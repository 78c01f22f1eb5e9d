//! Which requests are let in. No user can take all of a limit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcp_auth::{Caller, RateLimiter};
use mcp_config::Limits;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{ListKind, Object, RpcError};

use super::Front;
use super::shares::{Shares, Standing, Ticket};
use crate::gateway::RETRY_AFTER_KEY;
use crate::telemetry::Denial;

/// Smaller messages are not counted. The limits on connections and requests bound them.
pub(super) const UNCOUNTED_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct Admission {
    requests: Arc<Shares>,
    streams: Arc<Shares>,
    bytes: Arc<Shares>,
    rates: RateLimiter,
    /// How many connections the process has descriptors for. `None` on a front that has none.
    connection_ceiling: Option<usize>,
}

/// Counts a caller's large messages for as long as they are in memory.
#[derive(Clone)]
pub(super) struct Meter(Arc<Shares>, Caller);

impl Admission {
    pub(super) fn with_connection_ceiling(ceiling: usize) -> Self {
        Self {
            connection_ceiling: Some(ceiling),
            ..Self::default()
        }
    }

    pub(super) fn max_connections(&self, limits: &Limits) -> usize {
        let ceiling = self.connection_ceiling;
        ceiling.map_or(usize::MAX, |ceiling| ceiling.min(limits.max_connections))
    }

    /// Each request and each stream holds a connection, so either kind may have half of them.
    fn take(
        &self,
        shares: &Arc<Shares>,
        caller: &Caller,
        limits: &Limits,
        own_limit: (usize, &str),
    ) -> Result<(Ticket, Standing), RpcError> {
        let half = self.max_connections(limits).div_ceil(2);
        let (limit, setting) = if half < own_limit.0 {
            (half, "limits.max_connections")
        } else {
            own_limit
        };
        let mut ticket = shares.ticket(caller);
        let before = ticket.add(1);
        if before.allows_more(limit) {
            Ok((ticket, before))
        } else {
            Err(overloaded(setting))
        }
    }
}

impl Front {
    /// A listen lasts for hours, and must not use up the room for calls.
    pub(super) fn admit(&self, caller: &Caller, name: &str) -> Result<Ticket, RpcError> {
        let ticket = match name {
            method::LISTEN => self.take_stream(caller),
            _ => self.take_request(caller),
        };
        let ticket = self.recorded(ticket, caller, name)?;
        self.check_rate(caller, name)?;
        Ok(ticket)
    }

    /// For a request that has no MCP method, or whose method costs nothing against the rate.
    pub(super) fn admit_request(&self, caller: &Caller) -> Result<Ticket, RpcError> {
        self.recorded(self.take_request(caller), caller, "request")
    }

    pub(super) fn admit_stream(&self, caller: &Caller) -> Result<Ticket, RpcError> {
        self.recorded(self.take_stream(caller), caller, "stream")
    }

    fn recorded<T>(
        &self,
        verdict: Result<T, RpcError>,
        caller: &Caller,
        action: &str,
    ) -> Result<T, RpcError> {
        verdict.inspect_err(|error| {
            let denial = retry_after(error).map_or(Denial::Overload, |_| Denial::RateLimit);
            (self.gateway.telemetry()).denied(denial, Some(caller), action, &error.message());
        })
    }

    fn take_request(&self, caller: &Caller) -> Result<Ticket, RpcError> {
        let (admission, limits) = (&self.admission, &self.gateway.config().settings.limits);
        let limit = (limits.max_requests, "limits.max_requests");
        let (ticket, before) = admission.take(&admission.requests, caller, limits, limit)?;
        if limits
            .max_requests_per_user
            .is_some_and(|most| before.own >= most)
        {
            return Err(over_quota("limits.max_requests_per_user", 1));
        }
        check_bytes(admission.bytes.standing(caller), limits)?;
        Ok(ticket)
    }

    fn take_stream(&self, caller: &Caller) -> Result<Ticket, RpcError> {
        let (admission, limits) = (&self.admission, &self.gateway.config().settings.limits);
        let limit = (limits.max_sessions, "limits.max_sessions");
        Ok(admission.take(&admission.streams, caller, limits, limit)?.0)
    }

    /// Raises `ticket`, from [`Meter::ticket`], to the `bytes` of a body that have now arrived.
    pub(super) fn admit_bytes(&self, ticket: &mut Ticket, bytes: usize) -> Result<(), RpcError> {
        let before = ticket.add(bytes.saturating_sub(ticket.amount()));
        let verdict = check_bytes(before, &self.gateway.config().settings.limits);
        self.recorded(verdict, ticket.caller(), "request")
    }

    pub(super) fn meter(&self, caller: &Caller) -> Meter {
        Meter(self.admission.bytes.clone(), caller.clone())
    }

    /// What a client must do merely to connect and to see its tools is free.
    pub(super) fn check_rate(&self, caller: &Caller, name: &str) -> Result<(), RpcError> {
        let is_free = || {
            matches!(
                name,
                method::INITIALIZE | method::DISCOVER | method::PING | method::SET_LOG_LEVEL
            ) || ListKind::read_by(name).is_some()
        };
        let limit = self.gateway.config().settings.limits.calls_per_minute;
        let Some(limit) = limit.filter(|_| !is_free()) else {
            return Ok(());
        };
        let admitted = self.admission.rates.admit(caller.user(), limit);
        let refuse = |wait: Duration| over_quota("limits.calls_per_minute", wait.as_secs() + 1);
        self.recorded(admitted.map_err(refuse), caller, name)
    }
}

impl Meter {
    pub(super) fn ticket(&self) -> Ticket {
        self.0.ticket(&self.1)
    }

    /// Counts `size` until `last`, the end of a reply, has been written. A reply is never refused,
    /// since its call has run. It keeps new requests out instead.
    pub(super) fn count(&self, size: usize, last: Bytes) -> Bytes {
        if size <= UNCOUNTED_BYTES {
            return last;
        }
        let mut ticket = self.ticket();
        ticket.add(size);
        ticket.attached_to(last)
    }
}

/// One message of the largest size always fits. Replies can pass the limit, and must not then keep
/// out a user who holds nothing.
fn check_bytes(standing: Standing, limits: &Limits) -> Result<(), RpcError> {
    let least = limits.max_message_bytes.saturating_mul(2);
    if standing.own == 0 || standing.allows_more(limits.max_buffered_bytes.max(least)) {
        Ok(())
    } else {
        Err(overloaded("limits.max_buffered_bytes"))
    }
}

pub(super) fn overloaded(setting: &str) -> RpcError {
    RpcError::internal(format!("The gateway is at `{setting}`; try again shortly"))
        .with_data(not_sent())
}

/// A limit that is the user's own.
fn over_quota(setting: &str, seconds: u64) -> RpcError {
    RpcError::internal(format!("Over `{setting}`; try again in {seconds} seconds"))
        .with_data(not_sent().with(RETRY_AFTER_KEY, seconds))
}

/// How long a refusal says to wait, if it says.
pub(super) fn retry_after(error: &RpcError) -> Option<u64> {
    error.data()?.object().ok()?.get(RETRY_AFTER_KEY)?.decode()
}

fn not_sent() -> Object {
    Object::new()
        .with("outcome", "not_sent")
        .with("retryable", true)
}
