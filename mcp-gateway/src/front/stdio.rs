//! The gateway as a stdio server: one client, of either era.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, ready};
use mcp_auth::Identity;
use mcp_transport::ClientId;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{
    Frame, Json, LineDecoder, Malformed, Message, Object, Outcome, Packet, Request, RpcError,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::inbound::HopMeta;
use super::legacy::{Session, greet};
use super::outbox::Outbox;
use super::parking::Listener;
use super::requester::Requester;
use super::running::Running;
use super::{Front, wire_limits};
use crate::failure::{Reply, outcome_of};
use crate::{Failure, Gateway};

const READ_BYTES: usize = 64 * 1024;
/// Reading pauses while the client leaves this much output unread.
const MAX_UNREAD_BYTES: usize = 64 * 1024 * 1024;
const LAST_WRITES: Duration = Duration::from_secs(2);

/// The gateway's face to one client at the other end of a pair of streams. That client is `local`.
#[derive(Debug)]
pub struct StdioFront<Input, Output> {
    input: Input,
    output: Output,
}

impl<Input: AsyncRead + Unpin, Output: AsyncWrite + Unpin> StdioFront<Input, Output> {
    /// A front that reads the client's lines from `input`, and writes its own to `output`.
    pub fn new(input: Input, output: Output) -> Self {
        Self { input, output }
    }

    /// Serves until the input ends or `stop` is ready. Requests in progress then get
    /// `limits.shutdown_grace` to finish, and background jobs `tasks.drain`. Then the gateway is shut
    /// down, for all of its clones.
    pub async fn serve(self, gateway: Gateway, stop: impl Future<Output = ()>) -> io::Result<()> {
        let mut client = StdioClient {
            front: Front::new(gateway.clone()),
            outbox: Arc::default(),
            client_id: ClientId::unique(),
            running: Running::default(),
            session: None,
            tasks: TaskTracker::new(),
        };
        let outbox = client.outbox.clone();
        let mut writing = pin!(write_all(&outbox, self.output));
        let serving = async {
            let read = tokio::select! {
                read = client.read_all(self.input) => read,
                () = stop => Ok(()),
            };
            client.finish().await;
            read
        };
        let result = tokio::select! {
            read = serving => read.and(timeout(LAST_WRITES, &mut writing).await.unwrap_or(Ok(()))),
            written = &mut writing => written,
        };
        gateway.shutdown().await;
        // A client that closes our output has left, which is no failure of ours.
        result.or_else(|error| {
            (error.kind() == io::ErrorKind::BrokenPipe)
                .then_some(())
                .ok_or(error)
        })
    }
}

struct StdioClient {
    front: Arc<Front>,
    outbox: Arc<Outbox>,
    client_id: ClientId,
    running: Running,
    session: Option<Arc<Session>>,
    tasks: TaskTracker,
}

type Answer = BoxFuture<'static, Option<Message>>;

impl StdioClient {
    async fn read_all(&mut self, mut input: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut decoder = LineDecoder::new(wire_limits(self.front.gateway.snapshot().limits()));
        let mut buffer = BytesMut::new();
        loop {
            self.outbox.drained_to(MAX_UNREAD_BYTES).await;
            if buffer.capacity() < READ_BYTES / 8 {
                buffer.reserve(READ_BYTES);
            }
            if input.read_buf(&mut buffer).await? == 0 {
                decoder.finish().inspect(|line| self.on_line(line));
                return Ok(());
            }
            let mut chunk = buffer.split().freeze();
            while let Some(line) = decoder.decode(&mut chunk) {
                self.on_line(&line);
            }
        }
    }

    fn on_line(&mut self, line: &Frame) {
        let outbox = self.outbox.clone();
        let messages = match line.parse() {
            Packet::Single(message) => {
                let answer = self.on_message(message);
                self.tasks
                    .spawn(answer.map(move |answer| answer.map(|a| outbox.push(a))));
                return;
            }
            Packet::Batch(messages) => messages,
        };
        if let Err(error) = super::legacy::allow_batch(self.session.as_deref()) {
            outbox.push(Message::Response(Json::NULL, Err(error)));
            return;
        }
        let answers = join_all(messages.into_iter().map(|message| self.on_message(message)));
        self.tasks.spawn(async move {
            outbox.push_batch(answers.await.into_iter().flatten().collect());
        });
    }

    /// Whatever a later line depends on happens before this returns.
    fn on_message(&mut self, message: Result<Message, Malformed>) -> Answer {
        let session = self.session.as_ref();
        match message {
            Ok(Message::Request(id, request)) => {
                return match self.on_request(&id, request) {
                    Ok(work) => {
                        let work = self.running.run(&id, work);
                        work.map(|reply| Some(Message::Response(id, outcome_of(reply?))))
                            .boxed()
                    }
                    Err(failure) => {
                        ready(Some(Message::Response(id, failure.into_outcome()))).boxed()
                    }
                };
            }
            Ok(Message::Notification(notification)) => match session {
                Some(session) => session.on_notification(local_requester(), notification),
                None if notification.method() == method::CANCELLED => {
                    self.running.cancel(&notification)
                }
                None => {}
            },
            Ok(Message::Response(id, outcome)) => self.on_response(&id, outcome),
            // A response is never answered, but the server that waits for it is told.
            Err(bad) if bad.is_response => self.on_response(&bad.id, Err(bad.error)),
            Err(bad) => return ready(Some(Message::Response(bad.id, Err(bad.error)))).boxed(),
        }
        ready(None).boxed()
    }

    fn on_response(&self, id: &Json, outcome: Outcome) {
        if let Some(session) = &self.session {
            session.on_response(id, outcome);
        }
    }

    fn on_request(
        &mut self,
        id: &Json,
        mut request: Request,
    ) -> Result<BoxFuture<'static, Reply>, Failure> {
        let hop = HopMeta::take(&mut request);
        let requester = hop.amend(local_requester()).map_err(RpcError::from)?;
        let outbox = self.outbox.clone();
        match (&self.session, request.method()) {
            _ if hop.is_modern() => {
                let mut client = hop.client()?;
                client.id = self.client_id.clone();
                let admitted =
                    (self.front.gateway.pipeline).admit(requester.origin(client), request)?;
                let (front, id, progress_token) =
                    (self.front.clone(), id.clone(), hop.progress_token);
                let listener = Listener {
                    outbox,
                    progress_token,
                };
                Ok(async move { front.serve_modern(admitted, &id, listener).await }.boxed())
            }
            (Some(session), _) => Ok(session.clone().admit(requester, request, outbox)?.0.boxed()),
            (None, method::INITIALIZE) => self.initialize(requester, &request.params),
            (None, method::PING) => Ok(ready(Ok(Object::new())).boxed()),
            (None, _) => {
                let problem = "Send `initialize` first, or put the protocol version in `_meta`";
                Err(RpcError::invalid_params(problem).into())
            }
        }
    }

    fn initialize(
        &mut self,
        requester: Requester,
        params: &Object,
    ) -> Result<BoxFuture<'static, Reply>, Failure> {
        let permit = self.front.admit_request(&requester.caller)?;
        let mut client = greet(params)?;
        client.id = self.client_id.clone();
        let gateway = self.front.gateway.clone();
        let mut origin = requester.clone().origin(client);
        origin.session = Some("stdio".into());
        let session = Session::new(
            gateway.clone(),
            origin,
            self.outbox.clone(),
            self.running.clone(),
        );
        self.session = Some(session.clone());
        Ok(async move {
            let _permit = permit;
            let result = session.initialize(requester.clone()).await?;
            (gateway.pipeline.shutdown)
                .spawn(async move { session.announce_changes(session.origin_of(requester)).await });
            Ok(result)
        }
        .boxed())
    }

    async fn finish(&self) {
        self.front.draining.cancel();
        self.session.as_ref().inspect(|session| session.hang_up());
        self.tasks.close();
        let gateway = &self.front.gateway;
        let jobs_ended = gateway.pipeline.tasks.drain();
        let grace = gateway.config().settings.limits.shutdown_grace;
        let _ = timeout(grace, self.tasks.wait()).await;
        jobs_ended.await;
        // This fails the calls that remain, and their errors are the last thing written.
        gateway.shutdown().await;
        let _ = timeout(LAST_WRITES, self.tasks.wait()).await;
        self.outbox.close();
    }
}

/// Whoever can start the process can read its config, so there is nothing to authenticate.
fn local_requester() -> Requester {
    Requester::new(Identity::local())
}

async fn write_all(outbox: &Outbox, output: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(READ_BYTES, output);
    while let Some(message) = outbox.next().await {
        let line = match outbox.rest_of_batch() {
            Some(rest) => {
                Message::batch_to_line(&Vec::from_iter([message].into_iter().chain(rest)))
            }
            None => message.to_line(),
        };
        output.write_all(&line).await?;
        if outbox.is_empty() {
            output.flush().await?;
        }
    }
    output.flush().await
}
