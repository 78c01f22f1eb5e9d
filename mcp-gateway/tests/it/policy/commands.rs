//! `check`, `call --dry-run` and `approvals`.

use super::*;

#[tokio::test]
async fn check_names_each_faulty_condition_and_each_pattern_that_matches_no_server() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let rule = |tools: &str, when: &str| json!({"tools": [tools], "when": when, "action": "deny"});
    let policy = json!([
        rule("mock", "args.a =="),
        rule("*", "usr == 'ada'"),
        rule("mock_echo", "true")
    ]);
    let output = ruled(&mock, policy).run(&["check", "--json"]).await;
    let errors = output.json()["errors"].to_string();
    assert_eq!(output.code, Some(1));
    assert_contains(&errors, "gateway.policy[0].when: not valid CEL");
    assert_contains(&errors, "gateway.policy[1].when: unknown variable `usr`");
    assert_contains(
        &errors,
        r#"gateway.policy[2].tools: \"mock_echo/*\" matches no server"#,
    );

    let idle = ruled(&mock, json!([rule("gone", "true")]));
    assert_eq!(idle.run(&["check"]).await.code, Some(1));
    idle.serve()
        .await
        .wait_for_log(&["gone/*", "matches no server"])
        .await;
    assert_eq!(
        ruled(&mock, json!([rule("m?ck/echo", "true")]))
            .run(&["check"])
            .await
            .code,
        Some(0)
    );
}

#[tokio::test]
async fn a_dry_run_says_what_decides_a_call_and_neither_runs_nor_asks() {
    let mock = annotated(Upstream::MODERN_HTTP);
    let policy = json!([
        {"tools": ["mock/echo"], "when": "user == 'ada' && 'staff' in groups", "action": "ask", "approver": "admin"},
        {"tools": ["mock/echo"], "when": "args.n > 1", "action": "deny", "reason": "One at a time."},
    ]);
    let settings =
        json!({"tool_search": {"enabled": true}, "groups": {"staff": {"include": ["*"]}}});
    let setup = ruled(&mock, policy).settings(settings);
    for (words, code, expected) in [
        (
            r#"mock_echo {"n":1}"#,
            0,
            json!(["allow", null, null, null]),
        ),
        (
            r#"mock_echo {"n":2}"#,
            1,
            json!(["deny", 1, null, "One at a time."]),
        ),
        (
            "--user ada --group staff mock_echo",
            0,
            json!(["ask", 0, "admin", null]),
        ),
        (
            r#"tool_call {"name":"mock_wipe"}"#,
            0,
            json!(["ask", null, "user", "The tool is marked destructive."]),
        ),
    ] {
        let output = setup
            .run(&Vec::from_iter(
                ["call", "--dry-run"].into_iter().chain(words.split(' ')),
            ))
            .await;
        let told = ["action", "rule", "approver", "reason"].map(|key| output.json()[key].clone());
        assert_eq!(
            (output.code, json!(told)),
            (Some(code), expected),
            "{words}"
        );
    }
    assert_eq!(
        setup
            .run(&["call", "--user", "ada", "mock_echo"])
            .await
            .code,
        Some(2)
    );
    assert_eq!(
        setup.run(&["approvals", "list", "--json"]).await.json(),
        json!([])
    );
    assert!(!setup.data_dir().join("gateway.db").exists());
    assert_eq!(mock.count("tools/call"), 0);
}

#[tokio::test]
async fn the_command_line_shows_a_request_whole_and_decides_it_for_a_running_gateway() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = asking(&mock, "admin").settings(json!({"approvals": {"wait_seconds": 600}}));
    let (client, text) = (any_client(setup.clone()).await, "x".repeat(5000));
    for verb in ["approve", "deny"] {
        let exchange = client.begin(Request::call(
            "mock_echo",
            json!({"text": format!("{text}\u{1b}[2J")}),
        ));
        let id = oldest_request(client.gateway()).await;
        assert_eq!(
            setup.run(&["approvals", "list", "--json"]).await.json(),
            json!(waiting(client.gateway()).await)
        );
        let listed = setup.run(&["approvals", "list"]).await.stdout;
        for part in [
            &id,
            "mock",
            "echo",
            "It is risky.",
            &format!(r#""text": "{text}\u001b[2J""#),
        ] {
            assert_contains(&listed, part);
        }
        assert_eq!(setup.run(&["approvals", verb, &id]).await.code, Some(0));
        assert_eq!(
            exchange.reply().await.result()["isError"] == true,
            verb == "deny"
        );
        assert_eq!(setup.run(&["approvals", verb, &id]).await.code, Some(1));
    }
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn check_finds_a_rule_that_yaml_or_its_place_would_weaken() {
    let (setup, rule) = (
        setup().config_name("servers.yaml"),
        "- tools: ['*']\n    action: allow\n    when:",
    );
    for (text, words) in [
        (
            format!("gateway:\n  policy:\n  {rule} !tool.read_only"),
            "in quotes",
        ),
        (
            format!("gateway:\n  policy:\n  {rule} ! args.path.startsWith('/srv/')"),
            "in quotes",
        ),
        (format!("gateway:\n  policy:\n  {rule}"), "when: empty"),
        (format!("policy:\n  {rule} 'false'"), "under `gateway`"),
    ] {
        std::fs::write(setup.config_path(), format!("mcp_servers: {{}}\n{text}\n")).unwrap();
        let output = setup.run_on_existing_config(&["check"]).await;
        assert_eq!(output.code, Some(1), "{text}");
        assert_contains(output.stdout + &output.stderr, words);
    }
}

#[tokio::test]
async fn a_pattern_that_names_no_tool_of_its_server_draws_a_warning_once_they_are_listed() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let rule = json!({"tools": ["mock/mock_echo", "mock/ech?", "*/absent"], "action": "deny"});
    let report = ruled(&mock, json!([rule]))
        .run(&["check", "--connect", "--json"])
        .await
        .json();
    assert_eq!(report["warnings"].as_array().unwrap().len(), 1, "{report}");
    assert_contains(&report["warnings"], "mock/mock_echo");
}
