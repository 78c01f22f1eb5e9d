//! `gateway.policy`, overrides and `trust`.

use mcp_config::{Action, Approver};

use crate::support::*;

#[test]
fn a_rule_has_group_patterns_and_asks_the_user_by_default() {
    let rules = r#""policy": [{"tools": ["git", "a/b/c*"], "action": "ask"}]"#;
    let rule = with_gateway(rules).unwrap().settings.policy.remove(0);
    assert_eq!(rule.action, Action::Ask(Approver::User));
    let tools = [
        ("git", "push"),
        ("a/b", "cat"),
        ("a", "b/c"),
        ("github", "push"),
        ("a", "cat"),
    ];
    assert_eq!(
        tools.map(|(server, tool)| rule.covers(server, tool)),
        [true, true, true, false, false]
    );
}

#[test]
fn a_rule_that_would_be_dropped_or_weakened_refuses_the_file() {
    for (rule, expected) in rows(
        r#"
        null => policy[0]: missing
        "deny" => expected an object
        {"action": "deny"} => tools: missing
        {"tools": [], "action": "deny"} => tools: empty
        {"tools": ["/x"], "action": "deny"} => not a pattern
        {"tools": "*"} => action: missing
        {"tools": "*", "action": ""} => action: empty
        {"tools": "*", "action": "${UNSET:-}"} => action: empty
        {"tools": "*", "action": "block"} => one of allow, deny, ask
        {"tools": "*", "action": "allow", "when": ""} => when: empty
        {"tools": "*", "action": "allow", "when": null} => when: empty
        {"tools": "*", "action": "allow", "when": false} => expected a string
        {"tools": "*", "action": "allow", "wehn": "false"} => did you mean `when`
        {"tools": "*", "action": "ask", "approver": ""} => approver: empty
        {"tools": "*", "action": "allow", "approver": "admin"} => only for "action": "ask"
        "#,
    ) {
        assert_says(
            &with_gateway(&format!(r#""policy": [{rule}]"#)).unwrap_err(),
            expected,
        );
    }
}

#[test]
fn a_fixed_argument_keeps_its_type_and_its_digits() {
    let fixed = r#"{"n": 9007199254740993, "o": {"a": [true, null, "${UNSET:-x\"}"]}}"#;
    let server = server(&format!(
        r#"{{"command": "x", "tools": {{"include": {{"fixed_arguments": {fixed}}}}}}}"#
    ));
    let fixed = server.tool_overrides["include"].fixed_arguments.values();
    assert!(
        fixed
            .map(|it| it.expose())
            .eq(["9007199254740993", r#"{"a":[true,null,"x\""]}"#])
    );
}

#[test]
fn a_faulty_override_keeps_its_server_from_running() {
    for (settings, expected) in rows(
        r#"
        {"fixed_argument": {"a": 1}} => did you mean `fixed_arguments`
        {"fixed_arguments": ["a"]} => expected an object
        {"fixed_arguments": {"a": "$UNSET"}} => held back
        {"annotations": {"readonly": false}} => unknown key
        {"annotations": {"readOnlyHint": "maybe"}} => not a switch
        "#,
    ) {
        let config = with_entry(&format!(
            r#"{{"command": "x", "tools": {{"t": {settings}}}}}"#
        ));
        let problem = config.entries[0].problem.clone().unwrap_or_default();
        assert!(problem.contains(expected), "{settings}: {problem:?}");
    }
}

#[test]
fn all_but_full_trust_is_untrusted_to_hermes_and_geminis_switch_is_neither() {
    let is_untrusted = |trust| {
        let text = format!("mcp_servers:\n  s:\n    command: x\n    trust: {trust}\n");
        parse("config.yaml", &text)
            .unwrap()
            .servers()
            .next()
            .unwrap()
            .is_untrusted
    };
    assert_eq!(["full", "FULL", "null"].map(is_untrusted), [false; 3]);
    assert_eq!(
        ["untrusted", "ful", "false", "''"].map(is_untrusted),
        [true; 4]
    );
    assert!(server(r#"{"command": "x", "trust": "untrusted"}"#).is_untrusted);
    assert!(!server(r#"{"command": "x", "trust": false}"#).is_untrusted);
}
