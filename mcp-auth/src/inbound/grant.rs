//! What a caller may reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_config::Group;

/// Everything, or whatever any of some groups admits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant(Option<Arc<BTreeMap<String, Group>>>);

impl Grant {
    /// Every tool, prompt and resource.
    pub fn everything() -> Self {
        Self(None)
    }

    /// What the groups with these `names` admit. A name that is not `defined` adds nothing.
    pub fn of(defined: &BTreeMap<String, Group>, names: &[String]) -> Self {
        let held = names
            .iter()
            .filter_map(|name| Some((name.clone(), defined.get(name)?.clone())));
        Self(Some(Arc::new(held.collect())))
    }

    /// Whether no group narrows it.
    pub fn is_everything(&self) -> bool {
        self.0.is_none()
    }

    /// The names of the groups that it is made of.
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|groups| groups.keys())
    }

    /// Whether it reaches what `server` itself calls `name`: a tool, a prompt or a URI.
    pub fn admits(&self, server: &str, name: &str) -> bool {
        self.any(|group| group.admits(server, name))
    }

    /// Whether it could reach anything of `server`.
    pub fn touches(&self, server: &str) -> bool {
        self.any(|group| group.touches(server))
    }

    /// Whether it reaches all of `server`, whatever that may be.
    pub fn covers(&self, server: &str) -> bool {
        self.any(|group| group.covers(server))
    }

    pub(super) fn includes_group(&self, name: &str) -> bool {
        self.0
            .as_ref()
            .is_none_or(|groups| groups.contains_key(name))
    }

    fn any(&self, holds: impl Fn(&Group) -> bool) -> bool {
        self.0
            .as_ref()
            .is_none_or(|groups| groups.values().any(holds))
    }
}
