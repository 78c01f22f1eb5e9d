//! Which paths a confined process may read or write. It blocks on the file system.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// How far a path may be used. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    None,
    Read,
    Write,
}

/// Grants and limits on real paths, each of which holds for all that is beneath its path. The deeper
/// one decides, and on one path a limit beats a grant.
#[derive(Clone, Debug, Default)]
pub(super) struct PathRules(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    path: PathBuf,
    level: Level,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Grant,
    Limit,
    /// A limit that the entry itself sets.
    Denial,
    /// A limit on one of the gateway's folders.
    PrivateFolder,
    /// A limit on one of the gateway's files, and on its drafts, journals and backups.
    PrivateFile,
}

impl Rule {
    fn holds_for(&self, path: &Path) -> bool {
        if self.kind != Kind::PrivateFile {
            return is_within(path, &self.path);
        }
        let (Some(folder), Some(own)) = (self.path.parent(), self.path.file_name()) else {
            return false;
        };
        let below = is_within(path, folder).then(|| path.strip_prefix(folder).ok());
        let name = below.flatten().and_then(|it| it.iter().next());
        name.is_some_and(|name| is_companion(name, own))
    }
}

/// Whether `name` is `file`, or is named after it as `file-wal`, `file.bak` and `.file.lock` are.
fn is_companion(name: &OsStr, file: &OsStr) -> bool {
    let (name, file) = (name.as_bytes(), file.as_bytes());
    let rest = (name.strip_prefix(file)).or_else(|| name.strip_prefix(b".")?.strip_prefix(file));
    rest.is_some_and(|rest| matches!(rest, [] | [b'.' | b'-' | b'~', ..]))
}

/// [`Path::starts_with`] for real paths, which is several times as fast.
pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| folder == b"/" || matches!(rest, [] | [b'/', ..]))
}

impl PathRules {
    pub(super) fn grant(&mut self, path: &Path, level: Level) {
        self.add(real(path), level, Kind::Grant);
    }

    pub(super) fn limit(&mut self, path: &Path, level: Level) {
        self.add(real(path), level, Kind::Limit);
    }

    pub(super) fn deny(&mut self, path: &Path, level: Level) {
        self.add(real(path), level, Kind::Denial);
    }

    /// Hides one of the gateway's own paths, and keeps the links that lead to it from being swapped.
    pub(super) fn hide(&mut self, path: &Path) {
        let kind = if path.is_dir() {
            Kind::PrivateFolder
        } else {
            Kind::PrivateFile
        };
        // An audit log may be a device or a pipe, such as /dev/stdout, which others need too.
        if path
            .metadata()
            .is_ok_and(|it| !it.is_file() && !it.is_dir())
        {
            return;
        }
        self.add(real(path), Level::None, kind);
        for link in links_in(path) {
            self.add(link, Level::None, Kind::PrivateFolder);
        }
    }

    fn add(&mut self, path: PathBuf, level: Level, kind: Kind) {
        let order = |rule: &Rule| (rule.path.components().count(), rule.kind);
        let rule = Rule { path, level, kind };
        let place = self.0.partition_point(|it| order(it) <= order(&rule));
        self.0.insert(place, rule);
    }

    /// How far the real `path` may be used.
    pub(super) fn level(&self, path: &Path) -> Level {
        let rules = self.0.iter().filter(|rule| rule.holds_for(path));
        rules.fold(Level::None, |level, rule| match rule.kind {
            Kind::Grant => level.max(rule.level),
            _ => level.min(rule.level),
        })
    }

    /// The level that holds for `path` and for everything beneath it.
    pub(super) fn level_throughout(&self, path: &Path) -> Level {
        let limits = self.0.iter().filter(|rule| rule.kind != Kind::Grant);
        let beneath = limits.filter(|rule| is_within(&rule.path, path));
        beneath.fold(self.level(path), |level, rule| level.min(rule.level))
    }

