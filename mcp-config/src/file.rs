//! Reading a file of bounded size as text.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use crate::Diagnostic;
use crate::diagnostic::Position;

/// The size limit of a config file, and of each file that a config reads text from.
pub const MAX_FILE_BYTES: usize = 8 * 1024 * 1024;

/// The message for text that holds a NUL, which no file of settings does.
pub(crate) const HAS_NUL: &str =
    "a NUL character, as in UTF-16 with no byte order mark; save the file as UTF-8";

/// Reads the file at `path` and [decodes](decode) it.
pub(crate) fn read_text(path: &Path) -> Result<String, Diagnostic> {
    let (bytes, _) = read(path).map_err(unreadable(path))?;
    decode(&bytes, path)
}

/// Says why the file at `path` could not be read.
pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Diagnostic + Copy {
    move |error| Diagnostic::new(path, format!("cannot read the file: {error}"))
}

/// The text of the file at `path`: UTF-8, or what its byte order mark says. The mark is dropped.
pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<String, Diagnostic> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let error_at = |culprit: char, message: &str| {
        let before = text.split(culprit).next().unwrap_or_default();
        Diagnostic::new(path, message).at(Position::START.after(&plain(before)))
    };
    if text.contains('\0') {
        return Err(error_at('\0', HAS_NUL));
    }
    if is_malformed {
        let message = format!("not {} text; save the file as UTF-8", encoding.name());
        return Err(error_at(char::REPLACEMENT_CHARACTER, &message));
    }
    Ok(text.into_owned())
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
