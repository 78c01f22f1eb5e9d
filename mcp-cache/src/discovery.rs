//! Reading one list of one server, every page of it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use mcp_config::Limits;
use mcp_transport::wire::{Json, ListKind, Object, Peer, Request, RpcError};

use crate::item::Item;
use crate::{CatalogSource, SourceError};

pub(crate) const MAX_WARNINGS: usize = 100;
/// How long a list with no `ttlMs` stays fresh when its server promises to announce changes.
const ANNOUNCED_LIFETIME: Duration = Duration::from_secs(300);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// One list of one server.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// Sorted by identity, since servers' own order can differ from run to run.
    pub(crate) items: Vec<Arc<Item>>,
    /// `None` when the server does not have this list.
    pub(crate) hints: Option<Hints>,
    /// After how long it should be read again.
    pub(crate) lifetime: Option<Duration>,
    pub(crate) warnings: Vec<String>,
    /// Why reading stopped early, when trying again may help.
    pub(crate) failure: Option<ListFailure>,
}

#[derive(Clone, Debug)]
pub(crate) struct ListFailure {
    pub(crate) message: String,
    /// `None` if the server answered.
    pub(crate) cause: Option<SourceError>,
}

impl PartialEq for ListFailure {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

/// How a client may cache a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hints {
    pub(crate) ttl_ms: u64,
    pub(crate) is_public: bool,
}

impl Hints {
    fn of(page: &Object) -> Self {
        let ttl_ms = page.get("ttlMs").and_then(Json::decode::<f64>);
        Self {
            // The cast saturates, which makes a negative time zero as the specification asks.
            ttl_ms: ttl_ms.unwrap_or_default() as u64,
            is_public: page.text("cacheScope").as_deref() == Some("public"),
        }
    }

    pub(crate) fn strictest(self, other: Self) -> Self {
        Self {
            ttl_ms: self.ttl_ms.min(other.ttl_ms),
            is_public: self.is_public && other.is_public,
        }
    }
}

pub(crate) async fn read(
    source: &dyn CatalogSource,
    peer: &Peer,
    kind: ListKind,
    limits: &Limits,
) -> Listing {
    let words = kind.words();
    let mut reader = Reader {
        kind,
        limits,
        listing: Listing::default(),
        items: BTreeMap::new(),
        cursors: HashSet::new(),
        bytes: 0,
    };
    let mut params = peer.offers(kind).then(Object::new);
    while let Some(request) = params
        .take()
        .map(|params| Request::new(words.method, params))
    {
        let was_empty_cursor = request.params.get("cursor").is_some_and(is_empty);
        match source.page(&request).await {
            // The server meant the empty cursor as the end after all.
            Ok(Ok(page)) if was_empty_cursor && reader.starts_over(&page) => {}
            Ok(Err(_)) if was_empty_cursor => {}
            Ok(Ok(page)) => params = reader.take_page(&page, peer),
            Ok(Err(error)) if error.code() == RpcError::METHOD_NOT_FOUND => {}
            Ok(Err(error)) => reader.fail(&format!("{:?}", error.to_string()), None),
            Err(cause) => reader.fail(&cause.to_string(), Some(cause)),
        }
    }
    reader.finish()
}

fn is_empty(cursor: &Json) -> bool {
    cursor.as_str() == "\"\""
}

struct Reader<'a> {
    kind: ListKind,
    limits: &'a Limits,
    listing: Listing,
    items: BTreeMap<String, Arc<Item>>,
    cursors: HashSet<Json>,
    bytes: usize,
}

impl Reader<'_> {
    /// Whether `page` begins with an entry that has been read, or has nothing to go on with.
    fn starts_over(&self, page: &Object) -> bool {
        let words = self.kind.words();
        let entries = page.get(words.entries).and_then(Json::array);
        match entries
            .iter()
            .flatten()
            .next()
            .and_then(|it| it.object().ok())
        {
            Some(first) => {
                (first.text(words.identity)).is_some_and(|it| self.items.contains_key(&*it))
            }
            None => page.get("nextCursor").is_some_and(is_empty),
        }
    }

    /// Keeps a page's entries, and returns the parameters for the next page if there is to be one.
    fn take_page(&mut self, page: &Object, peer: &Peer) -> Option<Object> {
        let words = self.kind.words();
        let entries = match page.get(words.entries).filter(|entries| !entries.is_null()) {
            Some(entries) => entries.array(),
            None => Some(Vec::new()),
        };
        let Some(entries) = entries else {
            self.fail("the reply holds no array", None);
            return None;
        };
        let hints = Hints::of(page);
        let hints = self
            .listing
            .hints
            .map_or(hints, |earlier| earlier.strictest(hints));
        self.listing.hints = Some(hints);
        let is_announced = !page.has("ttlMs")
            && self.kind != ListKind::Skills
            && peer.has_flag(words.capability, "listChanged");
        let lifetime = Duration::from_millis(hints.ttl_ms).min(LONGEST_LIFETIME);
        self.listing.lifetime = Some(if is_announced {
            ANNOUNCED_LIFETIME
        } else {
            lifetime
        });

        let mut repeated = Vec::new();
        for entry in &entries {
            if self.items.len() >= self.limits.max_list_items {
                return self.cut_off("it is longer than `limits.max_list_items`");
            }
            self.listing.warnings.truncate(MAX_WARNINGS);
            match Item::read(self.kind, entry, &mut self.listing.warnings) {
                Some(item) if self.items.contains_key(&item.identity) => {
                    repeated.push(item.identity)
                }
                Some(item) => drop(self.items.insert(item.identity.clone(), Arc::new(item))),
                None => {}
            }
        }
        if let Some(name) = repeated.first() {
            let name = format!("{name:.200}");
            self.warn(&format!("{name:?} is listed twice; the first is used"));
        }

        self.bytes += page.size();
        // The modern era says that an empty cursor is one. Legacy clients take it for the end.
        let is_a_cursor = |it: &&Json| !it.is_null() && (peer.version.is_modern() || !is_empty(it));
        let cursor = page.get("nextCursor").filter(is_a_cursor)?.detached();
        if !self.cursors.insert(cursor.clone()) {
            self.cut_off("its cursor repeats")
        } else if self.cursors.len() >= self.limits.max_list_pages {
            self.cut_off("its cursor goes on past `limits.max_list_pages`")
        } else if self.bytes > self.limits.max_message_bytes {
            self.cut_off("it is larger than `limits.max_message_bytes`")
        } else {
            Some(Object::new().with("cursor", cursor))
        }
    }

    fn cut_off(&mut self, reason: &str) -> Option<Object> {
        self.warn(&format!(
            "cut off at {} entries: {reason}",
            self.items.len()
        ));
        None
    }

    fn warn(&mut self, problem: &str) {
        let warning = format!("{}: {problem}", self.kind.words().entries);
        self.listing.warnings.insert(0, warning);
    }

    fn fail(&mut self, problem: &str, cause: Option<SourceError>) {
        let message = format!("`{}` failed: {problem}", self.kind.words().method);
        self.listing.failure = Some(ListFailure { message, cause });
    }

    fn finish(mut self) -> Listing {
        self.listing.warnings.dedup();
        self.listing.warnings.truncate(MAX_WARNINGS);
        self.listing.items = self.items.into_values().collect();
        self.listing
    }
}
