//! The gateway for synchronous code.
//!
//! ```
//! use mcp_gateway::{Origin, blocking, json};
//!
//! # let data_dir = tempfile::tempdir()?;
//! # let config = data_dir.path().join("mcp_config.json");
//! # std::fs::write(&config, r#"{"mcpServers": {}}"#)?;
//! let (gateway, me) = (blocking::Gateway::open(config, data_dir.path())?, Origin::local());
//! assert!(gateway.tools(&me)?.tools.is_empty());
//! let error = gateway.call_tool(&me, "wiki_search", json!({"query": "tea"})).unwrap_err();
//! assert_eq!(error.message(), "Unknown tool: wiki_search");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::path::Path;
use std::sync::mpsc;

use mcp_config::Config;
use mcp_transport::wire::{Outcome, Request, RpcError};
use serde::Serialize;
use tokio::runtime::{Builder, Runtime};

use crate::gateway::requests::tool_call;
use crate::{ApplyError, OpenError, Options, Origin, ToolSet};

/// A [`crate::Gateway`] on threads of its own, so its connections live on between calls.
///
/// Any number of threads may call it at once, even one that drives another async runtime. Dropping
/// it waits until its child processes have ended.
#[derive(Debug)]
pub struct Gateway {
    gateway: crate::Gateway,
    /// Taken only on drop.
    runtime: Option<Runtime>,
}

/// Why a [`Gateway`] did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The system refused it threads or descriptors.
    #[error("cannot start the gateway's threads: {0}")]
    Runtime(std::io::Error),
    /// The config cannot be run with these options.
    #[error(transparent)]
    Config(#[from] ApplyError),
    /// The config file cannot be run.
    #[error(transparent)]
    Open(#[from] OpenError),
}

impl Gateway {
    /// Like [`crate::Gateway::open`].
    pub fn open(path: impl AsRef<Path>, data_dir: impl AsRef<Path>) -> Result<Self, StartError> {
        Self::on_threads(|| Ok(crate::Gateway::open(path, data_dir)?))
    }

    /// Starts every server of `config` in the background.
    pub fn start(config: Config, options: Options) -> Result<Self, StartError> {
        Self::on_threads(|| Ok(crate::Gateway::start(config, options)?))
    }

    fn on_threads(
        start: impl FnOnce() -> Result<crate::Gateway, StartError>,
    ) -> Result<Self, StartError> {
        let runtime = Builder::new_multi_thread().enable_all().build();
        let runtime = runtime.map_err(StartError::Runtime)?;
        let started = {
            let _inside = runtime.enter();
            start()
        };
        match started {
            Ok(gateway) => {
                let runtime = Some(runtime);
                Ok(Self { gateway, runtime })
            }
            Err(error) => {
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    /// Like [`crate::Gateway::handle`].
    pub fn handle(&self, origin: &Origin, request: Request) -> Outcome {
        let origin = origin.clone();
        let outcome = self.run(|gateway| async move { gateway.handle(&origin, request).await });
        outcome.ok_or_else(interrupted)?
    }

    /// Like [`crate::Gateway::tools`].
    pub fn tools(&self, origin: &Origin) -> Result<ToolSet, RpcError> {
        let origin = origin.clone();
        let tools = self.run(|gateway| async move { gateway.tools(&origin).await });
        tools.ok_or_else(interrupted)
    }

    /// Calls the tool that is listed as `name`. `arguments` must serialize to a JSON object.
    pub fn call_tool(&self, origin: &Origin, name: &str, arguments: impl Serialize) -> Outcome {
        self.handle(origin, tool_call(name, arguments)?)
    }

    /// Runs `work` with the async gateway, for whatever has no method here. `None` if it panicked.
    pub fn run<Work>(
        &self,
        work: impl FnOnce(crate::Gateway) -> Work + Send + 'static,
    ) -> Option<Work::Output>
    where
        Work: Future<Output: Send + 'static> + Send + 'static,
    {
        // `block_on` would panic on a thread that another runtime owns.
        let (done, output) = mpsc::sync_channel(1);
        let gateway = self.gateway.clone();
        let task = async move { drop(done.send(work(gateway).await)) };
        self.runtime.as_ref()?.spawn(task);
        output.recv().ok()
    }
}

fn interrupted() -> RpcError {
    RpcError::internal("The request was interrupted")
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.run(|gateway| async move { gateway.shutdown().await });
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
