//! What is declared to each side is true, and what a server declares is not taken on trust.

use crate::support::*;

#[tokio::test]
async fn only_what_some_server_has_is_advertised() {
    each(Route::to(Upstream::LEGACY_STDIO), async |route| {
        let plain = Mock::start("plain", route.upstream);
        plain.script().capabilities = json!({"tools": {}, "tasks": {}, "experimental": {"x": {}}});
        let client = setup().server(&plain).connect(route).await;
        let advertised = client.introduction().await["capabilities"].take();
        assert_eq!(advertised["tools"], json!({"listChanged": true}));
        for absent in [
            "prompts",
            "resources",
            "completions",
            "tasks",
            "experimental",
        ] {
            assert_eq!(advertised.get(absent), None, "{advertised}");
        }

        let rich = Mock::start("rich", Upstream::MODERN_HTTP);
        let client = setup().server(&plain).server(&rich).connect(route).await;
        let advertised = client.introduction().await["capabilities"].take();
        for present in ["tools", "prompts", "resources", "completions", "logging"] {
            assert!(advertised[present].is_object(), "{advertised}");
        }
        assert_eq!(advertised["resources"]["subscribe"], true);
    })
    .await;
}

#[tokio::test]
async fn a_declared_list_that_is_not_implemented_is_empty() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let lists = ["prompts", "resources", "resources/templates"];
        for list in lists {
            mock.script().on(&format!("{list}/list"), async |call| {
                call.fail(json!({"code": -32601, "message": "not implemented"}));
            });
        }
        let client = any_client(setup().server(&mock)).await;
        assert_eq!(client.names("tools").await.len(), 3);
        for list in lists {
            assert_eq!(client.names(list).await, [""; 0]);
        }
        assert_eq!(client.gateway().status("mock").await["state"], "ready");
    })
    .await;
}

#[tokio::test]
async fn a_server_is_never_asked_for_what_it_did_not_declare() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().capabilities = json!({"tools": {}});
        let gateway = setup().server(&mock).serve().await;
        let client = gateway.client(Era::Modern);
        assert_eq!(client.names("tools").await.len(), 3);
        client.request("prompts/list", json!({})).await;
        client.request("resources/list", json!({})).await;
        let request = Request::call("mock_echo", json!({})).meta(meta::LOG_LEVEL, "debug");
        client.send(request).await.result();
        for received in mock.record() {
            let family = received.kind().split('/').next().unwrap();
            let is_undeclared = ["prompts", "resources", "logging"].contains(&family);
            assert!(!is_undeclared, "{received:?}");
        }
    })
    .await;
}

/// The client capabilities that a server sees during a capable client's call.
async fn declared(upstream: Upstream, keys: Value) -> Vec<&'static str> {
    let mock = Mock::start("mock", upstream);
    let gateway = setup().server_with(&mock, keys).serve().await;
    let client = gateway.connect(Profile::capable(Era::Legacy)).await;
    let (_exchange, call) = begin_held(&client, &mock, hold()).await;
    let mut capabilities = vec!["elicitation", "roots", "sampling"];
    capabilities.retain(|name| call.capabilities().get(name).is_some());
    capabilities
}

#[tokio::test]
async fn a_shared_legacy_connection_declares_no_elicitation_or_roots() {
    each(Upstream::of(Era::Legacy), async |upstream| {
        let keys = json!({"isolation": "shared", "forward_roots": true});
        assert_eq!(declared(upstream, keys).await, ["sampling"]);
    })
    .await;
}

#[tokio::test]
async fn roots_are_declared_to_a_child_only_with_forward_roots() {
    each(Upstream::ALL, async |upstream| {
        let has_roots = declared(upstream, json!({})).await.contains(&"roots");
        assert_eq!(has_roots, upstream.transport != Transport::Stdio);
    })
    .await;
}

#[tokio::test]
async fn elicitation_and_sampling_can_be_switched_off_for_a_server() {
    each([Upstream::LEGACY_HTTP, Upstream::MODERN_HTTP], async |it| {
        let keys = json!({"elicitation": {"enabled": false}, "sampling": {"enabled": false}});
        assert_eq!(declared(it, keys).await, ["roots"]);
    })
    .await;
}
