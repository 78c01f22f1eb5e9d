//! The gateway binary, seen from outside: real processes and sockets, mock servers behind them.
//!
//! A test named `GUARANTEE::legacy_to_modern` gives the client's era and then the upstream's, and
//! runs on both fronts and on every transport of that era.

#![cfg(test)]

mod bad_input;
mod breaker;
mod caching;
mod cancellation;
mod capabilities;
mod catalog;
mod changes;
mod children;
mod commands;
mod config_file;
mod fidelity;
mod gateway_sampling;
mod http_front;
mod http_upstreams;
mod input;
mod input_ownership;
mod modern_headers;
mod naming;
mod odd_servers;
mod parked_calls;
mod pool;
mod probe;
mod progress;
mod prompts;
mod reloading;
mod resources;
mod resumption;
mod schemas;
mod secrets;
mod server_endpoint;
mod session_state;
mod sessions;
mod sharing;
mod sign_in;
mod stopping;
mod supervision;
mod support;
mod tls;
mod tools;
mod upkeep;
mod url_elicitation;
mod workspaces;
