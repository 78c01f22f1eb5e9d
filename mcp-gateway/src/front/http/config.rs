//! DeerFlow's routes for reading and changing the server list.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::rejection::{ExtensionRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Extension, Json, Router};
use http::header::{ETAG, IF_MATCH};
use http::request::Parts;
use http::{HeaderName, StatusCode};
use mcp_config::MAX_FILE_BYTES;
use mcp_config::edit::{Change, Definition, EditError, Servers};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::App;
use super::admin::ChangeRecord;
use super::body::read_bytes;
use super::openapi::{Access, Operation};
use super::problem::{Problem, failure, unprocessable};
use crate::config_file::ChangeError;
use crate::telemetry::{Denial, Recorder};

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/config", get(read).put(replace_all).patch(switch))
        .route("/config/servers", post(add))
        .route("/config/server", put(replace).delete(remove_named))
        .route("/config/servers/{*name}", delete(remove))
}

pub(super) fn operations() -> Vec<Operation> {
    let reading = |route, id, summary| {
        Operation::new(route, id, Access::Admin, summary)
            .returns::<ServerList>()
            .fails(
                409,
                "The file is missing, broken or read-only, or a new name is taken",
            )
    };
    let writing = |route, id, summary| {
        reading(route, id, summary)
            .fails(
                412,
                "`If-Match` is not the `ETag` that the servers have now",
            )
            .fails(500, "The write failed, and the file is unchanged")
            .fails(503, "The file is locked, or too many changes are waiting")
    };
    let setting = |route, id, summary| {
        writing(route, id, summary)
            .fails(
                400,
                "The launch policy refuses a server, or a mask stands for nothing",
            )
            .fails(413, "The body is over 8 MiB")
            .fails(422, "The body is malformed, or a server would not load")
    };
    let missing = "No such server";
    vec![
        reading(
            "GET /api/mcp/config",
            "get_config",
            "Every server, as written and masked",
        ),
        setting(
            "PUT /api/mcp/config",
            "replace_servers",
            "Replaces the whole server list",
        )
        .body::<ServerList>(),
        setting(
            "PATCH /api/mcp/config",
            "switch_server",
            "Switches a server on or off",
        )
        .body::<Switch>()
        .fails(404, missing),
        setting(
            "POST /api/mcp/config/servers",
            "add_servers",
            "Adds servers, all or none",
        )
        .body::<ServerList>(),
        setting(
            "PUT /api/mcp/config/server",
            "replace_server",
            "Replaces one server",
        )
        .body::<Replacement>()
        .fails(404, missing),
        writing(
            "DELETE /api/mcp/config/servers/{name}",
            "remove_server",
            "Removes a server",
        )
        .fails(404, missing),
        writing(
            "DELETE /api/mcp/config/server",
            "remove_named_server",
            "Removes a server whose name a path cannot hold",
        )
        .query::<Named>()
        .fails(404, missing)
        .fails(422, "The query is malformed"),
    ]
}

/// Servers by name. A value that is sent back as it was shown stays as it is stored.
#[derive(Default, Deserialize, JsonSchema, Serialize)]
struct ServerList {
    #[schemars(with = "std::collections::BTreeMap<String, ServerEntry>")]
    mcp_servers: Servers,
}

#[derive(Deserialize, JsonSchema)]
struct Switch {
    server_name: String,
    enabled: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Replacement {
    server_name: String,
    server: ServerEntry,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    server_name: String,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct ServerEntry(Definition);

impl JsonSchema for ServerEntry {
    fn schema_name() -> Cow<'static, str> {
        "ServerEntry".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        Schema::try_from(Definition::json_schema()).unwrap_or_default()
    }
}

type Answer = Result<([(HeaderName, String); 1], Json<ServerList>), ChangeError>;

async fn read(State(app): State<Arc<App>>) -> Answer {
    match &app.config_file {
        Some(file) => listed(file.servers().await?),
        None if app.front.gateway.config().entries.is_empty() => listed(Servers::default()),
        None => Err(ChangeError::NoFile),
    }
}

async fn replace_all(edit: Edit, Sent(list): Sent<ServerList>) -> Answer {
    edit.make(Change::ReplaceAll(list.mcp_servers)).await
}

async fn switch(edit: Edit, Sent(switch): Sent<Switch>) -> Answer {
    edit.make(Change::SetEnabled(switch.server_name, switch.enabled))
        .await
}

async fn add(edit: Edit, Sent(list): Sent<ServerList>) -> Answer {
    edit.make(Change::Add(list.mcp_servers)).await
}

async fn replace(edit: Edit, Sent(sent): Sent<Replacement>) -> Answer {
    edit.make(Change::Replace(sent.server_name, sent.server.0))
        .await
}

async fn remove(edit: Edit, name: Result<Path<String>, PathRejection>) -> Response {
    match name {
        Ok(Path(name)) => edit.make(Change::Remove(name)).await.into_response(),
        Err(_) => failure(StatusCode::NOT_FOUND, "A server's name is UTF-8"),
    }
}

async fn remove_named(
    edit: Edit,
    query: Result<Query<Named>, QueryRejection>,
) -> Result<Answer, Problem> {
    Ok(edit.make(Change::Remove(query?.0.server_name)).await)
}

/// An admin's request to change the file.
struct Edit {
    app: Arc<App>,
    record: ChangeRecord,
    /// That of the servers from which it was made.
    version: Option<String>,
}

impl FromRequestParts<Arc<App>> for Edit {
    type Rejection = ExtensionRejection;

