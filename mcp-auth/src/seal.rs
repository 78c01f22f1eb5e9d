//! Tokens that a client holds for us and cannot forge, alter or lend.

use rmcp::model::{RequestStateCodec, SealOptions};

use crate::Key;
use crate::parts::joined;

/// Seals and opens tokens. Any process with the same key can open them. The content is signed, not
/// encrypted, so it must hold no secret.
// For `mcp-gateway` alone: the form of a token is rmcp's, and may change with it.
#[doc(hidden)]
pub struct Sealer(RequestStateCodec);

impl Sealer {
    /// A sealer under `key`.
    pub fn new(key: &Key) -> Self {
        // A derived key has the length that the codec asks for.
        Self(RequestStateCodec::new_unchecked(key.derive("seal")))
    }

    /// A token of printable ASCII that opens only with the same `binding`, such as a purpose and a
    /// user.
    pub fn seal(&self, content: &[u8], binding: &[&str]) -> String {
        let binding = joined(binding.iter().copied());
        self.0
            .seal_with(content, &SealOptions::new().associated_data(&binding))
    }

    /// The content of a token that was sealed under this key and `binding`.
    pub fn open(&self, token: &str, binding: &[&str]) -> Option<Vec<u8>> {
        let binding = joined(binding.iter().copied());
        self.0.open_with(token, &binding).ok()
    }
}
