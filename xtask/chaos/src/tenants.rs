//! One user takes all that they can of each shared thing, while another goes on calling and must
//! keep what they have. The limits are the defaults, but for the one on client sessions.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;
use testkit::{
    Client, Era, Gateway, HttpReply, Mock, Peer, Profile, Received, Request, Setup, Upstream, meta,
};
use tokio::time::{Instant, sleep};

const MAX_SESSIONS: usize = 1000;
const SLOWEST_CALL: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The gateway's binary.
    #[arg(long)]
    gateway: PathBuf,
    /// Only the scenes whose names have this text, in any case.
    #[arg(long)]
    only: Vec<String>,
    /// Lower the limits that take thousands of requests to reach.
    #[arg(long)]
    small: bool,
}

#[derive(Clone, Copy)]
enum Thing {
    IdleProcesses,
    BusyProcesses,
    UpstreamSessions,
    ClientSessions,
    Catalogs,
    Promotions,
    BackgroundCalls,
    Failures,
}

const SCENES: [(&str, Thing); 8] = [
    (
        "More threads than a server has processes",
        Thing::IdleProcesses,
    ),
    ("The same, all busy", Thing::BusyProcesses),
    (
        "More threads than a server has sessions",
        Thing::UpstreamSessions,
    ),
    ("More client sessions than are kept", Thing::ClientSessions),
    ("More credentials than there are catalogs", Thing::Catalogs),
    ("More searching threads than are kept", Thing::Promotions),
    (
        "More background calls than a server takes",
        Thing::BackgroundCalls,
    ),
    ("Calls that all get a 500", Thing::Failures),
];

struct Stage {
    gateway: Gateway,
    child: Mock,
    remote: Mock,
    personal: Mock,
    /// The limit on upstream sessions and on catalogs.
    room: usize,
}

/// What the other user has, as the servers see it.
struct Belongings {
    process: Arc<Peer>,
    upstream_session: Arc<Peer>,
    has_log_level: bool,
    personal_lists: usize,
    is_promoted: bool,
}

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let mut failed = 0;
    println!("\n| Scene | The crowd | The other user | Verdict |\n|---|---|---|---|");
    let is_wanted = |(name, _): &(&str, Thing)| {
        let is_in_name = |text: &String| name.to_lowercase().contains(&text.to_lowercase());
        options.only.is_empty() || options.only.iter().any(is_in_name)
    };
    for (name, thing) in SCENES.into_iter().filter(is_wanted) {
        let (cells, faults) = Stage::set(&options).await.play(thing).await;
        let verdict = if faults.is_empty() {
            "holds".into()
        } else {
            format!("**{}**", faults.join("; "))
        };
        println!("| {name} | {cells} | {verdict} |");
        failed += usize::from(!faults.is_empty());
    }
    anyhow::ensure!(failed == 0, "the gateway failed in {failed} of the scenes");
    Ok(())
}

fn profile(era: Era, user: &str) -> Profile {
    Profile::from(era).header("authorization", &format!("Bearer key-of-{user}-0123456789"))
}

fn call(tool: &str) -> Request {
    Request::call(tool, json!({}))
}

fn search() -> Request {
    Request::call("tool_search", json!({"query": "select:child_ask"}))
}

impl Stage {
    async fn set(options: &Options) -> Self {
        let child = Mock::start("child", Upstream::LEGACY_STDIO);
        let remote = Mock::start("remote", Upstream::LEGACY_HTTP);
        let personal = Mock::start("personal", Upstream::MODERN_HTTP);
        let fails = |it: &Received| it["params"]["arguments"]["fails"] == true;
        remote
            .script()
            .intercept(move |it| fails(it).then(|| HttpReply::new(500, "text/plain", "")));
        personal.script().tool("job", async |_never_answered| {});
        child.script().tool("stall", async |_never_answered| {});
        let keys = ["crowd", "other"]
            .map(|user| json!({"key": format!("key-of-{user}-0123456789"), "user": user}));
        let listed = ["*_echo", "*_hold", "*_job", "*_stall"];
        let mut setup = Setup::new(&options.gateway)
            .server(&child)
            .server(&remote)
            .server_with(&personal, json!({"forward_headers": ["X-Account"], "background_tools": ["job"], "max_concurrency": 16}))
            .settings(json!({"auth": {"keys": keys}, "tool_search": {"enabled": true, "always_listed": listed}}))
            .limits(json!({"max_sessions": MAX_SESSIONS}));
        let room = if options.small { 128 } else { 4096 };
        if options.small {
            setup = setup.limits(
                json!({"max_remote_sessions_per_server": room, "max_personal_catalogs": room}),
            );
        }
        let gateway = setup.serve().await;
        Self {
            gateway,
            child,
            remote,
            personal,
            room,
        }
    }

