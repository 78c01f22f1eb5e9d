//! The arguments that an operator has fixed for a tool.

use std::collections::BTreeMap;

use mcp_config::{Redactor, Secret, Server, case};
use mcp_transport::wire::{Json, Object, Request, RpcError};

use super::params::arguments_of;
use super::resolve::Tool;

/// Gives `call` the fixed arguments of `tool`, in place of any that it has by those names in any case.
pub(super) fn apply(tool: &Tool, call: &mut Request) -> Result<(), RpcError> {
    fixed_for(tool).map_or(Ok(()), |fixed| set(fixed, call))
}

/// The same for the task worker's `call` of a toolset's hidden tool, which no catalog has.
pub(super) fn apply_to_upkeep(server: &Server, call: &mut Request) -> Result<(), RpcError> {
    let fixed = (call.params.text("name")).and_then(|name| fixed_on(server, &name));
    fixed.map_or(Ok(()), |fixed| set(fixed, call))
}

fn set(fixed: &BTreeMap<String, Secret>, call: &mut Request) -> Result<(), RpcError> {
    let mut arguments = arguments_of(call).map_err(RpcError::invalid_params)?;
    arguments.retain(|key| !fixed.keys().any(|name| case::is_variant(name, key)));
    for (name, value) in fixed {
        let unusable = |_| RpcError::internal(format!("The fixed argument {name:?} is not JSON"));
        arguments.set(name, Json::parse(value.expose()).map_err(unusable)?);
    }
    call.params.set("arguments", arguments);
    Ok(())
}

/// `arguments` without the values of those fixed ones that look like secrets, for a person to see.
pub(super) fn masked(tool: &Tool, mut arguments: Object) -> Object {
    if let (Some(fixed), Tool::Server(tool)) = (fixed_for(tool), tool) {
        let redactor = Redactor::for_credentials(tool.listed_by().config());
        for (name, value) in fixed {
            if Redactor::names_secret(name) || redactor.redact(value.expose()) != value.expose() {
                arguments.set(name, "[REDACTED]");
            }
        }
    }
    arguments
}

fn fixed_for(tool: &Tool) -> Option<&BTreeMap<String, Secret>> {
    let Tool::Server(tool) = tool else {
        return None;
    };
    fixed_on(tool.listed_by().config(), tool.route.own_name())
}

fn fixed_on<'a>(server: &'a Server, tool: &str) -> Option<&'a BTreeMap<String, Secret>> {
    let changes = server.tool_overrides.get(tool)?;
    Some(&changes.fixed_arguments).filter(|fixed| !fixed.is_empty())
}
