//! A worker whose every remote call and delivery waits for the test.

use std::sync::Arc;
use std::sync::atomic::Ordering;
pub(crate) use std::time::Duration;

use async_trait::async_trait;
pub(crate) use mcp_tasks::*;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;
pub(crate) use tokio::time::{Instant, sleep};

use crate::flaky::Flaky;

/// Longer than any schedule.
const FOR_EVER: Duration = Duration::from_secs(2 * 86_400);
/// What a look at a task takes off the wait that follows it.
const SETTLING: Duration = Duration::from_millis(1);

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn object(text: &str) -> Object {
    Json::parse(text).unwrap().object().unwrap()
}

#[derive(Debug, PartialEq)]
pub(crate) enum Kind {
    Poll,
    Cancel,
    Answer(Answer),
    Resume(Json),
    Judge(Object),
}

pub(crate) struct Asked {
    pub(crate) kind: Kind,
    pub(crate) task: TaskSpec,
    pub(crate) reply: oneshot::Sender<Result<Snapshot, DriverError>>,
}

impl Asked {
    pub(crate) fn say(self, snapshot: Snapshot) {
        let _ = self.reply.send(Ok(snapshot));
    }

    pub(crate) fn fail(self, error: &str) {
        let _ = self.reply.send(Err(DriverError::unreachable(error)));
    }
}

pub(crate) type Told = (Event, oneshot::Sender<Result<(), NotifyError>>);

pub(crate) struct Puppet {
    asked: mpsc::UnboundedSender<Asked>,
    told: mpsc::UnboundedSender<Told>,
    pub(crate) released: Mutex<Vec<String>>,
    /// That of the latest poll.
    pub(crate) nudge: Mutex<Option<Nudge>>,
}

impl Puppet {
    async fn ask(&self, kind: Kind, task: &TaskSpec) -> Result<Snapshot, DriverError> {
        let ((reply, replied), task) = (oneshot::channel(), task.clone());
        let _ = self.asked.send(Asked { kind, task, reply });
        match replied.await {
            Ok(reply) => reply,
            Err(_) => std::future::pending().await,
        }
    }
}

#[async_trait]
impl TaskDriver for Puppet {
    fn name(&self) -> &str {
        "puppet"
    }

    async fn poll(&self, task: &TaskSpec, nudge: &Nudge) -> Result<Snapshot, DriverError> {
        *self.nudge.lock() = Some(nudge.clone());
        self.ask(Kind::Poll, task).await
    }

    /// Any snapshot that is not terminal stands for a bare acknowledgement.
    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError> {
        let snapshot = self.ask(Kind::Cancel, task).await?;
        Ok(Some(snapshot).filter(|it| it.status().is_terminal()))
    }

    async fn answer(&self, task: &TaskSpec, answer: &Answer) -> Result<(), DriverError> {
        self.ask(Kind::Answer(answer.clone()), task).await.map(drop)
    }

    async fn resume(&self, task: &TaskSpec, call: Json) -> Result<Submission, DriverError> {
        let snapshot = self.ask(Kind::Resume(call), task).await?;
        Ok(Submission::new(with_job(task), snapshot))
    }

    async fn judge(&self, task: &TaskSpec, reply: Object) -> Result<Snapshot, DriverError> {
        self.ask(Kind::Judge(reply), task).await
    }

    fn release(&self, id: &str) {
        self.released.lock().push(id.into());
    }
}

#[async_trait]
impl Notifier for Puppet {
    fn audience(&self) -> &str {
        "test"
    }

    async fn notify(&self, event: &Event) -> Result<(), NotifyError> {
        let (reply, replied) = oneshot::channel();
        let _ = self.told.send((event.clone(), reply));
        replied.await.unwrap_or(Ok(()))
    }
}

pub(crate) struct Rig {
    pub(crate) tasks: TaskRuntime,
    pub(crate) puppet: Arc<Puppet>,
    store: Arc<Flaky>,
    asked: mpsc::UnboundedReceiver<Asked>,
    told: mpsc::UnboundedReceiver<Told>,
    stop: Option<oneshot::Sender<()>>,
    worker: JoinHandle<()>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn with(change: impl FnOnce(&mut Tasks)) -> Self {
        let mut settings = Tasks::default();
        change(&mut settings);
        Self::on(Arc::default(), settings)
    }

