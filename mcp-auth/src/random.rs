//! Values that cannot be guessed.

use std::io;

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// An id that cannot be guessed: 128 random bits, as 32 hex digits.
///
/// # Errors
///
/// The operating system cannot supply randomness.
pub fn random_id() -> io::Result<String> {
    let bytes = random_bytes::<16>().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}
