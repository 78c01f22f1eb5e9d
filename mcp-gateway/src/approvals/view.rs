//! A request for approval as the admin API, the webhook and the command line give it.

use mcp_auth::approval::Request;
use mcp_transport::wire::Json;
use schemars::JsonSchema;
use serde::Serialize;

use crate::telemetry::timestamp;

/// A call that waits for an admin.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// What approves or denies it.
    pub id: String,
    /// Who makes the call.
    pub user: String,
    /// The server's name.
    pub server: String,
    /// The server's own name for the tool.
    pub tool: String,
    /// The whole arguments, as the server will get them. A model wrote them.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub arguments: Json,
    /// The same as text to show, with a line for each, and an escape for each invisible character.
    pub arguments_text: String,
    /// Why the call needs approval.
    pub reason: Option<String>,
    /// When the call was first made.
    #[schemars(extend("format" = "date-time"))]
    pub created_at: String,
    /// When the request is forgotten.
    #[schemars(extend("format" = "date-time"))]
    pub expires_at: String,
}

impl From<Request> for ApprovalRequest {
    fn from(request: Request) -> Self {
        let question = request.question;
        Self {
            id: request.id,
            user: question.user,
            server: question.server,
            tool: question.tool,
            arguments: Json::parse(question.arguments.as_str()).unwrap_or(Json::NULL),
            arguments_text: question.arguments.to_lines(),
            reason: question.reason,
            created_at: timestamp(request.created_at),
            expires_at: timestamp(request.expires_at),
        }
    }
}
