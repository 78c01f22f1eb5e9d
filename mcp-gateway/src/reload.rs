//! Following the config file.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcp_config::{Config, Diagnostic, Environment, Signature};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::Gateway;

/// A change is applied once it has been seen twice, so within two of these.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

/// A config file that a gateway can follow.
#[derive(Clone)]
pub struct ConfigFile(Arc<Shared>);

struct Shared {
    path: PathBuf,
    environment: Environment,
    /// The file as it was just before it was first loaded.
    first_signature: Option<Signature>,
    forced: Notify,
}

impl ConfigFile {
    /// Loads the file at `path`.
    pub fn open(path: PathBuf, environment: Environment) -> Result<(Self, Config), Diagnostic> {
        let first_signature = Signature::of(&path).ok();
        let config = Config::load(&path, &environment)?;
        let shared = Shared {
            path,
            environment,
            first_signature,
            forced: Notify::new(),
        };
        Ok((Self(Arc::new(shared)), config))
    }

    /// Applies every later version of the file to `gateway`, until that shuts down. A version that
    /// cannot be used leaves the last good one in place.
    pub fn follow(&self, gateway: &Gateway) {
        gateway.spawn(self.clone().poll(gateway.clone()));
    }

    /// Has the file loaded again now, even if it has not changed: a `.env` beside it may have.
    pub fn reload(&self) {
        self.0.forced.notify_one();
    }

    async fn poll(self, gateway: Gateway) {
        let mut applied = self.0.first_signature.clone();
        let mut seen = applied.clone();
        loop {
            let is_forced = timeout(POLL_INTERVAL, self.0.forced.notified())
                .await
                .is_ok();
            let signature = self.signature().await;
            // A file that is still being written can be valid and incomplete.
            let is_steady = std::mem::replace(&mut seen, signature.clone()) == signature;
            if !is_forced && (signature == applied || !is_steady) {
                continue;
            }
            let file = self.0.clone();
            let loaded = spawn_blocking(move || Config::load(&file.path, &file.environment)).await;
            // An edit overtook the load, which may have read either version or half of each.
            if self.signature().await != signature {
                continue;
            }
            if let Ok(loaded) = loaded {
                applied = signature;
                apply(&gateway, loaded);
            }
        }
    }

    async fn signature(&self) -> Option<Signature> {
        let file = self.0.clone();
        spawn_blocking(move || Signature::of(&file.path))
            .await
            .ok()?
            .ok()
    }
}

fn apply(gateway: &Gateway, loaded: Result<Config, Diagnostic>) {
    let before = gateway.config();
    let applied = loaded.map_err(|error| error.to_string());
    let applied =
        applied.and_then(|config| gateway.apply(config).map_err(|error| error.to_string()));
    match &applied {
        Ok(()) => tracing::info!("reloaded the config"),
        Err(error) => tracing::error!("keeping the last good config: {error}"),
    }
    *gateway.0.config_error.lock() = applied.err();
    let (before, after) = (&before.settings, &gateway.config().settings);
    if (&before.listen, &before.database) != (&after.listen, &after.database) {
        tracing::warn!("`gateway.listen` and `gateway.database` take effect at the next start");
    }
}
