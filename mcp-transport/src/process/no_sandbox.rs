//! In place of `sandbox`, in a build that has none. It refuses every child that was to be confined.

use std::io;

use mcp_config::Sandbox;
use mcp_config::launch::Download;
use process_wrap::tokio::ChildWrapper;
use tokio::process::Command;

use super::cannot_confine;
use super::plan::{DownloadPlan, Plan};
use crate::{Target, Workspace};

/// Whether `sandbox` can be enforced here.
///
/// # Errors
///
/// Why it cannot, in words for an operator. A server with that sandbox is never started.
pub fn check_sandbox(sandbox: &Sandbox) -> Result<(), String> {
    match sandbox {
        Sandbox::Off => Ok(()),
        _ if cfg!(feature = "sandbox") => Err(cannot_confine("it needs Linux on x86-64 or ARM64")),
        _ => Err(cannot_confine("this build lacks the feature `sandbox`")),
    }
}

fn refuse<T>(target: &Target) -> Result<Option<T>, String> {
    let verdict = target.server.sandbox().map_or(Ok(()), check_sandbox);
    verdict.map(|()| None)
}

pub(super) fn home_of(target: &Target) -> Result<Option<Workspace>, String> {
    refuse(target)
}

pub(super) fn confine_start(
    _: &mut Plan<'_>,
    _: Option<&Workspace>,
    target: &Target,
) -> Result<Option<Confinement>, String> {
    refuse(target)
}

pub(super) fn confine_download(
    _: &mut Plan<'_>,
    target: &Target,
) -> Result<Option<Confinement>, String> {
    refuse(target)
}

pub(super) fn plan_download_apart(
    _: &Plan<'_>,
    _: Download,
    target: &Target,
) -> Result<Option<DownloadPlan>, String> {
    refuse(target)
}

pub(super) enum Confinement {}

impl Confinement {
    pub(super) fn spawn(self, _: Command) -> io::Result<(Box<dyn ChildWrapper>, Confined)> {
        match self {}
    }
}

pub(super) enum Confined {}

impl Confined {
    #[cfg(unix)]
    pub(super) fn signal(&self, _: rustix::process::Signal) -> bool {
        match *self {}
    }

    pub(super) fn refusal(&self) -> Option<String> {
        match *self {}
    }
}

#[derive(Debug, Default)]
pub(crate) struct Refusals(());

impl Refusals {
    pub(crate) fn describe(&self, _: &Target) -> Vec<String> {
        Vec::new()
    }
}
