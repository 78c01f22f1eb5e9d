//! The clients. All use the same request ids and progress tokens, and each checks all that it gets.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use testkit::{Client, Era, Gateway, Message, Profile, Request};
use tokio::time::{Instant, sleep_until, timeout};

use crate::fleet::Fleet;
use crate::ledger::{Answer, Ledger};

pub(crate) const CLIENTS: usize = 64;
pub(crate) const USERS: usize = 4;
pub(crate) const THREADS: usize = 4;
/// A short run is spread over this long, so that every kind of fault meets calls.
const SHORTEST_RUN: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct Caller {
    index: usize,
    client: Client,
    /// Who it is under each kind of isolation.
    identity: Value,
    fleet: Arc<Fleet>,
    ledger: Arc<Ledger>,
}

impl Caller {
    pub(crate) async fn connect(
        index: usize,
        gateway: &Gateway,
        fleet: Arc<Fleet>,
        ledger: Arc<Ledger>,
    ) -> Self {
        let era = Era::ALL[index / (USERS * THREADS) % 2];
        // `local` without a thread shares the connection that the gateway supervises.
        let user = ["local", "ada", "bob", "eve"][index % USERS];
        let thread = [None, Some("one"), Some("two"), Some("three")][index / USERS % THREADS];
        let mut profile = Profile::from(era).header("x-mcp-user", user);
        if let Some(thread) = thread {
            profile = profile.header("x-mcp-thread", thread);
        }
        let session = (era == Era::Legacy).then_some(index);
        let identity =
            json!({"user": user, "thread": [user, thread], "session": [user, thread, session]});
        Self {
            index,
            client: gateway.connect(profile).await,
            identity,
            fleet,
            ledger,
        }
    }

    /// Makes its share of the calls numbered below `calls`, one after another.
    pub(crate) async fn make_calls(self, mut random: Rng, calls: usize) {
        let servers = self.fleet.servers.iter().enumerate();
        let lots = servers.flat_map(|(index, server)| std::iter::repeat_n(index, server.weight));
        let (lots, start): (Vec<usize>, _) = (lots.collect(), Instant::now());
        for number in (self.index..calls).step_by(CLIENTS) {
            sleep_until(start + SHORTEST_RUN.mul_f64(number as f64 / calls as f64)).await;
            let arguments = json!({
                "call": number,
                "caller": self.identity,
                "steps": if random.u8(..4) == 0 { random.u8(1..=3) } else { 0 },
                "milliseconds": if random.u8(..8) == 0 { random.u8(..60) } else { 0 },
                "end": match random.u16(..2000) {
                    0..2 => "crash",
                    2..4 => "silence",
                    4..24 => "error",
                    24..44 => "tool-error",
                    _ => "result",
                },
            });
            let server = lots[random.usize(..lots.len())];
            if let Some(answer) = self.call(server, &arguments).await {
                self.ledger
                    .books()
                    .answers
                    .insert(number as u64, (server, answer));
            }
        }
    }

    /// Whether a plain call to `server` works. `number` must be new.
    pub(crate) async fn is_served_by(&self, server: usize, number: usize) -> bool {
        let arguments = json!({"call": number, "caller": self.identity, "steps": 0});
        self.call(server, &arguments).await == Some(Answer::Served)
    }

    /// Reads the stream that belongs to no call, on which only list changes may come. Never returns.
    pub(crate) async fn listen(self) {
        let mut stream = self.client.listen(&[]).await;
        loop {
            // Silence is fine here, but the test kit would give up on it.
            let problem = match timeout(Duration::from_secs(5), stream.next_or_end()).await {
                Ok(Some(message)) if !message.method().ends_with("list_changed") => message.raw,
                Ok(None) => panic!("the stream of client {} was closed", self.index),
                _ => continue,
            };
            let problem = format!("the stream of client {} got {problem}", self.index);
            self.ledger.books().misdelivered.push(problem);
        }
    }

    async fn call(&self, server: usize, arguments: &Value) -> Option<Answer> {
        let server = self.fleet.servers[server].mock.name();
        let number = arguments["call"].as_u64().unwrap_or_default();
        let id = number / CLIENTS as u64;
        let request = Request::call(&format!("{server}_work"), arguments.clone());
        let mut exchange = self.client.begin(request.id(id).progress(id));
        // To the end of the response, where a second answer would be.
        let mut messages = Vec::new();
        while let Some(message) = exchange.next_or_end().await {
            messages.push(message);
        }

        let mut books = self.ledger.books();
        let evidence = || format!("call {number} to {server} got {messages:?}");
        let is_response = |message: &Message| message.method().is_empty();
        let Some((response, progress)) = messages
            .split_last()
            .filter(|(last, before)| is_response(last) && !before.iter().any(is_response))
        else {
            books.misanswered.push(evidence());
            return None;
        };
        let is_own_progress = progress.iter().zip(1..).all(|(message, step)| {
            let own = json!({"progressToken": id, "progress": step, "message": number.to_string()});
            message.method() == "notifications/progress" && message["params"] == own
        });
        let receipt = receipt(response);
        let own_receipt = json!({"server": server, "arguments": arguments});
        if response["id"] != id || !is_own_progress || receipt.is_some_and(|it| *it != own_receipt)
        {
            books.misdelivered.push(evidence());
        }
        books.progress_notifications += progress.len();

        let answer = match receipt {
            Some(_) => (arguments["steps"] == progress.len()).then_some(Answer::Served),
            None => refusal(response, server),
        };
        if answer.is_none() {
            books.misanswered.push(evidence());
        }
        answer
    }
}

/// What the server put in its result or error.
fn receipt(response: &Message) -> Option<&Value> {
    let error = Some(&response["error"]).filter(|error| error["code"] == -32050);
    error
        .map(|error| &error["data"])
        .or(response["result"].get("structuredContent"))
}

/// The gateway's own answer in place of the server's.
fn refusal(response: &Message, server: &str) -> Option<Answer> {
    let (error, result) = (&response["error"], &response["result"]);
    let (data, text) = (&error["data"], result["content"][0]["text"].as_str());
    match (error["code"].as_i64(), data["outcome"].as_str()) {
        (Some(-32603), _) if data["server"] != server => None,
        (Some(-32603), Some("not_sent")) => Some(Answer::NotSent),
        (Some(-32603), Some("unknown")) if data["retryable"] == false => {
            Some(Answer::OutcomeUnknown)
        }
        (Some(-32602), _) => Some(Answer::NoSuchTool),
        (None, _) if result["isError"] == true && text?.contains("was not sent") => {
            Some(Answer::BreakerOpen)
        }
        _ => None,
    }
}
