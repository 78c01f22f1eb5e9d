//! Every URI that is shown reads back from the server that it came from.

use mcp_cache::Claims;
use mcp_config::Settings;
use mcp_transport::wire::ListKind;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::fake::{Fake, seeded, settled};

const URI: &str = "(ui|file)://[ab/]{0,3}(#x|#mcp-server=s0)?";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn listed_expanded_and_unlisted_uris_all_lead_back(
        servers in vec((vec(URI, 0..4), vec(r"(ui|file)://[ab/]{0,2}\{x\}", 0..3)), 1..4),
        unlisted in URI,
        variable in "[ab/]{0,2}",
    ) {
        let fakes = servers.iter().enumerate().map(|(place, (resources, templates))| {
            Fake::new(&format!("s{place}"), &[""; 0], |_, behaviour| {
                (behaviour.lists[2], behaviour.lists[3]) = (resources.clone(), templates.clone());
            })
        });
        let catalog = settled(&fakes.collect::<Vec<_>>(), &Settings::default(), Claims::default());

        let mut shown = Vec::new();
        for route in [ListKind::Resources, ListKind::Templates].iter().flat_map(|k| catalog.merged().entries(*k)) {
            let expand = |text: &str| text.replace("{x}", &variable);
            let server = catalog.server_of(route).name();
            shown.push((expand(route.name()), server, expand(route.own_name())));
            shown.push((route.name().to_owned(), server, route.own_name().to_owned()));
        }
        for server in catalog.servers() {
            shown.push((catalog.expose_uri(server, &unlisted).into(), server.name(), unlisted.clone()));
        }
        for (exposed, server, own) in shown {
            let (found, spelt) = catalog.resolve_uri(&exposed).unwrap();
            prop_assert_eq!((found.name(), &*spelt), (server, &*own), "{}", exposed);
            prop_assert!(exposed.starts_with(&own));
            prop_assert!(servers.len() > 1 || own.contains("mcp-server") || exposed == own);
        }
    }
}
