//! Taking secrets out of text that an operator will read.

mod filter;
mod names;
mod shapes;
mod sieve;
pub(crate) mod suspects;
#[cfg(feature = "edit")]
pub(crate) mod written;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

pub use self::filter::SecretFilter;
use self::suspects::Evidence;
use crate::{Secret, Server};

const MASK: &str = "[REDACTED]";

/// Replaces secrets with `[REDACTED]` in errors and in what a child writes to stderr.
///
/// The [`Default`] knows the usual shapes of tokens. One made for a server also knows the exact
/// values in its entry that may be secrets, and leaves paths, package names and short values alone.
///
/// ```
/// use mcp_config::{Redactor, Server, Stdio};
///
/// let server = Server::new("db", Stdio::new("db-mcp", ["--password", "hunter2", "./app.db"]));
/// assert_eq!(
///     Redactor::for_server(&server).redact("hunter2 does not open ./app.db"),
///     "[REDACTED] does not open ./app.db",
/// );
/// ```
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// Shared, so that every connection to a server can hold a clone.
    values: Arc<Vec<Secret>>,
    /// Those of [`Redactor::with`]. A server may have thousands of users' values, and a connection
    /// that adds its own must not copy them.
    added: Vec<Secret>,
}

impl Redactor {
    /// Knows the values in `server`'s entry that may be secrets.
    pub fn for_server(server: &Server) -> Self {
        Self {
            values: Arc::new(suspects::of(server, Evidence::Length)),
            added: Vec::new(),
        }
    }

    /// Knows only the values in `server`'s entry that are named as credentials or look generated,
    /// for text that a wrong guess would spoil.
    pub fn for_credentials(server: &Server) -> Self {
        Self {
            values: Arc::new(suspects::of(server, Evidence::Look)),
            added: Vec::new(),
        }
    }

    /// Also knows `secret`, and its token alone if it reads like `Bearer TOKEN`.
    #[must_use]
    pub fn with(mut self, secret: &Secret) -> Self {
        for value in suspects::forms_of(secret.expose()) {
            if !self.added.contains(&value) {
                self.added.push(value);
            }
        }
        self
    }

    /// `text` without its secrets; borrowed when it has none.
    pub fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask(text, shapes::find(text))
    }

    /// `text` without the exact values that this redactor knows, for text that should otherwise
    /// pass unchanged.
    pub fn redact_known<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask(text, [])
    }

    /// Whether a member called `name` should be taken to hold a secret.
    ///
    /// ```
    /// use mcp_config::Redactor;
    ///
    /// assert!(["X-Api-Key", "dbpassword", "token_value"].into_iter().all(Redactor::names_secret));
    /// assert!(!Redactor::names_secret("max_tokens"));
    /// ```
    pub fn names_secret(name: &str) -> bool {
        names::tells_of_secret(name)
    }

    fn mask<'t>(
        &self,
        text: &'t str,
        shaped: impl IntoIterator<Item = Range<usize>>,
    ) -> Cow<'t, str> {
        let known = occurrences(text, &self.values).chain(occurrences(text, &self.added));
        replace(text, known.chain(shaped), MASK)
    }
}

fn occurrences(text: &str, values: &[Secret]) -> impl Iterator<Item = Range<usize>> {
    values.iter().flat_map(|value| {
        let found = text.match_indices(value.expose());
        found.map(|(start, value)| start..start + value.len())
    })
}

/// Everything is found before anything is replaced: masking one of two overlapping secrets would
/// leave the rest of the other unrecognisable, and readable.
fn replace<'t>(
    text: &'t str,
    secrets: impl Iterator<Item = Range<usize>>,
    mask: &str,
) -> Cow<'t, str> {
    let mut secrets: Vec<Range<usize>> = secrets.collect();
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    secrets.sort_unstable_by_key(|secret| secret.start);

    let mut redacted = String::with_capacity(text.len());
    let mut done = 0;
    for secret in secrets {
        if secret.start >= done {
            redacted.push_str(&text[done..secret.start]);
            redacted.push_str(mask);
        }
        done = done.max(secret.end);
    }
    redacted.push_str(&text[done..]);
    Cow::Owned(redacted)
}
