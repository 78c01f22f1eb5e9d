//! The system calls that no safe crate wraps, and what the kernel must offer. All of the sandbox's
//! `unsafe` is here.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, PidfdGetfdFlags, Signal, getpid, getppid, pidfd_getfd, pidfd_open,
    set_parent_process_death_signal,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::BpfProgram;
use tokio::process::Command;

use super::channel::Channel;
use super::files::open_exactly;
use super::ruleset::NEEDED_ABI;

/// What a child of root keeps: its way with files that it may open anyway, and low ports.
pub(super) const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::NET_BIND_SERVICE);

const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;
const SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP: u64 = 1;

/// The result of a raw system call.
fn checked(result: impl Into<i64>) -> Result<i64, Errno> {
    match result.into() {
        ..0 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

/// `None` for an error, unless that only says that we are short of descriptors or memory, and so says
/// nothing of the file or the call.
pub(super) fn unless_short<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    result
        .map(Some)
        .map_err(Into::into)
        .or_else(|error| match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => Err(error),
            _ => Ok(None),
        })
}

fn landlock_abi() -> Result<i64, Errno> {
    let (nothing, version) = (std::ptr::null::<u8>(), LANDLOCK_CREATE_RULESET_VERSION);
    // SAFETY: with this flag the call reads no memory, and only returns a number.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, nothing, 0usize, version) })
}

/// Whether [`Listener::next`] returns when the last confined process ends. Before Linux 6.11 it waits
/// for ever, and Landlock's sixth version came with 6.12.
pub(super) fn ends_a_wait_for_nobody() -> bool {
    landlock_abi().is_ok_and(|abi| abi >= 6)
}

/// Why this kernel cannot confine a child, if it cannot. Only a full sandbox `takes_sockets`.
pub(super) fn check(takes_sockets: bool) -> Result<(), String> {
    match landlock_abi() {
        Ok(abi) if abi >= NEEDED_ABI as i64 => {}
        Ok(_) => return Err("this kernel's Landlock is too old; it needs Linux 5.19".into()),
        Err(Errno::OPNOTSUPP) => {
            return Err("Landlock is switched off; add it to the kernel's `lsm=` list".into());
        }
        Err(_) => return Err("this kernel, or a container, offers no Landlock".into()),
    }
    let notify = libc::SECCOMP_RET_USER_NOTIF;
    // SAFETY: the call reads one `u32`, which outlives it.
    let offered = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_GET_ACTION_AVAIL,
            0,
            &notify,
        )
    };
    checked(offered).or(Err("this kernel, or a container, offers no seccomp"))?;
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let may_trace =
        capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_PTRACE));
    if scope.trim() == "3" || (scope.trim() == "2" && !may_trace) {
        return Err("kernel.yama.ptrace_scope is above 1".into());
    }
    let own = std::fs::read_link("/proc/self").or(Err("/proc is not mounted"))?;
    if own.as_os_str() != getpid().as_raw_pid().to_string().as_str() {
        return Err("/proc is that of another PID namespace".into());
    }
    read_memory(getpid(), (&raw const notify).addr() as u64, &mut [0])
        .or(Err("the system call process_vm_readv is forbidden here"))?;
    // A shortage is no verdict. The start will run into it too, and name it.
    let is_forbidden = |result| matches!(unless_short::<OwnedFd>(result), Ok(None));
    if is_forbidden(open_exactly("/".as_ref())) {
        return Err(
            "the system call openat2 is forbidden here, as systemd's RestrictSUIDSGID does".into(),
        );
    }
    let copy = |it: OwnedFd| pidfd_getfd(&it, it.as_raw_fd(), PidfdGetfdFlags::empty());
    if takes_sockets && is_forbidden(pidfd_open(getpid(), PidfdFlags::empty()).and_then(copy)) {
        return Err("the system call pidfd_getfd is forbidden here; Docker allows it with --cap-add SYS_PTRACE".into());
    }
    Ok(())
}

/// Leaves this thread only those of its capabilities that are in `kept`.
pub(super) fn keep_capabilities(kept: CapabilitySet) -> Result<(), Errno> {
    let held = capabilities(None)?;
    let left = CapabilitySets {
        effective: held.effective & kept,
        permitted: held.permitted & kept,
        inheritable: CapabilitySet::empty(),
    };
    // A service manager may forbid the call to a process that has nothing to give up.
    if left == held {
        return Ok(());
    }
    set_capabilities(None, left)
}

