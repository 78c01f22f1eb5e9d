//! Encrypting a row's content, and naming a row without showing what it is about.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use mcp_auth::Key;

const FORMAT: &str = "v1";

/// Seals content as `v1.<key id>.<base64 of the nonce, the ciphertext and the tag>`.
pub(crate) struct Cipher {
    key_id: String,
    content: RandomizedNonceKey,
    names: hmac::Key,
}

impl Cipher {
    pub(crate) fn new(key: &Key) -> Result<Self, Unspecified> {
        Ok(Self {
            key_id: hex::encode(&key.derive("database key id")[..8]),
            content: RandomizedNonceKey::new(&AES_256_GCM, &key.derive("database content"))?,
            names: hmac::Key::new(hmac::HMAC_SHA256, &key.derive("database row names")),
        })
    }

    pub(crate) fn key_id(&self) -> &str {
        &self.key_id
    }

    /// Keyed, so that a reader of the table cannot test a guess at `subject`.
    pub(crate) fn row_name(&self, subject: &[u8]) -> String {
        hex::encode(hmac::sign(&self.names, subject))
    }

    /// Text that opens only as the content of `row` in `table`.
    pub(crate) fn seal(
        &self,
        table: &str,
        row: &str,
        mut content: Vec<u8>,
    ) -> Result<String, Unspecified> {
        let binding = binding(table, row);
        let nonce = self
            .content
            .seal_in_place_append_tag(binding, &mut content)?;
        let body = BASE64_STANDARD_NO_PAD.encode([&nonce.as_ref()[..], &content].concat());
        Ok(format!("{FORMAT}.{}.{body}", self.key_id))
    }

    /// The content, or what is wrong with `sealed`.
    pub(crate) fn open(
        &self,
        table: &str,
        row: &str,
        sealed: &str,
    ) -> Result<Vec<u8>, &'static str> {
        match sealed.splitn(3, '.').collect::<Vec<_>>()[..] {
            [FORMAT, key_id, body] if key_id == self.key_id => self
                .decrypt(binding(table, row), body)
                .ok_or("was altered, or belongs to another row"),
            [FORMAT, _, _] => Err("is sealed with another key"),
            _ => Err("is in an unknown format"),
        }
    }

    fn decrypt(&self, binding: Aad<String>, body: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD_NO_PAD.decode(body).ok()?;
        let (nonce, content) = bytes.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        let content = self.content.open_in_place(nonce, binding, content).ok()?;
        Some(content.to_vec())
    }
}

fn binding(table: &str, row: &str) -> Aad<String> {
    Aad::from(format!("{FORMAT}\0{table}\0{row}"))
}
