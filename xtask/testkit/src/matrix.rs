//! The cases that a guarantee is stated over, and the one helper that runs them.

use std::fmt::Debug;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::join_all;

/// Runs `test` on all the cases at once, and names those that failed.
pub async fn each<Case: Clone + Debug>(
    cases: impl IntoIterator<Item = Case>,
    test: impl AsyncFn(Case),
) {
    let runs = cases.into_iter().map(async |case| {
        let outcome = AssertUnwindSafe(test(case.clone())).catch_unwind().await;
        outcome.err().map(|_| case)
    });
    let outcomes = join_all(runs).await;
    assert!(!outcomes.is_empty(), "there are no cases");
    let failed: Vec<Case> = outcomes.into_iter().flatten().collect();
    assert!(failed.is_empty(), "failed for {failed:?}");
}

/// Makes four tests of each `async fn NAME(route: Route)`, from `NAME::legacy_to_legacy` to
/// `NAME::modern_to_modern`, with the client's era first. Each runs on every front and transport.
#[macro_export]
macro_rules! in_every_era_pair {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            $crate::in_every_era_pair!(@test $name, legacy_to_legacy, Legacy, Legacy);
            $crate::in_every_era_pair!(@test $name, legacy_to_modern, Legacy, Modern);
            $crate::in_every_era_pair!(@test $name, modern_to_legacy, Modern, Legacy);
            $crate::in_every_era_pair!(@test $name, modern_to_modern, Modern, Modern);
        }
    )+};
    (@test $name:ident, $pair:ident, $client:ident, $upstream:ident) => {
        #[tokio::test]
        async fn $pair() {
            let routes = $crate::Route::between($crate::Era::$client, $crate::Era::$upstream);
            $crate::each(routes, super::$name).await;
        }
    };
}

/// A family of protocol revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// A handshake, then a session.
    Legacy,
    /// Every request stands alone.
    Modern,
}

impl Era {
    /// Both eras.
    pub const ALL: [Self; 2] = [Self::Legacy, Self::Modern];

    /// The era's newest revision.
    pub const fn version(self) -> &'static str {
        match self {
            Self::Legacy => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }
}

/// How the gateway reaches a mock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// A child process.
    Stdio,
    /// Streamable HTTP that replies with JSON unless another message comes first.
    HttpJson,
    /// Streamable HTTP that always replies with an event stream.
    HttpStream,
    /// The older HTTP+SSE.
    Sse,
}

/// A kind of mock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Upstream {
    /// The only era that it speaks.
    pub era: Era,
    /// How it is reached.
    pub transport: Transport,
}

impl Upstream {
    /// A legacy child process.
    pub const LEGACY_STDIO: Self = Self::new(Era::Legacy, Transport::Stdio);
    /// Legacy Streamable HTTP with JSON replies.
    pub const LEGACY_HTTP: Self = Self::new(Era::Legacy, Transport::HttpJson);
    /// Legacy Streamable HTTP with streamed replies.
    pub const LEGACY_STREAM: Self = Self::new(Era::Legacy, Transport::HttpStream);
    /// HTTP+SSE, which has no modern form.
    pub const LEGACY_SSE: Self = Self::new(Era::Legacy, Transport::Sse);
    /// A modern child process.
    pub const MODERN_STDIO: Self = Self::new(Era::Modern, Transport::Stdio);
    /// Modern Streamable HTTP with JSON replies.
    pub const MODERN_HTTP: Self = Self::new(Era::Modern, Transport::HttpJson);
    /// Modern Streamable HTTP with streamed replies.
    pub const MODERN_STREAM: Self = Self::new(Era::Modern, Transport::HttpStream);
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::LEGACY_STDIO,
        Self::LEGACY_HTTP,
        Self::LEGACY_STREAM,
        Self::LEGACY_SSE,
        Self::MODERN_STDIO,
        Self::MODERN_HTTP,
        Self::MODERN_STREAM,
    ];

    const fn new(era: Era, transport: Transport) -> Self {
        Self { era, transport }
    }

    /// Every kind that has a URL.
    pub fn remote() -> impl Iterator<Item = Self> {
        let all = Self::ALL.into_iter();
        all.filter(|upstream| upstream.transport != Transport::Stdio)
    }

    /// Every kind in one era.
    pub fn of(era: Era) -> impl Iterator<Item = Self> {
        let all = Self::ALL.into_iter();
        all.filter(move |upstream| upstream.era == era)
    }

    /// Whether each call has a response stream of its own.
    pub fn is_streamable(self) -> bool {
        matches!(self.transport, Transport::HttpJson | Transport::HttpStream)
    }
}

/// How a client reaches the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Front {
    /// `mcp-gateway serve`.
    Http,
    /// `mcp-gateway stdio`.
    Stdio,
}

impl Front {
    /// Both fronts.
    pub const ALL: [Self; 2] = [Self::Http, Self::Stdio];
}

/// One way from a client through the gateway to a mock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The client's era.
    pub client: Era,
    /// How the client reaches the gateway.
    pub front: Front,
    /// The mock's era and transport.
    pub upstream: Upstream,
}

impl Route {
    /// Every route for one pair of eras.
    pub fn between(client: Era, upstream: Era) -> impl Iterator<Item = Self> {
        Upstream::of(upstream).flat_map(move |upstream| {
            Front::ALL.map(|front| Self {
                client,
                front,
                upstream,
            })
        })
    }

    /// Both eras of client on both fronts, to one kind of mock.
    pub fn to(upstream: Upstream) -> impl Iterator<Item = Self> {
        let routes = Era::ALL.map(|client| Self::between(client, upstream.era));
        routes
            .into_iter()
            .flatten()
            .filter(move |route| route.upstream == upstream)
    }

    /// Both eras of client on the HTTP front, which alone can have several, to every kind of mock.
    pub fn over_http() -> impl Iterator<Item = Self> {
        let routes = Upstream::ALL.into_iter().flat_map(Self::to);
        routes.filter(|route| route.front == Front::Http)
    }
}
