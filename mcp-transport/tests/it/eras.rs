//! The variants of a server that speaks both eras. The clients of `call` are legacy.

use std::sync::Arc;

use mcp_config::Limits;
use mcp_transport::wire::{Object, Request, Version};
use mcp_transport::{Call, Client, Partition, Upstream};
use tokio::time::sleep;

use crate::fake::{SECOND, World, call, start};

fn both_eras() -> (Arc<World>, Arc<Upstream>) {
    let (world, pool) = World::pool(|_| {});
    *world.has_both_eras.lock() = true;
    (world, start(&pool, "a", |_| {}))
}

async fn is_served_in_legacy(world: &World, upstream: &Arc<Upstream>, user: &str) -> bool {
    let connection = world.connection(call(upstream, user, "0").await.unwrap());
    !connection.peer.version.is_modern()
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_made_before_the_eras_are_known_gets_its_own() {
    let (world, upstream) = both_eras();
    assert!(is_served_in_legacy(&world, &upstream, "").await);
}

#[tokio::test(start_paused = true)]
async fn one_refusal_after_a_session_has_worked_bridges_only_its_own_call() {
    let (world, upstream) = both_eras();
    assert!(is_served_in_legacy(&world, &upstream, "ann").await);
    *world.refuses_legacy.lock() = true;
    assert!(!is_served_in_legacy(&world, &upstream, "bob").await);
    *world.refuses_legacy.lock() = false;
    assert!(is_served_in_legacy(&world, &upstream, "bob").await);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_only_the_modern_era_has_is_made_there() {
    let (world, upstream) = both_eras();
    call(&upstream, "", "0").await.unwrap();
    let partition = upstream.in_era_of(&Client::new(Version::LEGACY), Partition::home());
    let subscribed = upstream.subscribe(partition, "a://b".into(), Arc::new(|_| {}));
    let _subscription = subscribed.await.unwrap().unwrap();
    assert_eq!(*world.connection(0).subscribed.lock(), ["a://b"]);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_has_served_goes_an_idle_time_after_its_variant_came_and_one_stays() {
    let (world, upstream) = both_eras();
    let (request, modern) = (
        Request::new("0", Object::new()),
        Client::new(Version::MODERN),
    );
    let (home, idle) = (Partition::home(), Limits::default().idle_connection);
    let served = upstream.call(&home, Call::new(&request).for_client(&modern));
    served.await.unwrap().unwrap();
    sleep(2 * idle).await;
    let legacy = Client::new(Version::LEGACY);
    let variant = upstream.in_era_of(&legacy, home);
    let served = upstream.call(&variant, Call::new(&request).for_client(&legacy));
    served.await.unwrap().unwrap();
    sleep(idle - SECOND).await;
    assert_eq!(world.open(), [0, 1]);
    sleep(2 * idle).await;
    assert_eq!(world.open().len(), 1);
}
