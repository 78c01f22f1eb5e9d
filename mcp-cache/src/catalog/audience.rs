//! Lists that are narrowed or added to for an audience. Each is rendered once and ends with its
//! catalog.

use std::any::Any;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use mcp_transport::wire::{Json, ListKind, Object, Version};
use parking_lot::Mutex;

use super::{Catalog, Route, View};

/// Past either of these, the lists that were rendered first are dropped. The newest always stays.
const MAX_LISTS: usize = 512;
const MAX_BYTES: usize = 32 * 1024 * 1024;
/// A personal catalog keeps no longer list. It puts that together from the shared entries each time.
const MAX_PERSONAL_BYTES: usize = 16 * 1024;

/// One list of a catalog as some of its readers see it. [`Catalog::list_for`] makes it.
pub struct AudienceList<'a, F> {
    view: &'a View,
    kind: ListKind,
    version: Version,
    shows: F,
    rendered: Arc<Rendered>,
}

impl Catalog {
    /// The list `kind` of `view`, which is one of this catalog's: the entries that `shows` accepts,
    /// followed by the definitions that `appended` returns.
    ///
    /// The work is done once for all callers with an equal `audience`. So `audience` must hold
    /// everything that `shows` and `appended` depend on, apart from the catalog and the other arguments.
    pub fn list_for<'a, A, F>(
        &'a self,
        view: &'a View,
        kind: ListKind,
        version: Version,
        audience: &A,
        shows: F,
        appended: impl FnOnce() -> Vec<Json>,
    ) -> AudienceList<'a, F>
    where
        A: PartialEq + Clone + Send + Sync + 'static,
        F: Fn(&Route) -> bool,
    {
        let list = (std::ptr::from_ref(view).addr(), kind, version.is_modern());
        let rendered = self.audience_lists.get_or_render(list, audience, || {
            let appended = appended();
            let shown = view.entries(kind).filter(|route| shows(route));
            let bytes = || shown.map(|route| route.definition().size()).sum::<usize>();
            let is_kept = self.shared.is_none() || bytes() <= MAX_PERSONAL_BYTES;
            Rendered {
                fingerprint: mix(view.fingerprint_where(kind, &shows), &appended),
                text: is_kept.then(|| view.render_all(kind, version, &shows, &appended)),
                entries: OnceLock::new(),
                appended,
            }
        });
        AudienceList {
            view,
            kind,
            version,
            shows,
            rendered,
        }
    }

    /// [`View::fingerprint_where`] of the merged view, worked out once for each `audience` as
    /// [`Catalog::list_for`] does.
    pub fn fingerprint_for<A: PartialEq + Clone + Send + Sync + 'static>(
        &self,
        kind: ListKind,
        audience: &A,
        shows: impl Fn(&Route) -> bool,
    ) -> u64 {
        let compute = || Rendered {
            fingerprint: self.merged.fingerprint_where(kind, shows),
            ..Rendered::default()
        };
        // No view has this address.
        let key = (0, kind, false);
        self.audience_lists
            .get_or_render(key, audience, compute)
            .fingerprint
    }
}

impl<F: Fn(&Route) -> bool> AudienceList<'_, F> {
    /// The result of the list request. `promoted` are further entries for this one caller, which go
    /// before the appended ones. Callers are too many to keep a list for each.
    pub fn result(&self, promoted: &[&Route]) -> Object {
        let (view, kind, version, list) = (self.view, self.kind, self.version, &*self.rendered);
        let promoted = promoted.iter();
        let promoted = promoted.map(|route| Json::from(view.render(kind, route, version)));
        let is_plain = promoted.len() == 0;
        let last = promoted.chain(list.appended.iter().cloned());
        let entries = match &list.text {
            Some(text) if is_plain => text.clone(),
            Some(text) => {
                let all = list
                    .entries
                    .get_or_init(|| text.array().unwrap_or_default());
                let shown = all.len().saturating_sub(list.appended.len());
                all[..shown].iter().cloned().chain(last).collect()
            }
            None => view.render_all(kind, version, &self.shows, &last.collect::<Vec<_>>()),
        };
        view.result(kind, version, entries)
    }

    /// Changes exactly when [`AudienceList::result`] does. With nothing appended or promoted, it
    /// equals [`View::fingerprint_where`].
    pub fn fingerprint(&self, promoted: &[&Route]) -> u64 {
        // A promotion lapses when its tool changes, so its name is enough.
        let names = promoted.iter().map(|route| route.name());
        mix(self.rendered.fingerprint, names)
    }
}

