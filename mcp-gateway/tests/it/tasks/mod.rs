//! Durable tasks. The mocks hand every poll to the test, which says how the job stands.

mod background;
mod configs;
mod deploys;
mod embedded;
pub(crate) mod extension;
mod judging;
mod legacy;
mod owners;
mod reloads;
mod retries;
mod toolsets;
mod webhook;

use crate::support::*;

pub(crate) const EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// A mock named `mock` whose `submit` starts the job that its `id` argument names, and whose other
/// three tools wait for the test.
pub(crate) fn job_server(upstream: Upstream) -> Mock {
    let mock = Mock::start("mock", upstream);
    let mut script = mock.script();
    script.tool("submit", async |call| {
        let id = call.arguments().get("id").cloned().unwrap_or(json!("job"));
        call.reply(
            json!({"content": [], "structuredContent": {"task_id": id, "status": "running"}}),
        );
    });
    for tool in ["status", "cancel", "input"] {
        script.tool(tool, Call::hold);
    }
    drop(script);
    mock
}

pub(crate) fn toolset() -> Value {
    json!({"task_toolsets": [{
        "name": "Report", "submit_tool": "submit", "status_tool": "status",
        "cancel_tool": "cancel", "input_tool": "input",
    }]})
}

/// A gateway that soon takes over from one that has died.
pub(crate) fn brisk() -> Setup {
    let tasks = json!({"poll_interval_seconds": 1, "input_required_poll_interval_seconds": 5});
    setup().settings(json!({"tasks": tasks}))
}

pub(crate) fn with_toolset(mock: &Mock) -> Setup {
    brisk().server_with(mock, toolset())
}

pub(crate) fn short_leases(setup: Setup) -> Setup {
    setup.settings(json!({"tasks": {"lease_seconds": 5}}))
}

/// A client that takes tasks, of a gateway that serves `mock`.
pub(crate) async fn declaring_client(mock: &Mock) -> Client {
    brisk()
        .server(mock)
        .serve()
        .await
        .connect(declaring())
        .await
}

pub(crate) fn declaring() -> Profile {
    let capabilities = json!({"extensions": {EXTENSION: {}}, "elicitation": {"form": {}}});
    Profile::from(Era::Modern).capabilities(capabilities)
}

/// Calls `tool`, and gives the task's id from either kind of handle.
pub(crate) async fn start(client: &Client, tool: &str, arguments: Value) -> String {
    let reply = client.call(tool, arguments).await;
    let id = reply
        .result()
        .get("taskId")
        .unwrap_or_else(|| &reply.structured()["task_id"]);
    id.as_str().unwrap_or_else(|| panic!("{reply:?}")).into()
}

pub(crate) async fn submit(client: &Client) -> String {
    start(client, "mock_submit", json!({})).await
}

/// Answers the mock's next call, which must be of `tool`, with `fields` about the job asked for.
pub(crate) async fn say(mock: &Mock, tool: &str, fields: Value) -> Call {
    let call = mock.next_call().await;
    assert_eq!(call.request["params"]["name"], tool);
    report(&call, fields);
    call
}

pub(crate) fn report(call: &Call, mut fields: Value) {
    fields["task_id"] = call.arguments()["task_id"].clone();
    call.reply(json!({"content": [], "structuredContent": fields}));
}

pub(crate) async fn send(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = within("a REST reply", request.send()).await.unwrap();
    let status = response.status().as_u16();
    (status, response.json().await.unwrap_or_default())
}

/// Waits until `member` of the task's REST detail is `wanted`.
pub(crate) async fn until(
    gateway: &Gateway,
    id: &str,
    member: &str,
    wanted: impl Into<Value>,
) -> Value {
    let (path, wanted) = (format!("/api/mcp/tasks/{id}"), wanted.into());
    let check = async || {
        let (_, task) = send(gateway.admin(Method::GET, &path)).await;
        (task[member] == wanted).then_some(task)
    };
    eventually(&format!("the task's {member} to be {wanted}"), check).await
}

pub(crate) async fn get(client: &Client, id: &str) -> Value {
    let reply = client.request("tasks/get", json!({"taskId": id})).await;
    reply.result().clone()
}

pub(crate) async fn kill(gateway: &Gateway) {
    gateway.signal(Signal::KILL);
    gateway.exited().await;
}

/// Every user's tasks, newest first.
pub(crate) async fn all_tasks(gateway: &Gateway) -> Vec<Value> {
    let (_, tasks) = send(gateway.admin(Method::GET, "/api/mcp/tasks")).await;
    tasks.as_array().unwrap().clone()
}

/// What the files in the data directory hold, as far as it is text.
pub(crate) fn stored_text(setup: &Setup) -> String {
    let files = std::fs::read_dir(setup.data_dir()).unwrap();
    let bytes = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default());
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into()
}

/// A receiver that takes every event, and the `tasks` settings that name it.
pub(crate) fn receiver() -> (Mock, Value) {
    let receiver = Mock::start("receiver", Upstream::MODERN_HTTP);
    (receiver.script()).intercept(|_| Some(HttpReply::new(204, "text/plain", "")));
    let webhook = json!({"url": receiver.url(), "secret": format!("whsec_{}", "A".repeat(44))});
    (receiver, json!({"tasks": {"webhook": webhook}}))
}
