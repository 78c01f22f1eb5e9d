mod expiry;
mod paths;
mod reading;

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const PREFIX: &str = "/mnt/user-data";
const DAY: Duration = Duration::from_secs(86_400);

fn write(path: &Path, content: impl AsRef<[u8]>) -> String {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    path.to_str().unwrap().to_owned()
}

fn backdate(path: &Path, age: Duration) {
    let file = fs::File::open(path).unwrap();
    file.set_modified(SystemTime::now() - age).unwrap();
}

/// One thread, under a data directory that has a space in its name and is reached by a symlink.
struct Rig {
    outside: TempDir,
    workspaces: Workspaces,
    tree: ThreadTree,
    workspace: PathBuf,
}

impl Rig {
    fn new() -> Self {
        let outside = TempDir::new().unwrap();
        fs::create_dir(outside.path().join("real data")).unwrap();
        symlink("real data", outside.path().join("my data")).unwrap();
        let workspaces = Workspaces::new(outside.path().join("my data/workspaces"));
        let tree = workspaces.tree("alice", "one");
        let workspace = tree.workspace().directory;
        fs::create_dir_all(&workspace).unwrap();
        Self {
            outside,
            workspaces,
            tree,
            workspace,
        }
    }

    fn file(&self, name: &str) -> String {
        write(&self.workspace.join(name), name)
    }

    fn secret(&self) -> String {
        write(&self.outside.path().join("secret.txt"), "secret")
    }
}

#[test]
fn every_pair_of_ids_has_a_directory_of_its_own_under_the_root() {
    let root = TempDir::new().unwrap();
    let workspaces = Workspaces::new(root.path().into());
    let (long, longer) = ("x".repeat(255), "x".repeat(256));
    let ids = [
        "a", "A", "a_", "_a", "a_a", "a/a", ".", "..", "../a", "/", "\\", "con", "a ", "\u{e9}",
        "e\u{301}", &long, &longer,
    ];
    let mut names = HashSet::new();
    for (user, thread) in ids.iter().flat_map(|user| ids.map(|thread| (user, thread))) {
        let tree = workspaces.tree(user, thread);
        let name = &*tree.name;
        let expected = root.path().join(name).join("user-data/workspace");
        assert_eq!(tree.workspace().directory, expected);
        assert!(
            name.bytes()
                .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        );
        assert!(name.len() <= 58 && is_directory_name(name), "{name}");
        assert!(names.insert(name.to_owned()), "{user:?} {thread:?}");
    }
    assert_eq!(fs::read_dir(&root).unwrap().count(), 0);
}

#[test]
fn notes_of_use_are_bounded() {
    let usage = Arc::new(Usage::new(TempDir::new().unwrap().path().into()));
    for thread in 0..usage::MAX_NOTES + 10 {
        usage.note(&thread.to_string().into());
    }
    assert_eq!(usage.notes.len(), usage::MAX_NOTES);
    usage.write();
    assert!(usage.notes.is_empty());
}
