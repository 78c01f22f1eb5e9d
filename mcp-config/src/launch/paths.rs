//! Relative paths in an entry, for a child that runs in a thread's workspace and not in the project.

use std::path::{Path, is_separator};

use super::launcher::Launcher;
use crate::words::program_name;
use crate::{Secret, Stdio};

/// Words that are subcommands or modes far more often than they are folders.
const COMMAND_WORDS: &str = "build dev exec http mcp run serve server sse start stdio tool";

/// Parts of the names of options and variables whose value is a folder.
const FOLDER_WORDS: &str = "cwd dir folder home path repo root storage workspace";
/// How the URL of a database in a file begins.
const FILE_SCHEMES: [&str; 3] = ["duckdb", "file", "sqlite"];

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
            let name = Some(option).filter(|it| !it.is_empty());
            let takes_value =
                previous.starts_with('-') && !previous.contains('=') && previous != "--";
            let name = name.or(takes_value.then_some(&previous));
            value.starts_with('.')
                || (!is_name && name.is_none_or(|name| is_path_of(name, value, project)))
        };
        let anchored = may_be_path.then(|| anchored(value, project)).flatten();
        let anchored = anchored.map_or_else(|| word.clone(), |path| format!("{option}{path}"));
        previous = std::mem::replace(word, anchored);
    }
}

/// The absolute form of the `value` of the variable `name`, if that is a path to something in `project`.
pub fn anchor_variable(entry: &Stdio, name: &str, value: &str, project: &Path) -> Option<String> {
    let may_be_path = if is_dot(value) {
        entry.is_dot_the_project
    } else {
        is_path_of(name, value, project)
    };
    may_be_path.then(|| anchored(value, project))?
}

/// Whether the `value` of an option or variable can be meant as a path. A bare word that happens to
/// be a folder's name, as in `--schema public`, is not.
fn is_path_of(name: &str, value: &str, project: &Path) -> bool {
    let name = name.to_ascii_lowercase();
    value.contains(|it| it == '.' || is_separator(it))
        || FOLDER_WORDS.split(' ').any(|word| name.contains(word))
        || (name.contains("file") && project.join(value).is_file())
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

/// `value` with absolute paths, if it is a path, a list of them, a mount or a database's URL.
fn anchored(value: &str, project: &Path) -> Option<String> {
    let absolute = |path: &str| {
        let is_there =
            !path.is_empty() && Path::new(path).is_relative() && project.join(path).exists();
        let path = match path.strip_prefix("./").unwrap_or(path) {
            "" | "." => project.to_owned(),
            rest => project.join(rest.trim_start_matches('/')),
        };
        is_there.then(|| path.into_os_string().into_string().ok())?
    };
    let list = || {
        let paths: Option<Vec<_>> = value.split(',').map(absolute).collect();
        Some(paths?.join(","))
    };
    let with_colon = || {
        let (first, rest) = value.split_once(':')?;
        if first.starts_with('.') && !is_dot(first) {
            return Some(format!("{}:{rest}", absolute(first)?));
        }
        let scheme = first
            .split('+')
            .next()
            .filter(|it| FILE_SCHEMES.contains(it))?;
        // After SQLAlchemy's three slashes a path is relative; in a file URL it is not.
        let slashes = ["///", "//"]
            .into_iter()
            .find(|it| rest.starts_with(it) && scheme != "file");
        let (slashes, rest) = rest.split_at(slashes.map_or(0, str::len));
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        Some(format!("{first}:{slashes}{}{query}", absolute(path)?))
    };
    absolute(value).or_else(list).or_else(with_colon)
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
                "node ./app.py data --dir=data --root data ./new .",
                "P/app.py P/data --dir=P/data --root P/data ./new .",
            ),
            (
                "db --schema data --toolsets=data,app",
                "--schema data --toolsets=data,app",
            ),
            (
                "db --allow=./data,./app -v ./data",
                "--allow=P/data,P/app -v P/data",
            ),
            (
                "db sqlite:///./app.py --url=file:app.py?mode=ro file:///app.py",
                "sqlite:///P/app.py --url=file:P/app.py?mode=ro file:///app.py",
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
        let variable = |name| anchor_variable(&Stdio::default(), name, "data", project.path());
        assert!(variable("DB_DIR").is_some() && variable("DB_SCHEMA").is_none());
    }
}
