//! The file store beside a Hermes that reads and writes the same directory.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use mcp_auth::{FileTokenStore, TokenStore};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{MARKER, key, record, save, wiki};

fn store() -> (TempDir, FileTokenStore) {
    let directory = tempfile::tempdir().unwrap();
    let store = FileTokenStore::new(directory.path());
    (directory, store)
}

#[tokio::test]
async fn hermes_files_are_found_under_its_name_for_the_server() {
    let (directory, store) = store();
    let long = "é".repeat(20) + &"x".repeat(120);
    let cut: String = long.chars().take(128).collect();
    for (server, stem) in [
        ("../my wiki.v-2!", "my_wiki_v-2"),
        ("..", "default"),
        (&long, &cut),
    ] {
        let path = |extension| directory.path().join(format!("{stem}.{extension}"));
        fs::write(
            path("json"),
            r#"{"access_token": "a", "expires_in": 60, "new": 1}"#,
        )
        .unwrap();
        fs::write(path("client.json"), r#"{"client_id": "c"}"#).unwrap();
        fs::write(path("meta.json"), "{}").unwrap();

        let record = store.load(&key(server, "h", None)).await.unwrap().unwrap();
        assert_eq!(record.client, Some(r#"{"client_id": "c"}"#.into()));
        assert_eq!(record.issuer_metadata.as_deref(), Some("{}"));
        let tokens = record.tokens.unwrap();
        assert_eq!(
            (tokens.access_token.expose(), &*tokens.token_type),
            ("a", "Bearer")
        );
        let written = path("json").metadata().unwrap().modified().unwrap();
        assert_eq!(tokens.expires_at, Some(written + Duration::from_secs(60)));
        assert_eq!(
            store.load(&key(server, "h", Some("ada"))).await.unwrap(),
            None
        );
    }
}

#[tokio::test]
async fn our_files_have_hermes_shape_and_stay_bound_when_hermes_refreshes() {
    let (directory, store) = store();
    save(&store, &wiki(), &record(1)).await;
    let path = directory.path().join("wiki.json");
    let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert!(
        file.as_object_mut()
            .unwrap()
            .remove("expires_in")
            .unwrap()
            .is_u64()
    );
    let expected = json!({
        "access_token": format!("{MARKER}-access-1"),
        "refresh_token": format!("{MARKER}-refresh-1"),
        "token_type": "Bearer",
        "expires_at": 4_000_000_000.5,
        "scope": "read é",
    });
    assert_eq!(file, expected);
    #[cfg(unix)]
    for entry in fs::read_dir(directory.path()).unwrap() {
        let mode = std::os::unix::fs::MetadataExt::mode(&entry.unwrap().metadata().unwrap());
        assert_eq!(mode & 0o777, 0o600);
    }

    fs::write(&path, r#"{"access_token": "newer", "expires_at": 1e300}"#).unwrap();
    let tokens = store.load(&wiki()).await.unwrap().unwrap().tokens.unwrap();
    assert_eq!(
        (tokens.access_token.expose(), tokens.expires_at),
        ("newer", Some(UNIX_EPOCH))
    );
    assert_eq!(
        store.load(&key("wiki", "elsewhere", None)).await.unwrap(),
        None
    );
}

#[tokio::test]
async fn a_bad_file_is_named_but_not_quoted_and_can_be_deleted() {
    let (directory, store) = store();
    for (text, problem) in [
        (
            format!(r#"{{"access_token": "a", "expires_at": "{MARKER}"}}"#),
            "malformed",
        ),
        (" ".repeat(1024 * 1024 + 1), "larger than 1 MiB"),
    ] {
        fs::write(directory.path().join("wiki.json"), text).unwrap();
        let error = store.load(&wiki()).await.unwrap_err().to_string();
        assert!(
            error.contains("wiki.json") && error.contains(problem),
            "{error}"
        );
        assert!(!error.contains(MARKER));
        store.lock(&wiki()).await.unwrap().delete().await.unwrap();
        assert_eq!(store.load(&wiki()).await.unwrap(), None);
    }
}
