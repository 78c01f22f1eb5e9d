//! `tool_call` and `tool_call_read_only`, for clients that never list again. They only unwrap: the call
//! itself takes the way of a direct one, with the same `_meta`, `task`, `requestState` and answers.

use async_trait::async_trait;
use mcp_cache::search::{
    CALL_TOOL, READ_ONLY_CALL_TOOL, SEARCH_TOOL, call_tool, read_only_call_tool,
};
use mcp_cache::{Catalog, Route, ToolHints};
use mcp_transport::wire::{Json, Object, Request, RpcError};

use super::OwnTool;
use crate::failure::Reply;
use crate::pipeline::params::routing_text;
use crate::pipeline::resolve::Tool;
use crate::pipeline::results::add_text;
use crate::pipeline::{Context, search};
use crate::{Failure, FailureKind};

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

/// A tool that runs another. Its calls are unwrapped before a tool is looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pipeline) enum Wrapper {
    /// `tool_call`.
    Any,
    /// `tool_call_read_only`.
    ReadOnly,
}

impl Wrapper {
    fn named(name: &str) -> Option<Self> {
        [Self::Any, Self::ReadOnly]
            .into_iter()
            .find(|it| it.name() == name)
    }
}

#[async_trait]
impl OwnTool for Wrapper {
    fn name(&self) -> &str {
        match self {
            Self::Any => CALL_TOOL,
            Self::ReadOnly => READ_ONLY_CALL_TOOL,
        }
    }

    fn is_offered(&self, context: &Context) -> bool {
        search::applies(context)
    }

    fn definition(&self, _: &Context, _: &Catalog) -> Object {
        match self {
            Self::Any => call_tool(),
            Self::ReadOnly => read_only_call_tool(),
        }
    }

    /// Only a call that wrapped a wrapper gets here.
    async fn run(&self, _: &Context, _: Request) -> Reply {
        let problem = "`name` must be that of another tool";
        Err(Failure::tool_error(FailureKind::Invalid, problem))
    }
}

/// Makes a call of a wrapper into the call that it wraps. Says which wrapper that was, if any.
pub(in crate::pipeline) fn unwrap(
    context: &mut Context,
    call: &mut Request,
) -> Result<Option<Wrapper>, Failure> {
    if !search::applies(context) {
        return Ok(None);
    }
    let Some(wrapper) = Wrapper::named(&routing_text(&call.params, "name")?) else {
        return Ok(None);
    };
    context.record.found(wrapper.name());
    let refuse = |error: RpcError| Failure::tool_error(FailureKind::Invalid, &error.message());
    unwrap_params(wrapper, &mut call.params).map_err(refuse)?;
    Ok(Some(wrapper))
}

/// Refuses the tool `name` if it is not what `wrapper` has promised the client.
pub(in crate::pipeline) fn check_hints(
    wrapper: Option<Wrapper>,
    name: &str,
    hints: impl FnOnce() -> ToolHints,
) -> Result<(), Failure> {
    if wrapper != Some(Wrapper::ReadOnly) || hints().is_read_only {
        return Ok(());
    }
    let problem =
        format!("The tool `{name}` is not marked read-only, and was not run. Use `{CALL_TOOL}`.");
    Err(Failure::tool_error(FailureKind::Invalid, &problem))
}

/// The `failure` to find a wrapped call's tool, worded for the model.
pub(in crate::pipeline) fn explain_unknown(failure: Failure) -> Failure {
    let advice = format!("`{SEARCH_TOOL}` gives the exact names.");
    let message = failure.to_string();
    failure.into_tool_error([message.as_str(), &advice])
}

/// Adds the tool's schema to a `reply` that rejects a wrapped call's arguments. The model may never
/// have been shown that.
pub(in crate::pipeline) fn explain_rejection(is_wrapped: bool, tool: &Tool, reply: Reply) -> Reply {
    let (true, Tool::Server(tool)) = (is_wrapped, tool) else {
        return reply;
    };
    match reply {
        Ok(mut result) if blames_arguments(&result) => {
            add_text(&mut result, &reminder(&tool.route));
            Ok(result)
        }
        Err(failure)
            if let Some(error) = failure.rpc_error().cloned()
                && error.code() == RpcError::INVALID_PARAMS =>
        {
            let (message, reminder) = (error.message(), reminder(&tool.route));
            let texts = [
                Some(&*message),
                error.data().map(Json::as_str),
                Some(&reminder),
            ];
            Err(failure.into_tool_error(texts.into_iter().flatten()))
        }
        reply => reply,
    }
}

/// The tool that `params` of a `tools/call` would have a wrapper run.
pub(crate) fn wrapped_name(params: &Object) -> Option<String> {
    Wrapper::named(&params.text("name")?)?;
    routing_text(&params.object("arguments")?, "name").ok()
}

/// Makes `params` those of the direct call.
fn unwrap_params(wrapper: Wrapper, params: &mut Object) -> Result<(), RpcError> {
    let wrapping = params.object("arguments").unwrap_or_default();
    let name = routing_text(&wrapping, "name")?;
    // A model may put the tool's arguments beside its name, and the tool must not run without them.
    if let Some((stray, _)) = wrapping
        .iter()
        .find(|(key, _)| !matches!(*key, "name" | "arguments"))
    {
        return Err(RpcError::invalid_params(format!(
            "`{stray:.64}` is not a parameter of `{}`; the tool's own go inside `arguments`",
            wrapper.name()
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
    Ok(())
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
