//! Conditions: what they read, what they doubt, and their limits.

use mcp_auth::Caller;
use mcp_auth::policy::{Call, Policy, Tool};
use mcp_config::{Action, Rule, ToolPattern};

fn policy(conditions: &[&str]) -> Policy {
    let rule = |when: &&str| {
        let mut rule = Rule::new([ToolPattern::new("*/*")], Action::Allow);
        rule.when = Some((*when).into());
        rule
    };
    Policy::new(&Vec::from_iter(conditions.iter().map(rule)))
}

/// `true`, `false`, or the doubt.
fn verdict(condition: &str, arguments: &str) -> String {
    let policy = policy(&[condition]);
    assert_eq!(policy.mistakes().next(), None, "{condition}");
    let caller = Caller::new("ada").unwrap();
    let (groups, mut call) = (
        ["staff".into()],
        Call::new(&caller, "files", Tool::new("write"), arguments),
    );
    call.groups = &groups;
    match policy.judge(&call) {
        None => "false".into(),
        Some(ruling) => {
            assert_eq!(ruling.action() == Action::Deny, ruling.doubt.is_some());
            ruling
                .doubt
                .map_or("true".into(), |doubt| doubt.to_string())
        }
    }
}

/// Each line is a condition, arguments, and a part of the verdict.
fn expect(table: &str) {
    for line in table.lines().filter(|line| !line.trim().is_empty()) {
        let [condition, arguments, expected] = Vec::from_iter(line.split(" @ "))[..] else {
            panic!("{line}");
        };
        let found = verdict(condition.trim(), arguments);
        assert!(found.contains(expected), "{line}: {found}");
    }
}

#[test]
fn a_condition_reads_the_caller_the_tool_and_the_arguments_at_any_depth() {
    expect(
        r#"
        [user, thread, server, tool.name] == ['ada', 'default', 'files', 'write'] @ {} @ true
        'staff' in groups && !('admins' in groups) @ {} @ true
        !tool.read_only && tool.destructive && tool['open_world'] && has(tool.name) @ {} @ true
        args.a.b[1].c == 'x' @ {"a": {"b": [0, {"c": "\u0078"}]}} @ true
        args.a.b == 1 @ {"a.b": 1, "a": {"b": 2}} @ false
        args['a-b'] == 1 && 'a-b' in args && !has(args.c) @ {"a-b": 1} @ true
        args.?a.orValue(2) + args.?b.orValue(2) == 3 @ {"a": 1} @ true
        args.exists(key, args[key] == 'x') && size(args) == 2 @ {"a": "y", "b": "x"} @ true
        args.list.all(args, args > 0) @ {"list": [1, 2]} @ true
        args.a.lowerAscii().matches('^x+$') && matches(args.a, 'X') @ {"a": "Xx"} @ true
        args.a == null || args.b != null @ {"a": 1, "b": null} @ false
        type(args.a) == string @ {"a": 1} @ false
        args.a == {'b': [1]} @ {"a": {"b": [1]}} @ true
        args.a == {'b': [1]} @ {"a": {"c": [1]}} @ false
        "#,
    );
}

