//! The download of an npx or uvx server, as a step before its start.
//!
//! Left to the start, a download counts against the start timeout, and npx does not recover from
//! being killed in one: it takes the half that is there for the whole.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use mcp_config::Endpoint;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::launch::{Launched, spawn};
use super::npx_folder::NpxFolder;
use super::plan::{DownloadPlan, plan_download};
use crate::{Error, ErrorKind, Target};

const MAX_AT_ONCE: usize = 3;
/// After this long a download goes on, but no longer keeps others waiting.
const LONGEST_TURN: Duration = Duration::from_secs(60);
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(30 * 60);
/// A launcher that has all it needs ends sooner, and is not worth a line in the log.
const LOGGED_AFTER: Duration = Duration::from_secs(2);
const LOGGED_EVERY: Duration = Duration::from_secs(30);
const LAST_WORDS: Duration = Duration::from_millis(250);

/// The turns that a connector's downloads share.
pub(crate) struct Downloads(Semaphore);

impl Default for Downloads {
    fn default() -> Self {
        Self(Semaphore::new(MAX_AT_ONCE))
    }
}

/// How one server's download stands.
#[derive(Default)]
pub(crate) struct DownloadState {
    /// Held through the step, so that the server's connections share one.
    step: Arc<tokio::sync::Mutex<()>>,
    need: Mutex<Need>,
    /// What is being done, to which packages, and since when.
    progress: Mutex<Option<(&'static str, String, Instant)>>,
    failure: Mutex<Option<String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Need {
    #[default]
    UnlessCached,
    None,
    /// A start has timed out, perhaps over a newer version.
    EvenIfCached,
}

impl DownloadState {
    pub(crate) fn describe(&self) -> Option<String> {
        let (action, packages, since) = self.progress.lock().clone()?;
        Some(format!(
            "{action} {packages} ({} s)",
            since.elapsed().as_secs()
        ))
    }

    /// What to say of the latest download, if it failed.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    /// A server that has started has all that it needs.
    pub(crate) fn note_start(&self) {
        self.failure.lock().take();
    }

    /// Has the package looked at again after a start that failed with `error`.
    pub(crate) fn note_failed_start(&self, error: &Error) {
        match error.kind() {
            ErrorKind::Timeout => *self.need.lock() = Need::EvenIfCached,
            ErrorKind::Closed | ErrorKind::Setup => *self.need.lock() = Need::UnlessCached,
            _ => {}
        }
    }
}

impl Downloads {
    /// Returns when `target`'s launcher has what it will run. Dropping the future stops the download,
    /// and `tasks` tracks it until it has been cleaned up.
    pub(crate) async fn fetch(
        self: &Arc<Self>,
        target: &Target,
        tasks: &TaskTracker,
    ) -> Result<(), Error> {
        let Endpoint::Stdio(entry) = &target.server.endpoint else {
            return Ok(());
        };
        let step = target.download.step.clone().lock_owned().await;
        if *target.download.need.lock() == Need::None {
            return Ok(());
        }
        let (downloads, entry, target) = (self.clone(), entry.clone(), target.clone());
        let stop = CancellationToken::new();
        let _stops_on_drop = stop.clone().drop_guard();
        let task = tasks.spawn(async move {
            target.download.failure.lock().take();
            let planning = target.clone();
            let fetched = match spawn_blocking(move || plan_download(&entry, &planning)).await {
                Ok(Ok(Some(plan))) => downloads.run(plan, &target, &stop).await,
                Ok(Err(problem)) => Err(Error::not_sent(ErrorKind::Setup, target.quote(&problem))),
                _ => Ok(()),
            };
            target.download.progress.lock().take();
            if fetched.is_ok() {
                *target.download.need.lock() = Need::None;
            }
            drop(step);
            fetched
        });
        task.await.map_err(|_| Error::stopped())?
    }

    async fn run(
        &self,
        plan: DownloadPlan,
        target: &Target,
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let folder = NpxFolder::of(
            &plan.download,
            plan.npm_cache.as_deref(),
            plan.locks.as_deref(),
        );
        let may_skip =
            *target.download.need.lock() == Need::UnlessCached && !plan.is_the_only_fetch;
        if may_skip && folder.as_ref().is_some_and(NpxFolder::is_whole) {
            return Ok(());
        }
        let packages = target.quote(&plan.download.specs.join(", "));
        let show = |action| {
            *target.download.progress.lock() = Some((action, packages.clone(), Instant::now()))
        };
        show("waiting to download");
        let waiting = async {
            let lock = match &folder {
                Some(folder) => folder.take().await,
                None => None,
            };
            (lock, self.0.acquire().await)
        };
        let (_lock, turn) = (stop.run_until_cancelled(waiting).await).ok_or_else(Error::stopped)?;

        show("downloading");
        let (command, confinement, quoting) = (plan.command, plan.confinement, target.clone());
        let launched = spawn_blocking(move || spawn(command, confinement, None, &quoting)).await;
        let Launched {
            mut tree,
            stdin,
            stdout,
            stderr,
        } = launched.map_err(|_| Error::stopped())??;
        drop(stdin);
        let output = async {
            tokio::join!(super::drain(stderr, target.clone()), discard(stdout));
        };
        let mut output = pin!(output.fuse());
        let meanwhile = async {
            let end_of_turn = sleep(LONGEST_TURN).map(|()| drop(turn));
            tokio::join!(&mut output, end_of_turn, log_progress(target));
        };
        let status = tokio::select! {
            status = tree.exited() => Ok(status),
            () = stop.cancelled() => Err(Error::stopped()),
            _ = timeout(LONGEST_DOWNLOAD, meanwhile) => {
                let problem = format!("the download of {packages} took more than {LONGEST_DOWNLOAD:?}");
                Err(Error::not_sent(ErrorKind::Timeout, problem))
            }
        };
        if status.is_ok() && !output.is_terminated() {
            let _ = timeout(LAST_WORDS, &mut output).await;
        }
        tree.end(true).await;
        if let Some(folder) = &folder {
            folder.remove_if_partial().await;
        }
        if status?.is_some_and(|status| status.success()) {
            return Ok(());
        }
        let problem = format!("the download of {packages} failed; the server's stderr says why");
        if plan.is_required {
            return Err(Error::not_sent(ErrorKind::Setup, problem));
        }
        // The start is tried anyway, since it may have a way that this step lacks.
        *target.download.failure.lock() = Some(problem);
        Ok(())
    }
}

async fn discard(mut output: impl tokio::io::AsyncRead + Unpin) {
    let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
}

/// Never returns.
async fn log_progress(target: &Target) {
    sleep(LOGGED_AFTER).await;
    loop {
        let progress = target.download.describe().unwrap_or_default();
        tracing::info!(server = target.server.name, "{progress}");
        sleep(LOGGED_EVERY).await;
    }
}
