//! The packages that npx or uvx has downloaded for a server in a full sandbox. It blocks on the file
//! system.
//!
//! Only the download step can write them, and it notes where their programs are. The server is then
//! started from there without its launcher, which would want the network and a cache to write to.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use mcp_config::launch::{Download, Ecosystem};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::caller::link_to;
use super::files::open_exactly;
use super::kernel::unless_short;
use crate::process::environment::Variables;
use crate::process::settings_file;

const MAX_MANIFEST_BYTES: u64 = 4 * 1024 * 1024;

pub(super) struct Packages {
    /// A real path.
    pub(super) folder: PathBuf,
}

impl Packages {
    /// What makes the launchers keep their downloads here.
    pub(super) fn variables(&self) -> Variables {
        let variables = [
            ("npm_config_cache", self.folder.clone()),
            ("UV_CACHE_DIR", self.folder.join("uv")),
            ("UV_PYTHON_INSTALL_DIR", self.folder.join("python")),
            // The server could not save what it compiles.
            ("UV_COMPILE_BYTECODE", "1".into()),
        ];
        variables
            .map(|(name, value)| (name.into(), value.into()))
            .into()
    }

    /// The launcher's arguments for the download step. Both launchers put the programs on `PATH`.
    pub(super) fn download_args(&self, download: &Download) -> Vec<String> {
        let note = self.note_of(download).to_string_lossy().into_owned();
        let script = r#"printf %s "$PATH" > "$0.$$" && mv "$0.$$" "$0""#;
        let command = ["--", "sh", "-c", script, &note].map(String::from);
        [&download.options[..], &command].concat()
    }

    /// The folder of the downloaded programs, and the name of the one that the launcher would run.
    pub(super) fn program(&self, download: &Download) -> Result<Option<(PathBuf, String)>, String> {
        let path = read(&self.note_of(download))?;
        let bin = std::env::split_paths(&path).find(|it| it.starts_with(&self.folder));
        let Some(above) = bin
            .as_ref()
            .and_then(|it| it.parent())
            .filter(|it| it.is_dir())
        else {
            return Ok(None);
        };
        let name = match (&download.parts, &download.program) {
            (Some((_, command)), _) => command.first().cloned(),
            (None, None) => download.command.first().cloned(),
            (None, Some(_)) => program_in(above)?,
        };
        Ok(bin.zip(name))
    }

    fn note_of(&self, download: &Download) -> PathBuf {
        let digest = Sha256::digest(download.specs.join("\n"));
        self.folder
            .join(format!("path-{}", hex::encode(&digest[..8])))
    }
}

/// The program of the one package that npx has put in `modules`.
fn program_in(modules: &Path) -> Result<Option<String>, String> {
    let installed = json(&read(&modules.with_file_name("package.json"))?).unwrap_or_default();
    let Some(package) = installed["dependencies"]
        .as_object()
        .and_then(|it| it.keys().next())
    else {
        return Ok(None);
    };
    let manifest = read(&modules.join(package).join("package.json"))?;
    Ok(json(&manifest).and_then(|it| program_of(&it)))
}

/// The text of a regular file, or else nothing. An install script may have left a link to a file that
/// only we can read.
fn read(path: &Path) -> Result<String, String> {
    let read = || {
        let file = open_exactly(path)?;
        let (link, mut bytes) = (link_to(&file), Vec::new());
        if link.is_file() {
            File::open(link)?
                .take(MAX_MANIFEST_BYTES)
                .read_to_end(&mut bytes)?;
        }
        io::Result::Ok(settings_file::text(&bytes))
    };
    unless_short(read())
        .map(Option::unwrap_or_default)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Whether the program of `download` can be told without its launcher.
pub(super) fn can_start_alone(download: &Download) -> bool {
    download.ecosystem == Ecosystem::Npm || download.parts.is_some()
}

/// The program that npx would run from a package that `project` already has.
pub(super) fn in_project(download: &Download, project: &Path) -> Result<Option<PathBuf>, String> {
    let Some(name) = &download.program else {
        return Ok(None);
    };
    for modules in project.ancestors().map(|it| it.join("node_modules")) {
        let manifest = settings_file::read(&modules.join(name).join("package.json"))?;
        if let Some(program) = manifest.and_then(|it| program_of(&json(&it)?)) {
            return Ok(Some(modules.join(".bin").join(program)));
        }
    }
    Ok(None)
}

fn json(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok()
}

/// The name of a package's only program, or else of the one that is named like the package.
fn program_of(manifest: &Value) -> Option<String> {
    let own_name = manifest["name"].as_str()?.rsplit('/').next()?;
    let name = match manifest["bin"].as_object() {
        Some(all) if all.values().all(|file| Some(file) == all.values().next()) => {
            all.keys().next()?
        }
        _ => own_name,
    };
    Some(name.rsplit('/').next()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::failing::where_opens_fail;
    use super::*;

    #[test]
    fn a_download_is_not_taken_to_be_gone_for_want_of_a_descriptor() {
        let packages = Packages {
            folder: "/packages".into(),
        };
        let download = Download::of("npx", &["atlas".into()]).unwrap();
        let program = |number| where_opens_fail(number, || packages.program(&download));
        assert!(
            program(libc::EMFILE)
                .unwrap_err()
                .contains("many open files")
        );
        assert_eq!(program(libc::ENOENT), Ok(None));
    }
}
