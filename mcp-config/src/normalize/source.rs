//! What holds for a whole file: whose it is, where it is, and which variables it sees.

use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::sync::Arc;

use super::scalars::parse_flag;
pub(super) use crate::dialect::Dialect;
use crate::variables::Variables;
use crate::{Diagnostic, Environment, dotenv, file};

/// A config in one of these belongs to the project around it.
const EDITOR_DIRECTORIES: [&str; 3] = [".cursor", ".roo", ".vscode"];

pub(super) struct Source<'a> {
    pub(super) path: Arc<Path>,
    pub(super) dialect: Dialect,
    pub(super) variables: Variables<'a>,
    /// Relative paths resolve against this.
    pub(super) directory: PathBuf,
    pub(super) home: Option<&'a Path>,
}

impl<'a> Source<'a> {
    pub(super) fn new(
        dialect: Dialect,
        path: &Path,
        environment: &'a Environment,
    ) -> Result<Self, Diagnostic> {
        let is_hermes = dialect == Dialect::Hermes;
        let mut directory = environment.working_dir().join(path);
        directory.pop();
        let mut source = Self {
            path: path.into(),
            dialect,
            variables: Variables::new(environment),
            directory,
            home: environment.home(),
        };
        source.define_places(environment);
        if is_hermes {
            source.define_dotenv()?;
        }
        Ok(source)
    }

    /// Whether Hermes has been told to run no server.
    pub(super) fn is_in_safe_mode(&self) -> bool {
        let switch = self.variables.get("HERMES_SAFE_MODE");
        self.dialect == Dialect::Hermes
            && switch.is_some_and(|switch| parse_flag(&switch.text) == Some(true))
    }

    /// The path variables that Hermes shares with the editors.
    fn define_places(&mut self, environment: &Environment) {
        let in_editor = |name| self.directory.ends_with(name);
        let workspace = match self.directory.parent() {
            _ if self.dialect == Dialect::Hermes => environment.working_dir(),
            Some(project) if EDITOR_DIRECTORIES.into_iter().any(in_editor) => project,
            _ => &self.directory,
        };
        let places = [
            ("/", Some(MAIN_SEPARATOR_STR)),
            ("pathSeparator", Some(MAIN_SEPARATOR_STR)),
            ("userHome", self.home.and_then(Path::to_str)),
            ("workspaceFolder", workspace.to_str()),
            (
                "workspaceFolderBasename",
                workspace.file_name().and_then(|name| name.to_str()),
            ),
        ];
        for (name, place) in places {
            if let Some(place) = place.filter(|place| !place.is_empty()) {
                self.variables.define(name, place);
            }
        }
    }

    fn define_dotenv(&mut self) -> Result<(), Diagnostic> {
        let path = self.directory.join(".env");
        // A directory of this name is a Python environment.
        if !path.is_file() {
            return Ok(());
        }
        let text = file::read_text(&path)?;
        for (name, value) in dotenv::assignments(&file::plain(&text)) {
            let assigned = self.variables.assign(name, &value);
            assigned.map_err(|message| Diagnostic::new(path.as_path(), message))?;
        }
        Ok(())
    }
}
