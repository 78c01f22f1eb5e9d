//! The packages that npx or uvx has downloaded for a server in a full sandbox. It blocks on the file
//! system.
//!
//! Only the download step can write them, and it notes where their programs are. The server is then
//! started from there without its launcher, which would want the network and a cache to write to.

use std::io::Read;
use std::path::{Path, PathBuf};

use mcp_config::launch::{Download, Ecosystem};
use serde_json::Value;
use sha2::{Digest, Sha256};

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
    pub(super) fn program(&self, download: &Download) -> Option<(PathBuf, String)> {
        let path = self.read(&self.note_of(download))?;
        let bin = std::env::split_paths(&path).find(|it| it.starts_with(&self.folder))?;
        let name = match (&download.parts, &download.program) {
            (Some((_, command)), _) => command.first()?.clone(),
            (None, None) => download.command.first()?.clone(),
            (None, Some(_)) => {
                let modules = bin.parent()?;
                let installed = json(&self.read(&modules.with_file_name("package.json"))?)?;
                let package = installed["dependencies"].as_object()?.keys().next()?;
                program_of(&json(
                    &self.read(&modules.join(package).join("package.json"))?,
                )?)?
            }
        };
        bin.parent()?.is_dir().then_some((bin, name))
    }

    fn note_of(&self, download: &Download) -> PathBuf {
        let digest = Sha256::digest(download.specs.join("\n"));
        self.folder
            .join(format!("path-{}", hex::encode(&digest[..8])))
    }

    /// An install script may have left a link to a file that only we can read.
    fn read(&self, file: &Path) -> Option<String> {
        let file = super::files::open_exactly(file).ok()?;
        let (link, mut bytes) = (super::caller::link_to(&file), Vec::new());
        let file = std::fs::File::open(Some(&link).filter(|it| it.is_file())?).ok()?;
        file.take(MAX_MANIFEST_BYTES).read_to_end(&mut bytes).ok()?;
        Some(settings_file::text(&bytes))
    }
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
