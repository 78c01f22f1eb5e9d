//! The tools that stand in for resources and prompts. Their results have Hermes Agent's shapes.

use mcp_cache::{Route, ServerCatalog, Utility};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, ListKind, Object, Outcome, Request, RpcError};

use super::pipeline::routing_text;
use super::resources::not_found;
use super::results::text_result;
use super::{Gateway, Origin};
use crate::telemetry::{Denial, note};

impl Gateway {
    /// Each belongs to one server, so it speaks that server's own names and URIs.
    pub(super) async fn run_utility(
        &self,
        origin: &Origin,
        server: &ServerCatalog,
        utility: Utility,
        call: Request,
    ) -> Outcome {
        let outcome = match utility {
            Utility::ListResources => {
                let keys = ["uri", "name", "description", "mimeType"];
                self.summarise(origin, server, ListKind::Resources, &keys)
                    .await
            }
            Utility::ListPrompts => {
                let keys = ["name", "description", "arguments"];
                self.summarise(origin, server, ListKind::Prompts, &keys)
                    .await
            }
            _ => self.fetch(origin, server, utility, call).await,
        };
        Ok(match outcome {
            Ok(result) if result.has("resultType") => result,
            Ok(result) => text_result(result.to_json().as_str(), false, origin),
            Err(error) => {
                let error = Object::new().with("error", &*error.message());
                text_result(error.to_json().as_str(), true, origin)
            }
        })
    }

    async fn summarise(
        &self,
        origin: &Origin,
        server: &ServerCatalog,
        kind: ListKind,
        keys: &[&str],
    ) -> Outcome {
        let catalog = self.cache(origin).for_list(kind, Some(server.name())).await;
        let view = catalog.server(server.name()).unwrap_or(server).view();
        let is_granted = |route: &&Route| origin.grant.admits(server.name(), route.own_name());
        let entries = view
            .entries(kind)
            .filter(is_granted)
            .map(|route| only(route.definition(), keys));
        Ok(Object::new().with(kind.words().entries, entries.collect::<Json>()))
    }

    /// The tool's answer, or a request for input as it came.
    async fn fetch(
        &self,
        origin: &Origin,
        server: &ServerCatalog,
        utility: Utility,
        call: Request,
    ) -> Outcome {
        let arguments = call.params.object("arguments").unwrap_or_default();
        let mut params = only(&call.params, &["_meta", "inputResponses", "requestState"]);
        let catalog = self.cache(origin).current();
        let request = if utility == Utility::ReadResource {
            let uri = routing_text(&arguments, "uri")?;
            let own_uri = super::origin::own_uri(&catalog, server, &uri);
            if !origin.may_read(server.name(), own_uri) {
                note(|call| call.deny(Denial::Grant));
                return Err(not_found(origin, &uri));
            }
            params.set("uri", own_uri);
            Request::new(method::READ_RESOURCE, params)
        } else {
            let name = routing_text(&arguments, "name")?;
            if !origin.grant.admits(server.name(), &name) {
                note(|call| call.deny(Denial::Grant));
                return Err(RpcError::invalid_params(format!(
                    "Unknown prompt: {name:.200}"
                )));
            }
            params.set("name", name.as_str());
            if let Some(arguments) = arguments.get("arguments").filter(|a| !a.is_null()) {
                params.set("arguments", arguments.clone());
            }
            Request::new(method::GET_PROMPT, params)
        };

        let mut alone = origin.clone();
        alone.server = Some(server.name().into());
        let result = self.relay(&alone, &catalog, server, &request).await?;
        if result.text("resultType").as_deref() == Some("input_required") {
            return Ok(result);
        }
        match utility {
            Utility::ReadResource => contents_as_text(&result),
            _ => messages_as_text(&result),
        }
    }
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
    let as_text = |content: &Object| match content.text("text") {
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
