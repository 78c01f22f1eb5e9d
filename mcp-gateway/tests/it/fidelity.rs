//! Payloads arrive as the same bytes that were sent.

use crate::support::*;

/// What a typed or floating-point relay would change: order, digits, escapes and spacing.
const AWKWARD: &str = concat!(
    r#"{"z":9007199254740993,"a":1234567890123456789012345, "m":[0.123456789012345678901234567890,"#,
    r#"1.0,-0,1E+2,1e400],"lone":"\ud800","escaped":"\u00e9\/é","twice":1,"twice":2,"none":null}"#,
);

const SCHEMA: &str = concat!(
    r##"{"type":"object","properties":{"zeta":{"$ref":"#/$defs/Node"},"alpha":{"$ref":"##,
    r##""#/definitions/Old"},"any":{},"id":{"type":"integer","maximum":18446744073709551617}},"##,
    r##""additionalProperties":false,"$defs":{"Node":{"type":"object","properties":{"next":"##,
    r##"{"$ref":"#/$defs/Node"}}}},"definitions":{"Old":{"type":"string"}}}"##,
);

in_every_era_pair!(
    arguments_and_results_arrive_byte_for_byte,
    definitions_arrive_byte_for_byte,
    trace_context_and_other_meta_reach_the_server,
);

async fn arguments_and_results_arrive_byte_for_byte(route: Route) {
    let (mock, client) = connect(route).await;
    let request = hold().id(9_007_199_254_740_993_u64);
    let request = request
        .raw_param("arguments", AWKWARD)
        .raw_param("invented", AWKWARD);
    let (exchange, call) = begin_held(&client, &mock, request).await;
    for member in ["arguments", "invented"] {
        let sent = raw_at(&call.request.raw, &["params", member]);
        assert_eq!(sent, Some(AWKWARD));
    }

    let content = r#"[{"type":"hologram","z":1,"a":2},{"text":"hi","type":"text"}]"#;
    let members = format!(
        r#""zebra":{AWKWARD},"structuredContent":{AWKWARD},"content":{content},"isError":false"#
    );
    call.reply_raw(&format!(
        r#"{{{members},"_meta":{{"x.test/y":{AWKWARD}}}}}"#
    ));
    let reply = exchange.reply().await;
    assert_contains(&reply.raw, &members);
    let own_meta = raw_at(&reply.raw, &["result", "_meta", "x.test/y"]);
    assert_eq!(own_meta, Some(AWKWARD));
    assert_eq!(raw_at(&reply.raw, &["id"]), Some("9007199254740993"));
}

