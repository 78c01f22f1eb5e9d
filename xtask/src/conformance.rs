//! `cargo xtask conformance`: the official suite on both sides of the gateway.

mod client;
mod scenarios;
mod server;
mod verdict;

use std::path::PathBuf;

use anyhow::{bail, ensure};

use self::verdict::Tally;
use crate::runtimes::Node;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only one leg.
    #[arg(long)]
    leg: Option<Leg>,
    /// Leave the gateway out, to tell a fault of the fixture or the driver from one of the gateway.
    #[arg(long)]
    direct: bool,
    /// Run only the scenarios whose name has this text, such as `auth/` or `tasks-`.
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Test this binary rather than build one.
    #[arg(long, value_name = "PATH", conflicts_with = "direct")]
    gateway: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Leg {
    Server,
    Client,
}

/// A revision of the specification, and the name of its era in the gateway's config.
#[derive(Clone, Copy, PartialEq)]
struct Revision {
    date: &'static str,
    era: &'static str,
}

const LEGACY: Revision = Revision {
    date: "2025-11-25",
    era: "legacy",
};
const MODERN: Revision = Revision {
    date: "2026-07-28",
    era: "modern",
};

/// What both legs work with.
struct Rig<'a> {
    workspace: &'a Workspace,
    node: Node,
    gateway: Option<PathBuf>,
    peers: PathBuf,
}

impl Rig<'_> {
    /// Each revision with the one spoken on the gateway's other side: first alike, then bridged.
    fn pairs(&self) -> &'static [(Revision, Revision)] {
        let pairs = &[
            (LEGACY, LEGACY),
            (MODERN, MODERN),
            (LEGACY, MODERN),
            (MODERN, LEGACY),
        ];
        if self.gateway.is_some() {
            pairs
        } else {
            &pairs[..2]
        }
    }
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> anyhow::Result<()> {
    if let Some(need) = Node::missing(22) {
        bail!("the conformance suite needs {need}");
    }
    let [gateway, peers] = workspace.gateway_and_peers(options.gateway.as_deref())?;
    let node = Node::install(workspace)?;
    let rig = Rig {
        workspace,
        node,
        gateway: (!options.direct).then_some(gateway),
        peers,
    };

    let mut tally = Tally::default();
    let only = options.only.as_deref().unwrap_or_default();
    if options.leg != Some(Leg::Client) {
        server::run(&rig, only, &mut tally)?;
    }
    if options.leg != Some(Leg::Server) {
        client::run(&rig, only, &mut tally)?;
    }
    println!(
        "conformance: {} passed, {} failed",
        tally.passed, tally.failed
    );
    ensure!(tally.passed + tally.failed > 0, "no scenario was selected");
    let logs = workspace.cache("runs").join("conformance");
    ensure!(
        tally.failed == 0,
        "conformance failed; every check and log is under {}",
        logs.display()
    );
    Ok(())
}
