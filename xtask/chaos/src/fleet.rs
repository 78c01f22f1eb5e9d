//! The servers, and the one tool that they all have.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Call, Mock, Setup, Transport, Upstream};

use crate::ledger::Ledger;

/// Like `npx`, it stays as the server's parent. It also ignores SIGTERM, and leaves a grandchild
/// that holds the pipes.
const WRAPPER: &str = "trap '' TERM\nsleep 86400 &\n\"$@\"\ntrue\n";

pub(crate) struct Server {
    pub(crate) mock: Mock,
    pub(crate) entry: Value,
    pub(crate) is_child: bool,
    pub(crate) is_wrapped: bool,
    /// Its share of the calls.
    pub(crate) weight: usize,
}

pub(crate) struct Fleet {
    pub(crate) servers: Vec<Server>,
    /// The config with every server in it.
    pub(crate) setup: Setup,
}

impl Fleet {
    pub(crate) fn start(setup: Setup, ledger: &Arc<Ledger>) -> anyhow::Result<Self> {
        let wrapper = setup.directory().join("wrapper.sh");
        std::fs::write(&wrapper, WRAPPER)?;
        let kinds = [
            ("legacy-stdio", Upstream::LEGACY_STDIO, "thread"),
            ("modern-stdio", Upstream::MODERN_STDIO, "shared"),
            ("legacy-wrapped", Upstream::LEGACY_STDIO, "user"),
            ("modern-wrapped", Upstream::MODERN_STDIO, "thread"),
            ("legacy-http", Upstream::LEGACY_HTTP, "shared"),
            ("legacy-stream", Upstream::LEGACY_STREAM, "thread"),
            ("legacy-sse", Upstream::LEGACY_SSE, "user"),
            ("modern-http", Upstream::MODERN_HTTP, "thread"),
            ("modern-stream", Upstream::MODERN_STREAM, "shared"),
            ("scarce", Upstream::LEGACY_STDIO, "session"),
        ];
        let servers = Vec::from(kinds.map(|(name, upstream, isolation)| {
            let mut server = Server::start(name, upstream, isolation, ledger.clone());
            if server.is_wrapped {
                let port = server.entry["args"][0].take();
                server.entry["command"] = "sh".into();
                server.entry["args"] = json!([wrapper, Mock::PROGRAM, port]);
            }
            // Most calls to this one evict a process and start another.
            if name == "scarce" {
                server.weight = 1;
                server.entry["lazy"] = true.into();
                server.entry["max_processes"] = 6.into();
                server.entry["max_lifetime_seconds"] = 2.into();
            }
            server
        }));
        let setup = setup.limits(json!({"breaker_cooldown_seconds": 0.5, "queue_wait_seconds": 1}));
        let add = |setup: Setup, it: &Server| setup.entry(it.mock.name(), it.entry.clone());
        let setup = servers.iter().fold(setup, add);
        Ok(Self { servers, setup })
    }

    /// Any one of the servers that `suits`.
    pub(crate) fn pick(&self, random: &mut fastrand::Rng, suits: fn(&Server) -> bool) -> &Server {
        let suitable: Vec<&Server> = self.servers.iter().filter(|it| suits(it)).collect();
        suitable[random.usize(..suitable.len())]
    }
}

impl Server {
    fn start(
        name: &'static str,
        upstream: Upstream,
        isolation: &'static str,
        ledger: Arc<Ledger>,
    ) -> Self {
        let mock = Mock::start(name, upstream);
        mock.script().keeps_record = false;
        mock.script().set_tools(&[]).tool("work", move |call| {
            ledger.record_run(&call, isolation);
            work(name, call)
        });
        let mut entry = mock.entry();
        entry["isolation"] = isolation.into();
        entry["tool_call_timeout"] = 1.into();
        entry["connect_timeout"] = 10.into();
        entry["keepalive_interval"] = 5.into();
        Self {
            mock,
            entry,
            is_child: upstream.transport == Transport::Stdio,
            is_wrapped: name.ends_with("wrapped"),
            weight: 20,
        }
    }
}

/// Does as the arguments say. Whatever it sends names the call, so a stray is recognised.
async fn work(server: &str, call: Call) {
    let number = |key: &str| call.arguments()[key].as_u64().unwrap_or_default();
    let name = number("call").to_string();
    for step in 1..=number("steps") {
        call.progress(step, &name);
    }
    if number("milliseconds") > 0 {
        tokio::time::sleep(Duration::from_millis(number("milliseconds"))).await;
    }
    let receipt = json!({"server": server, "arguments": call.arguments()});
    match call.arguments()["end"].as_str().unwrap_or_default() {
        "crash" => call.crash(9),
        "silence" => {}
        "error" => call.fail(json!({"code": -32050, "message": "refused", "data": receipt})),
        end => call.reply(json!({
            "content": [],
            "structuredContent": receipt,
            "isError": end == "tool-error",
        })),
    }
}
