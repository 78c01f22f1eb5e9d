//! One user overloads a gateway, in one way after another, while a second user goes on calling.

mod scenes;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use self::scenes::{Descriptors, SCENES, Scene};
use super::comparison::Only;
use super::memory::{MIB, peak_growth};
use super::rig::{PATIENCE, Rig, figure};
use crate::process::{self, Process, Server};
use crate::workspace::Workspace;

const CROWD_KEY: &str = "crowd-6d0b94e1c7a3452f8e17b05c39fa2d68";
const BYSTANDER_KEY: &str = "bystander-e4a71c05b93d4f268a50d7c1f36b892e";

const MAX_MESSAGE_BYTES: u32 = 8 << 20;
const MAX_BUFFERED_BYTES: u32 = 16 << 20;
const BYSTANDER_PATIENCE_SECONDS: f64 = 3.0;
/// Unoptimised, the scan of a few large results alone takes seconds.
const DEV_BYSTANDER_PATIENCE_SECONDS: f64 = 15.0;
const RECOVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    only: Only,
    /// Load this binary rather than build one.
    #[arg(long, value_name = "PATH")]
    gateway: Option<PathBuf>,
}

pub(super) fn run(workspace: &Workspace, options: &Options, is_dev: bool) -> anyhow::Result<()> {
    allow_many_connections()?;
    let rig = Rig::build(workspace, "overload", options.gateway.as_deref(), is_dev)?;
    let scenes: Vec<_> = SCENES
        .iter()
        .filter(|it| options.only.wants(it.name))
        .collect();

    println!("| Scene | The crowd | The other user | Growth | Verdict |\n|---|---|---|--:|---|");
    let mut failed = 0;
    for scene in scenes {
        let play = Play::new(&rig, scene, is_dev);
        let outcome = play.run().context(scene.name)?;
        let faults = play.faults(&outcome)?;
        println!(
            "| {} | {} | {} |",
            scene.name,
            outcome.cells()?,
            verdict(&faults)
        );
        failed += usize::from(!faults.is_empty());
    }
    let shares = shared_things(workspace, &rig, options, is_dev);
    ensure!(failed == 0, "the gateway failed in {failed} of the scenes");
    shares
}

/// The scenes that need mocks, which can tell whose process or session a call arrives in.
fn shared_things(
    workspace: &Workspace,
    rig: &Rig,
    options: &Options,
    is_dev: bool,
) -> anyhow::Result<()> {
    let [_, chaos] = workspace.build(["mcp-gateway", "chaos"])?;
    let mut command = Command::new(chaos);
    command.args(["tenants", "--gateway"]).arg(rig.binary());
    command.args(options.only.arguments());
    process::run(command.args(is_dev.then_some("--small")))
}

fn verdict(faults: &[String]) -> String {
    match faults {
        [] => "holds".into(),
        _ => format!("**{}**", faults.join("; ")),
    }
}

struct Play<'a> {
    rig: &'a Rig,
    scene: &'a Scene,
    clients: u32,
    seconds: u64,
    /// Whether it lasts long enough for the gateway to give up on the crowd.
    outlasts_patience: bool,
    bystander_patience_seconds: f64,
}

struct Outcome {
    crowd: Value,
    bystander: Value,
    growth: f64,
    recovery: anyhow::Result<Value>,
}

impl<'a> Play<'a> {
    fn new(rig: &'a Rig, scene: &'a Scene, is_dev: bool) -> Self {
        let [few, many] = scene.clients;
        let (clients, seconds, bystander_patience_seconds) = if is_dev {
            (few, 5, DEV_BYSTANDER_PATIENCE_SECONDS)
        } else {
            let seconds = scene.dropped_within_seconds.unwrap_or(10);
            (many, seconds, BYSTANDER_PATIENCE_SECONDS)
        };
        Self {
            rig,
            scene,
            clients,
            seconds,
            outlasts_patience: !is_dev && scene.dropped_within_seconds.is_some(),
            bystander_patience_seconds,
        }
    }

    fn run(&self) -> anyhow::Result<Outcome> {
        let (healthy, other) = (self.rig.http_upstream(&[])?, self.rig.http_upstream(&[])?);
        let gateway = self.gateway(&healthy, &other)?;
        let (growth, (crowd, bystander)) = peak_growth(&gateway, || {
            let calls = ["--manner", "reconnect", "--interval-ms", "100"];
            let bystander = self.start_crowd(&gateway, BYSTANDER_KEY, 4, &calls)?;
            let crowd = self.start_crowd(&gateway, CROWD_KEY, self.clients, self.scene.crowd)?;
            let limit = Duration::from_secs(self.seconds) + PATIENCE;
            Ok((crowd.json_output(limit)?, bystander.json_output(limit)?))
        })
        .with_context(|| format!("of the gateway, {}", gateway.process.evidence()))?;

        let deadline = Instant::now() + RECOVERY;
        let recovery = loop {
            let reply = self.rig.request(&gateway.url, &["--key", BYSTANDER_KEY]);
            if reply.is_ok() || Instant::now() > deadline {
                break reply;
            }
        };
        Ok(Outcome {
            crowd,
            bystander,
            growth,
            recovery,
        })
    }

