//! Values that cannot be guessed.

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N], getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// 128 bits, as hex.
pub(crate) fn id() -> Result<String, getrandom::Error> {
    bytes::<16>().map(hex::encode)
}
