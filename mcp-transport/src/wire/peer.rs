//! What a server says about itself.

use super::names::{META, SKILLS_EXTENSION, TASKS_EXTENSION, meta};
use super::{Json, ListKind, Object, Version};

/// A server's answer to `initialize` or `server/discover`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// The revision in use.
    pub version: Version,
    /// Its capabilities.
    pub capabilities: Object,
    /// Its name and version.
    pub info: Option<Json>,
    /// Its guidance for a model.
    pub instructions: Option<String>,
    /// Whether it is modern, and names a legacy revision among those that it speaks.
    pub names_both_eras: bool,
}

impl Peer {
    /// Reads the result of the request that opens `version`.
    pub fn new(version: Version, result: &Object) -> Self {
        let modern_info = result.object(META).unwrap_or_default();
        let info = modern_info.get(meta::SERVER_INFO);
        let dates = result.get("supportedVersions").and_then(Json::array);
        let mut named = dates
            .iter()
            .flatten()
            .filter_map(|it| Version::parse(&it.text()?));
        Self {
            names_both_eras: version.is_modern() && named.any(|it| !it.is_modern()),
            version,
            capabilities: result.object("capabilities").unwrap_or_default(),
            info: info.or(result.get("serverInfo")).cloned(),
            instructions: result.text("instructions").map(Into::into),
        }
    }

    /// Whether it declares `capability`.
    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.has(capability)
    }

    /// Its settings for the extension `name`, if it declares that.
    pub fn extension(&self, name: &str) -> Option<Object> {
        self.capabilities.object("extensions")?.object(name)
    }

    /// Whether it declares the list `kind`.
    pub fn offers(&self, kind: ListKind) -> bool {
        match kind {
            ListKind::Skills => self.extension(SKILLS_EXTENSION).is_some(),
            _ => self.has(kind.words().capability),
        }
    }

    /// Whether it can run a tool call as a task, in the way of its era.
    pub fn has_tasks(&self) -> bool {
        let path: &[&str] = if self.version.is_modern() {
            &["extensions", TASKS_EXTENSION]
        } else {
            &["tasks", "requests", "tools", "call"]
        };
        let within = |parent: Object, key: &&str| parent.object(key);
        path.iter()
            .try_fold(self.capabilities.clone(), within)
            .is_some()
    }

    /// Whether it declares `capability` with `flag` set, such as `resources` with `subscribe`.
    pub fn has_flag(&self, capability: &str, flag: &str) -> bool {
        let flags = self.capabilities.object(capability).unwrap_or_default();
        flags.get(flag).is_some_and(Json::is_true)
    }
}
