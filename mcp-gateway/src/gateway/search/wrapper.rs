//! `tool_call`, for clients that never list again. It only unwraps: the call itself takes the way of
//! a direct one, with the same `_meta`, `task`, `requestState` and answers.

use async_trait::async_trait;
use mcp_cache::search::{self, CALL_TOOL, SEARCH_TOOL};
use mcp_cache::{Catalog, Route};
use mcp_transport::wire::{Json, ListKind, Object, Outcome, Request, RpcError};

use crate::gateway::own_tools::OwnTool;
use crate::gateway::pipeline::routing_text;
use crate::gateway::results::{add_text, text_result};
use crate::gateway::{Gateway, Origin};

/// A tool error has no code, so this is how the SDKs and their validators speak of arguments.
const COMPLAINTS: [&str; 14] = [
    "-32602",
    "validation",
    "invalid argument",
    "invalid param",
    "invalid input",
    "invalid type",
    "is required",
    "required argument",
    "required param",
    "required property",
    "missing required",
    "missing field",
    "unknown field",
    "unexpected keyword",
];

pub(in crate::gateway) struct CallTool;

#[async_trait]
impl OwnTool for CallTool {
    fn name(&self) -> &str {
        CALL_TOOL
    }

    fn is_offered(&self, gateway: &Gateway, origin: &Origin) -> bool {
        gateway.deferral(origin).is_some()
    }

    fn definition(&self, _: &Gateway, _: &Origin, _: &Catalog) -> Object {
        search::call_tool()
    }

    async fn run(&self, gateway: &Gateway, origin: &Origin, mut call: Request) -> Outcome {
        let name = match unwrap(&mut call.params) {
            Ok(name) => name,
            Err(error) => return Ok(text_result(&error.message(), true, origin)),
        };
        if gateway.own_tool(origin, &name).is_some() {
            return gateway.call_tool(origin, call).await;
        }
        let lookup = gateway.look_up(origin, ListKind::Tools, name).await;
        let route = match gateway.resolve(origin, &lookup).await {
            Ok(route) => route,
            Err(unknown) => {
                let mut result = text_result(&unknown.message(), true, origin);
                add_text(
                    &mut result,
                    &format!("`{SEARCH_TOOL}` gives the exact names."),
                );
                return Ok(result);
            }
        };
        let mut direct = origin.clone();
        direct.uses_tool_search = false;
        direct.lookup = Some(lookup.clone());
        let mut rejection = match gateway.call_tool(&direct, call).await {
            Ok(result) if blames_arguments(&result) => result,
            // A model reads a tool's error, but may never be shown a protocol error.
            Err(error) if error.code() == RpcError::INVALID_PARAMS => {
                let mut result = text_result(&error.message(), true, origin);
                error
                    .data()
                    .inspect(|data| add_text(&mut result, data.as_str()));
                result
            }
            outcome => return outcome,
        };
        add_text(&mut rejection, &reminder(route));
        Ok(rejection)
    }
}

/// The tool that `params` of a `tools/call` would have `tool_call` run.
pub(crate) fn wrapped_name(params: &Object) -> Option<String> {
    params.text("name").filter(|name| name == CALL_TOOL)?;
    routing_text(&params.object("arguments")?, "name").ok()
}

/// Makes `params` those of the direct call, and returns the tool's name.
fn unwrap(params: &mut Object) -> Result<String, RpcError> {
    let wrapping = params.object("arguments").unwrap_or_default();
    let name = routing_text(&wrapping, "name")?;
    if name == CALL_TOOL {
        return Err(RpcError::invalid_params(
            "`name` must be that of another tool",
        ));
    }
    // A model may put the tool's arguments beside its name, and the tool must not run without them.
    if let Some((stray, _)) = wrapping
        .iter()
        .find(|(key, _)| !matches!(*key, "name" | "arguments"))
    {
        return Err(RpcError::invalid_params(format!(
            "`{stray:.64}` is not a parameter of `{CALL_TOOL}`; the tool's own go inside `arguments`"
        )));
    }
    let given = wrapping.get("arguments").filter(|it| !it.is_null());
    let arguments = match given.map(|given| (given, given.text())) {
        None => Object::new().into(),
        Some((_, Some(text))) if text.trim().is_empty() => Object::new().into(),
        Some((_, Some(text))) => Json::parse(text).map_err(|error| {
            RpcError::invalid_params(format!("`arguments` is not valid JSON: {error}"))
        })?,
        Some((given, None)) => given.clone(),
    };
    if !arguments.is_object() {
        return Err(RpcError::invalid_params(
            "`arguments` must be an object, or the JSON text of one",
        ));
    }
    params.set("name", name.as_str());
    params.set("arguments", arguments);
    Ok(name)
}

fn blames_arguments(result: &Object) -> bool {
    let content = result.get("content");
    let content = content.filter(|_| result.get("isError").is_some_and(Json::is_true));
    let text = content.map(|it| format!("{:.4096}", it.as_str()).to_lowercase());
    text.is_some_and(|text| COMPLAINTS.iter().any(|words| text.contains(words)))
}

fn reminder(route: &Route) -> String {
    let schema = route
        .definition()
        .get("inputSchema")
        .unwrap_or(&Json::NULL)
        .clone();
    format!("The parameters of `{}` are: {schema}", route.name())
}
