//! A call that runs in this process.

use std::sync::{Arc, OnceLock, Weak};

use mcp_transport::wire::Outcome;
use parking_lot::Mutex;

use crate::rig::*;

struct NoServer;

#[async_trait::async_trait]
impl TaskTransport for NoServer {
    async fn request(&self, _: &TaskSpec, _: TaskCall) -> Result<Outcome, DriverError> {
        Err(DriverError::unreachable("there is none"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_panics_fails_its_task() {
    let driver = Arc::new(BackgroundDriver::new(Arc::new(NoServer)));
    let setup = Setup::new(Tasks::default()).serving(["a"]);
    let store = Arc::new(MemoryTaskStore::default());
    let tasks = TaskRuntime::new(store, vec![driver.clone()], setup).unwrap();
    let submission = driver.submission(spec("a"), |_| async { panic!("in an interceptor") });
    let submitted = tasks.submit(async { Ok::<_, DriverError>(submission) });
    let id = submitted.await.unwrap().spec.id;
    tasks.work(sleep(seconds(60))).await;
    let state = tasks.get(&id).await.unwrap().state;
    assert_eq!(state.status(), Status::Failed);
    assert!(state.error().unwrap().contains("may have taken effect"));
}

/// Resumes each stored call as one that runs until its task is cancelled.
#[derive(Default)]
struct Heir {
    driver: OnceLock<Weak<BackgroundDriver>>,
    resumed: Mutex<Vec<String>>,
}

#[async_trait::async_trait]
impl TaskTransport for Heir {
    async fn request(&self, task: &TaskSpec, call: TaskCall) -> Result<Outcome, DriverError> {
        NoServer.request(task, call).await
    }

    async fn resume(&self, task: &TaskSpec, _: Json) -> Result<Submission, DriverError> {
        self.resumed.lock().push(task.id.clone());
        let driver = self.driver.get().unwrap().upgrade().unwrap();
        Ok(driver.queue(task.clone(), |_| std::future::pending()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_reads_only_so_many_large_calls_that_another_queued() {
    let (store, heir) = (MemoryTaskStore::default(), Arc::<Heir>::default());
    let large = Json::from("x".repeat(50 << 20).as_str());
    for call in [large.clone(), large.clone(), large, "small".into()] {
        let (mut spec, rules) = (spec("a"), Rules::default());
        JobKind::Background.describe(&mut spec);
        let task = store
            .insert(&spec, None, &spec.change_before_submit(Some(call), &rules))
            .await;
        let queued = task
            .unwrap()
            .unwrap()
            .after(Transition::Call(CallStep::Queued), &rules);
        store
            .write(&spec.id, Guard::Revision(0), &queued.unwrap())
            .await
            .unwrap();
    }
    let driver = Arc::new(BackgroundDriver::new(heir.clone()));
    heir.driver.get_or_init(|| Arc::downgrade(&driver));
    let setup = Setup::new(Tasks::default()).serving(["a"]);
    let tasks = TaskRuntime::new(Arc::new(store), vec![driver], setup).unwrap();
    let watch = async {
        sleep(seconds(60)).await;
        let resumed = heir.resumed.lock().clone();
        assert_eq!(resumed.len(), 3);
        for id in resumed {
            tasks.cancel(&id).await.unwrap();
        }
        sleep(seconds(60)).await;
        assert_eq!(heir.resumed.lock().len(), 4);
    };
    tasks.work(watch).await;
}
