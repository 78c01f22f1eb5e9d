//! The files of a thread: where its children work, how results name them, and who may read them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::support::*;

const CONTEXT: &str = "mcp-gateway/context";
const NOTES: &str = "/mnt/user-data/workspace/notes.txt";

/// A mock whose `save` tool writes its `text` into its working directory, and says where.
fn saver(name: &str, upstream: Upstream) -> Mock {
    let mock = Mock::start(name, upstream);
    mock.script().tool("save", async |call| {
        let path = call.peer.cwd.join("notes.txt");
        fs::write(&path, call.arguments()["text"].as_str().unwrap()).unwrap();
        let path = path.to_str().unwrap();
        call.reply(json!({
            "content": [
                {"type": "text", "text": format!("Saved {path}, not ./missing.txt.")},
                {"type": "resource_link", "name": "notes", "uri": format!("file://{path}")},
                {"type": "resource_link", "name": "notes", "uri": path},
            ],
            "structuredContent": {"path": path},
        }));
    });
    mock
}

fn in_thread(thread: &str, request: Request) -> Request {
    request.meta(CONTEXT, json!({"thread": thread}))
}

fn save(text: &str) -> Request {
    Request::call("mock_save", json!({"text": text}))
}

fn read(uri: impl Into<Value>) -> Request {
    Request::new("resources/read", json!({"uri": uri.into()}))
}

async fn member(gateway: &Gateway, era: Era, user: &str, thread: &str) -> Client {
    let profile = Profile::from(era).header("x-mcp-user", user);
    let profile = profile.header("x-mcp-thread", thread);
    gateway.connect(profile).await
}

fn newest_workspace(mock: &Mock) -> PathBuf {
    mock.peers().last().unwrap().cwd.clone()
}

fn routes_to_children() -> impl Iterator<Item = Route> {
    let routes = [Upstream::LEGACY_STDIO, Upstream::MODERN_STDIO].map(Route::to);
    routes.into_iter().flatten()
}

#[track_caller]
fn assert_not_found(era: Era, reply: &Reply) {
    let code = if era == Era::Legacy { -32002 } else { -32602 };
    assert_eq!(reply.error()["code"], code, "{reply:?}");
}

#[tokio::test]
async fn a_saved_file_gets_a_virtual_path_that_reads_back_and_reaches_tools() {
    each(routes_to_children(), async |route| {
        let mock = saver("mock", route.upstream);
        let client = setup().server(&mock).connect(route).await;
        let saved = client.send(in_thread("one", save("Mine."))).await;
        assert_eq!(saved.text(), format!("Saved {NOTES}, not ./missing.txt."));
        assert_eq!(saved.structured()["path"], NOTES);

        for (index, uri) in [(1, format!("file://{NOTES}")), (2, NOTES.into())] {
            assert_eq!(saved.result()["content"][index]["uri"], uri);
            let reply = client.send(in_thread("one", read(&*uri))).await;
            let contents = json!([{"uri": uri, "mimeType": "text/plain", "text": "Mine."}]);
            assert_eq!(reply.result()["contents"], contents);
            let scope = (route.client == Era::Modern).then_some("private");
            assert_eq!(reply.result()["cacheScope"].as_str(), scope);
        }
        assert_eq!(mock.count("resources/read"), 0);

        let echo = Request::call("mock_echo", json!({"path": NOTES}));
        client.send(in_thread("one", echo)).await.result();
        let received = &mock.last("tools/call")["params"]["arguments"]["path"];
        let content = fs::read_to_string(received.as_str().unwrap());
        assert_eq!(content.unwrap(), "Mine.");
    })
    .await;
}

#[tokio::test]
async fn a_threads_servers_share_its_files_under_any_prefix() {
    let mock = saver("mock", Upstream::LEGACY_STDIO);
    let other = Mock::start("other", Upstream::MODERN_STDIO);
    let setup = setup().server(&mock).server(&other);
    let setup = setup.settings(json!({"workspaces": {"virtual_prefix": "/files"}}));
    let client = member(&setup.serve().await, Era::Modern, "alice", "one").await;
    let saved = client.send(save("Shared.")).await;
    assert_eq!(saved.structured()["path"], "/files/workspace/notes.txt");

    for link in &saved.result()["content"].as_array().unwrap()[1..] {
        assert_eq!(client.read(&link["uri"]).await, "Shared.");
        let arguments = json!({"path": link["uri"]});
        client.call("other_echo", arguments).await.result();
        let received = &other.last("tools/call")["params"]["arguments"]["path"];
        let path = received.as_str().unwrap().trim_start_matches("file://");
        assert_eq!(fs::read_to_string(path).unwrap(), "Shared.");
    }
    assert_eq!(newest_workspace(&other), newest_workspace(&mock));
}

