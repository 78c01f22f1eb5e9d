//! A bad message gets its error, and the connection and other calls carry on.

use crate::support::*;

fn echo() -> Request {
    Request::call("mock_echo", json!({})).id(5)
}

/// Runs `misbehave` in each era on each front, while another call is in progress.
async fn beside_a_healthy_call(misbehave: impl AsyncFn(&Client)) {
    each(Route::to(Upstream::LEGACY_STDIO), async |route| {
        let mock = Mock::start("mock", route.upstream);
        let limits = json!({"max_message_bytes": 50_000, "max_nesting_depth": 32});
        let client = setup().limits(limits).server(&mock).connect(route).await;
        let (bystander, call) = begin_held(&client, &mock, hold()).await;

        misbehave(&client).await;

        assert_eq!(mock.count("tools/call"), 1, "a bad call went upstream");
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        call.reply_text("unharmed");
        assert_eq!(bystander.reply().await.text(), "unharmed");
        assert!(client.strays().is_empty(), "{:?}", client.strays());
    })
    .await;
}

#[tokio::test]
async fn text_that_is_not_json_is_a_parse_error() {
    beside_a_healthy_call(async |client| {
        let trailing = client.text_of(&echo()) + " extra";
        let texts: [&[u8]; 4] = [
            b"hello",
            br#"{"jsonrpc":"2.0","method":"#,
            b"{\"jsonrpc\":\"2.0\",\"method\":\"\xff\xfe\"}",
            trailing.as_bytes(),
        ];
        for text in texts {
            let reply = client.send_text(text, &echo()).await;
            reply.assert_refused(400, -32700);
        }
    })
    .await;
}

#[tokio::test]
async fn json_that_is_not_a_request_is_invalid_and_keeps_a_readable_id() {
    beside_a_healthy_call(async |client| {
        for (message, id) in [
            (json!(42), Value::Null),
            (json!([]), Value::Null),
            (
                json!({"jsonrpc": "2.0", "id": {}, "method": "x"}),
                json!(null),
            ),
            (
                json!({"jsonrpc": "2.0", "id": null, "method": "x"}),
                json!(null),
            ),
            (json!({"id": 5, "method": "tools/call"}), json!(5)),
            (json!({"jsonrpc": "1.0", "id": 5, "method": "x"}), json!(5)),
            (
                json!({"jsonrpc": "2.0", "id": "five", "method": 7}),
                json!("five"),
            ),
            (json!({"jsonrpc": "2.0", "id": 5}), json!(5)),
        ] {
            let reply = client.send_text(message.to_string(), &echo()).await;
            reply.assert_refused(400, -32600);
            assert_eq!(reply["id"], id, "for {message}");
        }
    })
    .await;
}