    /// Another worker on the same store.
    pub(crate) fn peer(&self) -> Self {
        Self::on(self.store.inner.clone(), Tasks::default())
    }

    fn on(inner: Arc<MemoryTaskStore>, settings: Tasks) -> Self {
        let ((ask, asked), (tell, told)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let puppet = Arc::new(Puppet {
            asked: ask,
            told: tell,
            released: Mutex::default(),
            nudge: Mutex::default(),
        });
        let store = Arc::new(Flaky {
            inner,
            is_down: false.into(),
        });
        let setup = Setup::new(settings)
            .serving(["a", "b"])
            .notifying(puppet.clone());
        let tasks = TaskRuntime::new(store.clone(), vec![puppet.clone()], setup).unwrap();
        let ((stop, stopped), runtime) = (oneshot::channel::<()>(), tasks.clone());
        let worker = tokio::spawn(async move { runtime.work(async { drop(stopped.await) }).await });
        Self {
            tasks,
            puppet,
            store,
            asked,
            told,
            stop: Some(stop),
            worker,
        }
    }

    pub(crate) fn cut_off(&self, is_down: bool) {
        self.store.is_down.store(is_down, Ordering::SeqCst);
    }

    pub(crate) async fn stop(&mut self) {
        self.stop = None;
        (&mut self.worker).await.unwrap();
    }

    /// Ends the worker without a word to the store.
    pub(crate) fn crash(&self) {
        self.cut_off(true);
        self.worker.abort();
    }

    pub(crate) async fn submit_spec(
        &self,
        spec: TaskSpec,
    ) -> Result<Task, SubmitError<DriverError>> {
        let submission = Submission::new(spec, Snapshot::submitted());
        self.tasks.submit(async { Ok(submission) }).await
    }

    pub(crate) async fn submit(&self) -> String {
        self.submit_spec(spec("a")).await.unwrap().spec.id
    }

    pub(crate) async fn next(&mut self) -> Asked {
        timeout(FOR_EVER, self.asked.recv())
            .await
            .expect("a remote call")
            .unwrap()
    }

    /// The next remote call, which must be of this `kind` and come `after` so many seconds.
    #[track_caller]
    pub(crate) fn expect(&mut self, kind: Kind, after: u64) -> impl Future<Output = Asked> {
        let (start, place) = (Instant::now(), std::panic::Location::caller());
        async move {
            let asked = self.next().await;
            assert_eq!(
                (&asked.kind, (start.elapsed() + SETTLING).as_secs()),
                (&kind, after),
                "at {place}"
            );
            asked
        }
    }

    pub(crate) async fn expect_silence(&mut self, length: Duration) {
        let asked = timeout(length, self.asked.recv()).await;
        assert_eq!(asked.ok().flatten().map(|asked| asked.kind), None);
    }

    pub(crate) async fn next_event(&mut self, within: Duration) -> Option<Told> {
        timeout(within, self.told.recv()).await.ok().flatten()
    }

    /// The task once all that can happen without time passing has.
    pub(crate) async fn settled(&self, id: &str) -> Detail {
        sleep(SETTLING).await;
        self.tasks
            .detail(&self.tasks.get(id).await.unwrap())
            .await
            .unwrap()
    }

    pub(crate) async fn status(&self, id: &str) -> Status {
        self.settled(id).await.summary.status
    }
}

pub(crate) fn spec(upstream: &str) -> TaskSpec {
    TaskSpec::new("ada", upstream, "puppet").unwrap()
}

/// `spec`, once its server has named the job.
pub(crate) fn with_job(spec: &TaskSpec) -> TaskSpec {
    let mut spec = spec.clone();
    spec.remote_id = "job".into();
    spec
}

pub(crate) fn asking(question: &str) -> Snapshot {
    Snapshot::asking(&Object::new().with("message", question)).unwrap()
}
