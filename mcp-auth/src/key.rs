//! The gateway's own keys, given by the operator or made on first use.

use std::io;
use std::path::{Path, PathBuf};

use hmac::{Hmac, KeyInit, Mac};
use mcp_config::{MIN_KEY_BYTES, Secret, private_file};
use sha2::{Digest, Sha256};

use crate::random::random_bytes;

/// A secret that a caller presents or that seals tokens.
#[derive(Clone, Debug)]
pub struct Key(Secret);

/// A key that cannot be had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// It is under 16 bytes.
    #[error(
        "the key is under {MIN_KEY_BYTES} bytes, and could be guessed; make one with `openssl rand -hex 32`"
    )]
    TooShort,
    /// The system has no randomness to offer.
    #[error("cannot make a random key: {0}")]
    Random(String),
    /// Its file cannot be read or written.
    #[error("cannot use the key file {path}: {cause}")]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
}

impl Key {
    /// A key of the operator's choosing, without the white space around it: 16 bytes or more.
    pub fn new(text: &str) -> Result<Self, KeyError> {
        match text.trim() {
            text if text.len() < MIN_KEY_BYTES => Err(KeyError::TooShort),
            text => Ok(Self(text.into())),
        }
    }

    /// 256 random bits.
    pub fn random() -> Result<Self, KeyError> {
        let bytes = random_bytes::<32>().map_err(|error| KeyError::Random(error.to_string()))?;
        Self::new(&hex::encode(bytes))
    }

    /// The key in the file at `path`, which is first made, for its owner alone, if there is none.
    /// Processes that race to make it all end up with the same key.
    pub fn from_file(path: &Path) -> Result<Self, KeyError> {
        let failed = |cause| KeyError::File {
            path: path.to_owned(),
            cause,
        };
        if !path.exists() {
            let line = format!("{}\n", Self::random()?.0.expose());
            private_file::create_unless_present(path, line.as_bytes()).map_err(failed)?;
        }
        let text = std::fs::read_to_string(path).map_err(failed)?;
        Self::new(&text).map_err(|error| failed(io::Error::other(error)))
    }

    /// The key itself, for a filter that must know it.
    pub fn secret(&self) -> &Secret {
        &self.0
    }

    /// Whether `presented` is this key, in a time that reveals neither its content nor its length.
    pub fn matches(&self, presented: &str) -> bool {
        self.0.matches(presented)
    }

    /// A key for one `purpose`, which reveals nothing of this key or of any other purpose's.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        // HMAC pads its key to a block with zeros; doing so here leaves no error to handle.
        let mut block = [0; 64];
        block[..32].copy_from_slice(&Sha256::digest(self.0.expose()));
        let mac = Hmac::<Sha256>::new(&block.into());
        let mac = mac.chain_update("derive\0").chain_update(purpose);
        mac.finalize().into_bytes().into()
    }
}
