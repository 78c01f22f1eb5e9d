//! Finding out which era a server speaks.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::channel::{Channel, our_info};
use super::pending::Deadline;
use crate::link::Link;
use crate::wire::names::method;
use crate::wire::{Json, Object, Peer, Request, RpcError, Version};
use crate::{Call, Error, ErrorKind};

/// How long the probe has the server to itself. A slow start loses nothing by it, since a late
/// answer still counts.
pub(super) const PROBE_HEAD_START: Duration = Duration::from_secs(3);
const LATE_PROBE_WAIT: Duration = Duration::from_millis(500);

/// What came of probing.
pub(super) enum Probed {
    Open(Peer),
    /// The server speaks this era, but the connection is no longer fit for it.
    ReopenAsModern,
    /// The probe may be what broke the server.
    ReopenAsLegacy,
}

/// What the answer to `server/discover` says.
enum Discovery {
    Modern(Peer),
    NotModern(Error),
}

/// Tries the modern era, then the legacy one.
pub(super) async fn probe(channel: &Channel) -> Result<Probed, Error> {
    let mut discovery = pin!(discover(channel));
    match timeout(PROBE_HEAD_START, &mut discovery).await {
        Ok(Ok(Discovery::Modern(peer))) => return Ok(Probed::Open(peer)),
        Ok(Ok(Discovery::NotModern(_))) => return fall_back(channel).await,
        Ok(Err(error)) => return Err(error),
        Err(_) => {}
    }

    let mut fallback = pin!(fall_back(channel));
    tokio::select! {
        biased;
        discovered = &mut discovery => match discovered? {
            Discovery::NotModern(_) => fallback.await,
            // It was only slow. If it takes the `initialize` too, it is now in a legacy session.
            Discovery::Modern(peer) => match timeout(PROBE_HEAD_START, fallback).await {
                Ok(Err(_)) => Ok(Probed::Open(peer)),
                _ => Ok(Probed::ReopenAsModern),
            },
        },
        probed = &mut fallback => match probed {
            Err(error) => match timeout(PROBE_HEAD_START, discovery).await {
                Ok(Ok(Discovery::Modern(peer))) => Ok(Probed::Open(peer)),
                _ => Err(error),
            },
            // A server that was slow to start reads both at once, and may answer them in any order.
            probed => match timeout(LATE_PROBE_WAIT, discovery).await {
                Ok(Ok(Discovery::Modern(_))) => Ok(Probed::ReopenAsModern),
                _ => probed,
            },
        },
    }
}

async fn fall_back(channel: &Channel) -> Result<Probed, Error> {
    tokio::select! {
        opened = open_legacy(channel) => match opened {
            Ok(peer) => Ok(Probed::Open(peer)),
            Err(error) if error.kind() == ErrorKind::Closed => Ok(Probed::ReopenAsLegacy),
            Err(error) => Err(error),
        },
        () = choked_on_probe(channel) => Ok(Probed::ReopenAsLegacy),
    }
}

/// Some old servers neither exit nor answer again, but print a traceback that quotes the probe.
async fn choked_on_probe(channel: &Channel) {
    loop {
        let has_complained = channel.target().stderr.mentions(method::DISCOVER);
        sleep(PROBE_HEAD_START).await;
        if has_complained {
            return;
        }
    }
}

pub(super) async fn open_modern(channel: &Channel) -> Result<Peer, Error> {
    match discover(channel).await? {
        Discovery::Modern(peer) => Ok(peer),
        Discovery::NotModern(error) => Err(error),
    }
}

async fn discover(channel: &Channel) -> Result<Discovery, Error> {
    let request = Request::new(method::DISCOVER, Object::new());
    let call = Call::new(&request);
    let ask = || channel.request(call, Version::MODERN, Deadline::Unlimited);
    let offered_instead = |error: &RpcError| {
        let data = error
            .data()
            .filter(|_| error.code() == RpcError::UNSUPPORTED_VERSION)?;
        Some(versions(data.object().ok()?.get("supported")))
    };
    let mut reply = ask().await;
    // A server that refuses a version and offers it, as during a rollout, is asked once more.
    if let Ok(Err(error)) = &reply
        && offered_instead(error).is_some_and(|offered| offered.contains(&Version::MODERN))
    {
        reply = ask().await;
    }
    match reply {
        Ok(Ok(result)) if versions(result.get("supportedVersions")).contains(&Version::MODERN) => {
            Ok(Discovery::Modern(Peer::new(Version::MODERN, &result)))
        }
        Ok(Ok(_)) => {
            let problem = format!("the server does not offer protocol {}", Version::MODERN);
            Ok(Discovery::NotModern(rejected(channel, &problem)))
        }
        Ok(Err(error)) if offered_instead(&error).is_some_and(|offered| offered.is_empty()) => {
            let data = error.data().cloned().unwrap_or(Json::NULL);
            let problem = format!("the server speaks no protocol version that we do: {data}");
            Err(rejected(channel, &problem))
        }
        Ok(Err(error)) => {
            let problem = format!("the server refused `server/discover`: {error}");
            Ok(Discovery::NotModern(rejected(channel, &problem)))
        }
        // These say nothing about the era, and `initialize` would meet them too.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::Unreachable
                    | ErrorKind::NeedsLogin
                    | ErrorKind::NoCredential
                    | ErrorKind::Denied
            ) =>
        {
            Err(error)
        }
        Err(error) => Ok(Discovery::NotModern(error)),
    }
}

