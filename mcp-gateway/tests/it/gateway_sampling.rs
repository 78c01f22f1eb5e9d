//! Sampling that the gateway answers itself, through a mock of a chat completions endpoint.

use std::sync::Arc;

use crate::support::*;

const API_KEY: &str = "plainly-the-models-key";
const URL_SECRET: &str = "hidden-in-the-query";

in_every_era_pair!(the_gateway_samples_and_the_client_is_not_asked);

/// An HTTP mock whose every request is answered by a function of its body.
struct Model(Mock);

impl Model {
    fn start(mut answer: impl FnMut(&Value) -> HttpReply + Send + 'static) -> Self {
        let mock = Mock::start("model", Upstream::LEGACY_HTTP);
        mock.script()
            .intercept(move |request| Some(answer(&request.message)));
        Self(mock)
    }

    fn saying(text: &'static str) -> Self {
        Self::start(move |_| completion(json!({"content": text}), "stop"))
    }

    fn requests(&self) -> Vec<Arc<Received>> {
        self.0.record()
    }

    fn serves(&self, mock: &Mock, sampling: Value) -> Setup {
        let base_url = format!("http://{}/v1/?tenant={URL_SECRET}", self.0.address());
        let llm = json!({"base_url": base_url, "api_key": API_KEY, "model": "usual"});
        let setup = setup().server_with(mock, json!({"sampling": sampling}));
        setup.settings(json!({"llm": llm}))
    }

    async fn client(&self, upstream: Upstream, sampling: Value) -> (Mock, Client) {
        let mock = Mock::start("mock", upstream);
        let client = any_client(self.serves(&mock, sampling)).await;
        (mock, client)
    }
}

fn json_reply(status: u16, body: Value) -> HttpReply {
    HttpReply::new(status, "application/json", body.to_string())
}

fn completion(message: Value, finish: &str) -> HttpReply {
    let choice = json!({"index": 0, "message": message, "finish_reason": finish});
    json_reply(200, json!({"model": "usual-2", "choices": [choice]}))
}

/// A call during which the mock samples, with `members` in place of the usual parameters.
fn sample(members: Value) -> Request {
    let mut request = question(SAMPLING);
    for (key, value) in members.as_object().unwrap() {
        request["params"][key] = value.clone();
    }
    Request::call("mock_ask", json!({"requests": [request]}))
}

fn answer(reply: &Reply) -> &Value {
    &reply.structured()["answers"][0]
}

async fn the_gateway_samples_and_the_client_is_not_asked(route: Route) {
    let (model, mock) = (Model::saying("Ada."), Mock::start("mock", route.upstream));
    let setup = model.serves(&mock, json!({"max_tokens_cap": 8}));
    let reply = setup.connect(route).await.send(ask(&[SAMPLING])).await;

    let expected = json!({
        "role": "assistant",
        "content": {"type": "text", "text": "Ada."},
        "model": "usual-2",
        "stopReason": "endTurn",
    });
    assert_eq!(answer(&reply), &expected);
    assert!(reply.asked.is_empty());
    let [request] = &model.requests()[..] else {
        panic!("the model was not asked exactly once");
    };
    let target = format!("/v1/chat/completions?tenant={URL_SECRET}");
    assert_eq!(request.target(), target);
    let authorization = format!("Bearer {API_KEY}");
    assert_eq!(request.header("authorization"), Some(&*authorization));
    let messages = json!([{"role": "user", "content": "Say your name."}]);
    let body = json!({"model": "usual", "max_tokens": 8, "messages": messages});
    assert_eq!(*request.message, body);
}

#[tokio::test]
async fn one_call_can_ask_both_the_model_and_the_client() {
    let routes = [Upstream::LEGACY_STDIO, Upstream::MODERN_STDIO].map(Route::to);
    each(routes.into_iter().flatten(), async |route| {
        let (model, mock) = (Model::saying("Ada."), Mock::start("mock", route.upstream));
        let gateway = model.serves(&mock, json!({})).start(route.front).await;
        let client = gateway.connect(Profile::capable(route.client)).await;
        let reply = client.send(ask(&[SAMPLING, ELICITATION, SAMPLING])).await;

        let answers = &reply.structured()["answers"];
        assert_eq!(answers[0]["content"]["text"], "Ada.");
        assert_eq!(answers[1], client.answer(ELICITATION));
        assert_eq!(answers[2], answers[0]);
        assert_eq!((reply.asked.len(), model.requests().len()), (1, 2));
    })
    .await;
}