    fn gateway(&self, healthy: &Server, other: &Server) -> anyhow::Result<Server> {
        let mut limits = json!({
            "max_message_bytes": MAX_MESSAGE_BYTES,
            "max_buffered_bytes": MAX_BUFFERED_BYTES,
            "queue_wait_seconds": 1,
        });
        if let Some(limit) = self.scene.tenth {
            limits[limit] = (self.clients / 10).into();
        }
        let keys = json!([
            { "key": CROWD_KEY, "user": "crowd" },
            { "key": BYSTANDER_KEY, "user": "bystander" },
        ]);
        let config = json!({
            "mcpServers": {
                "bench": { "url": healthy.url },
                "other": { "url": other.url },
                "child": self.rig.stdio_entry(),
            },
            "gateway": { "auth": { "keys": keys }, "limits": limits },
        });
        let low = format!("--nofile={0}:{0}", self.clients / 2);
        let mut wrapper = self.rig.on_proxy_core().to_vec();
        if self.scene.descriptors == Descriptors::FewFromTheStart {
            wrapper.extend(["prlimit", &low]);
        }
        let gateway = self.rig.gateway(&config)?.serve_under(&wrapper)?;
        let list = ["--key", BYSTANDER_KEY, "--list", "30"];
        self.rig.request(&gateway.url, &list)?;
        if self.scene.descriptors == Descriptors::TakenAway {
            let id = gateway.process.id().to_string();
            process::run(Command::new("prlimit").args(["--pid", &id, &low]))?;
        }
        Ok(gateway)
    }

    fn start_crowd(
        &self,
        gateway: &Server,
        key: &str,
        clients: u32,
        manner: &[&str],
    ) -> anyhow::Result<Process> {
        let (clients, seconds) = (clients.to_string(), self.seconds.to_string());
        let size = ["--key", key, "--clients", &clients, "--seconds", &seconds];
        let mut command = self.rig.loadgen(&["crowd", "--url", &gateway.url]);
        let log = self.rig.place("crowd")?.join("crowd");
        Process::spawn(command.args(size).args(manner), &log)
    }

    fn faults(&self, outcome: &Outcome) -> anyhow::Result<Vec<String>> {
        let (scene, clients) = (self.scene, f64::from(self.clients));
        let crowd = |name| figure(&outcome.crowd, name);
        let bystander = |name| figure(&outcome.bystander, name);
        let mut faults = Vec::new();
        let mut require = |holds: bool, fault: String| faults.extend((!holds).then_some(fault));

        // With no descriptor left nothing can be promised, except to come through it.
        if scene.descriptors != Descriptors::TakenAway {
            for (who, tally) in [("crowd", &outcome.crowd), ("user", &outcome.bystander)] {
                let fault = format!("the {who} got {}", tally["first_failure"]);
                require(figure(tally, "failed")? == 0.0, fault);
            }
            require(bystander("served")? > 0.0, "the user was not served".into());
            // Whose a connection is cannot be known until it has been accepted and has spoken.
            let is_by_chance = scene.descriptors == Descriptors::FewFromTheStart;
            let tolerated = if is_by_chance {
                bystander("served")?
            } else {
                0.0
            };
            require(
                bystander("shed")? <= tolerated,
                "the user was refused".into(),
            );
            let is_prompt = bystander("slowest_seconds")? <= self.bystander_patience_seconds;
            require(is_prompt, "the user was kept waiting".into());
        }
        if scene.tenth.is_some() {
            require(crowd("shed")? > 0.0, "nothing was shed".into());
        }
        if let Some(rate) = scene.least_served_per_client_second {
            let least = rate * clients * self.seconds as f64;
            require(
                crowd("served")? >= least,
                format!("under {least:.0} served"),
            );
        }
        if self.outlasts_patience {
            require(
                crowd("dropped")? == clients,
                "stalled clients were kept".into(),
            );
        }
        let most = 3.0 * f64::from(MAX_BUFFERED_BYTES) + clients * scene.kib_per_client * 1024.0;
        require(
            outcome.growth <= most,
            format!("grew by over {:.0} MiB", most / MIB),
        );
        if let Err(error) = &outcome.recovery {
            eprintln!("{error:#}");
            require(false, format!("no service {RECOVERY:?} later"));
        }
        Ok(faults)
    }
}

impl Outcome {
    fn cells(&self) -> anyhow::Result<String> {
        let counts = |tally: &Value| {
            let names = ["served", "shed", "failed", "dropped"].into_iter();
            let seen = names.filter(|name| tally[name] != 0);
            let counts: Vec<_> = seen.map(|name| format!("{} {name}", tally[name])).collect();
            counts.join(", ")
        };
        Ok(format!(
            "{} | {}; slowest {:.0} ms | {:.0} MiB",
            counts(&self.crowd),
            counts(&self.bystander),
            figure(&self.bystander, "slowest_seconds")? * 1e3,
            self.growth / MIB,
        ))
    }
}

/// The clients and upstreams inherit it.
fn allow_many_connections() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;
    }
    Ok(())
}
