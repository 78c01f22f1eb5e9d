//! From a config entry to a running child.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use mcp_config::launch::split_command;
use mcp_config::{Stdio, private_file};
use process_wrap::tokio::CommandWrap;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::{ProcessTree, environment};
use crate::{Error, ErrorKind, Target, Workspace};

/// A longer `PATH` would crowd the rest out of an error.
const LONGEST_PATH_SHOWN: usize = 160;

type Variables = BTreeMap<OsString, OsString>;

pub(crate) struct Launched {
    pub(crate) tree: ProcessTree,
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

/// Starts the child in a process group of its own. It blocks on the file system.
pub(crate) fn launch(entry: &Stdio, target: &Target) -> Result<Launched, Error> {
    let setup = |problem: String| Error::not_sent(ErrorKind::Setup, target.quote(&problem));
    let command = prepare(entry, target.workspace.as_ref()).map_err(setup)?;
    let program = Path::new(command.as_std().get_program()).to_owned();

    let mut command = CommandWrap::from(command);
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    command
        .wrap(process_wrap::tokio::KillOnDrop)
        .wrap(process_wrap::tokio::JobObject);
    let mut child = command
        .spawn()
        .map_err(|error| setup(format!("cannot start {}: {error}", program.display())))?;

    let pipes = (
        child.stdin().take(),
        child.stdout().take(),
        child.stderr().take(),
    );
    let tree = ProcessTree::new(child);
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

fn prepare(entry: &Stdio, workspace: Option<&Workspace>) -> Result<Command, String> {
    if let Some(cwd) = entry.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
        return Err(format!("`cwd` {} is not a directory", cwd.display()));
    }
    let mut variables = environment::inherited();
    if let Some(workspace) = workspace {
        let temporary = make_workspace(workspace).map_err(|error| {
            let directory = workspace.directory.display();
            format!("cannot make the workspace {directory}: {error}")
        })?;
        for name in ["TMPDIR", "TMP", "TEMP"] {
            variables.insert(name.into(), temporary.clone().into());
        }
    }
    for (name, value) in &entry.env {
        variables.insert(environment::normalised(name).into(), value.expose().into());
    }
    if let Some((name, value)) = entry.loop_marker() {
        variables.insert(name.into(), value.into());
    }
    let (program, leading_args) = resolve(entry, &variables)?;
    let is_in_workspace = workspace.is_some() && entry.cwd.is_none();
    put_on_path(&program, &mut variables, is_in_workspace);

    let mut command = Command::new(program);
    command
        .args(leading_args)
        .args(entry.args.iter().map(|arg| arg.expose()))
        .env_clear()
        .envs(variables)
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped());
    if let Some(cwd) = entry.cwd.as_ref().or(workspace.map(|w| &w.directory)) {
        command.current_dir(cwd);
    }
    Ok(command)
}

/// Finds the program on the child's own `PATH`. A relative path is never sought in a workspace,
/// whose files a model may have written.
fn resolve(entry: &Stdio, variables: &Variables) -> Result<(PathBuf, Vec<String>), String> {
    let path = variables.get(OsStr::new("PATH"));
    let base = entry.cwd.as_deref().unwrap_or(Path::new("."));
    let find = |name: &str| {
        let found = which::which_in(name, path, std::path::absolute(base).ok()?).ok()?;
        std::path::absolute(found).ok()
    };
    if let Some(program) = find(&entry.command) {
        return Ok((program, Vec::new()));
    }
    // Some files put a whole command line in `command`.
    let mut words = split_command(&entry.command)
        .unwrap_or_default()
        .into_iter();
    let name = words.next().unwrap_or_else(|| entry.command.clone());
    if let Some(program) = find(&name) {
        return Ok((program, words.collect()));
    }
    if name.contains(std::path::is_separator) {
        return Err(format!("command `{name}` not found, or not executable"));
    }
    let path = path.map(|path| path.to_string_lossy()).unwrap_or_default();
    let path = match path.len() {
        ..=LONGEST_PATH_SHOWN => path.into_owned(),
        _ => format!("{} folders", std::env::split_paths(&*path).count()),
    };
    Err(format!(
        "command `{name}` not found; give its full path, or set `env.PATH` (searched {path})"
    ))
}

/// A launcher such as `npx` expects its interpreter to be found beside it.
fn put_on_path(program: &Path, variables: &mut Variables, is_in_workspace: bool) {
    let path = variables.entry("PATH".into()).or_default();
    let mut folders: Vec<_> = std::env::split_paths(path).collect();
    // An empty entry means the working directory, and a model may have written a workspace's files.
    folders.retain(|it| it.is_absolute() || !(is_in_workspace || it.as_os_str().is_empty()));
    if let Some(folder) = program.parent().filter(|p| !folders.iter().any(|f| f == p)) {
        folders.insert(0, folder.to_owned());
    }
    // Only the program's own folder can hold a separator.
    let joined = std::env::join_paths(&folders).or_else(|_| std::env::join_paths(&folders[1..]));
    *path = joined.unwrap_or_default();
}

/// Makes the workspace and returns its temporary directory. An earlier child could have left a
/// symlink at any level, which would lead this one out of the tree.
fn make_workspace(workspace: &Workspace) -> io::Result<PathBuf> {
    let temporary = workspace.directory.join(".mcp").join("tmp");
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

    fn variables(path: &str) -> Variables {
        Variables::from([("PATH".into(), path.into())])
    }

    #[test]
    fn no_folder_on_the_path_of_a_child_leads_into_its_workspace() {
        for (is_in_workspace, expected) in [(true, "/bin"), (false, "/bin:tools:.")] {
            let mut given = variables(":/bin:tools:.");
            put_on_path(Path::new("/bin/sh"), &mut given, is_in_workspace);
            assert_eq!(given, variables(expected));
        }
    }

    #[test]
    fn a_command_line_is_split_as_the_guards_split_it() {
        let words =
            |line: &str| resolve(&Stdio::new(line, [""; 0]), &variables("/bin")).map(|it| it.1);
        assert_eq!(words(r"sh C:\a #b").unwrap(), [r"C:\a", "#b"]);
        assert!(words(r"s\h -c true").is_err());
    }

    #[test]
    fn a_long_path_is_counted_and_not_quoted() {
        let path = ["/no/such/folder"; 20].join(":");
        let error = resolve(&Stdio::new("absent", [""; 0]), &variables(&path)).unwrap_err();
        assert!(error.ends_with("(searched 20 folders)"), "{error}");
    }
}
