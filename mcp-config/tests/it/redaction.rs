//! Secrets go, and what an operator needs stays.

use std::borrow::Cow;

use mcp_config::Redactor;

use crate::support::*;

#[test]
fn tokens_are_known_by_shape() {
    for (text, expected) in rows(
        r#"
        bad ghp_abc123, bad sk-proj-abc_1. => bad [REDACTED], bad [REDACTED].
        Authorization: bearer a.b-c= sent => Authorization: bearer [REDACTED] sent
        authorization: Basic YTpi => authorization: Basic [REDACTED]
        /mcp?API_KEY=abc&page=2 => /mcp?API_KEY=[REDACTED]&page=2
        {"access_token": "a b", "n": 1} => {"access_token": "[REDACTED]", "n": 1}
        postgres://app:p@ss@db/main => postgres://app:[REDACTED]@db/main
        got eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln => got [REDACTED]
        "#,
    ) {
        assert_eq!(Redactor::default().redact(text), expected);
    }
    let prose = r#"task-runner needs a Bearer token. Bearer realm="x" at http://h:80/a@b"#;
    assert!(matches!(
        Redactor::default().redact(prose),
        Cow::Borrowed(_)
    ));
}

#[track_caller]
fn assert_redacts(entry: &str, secrets: &[&str], harmless: &[&str]) {
    let server = server(entry);
    let redactor = Redactor::for_server(&server);
    for secret in secrets {
        assert_eq!(redactor.redact(&format!("<{secret}>")), "<[REDACTED]>");
    }
    for text in harmless {
        assert_eq!(redactor.redact(text), *text);
    }
    let printed = format!("{redactor:?} {server:?} {:?}", environment());
    assert!(
        !secrets.iter().any(|secret| printed.contains(secret)),
        "{printed}"
    );
}

#[test]
fn the_secrets_of_a_child() {
    assert_redacts(
        r#"{"command": "npx", "args": [
              "-y", "@scope/server-files@2025.8.21", "/srv/data", "--port", "8080", "--no-auth", "--verbose",
              "--api-key", "plum", "--password=pear tree", "--key-file", "/etc/app.pem", "$TOKEN",
              "-e", "DB_PASS=quince", "--header", "Authorization: Token medlar", "--config", "{\"apiKey\":\"sloe\"}",
              "0a1b2c3d4e5f6a7b8c9d", "redis://:dam%20son@cache:6379"],
            "env": {"DEBUG": "1", "USE_AUTH": "true", "NODE_ENV": "production", "DATA": "/var/lib/app",
                    "API_URL": "https://api.example/v1", "ANYTHING": "greengage", "PIN": "4821",
                    "AWS_SECRET": "/K7MDENG/bPxRfiCYzEXAMPLE", "CERT": "first line\nsecond-line"}}"#,
        &[
            "plum",
            "pear tree",
            "hush token",
            "quince",
            "medlar",
            "sloe",
            "0a1b2c3d4e5f6a7b8c9d",
            "dam son",
            "dam%20son",
            "greengage",
            "4821",
            "/K7MDENG/bPxRfiCYzEXAMPLE",
            "second-line",
        ],
        &[
            "npx -y @scope/server-files@2025.8.21 /srv/data --port 8080 --verbose /etc/app.pem",
            "1 true production /var/lib/app https://api.example/v1 cache:6379",
        ],
    );
    assert_redacts(
        r#"{"command": "run-it --token rowan"}"#,
        &["rowan"],
        &["run-it --token"],
    );
}

#[test]
fn the_secrets_of_a_remote_server() {
    assert_redacts(
        r#"{"url": "https://ada:bramble@h.example/s/123e4567-e89b-12d3-a456-426614174000/mcp?k=elder%2Fberry&v=2",
            "headers": {"Authorization": "Token rosehip", "Cookie": "a=1; id=hawthorn", "X-Any": "mulberry",
                        "Accept": "application/json"},
            "client_cert": ["c", "k", "fig"]}"#,
        &[
            "bramble",
            "123e4567-e89b-12d3-a456-426614174000",
            "elder%2Fberry",
            "elder/berry",
            "Token rosehip",
            "rosehip",
            "hawthorn",
            "mulberry",
            "fig",
        ],
        &["ada at https://h.example/s/mcp?v=2 wants application/json"],
    );
}

#[test]
fn overlapping_secrets_leave_nothing_readable() {
    let redactor = ["abcdef", "defghi", ""]
        .into_iter()
        .fold(Redactor::default(), |redactor, secret| {
            redactor.with(&secret.into())
        });
    assert_eq!(redactor.redact("é abcdefghi é"), "é [REDACTED] é");
}

#[test]
fn the_password_of_a_url_is_known_in_the_form_that_http_sends() {
    let remote = mcp_config::Remote::new("https://ada:p%40ss@wiki.example/mcp");
    let redactor = Redactor::for_server(&mcp_config::Server::new("wiki", remote));
    assert_eq!(redactor.redact("bad YWRhOnBAc3M="), "bad [REDACTED]");
}

#[test]
fn a_short_word_names_a_secret_only_at_the_end_of_a_name() {
    assert_eq!(
        ["db_pass", "pw", "userPwd", "jwt"].map(Redactor::names_secret),
        [true; 4]
    );
    assert_eq!(
        ["bypass", "pass_rate", "PWD"].map(Redactor::names_secret),
        [false; 3]
    );
}
