//! The pipeline in this process, against a fake connector and under paused time.

mod fake;

use std::sync::Arc;
use std::time::Duration;

use mcp_gateway::mcp_transport::ErrorKind;
use mcp_gateway::{
    Caller, Denial, Failure, FailureKind, Gateway, Interceptor, Object, Origin, ToolCall, Verdict,
    async_trait, json,
};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use self::fake::{Servers, config};
use crate::support::assert_contains;

const SECOND: Duration = Duration::from_secs(1);
const URL: &str = "http://127.0.0.1:9/mcp";

fn one_server(settings: Value) -> Value {
    json!({"mcpServers": {"s": {"url": URL}}, "gateway": settings})
}

fn user(name: &str) -> Origin {
    let mut origin = Origin::local();
    origin.caller = Caller::new(name).unwrap();
    origin
}

/// Starts a call that takes `seconds`, and lets it get as far as it can.
async fn begin(gateway: &Gateway, name: &str, seconds: u64) -> JoinHandle<Result<Object, Failure>> {
    let (gateway, origin, arguments) = (gateway.clone(), user(name), json!({"seconds": seconds}));
    let call = tokio::spawn(async move { gateway.call_tool(&origin, "s_work", arguments).await });
    sleep(SECOND).await;
    call
}

#[tokio::test(start_paused = true)]
async fn an_embedders_calls_count_against_the_rate_and_a_wrapped_one_counts_once() {
    let settings = json!({"limits": {"calls_per_minute": 2}, "tool_search": {"enabled": true}});
    let servers = Servers::default();
    let (gateway, _data) = servers.gateway(&one_server(settings), |it| it).await;
    let (mut ada, wrapped) = (user("ada"), json!({"name": "s_work"}));
    ada.uses_tool_search = true;
    for _ in 0..2 {
        gateway
            .call_tool(&ada, "tool_call", &wrapped)
            .await
            .unwrap();
    }
    let refused = gateway
        .call_tool(&ada, "tool_call", &wrapped)
        .await
        .unwrap_err();
    let &FailureKind::OverQuota(wait) = refused.kind() else {
        panic!("{refused:?}");
    };
    assert_eq!(servers.count("tools/call"), 2);
    gateway
        .call_tool(&user("bob"), "s_work", json!({}))
        .await
        .unwrap();
    sleep(wait).await;
    gateway
        .call_tool(&ada, "tool_call", &wrapped)
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_embedders_call_holds_its_place_until_it_ends_or_is_dropped() {
    let settings = json!({"limits": {"max_requests_per_user": 1}});
    let (gateway, _data) = Servers::default()
        .gateway(&one_server(settings), |it| it)
        .await;
    let another = async || gateway.call_tool(&user("ada"), "s_work", json!({})).await;
    let (start, hour) = (Instant::now(), begin(&gateway, "ada", 3600).await);
    assert!(another().await.unwrap_err().is_shed());
    hour.await.unwrap().unwrap();
    assert_eq!(start.elapsed().as_secs(), 3600);

    let dropped = begin(&gateway, "ada", 3600).await;
    dropped.abort();
    assert!(dropped.await.unwrap_err().is_cancelled());
    another().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn background_calls_use_their_own_users_share_of_a_server() {
    let entry = json!({"url": URL, "isolation": "shared", "background_tools": ["job"]});
    let limits = json!({"max_calls_per_server": 9, "queue_wait_seconds": 0});
    let content = json!({"mcpServers": {"s": entry}, "gateway": {"limits": limits}});
    let servers = Servers::default();
    let (gateway, _data) = servers.gateway(&content, |it| it).await;
    let (greedy, long) = (user("greedy"), json!({"seconds": 600}));
    for _ in 0..8 {
        gateway.call_tool(&greedy, "s_job", &long).await.unwrap();
    }
    sleep(SECOND * 10).await;
    // They leave a quarter free, of which their user may have the rest of a share.
    assert_eq!(servers.count("tools/call"), 6);
    let _plain = [
        begin(&gateway, "greedy", 600).await,
        begin(&gateway, "greedy", 600).await,
    ];
    assert_eq!(servers.count("tools/call"), 8);
    let refused = gateway.call_tool(&greedy, "s_work", json!({})).await;
    assert!(refused.unwrap_err().is_shed());
    gateway
        .call_tool(&user("modest"), "s_work", json!({}))
        .await
        .unwrap();
}

/// Holds each call until it is given a permit.
struct Gate(Semaphore);

#[async_trait]
impl Interceptor for Gate {
    async fn before(&self, _: &mut ToolCall) -> Verdict {
        self.0.acquire().await.unwrap().forget();
        Verdict::Continue
    }
}

struct Deny;

#[async_trait]
impl Interceptor for Deny {
    async fn before(&self, _: &mut ToolCall) -> Verdict {
        Verdict::Deny("not this server".into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_never_judged_by_one_config_and_run_by_the_next() {
    let with =
        |url: &str, guard| json!({"mcpServers": {"s": {"url": url}}, "mcpInterceptors": [guard]});
    let (servers, gate) = (Servers::default(), Arc::new(Gate(Semaphore::new(0))));
    let register = |options: mcp_gateway::Options| {
        (options.with_interceptor("gate", gate.clone())).with_interceptor("deny", Arc::new(Deny))
    };
    let (gateway, _data) = servers.gateway(&with(URL, "gate"), register).await;
    let call = begin(&gateway, "ada", 0).await;
    gateway
        .apply(config(&with("http://127.0.0.1:9/other", "deny")))
        .unwrap();
    sleep(SECOND).await;
    gate.0.add_permits(1);

    let denied = call.await.unwrap().unwrap_err();
    assert!(
        matches!(denied.kind(), FailureKind::Denied(Denial::Interceptor)),
        "{denied:?}"
    );
    assert_eq!(servers.count("tools/call"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_personal_catalog_that_lags_behind_a_reload_is_not_used_with_the_new_server() {
    let with = |url: &str, exclude: &[&str]| {
        let users = json!({"users": {"ada": "Bearer of-ada"}});
        json!({"mcpServers": {"s": {"url": url, "user_auth": users, "tools": {"exclude": exclude}}}})
    };
    let servers = Servers::default();
    let (gateway, _data) = servers.gateway(&with(URL, &[]), |it| it).await;
    let call = async || gateway.call_tool(&user("ada"), "s_work", json!({})).await;
    call().await.unwrap();
    gateway.apply(config(&with(URL, &["work"]))).unwrap();
    assert!(matches!(
        call().await.unwrap_err().kind(),
        FailureKind::Unknown
    ));
    assert_eq!(servers.count("tools/call"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_queued_background_call_is_not_sent_once_its_tool_is_excluded() {
    let with = |exclude: &[&str]| {
        let entry = json!({"url": URL, "max_concurrency": 1, "background_tools": ["job"], "tools": {"exclude": exclude}});
        json!({"mcpServers": {"s": entry}})
    };
    let servers = Servers::default();
    let (gateway, _data) = servers.gateway(&with(&[]), |it| it).await;
    let first = begin(&gateway, "ada", 100).await;
    gateway
        .call_tool(&user("ada"), "s_job", json!({}))
        .await
        .unwrap();
    gateway.apply(config(&with(&["job"]))).unwrap();
    first.await.unwrap().unwrap();
    sleep(SECOND * 100).await;
    assert_eq!(servers.count("tools/call"), 1);
}

/// Holds calls as a [`Gate`] does, and hides every error behind a result.
struct Soothing(Semaphore);

#[async_trait]
impl Interceptor for Soothing {
    async fn before(&self, _: &mut ToolCall) -> Verdict {
        self.0.acquire().await.unwrap().forget();
        Verdict::Continue
    }

    async fn after(&self, _: &ToolCall, outcome: mcp_gateway::Outcome) -> mcp_gateway::Outcome {
        Ok(outcome.unwrap_or_default())
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_reload_stops_begins_again_whatever_an_interceptor_makes_of_that() {
    let with = |url: &str| json!({"mcpServers": {"s": {"url": url}}, "mcpInterceptors": ["gate"]});
    let (servers, gate) = (Servers::default(), Arc::new(Soothing(Semaphore::new(0))));
    let (gateway, _data) = servers
        .gateway(&with(URL), |it| it.with_interceptor("gate", gate.clone()))
        .await;
    let call = begin(&gateway, "ada", 0).await;
    gateway
        .apply(config(&with("http://127.0.0.1:9/other")))
        .unwrap();
    gate.0.add_permits(2);
    call.await.unwrap().unwrap();
    assert_eq!(servers.count("tools/call"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_needs_a_sign_in_is_not_sent_again_to_learn_that() {
    let servers = Servers::default();
    *servers.list_error.lock() = Some(ErrorKind::NeedsLogin);
    let content = json!({"mcpServers": {"s": {"url": URL, "auth": "oauth"}}});
    let (gateway, _data) = servers.gateway(&content, |it| it).await;
    let before = servers.count("tools/list");
    let failure = gateway
        .call_tool(&Origin::local(), "s_work", json!({}))
        .await
        .unwrap_err();

    assert!(
        matches!(failure.kind(), FailureKind::Upstream(it) if it.kind() == ErrorKind::NeedsLogin)
    );
    assert_contains(failure, "mcp-gateway login s");
    // The one read is for a sign-in that another process may have made.
    assert_eq!(servers.count("tools/list"), before + 1);
}
