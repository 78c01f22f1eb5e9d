//! W3C trace context that came in HTTP headers. MCP carries it in `_meta`, under the same names.

use std::sync::Arc;

use http::HeaderMap;
use mcp_transport::wire::names::META;
use mcp_transport::wire::{Object, Request};

pub(crate) const TRACEPARENT: &str = "traceparent";
pub(super) const TRACESTATE: &str = "tracestate";
/// What the specification asks every participant to pass on.
const MAX_STATE_BYTES: usize = 512;

pub(crate) struct TraceHeaders {
    parent: String,
    state: Option<String>,
}

impl TraceHeaders {
    /// `None` unless there is exactly one `traceparent`, and it is well formed.
    pub(crate) fn of(headers: &HeaderMap) -> Option<Arc<Self>> {
        let mut parents = headers.get_all(TRACEPARENT).iter();
        let parent = parents.next().filter(|_| parents.next().is_none())?;
        let parent = parent.to_str().ok().filter(|it| is_traceparent(it))?;
        let states = headers.get_all(TRACESTATE).iter();
        let states: Vec<_> = states.filter_map(|state| state.to_str().ok()).collect();
        let state = Some(states.join(",")).filter(|it| (1..=MAX_STATE_BYTES).contains(&it.len()));
        Some(Arc::new(Self {
            parent: parent.into(),
            state,
        }))
    }

    pub(super) fn to_meta(&self) -> Object {
        let mut meta = Object::new().with(TRACEPARENT, self.parent.as_str());
        if let Some(state) = &self.state {
            meta.set(TRACESTATE, state.as_str());
        }
        meta
    }

    /// Gives `request` this context, unless it has one of its own.
    pub(super) fn pass_to(&self, request: &mut Request) {
        let meta = request.params.object(META);
        if !meta.is_some_and(|meta| meta.has(TRACEPARENT)) {
            set_context(request, &self.to_meta());
        }
    }
}

/// Replaces the trace context in `request`. A `_meta` that cannot be opened stays as it is.
pub(super) fn set_context(request: &mut Request, context: &Object) {
    if request.params.has(META) && request.params.object(META).is_none() {
        return;
    }
    request.params.edit(META, |meta| {
        meta.remove(TRACESTATE);
        for (key, value) in context.iter() {
            meta.set(key, value.clone());
        }
    });
}

pub(super) fn is_traceparent(text: &str) -> bool {
    let is_hex = |field: &str| {
        field
            .bytes()
            .all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |id: &str, digits| id.len() == digits && id.bytes().any(|b| b != b'0');
    let fields: Vec<_> = text.splitn(5, '-').collect();
    let [version, trace, span, flags, later @ ..] = &fields[..] else {
        return false;
    };
    // A later version may add fields.
    (later.is_empty() || (*version != "00" && text.len() <= MAX_STATE_BYTES))
        && fields[..4].iter().copied().all(is_hex)
        && (version.len(), flags.len()) == (2, 2)
        && *version != "ff"
        && is_id(trace, 32)
        && is_id(span, 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_fill_in_for_a_request_that_names_no_trace() {
        let parent = "00-11112222333344445555666677778888-1111222233334444-01";
        let mut headers = HeaderMap::new();
        for (name, value) in [
            (TRACEPARENT, parent),
            (TRACESTATE, "a=1"),
            (TRACESTATE, "b=2"),
        ] {
            headers.append(name, value.parse().unwrap());
        }
        let filled = format!(r#"{{"x":1,"traceparent":"{parent}","tracestate":"a=1,b=2"}}"#);
        for (before, after) in [
            (r#"{"tracestate":"stray=1","x":1}"#, &*filled),
            (r#"{"traceparent":"own"}"#, r#"{"traceparent":"own"}"#),
            (r#"{"x":1,"x":2}"#, r#"{"x":1,"x":2}"#),
        ] {
            let meta = mcp_transport::wire::Json::parse(before).unwrap();
            let mut request = Request::new("tools/call", Object::new().with(META, meta));
            TraceHeaders::of(&headers).unwrap().pass_to(&mut request);
            assert_eq!(request.params.get(META).unwrap().as_str(), after);
        }
        headers.append(TRACEPARENT, parent.parse().unwrap());
        assert!(TraceHeaders::of(&headers).is_none());
    }

    #[test]
    fn only_a_well_formed_parent_counts() {
        let good = "00-1111222233334444555566667777888a-1111222233334444-01";
        assert!(is_traceparent(good));
        assert!(is_traceparent(&format!("01{}-more", &good[2..])));
        for bad in [
            String::new(),
            good.to_uppercase(),
            format!("{good}-more"),
            good.replace("00-", "ff-"),
            good.replace("-01", "-1"),
            good.replace("8a-", "-"),
            good.replace("-1111222233334444-", "-0000000000000000-"),
        ] {
            assert!(!is_traceparent(&bad), "{bad}");
        }
    }
}
