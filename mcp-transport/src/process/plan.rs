//! From a config entry to the command that starts its server, or downloads it. It blocks on the file
//! system.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use mcp_config::Stdio;
use mcp_config::launch::{self, Download, Ecosystem, split_command};
use tokio::process::Command;

use super::environment::{self, Variables};
use super::registry::{Registries, npm_project};

/// A longer `PATH` would crowd the rest out of an error.
const LONGEST_PATH_SHOWN: usize = 160;

/// The step that fetches what a launcher will run.
pub(super) struct DownloadPlan {
    pub(super) download: Download,
    pub(super) command: Command,
    pub(super) npm_cache: Option<PathBuf>,
    /// Whether the step has credentials for a registry, which the server's own start will lack.
    pub(super) has_credentials: bool,
}

/// An entry as it runs in its project.
struct Plan<'a> {
    entry: &'a Stdio,
    program: PathBuf,
    args: Vec<String>,
    variables: Variables,
    /// The entry's `cwd`, or else our own.
    project: PathBuf,
}

/// The command of the server. `thread` is the working and the temporary directory of a thread's.
pub(super) fn plan_start(entry: &Stdio, thread: Option<(&Path, &Path)>) -> Result<Command, String> {
    let mut plan = Plan::new(entry)?;
    let mut directory = entry.cwd.as_deref();
    if let Some((workspace, temporary)) = thread {
        for name in ["TMPDIR", "TMP", "TEMP"] {
            if !entry.env.contains_key(name) {
                plan.variables.insert(name.into(), temporary.into());
            }
        }
        if directory.is_none() {
            directory = Some(workspace);
            plan.keep_the_project_in_reach(plan.download().as_ref());
        }
    }
    plan.pass_credentials(plan.download().as_ref());
    let is_in_workspace = thread.is_some() && entry.cwd.is_none();
    put_on_path(&plan.program, &mut plan.variables, is_in_workspace);
    Ok(plan.into_command(directory))
}

/// `None` unless the entry runs npx or uvx itself, for something that it would download.
pub(super) fn plan_download(entry: &Stdio) -> Option<DownloadPlan> {
    let mut plan = Plan::new(entry).ok()?;
    let download = plan.download().filter(|it| !plan.is_installed(it))?;
    let registries = plan.registries();
    let (credentials, npm_cache) = (
        registries.credentials(download.ecosystem),
        registries.npm_cache(),
    );
    let has_credentials = !credentials.is_empty();
    plan.variables.extend(credentials);
    plan.args.clone_from(&download.args);
    put_on_path(&plan.program, &mut plan.variables, false);
    Some(DownloadPlan {
        command: plan.into_command(entry.cwd.as_deref()),
        download,
        npm_cache,
        has_credentials,
    })
}

/// The packages of `entry` that come from a public registry.
pub(super) fn public_packages(entry: &Stdio) -> Vec<launch::Package> {
    let variables = environment::of(entry);
    let registries = Registries::read(entry, &variables, &project_of(entry));
    let mut packages = launch::packages(entry);
    packages.retain(|package| registries.is_public(package));
    packages
}

fn project_of(entry: &Stdio) -> PathBuf {
    std::path::absolute(entry.cwd.as_deref().unwrap_or(Path::new("."))).unwrap_or_default()
}

impl<'a> Plan<'a> {
    fn new(entry: &'a Stdio) -> Result<Self, String> {
        if let Some(cwd) = entry.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            return Err(format!("`cwd` {} is not a directory", cwd.display()));
        }
        let mut variables = environment::of(entry);
        if let Some((name, value)) = entry.loop_marker() {
            variables.insert(name.into(), value.into());
        }
        let (program, mut args) = resolve(entry, &variables)?;
        args.extend(entry.args.iter().map(|arg| arg.expose().to_owned()));
        Ok(Self {
            entry,
            program,
            args,
            variables,
            project: project_of(entry),
        })
    }

    fn download(&self) -> Option<Download> {
        Download::of(&self.program.to_string_lossy(), &self.args)
    }

    fn registries(&self) -> Registries<'_> {
        Registries::read(self.entry, &self.variables, &self.project)
    }

    /// Whether npx will run a program that is here already. A stranger's package may have its name.
    fn is_installed(&self, download: &Download) -> bool {
        let Some(name) = download
            .program
            .as_deref()
            .filter(|it| !it.contains(['@', '/', ':']))
        else {
            return false;
        };
        let manifest = std::fs::read_to_string(npm_project(&self.project).join("package.json"));
        let local = self
            .project
            .ancestors()
            .map(|it| it.join("node_modules/.bin"));
        let global = self
            .registries()
            .npm_path("prefix")
            .map(|it| it.join("bin"));
        let beside = self.program.parent().map(Path::to_owned);
        manifest.is_ok_and(|text| text.contains(&format!("\"{name}\"")))
            || local
                .chain(global)
                .chain(beside)
                .any(|it| it.join(name).exists())
    }

    /// A server inherits its launcher's variables. So a launcher that gets a registry's credentials
    /// runs it through `env`, which removes them. Failing that, it makes do with what was downloaded.
    fn pass_credentials(&mut self, download: Option<&Download>) {
        if let Some(download) = download {
            let credentials = self.registries().credentials(download.ecosystem);
            if credentials.is_empty() || self.is_installed(download) {
                return;
            }
            let Some((options, command)) = download.parts.clone().filter(|_| cfg!(unix)) else {
                return self.args.insert(0, "--offline".into());
            };
            let names = credentials.keys().map(|it| format!("-u{}", it.display()));
            let wrapper = ["env".to_owned()].into_iter().chain(names);
            self.args = options.into_iter().chain(wrapper).chain(command).collect();
            self.variables.extend(credentials);
        } else if let Some(package) = launch::packages(self.entry).first() {
            let credentials = self.registries().credentials(package.ecosystem);
            self.variables.extend(credentials);
        }
    }

    /// Lets a child in a workspace find what it would find if it ran in the project.
    fn keep_the_project_in_reach(&mut self, download: Option<&Download>) {
        let (entry, project) = (self.entry, &self.project);
        let command = self.program.to_string_lossy();
        launch::anchor_arguments(entry, &command, &mut self.args, project);
        for (name, value) in &entry.env {
            if let Some(path) = launch::anchor_variable(entry, name, value.expose(), project) {
                self.variables.insert(name.into(), path.into());
            }
        }
        let module = self.args.iter().skip_while(|it| *it != "-m").nth(1);
        let module = module
            .and_then(|it| it.split('.').next())
            .map(|it| project.join(it));
        if module.is_some_and(|it| it.is_dir() || it.with_extension("py").is_file()) {
            self.variables
                .entry("PYTHONPATH".into())
                .or_insert(project.into());
        }
        if self.program.file_stem() == Some(OsStr::new("uv"))
            && project.join("pyproject.toml").exists()
        {
            self.variables
                .entry("UV_PROJECT".into())
                .or_insert(project.into());
        }
        // The project's `.npmrc` may name a private registry, and its programs need no download.
        let root = npm_project(project);
        if download.is_some_and(|it| it.ecosystem == Ecosystem::Npm)
            && [".npmrc", "node_modules"]
                .iter()
                .any(|it| root.join(it).exists())
        {
            self.args.insert(0, format!("--prefix={}", root.display()));
        }
    }

    fn into_command(self, directory: Option<&Path>) -> Command {
        let mut command = Command::new(self.program);
        command.args(self.args).env_clear().envs(self.variables);
        if let Some(directory) = directory {
            command.current_dir(directory);
        }
        command
    }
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
