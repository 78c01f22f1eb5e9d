//! What a value may hold, judged by where in an entry it stands.

use crate::Redactor;
use crate::redact::suspects::names_credential;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Entry,
    OAuth,
    UserAuth,
    Context,
    /// Its keys are names of tools, which may be anything.
    Tools,
    /// `[certificate, key, password]`.
    Certificate,
    /// A command line, or its words.
    Arguments,
    /// Each member is a secret.
    Secrets,
    /// Shown as the mask.
    Secret,
    /// A secret that DeerFlow shows as null.
    NullSecret,
    /// Prose and names, shown as written.
    Clear,
    /// Judged by the names inside it and the look of its text.
    Other,
}

impl Place {
    pub(super) fn of_member(self, key: &str) -> Self {
        match (self, key) {
            (Self::Clear, _) => Self::Clear,
            (Self::Secret | Self::Secrets | Self::NullSecret, _) => Self::Secret,
            (Self::Tools, _) => Self::Other,
            (Self::Entry, "transport") => Self::Entry,
            (Self::Entry, "oauth") => Self::OAuth,
            (Self::Entry, "user_auth") => Self::UserAuth,
            (Self::Entry, "headers_from_context") => Self::Context,
            (Self::Entry, "tools") => Self::Tools,
            (Self::Entry, "client_cert") => Self::Certificate,
            (Self::Entry, "aliases" | "cwd" | "description" | "routing" | "task_toolsets")
            | (Self::Context, "headers")
            | (
                Self::OAuth,
                "client_id" | "clientId" | "default_token_type" | "token_field"
                | "token_type_field",
            ) => Self::Clear,
            (Self::OAuth, "client_secret" | "refresh_token") => Self::NullSecret,
            (Self::OAuth, "token_url" | "tokenUrl") => Self::Other,
            (Self::OAuth, "extra_token_params")
            | (Self::UserAuth, "users")
            | (_, "env" | "env_http_headers" | "environment" | "headers" | "http_headers") => {
                Self::Secrets
            }
            (_, "args" | "command" | "env_vars" | "headersHelper") => Self::Arguments,
            (Self::Entry, "auth" | "client_key" | "oauth_resource") => Self::Other,
            _ if Redactor::names_secret(key) || names_credential(key) => Self::Secret,
            _ => Self::Other,
        }
    }

    pub(super) fn of_item(self, index: usize) -> Self {
        match self {
            Self::Certificate if index >= 2 => Self::Secret,
            Self::Secrets => Self::Secret,
            Self::Arguments | Self::Clear | Self::Secret => self,
            _ => Self::Other,
        }
    }
}
