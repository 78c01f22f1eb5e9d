//! What the tests of inbound auth and of credentials share.

use crate::support::*;

/// The entry of `gateway.auth.keys` for `name`, with more `keys`. The user is `name` unless set.
pub(crate) fn key(name: &str, mut keys: Value) -> Value {
    keys["key"] = token_of(name).into();
    keys.as_object_mut()
        .unwrap()
        .entry("user")
        .or_insert(name.into());
    keys
}

pub(crate) fn token_of(name: &str) -> String {
    format!("key-of-{name}-0123456789")
}

/// Settings with a key that reaches everything for each of `users`.
pub(crate) fn keys_for(users: &[&str]) -> Value {
    let keys: Vec<_> = users.iter().map(|user| key(user, json!({}))).collect();
    json!({"auth": {"keys": keys}})
}

pub(crate) fn bearing(era: Era, token: &str) -> Profile {
    Profile::capable(era).header("authorization", &format!("Bearer {token}"))
}

/// A client with the key of `name`.
pub(crate) fn holder(era: Era, name: &str) -> Profile {
    bearing(era, &token_of(name))
}

pub(crate) fn echo() -> Request {
    Request::call("mock_echo", json!({}))
}

pub(crate) fn in_context(request: Request, context: Value) -> Request {
    request.meta("mcp-gateway/context", context)
}

/// Writes `setup`'s config, and waits until the gateway runs it.
pub(crate) async fn reload(gateway: &Gateway, setup: &Setup) {
    let reloads = || gateway.log().matches("reloaded the config").count();
    let before = reloads();
    setup.write_config();
    eventually("a reload", || async { (reloads() > before).then_some(()) }).await;
}

/// Waits for the end of a stream, on which no result may come.
pub(crate) async fn assert_ends(mut stream: Exchange) {
    while let Some(message) = stream.next_or_end().await {
        assert_eq!(message.get("result"), None, "{message:?}");
    }
}