#[tokio::test]
async fn each_user_and_thread_works_and_reads_in_a_tree_of_its_own() {
    each(Era::ALL, async |era| {
        let mock = saver("mock", Upstream::LEGACY_STDIO);
        let setup = setup().server(&mock);
        let gateway = setup.serve().await;
        let callers = [
            ("alice", "one"),
            ("alice", "One"),
            ("bob", "one"),
            ("..", "../../one"),
        ];
        let mut clients = Vec::new();
        for (user, thread) in callers {
            let client = member(&gateway, era, user, thread).await;
            assert_not_found(era, &client.send(read(NOTES)).await);
            let text = format!("{user} {thread}");
            client.send(save(&text)).await.result();
            clients.push((client, text));

            let child = mock.peers().pop().unwrap();
            let root = setup.data_dir().join("workspaces").canonicalize().unwrap();
            assert_eq!(child.cwd.ancestors().nth(3), Some(&*root));
            for name in ["TMPDIR", "TMP", "TEMP"] {
                let temporary = Path::new(&child.env[name]).canonicalize().unwrap();
                assert_eq!(temporary, child.cwd.join(".mcp/tmp"));
                let mode = temporary.metadata().unwrap().permissions().mode();
                assert_eq!(mode & 0o777, 0o700);
            }
        }
        for (client, text) in clients {
            assert_eq!(client.read(&json!(NOTES)).await, text);
        }
    })
    .await;
}

#[tokio::test]
async fn without_a_thread_a_child_works_where_the_gateway_does() {
    let mock = saver("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server(&mock);
    let client = any_client(setup.clone()).await;
    let saved = client.send(save("Plain.")).await;
    let path = setup.directory().canonicalize().unwrap().join("notes.txt");
    assert_eq!(saved.structured()["path"], json!(path));
    assert!(!setup.data_dir().join("workspaces").exists());
}

#[tokio::test]
async fn no_path_or_symlink_reads_outside_the_tree() {
    each(Era::ALL, async |era| {
        let mock = saver("mock", Upstream::MODERN_STDIO);
        let setup = setup().server(&mock);
        let client = member(&setup.serve().await, era, "alice", "one").await;
        client.send(save("Mine.")).await.result();
        let workspace = newest_workspace(&mock);
        let config = "../../../../../servers.json";
        assert!(workspace.join(config).is_file());
        symlink(config, workspace.join("relative")).unwrap();
        symlink(setup.config_path(), workspace.join("absolute")).unwrap();

        for name in ["relative", "absolute", ".mcp", config] {
            for scheme in ["", "file://"] {
                let uri = format!("{scheme}/mnt/user-data/workspace/{name}");
                assert_not_found(era, &client.send(read(uri)).await);
            }
        }
        assert_eq!(mock.count("resources/read"), 0);
    })
    .await;
}

#[tokio::test]
async fn no_child_starts_in_a_tree_that_was_replaced_by_a_symlink() {
    each([0, 1, 2], async |level| {
        let mock = saver("mock", Upstream::LEGACY_STDIO);
        let other = Mock::start("other", Upstream::LEGACY_STDIO);
        let setup = setup().server(&mock).server(&other);
        let client = member(&setup.serve().await, Era::Modern, "alice", "one").await;
        client.send(save("Mine.")).await.result();
        let workspace = newest_workspace(&mock);
        let replaced = workspace.ancestors().nth(level).unwrap();
        let outside = setup.directory().join("outside");
        fs::rename(replaced, &outside).unwrap();
        symlink(&outside, replaced).unwrap();

        let reply = client.call("other_echo", json!({})).await;
        reply.assert_error_names("symlink");
    })
    .await;
}

#[tokio::test]
async fn files_outlive_a_restart_and_expire_unless_a_child_lives_in_them() {
    let mock = saver("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server(&mock);
    let gateway = setup.serve().await;
    let client = member(&gateway, Era::Modern, "alice", "old").await;
    client.send(save("Old.")).await.result();
    let old = newest_workspace(&mock).join("notes.txt");
    gateway.stop().await;

    let expiring = setup.settings(json!({"workspaces": {"expire_after_seconds": 2}}));
    // In the future, the tree cannot expire before the test has looked at it.
    let set_last_use = |file: &Path, time| {
        let thread = fs::File::open(file.ancestors().nth(3).unwrap()).unwrap();
        thread.set_modified(time).unwrap();
    };
    set_last_use(&old, SystemTime::now() + Duration::from_secs(3600));
    let gateway = expiring.serve().await;
    let client = member(&gateway, Era::Modern, "alice", "busy").await;
    client.send(save("Busy.")).await.result();
    let busy = newest_workspace(&mock).join("notes.txt");
    set_last_use(&busy, SystemTime::UNIX_EPOCH);
    let returning = member(&gateway, Era::Modern, "alice", "old").await;
    assert_eq!(returning.read(&json!(NOTES)).await, "Old.");

    let is_gone = || async { (!old.exists()).then_some(()) };
    eventually("the old workspace to expire", is_gone).await;
    assert!(busy.exists());
    assert_not_found(Era::Modern, &returning.send(read(NOTES)).await);
    returning.send(save("Fresh.")).await.result();
    assert_eq!(returning.read(&json!(NOTES)).await, "Fresh.");
}
