//! Personal catalogs, which are layers over the shared one.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcp_cache::{Catalog, CatalogCache, CatalogSource, Claims, PersonalCatalogs};
use mcp_config::Settings;
use mcp_transport::wire::{ListKind, ListKinds, Version};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use tokio::time::sleep;

use crate::fake::{Fake, SECOND, cache_of, follow, listed, seeded, settled};

/// The tools, prompts, resources and templates of one server.
type Lists = [Vec<String>; 4];

fn fake(place: usize, lists: &Lists, is_prefixed: bool) -> Arc<Fake> {
    Fake::new(&format!("s{place}"), &lists[0], |server, behaviour| {
        server.tool_name_prefix = is_prefixed;
        behaviour.lists = lists.clone();
    })
}

fn sources(fakes: &[Arc<Fake>]) -> Vec<(String, Arc<dyn CatalogSource>)> {
    let source = |it: &Arc<Fake>| (it.server.name.clone(), it.clone() as _);
    fakes.iter().map(source).collect()
}

async fn complete(cache: &CatalogCache) -> Arc<Catalog> {
    for kind in ListKinds::ALL.iter() {
        cache.complete(kind).await;
    }
    cache.current()
}

fn run<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}

/// Few names, so that servers often want the same.
fn lists() -> impl Strategy<Value = Lists> {
    let some = |pattern| btree_set(pattern, 0..4).prop_map(Vec::from_iter);
    let parts = (
        some("[a-e]"),
        some("x://[ab]/[ab]"),
        some("x://([abc]/)?[{]id[}]"),
    );
    parts.prop_map(|(tools, uris, templates)| [tools, Vec::new(), uris, templates])
}

/// Each server's shared lists, and a user's own if they have such.
fn servers() -> impl Strategy<Value = Vec<(Lists, Option<Lists>)>> {
    vec((lists(), proptest::option::of(lists())), 1..5)
}

/// The shared catalog, the layer over it, and a whole catalog of what the user sees.
fn catalogs(servers: &[(Lists, Option<Lists>)], is_prefixed: bool) -> [Arc<Catalog>; 3] {
    let each = |pick: fn(&(Lists, Option<Lists>)) -> Option<&Lists>| {
        let places = servers.iter().enumerate();
        Vec::from_iter(places.filter_map(|(place, it)| Some(fake(place, pick(it)?, is_prefixed))))
    };
    let (shared, layer) = run(async {
        let cache = cache_of(&each(|it| Some(&it.0)));
        let shared = complete(&cache).await;
        let overlay = cache.overlay(sources(&each(|it| it.1.as_ref())));
        (shared, complete(&overlay).await)
    });
    let seen = each(|it| Some(it.1.as_ref().unwrap_or(&it.0)));
    [
        shared,
        layer,
        settled(&seen, &Settings::default(), Claims::default()),
    ]
}

