//! Every way of changing the config file is seen, and a file that cannot be used changes nothing.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::support::*;
use crate::upkeep::*;

/// A config with one disabled server, whose name shows that it is in use.
fn version(name: &str) -> String {
    json!({"mcpServers": {name: {"command": "true", "enabled": false}}}).to_string()
}

/// Writes in place, and dates the file this many days after 1970.
fn write_dated(path: &Path, text: &str, days: u64) {
    fs::write(path, text).unwrap();
    let date = SystemTime::UNIX_EPOCH + Duration::from_secs(days * 86_400);
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(date).unwrap();
}

/// Waits for a `config_error` that holds `words`, or with none for there to be no error.
async fn wait_for_config_error(gateway: &Gateway, words: Option<&str>) {
    let seen = || async {
        let response = gateway.admin(Method::GET, "/api/mcp/servers").send().await;
        let overview: Value = response.unwrap().json().await.unwrap();
        match (overview["config_error"].as_str(), words) {
            (Some(error), Some(words)) => error.contains(words).then_some(()),
            (error, _) => (error == words).then_some(()),
        }
    };
    eventually(&format!("the config error {words:?}"), seen).await;
}

#[tokio::test]
async fn an_edit_of_the_same_size_and_date_and_an_older_restore_are_seen() {
    let setup = setup();
    let gateway = setup.serve().await;
    for (name, days) in [("one", 9000), ("two", 9000), ("one", 8000)] {
        write_dated(&setup.config_path(), &version(name), days);
        wait_for_state(&gateway, name, "disabled").await;
    }
}

#[tokio::test]
async fn a_swapped_symlink_is_seen_at_any_step_of_the_path() {
    let setup = setup();
    let gateway = setup.serve().await;
    let at = |name: &str| setup.directory().join(name);
    for name in ["one", "two", "six"] {
        fs::create_dir(at(name)).unwrap();
        write_dated(&at(name).join("file.json"), &version(name), 9000);
    }
    symlink("one", at("current")).unwrap();
    // The second is how Kubernetes updates a mounted file.
    for (link, target, name) in [
        ("servers.json", "current/file.json", "one"),
        ("current", "two", "two"),
        ("servers.json", "six/file.json", "six"),
    ] {
        symlink(target, at("draft")).unwrap();
        fs::rename(at("draft"), at(link)).unwrap();
        wait_for_state(&gateway, name, "disabled").await;
    }
}

#[tokio::test]
async fn sighup_reloads_a_file_that_has_not_changed() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let steady = Mock::start("steady", Upstream::LEGACY_STDIO);
    // Only a Hermes file has a `.env`, and JSON is YAML too.
    let setup = setup().config_name("config.yaml");
    let variables = setup.directory().join(".env");
    fs::write(&variables, "WANTED=old\n").unwrap();
    let client = any_client(setup.clone()).await;
    let mut servers = json!({"mock": mock.entry(), "steady": steady.entry()});
    servers["mock"]["env"] = json!({"MODE": "${WANTED}"});
    let text = json!({"mcp_servers": servers}).to_string();
    fs::write(setup.config_path(), text).unwrap();
    client.wait_for_tool("mock_echo").await;
    assert_eq!(mock.peers()[0].env["MODE"], "old");

    fs::write(&variables, "WANTED=new\n").unwrap();
    client.gateway().signal(Signal::HUP);
    wait_until_reaped(&mock.pids()[..1]).await;
    let (_, call) = begin_held(&client, &mock, hold()).await;
    assert_eq!(call.peer.env["MODE"], "new");
    assert_eq!([pid_serving(&client, &steady).await], *steady.pids());
}

#[tokio::test]
async fn a_broken_or_vanished_file_keeps_the_last_good_config_and_says_why() {
    let cases = [
        (Some("{\"mcpServers\": {\n\"mock\": {\"comm"), "json:2:10"),
        (Some(""), "empty"),
        (Some(r#"{"gateway": {"limitz": {}}}"#), "limitz"),
        (None, "servers.json"),
    ];
    each(cases, async |(text, reason)| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = setup().server(&mock);
        let client = any_client(setup.clone()).await;
        let (gateway, pid) = (client.gateway(), pid_serving(&client, &mock).await);
        let path = setup.config_path();

        match text {
            Some(text) => fs::write(&path, text).unwrap(),
            None => fs::remove_file(&path).unwrap(),
        }
        wait_for_config_error(gateway, Some(reason)).await;
        gateway.wait_for_log(&["last good config", reason]).await;
        assert_eq!(pid_serving(&client, &mock).await, pid);
        assert_eq!(fs::read_to_string(&path).ok().as_deref(), text);

        setup.write_config();
        wait_for_config_error(gateway, None).await;
        assert_eq!(pid_serving(&client, &mock).await, pid);
    })
    .await;
}

#[tokio::test]
async fn a_byte_order_mark_a_comment_and_reordered_keys_restart_nothing() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server_with(&mock, json!({"env": {"A": "1", "B": "2"}}));
    let client = any_client(setup.clone()).await;
    let pid = pid_serving(&client, &mock).await;

    let (command, arguments) = (json!(Mock::PROGRAM), &mock.entry()["args"]);
    let text = format!(
        r#"{{ // Tidied up.
        "mcpServers": {{
            "marker": {{"command": "true", "enabled": false}},
            "mock": {{"env": {{"B": "2", "A": "1"}}, "command": {command}, "args": {arguments}}}
        }}}}"#
    );
    let text = format!("\u{feff}{text}");
    fs::write(setup.config_path(), &text).unwrap();
    wait_for_state(client.gateway(), "marker", "disabled").await;
    assert_eq!(pid_serving(&client, &mock).await, pid);
    assert_eq!(fs::read_to_string(setup.config_path()).unwrap(), text);
}
