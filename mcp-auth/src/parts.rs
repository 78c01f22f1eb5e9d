//! Joining texts into bytes to sign or hash. Stored records are found by such hashes.

/// Each part carries its length, so that no two lists of parts read the same.
pub(crate) fn joined<'a>(parts: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend((part.len() as u64).to_be_bytes());
        bytes.extend(part.as_bytes());
    }
    bytes
}
