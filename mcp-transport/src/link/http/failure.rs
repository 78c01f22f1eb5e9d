//! What a network failure means: whose it is, and whether the request got out.

use std::error::Error as StdError;

use hyper::client::conn::TrySendError;
use url::Url;

use crate::{Error, ErrorKind};

type Cause = dyn StdError + 'static;

/// One attempt that got no response.
pub(super) struct FailedAttempt {
    pub(super) cause: hyper::Error,
    /// Whether the server provably did not act on the request, so that it may be sent again.
    pub(super) is_unprocessed: bool,
}

impl<T> From<TrySendError<T>> for FailedAttempt {
    fn from(error: TrySendError<T>) -> Self {
        // hyper hands a request back only if it wrote none of it.
        let is_unwritten = error.message().is_some();
        let cause = error.into_error();
        Self {
            is_unprocessed: is_unwritten || is_refused_stream(&cause),
            cause,
        }
    }
}

/// Whether an HTTP/2 server said that it did not process the stream (RFC 9113, section 8.7).
fn is_refused_stream(error: &hyper::Error) -> bool {
    let error = chain(error).find_map(|cause| cause.downcast_ref::<h2::Error>());
    let from_server = error.filter(|error| error.is_remote());
    from_server.is_some_and(|error| match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        Some(h2::Reason::REFUSED_STREAM) => error.is_reset(),
        _ => false,
    })
}

/// The error for a connection to `url` that could not be opened.
pub(super) fn cannot_connect(url: &Url, error: &Cause) -> Error {
    if is_out_of_descriptors(error) {
        // That is our failure, so it must not end the session or open the breaker.
        let problem = "the gateway is out of file descriptors";
        return Error::not_sent(ErrorKind::Overloaded, problem);
    }
    let origin = url.origin().ascii_serialization();
    let message = format!("cannot connect to {origin}: {}", root_cause(error));
    Error::not_sent(ErrorKind::Unreachable, message)
}

/// The error for a connection that failed once it was open.
pub(super) fn broken(error: hyper::Error) -> Error {
    let message = format!("the connection broke: {}", root_cause(&error));
    Error::maybe_sent(ErrorKind::Closed, message)
}

/// The innermost cause says what happened; the outer ones name layers.
fn root_cause(error: &Cause) -> &Cause {
    chain(error).last().unwrap_or(error)
}

fn chain(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn is_out_of_descriptors(error: &Cause) -> bool {
    /// ENFILE and EMFILE, which every Unix numbers alike.
    const CODES: [i32; 2] = [23, 24];
    let mut codes = chain(error).filter_map(|e| e.downcast_ref::<std::io::Error>()?.raw_os_error());
    cfg!(unix) && codes.any(|code| CODES.contains(&code))
}
