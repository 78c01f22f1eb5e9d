//! The user and the conversation behind a request.

use std::sync::{Arc, LazyLock};

use mcp_config::{LOCAL_USER, MAX_ID_BYTES, is_valid_id};

/// A user, and the thread (conversation) that they name, if any.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    user: Arc<str>,
    thread: Option<Arc<str>>,
}

/// A user or thread id that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {0} id must be 1 to {MAX_ID_BYTES} bytes of text without control characters")]
pub struct InvalidCaller(&'static str);

impl Caller {
    /// `user`, in the default thread.
    pub fn new(user: &str) -> Result<Self, InvalidCaller> {
        Self::local().with_user(user)
    }

    /// The user `local`, who stands for everyone when there is no inbound auth.
    pub fn local() -> Self {
        static LOCAL: LazyLock<Arc<str>> = LazyLock::new(|| LOCAL_USER.into());
        Self {
            user: LOCAL.clone(),
            thread: None,
        }
    }

    /// The same thread as another user.
    pub fn with_user(mut self, user: &str) -> Result<Self, InvalidCaller> {
        self.user = checked("user", user)?;
        Ok(self)
    }

    /// The same user in `thread`. Naming the thread `default` is the same as naming none.
    pub fn with_thread(mut self, thread: &str) -> Result<Self, InvalidCaller> {
        self.thread = Some(checked("thread", thread)?).filter(|id| &**id != "default");
        Ok(self)
    }

    /// The user's id.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The user's id, without a copy of its text.
    pub fn shared_user(&self) -> Arc<str> {
        self.user.clone()
    }

    /// The thread's id, unless it is the default thread.
    pub fn thread(&self) -> Option<&str> {
        self.thread.as_deref()
    }

    /// Whether the user is `local`.
    pub fn is_local(&self) -> bool {
        self.user() == LOCAL_USER
    }
}

fn checked(what: &'static str, id: &str) -> Result<Arc<str>, InvalidCaller> {
    is_valid_id(id)
        .then(|| id.into())
        .ok_or(InvalidCaller(what))
}