/// The server, own name and exposed name of each entry.
fn entries(catalog: &Catalog, kind: ListKind) -> Vec<[&str; 3]> {
    let routes = catalog.merged().entries(kind);
    (routes.map(|it| [catalog.server_of(it).name(), it.own_name(), it.name()])).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_layer_lists_and_finds_what_a_whole_catalog_would(servers in servers()) {
        let [_, layer, whole] = catalogs(&servers, true);
        let views = |it: &Catalog| {
            let views = it.servers().iter().map(|server| server.view()).chain([it.merged()]);
            let show = |view: &mcp_cache::View| {
                let lists = [Version::LEGACY, Version::MODERN].map(|it| view.list_result(ListKind::Tools, it));
                (lists, view.fingerprint(ListKind::Tools))
            };
            Vec::from_iter(views.map(show))
        };
        prop_assert_eq!(views(&layer), views(&whole));
        for query in ["select:s0_a,s1_b,s2_c,s3_d", "^s1", "+s2_"] {
            let [ours, theirs] = [&layer, &whole].map(|catalog| {
                let found = run(catalog.search(query, |_, _| true)).unwrap();
                BTreeSet::from_iter(found.tools.iter().map(|it| it.name().to_owned()))
            });
            prop_assert_eq!(ours, theirs, "{}", query);
        }
    }

    #[test]
    fn shared_names_stand_and_every_name_leads_back_to_its_entry(servers in servers()) {
        let [shared, layer, whole] = catalogs(&servers, false);
        for kind in ListKinds::ALL.iter() {
            let (ours, theirs) = (entries(&layer, kind), entries(&whole, kind));
            prop_assert!(ours.iter().map(|it| &it[..2]).eq(theirs.iter().map(|it| &it[..2])));
            for entry @ [server, own_name, name] in ours {
                let usual = entries(&shared, kind).into_iter().find(|it| it[..2] == entry[..2]);
                prop_assert_eq!(usual.unwrap_or(entry), entry);
                if kind == ListKind::Tools {
                    let route = layer.merged().route(kind, name).unwrap();
                    prop_assert_eq!([layer.server_of(route).name(), route.own_name()], [server, own_name]);
                    continue;
                }
                for id in ["a", "b", "a/b", "c/a"] {
                    let uri = name.replace("{id}", id);
                    let (owner, own_uri) = layer.resolve_uri(&uri).unwrap();
                    prop_assert_eq!([owner.name(), &own_uri], [server, &own_name.replace("{id}", id)]);
                }
            }
        }
        for [_, _, name] in entries(&shared, ListKind::Tools) {
            let leads_to = |it: &Catalog| Some(it.merged().route(ListKind::Tools, name)?.own_name().to_owned());
            prop_assert!(leads_to(&layer).is_none_or(|it| Some(it) == leads_to(&shared)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_layer_has_no_copy_of_a_shared_entry_even_on_its_own_server() {
    let servers = |tools: &[&str]| Fake::new("own", tools, |_, _| {});
    let cache = cache_of(&[Fake::new("other", &["a"], |_, _| {}), servers(&["b", "d"])]);
    let shared = complete(&cache).await;
    let layer = complete(&cache.overlay(sources(&[servers(&["b", "diary", "d"])]))).await;
    for name in ["other_a", "own_b", "own_d"] {
        let [ours, theirs] = [&layer, &shared].map(|it| it.merged().route(ListKind::Tools, name));
        assert!(std::ptr::eq(ours.unwrap(), theirs.unwrap()), "{name}");
    }
    let found = layer.search("diary", |_, _| true).await.unwrap();
    assert_eq!(found.tools[0].name(), "own_diary");
    assert!(
        shared
            .search("diary", |_, _| true)
            .await
            .unwrap()
            .tools
            .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn a_personal_name_is_not_taken_by_a_shared_server_that_comes_later() {
    let plain = |name, tools: &[&str]| Fake::new(name, tools, |it, _| it.tool_name_prefix = false);
    let (late, mine) = (plain("late", &[]), plain("mine", &[]));
    let cache = cache_of(&[late.clone(), mine]);
    complete(&cache).await;
    let overlay = cache.overlay(sources(&[plain("mine", &["send"])]));
    complete(&overlay).await;
    late.set_tools(&["send"]);
    cache.read_again("late", ListKind::Tools).await;
    overlay
        .watch()
        .wait_for(|it| entries(it, ListKind::Tools).len() == 2)
        .await
        .unwrap();

    let (shared, layer) = (cache.current(), overlay.current());
    assert_eq!(
        entries(&shared, ListKind::Tools),
        [["late", "send", "send"]]
    );
    let [theirs, ours] = entries(&layer, ListKind::Tools)[..] else {
        panic!()
    };
    assert_eq!(ours, ["mine", "send", "send"]);
    assert!(theirs[2].starts_with("send_"), "{theirs:?}");
}

#[tokio::test(start_paused = true)]
async fn a_personal_tool_is_ranked_by_how_rare_its_words_are_among_all() {
    let common = Vec::from_iter((0..50).map(|number| format!("send_item{number}")));
    let own = |tools: &[&str]| Fake::new("own", tools, |_, _| {});
    let cache = cache_of(&[Fake::new("other", &common, |_, _| {}), own(&[])]);
    complete(&cache).await;
    let layer = complete(&cache.overlay(sources(&[own(&["write_invoice"])]))).await;
    let found = layer.search("send invoice", |_, _| true).await.unwrap();
    assert_eq!(
        (found.tools[0].name(), found.tools.len()),
        ("own_write_invoice", 5)
    );
}

#[tokio::test(start_paused = true)]
async fn the_overlay_used_longest_ago_gives_way_unless_it_is_in_use() {
    let (fakes, mut settings) = ([Fake::new("own", &["a"], |_, _| {})], Settings::default());
    settings.limits.max_personal_catalogs = 3;
    let cache = CatalogCache::new(Claims::default());
    follow(&cache, &fakes, &settings);
    listed(&cache).await;
    let table = PersonalCatalogs::new(cache);
    let open = async |user| {
        sleep(SECOND).await;
        table.get_or_insert(user, user, |_| {
            sources(&[Fake::new("own", &["b"], |_, _| {})])
        })
    };
    let _in_use = open("ada").await;
    for user in ["bob", "cy", "bob", "dee"] {
        open(user).await;
    }
    let are_kept = || ["ada", "bob", "cy", "dee"].map(|user| table.get(&user).is_some());
    assert_eq!(are_kept(), [true, true, false, true]);
    sleep(settings.limits.idle_connection).await;
    table.prune(|_| true);
    assert_eq!(are_kept(), [true, false, false, false]);
}
