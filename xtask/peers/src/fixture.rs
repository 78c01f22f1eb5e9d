//! The server behind the gateway in conformance runs.
//!
//! The suite dictates names, URIs and a few schema keywords. Every feature works in both eras, so
//! one fixture also serves the runs that cross the era bridge.

mod content;
mod dialogue;
mod prompts;
mod resources;
mod tasks;
mod tools;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CompleteRequestParams,
    CompleteResult, GetPromptRequestParams, GetPromptResponse, GetTaskParams, GetTaskResult,
    Implementation, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, LoggingLevel, PaginatedRequestParams, ReadResourceRequestParams,
    ReadResourceResponse, RequestStateCodec, ServerCapabilities, ServerConfig,
    SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter, Tool,
    UnsubscribeRequestParams, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::task_manager::TaskManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use self::dialogue::{Dialogue, conclude};

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

pub(crate) async fn serve(plain_questions: bool) -> anyhow::Result<()> {
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|error| anyhow::anyhow!("no random key: {error}"))?;
    let shared = Arc::new(Shared {
        plain_questions,
        codec: RequestStateCodec::try_new(key)?,
        tool_generation: AtomicU64::new(0),
        prompt_generation: AtomicU64::new(0),
        changes: broadcast::channel(64).0,
        tasks: TaskManager::new(),
    });
    let service = StreamableHttpService::new(
        move || {
            Ok(Fixture {
                shared: shared.clone(),
                log_level: Mutex::new(LoggingLevel::Info),
            })
        },
        Arc::new(LocalSessionManager::default()),
        StreamableHttpServerConfig::default(),
    );
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("Listening on http://{}/mcp", listener.local_addr()?);
    Ok(axum::serve(listener, axum::Router::new().nest_service("/mcp", service)).await?)
}

/// One legacy session, or one modern request.
struct Fixture {
    shared: Arc<Shared>,
    log_level: Mutex<LoggingLevel>,
}

struct Shared {
    /// Whether the legacy scenarios' tools fail in the modern era, as most servers' tools do.
    plain_questions: bool,
    codec: RequestStateCodec,
    /// Part of one tool's name, so that an announced change is a real one.
    tool_generation: AtomicU64,
    /// The same for one prompt.
    prompt_generation: AtomicU64,
    changes: broadcast::Sender<List>,
    tasks: TaskManager,
}

#[derive(Clone, Copy)]
enum List {
    Tools,
    Prompts,
}

impl Shared {
    /// Changes a list and returns how many listeners were told.
    fn change(&self, list: List) -> usize {
        let generation = match list {
            List::Tools => &self.tool_generation,
            List::Prompts => &self.prompt_generation,
        };
        generation.fetch_add(1, Ordering::SeqCst);
        self.changes.send(list).unwrap_or(0)
    }
}

/// Turns JSON into one of rmcp's types, which is shorter than its builders and as well checked.
pub(crate) fn model<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(internal)
}

fn argument<'a>(arguments: &'a Value, name: &str) -> Result<&'a str, ErrorData> {
    let missing = || ErrorData::invalid_params(format!("the argument {name} is missing"), None);
    arguments[name].as_str().ok_or_else(missing)
}

pub(crate) fn internal(error: impl std::fmt::Display) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

impl ServerHandler for Fixture {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_logging()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_subscribe()
            .enable_tasks()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("fixture", "1"))
    }

    async fn list_tools(&self, _: Page, _: Context) -> Result<ListToolsResult, ErrorData> {
        model(json!({ "tools": tools::list(&self.shared) }))
    }

    // rmcp checks `Mcp-Param-*` headers against this definition.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let definition = tools::list(&self.shared)
            .into_iter()
            .find(|tool| tool["name"] == name)?;
        model(definition).ok()
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut dialogue = Dialogue::resume(
            self,
            &context,
            request.request_state,
            request.input_responses,
        )?;
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        if tasks::TOOLS.iter().any(|(name, _)| *name == request.name) {
            return conclude(tasks::call(&request.name, &arguments, &mut dialogue).await);
        }
        let outcome = tools::call(&request.name, &arguments, &mut dialogue).await;
        conclude(outcome.and_then(|result| Ok(CallToolResponse::Complete(model(result)?))))
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        _: Context,
    ) -> Result<GetTaskResult, ErrorData> {
        self.shared
            .tasks
            .get_task(&request.task_id)
            .map(GetTaskResult::new)
    }

    async fn update_task(&self, request: UpdateTaskParams, _: Context) -> Result<(), ErrorData> {
        self.shared
            .tasks
            .update_task(&request.task_id, request.input_responses)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> Result<(), ErrorData> {
        self.shared.tasks.cancel_task(&request.task_id)
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Result<ListPromptsResult, ErrorData> {
        model(json!({ "prompts": prompts::list(&self.shared) }))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let mut dialogue = Dialogue::resume(
            self,
            &context,
            request.request_state,
            request.input_responses,
        )?;
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let outcome = prompts::get(&request.name, &arguments, &mut dialogue).await;
        conclude(outcome.and_then(|result| Ok(GetPromptResponse::Complete(model(result)?))))
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        _: Context,
    ) -> Result<CompleteResult, ErrorData> {
        model(json!({ "completion": { "values": prompts::complete(&request.argument.value) } }))
    }

    async fn list_resources(&self, _: Page, _: Context) -> Result<ListResourcesResult, ErrorData> {
        model(json!({ "resources": resources::list() }))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        model(json!({ "resourceTemplates": resources::templates() }))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        model(json!({ "contents": [resources::read(&request.uri)?] }))
            .map(ReadResourceResponse::Complete)
    }

    // No resource here ever changes, so a subscription needs only a URI that exists.
    async fn subscribe(
        &self,
        request: SubscribeRequestParams,
        _: Context,
    ) -> Result<(), ErrorData> {
        resources::read(&request.uri).map(drop)
    }

    async fn unsubscribe(
        &self,
        request: UnsubscribeRequestParams,
        _: Context,
    ) -> Result<(), ErrorData> {
        resources::read(&request.uri).map(drop)
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        *self.log_level.lock() = request.level;
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.shared.changes.subscribe();
        loop {
            let list = tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                list = changes.recv() => list.map_err(internal)?,
            };
            // The sink refuses kinds that the client did not ask for, which is no fault.
            let _ = match list {
                List::Tools => subscription.sink().notify_tool_list_changed().await,
                List::Prompts => subscription.sink().notify_prompt_list_changed().await,
            };
        }
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.shared.changes.subscribe();
        tokio::spawn(async move {
            while let Ok(list) = changes.recv().await {
                let sent = match list {
                    List::Tools => context.peer.notify_tool_list_changed().await,
                    List::Prompts => context.peer.notify_prompt_list_changed().await,
                };
                if sent.is_err() {
                    break;
                }
            }
        });
    }
}
