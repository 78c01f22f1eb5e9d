//! Ends our children's process groups when we cannot, as after SIGKILL.
//!
//! One small shell reads group ids from a pipe that only this process holds open. However we die,
//! the kernel closes the pipe, and the shell ends the groups still on its list. A parent-death
//! signal would not do: it exists only on Linux, and does not reach a wrapper's own children.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};

use parking_lot::Mutex;

/// Each line is a slot's number and what it now holds. Nothing but `sleep` needs a new process, since
/// the user may have none left.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
slots=0
while read -r slot group; do
    : $((group$slot = group)) $((slots = slot < slots ? slots : slot + 1))
done
signal() {
    slot=$slots
    while [ $((slot -= 1)) -ge 0 ]; do
        [ $((group$slot)) = 0 ] || kill -s "$1" -- "-$((group$slot))"
    done
}
trap 'signal KILL' EXIT
signal TERM
sleep 1
"#;
/// What a slot holds while it is free, or its child is being started.
const NO_GROUP: u32 = 0;

static WATCHDOG: Mutex<Watchdog> = Mutex::new(Watchdog {
    shell: None,
    slots: BTreeMap::new(),
});

struct Watchdog {
    shell: Option<Child>,
    /// The group in each slot that is taken.
    slots: BTreeMap<usize, u32>,
}

/// Keeps one process group on the watchdog's list.
pub(super) struct Watched(usize);

impl Watched {
    pub(super) fn new(group: u32) -> Self {
        let mut watchdog = WATCHDOG.lock();
        let taken = watchdog.slots.keys().enumerate();
        let slot = taken.take_while(|(index, slot)| index == *slot).count();
        watchdog.set(slot, group);
        Self(slot)
    }

    /// Has the child of `command`, which is to lead a group, put that on the list before it runs its
    /// program. We may be killed before we learn its id. The caller then tells it to [`Self::set`].
    #[expect(unsafe_code)]
    pub(super) fn from_its_start(command: &mut Command) -> io::Result<Self> {
        let watched @ Self(slot) = Self::new(NO_GROUP);
        let pipe = (WATCHDOG.lock().pipe()).map(|it| it.as_fd().try_clone_to_owned());
        if let Some(pipe) = pipe.transpose()? {
            let mut pipe = std::fs::File::from(pipe);
            let announce = move || tell(&mut pipe, slot, std::process::id());
            // SAFETY: between fork and exec the closure neither allocates nor locks.
            unsafe { command.pre_exec(announce) };
        }
        Ok(watched)
    }

    pub(super) fn set(&self, group: u32) {
        WATCHDOG.lock().set(self.0, group);
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let mut watchdog = WATCHDOG.lock();
        watchdog.slots.remove(&self.0);
        if watchdog.slots.is_empty() {
            watchdog.stop();
        } else {
            watchdog.report(self.0, NO_GROUP);
        }
    }
}

/// Whether `group` is that of a child, or the watchdog's own.
pub(super) fn knows(group: u32) -> bool {
    let watchdog = WATCHDOG.lock();
    watchdog.slots.values().any(|it| *it == group)
        || watchdog.shell.as_ref().is_some_and(|it| it.id() == group)
}

/// It is one write, so that dying halfway cannot leave the id of some other group.
fn tell(pipe: &mut impl Write, slot: usize, group: u32) -> io::Result<()> {
    let mut line = io::Cursor::new([0; 32]);
    writeln!(line, "{slot} {group}")?;
    pipe.write_all(&line.get_ref()[..line.position() as usize])
}

impl Watchdog {
    fn set(&mut self, slot: usize, group: u32) {
        self.slots.insert(slot, group);
        self.report(slot, group);
    }

    fn report(&mut self, slot: usize, group: u32) {
        let is_told = self.pipe().is_some_and(|it| tell(it, slot, group).is_ok());
        if !is_told && let Err(error) = self.restart() {
            tracing::warn!(%error, "cannot run /bin/sh, so children would outlive a SIGKILL");
        }
    }

    fn pipe(&mut self) -> Option<&mut ChildStdin> {
        self.shell.as_mut()?.stdin.as_mut()
    }

    fn restart(&mut self) -> io::Result<()> {
        self.stop();
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "mcp-watchdog"])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let pipe = self.shell.insert(shell).stdin.as_mut();
        let pipe = pipe.ok_or(io::ErrorKind::NotConnected)?;
        (self.slots.iter()).try_for_each(|(slot, group)| tell(pipe, *slot, *group))
    }

    fn stop(&mut self) {
        if let Some(mut shell) = self.shell.take() {
            let _ = shell.kill();
            let _ = shell.wait();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    #[test]
    fn the_shell_ends_the_groups_on_its_list_and_spares_those_that_were_cleared() {
        let sleeper = || Command::new("sleep").arg("600").process_group(0).spawn();
        let mut children = [0, 1, 11].map(|slot| (slot, sleeper().unwrap()));
        let mut watchdog = Watchdog {
            shell: None,
            slots: BTreeMap::new(),
        };
        for (slot, child) in children.iter().rev() {
            watchdog.set(*slot, NO_GROUP);
            watchdog.set(*slot, child.id());
        }
        watchdog.report(1, NO_GROUP);
        // Waiting closes its pipe.
        watchdog.shell.unwrap().wait().unwrap();
        let signals = children.each_mut().map(|(_, child)| {
            kill_process(Pid::from_child(child), Signal::USR1).unwrap();
            child.wait().unwrap().signal()
        });
        let [ended, spared] = [Signal::TERM, Signal::USR1].map(|it| Some(it.as_raw()));
        assert_eq!(signals, [ended, spared, ended]);
    }
}
