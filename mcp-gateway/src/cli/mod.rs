//! The command line. Each subcommand assembles the library and prints.

mod call;
mod check;
mod login;
mod output;
pub(crate) mod process;
mod serve;
mod setup;
mod storage;
mod tasks;
mod tools;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use setup::Places;

/// One endpoint in front of any number of MCP servers.
#[derive(Parser)]
#[command(name = "mcp-gateway", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    places: Places,
}

#[derive(Subcommand)]
enum Command {
    /// Serve every configured server over HTTP, at /mcp
    Serve {
        /// An address, on loopback unless gateway.auth is set [default: gateway.listen, else 127.0.0.1:8765]
        #[arg(long, env = "MCP_GATEWAY_LISTEN", value_name = "HOST:PORT")]
        listen: Option<String>,
    },
    /// Serve every configured server on stdin and stdout
    Stdio,
    /// Validate the config; exit 1 on any error
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Also start each server and report its state
        #[arg(long)]
        connect: bool,
    },
    /// List the tools that a client would see
    Tools {
        /// Print the full definitions as a JSON array
        #[arg(long)]
        json: bool,
        /// Show the five best matches; `select:a,b`, `+word` and regular expressions work too
        query: Vec<String>,
    },
    /// Call one tool and print its result, waiting for a task to end; exit 1 if it fails
    Call {
        /// The name that `tools` shows
        tool: String,
        /// The arguments as a JSON object, or - to read them from stdin
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
    },
    /// List, show, cancel and answer the tasks in the database
    Tasks {
        #[command(subcommand)]
        action: tasks::Action,
    },
    /// Sign in to a server that has `auth: oauth`
    Login {
        /// The server's name in the config
        server: String,
        /// Only print the address to open
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's tokens
    Logout {
        /// The server's name in the config
        server: String,
    },
}

impl Arguments {
    /// A command that prints its own findings does not log them as well.
    pub(crate) fn default_log_filter(&self) -> &'static str {
        match self.command {
            Command::Serve { .. } | Command::Stdio => "info",
            Command::Tools { .. } | Command::Call { .. } | Command::Tasks { .. } => "warn",
            Command::Login { .. } | Command::Logout { .. } => "warn",
            Command::Check { .. } => "off",
        }
    }

    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let places = &self.places;
        let outcome = match self.command {
            Command::Serve { listen } => serve::over_http(places, listen).await,
            Command::Stdio => serve::over_stdio(places).await,
            Command::Check { json, connect } => check::run(places, json, connect).await,
            Command::Tools { json, query } => tools::run(places, json, &query.join(" ")).await,
            Command::Call { tool, arguments } => call::run(places, &tool, arguments).await,
            Command::Tasks { action } => tasks::run(places, action).await,
            Command::Login { server, no_browser } => {
                login::login(places, &server, no_browser).await
            }
            Command::Logout { server } => login::logout(places, &server).await,
        };
        places.close().await;
        outcome
    }
}
