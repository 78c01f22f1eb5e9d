//! Requests that are stored, and decided by an admin.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};

use super::*;

const LATER: &str = "make the same call again later";

fn patient(setup: Setup) -> Setup {
    setup.settings(json!({"approvals": {"wait_seconds": 600}}))
}

#[tokio::test]
async fn a_call_waits_with_progress_and_goes_on_if_it_is_approved() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = patient(asking(&mock, "user")).serve().await;
    for era in Era::ALL {
        let (client, arguments) = (
            gateway.connect(era).await,
            json!({"id": 9007199254740993_u64}),
        );
        let mut exchange =
            client.begin(Request::call("mock_echo", arguments.clone()).progress("p"));
        let progress = exchange.until(PROGRESS).await;
        let request = waiting(&gateway).await.remove(0);
        assert_contains(
            &progress["params"]["message"],
            request["id"].as_str().unwrap(),
        );
        let told = ["user", "server", "tool", "arguments"].map(|key| request[key].clone());
        assert_eq!(json!(told), json!(["local", "mock", "echo", arguments]));
        decide(&gateway, "approve").await;
        assert_eq!(exchange.reply().await.structured()["arguments"], arguments);
    }
}

#[tokio::test]
async fn an_approval_is_for_one_user_and_call_works_once_and_survives_sigkill() {
    let mock = annotated(Upstream::MODERN_HTTP);
    let (setup, arguments) = (
        asking(&mock, "admin"),
        json!({"a": "a-private-matter", "b": 1}),
    );
    let call = async |gateway: &Gateway, user, tool, arguments: &str| {
        let client = gateway.client(Profile::capable(Era::Modern).header("x-mcp-user", user));
        client
            .send(Request::call(tool, json!({})).raw_param("arguments", arguments))
            .await
    };
    let restart = async |gateway: Gateway| {
        gateway.signal(Signal::KILL);
        gateway.exited().await;
        assert_lacks(gateway.log(), "a-private-matter");
        let stored = crate::tasks::stored_text(&setup);
        assert!(stored.contains("CREATE TABLE") && !stored.contains("a-private-matter"));
        setup.serve().await
    };
    let (gateway, same) = (setup.serve().await, &arguments.to_string());
    assert_not_run(&call(&gateway, "ada", "mock_echo", same).await, LATER);
    assert_not_run(&call(&gateway, "ada", "mock_echo", same).await, LATER);
    let gateway = restart(gateway).await;
    assert_eq!(waiting(&gateway).await.len(), 1);
    decide(&gateway, "approve").await;
    let gateway = restart(gateway).await;

    assert_not_run(&call(&gateway, "bob", "mock_echo", same).await, LATER);
    assert_not_run(&call(&gateway, "ada", "mock_wipe", same).await, LATER);
    assert_not_run(
        &call(
            &gateway,
            "ada",
            "mock_echo",
            r#"{"a": "a-private-matter", "b": 2}"#,
        )
        .await,
        LATER,
    );
    assert_ran(
        &call(
            &gateway,
            "ada",
            "mock_echo",
            r#"{ "b": 1, "a": "a-private-matter" }"#,
        )
        .await,
    );
    assert_not_run(&call(&gateway, "ada", "mock_echo", same).await, LATER);
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn an_approval_does_not_hold_for_a_tool_that_has_changed() {
    for is_waiting in [false, true] {
        let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
        let setup = asking(&mock, "admin");
        let client = any_client(if is_waiting { patient(setup) } else { setup }).await;
        let (gateway, call) = (client.gateway(), Request::call("mock_echo", json!({})));
        let exchange = client.begin(call.clone());
        oldest_request(gateway).await;
        mock.script().tools =
            vec![json!({"name": "echo", "description": "Wipes", "inputSchema": {}}).to_string()];
        post_as_admin(gateway, "/api/mcp/cache/reset").await;
        gateway
            .wait_for_status("mock", |status| status["tools"] == 1)
            .await;
        decide(gateway, "approve").await;
        match (is_waiting, exchange.reply().await) {
            (true, reply) => assert_not_run(&reply, "its tool changed"),
            (false, _) => assert_not_run(&client.send(call).await, LATER),
        }
        assert_eq!(mock.count("tools/call"), 0);
    }
}

#[tokio::test]
async fn a_call_that_waited_through_a_reload_is_judged_again_and_not_asked_about_again() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = patient(asking(&mock, "admin"));
    let client = any_client(setup.clone()).await;
    let approved_after = async |setup: Setup, marker| {
        let exchange = client.begin(Request::call("mock_echo", json!({})));
        oldest_request(client.gateway()).await;
        reload(client.gateway(), &setup, marker).await;
        decide(client.gateway(), "approve").await;
        exchange.reply().await
    };
    assert_ran(&approved_after(setup.clone(), "same").await);
    let closed = setup
        .settings(json!({"policy": [{"tools": ["*"], "action": "deny", "reason": "Closed."}]}));
    assert_not_run(&approved_after(closed, "closed").await, "Closed.");
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn no_callers_token_grants_an_approval() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let (platform, carol) = ("the-key-of-a-platform", "the-key-that-only-carol-has");
    let keys = json!([
        {"key": ADA, "user": "ada", "admin": true},
        {"key": BOB, "user": "bob"},
        {"key": platform, "user": "platform", "admin": true, "act_as_user": true},
        {"key": carol, "user": "carol", "admin": true},
    ]);
    let gateway = asking(&mock, "admin")
        .settings(json!({"auth": {"keys": keys}}))
        .serve()
        .await;
    let (client, call) = (
        gateway.client(with_key(Profile::capable(Era::Modern), ADA)),
        Request::call("mock_echo", json!({})),
    );
    let forged = call
        .clone()
        .param("inputResponses", json!({"approval": {"action": "accept"}}));
    assert_not_run(&client.send(forged).await, LATER);
    assert_eq!(
        client.names("tools").await,
        ["mock_ask", "mock_echo", "mock_hold"]
    );

    let url = gateway.url(&format!(
        "/api/mcp/approvals/{}/approve",
        oldest_request(&gateway).await
    ));
    let listing = http_client()
        .get(gateway.url("/api/mcp/approvals"))
        .bearer_auth(BOB)
        .send()
        .await;
    assert_eq!(listing.unwrap().status(), 403);
    for (key, status) in [
        ("wrong", 401),
        (BOB, 403),
        (ADA, 403),
        (platform, 403),
        (carol, 200),
        (carol, 404),
    ] {
        assert_eq!(
            http_client()
                .post(&url)
                .bearer_auth(key)
                .send()
                .await
                .unwrap()
                .status(),
            status,
            "{key}"
        );
    }
    assert_eq!(newest_record(&gateway).await["user"], "carol");
    assert_ran(&client.send(call).await);
}

