//! The method names and `_meta` keys of the specification.

/// The key under which requests, notifications and results carry metadata.
pub const META: &str = "_meta";

macro_rules! names {
    ($($name:ident = $text:literal,)*) => {
        $(#[doc = concat!("`", $text, "`")] pub const $name: &str = $text;)*
    };
}

/// Methods of requests and notifications.
pub mod method {
    names! {
        INITIALIZE = "initialize",
        DISCOVER = "server/discover",
        PING = "ping",
        LIST_TOOLS = "tools/list",
        CALL_TOOL = "tools/call",
        LIST_PROMPTS = "prompts/list",
        GET_PROMPT = "prompts/get",
        LIST_RESOURCES = "resources/list",
        LIST_TEMPLATES = "resources/templates/list",
        READ_RESOURCE = "resources/read",
        READ_DIRECTORY = "resources/directory/read",
        LIST_SKILLS = "skills/list",
        GET_SKILL = "skills/get",
        SUBSCRIBE = "resources/subscribe",
        UNSUBSCRIBE = "resources/unsubscribe",
        COMPLETE = "completion/complete",
        SET_LOG_LEVEL = "logging/setLevel",
        LISTEN = "subscriptions/listen",
        GET_TASK = "tasks/get",
        UPDATE_TASK = "tasks/update",
        CANCEL_TASK = "tasks/cancel",
        TASK_RESULT = "tasks/result",
        ELICIT = "elicitation/create",
        SAMPLE = "sampling/createMessage",
        LIST_ROOTS = "roots/list",
        INITIALIZED = "notifications/initialized",
        CANCELLED = "notifications/cancelled",
        PROGRESS = "notifications/progress",
        LOG = "notifications/message",
        TOOLS_CHANGED = "notifications/tools/list_changed",
        PROMPTS_CHANGED = "notifications/prompts/list_changed",
        RESOURCES_CHANGED = "notifications/resources/list_changed",
        RESOURCE_UPDATED = "notifications/resources/updated",
        ROOTS_CHANGED = "notifications/roots/list_changed",
        ELICITATION_COMPLETE = "notifications/elicitation/complete",
        TASK_CHANGED = "notifications/tasks",
        LISTENING = "notifications/subscriptions/acknowledged",
    }
}

/// The extension through which a call can become a task.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// MCP Apps: the extension through which a tool has a view that its host draws.
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
/// The extension through which a server offers skills.
pub const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";

/// Keys inside `_meta`.
pub mod meta {
    names! {
        PROGRESS_TOKEN = "progressToken",
        VERSION = "io.modelcontextprotocol/protocolVersion",
        CLIENT_INFO = "io.modelcontextprotocol/clientInfo",
        CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities",
        LOG_LEVEL = "io.modelcontextprotocol/logLevel",
        SERVER_INFO = "io.modelcontextprotocol/serverInfo",
        RELATED_TASK = "io.modelcontextprotocol/related-task",
        SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId",
    }
}

/// The keys of an ordinary call, which then need no memory of their own in each message.
pub(super) fn common_key(key: &str) -> Option<&'static str> {
    const KEYS: [&str; 17] = [
        "jsonrpc",
        "id",
        "method",
        "params",
        "result",
        "name",
        "arguments",
        "content",
        "structuredContent",
        "isError",
        "resultType",
        "elicitation",
        META,
        meta::PROGRESS_TOKEN,
        meta::VERSION,
        meta::CLIENT_INFO,
        meta::CLIENT_CAPABILITIES,
    ];
    KEYS.iter().copied().find(|known| *known == key)
}
