//! DeerFlow's keys of a server, which its callers expect to find whether or not they are written.

use serde_json::{Value, json};

use super::tree::{Members, Number, Tree};
use crate::{Endpoint, Entry, OAuthGrant, Server, normalize};

/// A key, its JSON type and its default.
type Field = (&'static str, Kind, Preset);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Boolean,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy)]
enum Preset {
    Null,
    True,
    Number(u8),
    Text(&'static str),
    /// An empty one of its kind.
    Empty,
}

const SERVER: &[Field] = &[
    ("enabled", Kind::Boolean, Preset::True),
    ("type", Kind::String, Preset::Text("stdio")),
    ("command", Kind::String, Preset::Null),
    ("args", Kind::Array, Preset::Empty),
    ("env", Kind::Object, Preset::Empty),
    ("cwd", Kind::String, Preset::Null),
    ("url", Kind::String, Preset::Null),
    ("headers", Kind::Object, Preset::Empty),
    ("oauth", Kind::Object, Preset::Null),
    ("user_auth", Kind::Object, Preset::Null),
    ("headers_from_context", Kind::Object, Preset::Null),
    ("description", Kind::String, Preset::Empty),
    ("routing", Kind::Object, Preset::Empty),
    ("tools", Kind::Object, Preset::Empty),
    ("tool_name_prefix", Kind::Boolean, Preset::True),
    ("tool_call_timeout", Kind::Number, Preset::Null),
    ("session_init_timeout", Kind::Number, Preset::Number(60)),
    ("task_toolsets", Kind::Array, Preset::Empty),
];

const OAUTH: &[Field] = &[
    ("enabled", Kind::Boolean, Preset::True),
    ("token_url", Kind::String, Preset::Empty),
    (
        "grant_type",
        Kind::String,
        Preset::Text("client_credentials"),
    ),
    ("client_id", Kind::String, Preset::Null),
    ("client_secret", Kind::String, Preset::Null),
    ("refresh_token", Kind::String, Preset::Null),
    ("scope", Kind::String, Preset::Null),
    ("audience", Kind::String, Preset::Null),
    ("token_field", Kind::String, Preset::Text("access_token")),
    ("token_type_field", Kind::String, Preset::Text("token_type")),
    ("expires_in_field", Kind::String, Preset::Text("expires_in")),
    ("default_token_type", Kind::String, Preset::Text("Bearer")),
    ("refresh_skew_seconds", Kind::Number, Preset::Number(60)),
    ("extra_token_params", Kind::Object, Preset::Empty),
];

const USER_AUTH: &[Field] = &[
    ("enabled", Kind::Boolean, Preset::True),
    ("header", Kind::String, Preset::Text("Authorization")),
    ("users", Kind::Object, Preset::Empty),
    ("on_missing", Kind::String, Preset::Text("deny")),
];

const CONTEXT: &[Field] = &[
    ("enabled", Kind::Boolean, Preset::True),
    ("headers", Kind::Object, Preset::Empty),
    ("on_missing", Kind::String, Preset::Text("deny")),
];

const ROUTING: &[Field] = &[
    ("mode", Kind::String, Preset::Text("off")),
    ("priority", Kind::Number, Preset::Number(0)),
    ("keywords", Kind::Array, Preset::Empty),
];

const BLOCKS: [(&str, &[Field]); 4] = [
    ("oauth", OAUTH),
    ("user_auth", USER_AUTH),
    ("headers_from_context", CONTEXT),
    ("routing", ROUTING),
];

/// Blocks that an older client does not know, and so must not erase by leaving them out.
pub(super) const CREDENTIAL_BLOCKS: [&str; 2] = ["user_auth", "headers_from_context"];

/// Whether leaving this key out of a whole server list resets it.
pub(super) fn resets_if_omitted(key: &str) -> bool {
    SERVER.iter().any(|(name, ..)| *name == key)
        && !matches!(key, "routing" | "tools")
        && !CREDENTIAL_BLOCKS.contains(&key)
}

/// Adds what is not written. Where other keys or the dialect decide, it is what the loader made of
/// `entry`.
pub(super) fn complete(server: &mut Members, entry: &Entry) {
    server.insert("enabled".into(), Tree::Bool(entry.enabled));
    if server.get("type").is_none_or(Tree::is_blank) {
        server.insert("type".into(), entry.transport.into());
    }
    let loaded = entry.server.as_ref();
    if let Some(limit) = loaded.and_then(|server| server.start_timeout) {
        let seconds = Tree::Number(Number(limit.as_secs_f64().to_string()));
        server
            .entry("session_init_timeout".into())
            .or_insert(seconds);
    }
    fill(server, SERVER);
    let signs_in = server.get("auth") == Some(&"oauth".into()) || loaded.is_some_and(signs_in);
    for (key, fields) in BLOCKS {
        if let Some(Tree::Map(block)) = server.get_mut(key) {
            let has = |key: &str| block.get(key).is_some_and(|value| !value.is_blank());
            if key == "oauth" && (signs_in || normalize::is_clients_sign_in(has)) {
                let grant = block.entry("grant_type".into());
                grant.or_insert("authorization_code".into());
            }
            fill(block, fields);
        }
    }
    // A tool's routing falls back on its server's, not on the defaults.
    let routing = server.get("routing").and_then(Tree::members).cloned();
    if let (Some(inherited), Some(Tree::Map(tools))) = (routing, server.get_mut("tools")) {
        for tool in tools.values_mut() {
            if let Tree::Map(tool) = tool
                && let Tree::Map(own) = tool.entry("routing".into()).or_insert(Kind::Object.empty())
            {
                for (key, value) in &inherited {
                    own.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
        }
    }
}

fn signs_in(server: &Server) -> bool {
    let Endpoint::Remote(remote) = &server.endpoint else {
        return false;
    };
    let oauth = remote.credentials.oauth.as_ref();
    oauth.is_some_and(|oauth| oauth.grant == OAuthGrant::AuthorizationCode)
}

fn fill(members: &mut Members, fields: &[Field]) {
    for &(key, kind, preset) in fields {
        let default = || preset.of(kind);
        let value = members.entry(key.to_owned()).or_insert_with(default);
        // A null timeout means no limit; any other null is as good as unwritten.
        if *value == Tree::Null && kind != Kind::Number {
            *value = default();
        }
    }
}

/// What is wrong with the first key of `sent` whose type is neither DeerFlow's nor the one shown.
pub(super) fn mistyped(sent: &Members, shown: Option<&Members>) -> Option<String> {
    SERVER.iter().find_map(|&(key, kind, _)| {
        let value = sent.get(key)?;
        let was = shown.and_then(|shown| shown.get(key)).and_then(Kind::of);
        let is_variable = kind == Kind::Number && value.text().is_some_and(|t| t.contains('$'));
        let fits = Kind::of(value).is_none_or(|found| found == kind || Some(found) == was);
        (!is_variable && !fits).then(|| format!("`{key}` must be a JSON {}", kind.name()))
    })
}

pub(super) fn schema() -> Value {
    let mut schema = schema_of(SERVER);
    for (key, fields) in BLOCKS {
        schema["properties"][key]["properties"] = schema_of(fields)["properties"].take();
    }
    schema
}

fn schema_of(fields: &[Field]) -> Value {
    let properties = fields.iter().map(|&(key, kind, preset)| {
        let default: Value = serde_json::from_str(&preset.of(kind).to_string()).unwrap_or_default();
        let types = if default.is_null() || kind == Kind::Number {
            json!([kind.name(), "null"])
        } else {
            json!(kind.name())
        };
        (key, json!({"type": types, "default": default}))
    });
    json!({"type": "object", "properties": Value::from_iter(properties)})
}

impl Kind {
    fn of(value: &Tree) -> Option<Self> {
        match value {
            Tree::Null => None,
            Tree::Bool(_) => Some(Self::Boolean),
            Tree::Number(_) => Some(Self::Number),
            Tree::Text(_) => Some(Self::String),
            Tree::List(_) => Some(Self::Array),
            Tree::Map(_) => Some(Self::Object),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Number => "number",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
        }
    }

    fn empty(self) -> Tree {
        match self {
            Self::Array => Tree::List(Vec::new()),
            Self::Object => Tree::Map(Members::new()),
            Self::Boolean | Self::Number | Self::String => "".into(),
        }
    }
}

impl Preset {
    fn of(self, kind: Kind) -> Tree {
        match self {
            Self::Null => Tree::Null,
            Self::True => Tree::Bool(true),
            Self::Number(number) => Tree::Number(Number(number.to_string())),
            Self::Text(text) => text.into(),
            Self::Empty => kind.empty(),
        }
    }
}
