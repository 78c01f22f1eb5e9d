//! `resources/read` for a file in a thread's tree.

use std::io::{self, Read};
use std::path::PathBuf;

use crate::wire::{Json, Object, Outcome, RpcError};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cap_fs_ext::{DirExt, OpenOptionsSyncExt};
use cap_std::fs::{File, OpenOptions};

use super::virtual_path::VirtualPath;
use super::{ThreadTree, USER_DATA};

impl ThreadTree {
    /// Reads the file that `uri` names. `None` if `uri` is not under `virtual_prefix`.
    pub async fn read(&self, uri: &str, virtual_prefix: &str, max_bytes: usize) -> Option<Outcome> {
        let path = VirtualPath::parse(uri, virtual_prefix)?;
        let (tree, uri) = (self.clone(), uri.to_owned());
        let reading = tokio::task::spawn_blocking(move || tree.contents(&uri, &path, max_bytes));
        let stopped = |_| Err(RpcError::internal("The gateway is stopping"));
        Some(reading.await.unwrap_or_else(stopped))
    }

    fn contents(&self, uri: &str, path: &VirtualPath, max_bytes: usize) -> Outcome {
        // Every way of failing to open reads the same, so nothing is learnt of what lies outside.
        let (file, size) = self.open(path).ok_or_else(|| {
            RpcError::new(RpcError::RESOURCE_NOT_FOUND, "Resource not found")
                .with_data(Object::new().with("uri", uri))
        })?;
        let too_large = || {
            RpcError::internal(format!(
                "The file does not fit in limits.max_message_bytes ({max_bytes} bytes)"
            ))
        };
        if size > max_bytes as u64 {
            return Err(too_large());
        }
        let unreadable = |error: io::Error| RpcError::internal(format!("Cannot read: {error}"));
        // The file may still be growing.
        let mut file = file.take((max_bytes as u64).saturating_add(1));
        let mut bytes = Vec::with_capacity(size as usize);
        file.read_to_end(&mut bytes).map_err(unreadable)?;

        let (member, content, usual_type) = match str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => ("text", Json::from(text), "text/plain"),
            _ => {
                let blob = Json::from(STANDARD.encode(&bytes).as_str());
                ("blob", blob, "application/octet-stream")
            }
        };
        let media_type = mime_guess::from_path(&path.relative).first_raw();
        let entry = Object::new()
            .with("uri", uri)
            .with("mimeType", media_type.unwrap_or(usual_type))
            .with(member, content);
        let result = Object::new().with("contents", Json::from_iter([entry]));
        let fits = result.size() <= max_bytes;
        fits.then_some(result).ok_or_else(too_large)
    }

    /// Each step starts from the handle of the last, so swapping in a symlink meanwhile gains
    /// nothing. The type is asked of the open file for the same reason.
    fn open(&self, path: &VirtualPath) -> Option<(File, u64)> {
        let relative = PathBuf::from_iter(path.names()?);
        let root = self.usage.open_root().ok()?;
        let thread = root.open_dir_nofollow(&*self.name).ok()?;
        let user_data = thread.open_dir_nofollow(USER_DATA).ok()?;
        let mut options = OpenOptions::new();
        // Opening a FIFO would otherwise wait for a writer.
        options.read(true).nonblock(true);
        let file = user_data.open_with(relative, &options).ok()?;
        let metadata = file.metadata().ok().filter(|it| it.is_file())?;
        Some((file, metadata.len()))
    }
}
