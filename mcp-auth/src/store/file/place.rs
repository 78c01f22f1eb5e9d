//! Which files hold a record, and the order in which they change.

use std::path::{Path, PathBuf};

use mcp_config::Secret;

use super::disk;
use super::format::{self, Binding, TokenFile};
use crate::{StoreError, TokenKey, TokenRecord};

/// Holds the records that are none of Hermes's business, each under its key's digest.
const SUB_FOLDER: &str = "accounts";
const MAX_STEM_CHARACTERS: usize = 128;

const TOKENS: &str = "json";
const CLIENT: &str = "client.json";
const METADATA: &str = "meta.json";
const BINDING: &str = "gateway.json";

/// The four files of one record.
pub(super) struct Place {
    /// Their path, without the extension.
    stem: PathBuf,
    digest: String,
}

/// All keys that could claim the same files share one lock.
pub(super) fn lock_path(directory: &Path, key: &TokenKey) -> PathBuf {
    match key.account {
        None => Place::shared(directory, key).file("lock"),
        Some(_) => Place::apart(directory, key).file("lock"),
    }
}

impl Place {
    /// Hermes's files for the gateway's own account, unless another URL or name has claimed them.
    pub(super) fn of(directory: &Path, key: &TokenKey) -> Result<Self, StoreError> {
        let apart = Self::apart(directory, key);
        if key.account.is_some() || apart.binding()?.is_some() {
            return Ok(apart);
        }
        let shared = Self::shared(directory, key);
        let is_claimed = shared.is_anothers(shared.binding()?.as_ref());
        Ok(if is_claimed { apart } else { shared })
    }

    fn shared(directory: &Path, key: &TokenKey) -> Self {
        Self {
            stem: directory.join(hermes_stem(&key.server)),
            digest: hex::encode(key.digest()),
        }
    }

    fn apart(directory: &Path, key: &TokenKey) -> Self {
        let digest = hex::encode(key.digest());
        Self {
            stem: directory.join(SUB_FOLDER).join(&digest),
            digest,
        }
    }

    pub(super) fn read(&self) -> Result<Option<TokenRecord>, StoreError> {
        let before = self.binding()?;
        let path = self.file(TOKENS);
        let tokens = match disk::read(&path)? {
            Some((text, written)) => {
                Some(format::parse::<TokenFile>(&path, &text)?.into_tokens(written))
            }
            None => None,
        };
        let mut record = TokenRecord {
            tokens,
            client: self.text(CLIENT)?.map(Secret::from),
            issuer_metadata: self.text(METADATA)?,
            origin: None,
        };
        // Reading takes no lock, so the files may have changed hands meanwhile.
        let binding = self.binding()?;
        if binding != before || self.is_anothers(binding.as_ref()) {
            return Ok(None);
        }
        let exists = binding.is_some() || record != TokenRecord::default();
        record.origin = binding.and_then(|binding| binding.origin);
        Ok(exists.then_some(record))
    }

    /// The binding goes first and the tokens last, so that no crash leaves a token unbound, or
    /// under settings that it was not obtained with.
    pub(super) fn write(&self, record: &TokenRecord) -> Result<(), StoreError> {
        let binding = Binding {
            bound_to: self.digest.clone(),
            origin: record.origin.clone(),
        };
        let previous = self.binding()?;
        if previous.as_ref() != Some(&binding) {
            if previous.is_some() {
                self.put(TOKENS, None)?;
            }
            self.put(BINDING, Some(&format::print(&binding)?))?;
        }
        for (extension, text) in [
            (CLIENT, record.client.as_ref().map(Secret::expose)),
            (METADATA, record.issuer_metadata.as_deref()),
        ] {
            if !matches!(self.text(extension), Ok(found) if found.as_deref() == text) {
                self.put(extension, text)?;
            }
        }
        let tokens = record.tokens.as_ref().map(TokenFile::of);
        let text = tokens.as_ref().map(format::print).transpose()?;
        self.put(TOKENS, text.as_deref())
    }

    pub(super) fn remove(&self) -> Result<(), StoreError> {
        [TOKENS, CLIENT, METADATA, BINDING]
            .into_iter()
            .try_for_each(|extension| self.put(extension, None))
    }

    fn is_anothers(&self, binding: Option<&Binding>) -> bool {
        binding.is_some_and(|binding| binding.bound_to != self.digest)
    }

    fn binding(&self) -> Result<Option<Binding>, StoreError> {
        let parse = |text: String| format::parse(&self.file(BINDING), &text);
        self.text(BINDING)?.map(parse).transpose()
    }

    fn text(&self, extension: &str) -> Result<Option<String>, StoreError> {
        Ok(disk::read(&self.file(extension))?.map(|(text, _)| text))
    }

    fn put(&self, extension: &str, text: Option<&str>) -> Result<(), StoreError> {
        disk::put(&self.file(extension), text)
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.stem.with_extension(extension)
    }
}

/// Hermes's file name for a server. It has no dot and no separator, so it stays in its directory.
fn hermes_stem(server: &str) -> String {
    let plain = server.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    match plain.trim_matches('_') {
        "" => "default".to_owned(),
        stem => stem.chars().take(MAX_STEM_CHARACTERS).collect(),
    }
}
