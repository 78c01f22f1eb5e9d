//! The routes whose bodies other specifications define, and those of operations.

use serde_json::Value;

use super::{Access, Operation};
use crate::front::http::authenticate::METADATA_PATH;

const EVENTS: &str = "text/event-stream";

pub(super) fn operations() -> Vec<Operation> {
    let public = |route: &str, id, summary| Operation::new(route, id, Access::Public, summary);
    let mut operations = vec![
        public("GET /healthz", "health", "Answers while the process serves")
            .returns_text("text/plain"),
        public("GET /openapi.json", "openapi", "This document").returns::<Value>(),
        public(
            &format!("GET {METADATA_PATH}"),
            "resource_metadata",
            "Says which issuer's tokens are accepted (RFC 9728)",
        )
        .returns::<Value>()
        .answers(404, "The gateway takes no JWTs"),
    ];
    for (path, scope) in [
        ("/mcp", "all"),
        ("/mcp/servers/{server}", "server"),
        ("/mcp/groups/{group}", "group"),
    ] {
        let on = |method, verb, summary| {
            let (route, id) = (format!("{method} {path}"), format!("mcp_{verb}_{scope}"));
            Operation::new(&route, &id, Access::Caller, summary)
        };
        operations.extend([
            on("POST", "send", "Takes one MCP message, by Streamable HTTP")
                .body::<Value>()
                .returns::<Value>()
                .returns_text(EVENTS)
                .answers(202, "A notification or a response was taken"),
            on(
                "GET",
                "listen",
                "Opens a legacy session's stream of notifications",
            )
            .returns_text(EVENTS),
            on("DELETE", "end", "Ends a legacy session").answers(200, "The session is ended"),
        ]);
    }
    operations
}
