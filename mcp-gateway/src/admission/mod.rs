//! Which requests are let in, from a front or an embedder. No user can take all of a limit.

mod quota;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use mcp_auth::{Caller, RateLimiter};
use mcp_config::Limits;
use mcp_transport::wire::ListKind;
use mcp_transport::wire::names::method;

pub(crate) use self::quota::Permit;
use self::quota::{Usage, UserQuota};
use crate::telemetry::Telemetry;
use crate::{Denial, Failure, FailureKind};

/// Smaller messages are not counted. The limits on connections and requests bound them.
pub(crate) const UNCOUNTED_BYTES: usize = 16 * 1024;

/// What each user holds of the gateway's limits. Every refusal is recorded.
pub(crate) struct Admission {
    requests: Arc<UserQuota>,
    streams: Arc<UserQuota>,
    bytes: Arc<UserQuota>,
    rates: RateLimiter,
    /// How many connections the process has descriptors for. An HTTP front sets it.
    pub(crate) connection_ceiling: OnceLock<usize>,
    telemetry: Arc<Telemetry>,
}

/// Counts a caller's large messages for as long as they are in memory.
#[derive(Clone)]
pub(crate) struct ByteCounter(Arc<UserQuota>, Caller);

impl Admission {
    pub(crate) fn new(telemetry: Arc<Telemetry>) -> Self {
        Self {
            requests: Arc::default(),
            streams: Arc::default(),
            bytes: Arc::default(),
            rates: RateLimiter::default(),
            connection_ceiling: OnceLock::new(),
            telemetry,
        }
    }

    /// Admits a request of the MCP method `name`, and counts it against its user's rate.
    pub(crate) fn admit(
        &self,
        limits: &Limits,
        caller: &Caller,
        name: &str,
    ) -> Result<Permit, Failure> {
        // A listen lasts for hours, and must not use up the room for calls.
        let permit = match name {
            method::LISTEN => self.take_stream(limits, caller),
            _ => self.take_request(limits, caller),
        };
        let permit = self.recorded(permit, caller, name)?;
        self.check_rate(limits, caller, name)?;
        Ok(permit)
    }

    /// Admits a request that has no MCP method, or whose method costs nothing against the rate.
    pub(crate) fn admit_request(
        &self,
        limits: &Limits,
        caller: &Caller,
    ) -> Result<Permit, Failure> {
        self.recorded(self.take_request(limits, caller), caller, "request")
    }

    /// Admits a stream of notifications.
    pub(crate) fn admit_stream(&self, limits: &Limits, caller: &Caller) -> Result<Permit, Failure> {
        self.recorded(self.take_stream(limits, caller), caller, "stream")
    }

    /// Raises `permit`, from [`ByteCounter::permit`], to the `bytes` of a body that have now arrived.
    pub(crate) fn admit_bytes(
        &self,
        limits: &Limits,
        permit: &mut Permit,
        bytes: usize,
    ) -> Result<(), Failure> {
        let before = permit.add(bytes.saturating_sub(permit.amount()));
        self.recorded(check_bytes(before, limits), permit.caller(), "request")
    }

    /// Counts one call against the rate. What a client must do to connect and see its tools is free.
    pub(crate) fn check_rate(
        &self,
        limits: &Limits,
        caller: &Caller,
        name: &str,
    ) -> Result<(), Failure> {
        let is_free = || {
            matches!(
                name,
                method::INITIALIZE | method::DISCOVER | method::PING | method::SET_LOG_LEVEL
            ) || ListKind::read_by(name).is_some()
        };
        let Some(limit) = limits.calls_per_minute.filter(|_| !is_free()) else {
            return Ok(());
        };
        let refuse =
            |wait: Duration| Failure::over_quota("limits.calls_per_minute", wait.as_secs() + 1);
        let admitted = self.rates.admit(caller.user(), limit);
        self.recorded(admitted.map_err(refuse), caller, name)
    }

    pub(crate) fn byte_counter(&self, caller: &Caller) -> ByteCounter {
        ByteCounter(self.bytes.clone(), caller.clone())
    }

    pub(crate) fn max_connections(&self, limits: &Limits) -> usize {
        let ceiling = self.connection_ceiling.get();
        ceiling.map_or(usize::MAX, |ceiling| limits.max_connections.min(*ceiling))
    }

    fn take_request(&self, limits: &Limits, caller: &Caller) -> Result<Permit, Failure> {
        let limit = (limits.max_requests, "limits.max_requests");
        let (permit, before) = self.take(&self.requests, caller, limits, limit)?;
        let per_user = limits.max_requests_per_user;
        if per_user.is_some_and(|most| before.own >= most) {
            return Err(Failure::over_quota("limits.max_requests_per_user", 1));
        }
        check_bytes(self.bytes.usage(caller), limits)?;
        Ok(permit)
    }

    fn take_stream(&self, limits: &Limits, caller: &Caller) -> Result<Permit, Failure> {
        let limit = (limits.max_sessions, "limits.max_sessions");
        Ok(self.take(&self.streams, caller, limits, limit)?.0)
    }

    /// Each request and each stream holds a connection, so either kind may have half of them.
    fn take(
        &self,
        quota: &Arc<UserQuota>,
        caller: &Caller,
        limits: &Limits,
        own_limit: (usize, &str),
    ) -> Result<(Permit, Usage), Failure> {
        let half = self.max_connections(limits).div_ceil(2);
        let (limit, setting) = if half < own_limit.0 {
            (half, "limits.max_connections")
        } else {
            own_limit
        };
        let mut permit = quota.permit(caller);
        let before = permit.add(1);
        if before.allows_more(limit) {
            Ok((permit, before))
        } else {
            Err(Failure::overloaded(setting))
        }
    }

    fn recorded<T>(
        &self,
        verdict: Result<T, Failure>,
        caller: &Caller,
        action: &str,
    ) -> Result<T, Failure> {
        verdict.inspect_err(|failure| {
            let denial = match failure.kind() {
                FailureKind::OverQuota(_) => Denial::RateLimit,
                _ => Denial::Overload,
            };
            (self.telemetry).denied(denial, Some(caller), action, &failure.to_string());
        })
    }
}

impl ByteCounter {
    pub(crate) fn permit(&self) -> Permit {
        self.0.permit(&self.1)
    }

    /// Counts `size` until `last`, the end of a reply, has been written. A reply is never refused,
    /// since its call has run. It keeps new requests out instead.
    pub(crate) fn count(&self, size: usize, last: Bytes) -> Bytes {
        if size <= UNCOUNTED_BYTES {
            return last;
        }
        let mut permit = self.permit();
        permit.add(size);
        permit.attached_to(last)
    }
}

/// One message of the largest size always fits. Replies can pass the limit, and must not then keep
/// out a user who holds nothing.
fn check_bytes(usage: Usage, limits: &Limits) -> Result<(), Failure> {
    let least = limits.max_message_bytes.saturating_mul(2);
    if usage.own == 0 || usage.allows_more(limits.max_buffered_bytes.max(least)) {
        Ok(())
    } else {
        Err(Failure::overloaded("limits.max_buffered_bytes"))
    }
}
