//! Encrypting a row's content, and naming a row without showing what it is about.

use std::sync::OnceLock;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use mcp_auth::Key;

const FORMAT: &str = "v1";
const KEY_TABLE: &str = "gateway_key";
const ROW_NAMES: &str = "row_names";

/// Seals content as `v1.<key id>.<base64 of the nonce, the ciphertext and the tag>`.
pub(crate) struct Cipher {
    key_id: String,
    content: RandomizedNonceKey,
    /// The key for row names: derived from the secret key, unless the database keeps an earlier one.
    derived_names: [u8; 32],
    kept_names: OnceLock<Vec<u8>>,
}

impl Cipher {
    pub(crate) fn new(key: &Key) -> Result<Self, Unspecified> {
        Ok(Self {
            key_id: hex::encode(&key.derive("database key id")[..8]),
            content: RandomizedNonceKey::new(&AES_256_GCM, &key.derive("database content"))?,
            derived_names: key.derive("database row names"),
            kept_names: OnceLock::new(),
        })
    }

    pub(crate) fn key_id(&self) -> &str {
        &self.key_id
    }

    /// Keyed, so that a reader of the table cannot test a guess at `subject`.
    pub(crate) fn row_name(&self, subject: &[u8]) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.names());
        hex::encode(hmac::sign(&key, subject))
    }

    fn names(&self) -> &[u8] {
        self.kept_names
            .get()
            .map_or(&self.derived_names, Vec::as_slice)
    }

    /// What lets this cipher name rows as `earlier` does.
    pub(crate) fn seal_row_names_of(&self, earlier: &Self) -> Result<String, Unspecified> {
        self.seal(KEY_TABLE, ROW_NAMES, earlier.names().to_vec())
    }

    /// Names rows by what [`Cipher::seal_row_names_of`] gave.
    pub(crate) fn use_row_names(&self, sealed: &str) -> Result<(), &'static str> {
        let names = self.open(KEY_TABLE, ROW_NAMES, sealed)?;
        self.kept_names.get_or_init(|| names);
        Ok(())
    }

    /// A condition that holds while the database is sealed with this key. Every write of ciphertext
    /// has it, so that a gateway which outlives a rotation stores nothing that others cannot open.
    pub(crate) fn is_current(&self) -> String {
        format!(
            "EXISTS (SELECT 1 FROM gateway_key WHERE key_id = '{}')",
            self.key_id
        )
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
