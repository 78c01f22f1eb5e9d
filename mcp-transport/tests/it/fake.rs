//! Connections that exist only in memory, so that hours can pass in an instant.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcp_config::{Limits, Server, Stdio};
use mcp_transport::wire::{Json, Notification, Object, Outcome, Peer, Request, RpcError, Version};
use mcp_transport::{
    Call, Client, Connection, Connector, Error, ErrorKind, Partition, Pool, Subscription, Target,
    UpdateSink, Upstream,
};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// Everything that the pool has done, and how the next attempt to connect will go.
#[derive(Default)]
pub(crate) struct World {
    pub(crate) is_down: Mutex<bool>,
    /// Whether a server is modern too, and has subscriptions only in that era.
    pub(crate) has_both_eras: Mutex<bool>,
    pub(crate) refuses_legacy: Mutex<bool>,
    pub(crate) attempts: Mutex<Vec<Instant>>,
    pub(crate) connections: Mutex<Vec<Arc<Fake>>>,
}

pub(crate) struct Fake {
    number: u64,
    pub(crate) peer: Peer,
    has_subscriptions: bool,
    end: SetOnce<Error>,
    is_closed: Mutex<bool>,
    pub(crate) calls: Mutex<Vec<String>>,
    pub(crate) subscribed: Mutex<Vec<String>>,
}

impl World {
    pub(crate) fn pool(edit: impl FnOnce(&mut Limits)) -> (Arc<Self>, Arc<Pool>) {
        let (world, mut limits) = (Arc::<Self>::default(), Limits::default());
        edit(&mut limits);
        (world.clone(), Pool::with_connector(limits, world))
    }

    pub(crate) fn connection(&self, number: u64) -> Arc<Fake> {
        self.connections.lock()[number as usize].clone()
    }

    pub(crate) fn open(&self) -> Vec<u64> {
        let connections = self.connections.lock();
        let open = connections.iter().filter(|fake| !*fake.is_closed.lock());
        open.map(|fake| fake.number).collect()
    }
}

pub(crate) fn start(pool: &Arc<Pool>, name: &str, edit: impl FnOnce(&mut Server)) -> Arc<Upstream> {
    let mut server = Server::new(name, Stdio::new("unused", [""; 0]));
    edit(&mut server);
    Upstream::start(pool, Target::new(server))
}

/// Calls `method` as `user`, or on the home connection for "", and says which connection answered.
pub(crate) async fn call(upstream: &Arc<Upstream>, user: &str, method: &str) -> Result<u64, Error> {
    let (user, thread) = user.split_once('/').unwrap_or((user, ""));
    let (request, client) = (
        Request::new(method, Object::new()),
        Client::new(Version::LEGACY),
    );
    let call = Call::new(&request).for_client(&client);
    let outcome = upstream.call(&Partition::new(user, thread), call).await?;
    Ok(outcome.map_or(u64::MAX, |result| {
        result.get("number").unwrap().decode().unwrap()
    }))
}

#[async_trait]
impl Connector for World {
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, Error> {
        self.attempts.lock().push(Instant::now());
        sleep(SECOND / 100).await;
        if *self.is_down.lock() {
            return Err(Error::not_sent(ErrorKind::Unreachable, "refused"));
        }
        let has_both_eras = *self.has_both_eras.lock();
        let is_modern = has_both_eras && target.server().protocol.is_none();
        if !is_modern && *self.refuses_legacy.lock() {
            return Err(Error::not_sent(ErrorKind::Rejected, "404"));
        }
        let version = if is_modern {
            Version::MODERN
        } else {
            Version::LEGACY
        };
        let dates = Json::from_iter([Version::MODERN.as_str(), Version::LEGACY.as_str()]);
        let mut connections = self.connections.lock();
        let fake = Arc::new(Fake {
            number: connections.len() as u64,
            peer: Peer::new(version, &Object::new().with("supportedVersions", dates)),
            has_subscriptions: is_modern || !has_both_eras,
            end: SetOnce::new(),
            is_closed: Mutex::new(false),
            calls: Mutex::default(),
            subscribed: Mutex::default(),
        });
        connections.push(fake.clone());
        Ok(fake)
    }
}

impl Fake {
    pub(crate) fn crash(&self) {
        let _ = self.end.set(Error::not_sent(ErrorKind::Closed, "crashed"));
    }
}

#[async_trait]
impl Connection for Fake {
    fn peer(&self) -> &Peer {
        &self.peer
    }

    async fn call(&self, call: Call<'_>) -> Result<Outcome, Error> {
        let method = call.request.method();
        self.calls.lock().push(method.to_owned());
        let crashed = Error::maybe_sent(ErrorKind::Closed, "crashed");
        match method {
            "crash" => self.crash(),
            "timeout" => return Err(Error::maybe_sent(ErrorKind::Timeout, "slow")),
            "unauthorized" => return Err(Error::not_sent(ErrorKind::Unauthorized, "401")),
            "rpc-error" => return Ok(Err(RpcError::invalid_params("no"))),
            "lost-on-first" if self.number == 0 => {
                let place = self.calls.lock().len() as u32;
                sleep(SECOND * place).await;
                let _ = self.end.set(Error::not_sent(ErrorKind::SessionLost, "404"));
                return Err(self.ended().await);
            }
            _ => {}
        }
        let work = sleep(SECOND * method.parse().unwrap_or(0));
        tokio::select! {
            biased;
            _ = self.ended() => Err(crashed),
            () = work => Ok(Ok(Object::new().with("number", self.number))),
        }
    }

    fn notify(&self, _: Notification) {}

    async fn subscribe(
        &self,
        uri: &str,
        _: UpdateSink,
    ) -> Result<Result<Subscription, RpcError>, Error> {
        if !self.has_subscriptions {
            return Ok(Err(RpcError::method_not_found("resources/subscribe")));
        }
        self.subscribed.lock().push(uri.to_owned());
        Ok(Ok(Subscription::new().0))
    }

    fn end_reason(&self) -> Option<Error> {
        self.end.get().cloned()
    }

    async fn ended(&self) -> Error {
        self.end.wait().await.clone()
    }

    async fn close(&self) {
        self.crash();
        *self.is_closed.lock() = true;
    }
}