#[tokio::test]
async fn without_a_block_the_client_samples_and_when_disabled_nobody_does() {
    let (model, mock) = (
        Model::saying("Ada."),
        Mock::start("mock", Upstream::LEGACY_STDIO),
    );
    for (sampling, is_answered) in [(Value::Null, true), (json!({"enabled": false}), false)] {
        let gateway = model.serves(&mock, sampling).serve().await;
        let client = gateway.connect(Profile::capable(Era::Legacy)).await;
        let reply = client.send(ask(&[SAMPLING])).await;
        assert_eq!(reply.message.get("result").is_some(), is_answered);
        assert_eq!(reply.asked.len(), usize::from(is_answered));
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_tool_loop_is_converted_both_ways_until_its_rounds_run_out() {
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::MODERN_HTTP];
    each(upstreams, async |upstream| {
        let function = json!({"name": "weather", "arguments": r#"{"city":"Oslo"}"#});
        let calls = json!([{"id": "call_7", "type": "function", "function": function}]);
        let message = json!({"role": "assistant", "content": null, "tool_calls": calls});
        let scripted = message.clone();
        let model = Model::start(move |_| completion(scripted.clone(), "tool_calls"));
        let (_mock, client) = model.client(upstream, json!({"max_tool_rounds": 1})).await;

        let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
        let mut params = question(SAMPLING)["params"].clone();
        params["tools"] = json!([{"name": "weather", "description": "Now", "inputSchema": schema}]);
        params["toolChoice"] = json!({"mode": "required"});
        let reply = client.send(sample(params.clone())).await;
        let input = json!({"city": "Oslo"});
        let uses = json!([{"type": "tool_use", "id": "call_7", "name": "weather", "input": input}]);
        assert_eq!(answer(&reply)["content"], uses);
        assert_eq!(answer(&reply)["stopReason"], "toolUse");

        let rain = json!([{"type": "text", "text": "Rain."}]);
        let result = json!({"type": "tool_result", "toolUseId": "call_7", "content": rain});
        params["messages"].as_array_mut().unwrap().extend([
            json!({"role": "assistant", "content": uses}),
            json!({"role": "user", "content": [result]}),
        ]);
        let refused = client.send(sample(params)).await;
        assert_contains(refused.error(), "max_tool_rounds");

        let body = &model.requests()[1].message;
        let function = json!({"name": "weather", "description": "Now", "parameters": schema});
        let tools = json!([{"type": "function", "function": function}]);
        assert_eq!(body["tools"], tools);
        assert_eq!(body["tool_choice"], "required");
        assert_eq!(body["messages"][1], message);
        let result = json!({"role": "tool", "tool_call_id": "call_7", "content": "Rain."});
        assert_eq!(body["messages"][2], result);
    })
    .await;
}

#[tokio::test]
async fn parameters_that_a_model_turns_down_are_renamed_or_dropped() {
    let model = Model::start(|body| {
        let mut unsupported = ["max_tokens", "temperature", "stop"].into_iter();
        let Some(parameter) = unsupported.find(|key| body.get(key).is_some()) else {
            return completion(json!({"content": "Ada."}), "stop");
        };
        let message = match parameter {
            "max_tokens" => "This model takes max_completion_tokens.",
            _ => "This model does not take that.",
        };
        let error = json!({"message": message, "param": parameter});
        json_reply(400, json!({"error": error}))
    });
    let (_mock, client) = model.client(Upstream::LEGACY_STDIO, json!({})).await;
    let request = sample(json!({"temperature": 0.1, "stopSequences": ["."]}));
    let reply = client.send(request).await;
    assert_eq!(answer(&reply)["content"]["text"], "Ada.");
    assert_eq!(model.requests()[3].message["max_completion_tokens"], 20);
}

#[tokio::test]
async fn a_failing_endpoint_is_a_refusal_that_holds_no_secret() {
    let elsewhere = Model::saying("Redirected.");
    let leak = json!({"error": {"message": format!("no {API_KEY} at {URL_SECRET}")}});
    let partial = json!({"error": {"message": "bad key plainly-the-***"}});
    let huge = "x".repeat(9 * 1024 * 1024);
    let cases = [
        (json_reply(500, leak.clone()), "no [REDACTED] at [REDACTED]"),
        (json_reply(200, leak), "no [REDACTED] at [REDACTED]"),
        (json_reply(401, partial), "gateway.llm.api_key"),
        (HttpReply::redirect(307, &elsewhere.0.url()), "not followed"),
        (HttpReply::new(200, "text/html", "<p>"), "not a chat"),
        (HttpReply::new(200, "application/json", huge), "exceeds"),
    ];
    let (replies, words): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let mut replies = replies.into_iter();
    let model = Model::start(move |_| replies.next().unwrap());
    let (mock, client) = model.client(Upstream::LEGACY_STDIO, json!({})).await;
    let assert_refused = async |words: &str| {
        let reply = client.send(ask(&[SAMPLING])).await;
        assert_eq!(reply.error()["data"]["code"], -1, "{reply:?}");
        assert_contains(reply.error(), words);
        client.gateway().wait_for_log(&["refused", words]).await;
    };
    for words in words {
        assert_refused(words).await;
    }
    model.0.stop().await;
    assert_refused("the request to the model endpoint failed").await;

    assert!(elsewhere.requests().is_empty());
    for seen in [client.gateway().log(), format!("{:?}", mock.record())] {
        assert_lacks(&seen, "plainly-the-");
        assert_lacks(&seen, URL_SECRET);
    }
}

#[tokio::test]
async fn a_silent_endpoint_is_given_up_at_the_timeout() {
    let model = Model::saying("Too late.");
    model.0.pause();
    let sampling = json!({"timeout": 1});
    let (_mock, client) = model.client(Upstream::MODERN_STDIO, sampling).await;
    let reply = client.send(ask(&[SAMPLING])).await;
    reply.assert_error_names("sampling.timeout");
}

#[tokio::test]
async fn the_rate_limit_spans_a_servers_users_and_the_audit_holds_no_prompt() {
    let model = Model::saying("Ada.");
    let sampling = json!({"max_rpm": 1, "log_level": "warning"});
    let (_mock, client) = model.client(Upstream::LEGACY_STDIO, sampling).await;
    client.send(ask(&[SAMPLING])).await.result();
    let gateway = client.gateway();
    let bob = Profile::from(Era::Modern).header("x-mcp-user", "bob");
    let refused = gateway.connect(bob).await.send(ask(&[SAMPLING])).await;
    assert_contains(refused.error(), "max_rpm");
    assert_eq!(model.requests().len(), 1);

    let record = ["WARN", "sampling request", "mock", "usual"];
    gateway.wait_for_log(&record).await;
    assert_lacks(gateway.log(), "Say your name");
}
