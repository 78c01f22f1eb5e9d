//! The tools that stand in for resources and prompts. Their results have Hermes Agent's shapes.

use mcp_cache::{Route, Utility};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, ListKind, Object, Outcome, Request, RpcError};

use super::params::routing_text;
use super::resolve::ServerTool;
use super::resources::not_found;
use super::results::text_result;
use super::{Context, skills, upstream};
use crate::failure::Reply;
use crate::origin::own_uri;
use crate::{Denial, Failure, FailureKind};

/// Runs a utility. Each belongs to one server, so it speaks that server's own names and URIs.
pub(super) async fn run(
    context: &Context,
    tool: &ServerTool,
    utility: Utility,
    call: Request,
) -> Reply {
    let reply = match utility {
        Utility::ListResources => {
            let keys = ["uri", "name", "description", "mimeType"];
            Ok(summarise(context, tool, ListKind::Resources, &keys).await)
        }
        Utility::ListPrompts => {
            let keys = ["name", "description", "arguments"];
            Ok(summarise(context, tool, ListKind::Prompts, &keys).await)
        }
        _ => fetch(context, tool, utility, call).await,
    };
    match reply {
        Ok(result) if result.has("resultType") => Ok(result),
        Ok(result) => Ok(text_result(result.to_json().as_str(), false)),
        Err(failure) => {
            let error = Object::new().with("error", failure.to_string().as_str());
            Err(failure.into_tool_error([error.to_json().as_str()]))
        }
    }
}

async fn summarise(context: &Context, tool: &ServerTool, kind: ListKind, keys: &[&str]) -> Object {
    let (server, cache) = (tool.server.name(), context.catalog_cache());
    let catalog = cache.for_list(kind, Some(server)).await;
    let view = catalog.server(server).unwrap_or(tool.listed_by()).view();
    let is_granted = |route: &&Route| context.origin.grant.admits(server, route.own_name());
    let entries = view.entries(kind).filter(is_granted);
    let entries = entries.map(|route| only(route.definition(), keys));
    Object::new().with(kind.words().entries, entries.collect::<Json>())
}

/// The tool's answer, or a request for input as it came.
async fn fetch(context: &Context, tool: &ServerTool, utility: Utility, call: Request) -> Reply {
    let (origin, server) = (&context.origin, tool.server.name());
    let arguments = call.params.object("arguments").unwrap_or_default();
    let mut params = only(&call.params, &["_meta", "inputResponses", "requestState"]);
    let ungranted = |error| Failure::new(FailureKind::Denied(Denial::Grant), error);
    let request = if utility == Utility::ReadResource {
        let uri = routing_text(&arguments, "uri")?;
        let own_uri = own_uri(&tool.catalog, tool.listed_by(), &uri);
        if !origin.may_read(server, &own_uri) {
            return Err(ungranted(not_found(origin, &uri)));
        }
        skills::refuse_withheld(tool.listed_by(), &own_uri)?;
        params.set("uri", &*own_uri);
        Request::new(method::READ_RESOURCE, params)
    } else {
        let name = routing_text(&arguments, "name")?;
        if !origin.grant.admits(server, &name) {
            let unknown = format!("Unknown prompt: {name:.200}");
            return Err(ungranted(RpcError::invalid_params(unknown)));
        }
        params.set("name", name.as_str());
        if let Some(arguments) = arguments.get("arguments").filter(|a| !a.is_null()) {
            params.set("arguments", arguments.clone());
        }
        Request::new(method::GET_PROMPT, params)
    };

    let result = upstream::relay(context, server, &request).await?;
    if result.text("resultType").as_deref() == Some("input_required") {
        return Ok(result);
    }
    let flattened = match utility {
        Utility::ReadResource => contents_as_text(&result),
        _ => messages_as_text(&result),
    };
    flattened.map_err(Failure::of_server)
}

fn only(object: &Object, keys: &[&str]) -> Object {
    let members = keys
        .iter()
        .filter_map(|key| Some((key, object.get(key)?.clone())));
    members.fold(Object::new(), |kept, (key, value)| kept.with(key, value))
}

fn objects(result: &Object, key: &str) -> Result<Vec<Object>, RpcError> {
    let items = result.get(key).and_then(Json::array);
    let items = items.ok_or_else(|| RpcError::internal(format!("The reply holds no `{key}`")))?;
    Ok(items.iter().filter_map(|item| item.object().ok()).collect())
}

fn contents_as_text(result: &Object) -> Outcome {
    let as_text = |content: &Object| match content.lossy_text("text") {
        Some(text) => text.into_owned(),
        None => {
            let bytes = content
                .text("blob")
                .unwrap_or_default()
                .trim_end_matches('=')
                .len()
                * 3
                / 4;
            let kind = content.text("mimeType").unwrap_or("unknown type".into());
            format!("[binary data: {bytes} bytes of {kind}]")
        }
    };
    let texts: Vec<_> = objects(result, "contents")?.iter().map(as_text).collect();
    Ok(Object::new().with("result", texts.join("\n").as_str()))
}

fn messages_as_text(result: &Object) -> Outcome {
    let flatten = |message: &Object| {
        let mut flat = only(message, &["role", "content"]);
        if let Some(text) = message
            .object("content")
            .and_then(|c| c.get("text").cloned())
        {
            flat.set("content", text);
        }
        flat
    };
    let messages: Json = objects(result, "messages")?.iter().map(flatten).collect();
    Ok(only(result, &["description"]).with("messages", messages))
}
