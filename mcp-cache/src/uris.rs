//! Which server a URI belongs to.
//!
//! A URI is shown unchanged whenever it would read back from the server that it came from.
//! Otherwise it gains a fragment that names the server. A fragment keeps the scheme, host and path,
//! so `ui://` still means an app and an `https://` link can still be fetched, and since the URI says
//! where it belongs, reading it back needs no memory of having shown it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::{Arc, LazyLock, OnceLock};

use mcp_transport::wire::names::META;
use mcp_transport::wire::{Json, Object};
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::skills;

/// The second follows a fragment that is already there. Browsers hide what comes after it from the page.
const SEPARATORS: [&str; 2] = ["#", ":~:"];
const MARK: &str = "mcp-server=";
/// Each level is a stack frame and another pass over its text.
const MAX_DEPTH: usize = 16;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Servers are known here by their place in the catalog.
#[derive(Default)]
pub(crate) struct UriTable {
    /// The table that a personal one is layered over. What that places stays where it is.
    shared: Option<Arc<UriTable>>,
    /// Each server's name as it stands in a fragment.
    tags: Arc<[String]>,
    has_resources: Vec<bool>,
    listed: BTreeMap<String, usize>,
    /// By the text of a template before its first variable.
    prefixes: BTreeMap<String, Prefix>,
    prefix_lengths: BTreeSet<usize>,
    /// The server with resources, when there is and can be no other.
    sole: Option<usize>,
    /// Where a URI goes that nothing else places.
    fallback: Option<usize>,
}

struct Prefix {
    /// The first server to have it.
    owner: usize,
    is_contested: bool,
    /// Whether another server has something narrower.
    is_shadowed: OnceLock<bool>,
}

impl UriTable {
    /// `servers` holds each server's name, and whether it has resources.
    pub(crate) fn new<'a>(
        servers: impl Iterator<Item = (&'a str, bool)>,
        is_complete: bool,
        shared: Option<Arc<Self>>,
    ) -> Self {
        let (names, has_resources): (Vec<_>, _) = servers.unzip();
        let tag = |name| utf8_percent_encode(name, ESCAPED).to_string();
        let mut table = Self {
            tags: match &shared {
                Some(shared) => shared.tags.clone(),
                None => names.into_iter().map(tag).collect(),
            },
            shared,
            has_resources,
            ..Self::default()
        };
        table.sole = table.only_server().filter(|_| is_complete);
        table
    }

    /// The table with its `fallback`. A personal one that adds nothing is the shared one.
    pub(crate) fn finish(mut self, fallback: Option<usize>) -> Arc<Self> {
        let shared = self.shared.clone();
        self.fallback = shared.as_ref().and_then(|it| it.fallback).or(fallback);
        let adds_nothing = |shared: &Arc<Self>| {
            let servers = |it: &Self| (it.sole, it.fallback, it.has_resources.clone());
            self.listed.is_empty() && self.prefixes.is_empty() && servers(shared) == servers(&self)
        };
        shared
            .filter(adds_nothing)
            .unwrap_or_else(|| Arc::new(self))
    }

    /// Whether the shared table places `uri`.
    pub(crate) fn is_shared(&self, uri: &str) -> bool {
        self.shared_claimant(uri).is_some()
    }

    fn shared_claimant(&self, uri: &str) -> Option<usize> {
        self.shared.as_ref()?.claimant(uri)
    }

    pub(crate) fn only_server(&self) -> Option<usize> {
        let mut servers = (0..self.tags.len()).filter(|server| self.has_resources[*server]);
        servers.next().filter(|_| servers.next().is_none())
    }

    /// The first server to list a URI keeps it, unless a later one `holds` it. Returns whether
    /// another server lists it too.
    pub(crate) fn add_resource(&mut self, server: usize, uri: &str, holds: bool) -> bool {
        let owner = self.listed.entry(uri.to_owned()).or_insert(server);
        let is_contested = *owner != server;
        if holds {
            *owner = server;
        }
        is_contested
    }

