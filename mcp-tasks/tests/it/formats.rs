//! What released versions have stored. Add to these texts, and change none.

use std::sync::Arc;

use mcp_transport::wire::Outcome;

use crate::rig::*;

const SPEC: &str = concat!(
    r#"{"driver":"ordinary-tools","driver_data":"{\"status_tool\":\"s\",\"cancel_tool\":\"c\","#,
    r#"\"input_tool\":\"i\"}","id":"mcp-task-1","is_pinned":false,"name":"Report","#,
    r#""remote_id":"j","scope":"","server":"reports","takes_input":true,"thread":"default","#,
    r#""tool":"submit","upstream":"u","user":"ada"}"#,
);

/// Fails each request with the name of its tool.
struct Names;

#[async_trait::async_trait]
impl TaskTransport for Names {
    async fn request(&self, _: &TaskSpec, call: TaskCall) -> Result<Outcome, DriverError> {
        Err(DriverError::refused(
            call.request.params.text("name").unwrap(),
        ))
    }
}

#[test]
fn the_stored_form_of_a_state_does_not_change() {
    let stored = concat!(
        r#"{"status":"working","message":"m","error":"e","rpc_error":{"code":1},"result_bytes":2,"#,
        r#""is_tool_result":true,"artifact":{"uri":"u"},"inquiry":{"question":{"free_form":{"a":1.0}},"#,
        r#""asked":3,"unsent":{"input-3":"y"},"sent":["k"],"is_in_doubt":true,"refusals":1,"#,
        r#""was_echoed":true},"poll_after_ms":4,"poll_errors":5,"last_poll_error":"p","#,
        r#""is_degraded":true,"cancel":"acknowledged","cancel_attempts":6,"last_cancel_error":"c","#,
        r#""event_version":7,"event_fingerprint":"f"}"#,
    );
    assert_eq!(State::decode(stored).unwrap().encode(), stored);
}

#[test]
fn a_field_that_a_later_version_added_is_passed_over_and_a_state_may_lack_any() {
    let spec = TaskSpec::decode(&SPEC.replacen('{', r#"{"later":[1],"#, 1));
    assert_eq!(spec.unwrap(), TaskSpec::decode(SPEC).unwrap());
    let state = State::decode(r#"{"status":"working","later":1,"inquiry":{"later":1}}"#);
    assert_eq!(state.unwrap().status(), Status::Working);
}

#[tokio::test]
async fn a_stored_task_finds_its_driver_and_its_tools() {
    let (spec, transport) = (TaskSpec::decode(SPEC).unwrap(), Arc::new(Names));
    let toolsets = ToolsetDriver::new(transport.clone());
    assert_eq!(toolsets.name(), spec.driver);
    let called = [
        toolsets.poll(&spec, &Nudge::default()).await.err(),
        toolsets.cancel(&spec).await.err(),
        toolsets.answer(&spec, &Answer::Input(1.into())).await.err(),
    ];
    assert_eq!(
        called.map(|tool| tool.unwrap().to_string()),
        ["s", "c", "i"]
    );

    assert_eq!(
        ExtensionDriver::new(transport.clone()).name(),
        "tasks-extension"
    );
    assert_eq!(
        LegacyDriver::new(transport.clone()).name(),
        "tasks-2025-11-25"
    );
    assert_eq!(BackgroundDriver::new(transport).name(), "background-call");
}
