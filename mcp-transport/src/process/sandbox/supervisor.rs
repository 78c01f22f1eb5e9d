//! The thread that answers the system calls which one sandbox's filter hands over.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, getpid, test_kill_process, test_kill_process_group};

use super::caller::Caller;
use super::calls::{self, Call};
use super::channel::Channel;
use super::groups::Groups;
use super::kernel::{Answer, Listener, Request, ends_a_wait_for_nobody, group_of};
use super::paths::{Level, PathRules};
use super::refusals::{Recorder, Refusal};
use super::ruleset::Covered;
use super::sockets::Sockets;
use crate::process::watchdog;

/// How often groups that have ended are forgotten.
const SWEEP: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 250_000_000,
};

pub(super) struct Supervisor {
    pub(super) rules: PathRules,
    pub(super) covered: Covered,
    pub(super) groups: Arc<Groups>,
    /// Only a full sandbox has rules for sockets.
    pub(super) sockets: Option<Sockets>,
    pub(super) refusals: Recorder,
}

impl Supervisor {
    /// Gives the child at the other end of `channel` its `ruleset`, and serves it until its last
    /// process is gone.
    pub(super) fn run(self, channel: Channel, ruleset: OwnedFd) {
        let exchanged = (channel.receive()).and_then(|it| channel.send(&ruleset).map(|()| it));
        drop((channel, ruleset));
        let Ok(listener) = exchanged.map(Listener::new).map(Arc::new) else {
            return;
        };
        let (mut swept, may_wait) = (std::time::Instant::now(), ends_a_wait_for_nobody());
        loop {
            let has_more_groups = self.groups.count() > 1;
            // Polling first costs a tenth of a request, and a runtime makes hundreds as it starts.
            if may_wait
                && !has_more_groups
                && let Some(request) = listener.next()
            {
                self.serve(&request, &listener);
                continue;
            }
            if has_more_groups && swept.elapsed().as_nanos() >= SWEEP.tv_nsec as u128 {
                self.groups.forget_the_ended();
                swept = std::time::Instant::now();
            }
            let mut waiting = [PollFd::new(&listener, PollFlags::IN)];
            match poll(&mut waiting, has_more_groups.then_some(&SWEEP)) {
                Ok(0) | Err(Errno::INTR) => {}
                Ok(_) if waiting[0].revents().contains(PollFlags::IN) => {
                    if let Some(request) = listener.next() {
                        self.serve(&request, &listener);
                    }
                }
                _ => return,
            }
        }
    }

    fn serve(&self, request: &Request, listener: &Arc<Listener>) {
        let (caller, number, arguments) =
            (Caller(request.thread), request.number, request.arguments);
        let call = calls::of_any_sandbox(number, arguments)
            .or_else(|| calls::of_full_sandbox(number, arguments));
        match call {
            Some(Call::Open(name, flags, _)) if self.kernel_reads(caller, name, flags) => {
                listener.answer(request.id, Ok(Answer::Proceed));
            }
            call => self.decide(caller, call, request.id, listener),
        }
    }

    /// Kept out of `serve`, whose code is fetched anew for each file that a runtime reads.
    #[inline(never)]
    fn decide(&self, caller: Caller, call: Option<Call>, id: u64, listener: &Arc<Listener>) {
        let answer = match (call, &self.sockets) {
            (Some(Call::Open(name, flags, mode)), _) => self.open(caller, name, flags, mode),
            (Some(Call::Entry(name, change)), _) => self.change_entry(caller, name, change),
            (Some(Call::Rename(old, new, flags)), _) => {
                self.give_new_name(caller, [old, new], Some(flags))
            }
            (Some(Call::Link(old, new)), _) => self.give_new_name(caller, [old, new], None),
            (Some(Call::Attribute(name, change)), _) => self.change_attribute(caller, name, change),
            (Some(Call::NewGroup(process, group)), _) => self.begin_group(caller, process, group),
            (Some(Call::Affect(target)), _) => self.affect(caller, target),
            (Some(Call::Socket(family, kind, protocol)), Some(sockets)) => {
                sockets.make(self, family, kind, protocol)
            }
            (Some(Call::Listen(socket, backlog)), Some(sockets)) => {
                sockets.listen(self, caller, socket, backlog)
            }
            (Some(Call::Connect(socket, address, length)), Some(sockets)) => {
                let listener = listener.clone();
                let finish = move |outcome| listener.answer(id, outcome);
                match sockets.connect(self, caller, socket, (address, length), finish) {
                    Ok(()) => return,
                    Err(error) => Err(error),
                }
            }
            (Some(Call::Refused(error)), _) => Err(error),
            _ => Err(Errno::NOSYS),
        };
        listener.answer(id, answer);
    }

