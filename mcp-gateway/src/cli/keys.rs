//! The admin key and the secret key: from the environment, or else from the data directory.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use mcp_auth::{Key, KeyError};
use mcp_config::{Secret, private_file};

/// A key's variable and its file.
type Source = (&'static str, &'static str);

pub(super) const ADMIN_KEY: Source = ("MCP_GATEWAY_ADMIN_KEY", "admin.key");
pub(super) const SECRET_KEY: Source = ("MCP_GATEWAY_SECRET_KEY", "secret.key");
const SAVE_RETRY: Duration = Duration::from_secs(1);

/// The key, which is made if there is none. On a full disk a new one is saved once there is room.
pub(super) fn key(source: Source, data_dir: &Path) -> anyhow::Result<Key> {
    let error = match stored(source, data_dir) {
        Err(error) if is_disk_full(&error) => error,
        found => return found,
    };
    tracing::error!("{error:#}; a new key is used, and saved when there is room");
    let (key, path) = (Key::random()?, data_dir.join(source.1));
    let line = format!("{}\n", key.secret().expose());
    std::thread::spawn(move || {
        while private_file::create_unless_present(&path, line.as_bytes()).is_err() {
            std::thread::sleep(SAVE_RETRY);
        }
    });
    Ok(key)
}

/// The secret key, only if it will outlast this process.
pub(super) fn stored_secret_key(data_dir: &Path) -> anyhow::Result<Key> {
    stored(SECRET_KEY, data_dir)
}

/// The keys that exist, whether or not this command uses them.
pub(super) fn known(data_dir: &Path) -> Vec<Secret> {
    let texts = [ADMIN_KEY, SECRET_KEY].map(|(variable, file)| {
        [
            std::env::var(variable).ok(),
            std::fs::read_to_string(data_dir.join(file)).ok(),
        ]
    });
    texts
        .into_iter()
        .flatten()
        .flatten()
        .map(Into::into)
        .collect()
}

pub(super) fn make_data_dir(data_dir: &Path) -> anyhow::Result<()> {
    private_file::make_folder(data_dir).with_context(|| {
        format!(
            "cannot make the data directory {}; pass --data-dir",
            data_dir.display()
        )
    })
}

fn stored((variable, file): Source, data_dir: &Path) -> anyhow::Result<Key> {
    if let Some(text) = std::env::var_os(variable) {
        return Key::new(&text.to_string_lossy()).with_context(|| format!("cannot use {variable}"));
    }
    make_data_dir(data_dir)?;
    Ok(Key::from_file(&data_dir.join(file))?)
}

fn is_disk_full(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(KeyError::File { cause, .. }) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    let kinds = [
        ErrorKind::StorageFull,
        ErrorKind::QuotaExceeded,
        ErrorKind::FileTooLarge,
    ];
    cause.is_some_and(|cause| kinds.contains(&cause.kind()))
}
