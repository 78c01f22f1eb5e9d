//! The interceptors that a config lists.

use std::sync::Arc;

use mcp_config::{Config, Secret};

use super::Interceptor;
use super::hook::Hook;
use crate::Options;

/// The usable entries of `mcpInterceptors`, in their order.
#[derive(Clone, Default)]
pub(crate) struct Interceptors(Arc<[Arc<dyn Interceptor>]>);

impl Interceptors {
    pub(crate) fn of(config: &Config, options: &Options) -> Self {
        let resolve = |entry: &Secret| {
            let hook = || Some(Arc::new(Hook::new(entry, &config.settings.limits)?) as _);
            let registered = options.interceptors.get(entry.expose());
            registered.cloned().or_else(hook)
        };
        let entries = config.settings.interceptors.iter();
        Self(entries.filter_map(resolve).collect())
    }

    /// A name for each entry that is not usable, without what may be a secret in a URL.
    pub(crate) fn unknown(config: &Config, options: &Options) -> Vec<String> {
        let entries = config.settings.interceptors.iter().map(Secret::expose);
        let unknown = entries.filter(|entry| {
            !options.interceptors.contains_key(*entry) && Hook::url_in(entry).is_none()
        });
        let is_plain = |c: char| c.is_alphanumeric() || "_-.:".contains(c);
        let named = |entry: &str| match entry.split_once(|c| !is_plain(c)) {
            Some((start, _)) => format!("{start:.64}..."),
            None => format!("{entry:.128}"),
        };
        unknown.map(named).collect()
    }

    pub(crate) fn all(&self) -> &[Arc<dyn Interceptor>] {
        &self.0
    }
}
