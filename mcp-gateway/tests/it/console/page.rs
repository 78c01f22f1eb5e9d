use std::path::{Path, PathBuf};

use crate::support::*;

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|it| it.unwrap().path());
    let visible =
        paths.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.'));
    let expand = |path: PathBuf| {
        if path.is_dir() {
            files_under(&path)
        } else {
            vec![path]
        }
    };
    visible.flat_map(expand).collect()
}

#[tokio::test]
async fn every_file_of_the_console_is_public_and_under_the_policy() {
    let keys = json!([{"key": "key-of-ada-0123456789", "user": "ada"}]);
    let setup = setup().settings(json!({"auth": {"keys": keys}}));
    let gateway = setup.serve().await;
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = files_under(&root.join("console"));
    assert!(files.len() > 1);
    for file in files {
        let path = format!("/{}", file.strip_prefix(root).unwrap().display());
        let url = gateway.url(&path.replace("console/index.html", ""));
        let response = http_client().get(url).send().await.unwrap();
        assert_eq!(response.status(), 200, "add {path} to assets.rs");
        let policy = response.headers()["content-security-policy"].to_str();
        let policy = policy.unwrap();
        for rule in ["default-src", "frame-ancestors", "trusted-types"] {
            assert!(policy.contains(&format!("{rule} 'none'")), "{policy}");
        }
        assert!(!policy.contains("unsafe"), "{policy}");
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(response.text().await.unwrap() == text, "{path}");
    }
}
