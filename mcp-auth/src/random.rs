//! Values that cannot be guessed.

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// 128 random bits, as hex.
pub fn random_id() -> Result<String, getrandom::Error> {
    random_bytes::<16>().map(hex::encode)
}
