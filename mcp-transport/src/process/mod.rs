//! Child processes: starting them safely and making sure that they end.

mod download;
mod environment;
mod launch;
mod malware;
mod npx_folder;
mod plan;
mod registry;
mod stderr;
#[cfg(unix)]
mod watchdog;

use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::ChildWrapper;
use tempfile::TempPath;
use tokio::time::timeout;

pub(crate) use download::{DownloadState, Downloads};
#[cfg(feature = "workspaces")]
pub(crate) use launch::SHORT_PATH_START;
pub(crate) use launch::{Launched, launch};
pub use malware::MalwareCheck;
pub(crate) use stderr::StderrTail;

/// How long a child gets to exit after its stdin closes, and again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long a launcher gets after SIGTERM to undo the download that it may be in.
const ROLLBACK_GRACE: Duration = Duration::from_secs(5);

/// A child and everything that it starts. Dropping it kills them all.
pub(crate) struct ProcessTree {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    _watched: Option<watchdog::Watched>,
    /// The short path to its temporary directory.
    _link: Option<TempPath>,
}

impl ProcessTree {
    fn new(child: Box<dyn ChildWrapper>, link: Option<TempPath>) -> Self {
        Self {
            #[cfg(unix)]
            _watched: child.id().map(watchdog::Watched::new),
            _link: link,
            child,
        }
    }

    /// Waits for the child itself, whatever its own children do.
    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.inner_mut().wait().await.ok()
    }

    /// Ends the tree as gently as it allows. The caller has closed the child's stdin.
    pub(crate) async fn end(mut self, may_be_downloading: bool) {
        let _ = timeout(EXIT_GRACE, self.exited()).await;
        // Signalling fails when the group is already empty, which is the usual case.
        #[cfg(unix)]
        if self
            .child
            .signal(rustix::process::Signal::TERM.as_raw())
            .is_ok()
        {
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
        let continue_signal = rustix::process::Signal::CONT.as_raw();
        while self.child.signal(continue_signal).is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = self.child.start_kill();
    }
}