async fn definitions_arrive_byte_for_byte(route: Route) {
    let definition = |name: &str| {
        [
            &format!(r#"{{"title":"Rich","name":"{name}","outputSchema":{SCHEMA},"#),
            &format!(r#""inputSchema":{SCHEMA},"invented":{AWKWARD},"#),
            r#""annotations":{"readOnlyHint":true,"z":0},"icons":[{"src":"data:,x"}],"#,
            r#""execution":{"taskSupport":"forbidden"},"_meta":{"z":1,"a":2}}"#,
        ]
        .concat()
    };
    let mock = Mock::start("mock", route.upstream);
    mock.script().tools = vec![definition("rich")];
    let client = setup().server(&mock).connect(route).await;
    let reply = client.request("tools/list", json!({})).await;
    let expected = format!("[{}]", definition("mock_rich"));
    assert_eq!(raw_at(&reply.raw, &["result", "tools"]), Some(&*expected));
}

async fn trace_context_and_other_meta_reach_the_server(route: Route) {
    let (mock, client) = connect(route).await;
    let parent = "00-11112222333344445555666677778888-1111222233334444-01";
    let passed = [
        ("traceparent", parent),
        ("tracestate", "vendor=opaque"),
        ("baggage", "tenant=blue"),
        ("x.test/own", "kept"),
    ];
    let request = hold().meta("mcp-gateway/context", json!({"user": "local"}));
    let request = passed
        .iter()
        .fold(request, |request, (key, value)| request.meta(key, *value));
    let (_exchange, call) = begin_held(&client, &mock, request).await;
    for (key, value) in passed {
        assert_eq!(call.request.meta()[key], value);
    }
    assert_lacks(&call.request.raw, "mcp-gateway/context");
}

#[tokio::test]
async fn an_error_result_is_not_checked_against_the_output_schema() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let schema = json!({"type": "object", "required": ["total"]});
    mock.script().tools = vec![json!({"name": "hold", "outputSchema": schema}).to_string()];
    let client = any_client(setup().server(&mock)).await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    let result = json!({"isError": true, "content": [{"type": "text", "text": "disk full"}]});
    call.reply(result.clone());
    assert_eq!(exchange.reply().await.result(), &result);
}

#[tokio::test]
async fn line_breaks_between_tokens_never_break_a_frame() {
    const PRETTY: &str = "{\r\n  \"a\": [1,\r2],\n  \"b\": \"x\\ny\"\n}";
    let value: Value = serde_json::from_str(PRETTY).unwrap();

    let child = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&child)).await;
    let request = Request::call("mock_echo", json!({})).raw_param("arguments", PRETTY);
    assert_eq!(client.send(request).await.structured()["arguments"], value);

    each(Route::to(Upstream::LEGACY_HTTP), async |route| {
        let (mock, client) = connect(route).await;
        let result = format!(r#"{{"content":[],"structuredContent":{PRETTY}}}"#);
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        call.reply_raw(&result);
        assert_eq!(exchange.reply().await.structured(), &value);

        // Progress turns the HTTP front's reply into an event stream.
        let (exchange, call) = begin_held(&client, &mock, hold().progress(1)).await;
        call.progress(1, "first");
        call.reply_raw(&result.replace('\r', ""));
        assert_eq!(exchange.reply().await.structured(), &value);
    })
    .await;
}

#[tokio::test]
async fn eight_mebibytes_in_one_message_arrive_whole() {
    let text = "0123456789abcdef".repeat(1 << 19);
    let routes = Upstream::of(Era::Legacy).zip(Front::ALL.into_iter().cycle());
    // One after another, to leave the machine to the other tests.
    for (upstream, front) in routes {
        let mock = Mock::start("mock", upstream);
        let gateway = setup().server(&mock).start(front).await;
        let client = gateway.connect(Era::Legacy).await;
        let reply = client.call("mock_echo", json!({"text": text})).await;
        let is_whole = reply.structured()["arguments"]["text"] == text;
        assert!(is_whole, "{upstream:?} on {front:?}");
    }
}

#[tokio::test]
async fn a_reply_over_the_cap_fails_only_its_call_and_names_the_setting() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let setup = setup().limits(json!({"max_message_bytes": 100_000}));
        let client = any_client(setup.server(&mock)).await;
        let (bystander, other) = begin_held(&client, &mock, hold()).await;
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        call.reply_text(&"x".repeat(300_000));
        let reply = exchange.reply().await;
        reply.assert_error_names("max_message_bytes");
        other.reply_text("unharmed");
        assert_eq!(bystander.reply().await.text(), "unharmed");
    })
    .await;
}

/// The TypeScript SDK writes the id after the result.
#[tokio::test]
async fn a_line_over_the_cap_finds_its_call_when_the_id_comes_last() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().limits(json!({"max_message_bytes": 100_000}));
    let client = any_client(setup.server(&mock)).await;
    let (bystander, other) = begin_held(&client, &mock, hold()).await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    let result = json!({"id": other.request["id"], "text": "x".repeat(300_000)});
    let id = &call.request["id"];
    call.write(&format!(
        "{{\"result\":{result},\"jsonrpc\":\"2.0\",\"id\":{id}}}\n"
    ));
    let reply = exchange.reply().await;
    reply.assert_error_names("max_message_bytes");
    other.reply_text("unharmed");
    assert_eq!(bystander.reply().await.text(), "unharmed");
}
