//! Keeps the credentials that a server was given out of what it says about its failures.

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::ArcSwap;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use mcp_config::{MIN_KEY_BYTES, Redactor, Secret, SecretFilter};
use parking_lot::Mutex;

use crate::wire::{Json, Object, Outcome, RpcError};

/// The secrets of an entry, and of the headers that one connection has lately sent.
pub(crate) struct Secrets {
    of_entry: Redactor,
    current: ArcSwap<Redactor>,
    last_sent: Mutex<Vec<HeaderValue>>,
    /// The latest tokens that were sent as `Authorization`, newest first.
    tokens: ArcSwap<Vec<Secret>>,
}

impl Secrets {
    pub(crate) fn new(of_entry: Redactor) -> Arc<Self> {
        Arc::new(Self {
            current: ArcSwap::from_pointee(of_entry.clone()),
            of_entry,
            last_sent: Mutex::default(),
            tokens: ArcSwap::default(),
        })
    }

    pub(crate) fn for_new_connection(&self) -> Arc<Self> {
        Self::new(self.of_entry.clone())
    }

    /// Learns the sensitive values among `headers`. Those sent before stay known too, for the calls
    /// that are still out under them.
    pub(crate) fn note_sent(&self, headers: &HeaderMap) {
        let sensitive = || headers.values().filter(|value| value.is_sensitive());
        if sensitive().next().is_none() {
            return;
        }
        let mut last_sent = self.last_sent.lock();
        if !sensitive().eq(last_sent.iter()) {
            let values = last_sent.iter().chain(sensitive());
            let secrets = values.filter_map(|value| value.to_str().ok());
            let redactor = secrets.fold(self.of_entry.clone(), |known, text| {
                known.with(&Secret::from(text))
            });
            self.current.store(Arc::new(redactor));
            *last_sent = sensitive().cloned().collect();
            let sent = headers
                .get(AUTHORIZATION)
                .and_then(|it| it.to_str().ok()?.rsplit(' ').next());
            let token = sent
                .filter(|it| it.len() >= MIN_KEY_BYTES)
                .map(Secret::from);
            let earlier = self.tokens.load().first().cloned();
            self.tokens
                .store(Arc::new(token.into_iter().chain(earlier).collect()));
        }
    }

    /// `json` without the tokens that were lately sent, if it has one.
    pub(crate) fn without_tokens(&self, json: &[u8]) -> Option<Vec<u8>> {
        let tokens = self.tokens.load();
        let is_there = |it: &Secret| memchr::memmem::find(json, it.expose().as_bytes()).is_some();
        tokens
            .iter()
            .any(is_there)
            .then(|| SecretFilter::new(tokens.iter()).apply(json))?
    }

    /// For our own errors and logs: also hides whatever has the shape of a token.
    pub(crate) fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.current.load().redact(text)
    }

    /// For a server's answer, which otherwise passes unchanged: hides the values in use, and only
    /// in a failure.
    pub(crate) fn scrub(&self, outcome: Outcome) -> Outcome {
        match outcome {
            Ok(mut result) if result.get("isError").is_some_and(Json::is_true) => {
                self.scrub_members(&mut result);
                Ok(result)
            }
            Ok(result) => Ok(result),
            Err(error) => Err(RpcError::edited(error, |members| {
                self.scrub_members(members)
            })),
        }
    }

    fn scrub_members(&self, object: &mut Object) {
        let redactor = self.current.load();
        for (_, value) in object.iter_mut().filter(|(name, _)| *name != "code") {
            if let Cow::Owned(text) = redactor.redact_known(value.as_str()) {
                // A secret that was not inside a string leaves no JSON behind.
                *value = Json::parse(text.as_str()).unwrap_or_else(|_| text.as_str().into());
            }
        }
    }
}
