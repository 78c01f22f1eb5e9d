//! `/metrics`.

use super::*;
use crate::callers::*;
use crate::tasks::{job_server, submit, with_toolset};

fn calls(outcome: &str) -> String {
    format!(r#"calls_total{{server="mock",method="tools/call",outcome="{outcome}"}}"#)
}

#[tokio::test]
async fn calls_errors_processes_and_the_breaker_are_counted() {
    let mock = fallible(Upstream::LEGACY_STDIO);
    let setup = setup().limits(json!({"breaker_cooldown_seconds": 600}));
    let gateway = setup.server(&mock).serve().await;
    let client = gateway.connect(Era::Modern).await;
    for tool in ["mock_echo", "mock_echo", "mock_refuse", "mock_fail"] {
        client.call(tool, json!({})).await;
    }
    let scrape = admin_text(&gateway, "/metrics").await;
    for (series, wanted) in [
        (&*calls("ok"), 2.0),
        (&calls("tool_error"), 1.0),
        (&calls("error"), 1.0),
        (&calls("cancelled"), 0.0),
        (r#"call_errors_total{server="mock",kind="rpc_error"}"#, 1.0),
        (r#"call_duration_seconds_count{server="mock"}"#, 4.0),
        (r#"server_state{server="mock",state="ready"}"#, 1.0),
        (r#"server_state{server="mock",state="failed"}"#, 0.0),
        (r#"server_connections{server="mock"}"#, 1.0),
        (r#"server_tools{server="mock"}"#, 5.0),
        (r#"breakers_open{server="mock"}"#, 0.0),
        ("processes", 1.0),
        ("database_up", 1.0),
    ] {
        assert_eq!(sample(&scrape, series), Some(wanted), "{series}\n{scrape}");
    }

    for _ in 0..3 {
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        call.crash(1);
        exchange.reply().await;
    }
    client.send(echo()).await;
    let wanted = json!({"outcome": "error", "detail": "breaker_open"});
    assert_newest(&gateway, wanted).await;
    let scrape = admin_text(&gateway, "/metrics").await;
    for (series, wanted) in [
        (r#"breakers_open{server="mock"}"#, 1.0),
        (r#"call_errors_total{server="mock",kind="closed"}"#, 3.0),
        (
            r#"call_errors_total{server="mock",kind="breaker_open"}"#,
            1.0,
        ),
    ] {
        assert_eq!(sample(&scrape, series), Some(wanted), "{series}\n{scrape}");
    }
}

#[tokio::test]
async fn nothing_that_a_client_or_a_server_invents_becomes_a_label() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().add_tool("invented");
    let gateway = setup().server(&mock).serve().await;
    let profile = Profile::from(Era::Modern).header("x-mcp-user", "invented");
    let profile = profile.header("x-mcp-thread", "invented");
    let merged = gateway.client(profile.clone());
    let direct = gateway.client(profile.path("/mcp/servers/mock"));
    merged.call("mock_invented", json!({})).await;
    for client in [&merged, &direct] {
        client.call("invented_too", json!({})).await;
        client.request("invented/method", json!({})).await;
        client
            .request("resources/read", json!({"uri": "invented://a"}))
            .await;
    }
    let scrape = admin_text(&gateway, "/metrics").await;
    assert_lacks(&scrape, "invented");
    let other = r#"calls_total{server="mock",method="other",outcome="error"}"#;
    assert_eq!(sample(&scrape, other), Some(1.0));
}

#[tokio::test]
async fn with_auth_only_admins_and_the_scrapers_key_get_in() {
    let open = setup().serve().await;
    assert_eq!(fetch(&open, "/metrics", None).await.0, 200);

    let (user, admin) = (token_of("ada"), token_of("root"));
    let keys = [key("ada", json!({})), key("root", json!({"admin": true}))];
    let setup = setup().settings(json!({"auth": {"keys": keys}}));
    let gateway = setup.serve().await;
    let status = async |path, token| fetch(&gateway, path, token).await.0;
    assert_eq!(status("/metrics", None).await, 401);
    assert_eq!(status("/readyz", None).await, 200);

    let setup = setup.settings(json!({"metrics": {"key": "scrape"}}));
    reload(&gateway, &setup).await;
    for (token, wanted) in [
        (None, 401),
        (Some("scrap"), 401),
        (Some(&*user), 403),
        (Some(&*admin), 200),
        (Some(Setup::ADMIN_KEY), 200),
        (Some("scrape"), 200),
    ] {
        assert_eq!(status("/metrics", token).await, wanted, "{token:?}");
    }
    assert_eq!(status("/api/mcp/audit", Some("scrape")).await, 401);
    assert_eq!(status("/mcp", Some("scrape")).await, 401);

    reload(&gateway, &setup.settings(json!({"auth": null}))).await;
    assert_eq!(status("/metrics", None).await, 401);
}

#[tokio::test]
async fn token_refreshes_are_counted_by_outcome() {
    let issuer = Mock::start("issuer", Upstream::LEGACY_HTTP);
    issuer.script().intercept(|request| {
        Some(match request.target() {
            "/good" => HttpReply::new(200, "application/json", r#"{"access_token": "abcdef"}"#),
            _ => HttpReply::error(500, "down"),
        })
    });
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = ["good", "bad"].into_iter().fold(setup(), |setup, name| {
        let oauth = json!({
            "grant_type": "client_credentials", "client_id": "id", "client_secret": "hush",
            "token_url": format!("http://{}/{name}", issuer.address()),
        });
        setup.entry(name, json!({"url": mock.url(), "oauth": oauth}))
    });
    let gateway = setup.serve().await;
    gateway.connect(Era::Modern).await.list("tools").await;
    let scrape = admin_text(&gateway, "/metrics").await;
    let count = |server: &str, outcome: &str| {
        let series = format!("token_refreshes_total{{server={server:?},outcome={outcome:?}}}");
        sample(&scrape, &series).unwrap()
    };
    let known = [
        count("good", "ok"),
        count("good", "error"),
        count("bad", "ok"),
    ];
    assert_eq!(known, [1.0, 0.0, 0.0]);
    assert!(count("bad", "error") >= 1.0);
    assert_eq!(fetch(&gateway, "/readyz", None).await.0, 200);
}

#[tokio::test]
async fn the_task_backlog_is_shown() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let gateway = with_toolset(&mock).serve().await;
    wait_for_metric(&gateway, "tasks_unfinished", 0.0).await;
    submit(&gateway.connect(Era::Legacy).await).await;
    assert_eq!(metric(&gateway, "tasks_unfinished").await, Some(1.0));
    assert!(metric(&gateway, "task_lag_seconds").await >= Some(0.0));
    assert_eq!(metric(&gateway, &calls("ok")).await, Some(1.0));
}

#[tokio::test]
async fn promtool_finds_nothing_wrong() {
    if !is_installed("promtool", "--version") {
        return;
    }
    let mock = job_server(Upstream::MODERN_HTTP);
    let awkward = Mock::start(r#"a "b" \ é"#, Upstream::MODERN_HTTP);
    let oauth = json!({"url": mock.url(), "auth": "oauth"});
    let setup = with_toolset(&mock).server(&awkward).entry("oauth", oauth);
    let gateway = setup.serve().await;
    let client = gateway.connect(Era::Legacy).await;
    submit(&client).await;
    client.call("unknown", json!({})).await;
    let scrape = admin_text(&gateway, "/metrics").await;
    for words in [r#"server="a \"b\" \\ é""#, "task_lag", "call_errors_total{"] {
        assert_contains(&scrape, words);
    }

    let path = setup.directory().join("scrape");
    std::fs::write(&path, scrape).unwrap();
    let mut promtool = std::process::Command::new("promtool");
    promtool.args(["check", "metrics"]);
    promtool.stdin(std::fs::File::open(path).unwrap());
    let output = promtool.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.trim().is_empty(), "{said}");
}
