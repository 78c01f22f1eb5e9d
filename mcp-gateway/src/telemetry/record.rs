//! One audit record, as it is kept and as it is shown.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use mcp_auth::Caller;
use mcp_config::Redactor;
use mcp_transport::wire::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most that is kept of any text that a client chose.
const MAX_TEXT_BYTES: usize = 512;

pub(super) type Text = Cow<'static, str>;

/// What a record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AuditKind")]
pub(crate) enum Kind {
    Call,
    Denial,
    Admin,
}

/// An enum whose names are label values.
macro_rules! labels {
    ($(#[$about:meta])* $visibility:vis $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(super) fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}

labels! {
    /// How a call or a change turned out.
    pub(crate) Ending {
        Ok = "ok",
        ToolError = "tool_error",
        Error = "error",
        Cancelled = "cancelled",
        Denied = "denied",
    }
}

labels! {
    /// Why the gateway refused a request.
    #[non_exhaustive]
    pub Denial {
        /// The token is missing, wrong or expired.
        Authentication = "authentication",
        /// The token is good, but not for this route or for the user that it names.
        Forbidden = "forbidden",
        /// The `Host` or `Origin` header is not ours.
        Origin = "origin",
        /// The caller is not granted what it asked for.
        Grant = "grant",
        /// The user is at a limit of their own.
        RateLimit = "rate_limit",
        /// The gateway is at one of its limits.
        Overload = "overload",
        /// An interceptor denied the call.
        Interceptor = "interceptor",
        /// The caller has no credential that the server would take.
        Credential = "credential",
        /// A guard withholds the tool.
        Guard = "guard",
        /// The launch policy refuses a server that an admin tried to set.
        LaunchPolicy = "launch_policy",
        /// `gateway.policy` denies the call.
        Policy = "policy",
        /// The call needs a person's approval, and does not have it.
        Approval = "approval",
    }
}

pub(super) struct Record {
    pub(super) at: SystemTime,
    pub(super) kind: Kind,
    pub(super) caller: Option<Caller>,
    pub(super) action: Text,
    pub(super) server: Option<Arc<str>>,
    pub(super) target: Option<Text>,
    pub(super) ending: Ending,
    pub(super) duration: Option<Duration>,
    pub(super) detail: Option<Text>,
    /// Already without secrets.
    pub(super) arguments: Option<Json>,
}

/// One call, denial or admin change.
#[derive(Serialize, JsonSchema)]
pub(crate) struct AuditRecord {
    /// Counts from 1 at each start of the gateway.
    sequence: u64,
    /// When it ended.
    #[schemars(extend("format" = "date-time"))]
    at: String,
    kind: Kind,
    /// Null for a stranger, and for an edit of the config file.
    pub(super) user: Option<String>,
    thread: Option<String>,
    /// The MCP method, or the HTTP method and route.
    pub(super) action: String,
    pub(super) server: Option<String>,
    /// The tool, prompt, resource or task, by its server's own name for it.
    pub(super) target: Option<String>,
    /// `ok`, `tool_error`, `error`, `cancelled` or `denied`.
    pub(super) outcome: &'static str,
    duration_ms: Option<f64>,
    /// The reason for a denial, or the kind of an error.
    pub(super) detail: Option<String>,
    /// Only with `gateway.audit.arguments`.
    #[schemars(with = "Option<serde_json::Value>")]
    arguments: Option<Json>,
}

impl Record {
    pub(super) fn new(kind: Kind, caller: Option<Caller>, action: Text) -> Self {
        Self {
            at: SystemTime::now(),
            kind,
            caller,
            action,
            server: None,
            target: None,
            ending: Ending::Ok,
            duration: None,
            detail: None,
            arguments: None,
        }
    }

    pub(super) fn render(&self, sequence: u64) -> AuditRecord {
        let caller = self.caller.as_ref();
        AuditRecord {
            sequence,
            at: timestamp(self.at),
            kind: self.kind,
            user: caller.map(|caller| caller.user().into()),
            thread: caller.and_then(Caller::thread).map(Into::into),
            action: shown(&self.action),
            server: self.server.as_deref().map(Into::into),
            target: self.target.as_ref().map(shown),
            outcome: self.ending.as_str(),
            duration_ms: self.duration.map(milliseconds),
            detail: self.detail.as_ref().map(shown),
            arguments: self.arguments.clone(),
        }
    }

    /// About how much memory it holds.
    pub(super) fn size(&self) -> usize {
        let texts = [&self.target, &self.detail].into_iter().flatten();
        size_of::<Self>()
            + self.action.len()
            + texts.map(|text| text.len()).sum::<usize>()
            + self.arguments.as_ref().map_or(0, |it| it.as_str().len())
    }
}

/// Our own words as they are, and anybody else's without what looks like a secret.
pub(super) fn shown(text: &Text) -> String {
    match text {
        Cow::Borrowed(ours) => (*ours).into(),
        Cow::Owned(theirs) => Redactor::default().redact(theirs).into(),
    }
}

pub(super) fn clipped(text: &str) -> Text {
    Cow::Owned(text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into())
}

/// A URI without the parts that carry passwords and signatures.
pub(super) fn bare_uri(uri: &str) -> Text {
    let uri = uri.split(['?', '#']).next().unwrap_or_default();
    let without_user = uri.split_once("://").and_then(|(scheme, rest)| {
        let at = rest.split('/').next()?.rfind('@')?;
        Some([scheme, "://", &rest[at + 1..]].concat())
    });
    clipped(without_user.as_deref().unwrap_or(uri))
}

pub(crate) fn timestamp(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub(super) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_loses_its_user_query_and_fragment() {
        for (uri, bare) in [
            ("db://ada:p@ss@host/a@b?sig=1#x", "db://host/a@b"),
            ("file:///home/a@b", "file:///home/a@b"),
            ("urn:x#key", "urn:x"),
        ] {
            assert_eq!(bare_uri(uri), bare);
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(clipped(&"€".repeat(1000)), "€".repeat(MAX_TEXT_BYTES / 3));
    }
}
