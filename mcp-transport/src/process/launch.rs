//! Starting a child. It blocks on the file system.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio as Pipe;
use std::sync::Once;

use mcp_config::{Stdio, private_file};
use tempfile::TempPath;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::ProcessTree;
use super::plan::{is_granted_the_project, plan_start};
use super::sandbox::{self, Confinement};
use crate::{Error, ErrorKind, Target, Workspace};

/// How the short path to a thread's temporary directory begins. Browsers put sockets there, and the
/// path of a socket can have about a hundred bytes.
pub(crate) const SHORT_PATH_START: &str = "/tmp/mcp-";
/// Within a workspace.
pub(super) const TEMPORARY: &str = ".mcp/tmp";

pub(crate) struct Launched {
    pub(crate) tree: ProcessTree,
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

/// Starts the server of `entry`.
pub(crate) fn launch(entry: &Stdio, target: &Target) -> Result<Launched, Error> {
    let setup = |problem: String| Error::not_sent(ErrorKind::Setup, target.quote(&problem));
    let (home, mut temporary) = (sandbox::home_of(target).map_err(setup)?, None);
    // A thread's temporary directory is the one in its workspace, which its client can read.
    for workspace in home.iter().chain(&target.workspace) {
        temporary = Some(make_workspace(workspace).map_err(|error| {
            let directory = workspace.directory.display();
            setup(format!("cannot make the workspace {directory}: {error}"))
        })?);
    }
    let link = temporary.as_deref().and_then(short_path_to);
    let instead_of_project = home.as_ref().filter(|_| !is_granted_the_project(entry));
    let workspace = (target.workspace.as_ref().or(instead_of_project)).map(|it| &*it.directory);
    let mut plan =
        plan_start(entry, workspace, link.as_deref().or(temporary.as_deref())).map_err(setup)?;
    let confinement = sandbox::confine_start(&mut plan, home.as_ref(), target).map_err(setup)?;
    spawn(plan.into_command(), confinement, link, target)
}

/// Runs `command` with pipes for its three streams.
pub(super) fn spawn(
    mut command: Command,
    confinement: Option<Confinement>,
    link: Option<TempPath>,
    target: &Target,
) -> Result<Launched, Error> {
    let setup = |problem: String| Error::not_sent(ErrorKind::Setup, target.quote(&problem));
    command
        .stdin(Pipe::piped())
        .stdout(Pipe::piped())
        .stderr(Pipe::piped());
    let program = Path::new(command.as_std().get_program()).to_owned();

    let mut tree = ProcessTree::spawn(command, confinement, link)
        .map_err(|error| setup(format!("cannot start {}: {error}", program.display())))?;
    let pipes = (
        tree.child.stdin().take(),
        tree.child.stdout().take(),
        tree.child.stderr().take(),
    );
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        return Err(setup("the child has no pipes".into()));
    };
    Ok(Launched {
        tree,
        stdin,
        stdout,
        stderr,
    })
}

/// A new symlink to `directory` with a short path, where one can be made.
fn short_path_to(directory: &Path) -> Option<TempPath> {
    #[cfg(unix)]
    let link = |path: &Path| std::os::unix::fs::symlink(directory, path);
    #[cfg(not(unix))]
    let link = |_: &Path| Err::<(), _>(io::Error::other(directory.display().to_string()));
    let (folder, prefix) = SHORT_PATH_START.rsplit_once('/')?;
    static SWEEP: Once = Once::new();
    SWEEP.call_once(|| remove_dead_links(folder, prefix));
    let made = tempfile::Builder::new()
        .prefix(prefix)
        .make_in(folder, link);
    Some(made.ok()?.into_temp_path())
}

/// Removes the short paths that a killed gateway left, once their workspaces are gone.
fn remove_dead_links(folder: &str, prefix: &str) {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|it| it.file_name().to_string_lossy().starts_with(prefix)) {
        let is_dead = |to: PathBuf| to.ends_with(TEMPORARY) && to.try_exists().is_ok_and(|it| !it);
        if entry.path().read_link().is_ok_and(is_dead) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Makes the workspace and returns its temporary directory. An earlier child could have left a
/// symlink at any level, which would lead this one out of the tree.
pub(super) fn make_workspace(workspace: &Workspace) -> io::Result<PathBuf> {
    let temporary = workspace.directory.join(TEMPORARY);
    let mut levels = temporary
        .ancestors()
        .take_while(|level| *level != workspace.root);
    if let Some(link) = levels.find(|level| level.is_symlink()) {
        return Err(io::Error::other(format!("{} is a symlink", link.display())));
    }
    private_file::make_folder(&temporary)?;
    Ok(temporary)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_links_that_lead_nowhere_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        std::fs::create_dir_all(at("live/.mcp/tmp")).unwrap();
        let links = [
            ("mcp-a", "gone/.mcp/tmp"),
            ("mcp-b", "live/.mcp/tmp"),
            ("mcp-c", "gone"),
            ("d", "gone/.mcp/tmp"),
        ];
        for (name, to) in links {
            std::os::unix::fs::symlink(at(to), at(name)).unwrap();
        }
        remove_dead_links(folder.path().to_str().unwrap(), "mcp-");
        assert_eq!(
            links.map(|(name, _)| at(name).is_symlink()),
            [false, true, true, true]
        );
    }
}
