//! What a mock serves, and its switchable faults.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Call, Received, defaults};
use crate::{Transport, Upstream};

pub(super) type Handler = Arc<dyn Fn(Call) -> BoxFuture<'static, ()> + Send + Sync>;
type Interceptor = Box<dyn FnMut(&Received) -> Option<HttpReply> + Send>;

/// A mock's behaviour. List entries are JSON text, which goes out exactly as written.
pub struct Script {
    /// The only revision that it speaks.
    pub version: &'static str,
    /// What it declares. At first: tools, prompts, resources, completions and logging.
    pub capabilities: Value,
    /// The entries of `tools/list`.
    pub tools: Vec<String>,
    /// The entries of `prompts/list`.
    pub prompts: Vec<String>,
    /// The entries of `resources/list`.
    pub resources: Vec<String>,
    /// The entries of `resources/templates/list`.
    pub templates: Vec<String>,
    /// Splits lists into pages of this size, of which the second is empty.
    pub page_size: Option<usize>,
    /// A modern mock's `ttlMs`.
    pub ttl_ms: u64,
    /// A modern mock's `cacheScope`.
    pub cache_scope: &'static str,
    /// What a legacy mock does with `server/discover`.
    pub on_probe: OnProbe,
    /// Written to a child's stdout as it starts.
    pub banner: String,
    /// Makes a child write this to stderr and exit with this code as it starts.
    pub exit_at_start: Option<(String, u8)>,
    /// Makes the first child start slowly: it answers nothing until a message of this
    /// [kind](Received::kind) arrives, and then handles all that it was sent, in order.
    pub silent_until: Option<&'static str>,
    /// Keeps a child running after its stdin has closed.
    pub ignores_eof: bool,
    /// Gives the events of legacy Streamable HTTP ids, from which a stream can be resumed.
    pub resumable: bool,
    /// The HTTP status for a session that it does not know.
    pub lost_session_status: u16,
    /// Whether a legacy handshake sets the cookie `node` to the id of its session.
    pub sets_cookie: bool,
    /// Whether arrivals are kept. A long run turns this off.
    pub keeps_record: bool,
    pub(super) tool_handlers: HashMap<String, Handler>,
    pub(super) method_handlers: HashMap<String, Handler>,
    pub(super) interceptor: Option<Interceptor>,
}

/// The ways in which old servers meet a first request that they do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnProbe {
    /// An error.
    Refuse,
    /// Silence.
    Ignore,
    /// An exit, or over HTTP a cut connection.
    Exit,
}

impl Script {
    pub(super) fn new(upstream: Upstream) -> Self {
        let mut script = Self {
            version: match upstream.transport {
                Transport::Sse => "2024-11-05",
                _ => upstream.era.version(),
            },
            capabilities: json!({
                "tools": {"listChanged": true},
                "prompts": {"listChanged": true},
                "resources": {"listChanged": true, "subscribe": true},
                "completions": {},
                "logging": {},
            }),
            tools: Vec::new(),
            prompts: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            page_size: None,
            ttl_ms: 3_600_000,
            cache_scope: "public",
            on_probe: OnProbe::Refuse,
            banner: String::new(),
            exit_at_start: None,
            silent_until: None,
            ignores_eof: false,
            resumable: false,
            lost_session_status: 404,
            sets_cookie: false,
            keeps_record: true,
            tool_handlers: HashMap::new(),
            method_handlers: HashMap::new(),
            interceptor: None,
        };
        script.tool("ask", defaults::ask).add_tool("echo");
        script.tool("hold", Call::hold);
        script
    }

    /// Lists a tool that echoes.
    pub fn add_tool(&mut self, name: &str) -> &mut Self {
        let schema = json!({"type": "object", "properties": {}});
        let tool = json!({"name": name, "inputSchema": schema});
        self.tools.push(tool.to_string());
        self
    }

    /// Lists exactly these tools.
    pub fn set_tools(&mut self, names: &[&str]) -> &mut Self {
        self.tools.clear();
        names.iter().fold(self, |it, name| it.add_tool(name))
    }

    /// Lists a tool that `handler` runs.
    pub fn tool<Run>(
        &mut self,
        name: &str,
        handler: impl Fn(Call) -> Run + Send + Sync + 'static,
    ) -> &mut Self
    where
        Run: Future<Output = ()> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |call| handler(call).boxed());
        self.tool_handlers.insert(name.into(), handler);
        self.add_tool(name)
    }

    /// Lists a prompt. Its text is `SERVER NAME ARGUMENTS`.
    pub fn add_prompt(&mut self, name: &str) -> &mut Self {
        self.prompts.push(json!({"name": name}).to_string());
        self
    }

    /// Lists a resource. The text of any URI, listed or not, is `SERVER URI`.
    pub fn add_resource(&mut self, uri: &str, name: &str) -> &mut Self {
        self.resources
            .push(json!({"uri": uri, "name": name}).to_string());
        self
    }

    /// Lists a resource template.
    pub fn add_template(&mut self, template: &str, name: &str) -> &mut Self {
        self.templates
            .push(json!({"uriTemplate": template, "name": name}).to_string());
        self
    }

    /// Gives every request for `method` to `handler`, in place of the usual answer.
    pub fn on<Run>(
        &mut self,
        method: &str,
        handler: impl Fn(Call) -> Run + Send + Sync + 'static,
    ) -> &mut Self
    where
        Run: Future<Output = ()> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |call| handler(call).boxed());
        self.method_handlers.insert(method.into(), handler);
        self
    }

    /// Lets `interceptor` answer any HTTP request before the server sees it.
    pub fn intercept(
        &mut self,
        interceptor: impl FnMut(&Received) -> Option<HttpReply> + Send + 'static,
    ) -> &mut Self {
        self.interceptor = Some(Box::new(interceptor));
        self
    }
}

/// A whole HTTP response.
#[derive(Clone, Debug)]
pub struct HttpReply {
    pub(super) status: u16,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
}

impl HttpReply {
    /// A response with a body.
    pub fn new(status: u16, content_type: &str, body: impl AsRef<[u8]>) -> Self {
        Self {
            status,
            headers: vec![("content-type", content_type.into())],
            body: body.as_ref().into(),
        }
    }

    /// The same with one more header.
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// A redirect.
    pub fn redirect(status: u16, location: &str) -> Self {
        Self {
            status,
            headers: vec![("location", location.into())],
            body: Vec::new(),
        }
    }

    /// A JSON-RPC error that belongs to no request.
    pub fn error(status: u16, message: &str) -> Self {
        let error = json!({"code": -32000, "message": message});
        let body = json!({"jsonrpc": "2.0", "id": null, "error": error});
        Self::new(status, "application/json", body.to_string())
    }
}
