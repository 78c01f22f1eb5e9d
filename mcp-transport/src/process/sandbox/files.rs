//! The supervisor's answers to calls on files.
//!
//! Where Landlock already allows a call, or forbids it, the kernel goes on and has the last word. The
//! supervisor acts only where the rules allow what Landlock cannot, or Landlock checks nothing.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, ResolveFlags, Timespec,
    Timestamps, Uid, XattrFlags,
};
use rustix::io::Errno;
use rustix::process::Pid;

use super::caller::{Caller, PIECE, link_to, path_of};
use super::calls::{AttributeChange, EntryChange, Name};
use super::kernel::Answer;
use super::paths::{Level, is_within};
use super::ruleset::maps_its_own_ids;
use super::supervisor::Supervisor;

/// The kernel's own limit.
const MAX_ATTRIBUTE_BYTES: u64 = 65_536;

/// A handle to what is at the real `path`, which is reached through no symlink.
pub(super) fn open_exactly(path: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// The same for the folder of `path`, with the name in it.
fn in_folder(path: &Path) -> Result<(OwnedFd, &OsStr), Errno> {
    let folder = open_exactly(path.parent().unwrap_or(path))?;
    Ok((folder, path.file_name().unwrap_or(".".as_ref())))
}

fn kind_of(file: &OwnedFd) -> Result<FileType, Errno> {
    Ok(FileType::from_raw_mode(fs::fstat(file)?.st_mode))
}

impl Supervisor {
    pub(super) fn open(
        &self,
        caller: Caller,
        name: Name,
        flags: OFlags,
        mode: u32,
    ) -> Result<Answer, Errno> {
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        if flags.contains(OFlags::PATH) {
            return Ok(Answer::Proceed);
        }
        // Landlock takes the first for no access at all, and before Linux 6.2 the second for a read.
        if flags.contains(OFlags::WRONLY | OFlags::RDWR)
            || (flags.contains(OFlags::TRUNC) && !writes)
        {
            return Err(Errno::INVAL);
        }
        let found = caller.find(name).ok();
        let Some(found) = found.filter(|it| it.exists || flags.contains(OFlags::CREATE)) else {
            return Ok(Answer::Proceed);
        };
        let (path, needed) = (
            &found.path,
            if writes || !found.exists {
                Level::Write
            } else {
                Level::Read
            },
        );
        if self.level(path) < needed {
            self.refuse_path(path, needed, found.exists);
            return Err(Errno::ACCESS);
        }
        let is_id_map =
            path.starts_with("/proc") && ["uid_map", "gid_map"].iter().any(|it| path.ends_with(it));
        let is_its_to_open =
            is_id_map && flags.contains(OFlags::WRONLY) && maps_its_own_ids(self.sockets.is_some());
        if is_its_to_open || self.covered.allows(path, needed) {
            return Ok(Answer::Proceed);
        }
        let makes = flags.contains(OFlags::CREATE) || flags.contains(OFlags::TMPFILE);
        let mode = if makes {
            caller.masked(mode)?
        } else {
            Mode::empty()
        };
        // What existed a moment ago must not be made now by a caller who may only read it.
        let mut own_flags =
            flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        if needed == Level::Read {
            if flags.contains(OFlags::CREATE | OFlags::EXCL) {
                return Err(Errno::EXIST);
            }
            own_flags.remove(OFlags::CREATE);
        }
        let (folder, name) = in_folder(path)?;
        let file = fs::openat(folder, name, own_flags, mode)?;
        // Meanwhile a process's number may have gone to one of our own threads.
        if self.level(path) < needed {
            return Err(Errno::ACCESS);
        }
        fs::fcntl_setfl(&file, flags)?;
        Ok(Answer::File(file, flags.contains(OFlags::CLOEXEC)))
    }

    /// Whether this only reads a file whose `name`, as it is written, stays beneath a rule of Landlock's.
    /// A runtime reads hundreds of such files as it starts, and their real paths need not be looked up.
    pub(super) fn kernel_reads(&self, caller: Caller, name: Name, flags: OFlags) -> bool {
        if flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC) {
            return false;
        }
        let mut buffer = [0; PIECE];
        let Some(text) = (name.path).and_then(|it| caller.short_string(it, &mut buffer)) else {
            return false;
        };
        let path = Path::new(OsStr::from_bytes(text.to_bytes()));
        // Asking for a folder walks the path of a file too, and leaves nothing to close.
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open = || fs::openat2(CWD, text, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        text.to_bytes().windows(2).all(|pair| pair != b"..")
            && !is_within(path, "/proc".as_ref())
            && self.covered.allows(path, Level::Read)
            && matches!(open(), Ok(_) | Err(Errno::NOENT | Errno::NOTDIR))
    }

    pub(super) fn change_entry(
        &self,
        caller: Caller,
        name: Name,
        change: EntryChange,
    ) -> Result<Answer, Errno> {
        use EntryChange::*;
        let removes = matches!(change, RemoveFile | RemoveFolder);
        let Some(found) = caller.find(name).ok().filter(|it| it.exists == removes) else {
            return Ok(Answer::Proceed);
        };
        // A new folder may be on the way to a limit. Anything else there would lead around it.
        let is_allowed = match change {
            MakeFolder(_) => self.rules.level(&found.path) == Level::Write,
            _ => self.may_replace(&found.path),
        };
        if !is_allowed {
            self.refuse_path(&found.path, Level::Write, matches!(change, MakeFolder(_)));
        }
        if !is_allowed || self.kernel_changes(&found.path) {
            return Ok(Answer::Proceed);
        }
        let (folder, name) = in_folder(&found.path)?;
        match change {
            MakeFolder(mode) => fs::mkdirat(folder, name, caller.masked(mode)?),
            MakeNode(mode) => fs::mknodat(
                folder,
                name,
                FileType::from_raw_mode(mode),
                caller.masked(mode)?,
                0,
            ),
            MakeSymlink(target) => fs::symlinkat(caller.string(target)?, folder, name),
            RemoveFile => fs::unlinkat(folder, name, AtFlags::empty()),
            RemoveFolder => fs::unlinkat(folder, name, AtFlags::REMOVEDIR),
        }?;
        Ok(Answer::Done)
    }

    /// A rename with these flags or, with none, a hard link.
    pub(super) fn give_new_name(
        &self,
        caller: Caller,
        [old, new]: [Name; 2],
        rename: Option<u32>,
    ) -> Result<Answer, Errno> {
        let (Some(old), Ok(new)) = (
            caller.find(old).ok().filter(|it| it.exists),
            caller.find(new),
        ) else {
            return Ok(Answer::Proceed);
        };
        let both = [&old.path, &new.path];
        if let Some(refused) = both.into_iter().find(|it| !self.may_replace(it)) {
            self.refuse_path(refused, Level::Write, false);
            return Ok(Answer::Proceed);
        }
        if both.into_iter().all(|it| self.kernel_changes(it)) {
            return Ok(Answer::Proceed);
        }
        let ((from, old), (to, new)) = (in_folder(&old.path)?, in_folder(&new.path)?);
        match rename {
            Some(flags) => {
                fs::renameat_with(from, old, to, new, RenameFlags::from_bits_retain(flags))
            }
            None => fs::linkat(from, old, to, new, AtFlags::empty()),
        }?;
        Ok(Answer::Done)
    }

    pub(super) fn change_attribute(
        &self,
        caller: Caller,
        name: Name,
        change: AttributeChange,
    ) -> Result<Answer, Errno> {
        use AttributeChange::*;
        let file = match caller.open_file(name)? {
            Some(file) if fs::fstat(&file)?.st_nlink == 0 => file,
            Some(file) => self.open_to_change(&path_of(&file)?)?,
            None => {
                let found = Some(caller.find(name)?).filter(|it| it.exists);
                self.open_to_change(&found.ok_or(Errno::NOENT)?.path)?
            }
        };
        let link = link_to(&file);
        match change {
            Mode(_) if kind_of(&file)? == FileType::Symlink => Err(Errno::OPNOTSUPP),
            Mode(mode) => fs::chmod(link, fs::Mode::from_raw_mode(mode)),
            Owner(user, group) => {
                let given = |id: u32| Some(id).filter(|id| *id != u32::MAX);
                let (user, group) = (
                    given(user).map(Uid::from_raw),
                    given(group).map(Gid::from_raw),
                );
                fs::chownat(&file, "", user, group, AtFlags::EMPTY_PATH)
            }
            Times(address) => {
                fs::utimensat(&file, "", &times(caller, address)?, AtFlags::EMPTY_PATH)
            }
            Length(length) => {
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                fs::ftruncate(fs::open(link, flags, fs::Mode::empty())?, length)
            }
            SetExtended {
                length: MAX_ATTRIBUTE_BYTES..,
                ..
            } => Err(Errno::TOOBIG),
            SetExtended {
                name,
                value,
                length,
                flags,
            } => {
                let (name, value) = (caller.string(name)?, caller.bytes(value, length as usize)?);
                fs::setxattr(link, name, &value, XattrFlags::from_bits_retain(flags))
            }
            RemoveExtended(name) => fs::removexattr(link, caller.string(name)?),
        }?;
        Ok(Answer::Done)
    }

    /// Leave to write to a device, such as `/dev/null`, is not leave to change it.
    fn open_to_change(&self, path: &Path) -> Result<OwnedFd, Errno> {
        if !path.is_absolute() || self.rules.level(path) < Level::Write {
            self.refuse_path(path, Level::Write, true);
            return Err(Errno::ACCESS);
        }
        let file = open_exactly(path)?;
        match kind_of(&file)? {
            FileType::CharacterDevice | FileType::BlockDevice if !path.starts_with("/dev/pts") => {
                Err(Errno::PERM)
            }
            _ => Ok(file),
        }
    }

    /// Whether `path` may be removed, moved or replaced, which does the same to all beneath it.
    fn may_replace(&self, path: &Path) -> bool {
        self.rules.level_throughout(path) == Level::Write
    }

    /// Whether Landlock lets the child add or remove the entry `path`.
    fn kernel_changes(&self, path: &Path) -> bool {
        (path.parent()).is_some_and(|folder| self.covered.allows(folder, Level::Write))
    }

    /// What the rules say, or in `/proc` what follows from whose process it is.
    fn level(&self, path: &Path) -> Level {
        let Ok(rest) = path.strip_prefix("/proc") else {
            return self.rules.level(path);
        };
        let process = rest
            .iter()
            .next()
            .and_then(|it| Pid::from_raw(it.to_str()?.parse().ok()?));
        match process {
            Some(process) if self.groups.has(process) => Level::Write,
            Some(process) if !self.may_affect(process) => Level::None,
            _ => Level::Read,
        }
    }
}

/// The two times at `address`, or with none the present.
fn times(caller: Caller, address: u64) -> Result<Timestamps, Errno> {
    let mut numbers = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW];
    if address != 0 {
        let bytes = caller.bytes(address, size_of_val(&numbers))?;
        for (number, bytes) in numbers.iter_mut().zip(bytes.as_chunks().0) {
            *number = i64::from_ne_bytes(*bytes);
        }
    }
    let time = |index: usize| Timespec {
        tv_sec: numbers[index],
        tv_nsec: numbers[index + 1],
    };
    Ok(Timestamps {
        last_access: time(0),
        last_modification: time(2),
    })
}
