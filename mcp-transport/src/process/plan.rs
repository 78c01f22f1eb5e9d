//! From a config entry to the command that starts its server, or downloads it. It blocks on the file
//! system.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use mcp_config::launch::{self, Download, Ecosystem, split_command};
use mcp_config::{Environment, Sandbox, Stdio};
use tokio::process::Command;

use super::environment::{self, Variables};
use super::registry::{Registries, npm_project};
use super::sandbox::{self, Confinement};
use super::settings_file;
use crate::Target;

/// A longer `PATH` would crowd the rest out of an error.
const LONGEST_PATH_SHOWN: usize = 160;

/// The step that fetches what a launcher will run.
pub(super) struct DownloadPlan {
    pub(super) download: Download,
    pub(super) command: Command,
    pub(super) confinement: Option<Confinement>,
    pub(super) npm_cache: Option<PathBuf>,
    /// Where gateways take turns at that cache, if not in it.
    pub(super) locks: Option<PathBuf>,
    /// Whether the server cannot start if this step fails.
    pub(super) is_required: bool,
    /// Whether the start fetches nothing, so that only this step can find a newer version.
    pub(super) is_the_only_fetch: bool,
}

/// An entry as it runs in its project.
pub(super) struct Plan<'a> {
    pub(super) entry: &'a Stdio,
    pub(super) program: PathBuf,
    pub(super) args: Vec<String>,
    pub(super) variables: Variables,
    /// The entry's `cwd`, or else our own.
    pub(super) project: PathBuf,
    /// The child's working directory, if it is not ours.
    pub(super) directory: Option<PathBuf>,
}

/// The start of the server, with a thread's `workspace` and a `temporary` directory if it has those.
pub(super) fn plan_start<'a>(
    entry: &'a Stdio,
    workspace: Option<&Path>,
    temporary: Option<&Path>,
) -> Result<Plan<'a>, String> {
    let mut plan = Plan::new(entry)?;
    for name in ["TMPDIR", "TMP", "TEMP"] {
        if let Some(temporary) = temporary.filter(|_| !entry.env.contains_key(name)) {
            plan.variables.insert(name.into(), temporary.into());
        }
    }
    let workspace = workspace.filter(|_| entry.cwd.is_none());
    if let Some(workspace) = workspace {
        plan.directory = Some(workspace.into());
        plan.keep_the_project_in_reach(plan.download().as_ref());
    }
    if !is_fully_confined(entry) {
        plan.pass_credentials(plan.download().as_ref())?;
    }
    put_on_path(&plan.program, &mut plan.variables, workspace.is_some());
    Ok(plan)
}

/// `None` unless the entry runs npx or uvx itself, for something that it would download.
pub(super) fn plan_download(
    entry: &Stdio,
    target: &Target,
) -> Result<Option<DownloadPlan>, String> {
    // The start will say what is wrong with the entry.
    let Ok(mut plan) = Plan::new(entry) else {
        return Ok(None);
    };
    let download = match plan.download() {
        Some(it) if is_fully_confined(entry) => {
            return sandbox::plan_download_apart(&plan, it, target);
        }
        Some(it) if !plan.is_installed(&it)? => it,
        _ => return Ok(None),
    };
    let registries = plan.registries()?;
    let (credentials, npm_cache) = (
        registries.credentials(download.ecosystem),
        registries.npm_cache(),
    );
    // The server's own start will lack them.
    let has_credentials = !credentials.is_empty();
    plan.variables.extend(credentials);
    plan.args.clone_from(&download.args);
    plan.put_program_on_path();
    Ok(Some(DownloadPlan {
        confinement: sandbox::confine_download(&mut plan, target)?,
        command: plan.into_command(),
        download,
        npm_cache,
        locks: None,
        is_required: has_credentials,
        is_the_only_fetch: has_credentials,
    }))
}

/// Whether the sandbox of `entry` lists anything in its project, or around it.
pub(super) fn is_granted_the_project(entry: &Stdio) -> bool {
    let Some(Sandbox::Full(rules)) = &entry.sandbox else {
        return true;
    };
    let project = project_of(entry);
    let mut listed = rules.read.iter().chain(&rules.write);
    listed.any(|path| path.starts_with(&project) || project.starts_with(path))
}

fn is_fully_confined(entry: &Stdio) -> bool {
    matches!(entry.sandbox, Some(Sandbox::Full(_)))
}

