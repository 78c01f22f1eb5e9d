//! The manual's recipes, as they are printed there.

use super::*;

fn recipe(heading: &str) -> Value {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/policy.md")).unwrap();
    let section = page.split_once(&format!("### {heading}\n")).unwrap().1;
    serde_json::from_str(
        section
            .split("```")
            .nth(1)
            .unwrap()
            .trim_start_matches("json"),
    )
    .unwrap()
}

/// Each line of `table` is whether the call runs, a tool of `mock`, and its arguments.
async fn expect(heading: &str, mock: &Mock, table: &str) {
    let client = any_client(
        ruled(mock, recipe(heading)).settings(json!({"approvals": {"wait_seconds": 0}})),
    )
    .await;
    for line in table.trim().lines() {
        let [fate, tool, arguments] = Vec::from_iter(line.trim().splitn(3, ' '))[..] else {
            panic!("{line}");
        };
        let before = mock.count("tools/call");
        client
            .call(
                &format!("{}_{tool}", mock.name()),
                serde_json::from_str(arguments).unwrap(),
            )
            .await
            .result();
        assert_eq!(mock.count("tools/call") > before, fate == "runs", "{line}");
    }
}

#[tokio::test]
async fn writes_only_under_a_folder() {
    let mock = Mock::start("files", Upstream::MODERN_HTTP);
    let reader =
        json!({"name": "read_file", "inputSchema": {}, "annotations": {"readOnlyHint": true}});
    mock.script()
        .set_tools(&["write_file", "move_file", "truncate"])
        .tools
        .push(reader.to_string());
    let table = r#"
        runs read_file {"path": "/etc/motd"}
        runs write_file {"path": "/srv/out/a..b"}
        stops write_file {"path": "/srv/output"}
        stops write_file {"path": "/srv/out/../motd"}
        stops write_file {"file": "/etc/motd"}
        runs move_file {"source": "/srv/out/a", "destination": "/srv/out/b"}
        stops move_file {"source": "/etc/motd", "destination": "/srv/out/b"}
        stops truncate {"path": "/srv/out/a"}"#;
    expect("Writes only under a folder", &mock, table).await;
}

#[tokio::test]
async fn mail_only_to_one_domain() {
    let mock = Mock::start("mail", Upstream::MODERN_HTTP);
    mock.script().set_tools(&["send"]);
    let table = r#"
        runs send {"to": ["ada@example.com"], "cc": ["bob+x@example.com"]}
        runs send {"to": ["ada@example.com"], "cc": null}
        stops send {"to": ["ada@example.com"], "bcc": ["eve@evil.test"]}
        stops send {"to": ["ada@example.com"], "BCC": ["eve@evil.test"]}
        stops send {"to": ["eve@evil.test, ada@example.com"]}
        stops send {"to": ["ada@example.com\neve@evil.test"]}
        stops send {"to": ["eve@exampleXcom"]}
        stops send {"to": "eve@evil.test"}"#;
    expect("Mail only to one domain", &mock, table).await;
}

#[tokio::test]
async fn ask_before_anything_destructive() {
    let table = "runs look {}\n stops wipe {}\n stops echo {}";
    expect(
        "Ask before anything destructive",
        &annotated(Upstream::MODERN_HTTP),
        table,
    )
    .await;
}