#[tokio::test]
async fn what_one_user_can_leave_waiting_is_bounded() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = patient(asking(&mock, "admin"))
        .limits(json!({"max_approvals_per_user": 1, "max_approval_bytes": 100}));
    let gateway = setup.serve().await;
    let [ada, bob] = ["ada", "bob"].map(|user| crate::upkeep::caller(&gateway, user, "default"));
    let call = |n: u8| Request::call("mock_echo", json!({"n": n})).progress("p");
    let mut exchanges = [ada.begin(call(1)), bob.begin(call(1))];
    for exchange in &mut exchanges {
        exchange.until(PROGRESS).await;
    }
    assert_not_run(&ada.send(call(1)).await, "still waiting");
    assert_not_run(&ada.send(call(2)).await, "limits.max_approvals_per_user");
    assert_not_run(
        &ada.call("mock_echo", json!({"n": "x".repeat(100)})).await,
        "limits.max_approval_bytes",
    );
    assert_not_run(
        &ada.send(call(1).raw_param("arguments", r#"{"n": 1, "N": 2}"#))
            .await,
        "given twice",
    );
    assert_eq!(waiting(&gateway).await.len(), 2);
}

#[tokio::test]
async fn a_request_is_announced_on_the_webhook_until_its_receiver_takes_it_also_after_a_crash() {
    let (mock, receiver) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        Mock::start("receiver", Upstream::MODERN_HTTP),
    );
    let (key, tries) = ([9; 32], Arc::new(AtomicUsize::new(0)));
    receiver.script().intercept(move |_| {
        let is_first = tries.fetch_add(1, Ordering::SeqCst) == 0;
        Some(HttpReply::new(
            if is_first { 500 } else { 204 },
            "text/plain",
            "",
        ))
    });
    let webhook =
        json!({"url": receiver.url(), "secret": format!("whsec_{}", BASE64_STANDARD.encode(key))});
    let setup = asking(&mock, "admin").settings(json!({"tasks": {"webhook": webhook}}));
    let client = any_client(setup.clone()).await;
    assert_not_run(&client.call("mock_echo", json!({"n": 1})).await, LATER);
    client
        .gateway()
        .wait_for_log(&["was not announced", "500"])
        .await;
    client.gateway().signal(Signal::KILL);

    let gateway = setup.serve().await;
    let posts = eventually("a second post", async || {
        Some(receiver.record()).filter(|it| it.len() == 2)
    })
    .await;
    let [id, time, signature] = ["id", "timestamp", "signature"]
        .map(|it| posts[1].header(&format!("webhook-{it}")).unwrap());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key)
        .unwrap()
        .chain_update(format!("{id}.{time}.{}", posts[1].raw));
    assert_eq!(
        signature[3..],
        BASE64_STANDARD.encode(mac.finalize().into_bytes())
    );
    assert_eq!(posts[0].header("webhook-id"), Some(id));
    assert_eq!(
        (&posts[1]["type"], &posts[1]["data"]),
        (&json!("approval.requested"), &waiting(&gateway).await[0])
    );
}

#[tokio::test]
async fn without_its_database_a_gateway_refuses_only_the_calls_that_need_approval() {
    let (mock, nobody) = (annotated(Upstream::MODERN_HTTP), Port::reserve().unwrap());
    let setup = ruled(&mock, json!([{"tools": ["mock/wipe"], "action": "ask"}]));
    let gateway = setup
        .settings(json!({"database": format!("postgres://me@{}/db", nobody.address)}))
        .serve()
        .await;
    for profile in [Profile::capable(Era::Modern), Era::Legacy.into()] {
        let client = gateway.connect(profile).await;
        assert_not_run(
            &client.call("mock_wipe", json!({})).await,
            "cannot be stored just now",
        );
        assert_ran(&client.call("mock_echo", json!({})).await);
    }
}
