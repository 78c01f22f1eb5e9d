//! The gateway for synchronous code.
//!
//! ```
//! use mcp_auth::Caller;
//! use mcp_config::Config;
//! use mcp_gateway::{Options, Origin, blocking};
//! use mcp_transport::Client;
//! use mcp_transport::wire::{Object, Version};
//!
//! let data_dir = tempfile::tempdir()?;
//! let gateway = blocking::Gateway::start(Config::default(), Options::new(data_dir.path())?)?;
//! let origin = Origin::new(Caller::local(), Client::new(Version::LEGACY));
//! let error = gateway.call_tool(&origin, "wiki_search", Object::new()).unwrap_err();
//! assert_eq!(error.message(), "Unknown tool: wiki_search");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::sync::mpsc;

use mcp_config::Config;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Object, Outcome, Request, RpcError};
use tokio::runtime::{Builder, Runtime};

use crate::{ApplyError, Options, Origin};

/// A [`crate::Gateway`] on threads of its own, so its connections live on between calls.
///
/// Any number of threads may call it at once, even one that drives another async runtime. Dropping
/// it waits until its child processes have ended.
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
}

impl Gateway {
    /// Starts every server of `config` in the background.
    pub fn start(config: Config, options: Options) -> Result<Self, StartError> {
        let runtime = Builder::new_multi_thread().enable_all().build();
        let runtime = runtime.map_err(StartError::Runtime)?;
        let started = {
            let _inside = runtime.enter();
            crate::Gateway::start(config, options)
        };
        match started {
            Ok(gateway) => {
                let runtime = Some(runtime);
                Ok(Self { gateway, runtime })
            }
            Err(error) => {
                runtime.shutdown_background();
                Err(error.into())
            }
        }
    }

    /// Like [`crate::Gateway::handle`].
    pub fn handle(&self, origin: &Origin, request: Request) -> Outcome {
        let origin = origin.clone();
        let outcome = self.run(|gateway| async move { gateway.handle(&origin, request).await });
        outcome.unwrap_or_else(|| Err(RpcError::internal("The request was interrupted")))
    }

    /// Calls the tool that is listed as `name`.
    pub fn call_tool(&self, origin: &Origin, name: &str, arguments: Object) -> Outcome {
        let params = Object::new().with("name", name);
        let call = Request::new(method::CALL_TOOL, params.with("arguments", arguments));
        self.handle(origin, call)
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

impl Drop for Gateway {
    fn drop(&mut self) {
        self.run(|gateway| async move { gateway.shutdown().await });
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
