//! Reading a file of bounded size as text, however an editor encoded it.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use crate::Diagnostic;
use crate::diagnostic::Position;

/// The largest config.
pub const MAX_FILE_BYTES: usize = 8 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        // A config opens with an ASCII character, so a zero byte gives UTF-16 away with no mark.
        match bytes {
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => Self::Utf16Le,
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }
}

/// Reads UTF-8 or UTF-16. A byte order mark stays in the text.
pub(crate) fn read_text(path: &Path) -> Result<String, Diagnostic> {
    let (bytes, _) = read(path)
        .map_err(|error| Diagnostic::new(path, format!("cannot read the file: {error}")))?;
    text_of(bytes, path)
}

/// The text of `bytes`, which were read from `path`.
pub(crate) fn text_of(bytes: Vec<u8>, path: &Path) -> Result<String, Diagnostic> {
    decode(bytes).map_err(|valid_prefix| {
        Diagnostic::new(path, "not UTF-8 or UTF-16 text; save the file as UTF-8")
            .at(Position::START.after(&plain(&valid_prefix)))
    })
}

/// `text` without a byte order mark, and with every line ending as LF.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{FEFF}');
    if text.contains('\r') {
        Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n"))
    } else {
        Cow::Borrowed(text)
    }
}

pub(crate) fn read(path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    // Checked before opening, because opening a pipe waits for a writer.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file; name the file itself"));
    }
    let mut bytes = Vec::new();
    let limit = MAX_FILE_BYTES as u64 + 1;
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    check_size(bytes.len())?;
    Ok((bytes, metadata))
}

pub(crate) fn check_size(bytes: usize) -> io::Result<()> {
    if bytes <= MAX_FILE_BYTES {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!(
            "larger than {} MiB; move the servers to a file of their own",
            MAX_FILE_BYTES >> 20
        ),
    ))
}

/// The error is the text before the first byte that could not be decoded.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    match Encoding::of(&bytes) {
        Encoding::Utf16Le => decode_utf16(&bytes, u16::from_le_bytes),
        Encoding::Utf16Be => decode_utf16(&bytes, u16::from_be_bytes),
        Encoding::Utf8 => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            String::from_utf8_lossy(valid).into_owned()
        }),
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match character {
            // Zeros are what UTF-32 looks like from here.
            Ok('\0') | Err(_) => return Err(text),
            Ok(character) => text.push(character),
        }
    }
    if odd_byte.is_empty() {
        Ok(text)
    } else {
        Err(text)
    }
}