    pub(crate) fn add_template(&mut self, server: usize, template: &str) {
        let text = prefix_of(template);
        if (self.shared.as_ref()).is_some_and(|shared| shared.prefixes.contains_key(text)) {
            return;
        }
        let prefix = self.prefixes.entry(text.to_owned()).or_insert(Prefix {
            owner: server,
            is_contested: false,
            is_shadowed: OnceLock::new(),
        });
        prefix.is_contested |= prefix.owner != server;
        self.prefix_lengths.insert(text.len());
    }

    /// The server to ask for `uri`, and the URI as that server knows it.
    pub(crate) fn resolve<'a>(&self, uri: &'a str) -> Option<(usize, Cow<'a, str>)> {
        self.place(uri)
            .or_else(|| Some((self.fallback?, uri.into())))
    }

    /// [`Self::resolve`], for a URI that names its server or that a server lists.
    pub(crate) fn place<'a>(&self, uri: &'a str) -> Option<(usize, Cow<'a, str>)> {
        (self.marked(uri)).or_else(|| Some((self.claimant(uri)?, uri.into())))
    }

    /// Whether `server`'s skill at `uri` must move, since some file of it would lead elsewhere.
    pub(crate) fn moves_skill(&self, server: usize, uri: &str) -> bool {
        let root = skills::root(uri);
        self.marked(uri).is_some() || matches!(self.expose_template(server, root), Cow::Owned(_))
    }

    /// The name of `server` as it stands in a URI.
    pub(crate) fn tag(&self, server: usize) -> &str {
        &self.tags[server]
    }

    fn marked<'a>(&self, uri: &'a str) -> Option<(usize, Cow<'a, str>)> {
        let by_fragment = split_mark(uri).map(|(bare, tag)| (tag, bare.into()));
        let (tag, bare) =
            by_fragment.or_else(|| skills::unmoved(uri).map(|(tag, it)| (tag, it.into())))?;
        Some((self.tags.iter().position(|known| known == tag)?, bare))
    }

    /// The server that lists `uri` or a template for it.
    fn claimant(&self, uri: &str) -> Option<usize> {
        let by_template = || {
            let mut lengths = self.prefix_lengths.range(..=uri.len()).rev();
            lengths.find_map(|length| Some(self.prefixes.get(uri.get(..*length)?)?.owner))
        };
        let own = || self.listed.get(uri).copied().or_else(by_template);
        self.shared_claimant(uri).or_else(own)
    }

    /// The form of `server`'s `uri` that reads back from it.
    pub(crate) fn expose<'a>(&self, server: usize, uri: &'a str) -> Cow<'a, str> {
        // A server with no resources means its link to be opened, not read through us.
        let is_its_own = self.claimant(uri).map_or(
            self.sole == Some(server) || !self.has_resources[server],
            |owner| owner == server,
        );
        if self.marked(uri).is_none() && is_its_own {
            return uri.into();
        }
        self.mark(server, uri)
    }

    /// A template is shown unchanged only if every URI that it can expand to would be.
    pub(crate) fn expose_template<'a>(&self, server: usize, template: &'a str) -> Cow<'a, str> {
        let text = prefix_of(template);
        if let Some(shared) = &self.shared {
            if shared.prefixes.contains_key(text) && shared.has_resources[server] {
                return shared.expose_template(server, template);
            }
            let is_anothers = shared.claimant(text).is_some_and(|owner| owner != server);
            if is_anothers || shared.is_shadowed(server, text) {
                return self.mark(server, template);
            }
        }
        if self.sole == Some(server) {
            return template.into();
        }
        let is_its_own = self.prefixes.get(text).is_some_and(|prefix| {
            prefix.owner == server
                && !prefix
                    .is_shadowed
                    .get_or_init(|| self.is_shadowed(server, text))
        });
        if is_its_own {
            return template.into();
        }
        self.mark(server, template)
    }

    fn is_shadowed(&self, server: usize, prefix: &str) -> bool {
        let listed = self.listed.range::<str, _>((Included(prefix), Unbounded));
        let mut listed = listed.take_while(|(uri, _)| uri.starts_with(prefix));
        let longer = self.prefixes.range::<str, _>((Excluded(prefix), Unbounded));
        let mut longer = longer.take_while(|(text, _)| text.starts_with(prefix));
        listed.any(|(_, owner)| *owner != server)
            || longer.any(|(_, it)| it.owner != server || it.is_contested)
    }

    fn mark<'a>(&self, server: usize, uri: &'a str) -> Cow<'a, str> {
        let separator = SEPARATORS[usize::from(uri.contains('#'))];
        format!("{uri}{separator}{MARK}{}", self.tags[server]).into()
    }

    /// Whether any URI of `server` can need a fragment.
    pub(crate) fn may_rewrite(&self, server: usize) -> bool {
        let has_claims = |it: &Self| !it.listed.is_empty() || !it.prefixes.is_empty();
        let is_anything_claimed =
            has_claims(self) || self.shared.as_deref().is_some_and(has_claims);
        self.sole != Some(server) && (self.has_resources[server] || is_anything_claimed)
    }

    /// Rewrites the URIs in a result or a definition, in the places where the protocol has them.
    pub(crate) fn expose_within(&self, server: usize, node: &mut Object) {
        self.expose_members(server, node, false, 0);
    }

    fn expose_members(&self, server: usize, node: &mut Object, in_meta: bool, depth: usize) {
        for (key, value) in node.iter_mut() {
            let holds_uris = matches!(
                key,
                "content" | "contents" | "messages" | "resource" | "uri"
            );
            if in_meta || holds_uris || key == META {
                let names_uri = key.to_ascii_lowercase().ends_with("uri");
                self.expose_value(server, value, names_uri, in_meta || key == META, depth + 1);
            }
        }
    }

    /// `_meta` has no schema, so there a URI is known by its key, its scheme or being listed.
    fn expose_value(
        &self,
        server: usize,
        value: &mut Json,
        names_uri: bool,
        in_meta: bool,
        depth: usize,
    ) {
        if depth > MAX_DEPTH {
            return;
        }
        if !(names_uri || in_meta || value.mentions("\"uri\"") || value.mentions("\"_meta\"")) {
            return;
        }
        if let Some(text) = value.text() {
            let lists_it = |table: &Self| table.listed.contains_key(&*text);
            let is_listed = || lists_it(self) || self.shared.as_deref().is_some_and(lists_it);
            let is_uri = names_uri || (in_meta && (text.starts_with("ui://") || is_listed()));
            if is_uri && let Cow::Owned(exposed) = self.expose(server, &text) {
                *value = exposed.as_str().into();
            }
        } else if let Ok(before) = value.object() {
            let mut after = before.clone();
            self.expose_members(server, &mut after, in_meta, depth);
            if after != before {
                *value = after.into();
            }
        } else if let Some(before) = value.array() {
            let mut after = before.clone();
            for item in &mut after {
                self.expose_value(server, item, false, in_meta, depth + 1);
            }
            if after != before {
                *value = after.into_iter().collect();
            }
        }
    }

    /// Takes the fragment off every string in `value` that ends with one, for when a model hands a
    /// link to a tool.
    pub(crate) fn restore_within(&self, value: &Json) -> Option<Json> {
        static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(MARK));
        FINDER.find(value.as_str().as_bytes())?;
        let mut text = value.to_string();
        for tag in self
            .tags
            .iter()
            .filter(|tag| value.mentions(&format!("{MARK}{tag}\"")))
        {
            for separator in SEPARATORS {
                text = text.replace(&format!("{separator}{MARK}{tag}\""), "\"");
            }
        }
        Json::parse(text).ok()
    }
}

/// `uri` without the fragment that names a server, if it has one.
pub fn unmarked(uri: &str) -> &str {
    split_mark(uri).map_or(uri, |(bare, _)| bare)
}

fn split_mark(uri: &str) -> Option<(&str, &str)> {
    let (before, tag) = uri.rsplit_once(MARK)?;
    let bare = SEPARATORS.iter().find_map(|it| before.strip_suffix(it))?;
    Some((bare, tag))
}

fn prefix_of(template: &str) -> &str {
    template.split('{').next().unwrap_or_default()
}
