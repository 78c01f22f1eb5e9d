//! The Landlock rules that stand for [`PathRules`]. It blocks on the file system.
//!
//! Landlock can only allow, and what it allows on a folder holds for all beneath it. So a folder with
//! a limit beneath it gets no rule, and each of its entries gets one instead. What is added to such
//! a folder later is covered by no rule, and the supervisor opens it for the child.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Stat, fstat, stat};

use super::files::open_exactly;
use super::kernel::unless_short;
use super::paths::{Level, PathRules, is_within};

/// The oldest version that can move a file between folders.
pub(super) const NEEDED_ABI: ABI = ABI::V2;
/// The supervisor does what later versions add, so that every kernel confines alike.
const USED_ABI: ABI = ABI::V3;
/// The most entries of one folder that get rules of their own.
const MAX_ENTRIES: usize = 2000;

/// What the kernel itself allows: the files and folders that have a rule. The root never has one,
/// since `/proc` is beneath it.
#[derive(Default)]
pub(super) struct Covered {
    rules: BTreeMap<OsString, Arc<Rule>>,
    /// The rule that last allowed a path. The next one is usually beside it.
    latest: RefCell<Option<Arc<Rule>>>,
}

struct Rule {
    path: CString,
    level: Level,
    /// Its device and inode. A rule sticks to its file, and not to the name.
    identity: (u64, u64),
}

fn identity(status: &Stat) -> (u64, u64) {
    (status.st_dev, status.st_ino)
}

impl Rule {
    fn allows(&self, path: &Path, level: Level) -> bool {
        self.level >= level
            && is_within(path, OsStr::from_bytes(self.path.as_bytes()).as_ref())
            && stat(&self.path).is_ok_and(|it| identity(&it) == self.identity)
    }
}

impl Covered {
    /// Whether the kernel will let the child use the real `path` at `level`.
    pub(super) fn allows(&self, path: &Path, level: Level) -> bool {
        let mut latest = self.latest.borrow_mut();
        if latest.as_ref().is_some_and(|it| it.allows(path, level)) {
            return true;
        }
        let bytes = path.as_os_str().as_bytes();
        let ends = memchr::memchr_iter(b'/', bytes).chain([bytes.len()]);
        let mut rules = ends.filter_map(|end| self.rules.get(OsStr::from_bytes(&bytes[..end])));
        let found = rules.find(|it| it.allows(path, level));
        found.map(|it| latest.replace(it.clone())).is_some()
    }
}

/// The ruleset of a child. If its sandbox `is_full`, newer kernels check its signals a second time.
pub(super) fn of_child(rules: &PathRules, is_full: bool) -> io::Result<(OwnedFd, Covered)> {
    let create = || {
        let ruleset = required(AccessFs::from_all(NEEDED_ABI))?;
        let mut ruleset = ruleset.handle_access(AccessFs::from_all(USED_ABI))?;
        if is_full {
            ruleset = ruleset.scope(Scope::Signal)?;
        }
        ruleset.create()
    };
    let mut builder = Builder {
        ruleset: create().map_err(io::Error::other)?,
        covered: Covered::default(),
        rules,
    };
    for path in rules.granted() {
        builder.cover(path, true)?;
    }
    if maps_its_own_ids(is_full) {
        let rule = PathBeneath::new(
            open_exactly("/proc".as_ref())?,
            AccessFs::WriteFile | AccessFs::Truncate,
        );
        builder.ruleset = builder.ruleset.add_rule(rule).map_err(io::Error::other)?;
    }
    let ruleset = Option::from(builder.ruleset).ok_or(io::ErrorKind::Unsupported)?;
    Ok((ruleset, builder.covered))
}

/// Whether Landlock lets the child open the maps of a user namespace itself, as the kernel asks when
/// Chromium nests those. That opens all of `/proc` for writing, which is too much for root.
pub(super) fn maps_its_own_ids(is_full: bool) -> bool {
    !is_full && !rustix::process::geteuid().is_root()
}

/// Puts this thread, and what it starts, in a domain that restricts no path. Landlock then keeps it
/// out of the memory and the descriptors of every process that it did not start.
pub(super) fn enter_outer_domain() -> io::Result<()> {
    let everywhere = PathBeneath::new(open_exactly(Path::new("/"))?, AccessFs::Refer);
    let enter = || {
        let ruleset = required(AccessFs::Refer.into())?.create()?;
        ruleset.add_rule(everywhere)?.restrict_self()
    };
    enter().map(drop).map_err(io::Error::other)
}

fn required(access: BitFlags<AccessFs>) -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    Ok((ruleset.handle_access(access)?).set_compatibility(CompatLevel::BestEffort))
}

struct Builder<'a> {
    ruleset: RulesetCreated,
    covered: Covered,
    rules: &'a PathRules,
}

impl Builder<'_> {
    /// Adds the rules for `path`. One that cannot be opened gets none.
    fn cover(&mut self, path: &Path, takes_plain_files: bool) -> io::Result<()> {
        let (level, throughout) = (self.rules.level(path), self.rules.level_throughout(path));
        if level == Level::None || self.covered.allows(path, level) {
            return Ok(());
        }
        let Some(file) = unless_short(open_exactly(path))? else {
            return Ok(());
        };
        let status = fstat(&file)?;
        let kind = FileType::from_raw_mode(status.st_mode);
        let is_plain = kind.is_file() && status.st_mode & 0o111 == 0;
        if kind.is_symlink() || (is_plain && !takes_plain_files) {
            return Ok(());
        }
        if throughout > Level::None {
            let mut access = match throughout {
                Level::Write => AccessFs::from_all(USED_ABI),
                _ => AccessFs::from_read(USED_ABI),
            };
            if !kind.is_dir() {
                access &= AccessFs::from_file(USED_ABI);
            }
            let added = (&mut self.ruleset).add_rule(PathBeneath::new(file, access));
            added.map_err(io::Error::other)?;
            let rule = Rule {
                path: CString::new(path.as_os_str().as_bytes())?,
                level: throughout,
                identity: identity(&status),
            };
            self.covered.rules.insert(path.into(), Arc::new(rule));
        }
        if throughout < level {
            // A file that had a rule would keep it after being renamed to a private one.
            let takes_plain_files = !self.rules.has_private_file_in(path);
            let entries = unless_short(path.read_dir())?
                .into_iter()
                .flatten()
                .flatten();
            for entry in entries.take(MAX_ENTRIES) {
                self.cover(&entry.path(), takes_plain_files)?;
            }
        }
        Ok(())
    }
}