    async fn from_request_parts(
        parts: &mut Parts,
        app: &Arc<App>,
    ) -> Result<Self, Self::Rejection> {
        let Extension(record) = Extension::from_request_parts(parts, app).await?;
        let app = app.clone();
        // A proxy that compresses replies makes their tags weak.
        let tag = parts.headers.get(IF_MATCH).filter(|tag| *tag != "*");
        let tag = tag.map(|tag| tag.to_str().unwrap_or_default().trim_start_matches("W/"));
        let version = tag.map(|tag| tag.trim_matches('"').into());
        Ok(Self {
            app,
            record,
            version,
        })
    }
}

impl Edit {
    async fn make(&self, change: Change) -> Answer {
        let file = self.app.config_file.as_ref().ok_or(ChangeError::NoFile)?;
        describe(&change, &mut self.record.0.lock());
        let changed = file
            .change(&self.app.front.gateway, self.version.clone(), change)
            .await;
        if let Err(ChangeError::Edit(EditError::Refused {
            server, violation, ..
        })) = &changed
        {
            let mut record = self.record.0.lock();
            record.concerns(server);
            record.deny(Denial::LaunchPolicy);
            record.explain(&violation.to_string());
        }
        listed(changed?)
    }
}

/// Tells the audit record which servers `change` is about, and nothing of what it sets.
fn describe(change: &Change, record: &mut Recorder) {
    match change {
        Change::Replace(name, _) | Change::Remove(name) => record.concerns(name),
        Change::SetEnabled(name, is_enabled) => {
            record.concerns(name);
            record.aims_at(if *is_enabled { "enabled" } else { "disabled" });
        }
        Change::Add(servers) | Change::ReplaceAll(servers) => {
            match &servers.iter().map(|(name, _)| name).collect::<Vec<_>>()[..] {
                [] => {}
                [name] => record.concerns(name),
                names => record.aims_at(&names.join(", ")),
            }
        }
        _ => {}
    }
}

fn listed(mcp_servers: Servers) -> Answer {
    let tag = format!("\"{}\"", mcp_servers.version());
    Ok(([(ETAG, tag)], Json(ServerList { mcp_servers })))
}

/// A JSON body whose refusal has DeerFlow's shape and status.
pub(super) struct Sent<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Sent<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Arc<App>) -> Result<Self, Problem> {
        let body = read_bytes(request.into_body(), MAX_FILE_BYTES).await?;
        serde_json::from_slice(&body).map(Self).map_err(|error| {
            unprocessable(format!(
                "malformed request: {}",
                without_value(&error.to_string())
            ))
        })
    }
}

/// serde quotes a value of the wrong type, which may be a secret.
fn without_value(message: &str) -> Cow<'_, str> {
    match message.rsplit_once(", expected ") {
        Some((_, wanted)) => format!("expected {wanted}").into(),
        None => message.into(),
    }
}

impl IntoResponse for ChangeError {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::Edit(EditError::Refused { .. } | EditError::Masked { .. }) => {
                StatusCode::BAD_REQUEST
            }
            Self::Edit(EditError::NotFound(_)) => StatusCode::NOT_FOUND,
            Self::Edit(EditError::Exists(_) | EditError::ReadOnly(_) | EditError::Unusable(_))
            | Self::NoFile
            | Self::NotApplied(_)
            | Self::TokensKept(_) => StatusCode::CONFLICT,
            Self::Edit(EditError::Outdated) => StatusCode::PRECONDITION_FAILED,
            Self::Edit(EditError::Invalid { .. }) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Edit(EditError::Busy) | Self::Crowded => StatusCode::SERVICE_UNAVAILABLE,
            Self::Edit(_) | Self::Interrupted(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        failure(status, &self.to_string())
    }
}
