//! What the replies of a toolset's tools come to, and how that reads on the extension's wire.

use std::sync::Arc;

use mcp_config::TaskToolset;
use mcp_transport::wire::Outcome;

use crate::rig::*;

struct Says(Object);

#[async_trait::async_trait]
impl TaskTransport for Says {
    async fn request(&self, _: &TaskSpec, call: TaskCall) -> Result<Outcome, DriverError> {
        let params = call.request.params.to_json();
        assert_eq!(
            params.as_str(),
            r#"{"name":"status","arguments":{"task_id":"j"}}"#
        );
        Ok(Ok(self.0.clone()))
    }
}

/// The task after one poll that gave `result`.
async fn after(result: &str) -> (Detail, Object) {
    let driver = Arc::new(ToolsetDriver::new(Arc::new(Says(object(result)))));
    let setup = Setup::new(Tasks::default()).serving(["a"]);
    let tasks =
        TaskRuntime::new(Arc::new(MemoryTaskStore::default()), vec![driver], setup).unwrap();
    let toolset = TaskToolset::new("report", "submit", "status", "cancel");
    let accepted = object(r#"{"structuredContent":{"task_id":"j","status":"running"}}"#);
    let started = async move { ToolsetDriver::submission(spec("a"), &toolset, &accepted) };
    let id = tasks.submit(started).await.unwrap().spec.id;
    tasks.work(sleep(seconds(1))).await;
    let task = tasks.get(&id).await.unwrap();
    (
        tasks.detail(&task).await.unwrap(),
        tasks.on_the_wire(&task).await.unwrap(),
    )
}

async fn after_structure(members: &str) -> (Detail, Object) {
    after(&format!(
        r#"{{"structuredContent":{{"task_id":"j",{members}}}}}"#
    ))
    .await
}

#[tokio::test(start_paused = true)]
async fn a_malformed_reply_or_a_lost_job_fails_for_good() {
    let large = format!(
        r#""status":"input_required","input_required":{{"a":"{}"}}"#,
        "x".repeat(65_529)
    );
    for (members, cause) in [
        (r#""status":"paused""#, "paused"),
        (r#""state":"running""#, "`status` is missing"),
        (r#""status":"input_required""#, "`input_required`"),
        (r#""status":"running","poll_after_seconds":0"#, "positive"),
        (r#""status":"running","poll_after_seconds":1e999"#, "finite"),
        (
            r#""status":"completed","result_artifact":{"uri":"u"}"#,
            "`mime_type`",
        ),
        (r#""status":"failed","error":{}"#, "`error`"),
        (
            r#""status":"running","error_code":"task_not_found""#,
            "no longer knows",
        ),
        (&large, "65536 bytes"),
    ] {
        let (task, wire) = after_structure(members).await;
        assert_eq!(task.summary.status, Status::Failed, "{members:.80}");
        assert!(
            task.summary.error.as_ref().unwrap().contains(cause),
            "{task:?}"
        );
        assert_eq!(wire.text("status").unwrap(), "completed");
        assert!(
            wire.object("result")
                .unwrap()
                .get("isError")
                .unwrap()
                .is_true()
        );
    }
    for result in [
        r#"{"content":[{"type":"text","text":"{\"task_id\":\"j\",\"status\":\"running\"}"}]}"#,
        r#"{"structuredContent":{"task_id":"other","status":"running"}}"#,
    ] {
        assert_eq!(after(result).await.0.summary.status, Status::Failed);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_result_is_retried_whatever_its_structure_says() {
    let (task, wire) = after(&format!(
        r#"{{"isError":true,"content":[{{"type":"text","text":"{}"}}],"structuredContent":{{"error_code":"task_not_found"}}}}"#,
        "x".repeat(600)
    ))
    .await;
    assert_eq!(
        (task.summary.status, task.last_poll_error),
        (Status::Submitted, Some("x".repeat(500)))
    );
    assert_eq!(wire.text("status").unwrap(), "working");
}

#[tokio::test(start_paused = true)]
async fn a_result_keeps_its_digits_and_becomes_a_tool_result() {
    let result = r#"{"z":1234567890123456789012345,"a":0.10000000000000000000000000001}"#;
    let artifact = r#"{"uri":"s3://r","mime_type":"text/csv"}"#;
    let members =
        format!(r#""status":"completed","x":1,"result":{result},"result_artifact":{artifact}"#);
    let (task, wire) = after_structure(&members).await;
    assert!(serde_json::to_string(&task).unwrap().contains(result));
    assert_eq!(task.result_artifact.unwrap().as_str(), artifact);
    let call = wire.object("result").unwrap();
    assert_eq!(call.get("structuredContent").unwrap().as_str(), result);
    assert!(
        call.get("content")
            .unwrap()
            .mentions(r#""type":"resource_link""#)
    );
}

#[tokio::test(start_paused = true)]
async fn a_question_is_measured_without_its_white_space_and_becomes_an_elicitation() {
    let question = format!(
        r#"{{"prompt": "Say \"a b\"",{}"options": [1]}}"#,
        " ".repeat(70_000)
    );
    let (task, wire) = after_structure(&format!(
        r#""status":"input_required","input_required":{question}"#
    ))
    .await;
    assert_eq!(
        task.input_required.unwrap().as_str(),
        r#"{"prompt":"Say \"a b\"","options":[1]}"#
    );
    let request = wire
        .object("inputRequests")
        .unwrap()
        .object("input-1")
        .unwrap();
    assert_eq!(request.text("method").unwrap(), "elicitation/create");
    let message = request
        .object("params")
        .unwrap()
        .text("message")
        .unwrap()
        .into_owned();
    assert!(
        message.starts_with("Say \"a b\"") && message.contains("options"),
        "{message}"
    );
}
