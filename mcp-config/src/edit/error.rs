//! Why a change was not made.

use std::io;

use crate::Diagnostic;
use crate::launch::Violation;

/// Why the file could not be read or changed. Its text holds no secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// There is no server of this name.
    #[error("there is no server {0:?}")]
    NotFound(String),
    /// There is a server of this name already.
    #[error("there is a server {0:?} already")]
    Exists(String),
    /// The launch policy refuses this server.
    #[error("server {0:?}: {1}")]
    Refused(String, Violation),
    /// A mask at this key of this server stands for nothing that is stored.
    #[error(
        "server {0:?}: `{1}` holds the mask *** but is not as it was shown, \
         so there is no secret to put back; send the real value"
    )]
    Masked(String, String),
    /// This server would not load, for this reason.
    #[error("server {0:?}: {1}")]
    Invalid(String, String),
    /// The file cannot be rewritten without loss, for this reason.
    #[error("the config file is read-only here: {0}; edit the file itself")]
    ReadOnly(&'static str),
    /// The file does not load.
    #[error("the config file is unusable: {0}")]
    Unusable(#[from] Diagnostic),
    /// Another program holds the lock, or changed the file without taking it.
    #[error("another program is changing the config file; try again")]
    Busy,
    /// The file system refused.
    #[error("cannot write the config file, which is unchanged: {0}")]
    Write(#[from] io::Error),
}
