//! What every token store must do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use mcp_auth::TokenRecord;
use tokio::time::timeout;

use crate::support::{Place, key, record, save, wiki};

for_each_place!(
    [memory, files, sqlite, postgres],
    [
        another_handle_sees_each_save_and_delete,
        a_record_belongs_to_one_name_url_and_account,
        a_lock_excludes_only_its_own_key_until_it_is_dropped,
        two_handles_never_spend_the_same_refresh_token,
    ]
);

async fn another_handle_sees_each_save_and_delete(place: &Place) {
    let (writer, reader) = (place.store().await, place.store().await);
    assert_eq!(reader.load(&wiki()).await.unwrap(), None);
    let lock = writer.lock(&wiki()).await.unwrap();
    assert_eq!(reader.load(&wiki()).await.unwrap(), None);
    lock.delete().await.unwrap();

    let mut bare = TokenRecord::default();
    bare.tokens = Some(Default::default());
    for record in [record(1), bare, TokenRecord::default(), record(2)] {
        lock.save(&record).await.unwrap();
        assert_eq!(reader.load(&wiki()).await.unwrap(), Some(record));
    }
    lock.delete().await.unwrap();
    assert_eq!(reader.load(&wiki()).await.unwrap(), None);
    lock.save(&record(3)).await.unwrap();
    drop((lock, writer));
    let _lock = reader.lock(&wiki()).await.unwrap();
    assert_eq!(reader.load(&wiki()).await.unwrap(), Some(record(3)));
}

async fn a_record_belongs_to_one_name_url_and_account(place: &Place) {
    let store = place.store().await;
    let keys = [
        key("a.b", "one", None),
        key("a.b", "two", None),
        key("a_b", "one", None),
        key("a.b", "one", Some("")),
        key("a.b", "one", Some("../ada")),
        key("a.b", "one", Some("../Ada")),
    ];
    for (number, key) in keys.iter().enumerate() {
        assert_eq!(store.load(key).await.unwrap(), None, "{number}");
        save(&*store, key, &record(number)).await;
    }
    for (number, key) in keys.iter().enumerate() {
        assert_eq!(store.load(key).await.unwrap(), Some(record(number)));
        store.lock(key).await.unwrap().delete().await.unwrap();
        assert_eq!(store.load(key).await.unwrap(), None, "{number}");
    }
}

async fn a_lock_excludes_only_its_own_key_until_it_is_dropped(place: &Place) {
    let (one, two) = (place.store().await, place.store().await);
    let (wiki, ada) = (wiki(), key("wiki", "wiki.example", Some("ada")));
    let held = one.lock(&wiki).await.unwrap();
    two.lock(&ada).await.unwrap();
    for store in [&one, &two] {
        let wait = timeout(Duration::from_millis(200), store.lock(&wiki));
        assert!(wait.await.is_err());
    }
    drop(held);
    // Sooner than a lease runs out, so neither the holder nor those who gave up still have one.
    let wait = timeout(Duration::from_secs(20), two.lock(&wiki));
    wait.await.unwrap().unwrap();
}

async fn two_handles_never_spend_the_same_refresh_token(place: &Place) {
    const REFRESHES: usize = 16;
    let stores = [place.store().await, place.store().await];
    save(&*stores[0], &wiki(), &record(0)).await;
    // The issuer: it accepts only its latest refresh token, once.
    let latest = Arc::new(AtomicUsize::new(0));
    let refreshes = stores.iter().cycle().take(REFRESHES).map(|store| {
        let (store, latest) = (store.clone(), latest.clone());
        tokio::spawn(async move {
            let lock = store.lock(&wiki()).await.unwrap();
            let presented = store.load(&wiki()).await.unwrap();
            let accepted = latest.fetch_add(1, Ordering::SeqCst);
            assert_eq!(presented, Some(record(accepted)), "spent twice");
            tokio::task::yield_now().await;
            lock.save(&record(accepted + 1)).await.unwrap();
        })
    });
    try_join_all(refreshes).await.unwrap();
    let last = place.store().await.load(&wiki()).await.unwrap();
    assert_eq!(last, Some(record(REFRESHES)));
}
