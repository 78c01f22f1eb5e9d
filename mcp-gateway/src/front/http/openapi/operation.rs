//! What a module says about one of its routes.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::front::http::problem::ProblemBody;

type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

const JSON: &str = "application/json";

/// Whose bearer token a route takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Public,
    /// Any caller's; none if the gateway has no `auth`.
    Caller,
    Admin,
}

/// One method on one path.
///
/// ```text
/// Operation::new("POST /api/mcp/things/{id}", "rename_thing", Access::Admin, "Renames a thing")
///     .body::<Name>()
///     .returns::<Thing>()
///     .fails(404, "No such thing")
/// ```
pub(crate) struct Operation {
    pub(super) method: String,
    pub(super) path: String,
    id: String,
    access: Access,
    summary: &'static str,
    query: Option<SchemaOf>,
    body: Option<SchemaOf>,
    replies: Vec<Reply>,
}

struct Reply {
    status: u16,
    description: &'static str,
    content: Option<(&'static str, SchemaOf)>,
}

impl Operation {
    /// `route` is a method, a space and the whole path.
    pub(crate) fn new(route: &str, id: &str, access: Access, summary: &'static str) -> Self {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        Self {
            method: method.to_ascii_lowercase(),
            path: path.to_owned(),
            id: id.to_owned(),
            access,
            summary,
            query: None,
            body: None,
            replies: Vec::new(),
        }
    }

    /// Each field of `T` is a query parameter.
    pub(crate) fn query<T: JsonSchema>(mut self) -> Self {
        self.query = Some(T::json_schema);
        self
    }

    pub(crate) fn body<T: JsonSchema>(mut self) -> Self {
        self.body = Some(SchemaGenerator::subschema_for::<T>);
        self.fails(408, "The body stalled")
    }

    pub(crate) fn returns<T: JsonSchema>(self) -> Self {
        self.reply(
            200,
            "Success",
            Some((JSON, SchemaGenerator::subschema_for::<T>)),
        )
    }

    pub(crate) fn returns_text(self, media_type: &'static str) -> Self {
        self.reply(200, "Success", Some((media_type, String::json_schema)))
    }

    /// A status whose body is empty, or is not this API's to describe.
    pub(crate) fn answers(self, status: u16, description: &'static str) -> Self {
        self.reply(status, description, None)
    }

    /// A status with `{"detail": ...}`.
    pub(crate) fn fails(self, status: u16, description: &'static str) -> Self {
        self.reply(
            status,
            description,
            Some((JSON, SchemaGenerator::subschema_for::<ProblemBody>)),
        )
    }

    fn reply(
        mut self,
        status: u16,
        description: &'static str,
        content: Option<(&'static str, SchemaOf)>,
    ) -> Self {
        self.replies.push(Reply {
            status,
            description,
            content,
        });
        self
    }

    /// The Operation Object. A type is described once for requests and once for replies, since a
    /// field that may be left out of one is often always in the other.
    pub(super) fn render(
        self,
        requests: &mut SchemaGenerator,
        replies: &mut SchemaGenerator,
    ) -> Value {
        let (operation, security) = match self.access {
            Access::Public => (self, json!([])),
            Access::Caller => (
                self.answers(401, "The token is missing or not valid"),
                json!([{"caller": []}, {}]),
            ),
            Access::Admin => (
                self.fails(401, "The admin key is missing or wrong")
                    .fails(403, "The token is not an admin's"),
                json!([{"admin": []}]),
            ),
        };
        let mut responses = Map::new();
        for reply in &operation.replies {
            let response = responses.entry(reply.status.to_string());
            let response = response.or_insert_with(|| json!({}));
            // A later description is the more particular one.
            response["description"] = json!(reply.description);
            if let Some((media_type, schema)) = reply.content {
                response["content"][media_type] = json!({"schema": schema(replies)});
            }
        }
        let mut rendered = json!({
            "operationId": operation.id,
            "summary": operation.summary,
            "security": security,
            "responses": responses,
        });
        let parameters = operation.parameters(requests);
        if !parameters.is_empty() {
            rendered["parameters"] = parameters.into();
        }
        if let Some(schema) = operation.body {
            let content = json!({JSON: {"schema": schema(requests)}});
            rendered["requestBody"] = json!({"required": true, "content": content});
        }
        rendered
    }

    fn parameters(&self, requests: &mut SchemaGenerator) -> Vec<Value> {
        let segments = self.path.split('/');
        let in_path = segments
            .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        let query = self.query.map(|schema| schema(requests).to_value());
        let query = query.unwrap_or_default();
        let required = query["required"]
            .as_array()
            .map(Vec::as_slice)
            .unwrap_or_default();
        let fields = query["properties"].as_object().into_iter().flatten();
        let in_query = fields.map(|(name, schema)| {
            let is_required = required.contains(&json!(name));
            json!({"name": name, "in": "query", "required": is_required, "schema": schema})
        });
        in_path.chain(in_query).collect()
    }
}