impl<F> fmt::Debug for AudienceList<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AudienceList")
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}

/// With no `parts`, the fingerprint stays as it is.
fn mix(fingerprint: u64, parts: impl IntoIterator<Item = impl Hash>) -> u64 {
    parts.into_iter().fold(fingerprint, |so_far, part| {
        let mut hasher = DefaultHasher::new();
        (so_far, part).hash(&mut hasher);
        hasher.finish()
    })
}

#[derive(Default)]
struct Rendered {
    fingerprint: u64,
    appended: Vec<Json>,
    /// The whole array, with the appended entries. `None` if it is put together for each request.
    text: Option<Json>,
    /// The entries of `text`, which share its bytes.
    entries: OnceLock<Vec<Json>>,
}

impl Rendered {
    fn size(&self) -> usize {
        let texts = self.text.iter().chain(&self.appended);
        texts.map(|text| text.as_str().len()).sum()
    }
}

/// The address of a view, the kind of list, and whether it is for modern clients.
type ListKey = (usize, ListKind, bool);
type Entry = (ListKey, Arc<dyn Any + Send + Sync>, Arc<Rendered>);

/// The lists that have been rendered from one catalog, each with its audience.
#[derive(Default)]
pub(super) struct AudienceLists {
    /// The newest first. Requests read this without a lock.
    lists: ArcSwap<Vec<Entry>>,
    /// Every client asks at once after a change, and only the first should render.
    rendering: Mutex<()>,
}

impl AudienceLists {
    fn get_or_render<A: PartialEq + Clone + Send + Sync + 'static>(
        &self,
        key: ListKey,
        audience: &A,
        render: impl FnOnce() -> Rendered,
    ) -> Arc<Rendered> {
        if let Some(rendered) = self.get(key, audience) {
            return rendered;
        }
        let _turn = self.rendering.lock();
        if let Some(rendered) = self.get(key, audience) {
            return rendered;
        }
        let rendered = Arc::new(render());
        let (earlier, mut bytes) = (self.lists.load(), rendered.size());
        let kept = earlier.iter().take(MAX_LISTS - 1).take_while(|(.., list)| {
            bytes += list.size();
            bytes <= MAX_BYTES
        });
        let newest: Entry = (key, Arc::new(audience.clone()), rendered.clone());
        let lists = std::iter::once(newest).chain(kept.cloned());
        self.lists.store(Arc::new(lists.collect()));
        rendered
    }

    fn get<A: PartialEq + 'static>(&self, key: ListKey, audience: &A) -> Option<Arc<Rendered>> {
        let is_it = |entry: &&Entry| entry.0 == key && entry.1.downcast_ref() == Some(audience);
        let lists = self.lists.load();
        lists.iter().find(is_it).map(|(.., list)| list.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_lists_give_way_by_number_and_by_size() {
        let key = (0, ListKind::Tools, true);
        for (bytes, room) in [(1, MAX_LISTS), (MAX_BYTES / 10, 9), (MAX_BYTES + 1, 1)] {
            let text = Json::parse(format!("\"{}\"", "x".repeat(bytes))).unwrap();
            let lists = AudienceLists::default();
            for audience in 0..=room {
                lists.get_or_render(key, &audience, || Rendered {
                    text: Some(text.clone()),
                    ..Rendered::default()
                });
            }
            let is_kept = [0, 1, room].map(|audience| lists.get(key, &audience).is_some());
            assert_eq!(is_kept, [false, true, true], "at {bytes} bytes");
        }
    }
}
