//! Many clients, well or badly behaved, and a count of what became of their requests.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout_at};

use crate::client::{Client, Endpoint};
use crate::protocol::{Call, CallOptions, Work};

/// How long the clients take to arrive, so that they do not overflow the queue of the listener.
const ARRIVAL: Duration = Duration::from_secs(1);
const SMALL_WINDOW: u32 = 4096;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    endpoint: Endpoint,
    #[command(flatten)]
    call: CallOptions,
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    clients: u32,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    #[arg(long, default_value = "call")]
    manner: Manner,
    /// The least time from the start of one of a client's calls to the start of its next.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    interval_ms: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Manner {
    /// Calls again and again, and takes no notice of `Retry-After`.
    Call,
    /// The same, with a new connection for each call.
    Reconnect,
    /// Connects and says nothing.
    Silent,
    /// Sends its headers a byte at a time, and too slowly to finish.
    Trickle,
    /// Sends all but the last byte of a call.
    Unfinished,
    /// Sends a call and never reads.
    Deaf,
}

#[derive(Default, Serialize)]
pub(crate) struct Tally {
    served: u64,
    /// Answered with 429 or 503, and `Retry-After`.
    shed: u64,
    /// Answered in any other way, or cut off in the middle of a well-made call.
    failed: u64,
    first_failure: Option<String>,
    /// Badly behaved clients whose connection the other side closed.
    dropped: u64,
    /// The longest that a call took, or had taken when the time ran out.
    slowest_seconds: f64,
}

impl Tally {
    fn add(mut self, other: Self) -> Self {
        self.served += other.served;
        self.shed += other.shed;
        self.failed += other.failed;
        self.dropped += other.dropped;
        self.first_failure = self.first_failure.or(other.first_failure);
        self.slowest_seconds = self.slowest_seconds.max(other.slowest_seconds);
        self
    }
}

struct Crowd {
    options: Options,
    work: Work,
    ends: Instant,
}

pub(crate) async fn run(options: Options) -> anyhow::Result<Tally> {
    let crowd = Arc::new(Crowd {
        work: Work::Call(Call::new(&options.call)),
        ends: Instant::now() + Duration::from_secs(options.seconds),
        options,
    });
    let clients = (1..=crowd.options.clients).map(|number| {
        let task = tokio::spawn(crowd.clone().member(number));
        async { task.await? }
    });
    let tallies = try_join_all(clients).await?;
    Ok(tallies.into_iter().fold(Tally::default(), Tally::add))
}

impl Crowd {
    async fn member(self: Arc<Self>, number: u32) -> anyhow::Result<Tally> {
        sleep(ARRIVAL * (number - 1) / self.options.clients).await;
        let first_id = u64::from(number) << 32;
        if matches!(self.options.manner, Manner::Call | Manner::Reconnect) {
            return Ok(self.keep_calling(first_id).await);
        }
        let is_dropped = timeout_at(self.ends, self.misbehave(first_id)).await;
        let dropped = u64::from(is_dropped.ok().transpose()?.is_some());
        Ok(Tally {
            dropped,
            ..Tally::default()
        })
    }

    async fn keep_calling(&self, first_id: u64) -> Tally {
        let (mut tally, mut connection) = (Tally::default(), None);
        let mut pace = interval(Duration::from_millis(self.options.interval_ms));
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for id in first_id.. {
            pace.tick().await;
            let started = Instant::now();
            if started >= self.ends {
                break;
            }
            let reply = timeout_at(self.ends, self.call(&mut connection, id)).await;
            tally.slowest_seconds = tally.slowest_seconds.max(started.elapsed().as_secs_f64());
            let Ok(reply) = reply else { break };
            match reply.and_then(|reply| self.is_served(id, &reply)) {
                Ok(true) => tally.served += 1,
                Ok(false) => tally.shed += 1,
                Err(error) => {
                    tally.failed += 1;
                    tally.first_failure.get_or_insert(format!("{error:#}"));
                }
            }
        }
        tally
    }

    async fn call(&self, kept: &mut Option<Client>, id: u64) -> anyhow::Result<Response<Bytes>> {
        let endpoint = &self.options.endpoint;
        let mut client = match kept.take().filter(Client::is_open) {
            Some(client) => client,
            None => {
                let mut client = Client::connect(endpoint).await?;
                client.greet(&self.work).await?;
                client
            }
        };
        let reply = client.post(self.work.request(endpoint.era, id)).await?;
        *kept = (self.options.manner == Manner::Call).then_some(client);
        Ok(reply)
    }

    /// `false` for a proper refusal.
    fn is_served(&self, id: u64, reply: &Response<Bytes>) -> anyhow::Result<bool> {
        match reply.status() {
            StatusCode::OK => self.work.check(id, reply.body()).map(|()| true),
            status @ (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
                let says_when = reply.headers().contains_key(RETRY_AFTER);
                ensure!(says_when, "HTTP {status} without Retry-After");
                Ok(false)
            }
            status => bail!("HTTP {status}"),
        }
    }

    /// Returns when the other side has closed the connection.
    async fn misbehave(&self, id: u64) -> anyhow::Result<()> {
        let socket = TcpSocket::new_v4()?;
        // Otherwise the kernel would take megabytes of the reply off the other side's hands.
        socket.set_recv_buffer_size(SMALL_WINDOW)?;
        let mut stream = socket.connect(self.options.endpoint.address()?).await?;
        let request = self.on_the_wire(id)?;
        let sent = match self.options.manner {
            Manner::Trickle => trickle(&mut stream, &request).await,
            Manner::Unfinished => stream.write_all(&request[..request.len() - 1]).await,
            Manner::Deaf => stream.write_all(&request).await,
            _ => Ok(()),
        };
        drop(request);
        if self.options.manner == Manner::Deaf {
            // It cannot see a close without reading, so it stays to the end.
            sleep_until(self.ends + ARRIVAL).await;
        } else if sent.is_ok() {
            let _ = stream.read_to_end(&mut Vec::new()).await;
        }
        Ok(())
    }

    fn on_the_wire(&self, id: u64) -> anyhow::Result<Vec<u8>> {
        let endpoint = &self.options.endpoint;
        let body = self.work.request(endpoint.era, id);
        let mut text = format!("POST {} HTTP/1.1\r\n", endpoint.url.path());
        for (name, value) in &endpoint.headers(&self.work)? {
            text += &format!("{name}: {}\r\n", value.to_str()?);
        }
        Ok(format!("{text}content-length: {}\r\n\r\n{body}", body.len()).into())
    }
}

async fn trickle(stream: &mut TcpStream, request: &[u8]) -> std::io::Result<()> {
    for byte in request {
        stream.write_all(&[*byte]).await?;
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