    /// Joining a group that exists needs no check: the kernel keeps that within the session.
    fn begin_group(&self, caller: Caller, process: i32, group: i32) -> Result<Answer, Errno> {
        if process < 0 || ((process, group) != (0, 0) && caller.has_own_pids()) {
            return Err(Errno::PERM);
        }
        let leader = match Pid::from_raw(process) {
            None => caller.process()?,
            Some(other) if self.groups.has(other) => other,
            Some(_) => return Err(Errno::SRCH),
        };
        if group == 0 || group == leader.as_raw_pid() {
            self.groups.add(leader)?;
        }
        Ok(Answer::Proceed)
    }

    fn affect(&self, caller: Caller, target: i32) -> Result<Answer, Errno> {
        let Some(id) = target.checked_abs().ok_or(Errno::SRCH).map(Pid::from_raw)? else {
            return Ok(Answer::Proceed);
        };
        let is_allowed = match target {
            -1 => false,
            ..0 => self.may_affect_group(id),
            _ => self.may_affect(id),
        };
        if is_allowed || caller.has_own_pids() {
            return Ok(Answer::Proceed);
        }
        // A program that waits for a process to go expects to hear that it has.
        match target {
            -1 => Ok(()),
            ..0 => test_kill_process_group(id),
            _ => test_kill_process(id),
        }?;
        Err(Errno::PERM)
    }

    /// Whether the sandbox may signal `process`, and see what anyone can see of it.
    pub(super) fn may_affect(&self, process: Pid) -> bool {
        group_of(process).is_some_and(|group| self.may_affect_group(group))
    }

    fn may_affect_group(&self, group: Pid) -> bool {
        let is_the_gateways = || {
            Some(group) == group_of(getpid()) || watchdog::knows(group.as_raw_pid().cast_unsigned())
        };
        self.groups.has_group(group) || (self.sockets.is_none() && !is_the_gateways())
    }

    /// Notes that `path` could not be used at `level`. Unless it `is_the_file` that is wanted, it is
    /// an entry that is to come or go, for which its folder must be granted.
    pub(super) fn refuse_path(&self, path: &Path, level: Level, is_the_file: bool) {
        // Programs try these in passing, and go on without them.
        if !path.is_absolute()
            || path.starts_with("/proc")
            || path == "/dev/tty"
            || path.iter().any(|it| it == "__pycache__")
        {
            return;
        }
        let holds_home =
            |folder: &Path| std::env::home_dir().is_none_or(|it| it.starts_with(folder));
        let wanted = (path.parent().filter(|it| !is_the_file && !holds_home(it))).unwrap_or(path);
        self.refusals.note(match level {
            _ if self.rules.is_denied(path, level) => Refusal::Denied(path.into()),
            _ if self.rules.is_private(path) && self.rules.level(path) == Level::Read => {
                Refusal::Downloaded(path.into())
            }
            _ if self.sockets.is_none() || self.rules.is_private(path) => {
                Refusal::Private(path.into())
            }
            Level::Write => Refusal::Write(path.into(), wanted.into()),
            _ => Refusal::Read(path.into()),
        });
    }
}
