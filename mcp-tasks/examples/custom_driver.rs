//! The task runtime alone, with a driver and a notifier of its own. A print job is submitted, asks
//! for paper, is answered and completes, and its first worker is replaced on the way.
//!
//! Run it with `cargo run -p mcp-tasks --example custom_driver`.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use async_trait::async_trait;
use mcp_tasks::{
    Answer, DriverError, Event, Json, MemoryTaskStore, Notifier, NotifyError, Nudge, Object, Setup,
    Snapshot, Submission, TaskDriver, TaskRuntime, TaskSpec, Tasks,
};
use tokio::sync::Mutex;

const DRIVER: &str = "print-shop";
const UPSTREAM: &str = "high-street";

/// Stands for a remote service that keeps its own jobs.
#[derive(Default)]
struct PrintShop {
    jobs: Mutex<HashMap<String, Job>>,
}

enum Job {
    NeedsPaper,
    Printed { paper: Json },
    Cancelled,
}

impl PrintShop {
    async fn order(self: Arc<Self>, user: &str) -> std::io::Result<Submission> {
        let mut spec = TaskSpec::new(user, UPSTREAM, DRIVER)?;
        let mut jobs = self.jobs.lock().await;
        spec.remote_id = format!("order-{}", jobs.len() + 1);
        jobs.insert(spec.remote_id.clone(), Job::NeedsPaper);
        Ok(Submission::new(spec, Snapshot::submitted()))
    }

    /// A call may come again after a crash, so a job that has ended stays as it is.
    async fn end(&self, task: &TaskSpec, end: Job) {
        if let Some(job @ Job::NeedsPaper) = self.jobs.lock().await.get_mut(&task.remote_id) {
            *job = end;
        }
    }
}

#[async_trait]
impl TaskDriver for PrintShop {
    fn name(&self) -> &str {
        DRIVER
    }

    async fn poll(&self, task: &TaskSpec, _: &Nudge) -> Result<Snapshot, DriverError> {
        Ok(match self.jobs.lock().await.get(&task.remote_id) {
            Some(Job::NeedsPaper) => {
                let question = Object::new().with("message", "Which paper?");
                Snapshot::asking(&question).unwrap_or_else(Snapshot::from)
            }
            Some(Job::Printed { paper }) => {
                let receipt = Object::new().with("paper", paper.clone());
                Snapshot::completed().with_result(receipt.into())
            }
            Some(Job::Cancelled) => Snapshot::cancelled(),
            // An `Err` would be retried. This ends the task.
            None => Snapshot::failed("The shop has lost the order"),
        })
    }

    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError> {
        self.end(task, Job::Cancelled).await;
        // The next poll tells whether that came in time.
        Ok(None)
    }

    async fn answer(&self, task: &TaskSpec, answer: &Answer) -> Result<(), DriverError> {
        let Answer::Input(paper) = answer.clone() else {
            return Err(DriverError::refused("name a kind of paper"));
        };
        self.end(task, Job::Printed { paper }).await;
        Ok(())
    }
}

struct Console;

#[async_trait]
impl Notifier for Console {
    fn audience(&self) -> &str {
        "console"
    }

    async fn notify(&self, event: &Event) -> Result<(), NotifyError> {
        println!("Event {}: {}", event.version, event.data);
        Ok(())
    }
}

async fn print_a_poster() -> Result<Json, Box<dyn Error>> {
    // With a store of `mcp-persistence`, each runtime could be a process of its own.
    let (store, shop) = (MemoryTaskStore::default(), Arc::new(PrintShop::default()));
    let runtime = || {
        let setup = Setup::new(Tasks::default()).serving([UPSTREAM]);
        let setup = setup.notifying(Arc::new(Console));
        TaskRuntime::new(Arc::new(store.clone()), vec![shop.clone()], setup)
    };

    let first = runtime()?;
    let id = first.submit(shop.clone().order("ada")).await?.spec.id;
    first.work(async { drop(first.wait(&id).await) }).await;

    let second = runtime()?;
    let question = second.get(&id).await?.state.question();
    println!("{id} asks {}", question.ok_or("it asked nothing")?);
    second.answer(&id, Answer::Input("matte".into())).await?;
    second.work(async { drop(second.wait(&id).await) }).await;

    let result = second.result(&second.get(&id).await?).await?;
    Ok(result.ok_or("it has no result")?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("The result is {}", print_a_poster().await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_poster_is_printed_on_the_paper_that_was_named() {
    let receipt = print_a_poster().await.unwrap();
    assert_eq!(receipt.as_str(), r#"{"paper":"matte"}"#);
}
