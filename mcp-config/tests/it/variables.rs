//! Variables expand in every spelling, and an unset one costs at most its own server.

use mcp_config::Config;

use crate::support::*;

#[test]
fn spellings() {
    for (template, expected) in rows(
        "
        $TOKEN => hush token
        <${TOKEN}> => <hush token>
        <${env:TOKEN}> => <hush token>
        <$TOKEN> => <hush token>
        <${EMPTY}> => <>
        ${UNSET:-a:-b} => a:-b
        ${EMPTY:-fallback} => fallback
        ${TOKEN:-fallback} => hush token
        ${UNSET:-${ALSO_UNSET:-{deep}}} => {deep}
        $${TOKEN} => ${TOKEN}
        pa$$word$UNSET costs $5$ => pa$$word$UNSET costs $5$
        ${1} ${file%.txt} => ${1} ${file%.txt}
        ${OWN} => own hush token
        ${LITERAL} => ${TOKEN}
        ${userHome} ${workspaceFolderBasename} => /home/ada app
        ",
    ) {
        let server = server(&format!(
            r#"{{"command": "x", "args": ["{template}"],
                 "env": {{"OWN": "own ${{TOKEN}}", "LITERAL": "$${{TOKEN}}"}}}}"#
        ));
        assert_eq!(args(&server), [expected], "{template}");
    }
}

#[test]
fn an_unset_variable_is_empty_where_that_is_harmless() {
    let config = with_entry(r#"{"command": "x", "args": ["a${UNSET}"], "env": {"A": "$UNSET"}}"#);
    let server = config.entries[0].server.as_ref().unwrap();
    assert_eq!(args(server), ["a"]);
    assert_eq!(pairs(&stdio(server).env), [("A", "")]);
    assert_eq!(config.warnings.len(), 2);
    for warning in &config.warnings {
        assert_says(warning, "UNSET is not set");
    }
}

#[test]
fn an_unset_variable_holds_a_server_back_elsewhere() {
    for (keys, expected) in rows(
        r#"
        "command": "${UNSET}/x" => UNSET
        "url": "$UNSET" => UNSET
        "url": "http://h", "headers": {"A": "Bearer ${env:UNSET}"} => UNSET
        "url": "http://h", "headers": {"A": "${OWN}"}, "env": {"OWN": "Bearer ${UNSET}"} => UNSET
        "url": "http://h", "headers": {"A": "${command:hush}"} => ${command:...}
        "url": "http://h", "headers": {"A": "Bearer ${hush"} => never closed
        "url": "http://h", "headers": {"A": "$hush4me"} => starts with $
        "command": "x", "enabled": "$UNSET" => UNSET
        "command": "x", "tools": {"include": "$UNSET"} => UNSET
        "#,
    ) {
        let config = with_entry(&format!("{{{keys}}}"));
        assert_eq!(config.errors, [], "{keys}");
        let entry = &config.entries[0];
        assert!(entry.enabled && entry.server.is_none(), "{keys}");
        let problem = entry.problem.as_deref().unwrap();
        assert!(
            problem.contains(expected) && !problem.contains(MARKER),
            "{problem}"
        );
    }
}

#[test]
fn expansion_is_bounded() {
    let nested = "${UNSET:-".repeat(100) + &"}".repeat(100);
    let config = with_entry(&format!(r#"{{"command": "{nested}"}}"#));
    assert_only(&config.errors, "nested more than");

    let (big, many) = ("x".repeat(100_000), "${BIG}".repeat(1000));
    let config = with_entry(&format!(
        r#"{{"command": "{many}", "env": {{"BIG": "{big}"}}}}"#
    ));
    assert_only(&config.errors, "variables add more than");
}

#[cfg(unix)]
#[test]
fn a_variable_that_is_not_unicode_counts_as_unset() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let bytes = OsStr::from_bytes(b"\xff");
    let environment = environment()
        .with_variable("RAW", bytes)
        .with_variable(bytes, "x");
    let text = r#"{"mcpServers": {"s": {"command": "$RAW"}}}"#;
    let config = Config::parse(text, "c.json".as_ref(), &environment).unwrap();
    assert_only(&config.warnings, "RAW is not Unicode");
}

#[test]
fn the_env_file_beside_a_hermes_config_beats_the_environment() {
    let directory = tempfile::tempdir().unwrap();
    let dotenv = "\u{FEFF}TOKEN=pa$EMPTY two # note\r\n\
                  # SKIPPED=1\n\
                  not an assignment\n\
                  export A = \"one\\n\\\"two\\\"\" # note\n\
                  B='first\nC=second'\n\
                  C=${TOKEN}!\n\
                  D=";
    std::fs::write(directory.path().join(".env"), dotenv).unwrap();
    let text =
        r#"{"mcp_servers": {"s": {"command": "x", "args": ["$TOKEN", "$A", "$B", "$C", "$D"]}}}"#;
    let read = |name| Config::parse(text, &directory.path().join(name), &environment()).unwrap();

    let hermes = read("config.yaml");
    assert_quiet(&hermes);
    assert_eq!(
        args(hermes.servers().next().unwrap()),
        [
            "pa$EMPTY two",
            "one\n\"two\"",
            "first\nC=second",
            "pa$EMPTY two!",
            ""
        ]
    );
    assert_eq!(
        args(read("c.json").servers().next().unwrap())[0],
        "hush token"
    );
}
