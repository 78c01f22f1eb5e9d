//! The clients. Each task is submitted, cancelled or answered if its job calls for it, and awaited.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::api::Owner;
use super::jobs::{Course, Order};
use super::receiver::Receiver;
use super::replicas::Replicas;

pub(super) const SUBMITS_AT_ONCE: usize = 16;
const RETRY: Duration = Duration::from_millis(250);
/// Many leases. A task that takes longer is left for the audit to describe.
const PATIENCE: Duration = Duration::from_secs(90);

pub(super) struct Owners {
    pub(super) replicas: Replicas,
    pub(super) receiver: Receiver,
    submits: Semaphore,
}

/// A task whose id its owner was given.
pub(super) struct Acknowledged {
    pub(super) id: String,
    pub(super) owner: Owner,
    pub(super) order: Order,
    /// How often its client had to ask.
    pub(super) attempts: u32,
}

impl Acknowledged {
    pub(super) fn answer(&self) -> Option<Value> {
        (self.order.course == Course::Asks).then(|| json!({"for": self.order.key}))
    }
}

impl Owners {
    pub(super) fn new(replicas: Replicas, receiver: Receiver) -> Self {
        Self {
            replicas,
            receiver,
            submits: Semaphore::new(SUBMITS_AT_ONCE),
        }
    }

    pub(super) async fn submit(
        &self,
        number: usize,
        mut random: Rng,
    ) -> anyhow::Result<Acknowledged> {
        let owner = Owner::of_task(number);
        let course = match random.u8(..100) {
            0..8 => Course::IsCancelled,
            8..16 => Course::Asks,
            16..20 => Course::Fails,
            _ => Course::Completes,
        };
        let time = Duration::from_millis(random.u64(..3000));
        let order = Order {
            key: number.to_string(),
            course,
            time,
            seed: random.u64(..),
        };
        self.start(owner, "submit", order).await
    }

    /// Calls `tool` under one idempotency key, at each gateway in turn, until one gives a task.
    pub(super) async fn start(
        &self,
        owner: Owner,
        tool: &str,
        order: Order,
    ) -> anyhow::Result<Acknowledged> {
        let _turn = self.submits.acquire().await?;
        let mut attempts = 0;
        loop {
            attempts += 1;
            match owner.start(&self.replicas.next(), tool, &order).await {
                Ok(id) => {
                    return Ok(Acknowledged {
                        id,
                        owner,
                        order,
                        attempts,
                    });
                }
                Err(error) if RETRY * attempts > PATIENCE => {
                    return Err(error).context("no gateway takes a submit");
                }
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// Returns when the task's final event has arrived, or is long overdue.
    pub(super) async fn follow(self: Arc<Self>, task: Acknowledged) -> Acknowledged {
        let followed = async {
            if matches!(task.order.course, Course::IsCancelled | Course::Asks) {
                sleep(task.order.time).await;
                while !self.has_ended(&task) && self.act(&task).await.is_err() {
                    sleep(RETRY).await;
                }
            }
            while !self.has_ended(&task) {
                sleep(RETRY).await;
            }
        };
        let _ = timeout(PATIENCE, followed).await;
        task
    }

    /// Once a gateway has accepted it, it is not said again: losing it must lose the task.
    async fn act(&self, task: &Acknowledged) -> anyhow::Result<Value> {
        let client = self.replicas.next();
        match task.answer() {
            // This is refused until the question has been asked.
            Some(answer) => task.owner.answer(&client, &task.id, answer).await,
            None => task.owner.cancel(&client, &task.id).await,
        }
    }

    fn has_ended(&self, task: &Acknowledged) -> bool {
        let inbox = self.receiver.inbox();
        let mut events = inbox.final_events(&task.id);
        events.any(|event| event.acceptances > 0)
    }
}
