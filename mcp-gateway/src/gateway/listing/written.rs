//! The lists that have been written out from one catalog. They end with it.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use mcp_auth::Grant;
use mcp_config::Config;
use mcp_transport::wire::{Json, ListKind, Object};
use parking_lot::Mutex;

/// Past either of these, the lists that were written first give way. The newest always stays.
const MAX_LISTS: usize = 512;
const MAX_BYTES: usize = 32 * 1024 * 1024;

/// All that a list depends on, apart from the catalog.
#[derive(Clone)]
pub(super) struct Audience {
    pub(super) kind: ListKind,
    pub(super) is_modern: bool,
    pub(super) grant: Grant,
    pub(super) server: Option<Arc<str>>,
    pub(super) own_tools: Vec<Box<str>>,
    pub(super) config: Arc<Config>,
}

impl PartialEq for Audience {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.is_modern) == (other.kind, other.is_modern)
            && Arc::ptr_eq(&self.config, &other.config)
            && self.server == other.server
            && self.grant == other.grant
            && self.own_tools == other.own_tools
    }
}

pub(super) struct Written {
    pub(super) result: Object,
    pub(super) fingerprint: u64,
    tools: OnceLock<Vec<Json>>,
}

impl Written {
    pub(super) fn new(result: Object, fingerprint: u64) -> Self {
        Self {
            result,
            fingerprint,
            tools: OnceLock::new(),
        }
    }

    /// The entries of a list of tools, which share its bytes.
    pub(super) fn tools(&self) -> &[Json] {
        let split = || self.result.get("tools").and_then(Json::array);
        self.tools.get_or_init(|| split().unwrap_or_default())
    }
}

type Entry = (Arc<Audience>, Arc<Written>);

#[derive(Default)]
pub(super) struct WrittenLists {
    /// The newest first. Requests read this without a lock.
    lists: ArcSwap<Vec<Entry>>,
    /// Every client asks at once after a change, and only the first should write.
    writing: Mutex<()>,
}

impl WrittenLists {
    pub(super) fn get_or_write<E>(
        &self,
        audience: &Audience,
        write: impl FnOnce() -> Result<Written, E>,
    ) -> Result<Arc<Written>, E> {
        if let Some(written) = self.get(audience) {
            return Ok(written);
        }
        let _turn = self.writing.lock();
        if let Some(written) = self.get(audience) {
            return Ok(written);
        }
        let written = Arc::new(write()?);
        let (earlier, mut bytes) = (self.lists.load(), written.result.size());
        let kept = earlier.iter().take(MAX_LISTS - 1).take_while(|(_, list)| {
            bytes += list.result.size();
            bytes <= MAX_BYTES
        });
        let newest = (Arc::new(audience.clone()), written.clone());
        let lists = std::iter::once(newest).chain(kept.cloned());
        self.lists.store(Arc::new(lists.collect()));
        Ok(written)
    }

    fn get(&self, audience: &Audience) -> Option<Arc<Written>> {
        let lists = self.lists.load();
        let (_, written) = lists.iter().find(|(other, _)| **other == *audience)?;
        Some(written.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_lists_give_way_by_number_and_by_size() {
        let config = Arc::<Config>::default();
        let audience = |number: usize| Audience {
            kind: ListKind::Tools,
            is_modern: true,
            grant: Grant::everything(),
            server: Some(number.to_string().into()),
            own_tools: Vec::new(),
            config: config.clone(),
        };
        for (bytes, room) in [(1, MAX_LISTS), (MAX_BYTES / 10, 9), (MAX_BYTES + 1, 1)] {
            let text = Json::parse(format!("\"{}\"", "x".repeat(bytes))).unwrap();
            let (lists, result) = (WrittenLists::default(), Object::new().with("text", text));
            for number in 0..=room {
                let write = || Ok::<_, ()>(Written::new(result.clone(), 0));
                lists.get_or_write(&audience(number), write).unwrap();
            }
            let is_kept = [0, 1, room].map(|number| lists.get(&audience(number)).is_some());
            assert_eq!(is_kept, [false, true, true], "at {bytes} bytes");
        }
    }
}
