//! The wire types under generated input, and the pool under paused time. The transports themselves
//! are tested against real servers through the gateway binary.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "client")]
mod breaker;
#[cfg(feature = "client")]
mod eras;
#[cfg(feature = "client")]
mod fake;
mod framing;
mod generate;
#[cfg(feature = "client")]
mod pool;
mod relay;
#[cfg(feature = "client")]
mod supervision;
