//! A call that runs in this process.

use std::sync::Arc;

use mcp_transport::wire::Outcome;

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
