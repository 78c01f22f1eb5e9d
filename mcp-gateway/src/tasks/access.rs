//! Who may see a task. Every way to one asks here.

use std::sync::Arc;

use mcp_auth::{Caller, Grant};
use mcp_tasks::{Filter, StoreError, Task, TaskError};

use super::Tasks;
use crate::Origin;

/// A list looks at this many tasks at most for those that a narrow grant admits.
const MAX_SCANNED: usize = 2000;

/// The tasks that someone may see. The rest do not seem to exist.
#[derive(Clone)]
pub(crate) struct Viewer {
    /// `None` is an admin.
    pub(crate) user: Option<String>,
    pub(crate) thread: Option<String>,
    pub(crate) server: Option<String>,
    pub(crate) grant: Grant,
}

impl Viewer {
    /// The tasks of `origin`'s user, in any thread.
    pub(crate) fn of(origin: &Origin) -> Self {
        Self {
            user: Some(origin.caller.user().into()),
            thread: None,
            server: origin.server.as_deref().map(Into::into),
            grant: origin.grant.clone(),
        }
    }

    pub(crate) fn in_thread_of(origin: &Origin) -> Self {
        Self {
            thread: Some(thread_of(&origin.caller).into()),
            ..Self::of(origin)
        }
    }
}

pub(crate) fn thread_of(caller: &Caller) -> &str {
    caller.thread().unwrap_or("default")
}

impl Tasks {
    pub(crate) async fn get(
        self: &Arc<Self>,
        viewer: &Viewer,
        id: &str,
    ) -> Result<Task, TaskError> {
        let mut found = self.find(viewer, Filter::id(id), 1).await?;
        found.pop().ok_or(TaskError::NotFound)
    }

    /// The newest `limit` of the tasks in `filter` that `viewer` may see.
    pub(crate) async fn find(
        self: &Arc<Self>,
        viewer: &Viewer,
        mut filter: Filter,
        limit: usize,
    ) -> Result<Vec<Task>, StoreError> {
        // Some stores cannot even be asked about a NUL.
        let mut named = filter
            .ids
            .iter()
            .flatten()
            .chain(&viewer.user)
            .chain(&viewer.thread)
            .chain(&viewer.server);
        if named.any(|name| name.contains('\0')) {
            return Ok(Vec::new());
        }
        filter.user.clone_from(&viewer.user);
        filter.thread.clone_from(&viewer.thread);
        filter.server.clone_from(&viewer.server);
        let store = self.runtime().await?.store();
        let scanned = if viewer.grant.is_everything() {
            limit
        } else {
            limit.max(MAX_SCANNED)
        };
        let mut tasks = store.find(&filter, scanned).await?;
        tasks.retain(|task| viewer.grant.admits(&task.spec.server, &task.spec.tool));
        tasks.truncate(limit);
        if let Some(failure) = store.write_failure() {
            tasks
                .iter_mut()
                .for_each(|task| task.state.note_write_failure(&failure));
        }
        Ok(tasks)
    }
}
