//! A request, and the client on whose behalf it is made.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;

use crate::wire::headers::ParamHeaders;
use crate::wire::names::{APPS_EXTENSION, TASKS_EXTENSION, method};
use crate::wire::{Json, Notification, Object, Outcome, Request, RpcError, Version};
use crate::{Error, Room, UpdateSink};

/// One request for an upstream.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The request, without the `_meta` keys that belong to a hop.
    pub request: &'a Request,
    /// Who is asking. `None` is housekeeping, which hears nothing and answers nothing.
    pub client: Option<&'a Client>,
    /// The arguments that a modern HTTP server wants mirrored into headers.
    pub param_headers: &'a ParamHeaders,
    /// Whether a modern server is told that the client has the tasks extension, if it has.
    pub accepts_task: bool,
    /// Whether only `limits.max_call` bounds the wait, however quiet the server is.
    pub is_patient: bool,
    /// Where a large reply is counted. It is not read until there is memory for it.
    pub room: Option<&'a Room>,
    /// Is passed once the call has its turn and its connection, just before it is sent.
    pub gate: Option<&'a dyn Gate>,
    /// Whose share of the server's calls it uses. If empty, that of its partition's owner.
    pub(crate) claimant: &'a str,
}

impl<'a> Call<'a> {
    /// A request on behalf of no client. The result is in the server's own era.
    pub fn new(request: &'a Request) -> Self {
        Self {
            request,
            client: None,
            param_headers: ParamHeaders::NONE,
            accepts_task: false,
            is_patient: false,
            room: None,
            gate: None,
            claimant: "",
        }
    }

    /// Makes the request on behalf of `client`, whose era the result will be in.
    pub fn for_client(mut self, client: &'a Client) -> Self {
        self.client = Some(client);
        self
    }

    /// For a caller that can follow a task, should the server answer with one.
    pub fn accepting_task(mut self) -> Self {
        self.accepts_task = true;
        self
    }

    /// For a call that no client sits and waits for.
    pub fn patient(mut self) -> Self {
        self.is_patient = true;
        self
    }

    /// Counts it against `claimant`, an opaque name, when the server's calls must be shared out.
    pub fn counted_against(mut self, claimant: &'a str) -> Self {
        self.claimant = claimant;
        self
    }

    /// Mirrors these arguments into headers where the transport has them.
    pub fn mirroring(mut self, param_headers: &'a ParamHeaders) -> Self {
        self.param_headers = param_headers;
        self
    }
}

/// The last moment at which a call has surely not been sent. Whoever must never send it twice records
/// that here.
#[async_trait]
pub trait Gate: fmt::Debug + Send + Sync {
    /// Succeeds if the call may be sent. It is passed again if the first connection had just gone.
    async fn pass(&self) -> Result<(), Error>;
}

/// Answers a server's requests for elicitation, sampling or roots.
#[async_trait]
pub trait Responder: Send + Sync {
    /// Answers `request`. Dropping the future withdraws the question.
    async fn ask(&self, request: Request) -> Outcome;
}

/// The way back to a client while its call runs.
pub trait ClientChannel: Responder {
    /// Passes on progress or a log message. It must not block: other calls share the reader.
    fn notify(&self, notification: Notification);

    /// Whether nothing more can reach the client, though the call goes on.
    fn is_closed(&self) -> bool {
        false
    }
}

/// Tells one client from another, so that a server's request never reaches the wrong one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientId(Identity);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Identity {
    Unique(u64),
    Named(Arc<str>),
}

impl ClientId {
    /// A client unlike any other.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(Identity::Unique(NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// The same client as every other of this name.
    pub fn named(name: impl Into<Arc<str>>) -> Self {
        Self(Identity::Named(name.into()))
    }
}

