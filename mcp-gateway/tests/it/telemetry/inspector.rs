//! Finding a call afterwards: on another replica, after a restart, and whole.

use super::*;
use crate::callers::*;

async fn page(gateway: &Gateway, query: &str) -> Value {
    serde_json::from_str(&admin_text(gateway, &format!("/api/mcp/audit?{query}")).await).unwrap()
}

/// Waits until `gateway` finds `count` records.
async fn found(gateway: &Gateway, query: &str, count: usize) -> Vec<Value> {
    let all = async || Some(records(gateway, query).await).filter(|it| it.len() == count);
    eventually(&format!("{count} records for {query}"), all).await
}

async fn record_for(gateway: &Gateway, server: &str, seconds: u64) -> u16 {
    let request = gateway.admin(Method::PUT, &format!("/api/mcp/audit/recordings/{server}"));
    let response = request.json(&json!({"seconds": seconds})).send().await;
    response.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_failure_outlives_later_calls_and_a_restart_with_its_reason_and_no_secret() {
    each(Era::ALL, async |era| {
        let mock = fallible(Upstream::MODERN_HTTP);
        let setup = setup().server_with(&mock, json!({"headers": {"X-Key": "hush-of-the-server"}}));
        let file = setup.directory().join("audit.jsonl");
        let setup = setup.settings(keys_for(&["ada"])).settings(json!({"audit": {"file": file}}));
        let gateway = setup.serve().await;
        let client = gateway.connect(holder(era, "ada")).await;
        let arguments = json!({"city": "Oslo", "note": "hush-of-the-server", "pin": {"password": "hush-of-the-call"}});
        client.call("mock_fail", arguments).await;
        for _ in 0..5 {
            client.call("mock_echo", json!({})).await;
        }
        gateway.stop().await;

        let gateway = setup.serve().await;
        let [failure] = &records(&gateway, "").await[..] else {
            panic!("only the failure is kept");
        };
        assert_eq!((&failure["name"], &failure["target"]), (&json!("mock_fail"), &json!("fail")));
        assert!(failure["client"].is_string(), "{failure}");
        assert_contains(&failure["reason"], "Oslo");
        assert_lacks(failure, "hush");
        assert_lacks(std::fs::read_to_string(file).unwrap(), "Oslo");
    })
    .await;
}

#[tokio::test]
async fn a_call_of_a_server_that_does_not_run_is_its_failure_for_those_who_may_know_of_it() {
    let mock = fallible(Upstream::MODERN_HTTP);
    let mut settings = keys_for(&["ada", "bob"]);
    settings["groups"] = json!({"few": {"include": ["off_too"]}});
    settings["auth"]["keys"][1]["groups"] = json!(["few"]);
    let setup = setup()
        .entry("off", json!({"command": "true", "enabled": false}))
        .entry("held", json!({"command": "$NO_SUCH_VARIABLE"}))
        .entry("off_too", mock.entry())
        .settings(settings);
    let gateway = setup.serve().await;
    let told = async |user, tool| {
        let client = gateway.connect(holder(Era::Modern, user)).await;
        client.call(tool, json!({})).await.error()["message"].clone()
    };
    assert_contains(told("ada", "off_read").await, "is switched off");
    assert_contains(told("ada", "held_read").await, "is held back");
    assert_eq!(
        told("ada", "off_too_read").await,
        "Unknown tool: off_too_read"
    );
    assert_eq!(told("bob", "off_read").await, "Unknown tool: off_read");

    let failures = found(&gateway, "server=off", 1).await;
    assert_contains(&failures[0]["reason"], "is switched off");
    found(&gateway, "server=held", 1).await;
}

#[tokio::test]
async fn records_are_filtered_and_paged_from_any_replica() {
    let Some(postgres) = Postgres::start().await else {
        return;
    };
    let mock = fallible(Upstream::MODERN_HTTP);
    let settings = json!({"database": postgres.url(), "audit": {"keep_calls": true}});
    let setup = setup()
        .server(&mock)
        .settings(keys_for(&["ada", "bob"]))
        .settings(settings);
    let (one, other) = (setup.serve().await, setup.serve().await);
    for (gateway, user) in [(&one, "ada"), (&other, "bob")] {
        let client = gateway.connect(holder(Era::Modern, user)).await;
        for number in 0..20 {
            client
                .call("mock_fail", json!({"n": format!("{user}-{number:02}")}))
                .await;
        }
        client.call("mock_refuse", json!({})).await;
        client.call("mock_echo", json!({})).await;
    }
    fetch(&one, "/api/mcp/servers", None).await;
    one.admin(Method::POST, "/api/mcp/servers/a%00b/restart")
        .send()
        .await
        .unwrap();

    // The second start writes the config again, which the first replica may or may not yet have loaded.
    let all = found(&other, "kind=call", 44).await;
    let since = format!("kind=call&since={}", all[1]["at"].as_str().unwrap());
    for (query, count) in [
        ("user=ada", 22),
        ("user=nobody", 0),
        ("server=mock&outcome=ok", 2),
        ("outcome=tool_error,denied", 3),
        ("kind=admin&outcome=error", 1),
        ("tool=mock_refuse", 2),
        ("tool=refuse&user=bob", 1),
        ("q=BAD+ada-1", 10),
        ("since=2999-01-01T00:00:00+01:00", 0),
    ] {
        found(&one, query, count).await;
    }
    assert!((2..10).contains(&records(&one, &since).await.len()));

    let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(rest) = cursor {
        let page = page(&one, &format!("kind=call&limit=7{rest}")).await;
        paged.extend(page["records"].as_array().unwrap().clone());
        cursor = page["next_cursor"]
            .as_str()
            .map(|it| format!("&cursor={it}"));
    }
    assert_eq!(paged, all);
    for bad in ["outcome=bad", "since=yesterday", "cursor=7", "limit=0"] {
        let path = format!("/api/mcp/audit?{bad}");
        assert_eq!(
            fetch(&one, &path, Some(Setup::ADMIN_KEY)).await.0,
            422,
            "{bad}"
        );
    }
}

#[tokio::test]
async fn two_configs_in_one_data_directory_keep_their_records_apart() {
    let setup = setup().server(&fallible(Upstream::MODERN_HTTP));
    let gateway = setup.serve().await;
    gateway
        .connect(Era::Modern)
        .await
        .call("nothing", json!({}))
        .await;
    gateway.stop().await;
    found(&setup.serve().await, "", 1).await;
    found(&setup.config_name("other.json").serve().await, "", 0).await;
}

#[tokio::test]
async fn a_flood_is_counted_and_costs_nobody_else_a_record() {
    let mock = fallible(Upstream::MODERN_HTTP);
    let setup = setup().server(&mock).settings(keys_for(&["ada", "bob"]));
    let (gateway, reader) = (setup.serve().await, setup.serve().await);
    let ada = gateway.connect(holder(Era::Modern, "ada")).await;
    let unstored = async || {
        metric(&gateway, "audit_records_not_stored_total")
            .await
            .unwrap()
    };
    let mut sent = 0;
    while unstored().await == 0.0 {
        futures_util::future::join_all((0..20).map(|_| ada.call("nothing", json!({})))).await;
        sent += 20;
    }
    let bob = gateway.connect(holder(Era::Modern, "bob")).await;
    bob.call("mock_fail", json!({})).await;

    found(&reader, "user=bob", 1).await;
    let lost = page(&gateway, "").await["not_stored"].as_u64().unwrap() as usize;
    assert_eq!(
        records(&reader, "user=ada&limit=1000").await.len() + lost,
        sent
    );
}

#[tokio::test]
async fn records_wait_out_an_outage_and_memory_answers_meanwhile() {
    let Some(mut postgres) = Postgres::start().await else {
        return;
    };
    let mock = fallible(Upstream::MODERN_HTTP);
    let setup = setup()
        .server(&mock)
        .settings(json!({"database": postgres.url()}));
    let (gateway, reader) = (setup.serve().await, setup.serve().await);
    postgres.crash();
    gateway
        .connect(Era::Modern)
        .await
        .call("mock_fail", json!({}))
        .await;
    gateway
        .wait_for_log(&["audit records wait for the database"])
        .await;
    let page = page(&gateway, "").await;
    assert!(page["store_error"].is_string() && page["records"][0]["target"] == "fail");

    postgres.recover().await;
    found(&reader, "tool=fail", 1).await;
}

#[tokio::test]
async fn a_servers_calls_are_recorded_whole_on_every_replica_until_that_ends() {
    let (mock, apart) = (
        fallible(Upstream::MODERN_HTTP),
        Mock::start("apart", Upstream::MODERN_HTTP),
    );
    let setup = setup()
        .server(&mock)
        .server(&apart)
        .settings(json!({"tool_search": {"enabled": true}}));
    let (one, other) = (setup.serve().await, setup.serve().await);
    assert_eq!(record_for(&one, "absent", 60).await, 404);
    assert_eq!(record_for(&one, "mock", 86_401).await, 422);
    assert_eq!(record_for(&one, "mock", 600).await, 200);

    let (client, text) = (other.connect(Era::Modern).await, "long ".repeat(20_000));
    let newest = async |tool| {
        let arguments = json!({"text": text, "api_key": "hush-of-the-call"});
        client
            .call("tool_call", json!({"name": tool, "arguments": arguments}))
            .await;
        records(&other, "limit=1").await.remove(0)
    };
    let recorded = async || Some(newest("mock_fail").await).filter(|it| it["is_recorded"] == true);
    let record = eventually("the other replica to record", recorded).await;
    let path = format!("/api/mcp/audit/calls/{}", record["id"].as_str().unwrap());
    let read =
        async || Some(fetch(&one, &path, Some(Setup::ADMIN_KEY)).await).filter(|it| it.0 == 200);
    let whole: Value = serde_json::from_str(&eventually("the whole call", read).await.1).unwrap();
    assert_eq!(
        whole["arguments"],
        json!({"text": text, "api_key": "[REDACTED]"})
    );
    assert_eq!(whole["error"]["code"], -32000);
    assert_lacks(&whole["error"], "hush");
    assert_eq!(fetch(&one, &path, None).await.0, 401);
    assert_eq!(newest("apart_echo").await["is_recorded"], false);

    assert_eq!(record_for(&other, "mock", 1).await, 200);
    let has_ended = async || (newest("mock_echo").await["is_recorded"] == false).then_some(());
    eventually("the recording to end by itself", has_ended).await;
}

#[tokio::test]
async fn with_no_time_to_keep_them_records_make_no_database() {
    let mock = fallible(Upstream::MODERN_HTTP);
    let setup = setup()
        .server(&mock)
        .settings(json!({"audit": {"keep_seconds": 0}}));
    let gateway = setup.serve().await;
    gateway
        .connect(Era::Modern)
        .await
        .call("mock_fail", json!({}))
        .await;
    assert_eq!(record_for(&gateway, "mock", 60).await, 409);
    found(&gateway, "tool=fail", 1).await;
    gateway.stop().await;
    assert!(!setup.data_dir().join("gateway.db").exists());
}
