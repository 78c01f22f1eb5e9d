//! Relative paths in an entry, for a child that runs in a thread's workspace and not in the project.

use std::path::{Path, is_separator};

use super::launcher::Launcher;
use crate::words::program_name;
use crate::{Secret, Stdio};

/// Words that are subcommands or modes far more often than they are folders.
const COMMAND_WORDS: &str = "build dev exec http mcp run serve server sse start stdio tool";

/// Makes each of `args` absolute that names a file or folder in `project`, also as the value in
/// `--option=path` and as the source in `./path:/mount`. A bare `.` is left to mean the workspace,
/// unless the entry is from a client's own file.
pub fn anchor_arguments(entry: &Stdio, command: &str, args: &mut [String], project: &Path) {
    let package = Launcher::of(command).map(|launcher| {
        let words = Vec::from_iter(args.iter().map(String::as_str));
        words.len() - launcher.read(&words).rest.len()
    });
    let runs_images = matches!(&*program_name(command), "docker" | "podman");
    let mut previous = String::new();
    for (index, word) in args.iter_mut().enumerate() {
        let (option, value) = match word.find('=').filter(|_| word.starts_with('-')) {
            Some(sign) => word.split_at(sign + 1),
            None => ("", word.as_str()),
        };
        let is_name = package == Some(index)
            || runs_images
            || matches!(&*previous, "-m" | "--package" | "--from" | "--with")
            || (previous == "run" && !value.contains('.'))
            || COMMAND_WORDS.split(' ').any(|known| known == value);
        let may_be_path = if is_dot(value) {
            entry.is_dot_the_project
        } else {
            value.starts_with('.') || !is_name
        };
        let anchored = may_be_path.then(|| anchored(value, project)).flatten();
        let anchored = anchored.map_or_else(|| word.clone(), |path| format!("{option}{path}"));
        previous = std::mem::replace(word, anchored);
    }
}

/// The absolute form of a variable's `value`, if that looks like a path and names something in
/// `project`.
pub fn anchor_variable(entry: &Stdio, value: &str, project: &Path) -> Option<String> {
    let may_be_path = if is_dot(value) {
        entry.is_dot_the_project
    } else {
        value.contains('.') || value.contains(is_separator)
    };
    may_be_path.then(|| anchored(value, project))?
}

/// Whether the entry has a bare `.` that means the project without a thread, and the workspace with one.
pub fn has_workspace_dot(entry: &Stdio) -> bool {
    entry.cwd.is_none() && !entry.is_dot_the_project && entry.args.iter().any(ends_in_dot)
}

/// Whether `word` is a bare `.`, or an option with that value.
pub(crate) fn ends_in_dot(word: &Secret) -> bool {
    word.expose().rsplit('=').next().is_some_and(is_dot)
}

fn is_dot(value: &str) -> bool {
    value.trim_end_matches(is_separator) == "."
}

fn anchored(value: &str, project: &Path) -> Option<String> {
    let is_there = |path: &str| {
        !path.is_empty() && Path::new(path).is_relative() && project.join(path).exists()
    };
    let source = value.split_once(':').map(|(source, _)| source);
    let source = source.filter(|source| source.starts_with('.') && !is_dot(source));
    if !is_there(value) && !source.is_some_and(is_there) {
        return None;
    }
    let path = match value.strip_prefix("./").unwrap_or(value) {
        "" | "." => project.to_owned(),
        rest => project.join(rest.trim_start_matches('/')),
    };
    path.into_os_string().into_string().ok()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn what_names_a_file_of_the_project_is_anchored_and_a_name_is_not() {
        let project = tempfile::tempdir().unwrap();
        for folder in ["data", "mcp", "app", "mcp/git"] {
            std::fs::create_dir(project.path().join(folder)).unwrap();
        }
        std::fs::write(project.path().join("app.py"), "").unwrap();
        for (line, expected) in [
            (
                "node ./app.py data --db=data ./new .",
                "P/app.py P/data --db=P/data ./new .",
            ),
            ("npx -y app mcp data", "-y app mcp P/data"),
            ("npx ./app", "P/app"),
            ("python -m app /etc", "-m app /etc"),
            ("uv run app app.py", "run app P/app.py"),
            (
                "docker run -v ./data:/data mcp/git",
                "run -v P/data:/data mcp/git",
            ),
        ] {
            let mut words = Vec::from_iter(line.split(' ').map(String::from));
            let command = words.remove(0);
            anchor_arguments(&Stdio::default(), &command, &mut words, project.path());
            let line = words
                .join(" ")
                .replace(project.path().to_str().unwrap(), "P");
            assert_eq!(line, expected);
        }
    }
}