/// The versions in a list that we speak.
fn versions(list: Option<&Json>) -> Vec<Version> {
    let dates = list.and_then(Json::array).unwrap_or_default();
    let parse = |date: &Json| Version::parse(&date.text()?);
    dates.iter().filter_map(parse).collect()
}

pub(crate) fn initialize_request(version: Version, capabilities: Object) -> Request {
    let params = Object::new()
        .with("protocolVersion", version.as_str())
        .with("capabilities", capabilities)
        .with("clientInfo", our_info());
    Request::new(method::INITIALIZE, params)
}

/// The result of `initialize`. A server that refuses it is offered the revision that it names, and
/// then capabilities with no members, which older SDKs cannot read.
async fn initialize(channel: &Channel) -> Result<Object, Error> {
    let named = channel.target().server.revision.and_then(Version::parse);
    let mut version = named.unwrap_or(Version::LEGACY).min(Version::LEGACY);
    let (mut capabilities, mut may_change_version) =
        (channel.target().session_capabilities(), true);
    loop {
        let request = initialize_request(version, capabilities.clone());
        let reply = channel.request(Call::new(&request), Version::LEGACY, Deadline::Unlimited);
        let (error, may_be_unreadable) = match reply.await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => {
                let data = error.data().and_then(|data| data.object().ok());
                let supported = data.as_ref().and_then(|data| data.get("supported"));
                let legacy = versions(supported).into_iter().filter(|it| !it.is_modern());
                if let Some(other) = legacy
                    .max()
                    .filter(|it| *it != version && may_change_version)
                {
                    (version, may_change_version) = (other, false);
                    continue;
                }
                let problem = format!("the server refused `initialize`: {error}");
                let is_understood =
                    supported.is_some() || error.code() == RpcError::METHOD_NOT_FOUND;
                (rejected(channel, &problem), !is_understood)
            }
            Err(error) => {
                let may_be_unreadable = matches!(error.http_status, Some(400 | 422 | 500));
                (error, may_be_unreadable)
            }
        };
        let bare = without_members(&capabilities);
        if !may_be_unreadable || bare == capabilities {
            return Err(error);
        }
        capabilities = bare;
    }
}

/// `capabilities` as the first revisions had them.
fn without_members(capabilities: &Object) -> Object {
    let mut bare = capabilities.clone();
    bare.remove("extensions");
    for (name, features) in bare.iter_mut() {
        if matches!(name, "elicitation" | "sampling") {
            *features = Object::new().into();
        }
    }
    bare
}

pub(super) async fn open_legacy(channel: &Channel) -> Result<Peer, Error> {
    let result = initialize(channel).await?;
    let date = result.text("protocolVersion").unwrap_or_default();
    // A draft of the first revision, which some servers still name.
    let draft = (date == "2024-10-07").then_some(Version::V2024_11_05);
    let version = Version::parse(&date).or(draft).ok_or_else(|| {
        let problem = format!("the server chose protocol version {date:?}, which we do not speak");
        rejected(channel, &problem)
    })?;
    if version.is_modern() && channel.target().is_known_modern {
        return Err(rejected(channel, "it names no legacy revision"));
    }
    // Any other server that completes a handshake is in the legacy era, whatever date it names.
    let version = version.min(Version::LEGACY);
    if let Link::Streamable(link) = &*channel.link {
        link.set_legacy_version(version);
    }
    channel.notify(method::INITIALIZED).await?;
    Ok(Peer::new(version, &result))
}

fn rejected(channel: &Channel, problem: &str) -> Error {
    Error::not_sent(ErrorKind::Rejected, channel.target().quote(problem))
}
