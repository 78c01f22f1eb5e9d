//! What a value may hold, judged by where in an entry it stands.

/// A key with one of these as whole words holds a secret.
const SENSITIVE_WORDS: [&str; 14] = [
    "access_key",
    "api_key",
    "apikey",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "private_key",
    "secret",
    "token",
];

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
            _ if is_sensitive(key) => Self::Secret,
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

fn is_sensitive(key: &str) -> bool {
    let name = format!("_{}_", snake_case(key));
    let mut words = SENSITIVE_WORDS.iter();
    words.any(|word| name.contains(&format!("_{word}_")))
}

/// `X-APIToken` is `x_api_token`.
fn snake_case(key: &str) -> String {
    let characters: Vec<char> = key.chars().collect();
    let mut name = String::new();
    for (index, character) in characters.iter().enumerate() {
        let follows_lower = index > 0 && !characters[index - 1].is_ascii_uppercase();
        let precedes_lower = characters
            .get(index + 1)
            .is_some_and(char::is_ascii_lowercase);
        let starts_word = character.is_ascii_uppercase() && (follows_lower || precedes_lower);
        if (starts_word || !character.is_ascii_alphanumeric()) && !name.ends_with('_') {
            name.push('_');
        }
        if character.is_ascii_alphanumeric() {
            name.push(character.to_ascii_lowercase());
        }
    }
    name
}
