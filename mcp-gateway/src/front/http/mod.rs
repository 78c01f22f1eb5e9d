//! The gateway as a Streamable HTTP server.

mod admin;
mod approve;
mod authenticate;
mod body;
mod config;
mod console;
mod get_and_delete;
mod guard;
mod host;
mod observe;
mod openapi;
mod post;
mod reply;
mod sessions;
mod sign_in;
mod tasks;
mod visitor;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use futures_util::FutureExt;
use mcp_auth::Key;
use mcp_config::Settings;
use tokio::net::{TcpListener, lookup_host};
use tokio::time::timeout;

use super::Front;
use crate::{ConfigFile, Gateway};

/// How long the errors of calls that a shutdown cut short get to reach their clients.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// A bound listener that is yet to serve.
pub struct HttpFront {
    listener: TcpListener,
    address: SocketAddr,
    admin_key: Option<console::AdminKey>,
    config_file: Option<ConfigFile>,
}

/// Why the gateway cannot listen.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListenError {
    /// Anyone who could reach that address could call every tool.
    #[error(
        "refusing to listen on {0}: without `gateway.auth` the gateway listens on loopback only; \
         add that, or use an address such as 127.0.0.1:8765"
    )]
    NotLoopback(String),
    /// The address is malformed or taken.
    #[error("cannot listen on {0}: {1}")]
    Unavailable(String, io::Error),
}

struct App {
    front: Arc<Front>,
    sessions: sessions::Sessions,
    admin_key: Option<console::AdminKey>,
    config_file: Option<ConfigFile>,
}

impl HttpFront {
    /// Binds `host:port`, which must be on loopback unless `settings` has `auth`.
    pub async fn bind(address: &str, settings: &Settings) -> Result<Self, ListenError> {
        let unavailable = |cause| ListenError::Unavailable(address.to_owned(), cause);
        let mut candidates: Vec<_> = lookup_host(address).await.map_err(unavailable)?.collect();
        if settings.auth.is_none()
            && candidates
                .iter()
                .any(|candidate| !candidate.ip().is_loopback())
        {
            return Err(ListenError::NotLoopback(address.to_owned()));
        }
        candidates.sort_by_key(SocketAddr::is_ipv6);
        let listener = TcpListener::bind(&candidates[..])
            .await
            .map_err(unavailable)?;
        Ok(Self {
            address: listener.local_addr().map_err(unavailable)?,
            listener,
            admin_key: None,
            config_file: None,
        })
    }

    /// Opens the `/api/mcp` routes to callers who present `key`. Without one they refuse everyone.
    pub fn with_admin_key(mut self, key: Key) -> Self {
        self.admin_key = Some(key.into());
        self
    }

    /// Lets admins read and change the servers in `file`, under `/api/mcp/config`.
    pub fn with_config_file(mut self, file: ConfigFile) -> Self {
        self.config_file = Some(file);
        self
    }

    /// A link that opens `gateway`'s console as an admin, once and within ten minutes. It does not
    /// hold the admin key, but there is none without one. A new link ends the one before.
    pub fn console_link(&self, gateway: &Gateway) -> Option<String> {
        self.admin_key.as_ref()?.link(self.address, gateway)
    }

    /// The OpenAPI document that is served at `/openapi.json`.
    pub fn openapi() -> &'static str {
        &openapi::DOCUMENT
    }

    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` is ready. Requests in progress then get `limits.shutdown_grace` to
    /// finish, and the gateway is shut down.
    pub async fn serve(self, gateway: Gateway, stop: impl Future<Output = ()>) {
        gateway
            .0
            .is_exposed
            .fetch_or(!self.address.ip().is_loopback(), Ordering::SeqCst);
        gateway.0.sign_ins.address.get_or_init(|| self.address);
        let front = Front::new(gateway.clone());
        let app = Arc::new(App {
            front: front.clone(),
            sessions: sessions::Sessions::default(),
            admin_key: self.admin_key,
            config_file: self.config_file,
        });
        // Otherwise a small event that follows the headers waits for a delayed ACK.
        let listener = self
            .listener
            .tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = axum::serve(listener, router(app.clone()));
        let server = server.with_graceful_shutdown(front.draining.clone().cancelled_owned());
        let server = server.into_future().map(drop).shared();

        tokio::select! {
            () = server.clone() => {}
            () = app.sessions.expire() => {}
            () = stop => front.draining.cancel(),
        }
        let _ = timeout(
            gateway.config().settings.limits.shutdown_grace,
            server.clone(),
        )
        .await;
        gateway.shutdown().await;
        let _ = timeout(LAST_WRITES, server.clone()).await;
    }
}

fn router(app: Arc<App>) -> Router {
    let endpoint = post(post::post)
        .get(get_and_delete::get)
        .delete(get_and_delete::delete);
    let mut router = Router::new();
    // Both spellings are served, since a redirect from one to the other breaks clients.
    for path in [
        "/mcp",
        "/mcp/",
        "/mcp/servers/{*server}",
        "/mcp/groups/{*group}",
    ] {
        router = router.route(path, endpoint.clone());
    }
    let metadata = get(authenticate::resource_metadata);
    router
        .nest("/oauth", sign_in::routes::<sign_in::Personal>())
        .merge(host::routes())
        .route_layer(axum::middleware::from_fn_with_state(
            app.clone(),
            authenticate::require_identity,
        ))
        .route(authenticate::METADATA_PATH, metadata.clone())
        .route(
            &format!("{}/{{*path}}", authenticate::METADATA_PATH),
            metadata,
        )
        .merge(sign_in::pages())
        .merge(tasks::thread_routes())
        .merge(console::routes())
        .merge(observe::routes())
        .route("/healthz", get(async || "ok\n"))
        .route("/openapi.json", get(openapi::serve))
        .nest("/api/mcp", admin::routes(app.clone()))
        .layer(guard::cors(app.front.gateway.clone()))
        .layer(axum::middleware::from_fn_with_state(
            app.clone(),
            guard::check_host_and_origin,
        ))
        .with_state(app)
}
