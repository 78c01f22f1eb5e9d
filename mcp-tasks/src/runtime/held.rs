//! What lives in this process, and waiting for it before a stop.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;

use super::TaskRuntime;
use crate::TaskSpec;

/// By task id.
#[derive(Default)]
pub(super) struct Held {
    /// The tasks for which a driver may hold something here.
    pub(super) pinned: HashMap<String, TaskSpec>,
    /// The tasks whose submit is on its way, or whose reply is yet to be stored.
    pub(super) submitting: HashSet<String>,
    /// The sizes of the large calls among `pinned` that were read from the store.
    pub(super) inherited: HashMap<String, u32>,
}

impl Held {
    fn count(&self, is_awaited: &impl Fn(&TaskSpec) -> bool) -> usize {
        self.submitting.len() + self.pinned.values().filter(|it| is_awaited(it)).count()
    }
}

/// Marks a task's submit as in this process until it is dropped.
pub(super) struct Submitting<'a>(&'a TaskRuntime, &'a str);

impl Drop for Submitting<'_> {
    fn drop(&mut self) {
        self.0
            .0
            .held
            .send_if_modified(|held| held.submitting.remove(self.1));
    }
}

impl TaskRuntime {
    /// Has the worker take no more work, for good. It follows only the tasks that are pinned to it, and
    /// hands those that are stored and still queued to the other workers, or to the next one.
    pub fn begin_drain(&self) {
        if !self.0.is_draining.swap(true, SeqCst) {
            let held = self.0.held.borrow();
            held.pinned.keys().for_each(|id| self.nudge(id).now());
        }
    }

    /// How many submits are on their way, and how many of the tasks that are pinned here `is_awaited`.
    /// A stop would interrupt them.
    pub fn held_count(&self, is_awaited: impl Fn(&TaskSpec) -> bool) -> usize {
        self.0.held.borrow().count(&is_awaited)
    }

    /// Waits until [`TaskRuntime::held_count`] is 0: each has ended and is stored, or was handed over.
    pub async fn drained(&self, is_awaited: impl Fn(&TaskSpec) -> bool) {
        let mut held = self.0.held.subscribe();
        let is_over =
            |held: &Held| held.submitting.is_empty() && !held.pinned.values().any(&is_awaited);
        let _ = held.wait_for(is_over).await;
    }

    pub(super) fn is_draining(&self) -> bool {
        self.0.is_draining.load(SeqCst)
    }

    pub(super) fn note_submitting<'a>(&'a self, id: &'a str) -> Submitting<'a> {
        self.0.held.send_modify(|held| {
            held.submitting.insert(id.into());
        });
        Submitting(self, id)
    }

    pub(super) fn note_pinned(&self, spec: &TaskSpec) {
        if spec.is_pinned && !self.0.held.borrow().pinned.contains_key(&spec.id) {
            let pin = |held: &mut Held| drop(held.pinned.insert(spec.id.clone(), spec.clone()));
            self.0.held.send_modify(pin);
        }
    }

    pub(super) fn pinned_ids(&self) -> Vec<String> {
        self.0.held.borrow().pinned.keys().cloned().collect()
    }

    /// Has the driver of a task that is pinned here let go of it.
    pub(super) fn release(&self, id: &str) {
        let mut released = None;
        self.0.held.send_if_modified(|held| {
            held.inherited.remove(id);
            released = held.pinned.remove(id);
            released.is_some()
        });
        released.inspect(|spec| self.release_unpinned(spec));
    }

    /// The same for a job that was started here, and never came to be followed.
    pub(super) fn release_unpinned(&self, spec: &TaskSpec) {
        self.driver(&spec.driver)
            .inspect(|driver| driver.release(&spec.id));
    }
}
