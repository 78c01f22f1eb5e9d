//! Tokens that a client holds for us and cannot forge, alter or lend.

use std::fmt;

use rmcp::model::{RequestStateCodec, SealOptions};

use crate::Key;
use crate::parts::joined;

/// Signs content into a token for a client to hold, and verifies the token when it comes back.
///
/// Any process with the same key can open a token. The content is signed, not encrypted, so it must
/// hold no secret. A token has no expiry, and its format may change between releases.
///
/// ```
/// let sealer = mcp_auth::Sealer::new(&mcp_auth::Key::random()?);
/// let token = sealer.seal(b"page 2", &["cursor", "ada"]);
/// assert_eq!(sealer.open(&token, &["cursor", "ada"]), Some(b"page 2".to_vec()));
/// assert_eq!(sealer.open(&token, &["cursor", "bob"]), None);
/// # Ok::<(), mcp_auth::KeyError>(())
/// ```
pub struct Sealer(RequestStateCodec);

impl fmt::Debug for Sealer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sealer").finish_non_exhaustive()
    }
}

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
