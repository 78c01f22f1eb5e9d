//! Tokens that a client holds for us and cannot forge, alter or lend.

use rmcp::model::{RequestStateCodec, SealOptions};

use crate::Key;

/// Seals and opens tokens. Any process with the same key can open them. The content is signed, not
/// encrypted, so it must hold no secret.
// For `mcp-gateway` alone: the form of a token is rmcp's, and may change with it.
#[doc(hidden)]
pub struct Sealer(RequestStateCodec);

impl Sealer {
    /// A sealer under `key`.
    pub fn new(key: &Key) -> Self {
        // A SHA-256 digest has the length that the codec asks for.
        Self(RequestStateCodec::new_unchecked(key.digest()))
    }

    /// A token of printable ASCII that opens only with the same `binding`, such as a purpose and a
    /// user.
    pub fn seal(&self, content: &[u8], binding: &[&str]) -> String {
        let binding = joined(binding);
        self.0
            .seal_with(content, &SealOptions::new().associated_data(&binding))
    }

    /// The content of a token that was sealed under this key and `binding`.
    pub fn open(&self, token: &str, binding: &[&str]) -> Option<Vec<u8>> {
        self.0.open_with(token, &joined(binding)).ok()
    }
}

/// Each part carries its length, so that no two lists of parts read the same.
fn joined(parts: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend((part.len() as u64).to_be_bytes());
        bytes.extend(part.as_bytes());
    }
    bytes
}
