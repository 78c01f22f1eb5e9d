//! A legacy server's call waits behind a handle while a modern client finds an answer.

use crate::support::*;

fn user(name: &str) -> Profile {
    (Profile::capable(Era::Modern).named(name)).header("x-mcp-user", name)
}

/// Starts a call, and returns the retry that would resume it and the handle in that retry.
async fn park(client: &Client) -> (Request, String) {
    let interim = client.begin(ask(&[ELICITATION])).reply().await;
    let retry = client.retry_of(ask(&[ELICITATION]), &interim);
    let handle = interim.result()["requestState"].as_str().unwrap();
    (retry, handle.into())
}

async fn assert_rejected(client: &Client, retry: Request) {
    assert_eq!(client.begin(retry).reply().await.error()["code"], -32602);
}

async fn assert_resumes(client: &Client, retry: Request) {
    let reply = client.begin(retry).reply().await;
    assert_eq!(reply.structured()["answers"][0], client.answer(ELICITATION));
}

#[tokio::test]
async fn a_handle_works_once() {
    each(Upstream::of(Era::Legacy), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = setup().server(&mock).serve().await.client(user("ada"));
        let (retry, _) = park(&client).await;
        assert_resumes(&client, retry.clone()).await;
        assert_rejected(&client, retry).await;
        assert_eq!(mock.count("tools/call"), 1);
    })
    .await;
}

#[tokio::test]
async fn a_handle_is_bound_to_its_user_and_tool_and_misuse_does_not_spend_it() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let other = Mock::start("other", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).server(&other).serve().await;
    let (ada, bob) = (gateway.client(user("ada")), gateway.client(user("bob")));
    let (retry, _) = park(&ada).await;

    assert_rejected(&bob, retry.clone()).await;
    assert_rejected(&ada, retry.clone().param("name", "mock_echo")).await;
    assert_rejected(&ada, retry.clone().param("name", "other_ask")).await;
    assert_resumes(&ada, retry).await;
    assert_eq!(mock.count("tools/call") + other.count("tools/call"), 1);
}

#[tokio::test]
async fn a_changed_handle_is_rejected() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = setup().server(&mock).serve().await.client(user("ada"));
    let (retry, handle) = park(&client).await;
    let (head, tail) = handle.split_at(handle.len() / 2);
    let flipped = if tail.starts_with('A') { 'B' } else { 'A' };
    let altered = format!("{head}{flipped}{}", &tail[1..]);
    for forged in [&altered, head, &format!("{handle}AAAA"), "made-up", ""] {
        assert_rejected(&client, retry.clone().param("requestState", forged)).await;
    }
    assert_resumes(&client, retry).await;
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_handle_lost_in_a_restart_is_an_error_and_never_a_second_run() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let setup = setup().server(&mock);
    let before = setup.serve().await;
    let (retry, _) = park(&before.client(user("ada"))).await;
    before.signal(Signal::KILL);

    assert_rejected(&setup.serve().await.client(user("ada")), retry).await;
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_handle_expires_and_its_server_is_not_left_waiting() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server_with(&mock, json!({"elicitation": {"timeout": 0.3}}));
    let client = setup.serve().await.client(user("ada"));
    let (retry, _) = park(&client).await;
    let released = || async {
        let told = mock.count("response") + mock.count("notifications/cancelled");
        (told > 0).then_some(())
    };
    eventually("the server to be released", released).await;
    client.begin(retry).reply().await.error();
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_child_that_dies_while_parked_fails_the_retry() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let client = gateway.client(Profile::capable(Era::Modern));
    let (retry, _) = park(&client).await;
    mock.peers()[0].crash(1);
    wait_until_ended(&mock.pids()[..1]).await;
    client.begin(retry).reply().await.error();
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn progress_after_the_answer_uses_the_retrys_token() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().tool("work", async |call| {
        call.ask(ELICITATION, question(ELICITATION)["params"].take())
            .await;
        call.progress(1, "resumed");
        call.reply_text("done");
    });
    let client = setup().server(&mock).serve().await.client(user("ada"));
    let request = Request::call("mock_work", json!({}));
    let interim = client.begin(request.clone().progress("old")).reply().await;
    let reply = client
        .send(client.retry_of(request.progress("new"), &interim))
        .await;
    assert_eq!(reply.notified(PROGRESS, "progressToken"), ["new"]);
}

#[tokio::test]
async fn prompts_and_resources_can_ask_too() {
    each(Route::to(Upstream::LEGACY_STDIO), async |route| {
        let mock = Mock::start("mock", route.upstream);
        mock.script()
            .add_prompt("greet")
            .add_resource("demo://thing", "thing");
        let requests = [
            ("prompts/get", json!({"name": "mock_greet"})),
            ("resources/read", json!({"uri": "demo://thing"})),
        ];
        let gateway = setup().server(&mock).start(route.front).await;
        let client = gateway.connect(Profile::capable(route.client)).await;
        for (method, params) in requests {
            mock.script().on(method, async |call| {
                call.ask(ELICITATION, question(ELICITATION)["params"].take())
                    .await;
                call.answer_as_usual();
            });
            let reply = client.request(method, params).await;
            assert_contains(reply.result(), "mock ");
            assert_eq!((reply.asked.len(), mock.count(method)), (1, 1));
        }
    })
    .await;
}
