//! One user cannot read, slow, evict or lock out another. Ada is greedy or unlucky, and Bob is not.

mod failures;
mod large_results;
mod secrets;
mod shares;

use crate::callers::*;
use crate::support::*;

fn shared() -> Setup {
    setup().settings(keys_for(&["ada", "bob"]))
}

/// A modern client with the key of `user`, in `thread`.
fn in_thread(gateway: &Gateway, user: &str, thread: impl ToString) -> Client {
    gateway.client(holder(Era::Modern, user).header("x-mcp-thread", &thread.to_string()))
}

fn ada_and_bob(gateway: &Gateway) -> [Client; 2] {
    ["ada", "bob"].map(|user| gateway.client(holder(Era::Modern, user)))
}
