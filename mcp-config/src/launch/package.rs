//! The registry packages that a command line fetches and runs.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::launcher::{Arity, Invocation, Launcher};
use crate::Stdio;
use crate::words::{self, is_wrapper};

/// `name`, `@scope/name`, and either with `@version` or behind an `alias@npm:`. A `:` or `/` in the
/// version makes it a URL or a path.
const NPM_SPEC: &str = r"(?x) ^ (?: (?: @[^/@]+/ )? [^/@]+ @npm: )?
    ( (?: @[A-Za-z0-9._-]+/ )? [A-Za-z0-9][A-Za-z0-9._-]* )
    (?: @ (?: [=v]? ( [0-9]+ \. [0-9]+ \. [0-9]+ (?: [-+][A-Za-z0-9.+-]+ )? ) | [^:/]* ) )? $";
/// `name`, with `[extras]`, and with `==version`, uv's `@version`, a range or markers.
const PYPI_SPEC: &str = r"(?x) ^ ( [A-Za-z0-9][A-Za-z0-9._-]* ) \s* (?: \[ [^\]]* \] )? \s*
    (?: (?: ===? | @ ) \s* ( [0-9][A-Za-z0-9.!+]* ) \s* (?: ;.* )? | [=<>!~@;(] [^:/]* )? $";
const INDEX_OPTIONS: [&str; 7] = [
    "default-index",
    "extra-index-url",
    "f",
    "find-links",
    "i",
    "index",
    "index-url",
];
const ARCHIVES_AND_SCRIPTS: [&str; 5] = [".py", ".tar.gz", ".tgz", ".whl", ".zip"];

static SPECS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [NPM_SPEC, PYPI_SPEC].map(|spec| Regex::new(spec).expect("the pattern is a tested constant"))
});

/// A package of a registry.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Package {
    /// Its kind of registry.
    pub ecosystem: Ecosystem,
    /// Its name, normalised as its registry does.
    pub name: String,
    /// Its version, if the command line pins exactly one.
    pub version: Option<String>,
    registries: Vec<String>,
}

/// A public registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ecosystem {
    /// What npx runs.
    Npm,
    /// What uvx and pipx run.
    PyPi,
}

impl Ecosystem {
    /// Its name in OSV.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::PyPi => "PyPI",
        }
    }
}

/// The packages that `entry` names if it runs npx, uvx or `pipx run`, also through a wrapper such
/// as `sh -c`, `cmd /c` or `env`. Paths, URLs and repositories are left out.
pub fn packages(entry: &Stdio) -> Vec<Package> {
    let is_launcher = |word: &String| Launcher::of(word).is_some();
    let is_known = |word: &String| is_launcher(word) || is_wrapper(word);
    let mut line = match words::split_command(&entry.command) {
        Some(words) if words.first().is_some_and(is_known) => words,
        // A path, perhaps with spaces in it.
        _ => vec![entry.command.clone()],
    };
    if !line.first().is_some_and(|first| is_wrapper(first)) {
        line.extend(entry.args.iter().map(|word| word.expose().to_owned()));
        return launched_by(&line);
    }
    let line = words::through_scripts(line, &entry.args);
    let commands = line.split(|word| matches!(word.as_str(), ";" | "&&" | "||" | "|"));
    let launches = commands.filter_map(|words| words.get(words.iter().position(is_launcher)?..));
    launches.flat_map(launched_by).collect()
}

fn launched_by(line: &[String]) -> Vec<Package> {
    let line: Vec<&str> = line.iter().map(String::as_str).collect();
    let Some((command, args)) = line.split_first() else {
        return Vec::new();
    };
    let (ecosystem, invocation) = match Launcher::of(command) {
        Some(Launcher::Npx) => (Ecosystem::Npm, Launcher::Npx.read(args)),
        Some(Launcher::Uvx) => (Ecosystem::PyPi, Launcher::Uvx.read(args)),
        Some(Launcher::Pipx) => match Launcher::Pipx.read(args).rest {
            ["run", args @ ..] => (Ecosystem::PyPi, Launcher::Pipx.read(args)),
            _ => return Vec::new(),
        },
        None => return Vec::new(),
    };
    let specs = match ecosystem {
        Ecosystem::Npm => npx_specs(&invocation),
        Ecosystem::PyPi => python_specs(&invocation),
    };
    let package = |spec| {
        let mut package = Package::of(ecosystem, spec)?;
        let for_scope = package.scope().map(|scope| format!("{scope}:registry"));
        let names = match ecosystem {
            Ecosystem::Npm => vec!["registry", for_scope.as_deref().unwrap_or("registry")],
            Ecosystem::PyPi => INDEX_OPTIONS.into(),
        };
        let registries = values(&invocation, &names).into_iter();
        package.registries = registries.map(String::from).collect();
        Some(package)
    };
    specs.into_iter().filter_map(package).collect()
}

fn npx_specs<'a>(invocation: &Invocation<'a>) -> Vec<&'a str> {
    let named = values(invocation, &["p", "package"]);
    if !named.is_empty() {
        return named;
    }
    // npx passes over the word after an unknown option, but npm then runs it.
    let mut options = invocation.options.iter();
    let stray = options.find(|option| option.arity == Arity::Unknown && option.is_apart);
    let program = stray.and_then(|option| option.value);
    Vec::from_iter(program.or(invocation.rest.first().copied()))
}

fn python_specs<'a>(invocation: &Invocation<'a>) -> Vec<&'a str> {
    let mut specs = values(invocation, &["from", "spec"]);
    if specs.is_empty() {
        specs.extend(invocation.rest.first());
    }
    // A comma separates packages, but also extras and the ends of a range.
    for list in values(invocation, &["w", "with"]) {
        let mut is_in_extras = false;
        specs.extend(list.split(|character| {
            is_in_extras = (is_in_extras || character == '[') && character != ']';
            character == ',' && !is_in_extras
        }));
    }
    specs
}

fn values<'a>(invocation: &Invocation<'a>, names: &[&str]) -> Vec<&'a str> {
    let options = invocation.options.iter();
    let named = options.filter(|option| names.contains(&option.name));
    named.filter_map(|option| option.value).collect()
}

impl Package {
    /// The `@scope` of an npm package that has one.
    pub fn scope(&self) -> Option<&str> {
        Some(self.name.split_once('/')?.0)
    }

    /// The registries that the launcher's own options name for it. They may hold credentials.
    pub fn registries(&self) -> &[String] {
        &self.registries
    }

    fn of(ecosystem: Ecosystem, spec: &str) -> Option<Self> {
        if ARCHIVES_AND_SCRIPTS.iter().any(|end| spec.ends_with(end)) {
            return None;
        }
        let [npm, pypi] = &*SPECS;
        let (parts, name) = match ecosystem {
            Ecosystem::Npm => {
                let parts = npm.captures(spec.trim())?;
                let name = parts[1].to_owned();
                (parts, name)
            }
            Ecosystem::PyPi => {
                let parts = pypi.captures(spec.trim())?;
                let words = parts[1].split(['-', '_', '.']).filter(|w| !w.is_empty());
                let name = Vec::from_iter(words).join("-").to_ascii_lowercase();
                (parts, name)
            }
        };
        Some(Self {
            ecosystem,
            name,
            registries: Vec::new(),
            version: parts.get(2).map(|version| version.as_str().to_owned()),
        })
    }
}

impl fmt::Debug for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Package({self})")
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(version) = &self.version {
            write!(f, " {version}")?;
        }
        write!(f, " ({})", self.ecosystem.as_str())
    }
}
