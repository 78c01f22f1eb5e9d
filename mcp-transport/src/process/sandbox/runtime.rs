//! What a program must read in order to run: its own files, and those of its runtime. It blocks on
//! the file system.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::kernel::unless_short;
use super::paths::{Written, links_in, real};
use crate::process::environment::Variables;

/// A launcher or a shell script may run these without the entry naming them.
const RUNTIMES: [&str; 3] = ["node", "python", "python3"];
const SCRIPT_EXTENSIONS: &str = "cjs dll jar js mjs mts php pl py pyz rb sh ts";
const MANIFESTS: [&str; 2] = ["package.json", "pyproject.toml"];
/// The variables that name certificates, or what a version manager has installed.
const PATH_VARIABLES: &str = "ASDF_DATA_DIR CURL_CA_BUNDLE DOTNET_ROOT JAVA_HOME MISE_DATA_DIR \
    NODE_EXTRA_CA_CERTS NPM_CONFIG_CAFILE NVM_DIR PIP_CERT PLAYWRIGHT_BROWSERS_PATH PYENV_ROOT \
    REQUESTS_CA_BUNDLE RUSTUP_HOME SSL_CERT_DIR SSL_CERT_FILE VOLTA_HOME npm_config_cafile";
/// Where version managers keep runtimes in the home directory.
const RUNTIME_FOLDERS: &str = ".asdf/installs .local/share/mise/installs .local/share/uv/python .nvm/versions \
    .pyenv/versions .rye/py .volta/tools anaconda3 miniconda3 miniforge3";
/// As many scripts as the kernel lets be each other's interpreter.
const MAX_INTERPRETERS: usize = 5;

/// Gathers the files and folders.
pub(super) struct Runtime<'a> {
    variables: &'a Variables,
    /// The user's home. Neither it nor a folder above it is ever part of a program.
    home: Option<&'a Path>,
    written: &'a Written,
    /// Set while following a program that a server could have changed: the folder in which it could.
    /// Such a program leads only to that folder, and to those of version managers.
    changeable_in: Option<&'a Path>,
    /// The Pythons that virtual environments have named.
    followed: HashSet<PathBuf>,
    pub(super) paths: Vec<PathBuf>,
}

impl<'a> Runtime<'a> {
    /// For `program`, as a child that has `variables` runs it.
    pub(super) fn of(
        program: &Path,
        variables: &'a Variables,
        home: Option<&'a Path>,
        written: &'a Written,
    ) -> io::Result<Self> {
        let mut runtime = Self {
            variables,
            home,
            written,
            changeable_in: None,
            followed: HashSet::new(),
            paths: Vec::new(),
        };
        runtime.add_program(program, MAX_INTERPRETERS)?;
        for name in RUNTIMES {
            runtime.add_command(name, MAX_INTERPRETERS)?;
        }
        let named = PATH_VARIABLES
            .split_whitespace()
            .filter_map(|it| variables.get(OsStr::new(it)));
        for path in named
            .map(Path::new)
            .filter(|it| it.is_absolute() && written.planted_link(it).is_none())
        {
            runtime.add(&real(path));
        }
        Ok(runtime)
    }

    /// Adds `script` and the package that it is part of.
    pub(super) fn add_script(&mut self, script: &Path) {
        let script = real(script);
        self.add(&script);
        let mut folders = script.ancestors().skip(1);
        match outermost_modules(&script) {
            Some(modules) => self.add(modules),
            None => folders
                .find(|it| is_package(it))
                .into_iter()
                .for_each(|it| self.add_package(it)),
        }
    }

    /// Adds `folder` if it has a manifest, and the folders above it in which Node finds modules.
    pub(super) fn add_package(&mut self, folder: &Path) {
        if is_package(folder) {
            self.add(folder);
            let modules = folder.ancestors().map(|it| it.join("node_modules"));
            modules
                .filter(|it| it.is_dir() && !it.is_symlink())
                .for_each(|it| self.add(&it));
        }
    }

    fn add_command(&mut self, name: &str, interpreters: usize) -> io::Result<()> {
        let path = self.variables.get(OsStr::new("PATH"));
        let found = which::which_in(name, path, "/");
        found.map_or(Ok(()), |program| self.add_program(&program, interpreters))
    }

    pub(super) fn add_program(&mut self, program: &Path, interpreters: usize) -> io::Result<()> {
        let (outer, links, file) = (self.changeable_in, links_in(program), real(program));
        let changeable = links
            .iter()
            .chain([&file])
            .find_map(|it| self.written.around(it));
        self.changeable_in = outer.or(changeable);
        self.add_file(file, &links, interpreters)?;
        self.changeable_in = outer;
        Ok(())
    }

    /// The `links` on the way count too, since that is how a virtual environment names its Python.
    fn add_file(
        &mut self,
        file: PathBuf,
        links: &[PathBuf],
        interpreters: usize,
    ) -> io::Result<()> {
        if !file
            .metadata()
            .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        {
            return Ok(());
        }
        self.add(&file);
        for place in links.iter().chain([&file]) {
            self.add_installation(place)?;
        }
        let Some((line, left)) = interpreter_line(&file)?.zip(interpreters.checked_sub(1)) else {
            return Ok(());
        };
        self.add_script(&file);
        let mut words = line.split_whitespace();
        match words.next() {
            Some(env) if env.ends_with("/env") => {
                let name = words.find(|it| !it.starts_with('-') && !it.contains('='));
                name.map_or(Ok(()), |name| self.add_command(name, left))
            }
            Some(interpreter) => self.add_program(interpreter.as_ref(), left),
            None => Ok(()),
        }
    }

