//! Gateways with different configs on one data directory.

use super::*;

#[tokio::test]
async fn each_config_polls_shows_and_announces_only_its_own_tasks() {
    let (mock, common) = (job_server(Upstream::MODERN_HTTP), brisk());
    let (mut setups, mut receivers) = (Vec::new(), Vec::new());
    for name in ["one.json", "two.json"] {
        let (mut keys, (receiver, settings)) = (toolset(), receiver());
        keys["headers"] = json!({"x-token": name});
        setups.push(
            common
                .clone()
                .config_name(name)
                .server_with(&mock, keys)
                .settings(settings),
        );
        receivers.push(receiver);
    }
    let (one, two) = (
        any_client(setups[0].clone()).await,
        any_client(setups[1].clone()).await,
    );
    let first = submit(&one).await;
    let _poll = mock.next_call().await;
    one.gateway().stop().await;

    // The server numbers each account's jobs, so this has the id of the other's.
    let second = submit(&two).await;
    let done = json!({"status": "completed"});
    say(&mock, "status", done.clone()).await;
    until(two.gateway(), &second, "notification_status", "delivered").await;
    assert_eq!(all_tasks(two.gateway()).await.len(), 1);
    assert_eq!(
        common.run(&["tasks", "list", "--json"]).await.json()[1]["task_id"],
        first
    );

    let one = setups[0].serve().await;
    let poll = say(&mock, "status", done).await;
    assert_eq!(poll.request.header("x-token"), Some("one.json"));
    until(&one, &first, "notification_status", "delivered").await;
    for (receiver, id) in receivers.iter().zip([first, second]) {
        let told = Vec::from_iter(
            receiver
                .record()
                .iter()
                .map(|it| it["data"]["task_id"].clone()),
        );
        assert_eq!(told, [id]);
    }
}

#[tokio::test]
async fn a_deploy_that_links_the_configs_folder_to_a_new_one_keeps_its_tasks() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let setup = with_toolset(&mock).config_name("current/servers.json");
    let deploy = |release: &str| {
        let (folder, link) = (
            setup.directory().join(release),
            setup.directory().join("current"),
        );
        let _ = std::fs::remove_file(&link);
        std::fs::create_dir(&folder).unwrap();
        std::os::unix::fs::symlink(folder, link).unwrap();
    };
    deploy("first");
    let client = any_client(setup.clone()).await;
    let id = submit(&client).await;
    client.gateway().stop().await;
    deploy("second");
    for path in ["current/servers.json", "second/servers.json"] {
        let gateway = setup.clone().config_name(path).serve().await;
        assert_eq!(all_tasks(&gateway).await[0]["task_id"], id);
    }
    let other = setup.config_name("moved.json").serve().await;
    other
        .wait_for_log(&["belong to another config file", "--database"])
        .await;
}