#[test]
fn a_test_of_an_arguments_text_has_the_verdict_that_the_library_gives() {
    let tests = [
        " == 'ab'",
        " != 'ab'",
        ".startsWith('a')",
        ".endsWith('b')",
        ".contains('é')",
        ".matches('^.b')",
    ];
    for value in [
        r#""ab""#,
        r#""ba""#,
        r#""\u00e9b""#,
        r#""""#,
        "null",
        "1",
        "true",
        r#"["ab"]"#,
        "{}",
    ] {
        let arguments = format!(r#"{{"a": {value}}}"#);
        for test in tests {
            let [direct, computed] =
                ["args.a", "[args.a][0]"].map(|it| verdict(&[it, test].concat(), &arguments));
            assert_eq!(direct, computed, "{value}{test}");
        }
    }
}

#[test]
fn a_condition_that_cannot_be_evaluated_denies() {
    expect(
        r#"
        args.path == 'a' @ {} @ the argument "path" is missing
        args.a.b == 1 @ {"a": {}} @ the key "b" is missing
        args.a[1] == 1 @ {"a": []} @ an item is missing
        args.a.startsWith('x') @ {"a": ["x"]} @ not of the type
        !args.a @ {"a": 0} @ not of the type
        args.a @ {"a": "true"} @ neither true nor false
        1 / args.a == 1 @ {"a": 0} @ out of range
        args.a == 'x' @ {"a": "\ud800"} @ cannot be read
        has(args.a) @ [] @ not an object
        "#,
    );
}

#[test]
fn a_call_that_a_server_might_read_otherwise_is_denied() {
    expect(
        r#"
        args.a == 1 @ {"a": 1, "\u0061": 2} @ given twice
        args.a == 1 @ {"a": 1, "b": [{"tasks": 1, "taſ\u212as": 2}]} @ given twice
        args.a == 1 @ {"a": 1, "id": 1, "İd": 2} @ given twice
        has(args.force) @ {"Force": true} @ another case
        'force' in args.a @ {"a": {"FORCE": true}} @ another case
        args.exists(key, key == 'force') @ {"Force": true} @ another case
        ['force'].exists(key, key in args.a) @ {"a": {"Force": true}} @ another case
        args.a == {'force': true} @ {"a": {"Force": true}} @ another case
        args.force == true @ {"force": "true"} @ not of the type
        args.force != true @ {"force": 1} @ not of the type
        args.id in [5] @ {"id": "5"} @ not of the type
        5 in args.ids @ {"ids": [6, "5"]} @ not of the type
        args.ids.exists(id, id == 5) @ {"ids": ["5"]} @ not of the type
        args.a == {'b': [5]} @ {"a": {"b": ["5"]}} @ not of the type
        args.method == 'DELETE' @ {"method": "GET", "delete": 1, "other": {"Method": 1}} @ false
        user == 'bob' @ {"a": 1, "a": 2} @ false
        "#,
    );
}

#[test]
fn a_number_is_compared_exactly_or_denied() {
    expect(
        r#"
        args.n == 9007199254740991 @ {"n": 9007199254740991} @ true
        args.n == 9007199254740991 @ {"n": 9007199254740990} @ false
        args.n == 9007199254740992 @ {"n": 9007199254740993} @ compared exactly
        args.n < 0 @ {"n": -18446744073709551616} @ compared exactly
        args.n > 100 @ {"n": 100.00000000000000001} @ compared exactly
        args.n > 0 @ {"n": 1e-400} @ compared exactly
        args.n > 0 @ {"n": 1e400} @ compared exactly
        args.n + 1 == 1001 @ {"n": 1.000E3} @ true
        args.n == 0 @ {"n": -0.0} @ true
        args.n > 0.3 @ {"n": 0.30000000000000004} @ true
        args.n == 1 && has(args.id) @ {"n": 1, "id": 9007199254740993} @ true
        "#,
    );
}

#[test]
fn size_depth_and_work_are_bounded() {
    let long = format!(r#"{{"a": 1, "text": "{}"}}"#, "x".repeat(1 << 20));
    assert_eq!(verdict("args.a == 1", &long), "true");
    assert!(verdict("args.text == ''", &long).contains("over 1048576 bytes"));

    let nested = |depth| format!(r#"{{"a": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert_eq!(verdict("size(args.a) == 1", &nested(32)), "true");
    assert!(verdict("size(args.a) == 1", &nested(33)).contains("deeper than 32"));
    assert!(verdict("has(args.b)", &nested(100_000)).contains("cannot be read"));

    let deepest = "[args.a].all(x, !(".repeat(11) + "x == 1" + &"))".repeat(11);
    assert_eq!(verdict(&deepest, r#"{"a": 1}"#), "false");

    let many = format!(r#"{{"a": {:?}}}"#, [0; 1000]);
    let cubic = "args.a.all(x, args.a.all(y, args.a.all(z, true))) || true";
    assert!(verdict(cubic, &many).contains("100000 steps"));
}

#[test]
fn a_mistake_is_found_when_the_rule_is_compiled_and_denies_what_reaches_it() {
    let (brackets, sum) = (
        "(".repeat(2000) + "1" + &")".repeat(2000),
        "1".to_owned() + &"+1".repeat(2000),
    );
    let (members, negations) = (
        "args".to_owned() + &".a".repeat(2000),
        "!".repeat(4000) + "x",
    );
    for (condition, expected) in [
        ("args.path ==", "not valid CEL at 1:13"),
        ("arg.path == 1", "unknown variable `arg`"),
        ("args.a.all(x, true) && x", "unknown variable `x`"),
        ("tool.readonly", "`tool` has no `readonly`"),
        ("args.a.beginsWith('x')", "unknown function `beginsWith`"),
        (
            "args.a.replace('', args.a) == ''",
            "unknown function `replace`",
        ),
        ("startsWith(args.a, 'x')", "not called in this way"),
        ("args.a.matches(args.b)", "in quotes"),
        ("args.a.matches('(')", "unclosed group"),
        ("Message{a: 1}", "cannot build"),
        (&" ".repeat(4097), "longer than"),
        (&brackets, "Recursion limit"),
        (&sum, "Recursion limit"),
        (&members, "Recursion limit"),
        (&negations, "unknown variable"),
    ] {
        let (policy, caller) = (policy(&["false", condition]), Caller::local());
        let mistakes = Vec::from_iter(policy.mistakes());
        assert!(
            matches!(mistakes[..], [(1, told)] if told.contains(expected)),
            "{condition:.40}: {mistakes:?}"
        );
        let ruling = policy
            .judge(&Call::new(&caller, "s", Tool::new("t"), "{}"))
            .unwrap();
        assert_eq!((ruling.index, ruling.action()), (1, Action::Deny));
    }
}

#[test]
fn text_that_a_server_would_read_as_no_number_or_as_null_is_in_doubt() {
    expect(
        r#"
        double(args.price) * 1.2 > 100.0 @ {"price": 90} @ true
        double(args.price) * 1.2 > 100.0 @ {"price": "NaN"} @ (it reads "price")
        double(args.price) < 0.0 @ {"price": "inf"} @ type or form
        args.project == null @ {"project": " null"} @ type or form
        args.project == null @ {"project": "nullable"} @ false
        args.?force.orValue(false) == true @ {"force": null} @ false
        "#,
    );
}
