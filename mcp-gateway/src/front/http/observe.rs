//! Metrics, readiness and recent calls.

use std::sync::Arc;

use axum::Router;

use super::App;
use super::openapi::Operation;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
}

pub(super) fn admin_routes() -> Router<Arc<App>> {
    Router::new()
}

pub(super) fn operations() -> Vec<Operation> {
    Vec::new()
}
