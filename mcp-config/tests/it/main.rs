//! The config crate, through its public API.

#![allow(
    clippy::unwrap_used,
    reason = "a helper that fails is a test that fails"
)]

mod access;
mod credentials;
mod diagnostics;
mod dialects;
mod edit;
mod files;
mod filters;
mod launch;
mod properties;
mod redaction;
mod settings;
mod support;
mod variables;
