//! The end of what a server wrote to stderr.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::secrets::Secrets;

const SHOWN_BYTES: usize = 4096;
/// More is kept than shown, so that a secret on the edge of what is shown is still whole when the
/// redactor looks for it.
const KEPT_BYTES: usize = 4 * SHOWN_BYTES;

#[derive(Debug, Default)]
pub(crate) struct StderrTail(Mutex<VecDeque<u8>>);

impl StderrTail {
    /// Reads `pipe` to its end. A child blocks for good once nobody does.
    pub(crate) async fn drain(&self, mut pipe: impl AsyncRead + Unpin) {
        let mut chunk = vec![0; SHOWN_BYTES];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            let mut tail = self.0.lock();
            let excess = (tail.len() + length).saturating_sub(KEPT_BYTES);
            tail.drain(..excess);
            tail.extend(&chunk[..length]);
        }
    }

    pub(crate) fn read(&self, secrets: &Secrets) -> String {
        let text = self.text();
        let text = secrets.redact(&text);
        let start = text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES));
        let is_printable = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
        text[start..].trim().chars().filter(is_printable).collect()
    }

    pub(crate) fn mentions(&self, word: &str) -> bool {
        self.text().contains(word)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(self.0.lock().make_contiguous()).into_owned()
    }
}
