//! The launch policy.
