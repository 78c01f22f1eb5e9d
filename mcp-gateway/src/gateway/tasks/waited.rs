//! A tool that a legacy server runs only as a task, for a client that knows only calls.

use std::sync::Arc;

use mcp_cache::Route;
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Object, Outcome, Request};
use mcp_transport::{Call, Pinned};

use crate::gateway::{Gateway, Origin};

impl Gateway {
    /// The client sees an ordinary call, so nothing is stored, and leaving cancels the job.
    pub(super) async fn wait_for_task(
        &self,
        origin: &Origin,
        server: &str,
        route: &Route,
        mut request: Request,
    ) -> Outcome {
        request.params.set("task", Object::new());
        let call = Call::new(&request).for_client(&origin.client);
        let waited = async {
            let call = call.mirroring(route.param_headers());
            let (created, pinned) = self.call_and_pin(origin, server, call).await?;
            let task = created
                .as_ref()
                .ok()
                .and_then(|created| created.object("task"));
            let Some(id) = task.as_ref().and_then(|task| task.get("taskId")) else {
                return Ok(created);
            };
            let (about, pinned) = (Object::new().with("taskId", id.clone()), Arc::new(pinned));
            let fetch = Request::new(method::TASK_RESULT, about.clone());
            let mut unfinished = Unfinished(Some((self.clone(), pinned.clone(), about)));
            // Its progress names the call that is over, so none would renew a timeout.
            let fetch = Call::new(&fetch).for_client(&origin.client).patient();
            let outcome = pinned.call(fetch).await?;
            unfinished.0 = None;
            Ok(outcome.map(|mut result| {
                result.edit(META, |members| members.remove(meta::RELATED_TASK));
                result
            }))
        };
        let explain = |error| self.explain(origin, &error, server, method::CALL_TOOL);
        waited.await.unwrap_or_else(explain)
    }
}

/// Cancels the job when it is dropped.
struct Unfinished(Option<(Gateway, Arc<Pinned>, Object)>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some((gateway, pinned, about)) = self.0.take() {
            gateway.spawn(async move {
                let cancel = Request::new(method::CANCEL_TASK, about);
                let _ = pinned.call(Call::new(&cancel)).await;
            });
        }
    }
}
