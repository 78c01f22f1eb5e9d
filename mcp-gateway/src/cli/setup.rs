//! Finding the config, the data directory and the keys.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use mcp_auth::Key;
use mcp_config::{Config, Diagnostic, Environment};
use mcp_gateway::{ConfigFile, Gateway, Options};

use super::process::stop_signal;

pub(super) const HOW_TO_ADD_A_SERVER: &str = "no MCP server is configured; pass --config FILE, or put \
    {\"mcpServers\": {\"NAME\": {\"command\": \"...\"}}} in ./mcp_config.json";

#[derive(clap::Args)]
pub(super) struct Places {
    /// The file that lists the servers [env: MCP_GATEWAY_CONFIG] [default: extensions_config.json or
    /// mcp_config.json, here or in the parent directory]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where keys and workspaces are kept [default: the platform's data directory]
    #[arg(long, global = true, env = "MCP_GATEWAY_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A database URL; this version stores nothing in one, and refuses it
    #[arg(
        long,
        global = true,
        env = "MCP_GATEWAY_DATABASE",
        hide_env_values = true,
        value_name = "URL"
    )]
    database: Option<String>,
}

pub(super) struct Loaded {
    pub(super) config: Config,
    pub(super) file: Option<ConfigFile>,
    pub(super) path: Option<PathBuf>,
}

impl Places {
    pub(super) fn load(&self) -> Result<Loaded, Diagnostic> {
        let environment = Environment::current();
        let path = mcp_config::locate(self.config.as_deref(), &environment)?;
        let opened = path.clone().map(|path| ConfigFile::open(path, environment));
        let (file, config) = opened.transpose()?.unzip();
        let config = config.unwrap_or_default();
        Ok(Loaded { config, file, path })
    }

    pub(super) fn options(&self, loaded: &Loaded) -> anyhow::Result<Options> {
        if self.database.as_ref().is_some_and(|url| !url.is_empty()) {
            bail!(
                "this version stores nothing in a database; drop --database and MCP_GATEWAY_DATABASE"
            );
        }
        if loaded.config.entries.is_empty() {
            tracing::warn!("{HOW_TO_ADD_A_SERVER}");
        }
        let platform_dir = || Some(dirs::data_dir()?.join("mcp-gateway"));
        let data_dir = self.data_dir.clone().or_else(platform_dir);
        let mut options =
            Options::new(data_dir.context("there is no home directory; pass --data-dir")?)?;
        let path = loaded.path.as_ref().map(std::path::absolute).transpose()?;
        options.identity = path.map(|path| path.to_string_lossy().into_owned());
        Ok(options)
    }

    /// Runs `job` on a gateway of its own, whose children end with it even on an interrupt.
    pub(super) async fn with_gateway<T>(
        &self,
        loaded: Loaded,
        job: impl AsyncFnOnce(&Gateway) -> T,
    ) -> anyhow::Result<T> {
        let (options, stop) = (self.options(&loaded)?, stop_signal()?);
        let gateway = Gateway::start(loaded.config, options);
        let output = tokio::select! {
            output = job(&gateway) => Some(output),
            () = stop => None,
        };
        gateway.shutdown().await;
        output.context("interrupted")
    }
}

/// The key in the environment `variable`, or else the one in the data directory's `file`.
pub(super) fn key(variable: &str, data_dir: &Path, file: &str) -> anyhow::Result<Key> {
    if let Some(text) = std::env::var_os(variable) {
        return Key::new(&text.to_string_lossy()).with_context(|| variable.to_owned());
    }
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    (builder.recursive(true).create(data_dir)).with_context(|| {
        format!(
            "cannot make the data directory {}; pass --data-dir",
            data_dir.display()
        )
    })?;
    Ok(Key::from_file(&data_dir.join(file))?)
}
