//! What every module of these tests uses.

pub(crate) use serde_json::{Value, json};
pub(crate) use testkit::*;

pub(crate) const ELICITATION: &str = "elicitation/create";
pub(crate) const SAMPLING: &str = "sampling/createMessage";
pub(crate) const ROOTS: &str = "roots/list";
pub(crate) const PROGRESS: &str = "notifications/progress";

/// A gateway with no servers. Its first list waits for all of them, however busy the machine is.
pub(crate) fn setup() -> Setup {
    Setup::new(env!("CARGO_BIN_EXE_mcp-gateway")).limits(json!({"first_list_wait_seconds": 60}))
}

/// A mock named `mock`, and a client that reaches it by `route`.
pub(crate) async fn connect(route: Route) -> (Mock, Client) {
    let mock = Mock::start("mock", route.upstream);
    let client = setup().server(&mock).connect(route).await;
    (mock, client)
}

/// A legacy client on the HTTP front, for guarantees that do not depend on the client.
pub(crate) async fn any_client(setup: Setup) -> Client {
    setup.serve().await.connect(Era::Legacy).await
}

/// A call that waits for the test at the mock named `mock`.
pub(crate) fn hold() -> Request {
    Request::call("mock_hold", json!({}))
}

/// Starts `request`, and waits until the mock holds it.
pub(crate) async fn begin_held(client: &Client, mock: &Mock, request: Request) -> (Exchange, Call) {
    let exchange = client.begin(request);
    (exchange, mock.next_call().await)
}

/// An input request of one of the three kinds.
pub(crate) fn question(method: &str) -> Value {
    let params = match method {
        ELICITATION => json!({
            "message": "Who are you?",
            "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
        }),
        SAMPLING => json!({
            "messages": [{"role": "user", "content": {"type": "text", "text": "Say your name."}}],
            "maxTokens": 20,
        }),
        _ => json!({}),
    };
    json!({"method": method, "params": params})
}

/// A call during which the mock named `mock` makes these input requests in turn.
pub(crate) fn ask(methods: &[&str]) -> Request {
    let requests: Vec<Value> = methods.iter().copied().map(question).collect();
    Request::call("mock_ask", json!({"requests": requests}))
}

/// The text of a status's error, once it has one.
pub(crate) async fn failure_of(gateway: &Gateway, server: &str) -> String {
    let status = gateway.wait_for_status(server, |status| status["error"].is_string());
    status.await["error"].to_string()
}

#[track_caller]
pub(crate) fn assert_contains(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "no {words:?} in {text:.3000}");
}

#[track_caller]
pub(crate) fn assert_lacks(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(!text.contains(words), "{words:?} is in {text:.3000}");
}

/// Expects the error for a call that reached the server named `mock` and got no answer.
#[track_caller]
pub(crate) fn assert_outcome_unknown(reply: &Reply) {
    reply.assert_refused(200, -32603);
    let data = &reply.error()["data"];
    assert_eq!(data["server"], "mock", "{reply:?}");
    assert_eq!(data["outcome"], "unknown", "{reply:?}");
    assert_eq!(data["retryable"], false, "{reply:?}");
}

/// Writes a file that can be run.
#[cfg(unix)]
pub(crate) fn write_program(path: &std::path::Path, contents: impl AsRef<[u8]>) {
    use std::os::unix::fs::PermissionsExt;

    std::fs::write(path, contents).unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// Sets a soft limit of a process that the test has started, as its `owner` if that is another user.
#[cfg(target_os = "linux")]
pub(crate) fn set_limit(
    pid: u32,
    owner: Option<u32>,
    resource: &str,
    value: impl std::fmt::Display,
) {
    use std::os::unix::process::CommandExt;

    let mut command = std::process::Command::new("prlimit");
    if let Some(owner) = owner {
        command.uid(owner).gid(owner);
    }
    command.args([format!("--pid={pid}"), format!("--{resource}={value}:")]);
    assert!(command.status().unwrap().success());
}