/// The packages of `entry` that come from a public registry.
pub(super) fn public_packages(entry: &Stdio) -> Result<Vec<launch::Package>, String> {
    let variables = environment::of(entry);
    let registries = Registries::read(entry, &variables, &project_of(entry))?;
    let mut packages = launch::packages(entry);
    packages.retain(|package| registries.is_public(package));
    Ok(packages)
}

fn project_of(entry: &Stdio) -> PathBuf {
    std::path::absolute(directory_of(entry).unwrap_or(Path::new("."))).unwrap_or_default()
}

/// Where the child of `entry` works outside a workspace, if not where we do.
fn directory_of(entry: &Stdio) -> Option<&Path> {
    let inherited = entry.inherited().map(Environment::working_dir);
    (entry.cwd.as_deref()).or(inherited.filter(|it| it.is_absolute()))
}

impl<'a> Plan<'a> {
    pub(super) fn new(entry: &'a Stdio) -> Result<Self, String> {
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
            directory: directory_of(entry).map(Path::to_owned),
        })
    }

    pub(super) fn download(&self) -> Option<Download> {
        Download::of(&self.program.to_string_lossy(), &self.args)
    }

    pub(super) fn registries(&self) -> Result<Registries<'_>, String> {
        Registries::read(self.entry, &self.variables, &self.project)
    }

    /// Whether npx will run a program that is here already. A stranger's package may have its name.
    fn is_installed(&self, download: &Download) -> Result<bool, String> {
        let Some(name) = plain_name(download) else {
            return Ok(false);
        };
        let manifest = settings_file::read(&npm_project(&self.project).join("package.json"))?;
        let is_declared = manifest.is_some_and(|it| it.contains(&format!("\"{name}\"")));
        Ok(is_declared || self.installed_program(download)?.is_some())
    }

    /// That program, if it is the project's or a global one.
    pub(super) fn installed_program(&self, download: &Download) -> Result<Option<PathBuf>, String> {
        let Some(name) = plain_name(download) else {
            return Ok(None);
        };
        let local = self
            .project
            .ancestors()
            .map(|it| it.join("node_modules/.bin"));
        let global = self
            .registries()?
            .npm_path("prefix")
            .map(|it| it.join("bin"));
        let beside = self.program.parent().map(Path::to_owned);
        let folders = local.chain(global).chain(beside);
        Ok(folders.map(|it| it.join(name)).find(|it| it.exists()))
    }

    /// Runs `program` in place of the launcher of `download`.
    pub(super) fn run_instead(&mut self, program: PathBuf, download: &Download) {
        self.program = program;
        self.args = Vec::from_iter(download.command.iter().skip(1).cloned());
        self.put_program_on_path();
    }

    pub(super) fn put_program_on_path(&mut self) {
        put_on_path(&self.program, &mut self.variables, false);
    }

    /// A server inherits its launcher's variables. So a launcher that gets a registry's credentials
    /// runs it through `env`, which removes them. Failing that, it makes do with what was downloaded.
    fn pass_credentials(&mut self, download: Option<&Download>) -> Result<(), String> {
        if let Some(download) = download {
            let credentials = self.registries()?.credentials(download.ecosystem);
            if credentials.is_empty() || self.is_installed(download)? {
                return Ok(());
            }
            let Some((options, command)) = download.parts.clone().filter(|_| cfg!(unix)) else {
                self.args.insert(0, "--offline".into());
                return Ok(());
            };
            let names = credentials.keys().map(|it| format!("-u{}", it.display()));
            let wrapper = ["env".to_owned()].into_iter().chain(names);
            self.args = options.into_iter().chain(wrapper).chain(command).collect();
            self.variables.extend(credentials);
        } else if let Some(package) = launch::packages(self.entry).first() {
            let credentials = self.registries()?.credentials(package.ecosystem);
            self.variables.extend(credentials);
        }
        Ok(())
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

    pub(super) fn into_command(self) -> Command {
        let mut command = Command::new(self.program);
        command.args(self.args).env_clear().envs(self.variables);
        if let Some(directory) = self.directory {
            command.current_dir(directory);
        }
        command
    }
}

/// The name that npx first looks for among the installed programs, if one could have it.
fn plain_name(download: &Download) -> Option<&str> {
    (download.program.as_deref()).filter(|it| !it.contains(['@', '/', ':']))
}

/// Finds the program on the child's own `PATH`. A relative path is never sought in a workspace,
/// whose files a model may have written.
fn resolve(entry: &Stdio, variables: &Variables) -> Result<(PathBuf, Vec<String>), String> {
    let path = variables.get(OsStr::new("PATH"));
    let base = directory_of(entry).unwrap_or(Path::new("."));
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
