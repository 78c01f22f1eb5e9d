//! Opening the console from a link. The link holds a code, which buys one token that stands in for
//! the admin key. So the key itself is never in a terminal, a URL or the browser.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use http::header::CACHE_CONTROL;
use http::{HeaderMap, StatusCode};
use mcp_auth::{Caller, Key};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Gateway;
use crate::front::http::App;
use crate::front::http::authenticate::bearer;
use crate::front::http::body::read_bytes;
use crate::front::http::openapi::{Access, Operation};
use crate::front::http::problem::{Problem, Success, success};
use crate::front::nonce;
use crate::telemetry::{Denial, Ending, Recorder};

const CODE_LIFE: Duration = Duration::from_secs(10 * 60);
const TOKEN_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_BODY_BYTES: usize = 1024;

/// The admin key, and what stands in for it in a browser.
pub(in crate::front::http) struct AdminKey {
    key: Key,
    code: Pass,
    token: Pass,
}

impl From<Key> for AdminKey {
    fn from(key: Key) -> Self {
        Self {
            key,
            code: Pass::default(),
            token: Pass::default(),
        }
    }
}

impl AdminKey {
    pub(in crate::front::http) fn matches(&self, presented: &str) -> bool {
        self.key.matches(presented) || self.token.admits(presented)
    }

    /// The code is in the fragment, which a browser sends to no server or proxy.
    pub(in crate::front::http) fn link(
        &self,
        address: SocketAddr,
        gateway: &Gateway,
    ) -> Option<String> {
        let base = base_of_link(address, gateway.snapshot().public_base());
        Some(format!("{base}/#code={}", self.code.issue(CODE_LIFE)?))
    }

    fn redeem(&self, code: &str) -> Option<String> {
        self.code
            .spend(code)
            .then(|| self.token.issue(TOKEN_LIFE))?
    }
}

/// Loopback where that will do, since the public URL may lead to another replica.
fn base_of_link(mut address: SocketAddr, public_base: Option<String>) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    let public_base = public_base.filter(|_| !address.ip().is_loopback());
    public_base.unwrap_or_else(|| format!("http://{address}"))
}

/// At most one random secret, and when it ends.
#[derive(Default)]
struct Pass(Mutex<Option<(Key, Instant)>>);

impl Pass {
    fn issue(&self, life: Duration) -> Option<String> {
        let secret = nonce().ok()?;
        *self.0.lock() = Some((Key::new(&secret).ok()?, Instant::now() + life));
        Some(secret)
    }

    fn admits(&self, presented: &str) -> bool {
        let held = self.0.lock();
        held.as_ref().is_some_and(|held| fits(held, presented))
    }

    /// A wrong guess spends nothing, or anyone could spoil the link.
    fn spend(&self, presented: &str) -> bool {
        let spent = self.0.lock().take_if(|held| fits(held, presented));
        spent.is_some()
    }
}

fn fits((secret, end): &(Key, Instant), presented: &str) -> bool {
    secret.matches(presented) && Instant::now() < *end
}

#[derive(Deserialize, JsonSchema)]
struct ConsoleCode {
    /// From the link that `serve` printed.
    code: String,
}

#[derive(JsonSchema, Serialize)]
struct ConsoleToken {
    /// It stands in for the admin key at this process, for a day.
    token: String,
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new(
            "POST /console/session",
            "console_sign_in",
            Access::Public,
            "For the console: spends the code of its link",
        )
        .body::<ConsoleCode>()
        .returns::<ConsoleToken>()
        .fails(400, "The code is wrong, spent or too old")
        .answers(413, "The body is over 1 KiB"),
        Operation::new(
            "DELETE /api/mcp/console/session",
            "console_sign_out",
            Access::Admin,
            "For the console: ends this token, if it came from a link",
        )
        .returns::<Success>(),
    ]
}

pub(super) fn redeem_route() -> MethodRouter<Arc<App>> {
    post(redeem)
}

async fn redeem(State(app): State<Arc<App>>, body: Body) -> Result<Response, Problem> {
    const ACTION: &str = "POST /console/session";
    let telemetry = app.front.gateway.telemetry();
    let body = read_bytes(body, MAX_BODY_BYTES).await?;
    let sent = serde_json::from_slice::<ConsoleCode>(&body).ok();
    match sent.and_then(|sent| app.admin_key.as_ref()?.redeem(&sent.code)) {
        Some(token) => {
            Recorder::change(telemetry, Some(Caller::local()), ACTION).end(Ending::Ok);
            Ok(([(CACHE_CONTROL, "no-store")], Json(ConsoleToken { token })).into_response())
        }
        None => {
            telemetry.denied(Denial::Authentication, None, ACTION, "no such code");
            Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "This link has been used, or is over ten minutes old",
            ))
        }
    }
}

pub(super) async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    if let Some((key, token)) = app.admin_key.as_ref().zip(bearer(&headers)) {
        key.token.spend(token);
    }
    success("Signed out")
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_code_lasts_ten_minutes_and_its_token_a_day() {
        let admin = AdminKey::from(Key::new("the key of the admin").unwrap());
        let late = admin.code.issue(CODE_LIFE).unwrap();
        advance(CODE_LIFE).await;
        assert_eq!(admin.redeem(&late), None);

        let code = admin.code.issue(CODE_LIFE).unwrap();
        let token = admin.redeem(&code).unwrap();
        advance(TOKEN_LIFE - Duration::from_secs(1)).await;
        assert!(admin.matches(&token));
        advance(Duration::from_secs(1)).await;
        assert!(!admin.matches(&token) && admin.matches("the key of the admin"));
    }

    #[test]
    fn a_link_names_an_address_that_reaches_this_process() {
        let public = Some("https://mcp.example");
        for (address, public, base) in [
            ("127.0.0.1:1", public, "http://127.0.0.1:1"),
            ("0.0.0.0:1", public, "http://127.0.0.1:1"),
            ("[::]:1", None, "http://[::1]:1"),
            ("192.0.2.1:1", public, "https://mcp.example"),
            ("192.0.2.1:1", None, "http://192.0.2.1:1"),
        ] {
            let found = base_of_link(address.parse().unwrap(), public.map(Into::into));
            assert_eq!(found, base);
        }
    }
}
