//! The place for durable tasks: their state machine, drivers, lease worker and notifications.
//!
//! The crate holds no code yet. It may depend on `mcp-config` and the wire types of
//! `mcp-transport`, and must not know about SQL: it owns the traits that storage implements.
