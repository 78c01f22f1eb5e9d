//! The server's side of the extension `io.modelcontextprotocol/tasks`.

use std::collections::HashMap;
use std::time::Duration;

use mcp_tasks::{Answer, Filter, Refusal, StoreError, Task, TaskError};
use mcp_transport::wire::names::{TASKS_EXTENSION, method};
use mcp_transport::wire::{Notification, Object, Outcome, Request, RpcError};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::timeout;

use super::Viewer;
use crate::gateway::pipeline::routing_text;
use crate::gateway::{Gateway, Origin, own_result};

/// How soon a listener hears of what another replica wrote.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

impl Gateway {
    /// Answers any `tasks/*` request. None is relayed, for a server cannot tell whose a task is.
    pub(in crate::gateway) async fn serve_task_request(
        &self,
        origin: &Origin,
        request: &Request,
    ) -> Outcome {
        let name = request.method();
        let is_known = matches!(
            name,
            method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK
        );
        if !is_known || !origin.client.version.is_modern() || self.0.options.task_storage.is_none()
        {
            return Err(RpcError::method_not_found(name));
        }
        require_extension(origin)?;
        let id = routing_text(&request.params, "taskId")?;
        let served = async {
            let task = self.task_for(&Viewer::of(origin), &id).await?;
            let runtime = self.tasks().await?;
            match name {
                method::GET_TASK => return Ok(runtime.on_the_wire(&task).await?),
                method::CANCEL_TASK => drop(runtime.cancel(&id).await?),
                _ => {
                    let unusable =
                        || Refusal::BadAnswer("`inputResponses` must be an object".into());
                    let responses = request
                        .params
                        .object("inputResponses")
                        .ok_or_else(unusable)?;
                    match runtime.answer(&id, Answer::Responses(responses)).await {
                        // Responses to what is no longer asked are to be ignored.
                        Ok(_)
                        | Err(TaskError::Refused(
                            Refusal::NotAsking | Refusal::Finished | Refusal::Cancelling,
                        )) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
            Ok(Object::new())
        };
        let result = served.await.map_err(|error| refusal(&error))?;
        Ok(own_result(result, origin.client.version))
    }

    /// Those of `ids` that `origin` may listen to.
    pub(crate) async fn listenable_tasks(
        &self,
        origin: &Origin,
        ids: Vec<String>,
    ) -> Result<Vec<String>, RpcError> {
        require_extension(origin)?;
        if self.0.options.task_storage.is_none() {
            return Ok(Vec::new());
        }
        let found = self.tasks_named(origin, ids).await;
        let found = found.map_err(|error| refusal(&error.into()))?;
        Ok(found.into_iter().map(|task| task.spec.id).collect())
    }

    /// Tells how each of these tasks stands, now and after every change, until all have finished.
    /// `tell` may wait, and a listener who is behind then skips to the latest state.
    pub(crate) async fn announce_tasks<F: Future<Output = ()>>(
        &self,
        origin: &Origin,
        ids: Vec<String>,
        tell: impl Fn(Notification) -> F,
    ) {
        let mut told: HashMap<_, _> = ids.into_iter().map(|id| (id, None)).collect();
        let Some(Ok(runtime)) =
            futures_util::future::OptionFuture::from((!told.is_empty()).then(|| self.tasks()))
                .await
        else {
            return;
        };
        let mut changes = runtime.changes();
        while !told.is_empty() {
            let tasks = self
                .tasks_named(origin, told.keys().cloned().collect())
                .await;
            for task in tasks.unwrap_or_default() {
                let Ok(view) = runtime.on_the_wire(&task).await else {
                    continue;
                };
                // Every poll moves the time, which is no news.
                let mut essence = Some(view.clone());
                essence
                    .as_mut()
                    .map(|essence| essence.remove("lastUpdatedAt"));
                let before = if task.state.status().is_terminal() {
                    told.remove(&task.spec.id)
                } else {
                    told.insert(task.spec.id, essence.clone())
                };
                if before != Some(essence) {
                    tell(Notification::new(method::TASK_CHANGED, view)).await;
                }
            }
            let one_changed = async {
                loop {
                    match changes.recv().await {
                        Ok(id) if !told.contains_key(&*id) => {}
                        Err(RecvError::Closed) => std::future::pending().await,
                        _ => break,
                    }
                }
            };
            let _ = timeout(WATCH_INTERVAL, one_changed).await;
            changes = changes.resubscribe();
        }
    }

    async fn tasks_named(
        &self,
        origin: &Origin,
        ids: Vec<String>,
    ) -> Result<Vec<Task>, StoreError> {
        let (mut filter, count) = (Filter::default(), ids.len());
        filter.ids = Some(ids);
        self.tasks_for(&Viewer::of(origin), filter, count).await
    }
}

fn require_extension(origin: &Origin) -> Result<(), RpcError> {
    if origin.client.has_tasks() {
        return Ok(());
    }
    let extensions = Object::new().with(TASKS_EXTENSION, Object::new());
    let required = Object::new().with("extensions", extensions);
    let message = format!("The client did not declare the extension {TASKS_EXTENSION}");
    let data = Object::new().with("requiredCapabilities", required);
    Err(RpcError::new(RpcError::MISSING_CAPABILITY, message).with_data(data))
}

fn refusal(error: &TaskError) -> RpcError {
    let message = format!("Task request failed: {error}");
    match error {
        TaskError::NotFound | TaskError::Refused(_) => RpcError::invalid_params(message),
        _ => RpcError::internal(message).with_data(Object::new().with("retryable", true)),
    }
}
