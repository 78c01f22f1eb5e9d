use futures_util::future::join_all;

use super::*;

fn dormant(description: &str) -> Value {
    json!({"enabled": false, "command": "npx", "description": description})
}

#[tokio::test]
async fn two_processes_making_200_concurrent_edits_lose_none() {
    let setup = setup();
    let gateways = [setup.serve().await, setup.serve().await];
    let edits = (0..200).map(async |number| {
        let added = one(&format!("s{number}"), dormant(""));
        let request = gateways[number % 2]
            .admin(Method::POST, SERVERS)
            .json(&added);
        // The last one waits for all the others.
        let response = request.timeout(PATIENCE * 4).send().await.unwrap();
        assert_eq!(response.status(), 200, "{:?}", response.text().await);
    });
    join_all(edits).await;

    let file: Value = serde_json::from_str(&config_text(&setup)).unwrap();
    assert_eq!(file["mcpServers"].as_object().unwrap().len(), 200);
    for gateway in &gateways {
        let has_all = || async {
            let overview = get(gateway, "/api/mcp/servers").await;
            (overview["servers"].as_object()?.len() == 200).then_some(())
        };
        eventually("the other process's edits", has_all).await;
    }
}

#[tokio::test]
async fn a_write_that_runs_out_of_room_leaves_the_old_file_whole() {
    let scripts = tempfile::tempdir().unwrap();
    let limited = scripts.path().join("limited");
    let binary = env!("CARGO_BIN_EXE_mcp-gateway");
    write_script(
        &limited,
        &format!("trap '' XFSZ\nulimit -f 1024\nexec '{binary}' \"$@\""),
    );
    let setup = Setup::new(limited).entry("old", dormant(""));
    let gateway = setup.serve().await;
    let before = config_text(&setup);

    let large = one("new", dormant(&"x".repeat(2 << 20)));
    let (status, reply) = send(&gateway, Method::POST, SERVERS, &large).await;
    assert_eq!(status, 500, "{reply}");
    assert_contains(reply, "unchanged");
    assert_eq!(config_text(&setup), before);
    assert_eq!(gateway.status("new").await, Value::Null);
    for entry in std::fs::read_dir(setup.directory()).unwrap() {
        assert_lacks(entry.unwrap().file_name().display(), ".tmp");
    }
    succeed(&gateway, Method::POST, SERVERS, &one("new", dormant(""))).await;
}

#[tokio::test]
async fn a_file_that_someone_has_broken_is_not_overwritten() {
    let setup = setup();
    let gateway = setup.serve().await;
    std::fs::write(setup.config_path(), "{\"mcpServers\": {").unwrap();
    let (status, reply) = send(&gateway, Method::PUT, CONFIG, &one("new", dormant(""))).await;
    assert_eq!(status, 409);
    assert_contains(reply, "servers.json:1:");
    assert_eq!(config_text(&setup), "{\"mcpServers\": {");
}