    /// Adds the `bin` that `program` is in, and the folder above that if it holds a whole runtime.
    fn add_installation(&mut self, program: &Path) -> io::Result<()> {
        let is_bin = |it: &&Path| it.ends_with("bin") || it.ends_with("shims");
        let Some((bin, prefix)) = program
            .parent()
            .filter(is_bin)
            .and_then(|it| Some((it, it.parent()?)))
        else {
            return Ok(());
        };
        self.add(bin);
        // ~/.local has a `lib` too, beside every application's data.
        let is_whole =
            bin.ends_with("shims") || ["lib", "libexec"].iter().any(|it| prefix.join(it).is_dir());
        if prefix.ends_with(".local") {
            self.add(&prefix.join("lib"));
        } else if is_whole {
            self.add(prefix);
        }
        // A virtual environment that was made with copies has no link to its Python.
        let settings = head_of(&prefix.join("pyvenv.cfg"))?;
        let outer = self.changeable_in;
        let base = settings
            .lines()
            .find_map(|line| line.strip_prefix("home = "));
        if let Some(python) = base
            .map(|it| Path::new(it).join("python3"))
            .filter(|it| self.followed.insert(real(it)))
        {
            self.changeable_in = outer.or(self.written.around(&prefix.join("pyvenv.cfg")));
            self.add_program(&python, 0)?;
            self.changeable_in = outer;
        }
        Ok(())
    }

    fn add(&mut self, path: &Path) {
        let holds_home =
            path.parent().is_none() || self.home.is_some_and(|home| home.starts_with(path));
        let in_home = self.home.and_then(|home| path.strip_prefix(home).ok());
        let is_a_runtime = in_home.is_some_and(|it| {
            RUNTIME_FOLDERS
                .split_whitespace()
                .any(|folder| it.starts_with(folder))
        });
        let is_trusted = is_a_runtime
            || self
                .changeable_in
                .is_none_or(|folder| path.starts_with(folder));
        if is_trusted
            && !holds_home
            && !path.is_symlink()
            && !self.paths.iter().any(|it| it == path)
        {
            self.paths.push(path.to_owned());
        }
    }
}

/// The first of `args` that is a script or an archive of code, if it is a file in `directory`.
pub(super) fn script_in(args: &[String], directory: &Path) -> Option<PathBuf> {
    let is_code = |extension: &OsStr| SCRIPT_EXTENSIONS.split(' ').any(|known| known == extension);
    let mut paths = args.iter().map(|word| directory.join(word));
    paths.find(|path| path.extension().is_some_and(is_code) && path.is_file())
}

/// The folder that the variable `name` names, or else `in_home`.
pub(super) fn named_folder(variables: &Variables, name: &str, in_home: &str) -> Option<PathBuf> {
    let path = |name: &str| variables.get(OsStr::new(name)).map(PathBuf::from);
    path(name).or_else(|| Some(path("HOME")?.join(in_home)))
}

/// Where uv keeps the user's Pythons and tools.
pub(super) fn data_of_uv(variables: &Variables) -> Option<PathBuf> {
    Some(named_folder(variables, "XDG_DATA_HOME", ".local/share")?.join("uv"))
}

/// The `bin` of each Python that uv has installed for the user, the newest name first.
pub(super) fn pythons_of_uv(variables: &Variables) -> io::Result<Vec<PathBuf>> {
    let named = variables.get(OsStr::new("UV_PYTHON_INSTALL_DIR"));
    let folder = (named.map(PathBuf::from)).or_else(|| Some(data_of_uv(variables)?.join("python")));
    let entries = folder.map_or(Ok(None), |it| unless_short(it.read_dir()))?;
    let entries = entries.into_iter().flatten().flatten();
    let mut found = Vec::from_iter(
        entries
            .map(|it| it.path().join("bin"))
            .filter(|it| it.is_dir()),
    );
    found.sort_by(|left, right| right.cmp(left));
    Ok(found)
}

fn is_package(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file())
}

fn outermost_modules(path: &Path) -> Option<&Path> {
    path.ancestors()
        .filter(|it| it.ends_with("node_modules"))
        .last()
}

/// What follows the `#!` of a script.
fn interpreter_line(file: &Path) -> io::Result<Option<String>> {
    let head = head_of(file)?;
    let line = head.strip_prefix("#!").and_then(|it| it.lines().next());
    Ok(line.map(String::from))
}

/// The first kilobyte of a regular file, or nothing if there is none that may be read.
fn head_of(file: &Path) -> io::Result<String> {
    let mut head = Vec::new();
    if file.is_file() {
        let opened = std::fs::File::open(file);
        unless_short(opened.and_then(|it| it.take(1024).read_to_end(&mut head)))?;
    }
    Ok(String::from_utf8_lossy(&head).into_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::failing::where_opens_fail;
    use super::*;

    #[test]
    fn a_runtime_is_not_left_out_for_want_of_a_descriptor() {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("server");
        fs::write(&script, "#!/bin/sh\n").unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        let variables = Variables::from([("UV_PYTHON_INSTALL_DIR".into(), folder.path().into())]);
        let written = Written::default();
        for (number, expected) in [(libc::EMFILE, Some(libc::EMFILE)), (libc::EACCES, None)] {
            let errors = where_opens_fail(number, || {
                let of_script = Runtime::of(&script, &variables, None, &written).err();
                [of_script, pythons_of_uv(&variables).err()]
            });
            assert_eq!(errors.map(|it| it?.raw_os_error()), [expected; 2]);
        }
    }
}