#[tokio::test]
async fn duplicate_keys_are_refused_at_every_level_that_the_gateway_reads() {
    beside_a_healthy_call(async |client| {
        let text = client.text_of(&echo().progress(1));
        for (member, twice) in [
            (r#""method":"#, r#""method":"ping","method":"#),
            (r#""name":"mock"#, r#""name":"mock_hold","name":"mock"#),
            (r#""name":"mock"#, r#""n\u0061me":"mock_hold","name":"mock"#),
            (
                r#""progressToken":"#,
                r#""progressToken":2,"progressToken":"#,
            ),
        ] {
            let reply = client.send_text(text.replace(member, twice), &echo()).await;
            reply.assert_refused(400, -32600);
        }
    })
    .await;
}

#[tokio::test]
async fn an_oversized_message_names_the_limit() {
    beside_a_healthy_call(async |client| {
        let request = echo().param("arguments", json!({"text": "x".repeat(60_000)}));
        let reply = client.send_text(client.text_of(&request), &echo()).await;
        reply.assert_error_names("max_message_bytes");
        assert_eq!(reply.status.unwrap_or(413), 413);
    })
    .await;
}

#[tokio::test]
async fn a_message_nested_too_deeply_names_the_limit() {
    beside_a_healthy_call(async |client| {
        for depth in [40, 20_000] {
            let nested = format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
            let text = client.text_of(&echo().raw_param("arguments", &nested));
            let reply = client.send_text(text, &echo()).await;
            reply.assert_refused(400, -32600);
            reply.assert_error_names("max_nesting_depth");
        }
    })
    .await;
}

#[tokio::test]
async fn brackets_inside_text_are_not_nesting() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().limits(json!({"max_nesting_depth": 32}));
    let client = any_client(setup.server(&mock)).await;
    let arguments = json!({"text": "\\\"[{".repeat(100)});
    let reply = client.call("mock_echo", arguments.clone()).await;
    assert_eq!(reply.structured()["arguments"], arguments);
}

#[tokio::test]
async fn an_unknown_method_or_a_call_without_a_name_is_refused() {
    beside_a_healthy_call(async |client| {
        let status = if client.era() == Era::Modern {
            404
        } else {
            200
        };
        let reply = client.request("tools/invent", json!({})).await;
        reply.assert_refused(status, -32601);

        for params in [json!({}), json!({"name": 7})] {
            let reply = client.request("tools/call", params).await;
            // Modern HTTP may first notice that `Mcp-Name` is missing.
            let code = reply.error()["code"].as_i64();
            assert!(matches!(code, Some(-32602 | -32020)), "{reply:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn notifications_and_responses_that_mean_nothing_are_ignored() {
    each(Front::ALL, async |front| {
        let gateway = setup().start(front).await;
        let client = gateway.connect(Era::Legacy).await;
        client.notify("notifications/invented", json!({})).await;
        let cancel = "notifications/cancelled";
        client.notify(cancel, json!({"requestId": 404})).await;
        client.notify(cancel, json!({})).await;
        let response = json!({"jsonrpc": "2.0", "id": 404, "result": {}});
        client.deliver(&response).await;
        assert_eq!(client.request("ping", json!({})).await.result(), &json!({}));
        assert!(client.strays().is_empty(), "{:?}", client.strays());
    })
    .await;
}

#[tokio::test]
async fn batches_are_served_only_to_the_revisions_that_have_them() {
    each(Front::ALL, async |front| {
        let mock = Mock::start("mock", Upstream::MODERN_STDIO);
        for (version, has_batches) in [("2025-03-26", true), ("2025-06-18", false)] {
            let gateway = setup().server(&mock).start(front).await;
            let profile = Profile::from(Era::Legacy).version(version);
            let client = gateway.connect(profile).await;
            let [first, second] = [1, 2].map(|id| client.text_of(&echo().id(id)));
            let notification = json!({"jsonrpc": "2.0", "method": "notifications/invented"});
            let batch = format!("[{first},{notification},{second}]");
            let reply = client.send_text(batch, &echo()).await;
            if !has_batches {
                reply.assert_refused(400, -32600);
                continue;
            }
            let mut replies = reply.as_array().expect("an array of replies").clone();
            replies.sort_by_key(|reply| reply["id"].as_u64());
            let ids: Vec<&Value> = replies.iter().map(|reply| &reply["id"]).collect();
            assert_eq!(ids, [1, 2]);
            assert!(replies.iter().all(|reply| reply.get("result").is_some()));
        }
    })
    .await;
}

#[tokio::test]
async fn a_malformed_response_in_a_batch_is_not_answered() {
    each(Front::ALL, async |front| {
        let mock = Mock::start("mock", Upstream::MODERN_STDIO);
        let gateway = setup().server(&mock).start(front).await;
        let profile = Profile::from(Era::Legacy).version("2025-03-26");
        let client = gateway.connect(profile).await;
        let response = json!({"jsonrpc": "2.0", "id": "theirs", "result": 1});
        let batch = format!("[{response},{}]", client.text_of(&echo().id(1)));
        let reply = client.send_text(batch, &echo()).await;
        assert_eq!(reply.as_array().unwrap().len(), 1, "{reply:?}");
    })
    .await;
}
