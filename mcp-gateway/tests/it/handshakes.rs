//! Legacy servers that refuse the usual handshake.

use crate::support::*;

/// A mock that answers `initialize` with the error that `refusal` has for its params, if any.
fn particular(upstream: Upstream, refusal: fn(&Value) -> Option<Value>) -> Mock {
    let mock = Mock::start("mock", upstream);
    mock.script().on("initialize", move |call| async move {
        match refusal(&call.request["params"]) {
            Some(error) => call.fail(error),
            None => call.answer_as_usual(),
        }
    });
    mock
}

#[tokio::test]
async fn a_server_is_offered_the_revision_that_its_refusal_names() {
    each(Upstream::of(Era::Legacy), async |upstream| {
        let mock = particular(upstream, |params| {
            let data = json!({"supported": ["2024-11-05", "2025-06-18", "2099-01-01"]});
            let error = json!({"code": -32602, "message": "Unsupported", "data": data});
            (params["protocolVersion"] != "2025-06-18").then_some(error)
        });
        mock.script().version = "2025-06-18";
        let client = any_client(setup().server(&mock)).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        assert_eq!(mock.count("initialize"), 2);
    })
    .await;
}

#[tokio::test]
async fn the_date_in_protocol_is_the_one_offered() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let _client = any_client(setup().server_with(&mock, json!({"protocol": "2025-03-26"}))).await;
    let offer = mock.wait_for("initialize", 1).await;
    assert_eq!(offer["params"]["protocolVersion"], "2025-03-26");
}

#[tokio::test]
async fn a_server_that_cannot_read_the_members_of_capabilities_gets_none() {
    each(Upstream::of(Era::Legacy), async |upstream| {
        let mock = particular(upstream, |params| {
            let offered = &params["capabilities"];
            let is_bare = [&offered["elicitation"], &offered["sampling"]] == [&json!({}); 2];
            let error = json!({"code": -32603, "message": "Unrecognized field \"form\""});
            (!is_bare || offered.get("extensions").is_some()).then_some(error)
        });
        let gateway = setup().server(&mock).serve().await;
        let client = gateway.connect(Profile::capable(Era::Legacy)).await;
        assert_eq!(client.send(ask(&[ELICITATION])).await.asked.len(), 1);
    })
    .await;
}

#[tokio::test]
async fn hermess_other_spellings_of_protocol_and_args_are_honoured() {
    let mock = Mock::start("mock", Upstream::MODERN_STDIO);
    let args = mock.entry()["args"].to_string();
    let keys = json!({"protocol": "stateless", "args": args});
    let client = any_client(setup().server_with(&mock, keys)).await;
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
}
