//! What the tests of supervision, the breaker, the pool and reloads share.

use crate::support::*;

pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// A client of one thread of one user.
pub(crate) fn caller(gateway: &Gateway, user: &str, thread: &str) -> Client {
    let profile = Profile::from(Era::Modern).header("x-mcp-user", user);
    gateway.client(profile.header("x-mcp-thread", thread))
}

/// The process that serves `client`'s next call to `mock`.
pub(crate) async fn pid_serving(client: &Client, mock: &Mock) -> u32 {
    let request = Request::call(&format!("{}_hold", mock.name()), json!({}));
    let (exchange, call) = begin_held(client, mock, request).await;
    finish(exchange, &call).await;
    call.peer.pid.expect("a child process")
}

/// Answers a held call, and expects the answer to arrive.
pub(crate) async fn finish(exchange: Exchange, call: &Call) {
    call.reply_text("finished");
    assert_eq!(exchange.reply().await.text(), "finished");
}

pub(crate) async fn wait_for_state(gateway: &Gateway, server: &str, state: &str) -> Value {
    gateway
        .wait_for_status(server, |status| status["state"] == state)
        .await
}

/// Waits until the gateway's own children have ended and are not zombies either.
pub(crate) async fn wait_until_reaped(pids: &[u32]) {
    let exists = |pid: &u32| is_running(*pid) || is_zombie(*pid);
    let reaped = || async { (!pids.iter().any(exists)).then_some(()) };
    eventually(&format!("processes {pids:?} to be reaped"), reaped).await;
}

/// The HTTP status of a POST to an admin route.
pub(crate) async fn post_as_admin(gateway: &Gateway, path: &str) -> u16 {
    let response = within(path, gateway.admin(Method::POST, path).send()).await;
    response.unwrap().status().as_u16()
}

/// Writes the config and waits until it is in use, which a disabled entry named `marker` shows.
pub(crate) async fn reload(gateway: &Gateway, setup: &Setup, marker: &str) {
    let entry = json!({"command": "true", "enabled": false});
    setup.clone().entry(marker, entry).write_config();
    wait_for_state(gateway, marker, "disabled").await;
}
