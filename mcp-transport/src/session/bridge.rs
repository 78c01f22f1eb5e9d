//! Puts an outcome into the client's era. Within one era a valid outcome does not change.

use crate::Client;
use crate::wire::names::{META, meta, method};
use crate::wire::{Json, ListKind, Object, Outcome, Request, RpcError, Version};

pub(super) fn translate(
    outcome: Outcome,
    request: &Request,
    from: Version,
    to: &Client,
) -> Outcome {
    match (from.is_modern(), to.version.is_modern()) {
        (_, true) => match outcome {
            Ok(result) => Ok(modern_result(result, request, from)),
            Err(error) if from.is_modern() => Err(error),
            Err(error) => modern_error(error, request, to),
        },
        (true, false) => outcome
            .map(|result| legacy_result(result, request))
            .map_err(|error| legacy_error(error, request)),
        _ => outcome,
    }
}

fn is_cacheable(request: &Request) -> bool {
    matches!(request.method(), method::READ_RESOURCE | method::GET_SKILL)
        || ListKind::read_by(request.method()).is_some()
}

/// Modern clients refuse a result that lacks these members, which some modern servers omit too.
fn modern_result(mut result: Object, request: &Request, from: Version) -> Object {
    if !from.is_modern() || !result.has("resultType") {
        result.set("resultType", "complete");
    }
    // The server promised nothing, so the hints are the strictest.
    if is_cacheable(request) && result.text("resultType").as_deref() == Some("complete") {
        for (hint, strictest) in [("ttlMs", Json::from(0)), ("cacheScope", "private".into())] {
            if !result.has(hint) {
                result.set(hint, strictest);
            }
        }
    }
    result
}

fn legacy_result(mut result: Object, request: &Request) -> Object {
    result.remove("resultType");
    result.edit(META, |meta| meta.remove(meta::SERVER_INFO));
    if is_cacheable(request) {
        result.remove("ttlMs");
        result.remove("cacheScope");
    }
    // Legacy clients refuse a whole result whose structured content is not an object.
    let structured = result.get("structuredContent");
    if let Some(value) = structured.filter(|value| !value.is_object()).cloned() {
        result.set("structuredContent", Object::new().with("result", value));
    }
    result
}

fn modern_error(error: RpcError, request: &Request, client: &Client) -> Outcome {
    match error.code() {
        RpcError::RESOURCE_NOT_FOUND => Err(error.with_code(RpcError::INVALID_PARAMS)),
        // In the legacy era these are a server's own; in the modern one they blame the client's hop.
        RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH => {
            Err(error.with_code(RpcError::INTERNAL_ERROR))
        }
        RpcError::URL_ELICITATION_REQUIRED => visit_and_retry(&error, request, client)
            .ok_or_else(|| error.with_code(RpcError::INTERNAL_ERROR)),
        _ => Err(error),
    }
}

/// "Visit these URLs, then call again" is an error in the legacy era and a result in the modern one.
fn visit_and_retry(error: &RpcError, request: &Request, client: &Client) -> Option<Object> {
    let answers = request.params.object("inputResponses").unwrap_or_default();
    let accepted = |answer: &Json| {
        answer
            .object()
            .is_ok_and(|a| a.text("action").as_deref() == Some("accept"))
    };
    if !answers.iter().all(|(_, answer)| accepted(answer)) {
        return None;
    }

    let mut requests = Object::new();
    for (index, params) in url_elicitations(error)?.into_iter().enumerate() {
        let mut elicit = Request::new(method::ELICIT, params);
        elicit.params.remove("elicitationId");
        client.check_capability(&elicit).ok()?;
        let entry = Object::new().with("method", method::ELICIT);
        requests.set(&format!("url-{index}"), entry.with("params", elicit.params));
    }
    let result = Object::new().with("resultType", "input_required");
    (!requests.is_empty()).then(|| result.with("inputRequests", requests))
}

pub(super) fn url_elicitations(error: &RpcError) -> Option<Vec<Object>> {
    let data = error
        .data()
        .filter(|_| error.code() == RpcError::URL_ELICITATION_REQUIRED)?;
    let elicitations = data.object().ok()?.get("elicitations")?.array()?;
    let kept = elicitations.iter().take(super::inputs::MAX_QUESTIONS);
    kept.map(|params| params.object().ok()).collect()
}

fn legacy_error(error: RpcError, request: &Request) -> RpcError {
    // The URI is the only parameter of a read, so that is what was wrong with it.
    if request.method() == method::READ_RESOURCE && error.code() == RpcError::INVALID_PARAMS {
        return error.with_code(RpcError::RESOURCE_NOT_FOUND);
    }
    error
}
