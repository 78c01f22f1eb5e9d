//! What the exit code says. Scripts depend on these numbers.

use std::process::ExitCode;

use super::output::{note, plain_lines, write_failure};

/// As clap's own.
const BAD_USAGE: u8 = 2;
/// As a shell reports a command that SIGINT ended.
const INTERRUPTED: u8 = 130;

/// An argument is malformed, so nothing was tried.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct BadUsage(pub(super) String);

/// SIGINT or SIGTERM came before the work was done.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(super) struct Interrupted;

/// Fails a command that did its work, if its output was lost.
pub(super) fn unless_output_is_lost(code: ExitCode) -> anyhow::Result<ExitCode> {
    match write_failure() {
        Some(error) => anyhow::bail!("cannot write to stdout: {error}"),
        None => Ok(code),
    }
}

/// Says what went wrong, and gives its code.
pub(super) fn report(error: anyhow::Error) -> ExitCode {
    note(plain_lines(&format!("error: {error:#}")));
    if error.is::<BadUsage>() {
        BAD_USAGE.into()
    } else if error.is::<Interrupted>() {
        INTERRUPTED.into()
    } else {
        ExitCode::FAILURE
    }
}