/// Has the child of `command` confine itself just before it runs its program, with the ruleset that
/// comes through `channel`. It must be the child that does so: a thread of ours that shared its
/// domain would be open to it.
pub(super) fn confine_at_start(command: &mut Command, filter: BpfProgram, channel: Channel) {
    let gateway = getpid();
    let confine = move || {
        keep_capabilities(KEPT_CAPABILITIES)?;
        // The child has a copy of both ends of the channel. Were we killed before taking its listener,
        // it would wait for ever, and keep the watchdog's pipe open.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() != Some(gateway) {
            return Err(Errno::SRCH.into());
        }
        rustix::thread::set_no_new_privs(true)?;
        let program = libc::sock_fprog {
            len: filter.len().try_into().or(Err(Errno::INVAL))?,
            filter: filter.as_ptr().cast_mut().cast(),
        };
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: the kernel only reads `program` and `filter`, whose instructions have libc's layout,
        // and the descriptor that it returns is new.
        let listener = unsafe {
            let at_exec = libc::CLOSE_RANGE_CLOEXEC;
            checked(libc::syscall(
                libc::SYS_close_range,
                3u32,
                u32::MAX,
                at_exec,
            ))?;
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            let listener = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program))?;
            OwnedFd::from_raw_fd(listener as i32)
        };
        channel.send(&listener)?;
        let ruleset = channel.receive()?;
        // The signal would come when the thread that started it ends, which is at once.
        set_parent_process_death_signal(None)?;
        let (number, flags) = (libc::SYS_landlock_restrict_self, 0u32);
        // SAFETY: the call takes numbers.
        checked(unsafe { libc::syscall(number, ruleset.as_raw_fd(), flags) })?;
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor locks.
    unsafe { command.pre_exec(confine) };
}

/// A system call that a confined thread waits in.
pub(super) struct Request {
    pub(super) id: u64,
    pub(super) thread: Pid,
    pub(super) number: i64,
    pub(super) arguments: [u64; 6],
}

/// How a [`Request`] ends, unless it fails.
pub(super) enum Answer {
    /// The kernel runs it. The child can change its memory first, so this is safe only where Landlock
    /// checks it, or its registers say all.
    Proceed,
    /// It has been done for the child.
    Done,
    /// This was opened for the child, and is or is not to be closed when that runs a program.
    File(OwnedFd, bool),
}

/// Where a seccomp filter's requests arrive.
pub(super) struct Listener(OwnedFd);

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Listener {
    pub(super) fn new(listener: OwnedFd) -> Self {
        // From Linux 6.6 this hands the CPU straight over, in both directions.
        let (request, flags) = (
            libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
            SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP,
        );
        // SAFETY: the argument is a number.
        unsafe { libc::ioctl(listener.as_raw_fd(), request, flags) };
        Self(listener)
    }

    /// Waits for a request. `None` if the thread that made it has been interrupted or killed.
    pub(super) fn next(&self) -> Option<Request> {
        // SAFETY: the structure is all integers, and is the one that this request fills in.
        let notice = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
            checked(libc::ioctl(self.0.as_raw_fd(), request, &mut notice)).ok()?;
            notice
        };
        Some(Request {
            id: notice.id,
            thread: Pid::from_raw(notice.pid.try_into().ok()?)?,
            number: notice.data.nr.into(),
            arguments: notice.data.args,
        })
    }

    /// Ends the request `id`, unless its thread has been killed.
    pub(super) fn answer(&self, id: u64, answer: Result<Answer, Errno>) {
        let (error, flags) = match answer {
            Ok(Answer::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Done) => (0, 0),
            Ok(Answer::File(file, closes)) => match self.hand_over(id, &file, closes) {
                Ok(_) => return,
                Err(error) => (-error.raw_os_error(), 0),
            },
            Err(error) => (-error.raw_os_error(), 0),
        };
        let response = libc::seccomp_notif_resp {
            id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: the structure is the one that this request reads.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &response,
            )
        };
    }

    fn hand_over(&self, id: u64, file: &OwnedFd, closes: bool) -> Result<i64, Errno> {
        let addition = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the structure is the one that this request reads.
        checked(unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &addition,
            )
        })
    }
}

/// Copies from `address` in the memory of `thread`, and returns how many bytes there were.
pub(super) fn read_memory(thread: Pid, address: u64, into: &mut [u8]) -> Result<usize, Errno> {
    let iov_len = into.len();
    let local = libc::iovec {
        iov_base: into.as_mut_ptr().cast(),
        iov_len,
    };
    let remote = libc::iovec {
        iov_base: std::ptr::without_provenance_mut(address as usize),
        iov_len,
    };
    // SAFETY: the kernel writes at most the length of `into`, and checks the other address itself.
    let length = unsafe { libc::process_vm_readv(thread.as_raw_pid(), &local, 1, &remote, 1, 0) };
    checked(length as i64).map(|length| length as usize)
}

/// The group of a process or thread. `None` if it is gone, or is the kernel's own and has the group
/// zero, which rustix's wrapper does not allow for.
pub(super) fn group_of(process: Pid) -> Option<Pid> {
    // SAFETY: the call takes and returns numbers.
    let group = checked(unsafe { libc::getpgid(process.as_raw_pid()) }).ok()?;
    Pid::from_raw(group as i32)
}
