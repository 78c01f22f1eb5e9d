//! Takes from a request what is addressed to the gateway, so that none of it goes upstream.

use std::borrow::Cow;

use mcp_auth::Supplied;
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, Object, Request, RpcError, Version};
use mcp_transport::{Client, LogLevel};

use super::requester::{Requester, RequesterError, malformed};

const CONTEXT: &str = "mcp-gateway/context";

/// The members of a request's `_meta` that describe this hop.
pub(super) struct HopMeta {
    version: Option<Json>,
    capabilities: Option<Json>,
    info: Option<Json>,
    log_level: Option<Json>,
    context: Option<Json>,
    is_discovery: bool,
    /// This one stays in the request too.
    pub(super) progress_token: Option<Json>,
}

impl HopMeta {
    pub(super) fn take(request: &mut Request) -> Self {
        let is_discovery = request.method() == method::DISCOVER;
        request.params.edit(META, |members| {
            let progress_token = members.get(meta::PROGRESS_TOKEN).cloned();
            let mut take = |key| members.remove(key).filter(|value| !value.is_null());
            Self {
                version: take(meta::VERSION),
                capabilities: take(meta::CLIENT_CAPABILITIES),
                info: take(meta::CLIENT_INFO),
                log_level: take(meta::LOG_LEVEL),
                context: take(CONTEXT),
                is_discovery,
                progress_token,
            }
        })
    }

    /// Whether the request is meant as a modern one, however badly formed.
    pub(super) fn is_modern(&self) -> bool {
        self.version.is_some() || self.is_discovery
    }

    pub(super) fn version(&self) -> Result<Cow<'_, str>, RpcError> {
        let version = self.version.as_ref().and_then(Json::text);
        version.ok_or_else(|| missing(meta::VERSION, "a string"))
    }

    /// The modern client that the request describes.
    pub(super) fn client(&self) -> Result<Client, RpcError> {
        let requested = self.version()?;
        let version = Version::parse(&requested).filter(|version| version.is_modern());
        let mut client = Client::new(version.ok_or_else(|| unsupported_version(&requested))?);
        let capabilities = self.capabilities.as_ref().and_then(|c| c.object().ok());
        client.capabilities =
            capabilities.ok_or_else(|| missing(meta::CLIENT_CAPABILITIES, "an object"))?;
        client.info.clone_from(&self.info);
        client.log_level = self.log_level.as_ref().map(log_level).transpose()?;
        Ok(client)
    }

    /// `requester`, with the user, thread, key and secrets that the request names in place of its own.
    pub(super) fn amend(&self, mut requester: Requester) -> Result<Requester, RequesterError> {
        let Some(context) = &self.context else {
            return Ok(requester);
        };
        let open = |json: &Json| {
            json.object()
                .map_err(|error| malformed(format_args!("part of `{CONTEXT}` {error}")))
        };
        for (key, value) in open(context)?.iter().filter(|(_, value)| !value.is_null()) {
            match key {
                "user" => requester.act_as(&value.text().unwrap_or_default())?,
                "thread" => requester.enter_thread(&value.text().unwrap_or_default())?,
                "idempotency_key" => {
                    let key = value
                        .text()
                        .ok_or_else(|| malformed("`idempotency_key` is no string"))?;
                    requester.idempotency_key = Some(key.into());
                }
                "secrets" => {
                    let mut named = Supplied::default();
                    for (key, secret) in open(value)?.iter().filter(|(_, secret)| !secret.is_null())
                    {
                        let secret = secret.text().filter(|_| named.set_secret(key, ""));
                        let unusable = || {
                            malformed(format_args!(
                                "the secret {key:.64} is no string, or is given twice"
                            ))
                        };
                        requester
                            .supplied
                            .set_secret(key, secret.ok_or_else(unusable)?);
                    }
                }
                // A misspelt key would quietly put the call into someone else's process.
                _ => {
                    return Err(malformed(format_args!(
                        "`{CONTEXT}` has the unknown key {key:.64}"
                    )));
                }
            }
        }
        Ok(requester)
    }
}

pub(super) fn log_level(level: &Json) -> Result<LogLevel, RpcError> {
    let level = level.text().and_then(|name| LogLevel::parse(&name));
    level.ok_or_else(|| {
        RpcError::invalid_params("The log level must be one of RFC 5424's, such as `info`")
    })
}

fn missing(key: &str, kind: &str) -> RpcError {
    RpcError::invalid_params(format!("`_meta` must hold `{key}` as {kind}"))
}

pub(super) fn unsupported_version(requested: &str) -> RpcError {
    let supported: Json = Version::ALL
        .iter()
        .map(|version| version.as_str())
        .collect();
    let data = Object::new()
        .with("supported", supported)
        .with("requested", format!("{requested:.64}").as_str());
    RpcError::new(
        RpcError::UNSUPPORTED_VERSION,
        "Unsupported protocol version",
    )
    .with_data(data)
}
