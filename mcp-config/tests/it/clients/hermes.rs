//! Hermes's tool filters and identity header.

use super::*;

fn file(keys: &str) -> String {
    format!("mcp_servers:\n  s: {{url: 'http://h', {keys}}}")
}

fn exposed(server: &Server, names: &str) -> String {
    let names = names.split(' ').filter(|name| server.tools.admits(name));
    Vec::from_iter(names).join(" ")
}

#[test]
fn an_empty_include_hides_every_tool_and_says_so() {
    for tools in ["include: []", "include: ''", "include: [], exclude: [a]"] {
        let config = parse("config.yaml", &file(&format!("tools: {{{tools}}}"))).unwrap();
        assert_only(&config.warnings, "s.tools.include: empty, so every tool");
        let server = config.servers().next().unwrap();
        assert_eq!(exposed(server, "a b"), "", "{tools}");
        assert!(server.resource_tools);
    }
    let unset = first_server("config.yaml", &file("tools: {include: null, exclude: [a]}"));
    assert_eq!(exposed(&unset, "a b"), "b");
}

/// The expected names are those that Python's `fnmatchcase` takes, and the pattern's own text.
#[test]
fn patterns_are_those_of_fnmatch() {
    let names = "a b d é - ] ! ^ * \\ [ [a [] [!] [ab] drop find Drop";
    for (pattern, expected) in rows(
        r"
        [df]* => d drop find
        *[!a-z]rop => Drop
        [ab] => a b [ab]
        [a-c] => a b
        [c-ad] => d
        [à-ü] => é
        [!a-z] => é - ] ! ^ * \ [
        [^a] => a ^
        [a-] => a -
        [-a] => a -
        [a-b-d] => a b d -
        []a] => a ]
        [!]a-z] => é - ! ^ * \ [
        [a!] => a !
        [*] => *
        [\] => \
        [[]? => [a []
        [ => [
        [a => [a
        [] => []
        [!] => [!]
        [* => [ [a [] [!] [ab]
        ",
    ) {
        let filter = |key| {
            let keys = format!("tools: {{{key}: ['{pattern}']}}");
            first_server("config.yaml", &file(&keys))
        };
        assert_eq!(exposed(&filter("include"), names), expected, "{pattern}");
        let hiding = filter("exclude").tools;
        let hidden = names.split(' ').filter(|name| !hiding.admits(name));
        assert_eq!(Vec::from_iter(hidden).join(" "), expected, "{pattern}");
    }
}

#[test]
fn elsewhere_a_bracket_is_itself() {
    let config = with_entry(r#"{"command": "x", "tools": {"exclude": ["[df]*"]}}"#);
    assert_only(&config.warnings, "s.tools.exclude: [...] is a set");
    let server = config.servers().next().unwrap();
    assert_eq!(exposed(server, "drop [df]x"), "drop");

    let server = first_server("config.yaml", &file("disabledTools: ['[df]*']"));
    assert_eq!(exposed(&server, "drop [df]x"), "drop");
}

#[test]
fn the_identity_header_is_a_value_or_the_profile_and_yields_to_headers() {
    for (input, expected) in rows(
        "
        config.yaml identity_header: {name: X-Who, value: ada} => ada
        config.yaml identity_header: {name: X-Who, value_from: Static, value: '${TOKEN}'} => hush token
        config.yaml identity_header: {name: X-Who, value: ada}, headers: {x-WHO: bob} => bob
        .hermes/config.yaml identity_header: {name: X-Who, value_from: profile} => default
        .hermes/profiles/work/config.yaml identity_header: {name: X-Who, value_from: profile, value: a} => work
        ",
    ) {
        let (name, keys) = input.split_once(' ').unwrap();
        let server = first_server(name, &file(keys));
        assert_eq!(pairs(&remote(&server).headers), [("x-who", expected)]);
    }
}

#[test]
fn a_faulty_identity_header_is_named_and_costs_only_the_header() {
    for (block, expected) in rows(
        r#"
        hush => identity_header: expected an object
        {value: hush} => identity_header.name: missing
        {name: "X: hush", value: a} => identity_header.name: not a header name
        {name: X-Who} => identity_header.value: missing
        {name: X-Who, value: ""} => identity_header.value: empty
        {name: X-Who, value: "hush\nX: 1"} => control or non-ASCII
        {name: X-Who, value_from: hush, value: a} => one of static, profile
        "#,
    ) {
        let config = parse("config.yaml", &file(&format!("identity_header: {block}"))).unwrap();
        assert_only(&config.warnings, expected);
        assert_only(&config.warnings, "the header is not sent");
        assert_eq!(pairs(&remote(config.servers().next().unwrap()).headers), []);
    }

    let unset = file("identity_header: {name: X-Who, value: '${UNSET}'}");
    let config = parse("config.yaml", &unset).unwrap();
    assert_only(&config.warnings, "held back: the variable UNSET");
    let config = with_entry(r#"{"command": "x", "identity_header": {"name": "A", "value": "b"}}"#);
    assert_only(&config.warnings, "applies only to a server with a `url`");
}
