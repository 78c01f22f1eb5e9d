//! Confining a child with Landlock and seccomp.
//!
//! Landlock is the wall around its files. A seccomp filter hands some system calls to a supervisor,
//! a thread of ours, which does what Landlock cannot on the oldest kernel that is served: sockets,
//! signals, files' attributes, `/proc`, and exceptions inside a granted folder.
//!
//! | Step | Modules |
//! |---|---|
//! | What the child may reach | `steps`, from `profile`, `runtime` and `packages`, as `paths` |
//! | What the kernel is told | `ruleset` and `filter`, through `channel` and `kernel` |
//! | What is decided as it runs | `supervisor`, with `calls`, `caller`, `files`, `sockets` and `groups` |
//! | A list of hosts | `hosts`, with `proxy` and `resolver` |

mod caller;
mod calls;
mod channel;
#[cfg(test)]
mod failing;
mod files;
mod filter;
mod groups;
mod hosts;
mod kernel;
mod packages;
mod paths;
mod profile;
mod proxy;
mod refusals;
mod resolver;
mod ruleset;
mod runtime;
mod sockets;
mod steps;
mod supervisor;

use std::io;
use std::sync::{Arc, mpsc};
use std::thread;

use mcp_config::{Network, Sandbox};
use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::Signal;
use rustix::thread::CapabilitySet;
use tokio::process::Command;

use self::channel::Channel;
use self::groups::Groups;
use self::hosts::Hosts;
use self::paths::PathRules;
use self::refusals::Recorder;
pub(crate) use self::refusals::Refusals;
use self::sockets::Sockets;
pub(super) use self::steps::{confine_download, confine_start, home_of, plan_download_apart};
use self::supervisor::Supervisor;
use super::cannot_confine;
use super::plan::Plan;

/// Whether `sandbox` can be enforced here.
///
/// # Errors
///
/// Why it cannot, in words for an operator. A server with that sandbox is never started.
pub fn check_sandbox(sandbox: &Sandbox) -> Result<(), String> {
    if *sandbox == Sandbox::Off {
        return Ok(());
    }
    kernel::check(matches!(sandbox, Sandbox::Full(_))).map_err(cannot_confine)
}

/// The sandbox of a child that is about to start.
pub(super) struct Confinement {
    rules: PathRules,
    sockets: Option<Sockets>,
    confined: Confined,
}

/// The sandbox of a child that runs. Dropping it kills all that is in it.
pub(super) struct Confined {
    groups: Arc<Groups>,
    refusals: Recorder,
    _services: Option<hosts::Services>,
}

impl Confinement {
    /// Only a full sandbox has a `network`. If that is a list, `plan` gets the way to its services.
    fn new(
        rules: PathRules,
        network: Option<&Network>,
        plan: &mut Plan<'_>,
        refusals: Recorder,
    ) -> Result<Self, String> {
        let started = match network {
            Some(Network::Hosts(list)) => Some(Hosts::start(list.clone(), refusals.clone())),
            _ => None,
        };
        let started = started
            .transpose()
            .map_err(|error| format!("cannot start the sandbox's proxy: {error}"))?;
        let (hosts, _services) = started.unzip();
        hosts
            .as_ref()
            .inspect(|it| it.announce(&mut plan.variables));
        Ok(Self {
            rules,
            sockets: network.map(|it| Sockets::new(it.clone(), hosts)),
            confined: Confined {
                groups: Arc::default(),
                refusals,
                _services,
            },
        })
    }

    /// Runs `command` in the sandbox, in a session of its own.
    pub(super) fn spawn(
        self,
        mut command: Command,
    ) -> io::Result<(Box<dyn ChildWrapper>, Confined)> {
        let Self {
            rules,
            sockets,
            confined,
        } = self;
        let is_full = sockets.is_some();
        let (ours, its) = Channel::pair()?;
        let filter = filter::compile(is_full).map_err(io::Error::other)?;
        kernel::confine_at_start(&mut command, filter, its);
        let (groups, refusals) = (confined.groups.clone(), confined.refusals.clone());
        let (give_rules, given_rules) = mpsc::channel();
        let supervise = move || {
            let Ok((rules, (ruleset, covered))) = given_rules.recv() else {
                return;
            };
            let supervisor = Supervisor {
                rules,
                covered,
                groups,
                sockets,
                refusals,
            };
            supervisor.run(ours, ruleset);
        };

        // The supervisor acts for the child, so it gives up what it can first. That binds a thread for
        // good, and so it is done on a new one, from which both inherit it.
        let runtime = tokio::runtime::Handle::current();
        let start = move || {
            kernel::keep_capabilities(kernel::KEPT_CAPABILITIES | CapabilitySet::SYS_PTRACE)?;
            ruleset::enter_outer_domain()?;
            thread::Builder::new()
                .name("sandbox".into())
                .spawn(supervise)?;
            let _entered = runtime.enter();
            CommandWrap::from(command)
                .wrap(ProcessSession)
                .spawn_with(super::exec::spawn)
        };
        let starting = thread::Builder::new().spawn(start)?;
        // The ruleset is built while the child is forked, since each takes a millisecond or more.
        let built =
            ruleset::of_child(&rules, is_full).map(move |it| drop(give_rules.send((rules, it))));
        let started = starting.join();
        built?;
        match started.unwrap_or_else(|_| Err(io::Error::other("its thread failed"))) {
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Err(io::Error::other(
                cannot_confine("another seccomp supervisor already watches the gateway"),
            )),
            Err(error) if error.raw_os_error() == Some(libc::EPIPE) => Err(io::Error::other(
                "too many open files to set its sandbox up",
            )),
            child => Ok((child?, confined)),
        }
    }
}

impl Confined {
    /// Signals every process in it, and returns whether there was any.
    pub(super) fn signal(&self, signal: Signal) -> bool {
        self.groups.signal(signal)
    }

    /// The refusal that most likely ended the child.
    pub(super) fn refusal(&self) -> Option<String> {
        self.refusals.likeliest()
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