    /// The cells of the scene's row, and its faults.
    async fn play(&self, thing: Thing) -> (String, Vec<&'static str>) {
        let other = self
            .gateway
            .connect(profile(Era::Legacy, "other").header("x-account", "others"))
            .await;
        other
            .request("logging/setLevel", json!({"level": "error"}))
            .await
            .result();
        other.send(search()).await.result();
        let before = self.belongings_of(&other).await;

        // Its calls are another client's, so that its belongings are the longest idle of anyone's.
        let (is_over, visitor) = (
            Cell::new(false),
            self.gateway
                .client(profile(Era::Modern, "other").header("x-mcp-thread", "visit")),
        );
        let tool = match thing {
            Thing::IdleProcesses | Thing::BusyProcesses => "child_echo",
            Thing::UpstreamSessions | Thing::Failures => "remote_echo",
            _ => "personal_echo",
        };
        let visits = async {
            let (mut served, mut refused, mut slowest) = (0, 0, Duration::ZERO);
            for is_last in std::iter::repeat_with(|| is_over.get()) {
                sleep(Duration::from_millis(100)).await;
                let started = Instant::now();
                let reply = visitor.send(call(tool)).await;
                slowest = slowest.max(started.elapsed());
                *if reply["result"]["content"][0]["text"] == "echo" {
                    &mut served
                } else {
                    &mut refused
                } += 1;
                if is_last {
                    break;
                }
            }
            (served, refused, slowest)
        };
        let flood = async {
            let made = self.flood(thing).await;
            is_over.set(true);
            made
        };
        let ((requests, _busy), (served, refused, slowest)) = tokio::join!(flood, visits);

        let newcomer = self
            .gateway
            .client(profile(Era::Modern, "other").header("x-mcp-thread", "new"));
        let has_room = newcomer.send(call(tool)).await["result"]["content"][0]["text"] == "echo";
        let mut checks = vec![
            (refused == 0, "a call was refused"),
            (slowest <= SLOWEST_CALL, "a call was kept waiting"),
            (has_room, "a new thread was refused"),
        ];
        if has_room {
            let after = self.belongings_of(&other).await;
            checks.extend([
                (
                    Arc::ptr_eq(&before.process, &after.process),
                    "lost the process",
                ),
                (
                    Arc::ptr_eq(&before.upstream_session, &after.upstream_session),
                    "lost the upstream session",
                ),
                (after.has_log_level, "lost the client session"),
                (
                    after.personal_lists == before.personal_lists,
                    "lost the catalog",
                ),
                (after.is_promoted, "lost the promotion"),
            ]);
        }
        let faults = checks.into_iter().filter(|(holds, _)| !holds);
        let cells = format!(
            "{requests} requests | {served} served; slowest {} ms",
            slowest.as_millis()
        );
        (cells, faults.map(|(_, fault)| fault).collect())
    }

    /// How many requests it made, and those that are still in progress.
    async fn flood(&self, thing: Thing) -> (usize, Vec<testkit::Exchange>) {
        let with = |header, number: usize| {
            self.gateway
                .client(profile(Era::Modern, "crowd").header(header, &number.to_string()))
        };
        let in_thread = |number| with("x-mcp-thread", number);
        let count = match thing {
            Thing::IdleProcesses | Thing::BusyProcesses => 160,
            Thing::UpstreamSessions | Thing::Catalogs => self.room * 9 / 8,
            Thing::ClientSessions => MAX_SESSIONS * 2,
            Thing::Promotions => 10_100,
            Thing::BackgroundCalls | Thing::Failures => 100,
        };
        if let Thing::BusyProcesses = thing {
            let mut busy =
                Vec::from_iter((0..count).map(|it| in_thread(it).begin(call("child_stall"))));
            // The last is refused, or its response begins, once the others have all that they will get.
            busy[count - 1].status().await;
            return (count, busy);
        }
        let request = async |number| match thing {
            Thing::ClientSessions => {
                drop(self.gateway.connect(profile(Era::Legacy, "crowd")).await)
            }
            Thing::Catalogs => drop(with("x-account", number).send(call("personal_echo")).await),
            Thing::Promotions => drop(in_thread(number).send(search()).await),
            Thing::UpstreamSessions => drop(in_thread(number).send(call("remote_echo")).await),
            Thing::BackgroundCalls => drop(in_thread(0).send(call("personal_job")).await),
            Thing::Failures => drop(
                in_thread(0)
                    .call("remote_echo", json!({"fails": true}))
                    .await,
            ),
            _ => drop(in_thread(number).send(call("child_echo")).await),
        };
        stream::iter(0..count)
            .for_each_concurrent(AT_ONCE, request)
            .await;
        (count, Vec::new())
    }

    async fn belongings_of(&self, user: &Client) -> Belongings {
        let held_by = async |mock: &Mock| {
            let exchange = user.begin(call(&format!("{}_hold", mock.name())));
            let held = mock.next_call().await;
            held.reply_text("done");
            exchange.reply().await;
            held
        };
        let has_log_level =
            held_by(&self.personal).await.request.meta()[meta::LOG_LEVEL] == "error";
        let lists = self.personal.received("tools/list");
        Belongings {
            process: held_by(&self.child).await.peer,
            upstream_session: held_by(&self.remote).await.peer,
            has_log_level,
            personal_lists: lists
                .iter()
                .filter(|it| it.header("x-account") == Some("others"))
                .count(),
            is_promoted: user.names("tools").await.contains(&"child_ask".into()),
        }
    }
}
