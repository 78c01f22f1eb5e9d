//! Deletes the trees of threads that have gone unused.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cap_std::fs::Dir;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::usage::Usage;
use super::{USER_DATA, WORKSPACE, Workspaces, is_directory_name};

/// Starts the name of a tree that is being deleted. No thread's name starts with a dot.
pub(super) const EXPIRED: &str = ".expired-";

impl Workspaces {
    /// Deletes each tree that no gateway has used for `unused_for`, unless `is_running` says that a
    /// child process lives in its workspace.
    pub async fn expire(&self, unused_for: Duration, is_running: &(dyn Fn(&Path) -> bool + Sync)) {
        // From half the age on, a running child counts as a use. Another gateway, which cannot see
        // that child, then never finds the tree old enough.
        let (sender, mut ageing) = mpsc::channel(64);
        let usage = self.0.clone();
        let scan = spawn_blocking(move || report(scan(&usage, unused_for / 2, &sender)));
        while let Some((name, age)) = ageing.recv().await {
            let user_data = self.0.root().join(&*name).join(USER_DATA);
            if is_running(&user_data.join(WORKSPACE)) {
                self.0.note(&name);
            } else if age >= unused_for {
                let usage = self.0.clone();
                let _ = spawn_blocking(move || report(delete(&usage, &name, unused_for))).await;
            }
        }
        let _ = scan.await;
        let usage = self.0.clone();
        let _ = spawn_blocking(move || usage.write()).await;
    }
}

/// Sends the threads of at least `least_age`, and finishes deletions that were interrupted.
fn scan(
    usage: &Usage,
    least_age: Duration,
    ageing: &mpsc::Sender<(Arc<str>, Duration)>,
) -> io::Result<()> {
    let root = usage.open_root()?;
    for entry in root.entries()? {
        let name = entry?.file_name().into_string().unwrap_or_default();
        if name.starts_with(EXPIRED) {
            report(root.remove_dir_all(&name));
        } else if is_directory_name(&name)
            && let Some(age) = age(&root, &name).filter(|age| *age >= least_age)
            && ageing.blocking_send((name.into(), age)).is_err()
        {
            break;
        }
    }
    Ok(())
}

fn delete(usage: &Usage, name: &str, unused_for: Duration) -> io::Result<()> {
    let root = usage.open_root()?;
    usage.write();
    if age(&root, name).is_none_or(|age| age < unused_for) {
        return Ok(());
    }
    // The rename is atomic: of two gateways one wins, and a thread that comes back finds either all
    // of its files or a fresh tree that is not being deleted.
    let unique = fastrand::u64(..);
    let doomed = format!("{EXPIRED}{unique:016x}");
    root.rename(name, &root, &doomed)?;
    tracing::info!(directory = name, "workspace expired");
    root.remove_dir_all(doomed)
}

/// `None` for anything but a real directory, and for a time in the future.
fn age(root: &Dir, name: &str) -> Option<Duration> {
    let metadata = root.symlink_metadata(name).ok().filter(|it| it.is_dir())?;
    metadata.modified().ok()?.into_std().elapsed().ok()
}

/// What is missing was never made, or another gateway got there first.
fn report(outcome: io::Result<()>) {
    if let Err(error) = outcome
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!(%error, "cannot expire a workspace");
    }
}
