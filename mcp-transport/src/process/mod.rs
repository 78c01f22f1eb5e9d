//! Child processes: starting them safely and making sure that they end.

// Some of what is here serves only the sandbox.
#![cfg_attr(not(has_sandbox), allow(dead_code))]

mod download;
mod environment;
#[cfg(unix)]
mod exec;
mod launch;
mod malware;
mod npx_folder;
mod places;
mod plan;
mod registry;
#[cfg_attr(not(has_sandbox), path = "no_sandbox.rs")]
mod sandbox;
mod settings_file;
mod stderr;
#[cfg(unix)]
mod watchdog;

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
#[cfg(unix)]
use rustix::process::Signal;
use tempfile::TempPath;
use tokio::process::Command;
use tokio::time::timeout;

pub(crate) use download::{DownloadState, Downloads};
#[cfg(feature = "workspaces")]
pub(crate) use launch::SHORT_PATH_START;
pub(crate) use launch::{Launched, launch};
pub use malware::MalwareCheck;
pub use places::{PathList, SandboxPlaces};
use sandbox::Confinement;
pub use sandbox::check_sandbox;
pub(crate) use stderr::{StderrTail, drain};

/// How long a child gets to exit after its stdin closes, and again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long a launcher gets after SIGTERM to undo the download that it may be in.
const ROLLBACK_GRACE: Duration = Duration::from_secs(5);

/// The error of a server whose sandbox cannot be enforced for `reason`.
fn cannot_confine(reason: impl std::fmt::Display) -> String {
    format!(
        "held back, because its sandbox cannot be enforced: {reason}; to run it with none, set \"sandbox\": false"
    )
}

/// A child and everything that it starts. Dropping it kills them all.
pub(crate) struct ProcessTree {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    _watched: Option<watchdog::Watched>,
    confined: Option<sandbox::Confined>,
    /// The short path to its temporary directory.
    _link: Option<TempPath>,
}

impl ProcessTree {
    /// Runs `command` in a process group of its own. `link` lasts as long as that does.
    fn spawn(
        command: Command,
        confinement: Option<Confinement>,
        link: Option<TempPath>,
    ) -> io::Result<Self> {
        let Some(confinement) = confinement else {
            return Self::spawn_unconfined(command, link);
        };
        let (child, confined) = confinement.spawn(command)?;
        Ok(Self {
            child,
            #[cfg(unix)]
            _watched: None,
            confined: Some(confined),
            _link: link,
        })
    }

    fn spawn_unconfined(command: Command, link: Option<TempPath>) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        let watched = watchdog::Watched::from_its_start(command.command_mut().as_std_mut())?;
        #[cfg(unix)]
        let child = command
            .wrap(process_wrap::tokio::ProcessGroup::leader())
            .spawn_with(exec::spawn)?;
        #[cfg(windows)]
        let child = command
            .wrap(process_wrap::tokio::KillOnDrop)
            .wrap(process_wrap::tokio::JobObject)
            .spawn()?;
        #[cfg(unix)]
        child.id().inspect(|group| watched.set(*group));
        Ok(Self {
            child,
            #[cfg(unix)]
            _watched: Some(watched),
            confined: None,
            _link: link,
        })
    }

    /// Waits for the child itself, whatever its own children do.
    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.inner_mut().wait().await.ok()
    }

    /// Ends the tree as gently as it allows. The caller has closed the child's stdin.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub(crate) async fn end(mut self, may_be_downloading: bool) {
        let _ = timeout(EXIT_GRACE, self.exited()).await;
        // Signalling fails when the group is already empty, which is the usual case.
        #[cfg(unix)]
        if self.signal(Signal::TERM) {
            let grace = if may_be_downloading {
                ROLLBACK_GRACE
            } else {
                EXIT_GRACE
            };
            let _ = timeout(grace, self.group_emptied()).await;
        }
        let _ = self.child.start_kill();
        let _ = timeout(EXIT_GRACE, self.child.wait()).await;
    }

    /// Grandchildren are not ours to wait for, so the only way to know is to ask.
    #[cfg(unix)]
    async fn group_emptied(&mut self) {
        self.exited().await;
        while self.signal(Signal::CONT) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Returns whether there was any process to signal.
    #[cfg(unix)]
    fn signal(&self, signal: Signal) -> bool {
        match &self.confined {
            Some(confined) => confined.signal(signal),
            None => self.child.signal(signal.as_raw()).is_ok(),
        }
    }

    /// The `failure` of the child, with what its sandbox refused it if that may be the cause.
    pub(crate) fn explain(&self, failure: String) -> String {
        match self.confined.as_ref().and_then(sandbox::Confined::refusal) {
            Some(refusal) => format!("{failure}; {refusal}"),
            None => failure,
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = self.child.start_kill();
    }
}
