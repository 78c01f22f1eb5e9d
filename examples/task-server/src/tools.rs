//! The five tools. Four of them make up a task toolset, and `run_tests` is merely slow.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::handler::server::tool::parse_json_object;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::release::{Channel, Release};

#[derive(Clone, Default)]
pub(crate) struct Tools {
    releases: Arc<Mutex<HashMap<String, Release>>>,
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    version: String,
    /// How long the build takes.
    seconds: u16,
}

#[derive(Deserialize, JsonSchema)]
struct Handle {
    task_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Answer {
    task_id: String,
    input: Choice,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    channel: Channel,
}

#[derive(Deserialize, JsonSchema)]
struct Tests {
    /// How long they take.
    seconds: u16,
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("task-server", "1"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![
            tool::<Start>("start_release", "Builds a version and publishes it."),
            tool::<Handle>("release_status", "Reports on a release."),
            tool::<Handle>("cancel_release", "Stops a release."),
            tool::<Answer>("answer_release", "Names the channel for a release."),
            tool::<Tests>("run_tests", "Runs the tests, and answers when they end."),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let content = match &*request.name {
            "start_release" => self.start(parse_json_object(arguments)?),
            "release_status" => {
                let Handle { task_id } = parse_json_object(arguments)?;
                self.report_after(&task_id, |_| {})
            }
            "cancel_release" => {
                let Handle { task_id } = parse_json_object(arguments)?;
                self.report_after(&task_id, Release::cancel)
            }
            "answer_release" => {
                let Answer { task_id, input } = parse_json_object(arguments)?;
                self.report_after(&task_id, |release| release.publish(input.channel))
            }
            "run_tests" => {
                let Tests { seconds } = parse_json_object(arguments)?;
                tokio::time::sleep(Duration::from_secs(seconds.into())).await;
                json!({"passed": true, "seconds": seconds})
            }
            name => return Err(ErrorData::invalid_params(format!("no tool {name}"), None)),
        };
        // Of a toolset's replies the gateway reads only `structuredContent`.
        Ok(CallToolResult::structured(content).into())
    }
}

impl Tools {
    fn start(&self, Start { version, seconds }: Start) -> Value {
        // A counter would start again with the server, and give an old task a new release.
        let task_id = format!("release-{:016x}", fastrand::u64(..));
        let release = Release::start(version, Duration::from_secs(seconds.into()));
        self.releases.lock().insert(task_id.clone(), release);
        json!({"task_id": task_id, "status": "running"})
    }

    fn report_after(&self, task_id: &str, change: impl FnOnce(&mut Release)) -> Value {
        let mut report = match self.releases.lock().get_mut(task_id) {
            Some(release) => {
                change(release);
                release.report()
            }
            // This code ends the task. An error would have the gateway try again.
            None => json!({"status": "failed", "error_code": "task_not_found"}),
        };
        report["task_id"] = task_id.into();
        report
    }
}

fn tool<Arguments: JsonSchema + 'static>(name: &'static str, description: &'static str) -> Tool {
    Tool::new(name, description, JsonObject::new()).with_input_schema::<Arguments>()
}