    /// Whether a rule of the entry's own keeps `path` below `level`, whatever is granted around it.
    pub(super) fn is_denied(&self, path: &Path, level: Level) -> bool {
        let mut limits = self
            .0
            .iter()
            .filter(|it| it.kind == Kind::Denial && it.level < level);
        limits.any(|rule| rule.holds_for(path))
    }

    /// Whether no grant of the entry's could open `path`.
    pub(super) fn is_private(&self, path: &Path) -> bool {
        let mut private = self.0.iter().filter(|it| it.kind >= Kind::PrivateFolder);
        private.any(|rule| rule.holds_for(path))
    }

    /// Whether one of the gateway's files is directly in `folder`.
    pub(super) fn has_private_file_in(&self, folder: &Path) -> bool {
        let mut files = self.0.iter().filter(|it| it.kind == Kind::PrivateFile);
        files.any(|rule| rule.path.parent() == Some(folder))
    }

    /// The granted paths, the shallowest first.
    pub(super) fn granted(&self) -> impl Iterator<Item = &Path> {
        let grants = self.0.iter().filter(|rule| rule.kind == Kind::Grant);
        grants.map(|rule| rule.path.as_path())
    }
}

/// The real folders that any confined server can write, and so can fill with links and files of its choice.
#[derive(Clone, Default)]
pub(super) struct Written(pub(super) Vec<PathBuf>);

impl Written {
    /// The outermost of them that `path` is beneath.
    pub(super) fn around(&self, path: &Path) -> Option<&Path> {
        let around = self
            .0
            .iter()
            .filter(|folder| *folder != path && is_within(path, folder));
        around.map(PathBuf::as_path).min()
    }

    /// A symlink on the way to `path` that a server could have put there, to be granted its target.
    pub(super) fn planted_link(&self, path: &Path) -> Option<PathBuf> {
        if self.0.is_empty() {
            return None;
        }
        links_in(path)
            .into_iter()
            .find(|link| self.around(link).is_some())
    }
}

/// `path` with its symlinks resolved, as far as it exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    let found = path.ancestors().find_map(|start| {
        resolved = start.canonicalize().ok()?;
        path.strip_prefix(start).ok()
    });
    for part in found.unwrap_or(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part),
        }
    }
    resolved
}

/// Where each symlink is that the way to `path` leads through.
pub(super) fn links_in(path: &Path) -> Vec<PathBuf> {
    /// The kernel follows no more.
    const MAX_LINKS: usize = 40;
    let (mut links, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop().filter(|_| links.len() < MAX_LINKS) {
        for step in path.ancestors() {
            if let (Ok(target), Some(folder), Some(name)) =
                (step.read_link(), step.parent(), step.file_name())
            {
                let folder = real(folder);
                links.push(folder.join(name));
                pending.push(folder.join(target));
            }
        }
    }
    links
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deeper_rule_decides_and_a_private_file_takes_its_companions_along() {
        let mut rules = PathRules::default();
        rules.grant("/no/data/mine".as_ref(), Level::Write);
        rules.limit("/no/data".as_ref(), Level::None);
        rules.grant("/no/data".as_ref(), Level::Write);
        rules.hide("/no/gateway.db".as_ref());
        rules.grant("/no/docs".as_ref(), Level::Read);
        rules.grant("/no".as_ref(), Level::Write);
        let level = |path: &str| rules.level(path.as_ref());
        for path in ["docs/a", "database", "data/mine/a", "gateway.dbx"] {
            assert_eq!(level(&format!("/no/{path}")), Level::Write, "{path}");
        }
        for path in ["data", "data/minor", "gateway.db-wal", ".gateway.db.x1"] {
            assert_eq!(level(&format!("/no/{path}")), Level::None, "{path}");
        }
        assert_eq!(level("/nothing"), Level::None);
        assert_eq!(rules.level_throughout("/no".as_ref()), Level::None);
    }
}
