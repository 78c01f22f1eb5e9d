//! The status of each way in which a request about a task can fail.

use axum::extract::rejection::QueryRejection;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use mcp_auth::AuthError;
use mcp_tasks::{Refusal, StoreError, TaskError};

use crate::front::http::admin::failure;
use crate::front::visit::VisitError;

pub(super) struct Problem(pub(super) StatusCode, pub(super) String);

pub(super) fn unprocessable(detail: &str) -> Problem {
    Problem(StatusCode::UNPROCESSABLE_ENTITY, detail.into())
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (challenge, failure(self.0, &self.1)).into_response()
    }
}

impl From<TaskError> for Problem {
    fn from(error: TaskError) -> Self {
        let status = match error {
            TaskError::NotFound => StatusCode::NOT_FOUND,
            TaskError::Refused(Refusal::BadAnswer(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            TaskError::Refused(_) => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        TaskError::from(error).into()
    }
}

impl From<AuthError> for Problem {
    fn from(error: AuthError) -> Self {
        let status = match error {
            AuthError::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNAUTHORIZED,
        };
        Self(status, format!("Not authenticated: {error}"))
    }
}

impl From<VisitError> for Problem {
    fn from(error: VisitError) -> Self {
        match error {
            VisitError::Malformed(error) => unprocessable(&error.message()),
            VisitError::Forbidden(error, _) => Self(StatusCode::FORBIDDEN, error.message().into()),
        }
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        unprocessable(&rejection.body_text())
    }
}
