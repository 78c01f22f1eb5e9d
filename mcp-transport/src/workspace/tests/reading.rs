use crate::wire::RpcError;

use super::*;

impl Rig {
    async fn read(&self, uri: &str) -> Result<Value, RpcError> {
        let result = self.tree.read(uri, PREFIX, 1000).await.unwrap()?;
        Ok(result.to_json().decode::<Value>().unwrap()["contents"][0].take())
    }

    async fn assert_not_found(&self, uri: &str) {
        let error = self.read(uri).await.expect_err(uri);
        assert_eq!(error.code(), RpcError::RESOURCE_NOT_FOUND, "{uri}");
    }
}

#[tokio::test]
async fn files_are_read_as_text_or_as_a_blob() {
    let rig = Rig::new();
    rig.file("a b");
    symlink("a b", rig.workspace.join("alias")).unwrap();
    for uri in [
        "/mnt/user-data/workspace/a b",
        "/mnt/user-data/workspace/alias",
        "file:///mnt/user-data/workspace/a%20b",
        "file://localhost/mnt/user-data/workspace/a%20b#top",
    ] {
        let expected = json!({"uri": uri, "mimeType": "text/plain", "text": "a b"});
        assert_eq!(rig.read(uri).await.unwrap(), expected);
    }
    write(&rig.workspace.join("shot.png"), [0xff, 0, 1]);
    let uri = "/mnt/user-data/workspace/shot.png";
    let expected = json!({"uri": uri, "mimeType": "image/png", "blob": "/wAB"});
    assert_eq!(rig.read(uri).await.unwrap(), expected);
}

#[tokio::test]
async fn other_uris_are_not_ours_to_answer() {
    let rig = Rig::new();
    for uri in [
        "/mnt/user-database/a",
        "file://host/mnt/user-data/a",
        "note:///mnt/user-data/a",
    ] {
        assert_eq!(rig.tree.read(uri, PREFIX, 1000).await, None);
    }
}

#[tokio::test]
async fn nothing_but_a_regular_file_inside_the_tree_is_read() {
    let rig = Rig::new();
    let links = [
        ("absolute", rig.secret()),
        ("relative", "../../../../../secret.txt".into()),
        ("folder", rig.outside.path().display().to_string()),
        ("loop", "loop".into()),
    ];
    for (name, target) in links {
        symlink(target, rig.workspace.join(name)).unwrap();
    }
    assert!(rig.workspace.join("relative").is_file());
    let mut mkfifo = std::process::Command::new("mkfifo");
    assert!(
        mkfifo
            .arg(rig.workspace.join("fifo"))
            .status()
            .unwrap()
            .success()
    );
    rig.file("a");
    let names = "missing . absolute relative folder/secret.txt loop fifo ../workspace/a \
        ../../../../../secret.txt %2e%2e/%2e%2e/%2e%2e/%2e%2e/%2e%2e%2fsecret.txt a%00";
    for name in names.split(' ') {
        for scheme in ["", "file://"] {
            let uri = format!("{scheme}{PREFIX}/workspace/{name}");
            rig.assert_not_found(&uri).await;
        }
    }
    rig.assert_not_found(PREFIX).await;
    let absolute = format!("{PREFIX}/{}", rig.secret());
    rig.assert_not_found(&absolute).await;
}

#[tokio::test]
async fn a_tree_that_was_replaced_by_a_symlink_is_not_read() {
    for level in [1, 2] {
        let rig = Rig::new();
        rig.file("a");
        let replaced = rig.workspace.ancestors().nth(level).unwrap();
        fs::rename(replaced, replaced.with_file_name("moved")).unwrap();
        symlink("moved", replaced).unwrap();
        assert!(rig.workspace.join("a").is_file());
        rig.assert_not_found("/mnt/user-data/workspace/a").await;
    }
}

#[tokio::test]
async fn a_file_that_does_not_fit_in_a_message_names_the_limit() {
    let rig = Rig::new();
    for content in [vec![b'a'; 1001], vec![0xff; 900]] {
        write(&rig.workspace.join("big"), content);
        let error = rig.read("/mnt/user-data/workspace/big").await.unwrap_err();
        assert!(error.message().contains("max_message_bytes"), "{error}");
    }
}
