use std::time::Duration;

use mcp_config::Stdio;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, advance};

use super::*;

/// Replies with the request's `metadata.reply`, fails with its `failure`, or else never replies.
#[derive(Default)]
struct Scripted(Mutex<Vec<SamplingRequest>>);

#[async_trait]
impl Sampler for Scripted {
    async fn sample(&self, request: SamplingRequest) -> Result<Object, SamplingError> {
        let script = request.params.object("metadata").unwrap_or_default();
        self.0.lock().push(request);
        match (script.get("reply"), script.text("failure")) {
            (_, Some(failure)) => Err(SamplingError::failed(failure)),
            (Some(content), _) => Ok(Object::new().with("content", content.clone())),
            _ => std::future::pending().await,
        }
    }
}

struct Rig {
    model: Arc<Scripted>,
    responder: Arc<dyn Responder>,
}

fn server() -> Server {
    let mut child = Stdio::new("notes", ["--password", "hunter22"]);
    let env = [
        ("PROJECT", "field-notes"),
        ("NOTES_TOKEN", "open-sesame"),
        ("SEED", "9f86d081884c7d65"),
        (
            "DB",
            "postgres://app:swordfish@db/main?application=notebook",
        ),
    ];
    child.env = env.map(|(name, value)| (name.into(), value.into())).into();
    Server::new("notes", child)
}

impl Rig {
    fn new(edit: impl FnOnce(&mut Sampling)) -> Self {
        let mut server = server();
        edit(server.sampling.insert(Sampling::default()));
        let model = Arc::new(Scripted::default());
        let responder = responder(&server, model.clone(), Some("usual".into())).unwrap();
        Self { model, responder }
    }

    /// Sends a plain request, with `members` in place of its own.
    async fn ask(&self, members: Value) -> Outcome {
        let mut params = json!({
            "messages": [says("user")],
            "maxTokens": 100,
            "metadata": {"reply": text("Hello.")},
        });
        let members = members.as_object().unwrap().clone();
        params.as_object_mut().unwrap().extend(members);
        let params = Json::from(params).object().unwrap();
        let request = Request::new(method::SAMPLE, params);
        self.responder.ask(request).await
    }

