//! Reading the parameters that decide where a request goes.

use mcp_config::case;
use mcp_transport::wire::{Json, Object, Request, RpcError};

/// Whether `key` is also there in another case.
fn has_case_variant(params: &Object, key: &str) -> bool {
    params.iter().any(|(other, _)| case::is_variant(other, key))
}

/// A member that decides where a request goes.
pub(super) fn routing_member<'a>(params: &'a Object, key: &str) -> Result<&'a Json, RpcError> {
    let member = params.get(key).filter(|_| !has_case_variant(params, key));
    member.ok_or_else(|| {
        RpcError::invalid_params(format!("`{key}` must be given once, in lower case"))
    })
}

pub(super) fn routing_text(params: &Object, key: &str) -> Result<String, RpcError> {
    let text = routing_member(params, key)?.text().map(Into::into);
    text.ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string")))
}

/// The arguments of a tool call, for a check. That must see what the server will, so arguments that
/// could be read two ways are refused.
pub(super) fn arguments_of(call: &Request) -> Result<Object, String> {
    match unopened_arguments_of(call)? {
        Some(arguments) => arguments.object().map_err(|e| format!("`arguments` {e}")),
        None => Ok(Object::new()),
    }
}

/// [`arguments_of`] as JSON text, for a check that opens them itself.
pub(super) fn arguments_text_of(call: &Request) -> Result<&str, String> {
    Ok(unopened_arguments_of(call)?.map_or("{}", Json::as_str))
}

fn unopened_arguments_of(call: &Request) -> Result<Option<&Json>, String> {
    if has_case_variant(&call.params, "arguments") {
        return Err("`arguments` must be written in lower case".into());
    }
    Ok(call.params.get("arguments").filter(|it| !it.is_null()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_variant_is_made_by_any_letter_that_folds_to_one_of_the_keys_own() {
        let has = |other| has_case_variant(&Object::new().with(other, 1), "tasks");
        assert_eq!(["Tasks", "taſks", "tas\u{212a}s"].map(has), [true; 3]);
        assert_eq!(["tasks", "täsks", "task"].map(has), [false; 3]);
    }
}