/// What a client has said about itself, whether in a handshake or in this request.
#[derive(Clone)]
#[non_exhaustive]
pub struct Client {
    /// Which client this is.
    pub id: ClientId,
    /// The revision that it speaks.
    pub version: Version,
    /// Its capabilities.
    pub capabilities: Object,
    /// Its name and version.
    pub info: Option<Json>,
    /// The least severe log message that it wants.
    pub log_level: Option<LogLevel>,
    /// Hears what a legacy server says outside any call, if no other client has used the connection.
    pub between_calls: Option<UpdateSink>,
    /// The way back to it.
    pub channel: Option<Arc<dyn ClientChannel>>,
}

impl Client {
    /// A client of `version` with no capabilities.
    pub fn new(version: Version) -> Self {
        Self {
            id: ClientId::unique(),
            version,
            capabilities: Object::new(),
            info: None,
            log_level: None,
            between_calls: None,
            channel: None,
        }
    }

    /// Whether it declares the tasks extension, which only the modern era has.
    pub fn has_tasks(&self) -> bool {
        let extensions = || self.capabilities.object("extensions");
        self.version.is_modern() && extensions().is_some_and(|all| all.has(TASKS_EXTENSION))
    }

    /// Whether it declares MCP Apps, and so draws the views of tools.
    pub fn has_apps(&self) -> bool {
        let extensions = self.capabilities.object("extensions");
        extensions.is_some_and(|all| all.has(APPS_EXTENSION))
    }

    /// Whether it declares that its user can be shown a form.
    pub fn has_forms(&self) -> bool {
        let form = Request::new(method::ELICIT, Object::new());
        self.check_capability(&form).is_ok()
    }

    /// A legacy client hears everything until it sets a level, and a modern one nothing.
    pub(crate) fn least_log_level(&self) -> Option<LogLevel> {
        (self.log_level).or((!self.version.is_modern()).then_some(LogLevel(0)))
    }

    pub(crate) fn wants_log(&self, message: &Object) -> bool {
        let level = message.text("level").and_then(|l| LogLevel::parse(&l));
        (self.least_log_level()).is_some_and(|least| level.is_none_or(|level| level >= least))
    }

    /// The specification's error when `request` needs a capability that this client lacks.
    pub(crate) fn check_capability(&self, request: &Request) -> Result<(), RpcError> {
        let params = &request.params;
        let (capability, feature) = match request.method() {
            method::ELICIT if params.text("mode").as_deref() == Some("url") => {
                ("elicitation", Some("url"))
            }
            method::ELICIT => ("elicitation", Some("form")),
            method::SAMPLE if params.has("tools") => ("sampling", Some("tools")),
            method::SAMPLE => ("sampling", None),
            method::LIST_ROOTS => ("roots", None),
            other => return Err(RpcError::method_not_found(other)),
        };
        let is_declared = match (self.capabilities.object(capability), feature) {
            (None, _) => false,
            (Some(_), None) => true,
            // Elicitation that names no mode predates the URL mode, and means forms.
            (Some(modes), Some("form")) => modes.has("form") || !modes.has("url"),
            (Some(features), Some(feature)) => features.has(feature),
        };
        if is_declared {
            return Ok(());
        }
        let features = feature.map_or(Object::new(), |f| Object::new().with(f, Object::new()));
        let required = Object::new().with(capability, features);
        let message = format!("The client did not declare the capability {required:?}");
        let data = Object::new().with("requiredCapabilities", required);
        Err(RpcError::new(RpcError::MISSING_CAPABILITY, message).with_data(data))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("id", &self.id)
            .field("version", &self.version)
            .field("capabilities", &self.capabilities)
            .field("info", &self.info)
            .finish_non_exhaustive()
    }
}

/// A syslog severity. More severe compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLevel(usize);

impl LogLevel {
    const NAMES: [&str; 8] = [
        "debug",
        "info",
        "notice",
        "warning",
        "error",
        "critical",
        "alert",
        "emergency",
    ];

    /// The level of this name.
    pub fn parse(name: &str) -> Option<Self> {
        Self::NAMES.iter().position(|n| *n == name).map(Self)
    }

    /// The level's name.
    pub fn as_str(self) -> &'static str {
        Self::NAMES[self.0]
    }
}
