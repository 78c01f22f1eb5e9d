//! What a child finds of its user's machine and project, also when it works in a thread's workspace.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::Path;

use crate::support::*;

async fn in_thread(setup: Setup) -> Client {
    let profile = Profile::from(Era::Legacy).header("x-mcp-thread", "a-thread-with-a-long-name");
    setup.serve().await.connect(profile).await
}

#[tokio::test]
async fn a_socket_fits_in_a_threads_temporary_directory_and_its_files_keep_their_virtual_paths() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().tool("browse", async |call| {
        let folder = Path::new(&call.peer.env["TMPDIR"]).join("org.chromium.Chromium.XXXXXX");
        fs::create_dir(&folder).unwrap();
        let is_bound = UnixListener::bind(folder.join("SingletonSocket")).is_ok();
        let shot = folder.with_file_name("shot.png");
        fs::write(&shot, "").unwrap();
        let text = json!({"type": "text", "text": format!("Saved {}", shot.display())});
        call.reply(
            json!({"content": [text], "structuredContent": {"bound": is_bound, "path": shot}}),
        );
    });
    let client = in_thread(setup().server(&mock)).await;
    let (reply, shot) = (
        client.call("mock_browse", json!({})).await,
        "/mnt/user-data/workspace/.mcp/tmp/shot.png",
    );
    assert_eq!(*reply.structured(), json!({"bound": true, "path": shot}));
    assert_eq!(reply.text(), format!("Saved {shot}"));

    client.gateway().stop().await;
    assert!(!Path::new(&mock.peers()[1].env["TMPDIR"]).is_symlink());
}

/// The arguments that the script `./server.sh` gets in a thread, with `PROJECT` for its folder.
async fn arguments_in_a_thread(setup: Setup) -> String {
    let (mock, project) = (
        Mock::start("mock", Upstream::LEGACY_STDIO),
        setup.directory().canonicalize().unwrap(),
    );
    let script = format!(
        "GIVEN=\"$* $DB\" exec '{}' {}",
        Mock::PROGRAM,
        mock.address().port()
    );
    fs::write(project.join("server.sh"), script).unwrap();
    fs::write(project.join("shop.db"), "").unwrap();
    let args = [
        "./server.sh",
        "--db-path",
        "./shop.db",
        "--also=shop.db",
        "./out",
        ".",
    ];
    let entry = json!({"command": "sh", "args": args, "env": {"DB": "shop.db"}});
    let client = in_thread(setup.entry("mock", entry)).await;
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    let [home, thread] = &mock.peers()[..] else {
        panic!("not two processes")
    };
    assert_eq!(
        home.env["GIVEN"],
        "--db-path ./shop.db --also=shop.db ./out . shop.db"
    );
    assert!(thread.cwd.ends_with("workspace"));
    thread.env["GIVEN"].replace(project.to_str().unwrap(), "PROJECT")
}

#[tokio::test]
async fn an_argument_that_names_a_file_of_the_project_reaches_it_from_a_thread() {
    for (file, dot) in [
        ("servers.json", "."),
        (".mcp.json", "PROJECT"),
        ("claude_desktop_config.json", "PROJECT"),
    ] {
        let expected =
            format!("--db-path PROJECT/shop.db --also=PROJECT/shop.db ./out {dot} PROJECT/shop.db");
        assert_eq!(
            arguments_in_a_thread(setup().config_name(file)).await,
            expected
        );
    }
}

#[tokio::test]
async fn check_explains_a_bare_dot_and_the_variables_that_are_withheld() {
    let setup = setup().entry(
        "git",
        json!({"command": "git-mcp", "args": ["--repository", "."]}),
    );
    let output = setup
        .clone()
        .env("SSH_AUTH_SOCK", "/run/agent")
        .run(&["check"])
        .await;
    assert_contains(&output.stdout, "`.` is that thread's workspace");
    assert_contains(
        &output.stdout,
        r#""env": {"SSH_AUTH_SOCK": "${SSH_AUTH_SOCK}"}"#,
    );
    assert_eq!(output.code, Some(0));
    assert_lacks(
        setup.config_name(".mcp.json").run(&["check"]).await.stdout,
        "note:",
    );
}

#[tokio::test]
async fn a_child_inherits_what_holds_no_secret() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let passed = [
        "DISPLAY",
        "WAYLAND_DISPLAY",
        "XAUTHORITY",
        "TZ",
        "LOGNAME",
        "NPM_CONFIG_REGISTRY",
    ];
    let withheld = [
        "SSH_AUTH_SOCK",
        "DOCKER_HOST",
        "NPM_CONFIG__AUTH",
        "npm_config_package",
        "UV_INDEX_OURS_PASSWORD",
    ];
    let names = passed.iter().chain(&withheld);
    let setup = names.fold(setup(), |setup, name| setup.env(name, "set"));
    let setup = setup.env("UV_INDEX_URL", "https://ada:pw@index.test/simple");
    any_client(setup.server(&mock))
        .await
        .reach("mock_echo")
        .await;
    let env = &mock.peers()[0].env;
    assert_eq!(passed.map(|name| env.contains_key(name)), [true; 6]);
    assert_eq!(withheld.map(|name| env.contains_key(name)), [false; 5]);
    assert_eq!(env["UV_INDEX_URL"], "https://index.test/simple");
}

#[tokio::test]
async fn check_shows_the_message_of_a_node_server_that_crashes() {
    if !is_installed("node", "--version") {
        return;
    }
    let members = "Object.fromEntries([...'abcdefghijklmnop'].map((key) => [key, key.repeat(9)]))";
    for more in ["{}", members] {
        let setup = setup().entry("mock", json!({"command": "node", "args": ["server.js"]}));
        let script = format!(
            "const text = ['no', 'key', 'was', 'set'].join(' ');
            const deep = (n) => {{ if (n) deep(n - 1); else throw Object.assign(new Error(text), {more}); }};
            deep(20);"
        );
        fs::write(setup.directory().join("server.js"), script).unwrap();
        assert_contains(
            setup.run(&["check", "--connect"]).await.stdout,
            "Error: no key was set",
        );
    }
}