    fn last(&self) -> SamplingRequest {
        self.model.0.lock().last().unwrap().clone()
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn says(role: &str) -> Value {
    json!({"role": role, "content": text("Hello.")})
}

fn tool_use() -> Value {
    json!({"type": "tool_use", "id": "1", "name": "look", "input": {}})
}

fn tool_result(id: &str) -> Value {
    json!({"type": "tool_result", "toolUseId": id, "content": []})
}

fn after_rounds(rounds: usize) -> Vec<Value> {
    let round = [
        json!({"role": "assistant", "content": [tool_use()]}),
        json!({"role": "user", "content": tool_result("1")}),
    ];
    let rounds = std::iter::repeat_n(round, rounds).flatten();
    [says("user")].into_iter().chain(rounds).collect()
}

#[track_caller]
fn assert_refused(outcome: Outcome, code: i64, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(error.message().contains(words), "{error}");
}

#[test]
fn only_an_enabled_block_gets_a_responder() {
    let mut server = server();
    assert!(responder(&server, Arc::new(Scripted::default()), None).is_none());
    server.sampling.insert(Sampling::default()).enabled = false;
    assert!(responder(&server, Arc::new(Scripted::default()), None).is_none());
}

#[tokio::test]
async fn the_model_is_the_configured_one_then_the_hint_then_the_default() {
    let cases = [
        (Some("pinned"), Some("hinted"), &[][..], Some("pinned")),
        (None, Some("hinted"), &[], Some("hinted")),
        (None, None, &[], Some("usual")),
        (None, Some("hinted"), &["small", "hinted"], Some("hinted")),
        (None, None, &["small", "usual"], Some("usual")),
        (None, None, &["small"], Some("small")),
        (None, Some("hinted"), &["small"], None),
        (Some("pinned"), None, &["small"], None),
    ];
    for (configured, hint, allowed, expected) in cases {
        let rig = Rig::new(|limits| {
            limits.model = configured.map(Into::into);
            limits.allowed_models = allowed.iter().map(ToString::to_string).collect();
        });
        let hints = json!({"modelPreferences": {"hints": [{}, {"name": hint}]}});
        let outcome = rig.ask(hints).await;
        match expected {
            Some(_) => assert_eq!(rig.last().model.as_deref(), expected),
            None => assert_refused(outcome, -1, "allowed_models"),
        }
    }
}

#[tokio::test]
async fn tokens_are_the_lower_of_the_request_and_the_cap() {
    let rig = Rig::new(|limits| limits.max_tokens_cap = 50);
    for (wanted, given) in [(json!(7), 7), (json!(51), 50), (json!(1e30), 50)] {
        rig.ask(json!({"maxTokens": wanted})).await.unwrap();
        assert_eq!(rig.last().max_tokens, given);
        assert_eq!(rig.last().params.get("maxTokens"), Some(&given.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_window_slides_and_refusals_take_no_place_in_it() {
    let rig = Rig::new(|limits| limits.max_rpm = 2);
    rig.ask(json!({"maxTokens": 0})).await.unwrap_err();
    let steps = [(0, true), (40, true), (19, false), (1, true), (39, false)];
    for (seconds, is_admitted) in steps.into_iter().chain([(1, true)]) {
        advance(Duration::from_secs(seconds)).await;
        let outcome = rig.ask(json!({})).await;
        if is_admitted {
            assert!(outcome.is_ok(), "{outcome:?}")
        } else {
            assert_refused(outcome, -1, "max_rpm")
        }
    }
    assert_eq!(rig.model.0.lock().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_silent_model_is_given_up_at_the_timeout() {
    let (rig, start) = (Rig::new(|_| {}), Instant::now());
    let outcome = rig.ask(json!({"metadata": {}})).await;
    assert_refused(outcome, -1, "sampling.timeout");
    assert_eq!(start.elapsed(), Duration::from_secs(30));
}

#[tokio::test]
async fn tool_rounds_are_counted_for_each_conversation() {
    let rig = Rig::new(|limits| limits.max_tool_rounds = 2);
    let use_tool = |messages: Vec<Value>| {
        rig.ask(json!({"messages": messages, "metadata": {"reply": [tool_use()]}}))
    };
    for rounds in [0, 0, 0, 1, 1] {
        use_tool(after_rounds(rounds)).await.unwrap();
    }
    // Another conversation's text reply does not renew this one's allowance.
    rig.ask(json!({})).await.unwrap();
    assert_refused(use_tool(after_rounds(2)).await, -1, "max_tool_rounds");
    rig.ask(json!({"messages": after_rounds(2)})).await.unwrap();

    let renewed = [after_rounds(2), vec![says("assistant")], after_rounds(1)];
    use_tool(renewed.concat()).await.unwrap();
}

#[tokio::test]
async fn zero_rounds_refuse_tools_before_the_model_is_asked() {
    let rig = Rig::new(|limits| limits.max_tool_rounds = 0);
    let outcome = rig.ask(json!({"tools": [{"name": "look"}]})).await;
    assert_refused(outcome, -1, "max_tool_rounds");
    assert!(rig.model.0.lock().is_empty());
    rig.ask(json!({"tools": []})).await.unwrap();
}

#[tokio::test]
async fn malformed_requests_never_reach_the_model() {
    let rig = Rig::new(|_| {});
    let asks = json!({"role": "assistant", "content": tool_use()});
    let user = |content: Value| json!({"role": "user", "content": content});
    let mixed = user(json!([tool_result("1"), text("And?")]));
    let cases = [
        (json!([]), "`messages`"),
        (json!([7]), "a message is not an object"),
        (json!([says("system")]), "role"),
        (json!([user(json!("bare"))]), "a content block"),
        (json!([asks]), "tool uses"),
        (json!([asks, says("user")]), "tool uses"),
        (json!([asks, user(tool_result("2"))]), "tool uses"),
        (json!([asks, mixed]), "tool uses"),
        (json!([user(tool_use()), user(tool_result("1"))]), "uses"),
        (json!(vec![says("user"); 10_001]), "more than 10000"),
    ];
    for (messages, words) in cases {
        assert_refused(rig.ask(json!({"messages": messages})).await, -32602, words);
    }
    let outcome = rig.ask(json!({"maxTokens": "many"})).await;
    assert_refused(outcome, -32602, "maxTokens");
    assert!(rig.model.0.lock().is_empty());
}

#[tokio::test]
async fn known_secrets_are_masked_in_text_and_shapes_too_in_errors() {
    let rig = Rig::new(|_| {});
    let leak = text("hunter22 open-sesame 9f86d081884c7d65 swordfish");
    let masked = text("[REDACTED] [REDACTED] [REDACTED] [REDACTED]");
    let lists = (json!([leak, tool_use()]), json!([masked, tool_use()]));
    for (reply, expected) in [(leak, masked), lists] {
        let result = rig.ask(json!({"metadata": {"reply": reply}})).await;
        assert_eq!(result.unwrap().get("content"), Some(&expected.into()));
    }
    let failure = json!({"metadata": {"failure": "hunter22 and sk-abc123 failed"}});
    assert_refused(
        rig.ask(failure).await,
        -1,
        "[REDACTED] and [REDACTED] failed",
    );
}

#[tokio::test]
async fn text_that_only_looks_secret_or_names_a_setting_is_unchanged() {
    let rig = Rig::new(|_| {});
    for words in [
        r#"get(url, token=read_token(), headers={"Authorization": "Bearer abc123"})"#,
        "Keys start like ghp_abc123.",
        "The notebook of field-notes.",
    ] {
        let result = rig.ask(json!({"metadata": {"reply": text(words)}})).await;
        assert_eq!(result.unwrap().get("content"), Some(&text(words).into()));
    }
}
