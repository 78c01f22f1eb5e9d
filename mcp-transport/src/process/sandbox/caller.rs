//! The confined thread that made a system call: its memory, its descriptors and what its paths mean.

use std::ffi::{CStr, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, readlink};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::calls::Name;
use super::kernel::read_memory;

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// A page is this long or a multiple of it. A read that ends at its edge cannot fail in the next.
const PAGE: usize = 4096;
/// How much of a string is read at once. Few paths are longer.
pub(super) const PIECE: usize = 256;
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy)]
pub(super) struct Caller(pub(super) Pid);

/// Where a [`Name`] leads. The child may have changed that since, so whatever is done for it is done
/// on this path, following no link.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) exists: bool,
}

impl Caller {
    pub(super) fn bytes(self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    fn fill(self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let read = read_memory(self.0, address, buffer)?;
        (read == buffer.len()).then_some(()).ok_or(Errno::FAULT)
    }

    /// Fills `buffer` from `address`, and goes on to the next page only if the string there does.
    fn piece(self, address: u64, buffer: &mut [u8; PIECE]) -> Result<(), Errno> {
        let (first, rest) = buffer.split_at_mut(PIECE.min(PAGE - address as usize % PAGE));
        self.fill(address, first)?;
        if rest.is_empty() || first.contains(&0) {
            return Ok(());
        }
        self.fill(address.wrapping_add(first.len() as u64), rest)
    }

    /// The string at `address`, if it fits in `buffer`.
    pub(super) fn short_string(self, address: u64, buffer: &mut [u8; PIECE]) -> Option<&CStr> {
        self.piece(address, buffer).ok()?;
        CStr::from_bytes_until_nul(buffer).ok()
    }

    /// The string at `address`, which is at most as long as a path.
    pub(super) fn string(self, address: u64) -> Result<OsString, Errno> {
        let (mut text, mut piece) = (Vec::new(), [0; PIECE]);
        while text.len() < PATH_MAX {
            let next = address.checked_add(text.len() as u64).ok_or(Errno::FAULT)?;
            self.piece(next, &mut piece)?;
            let end = memchr::memchr(0, &piece);
            text.extend_from_slice(&piece[..end.unwrap_or(PIECE)]);
            if end.is_some() {
                return Ok(OsString::from_vec(text));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The value of a line of its status in `/proc`.
    fn status(self, key: &str, radix: u32) -> Result<u32, Errno> {
        let status = std::fs::read(self.in_proc("status")).or(Err(Errno::SRCH))?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(key));
        let value = value.and_then(|it| u32::from_str_radix(it.trim(), radix).ok());
        value.ok_or(Errno::SRCH)
    }

    pub(super) fn process(self) -> Result<Pid, Errno> {
        Pid::from_raw(self.status("Tgid:", 10)?.cast_signed()).ok_or(Errno::SRCH)
    }

    /// The permissions of a file that it makes with `mode`.
    pub(super) fn masked(self, mode: u32) -> Result<Mode, Errno> {
        Ok(Mode::from_raw_mode(
            mode & 0o7777 & !self.status("Umask:", 8)?,
        ))
    }

    /// Whether it has made a PID namespace, whose numbers are not ours and are all its own.
    pub(super) fn has_own_pids(self) -> bool {
        let namespace = |path: &Path| path.read_link().ok();
        let both = namespace(&self.in_proc("ns/pid")).zip(namespace("/proc/self/ns/pid".as_ref()));
        both.is_some_and(|(its, ours)| its != ours)
    }

    /// A descriptor of ours for its socket `number`.
    pub(super) fn socket(self, number: i32) -> Result<OwnedFd, Errno> {
        let process = pidfd_open(self.process()?, PidfdFlags::empty())?;
        pidfd_getfd(process, number, PidfdGetfdFlags::empty())
    }

    fn in_proc(self, rest: &str) -> PathBuf {
        format!("/proc/{}/{rest}", self.0.as_raw_pid()).into()
    }

    /// The link in `/proc` to its descriptor `number`, or to its working directory.
    fn descriptor(self, number: i32) -> PathBuf {
        match number {
            libc::AT_FDCWD => self.in_proc("cwd"),
            number => self.in_proc(&format!("fd/{number}")),
        }
    }

    /// The open file that `name` stands for, if it is a descriptor or the link to one in `/proc`.
    pub(super) fn open_file(self, name: Name) -> Result<Option<OwnedFd>, Errno> {
        let text = name.path.map(|it| self.string(it)).transpose()?;
        let number = match &text {
            None => Some(name.start),
            Some(text) if text.is_empty() => Some(name.start).filter(|_| name.may_be_empty),
            Some(text) => (text.to_str().filter(|_| name.follows))
                .and_then(|it| it.strip_prefix("/proc/self/fd/")?.parse().ok()),
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |number| rustix::fs::open(self.descriptor(number), flags, Mode::empty());
        number.map(open).transpose().or(Err(Errno::BADF))
    }

    pub(super) fn find(self, name: Name) -> Result<Found, Errno> {
        let text = self.string(name.path.ok_or(Errno::NOENT)?)?;
        self.find_path(name.start, text.as_ref(), name.follows)
    }

    pub(super) fn find_path(self, start: i32, path: &Path, follows: bool) -> Result<Found, Errno> {
        let mut path = match path {
            path if path.as_os_str().is_empty() => return Err(Errno::NOENT),
            path if path.is_absolute() => path.to_owned(),
            path => link_text(&self.descriptor(start))?.join(path),
        };
        if !path.is_absolute() {
            return Err(Errno::NOTDIR);
        }
        for _ in 0..MAX_LINKS {
            path = self.with_own_proc(path)?;
            match locate(&path, follows) {
                Ok(path) => {
                    return Ok(Found {
                        path: self.with_own_tables(path),
                        exists: true,
                    });
                }
                Err(Errno::NOENT) => {}
                Err(error) => return Err(error),
            }
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::NOENT)?;
            let folder = locate(folder, true)?;
            path = folder.join(name);
            match link_text(&path) {
                Ok(target) => path = folder.join(target),
                Err(_) => {
                    return Ok(Found {
                        path,
                        exists: false,
                    });
                }
            }
        }
        Err(Errno::LOOP)
    }

    /// `path` with the caller's numbers in place of `/proc/self`, which to us is the gateway.
    fn with_own_proc(self, path: PathBuf) -> Result<PathBuf, Errno> {
        let (rest, thread) =
            match ["/proc/self", "/proc/thread-self"].map(|it| path.strip_prefix(it)) {
                [Ok(rest), _] => (rest, String::new()),
                [_, Ok(rest)] => (rest, format!("/task/{}", self.0.as_raw_pid())),
                _ => return Ok(path),
            };
        Ok(Path::new(&format!("/proc/{}{thread}", self.process()?.as_raw_pid())).join(rest))
    }

    /// The same for `/etc/mtab`, `/proc/mounts` and `/proc/net`, which are links into `/proc/self`.
    fn with_own_tables(self, path: PathBuf) -> PathBuf {
        let ours = path.strip_prefix("/proc").ok();
        let rest = ours.and_then(|it| it.strip_prefix(getpid().as_raw_pid().to_string()).ok());
        match rest.filter(|it| it.starts_with("mounts") || it.starts_with("net")) {
            Some(rest) => self.in_proc("").join(rest),
            None => path,
        }
    }
}

/// The real path of what is at `path`. The links in `/proc` to open files are not followed.
fn locate(path: &Path, follows: bool) -> Result<PathBuf, Errno> {
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    flags.set(OFlags::NOFOLLOW, !follows);
    path_of(&openat2(
        CWD,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_MAGICLINKS,
    )?)
}

/// A path by which calls that take no descriptor reach exactly `file`.
pub(super) fn link_to(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub(super) fn path_of(file: &OwnedFd) -> Result<PathBuf, Errno> {
    link_text(&link_to(file))
}

fn link_text(link: &Path) -> Result<PathBuf, Errno> {
    Ok(OsString::from_vec(readlink(link, Vec::new())?.into_bytes()).into())
}
