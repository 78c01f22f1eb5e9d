use super::*;

/// Makes a thread's tree as a gateway that has since stopped left it, and returns its directory.
fn abandoned(root: &Path, thread: &str, age: Duration) -> PathBuf {
    let directory = root.join(directory_name("alice", thread));
    write(&directory.join("user-data/workspace/notes.txt"), "");
    backdate(&directory, age);
    directory
}

async fn sweep(root: &TempDir) {
    let workspaces = Workspaces::new(root.path().into());
    workspaces.expire(DAY, &|_| false).await;
}

#[tokio::test]
async fn only_old_trees_are_deleted() {
    let root = TempDir::new().unwrap();
    let recent = abandoned(root.path(), "recent", DAY * 3 / 4);
    for thread in 0..100 {
        abandoned(root.path(), &thread.to_string(), DAY * 2);
    }
    write(&root.path().join(".expired-interrupted/left"), "");
    let foreign = root.path().join("backup_of_mine");
    fs::create_dir(&foreign).unwrap();
    backdate(&foreign, DAY * 2);

    tokio::join!(sweep(&root), sweep(&root));
    let left = fs::read_dir(&root).unwrap().map(|it| it.unwrap().path());
    assert_eq!(HashSet::from_iter(left), HashSet::from([recent, foreign]));
}

#[tokio::test]
async fn symlinks_are_never_followed() {
    let (root, outside) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let precious = write(&outside.path().join("precious"), "");
    backdate(outside.path(), DAY * 2);
    let old = abandoned(root.path(), "old", DAY * 2);
    symlink(&outside, old.join("user-data/workspace/link")).unwrap();
    symlink(&outside, root.path().join(directory_name("alice", "link"))).unwrap();
    symlink(&outside, root.path().join(".expired-link")).unwrap();

    sweep(&root).await;
    assert!(!old.exists());
    assert!(Path::new(&precious).exists());
}

#[tokio::test]
async fn a_running_child_keeps_its_tree_from_every_gateway() {
    let root = TempDir::new().unwrap();
    let busy = abandoned(root.path(), "busy", DAY * 2);
    let is_running = |directory: &Path| directory == busy.join("user-data/workspace");
    let workspaces = Workspaces::new(root.path().into());
    workspaces.expire(DAY, &is_running).await;
    sweep(&root).await;
    assert!(busy.exists());
}

#[tokio::test]
async fn a_use_during_the_sweep_keeps_the_tree() {
    let root = TempDir::new().unwrap();
    let old = abandoned(root.path(), "old", DAY * 2);
    let workspaces = Workspaces::new(root.path().into());
    let returns = |_: &Path| {
        workspaces.tree("alice", "old");
        false
    };
    workspaces.expire(DAY, &returns).await;
    assert!(old.exists());
}

#[tokio::test(start_paused = true)]
async fn uses_reach_other_gateways_without_a_sweep() {
    let root = TempDir::new().unwrap();
    let workspaces = Workspaces::new(root.path().into());
    // The second use comes while the writer rests, and the third after it has ended.
    for (thread, pause) in [("first", 500), ("second", 5000), ("third", 500)] {
        let directory = abandoned(root.path(), thread, DAY * 2);
        workspaces.tree("alice", thread);
        tokio::time::sleep(Duration::from_millis(pause)).await;
        sweep(&root).await;
        assert!(directory.exists(), "{thread}");
    }
}

#[tokio::test]
async fn a_use_just_before_stopping_survives_a_restart() {
    let root = TempDir::new().unwrap();
    let old = abandoned(root.path(), "old", DAY * 2);
    let workspaces = Workspaces::new(root.path().into());
    // Outside the runtime no task writes the note.
    let last_use = std::thread::spawn(move || drop(workspaces.tree("alice", "old")));
    last_use.join().unwrap();
    sweep(&root).await;
    assert!(old.exists());
}
