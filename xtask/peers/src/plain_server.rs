//! A stdio server of both eras whose tools ask the plain way, which works only in a legacy session.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::schemars::JsonSchema;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::json;

use crate::fixture::{internal, model};

pub(crate) async fn serve() -> anyhow::Result<()> {
    let server = PlainServer.serve(rmcp::transport::stdio()).await?;
    server.waiting().await?;
    Ok(())
}

struct PlainServer;

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Person {
    name: String,
}

rmcp::elicit_safe!(Person);

impl ServerHandler for PlainServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("plain", "1"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = json!({ "type": "object", "properties": {} });
        model(json!({ "tools": [
            { "name": "greet", "description": "Asks the user's name.", "inputSchema": schema },
            { "name": "consult", "description": "Asks the client's model.", "inputSchema": schema },
            { "name": "motto", "description": "Asks nothing.", "inputSchema": schema },
        ] }))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let peer = &context.peer;
        let content = match &*request.name {
            "greet" => {
                let person = peer.elicit::<Person>("Who is there?").await;
                let person = person.map_err(internal)?;
                let person = person.ok_or_else(|| internal("the form came back empty"))?;
                json!({ "type": "text", "text": format!("Welcome, {}.", person.name) })
            }
            "consult" => {
                let question = json!({ "type": "text", "text": "What is Earth like?" });
                let messages = json!([{ "role": "user", "content": question }]);
                let request = model(json!({ "messages": messages, "maxTokens": 20 }))?;
                let reply = peer.create_message(request).await.map_err(internal)?;
                json!(reply.message.content)
            }
            "motto" => json!({ "type": "text", "text": "Ask plainly." }),
            name => return Err(ErrorData::invalid_params(format!("no tool {name}"), None)),
        };
        model(json!({ "content": [content] })).map(CallToolResponse::Complete)
    }
}
