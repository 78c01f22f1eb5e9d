//! Who renews a token, how often, and what survives a failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use mcp_auth::{
    CredentialSource, MemoryTokenStore, OAuthSource, StoreError, TokenKey, TokenLock, TokenRecord,
    TokenStore,
};
use mcp_config::OAuthGrant::{ClientCredentials, RefreshToken};
use mcp_config::{Remote, Server};
use tokio::task::JoinSet;

use super::issuer::{Issuer, header, refusal};

async fn skip_time(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn twenty_refused_calls_in_two_processes_spend_one_refresh_token() {
    let issuer = Issuer::start().await;
    let sources = [(); 2].map(|()| issuer.source(issuer.settings(RefreshToken)));
    let mut calls = JoinSet::new();
    for call in 0..20 {
        let source = sources[call % 2].clone();
        calls.spawn(async move {
            header(&source).await.unwrap();
            source
                .rejected(None, &refusal("Bearer access-1"))
                .await
                .unwrap();
            header(&source).await.unwrap()
        });
    }
    assert_eq!(calls.join_all().await, ["Bearer access-2"; 20]);
    assert_eq!(issuer.count(), 2);

    let restarted = issuer.source(issuer.settings(RefreshToken));
    restarted
        .rejected(None, &refusal("Bearer access-2"))
        .await
        .unwrap();
    assert_eq!(header(&restarted).await.unwrap(), "Bearer access-3");
}

#[tokio::test]
async fn a_refresh_outlives_the_caller_that_began_it() {
    let issuer = Issuer::start().await;
    let source = issuer.source(issuer.settings(RefreshToken));
    let gate = issuer.gate.write().await;
    tokio::select! {
        _ = header(&source) => panic!("the issuer has not answered"),
        () = issuer.asked.notified() => drop(gate),
    }
    assert_eq!(header(&source).await.unwrap(), "Bearer access-1");
    assert_eq!(issuer.count(), 1);
}

#[tokio::test]
async fn finishing_waits_until_a_rotated_token_is_stored() {
    let issuer = Issuer::start().await;
    let source = issuer.source(issuer.settings(RefreshToken));
    let gate = issuer.gate.write().await;
    tokio::select! {
        _ = header(&source) => panic!("the issuer has not answered"),
        () = issuer.asked.notified() => drop(gate),
    }
    source.finish().await;
    let stored = issuer.successor().await.refresh_token.unwrap();
    assert_eq!(stored.expose(), "refresh-1");
}

#[tokio::test]
async fn a_renamed_and_moved_server_goes_on_from_the_rotated_token() {
    let issuer = Issuer::start().await;
    header(&issuer.source(issuer.settings(RefreshToken)))
        .await
        .unwrap();

    let mut remote = Remote::new(format!("{}/elsewhere", issuer.url));
    remote.credentials.oauth = Some(issuer.settings(RefreshToken));
    let store = Arc::new(issuer.store.clone());
    let renamed = OAuthSource::new(&Server::new("handbook", remote), store).unwrap();
    assert_eq!(header(&renamed).await.unwrap(), "Bearer access-2");
    assert_eq!(issuer.last()["refresh_token"], "refresh-1");
}

#[tokio::test]
async fn refusals_that_a_new_token_cured_are_not_held_against_the_server() {
    let issuer = Issuer::start().await;
    let source = issuer.source(issuer.settings(ClientCredentials));
    for _ in 0..20 {
        let sent = header(&source).await.unwrap();
        source.rejected(None, &refusal(&sent)).await.unwrap();
        source.recovered(None);
    }
    assert_eq!(issuer.count(), 21);
}

#[tokio::test]
async fn a_token_is_renewed_early_and_kept_if_that_fails() {
    let issuer = Issuer::start().await;
    issuer.answer(200, r#"{"access_token":"short","expires_in":4}"#);
    issuer.answer(503, "");
    let source = issuer.source(issuer.settings(ClientCredentials));
    let mut ticks = tokio::time::interval(Duration::from_millis(20));
    while issuer.count() < 2 {
        assert_eq!(header(&source).await.unwrap(), "Bearer short");
        ticks.tick().await;
    }
    while header(&source).await.unwrap() == "Bearer short" {
        ticks.tick().await;
    }
    assert_eq!(issuer.count(), 3);
}

#[tokio::test]
async fn a_failing_issuer_is_left_alone_for_a_while() {
    let issuer = Issuer::start().await;
    let source = issuer.source(issuer.settings(ClientCredentials));
    for round in 1..=7 {
        issuer.answer(503, "");
        skip_time(61).await;
        header(&source).await.unwrap_err();
        assert_eq!(issuer.count(), round);
    }
    for _ in 0..20 {
        assert!(
            header(&source)
                .await
                .unwrap_err()
                .to_string()
                .contains("503")
        );
    }
    assert_eq!(issuer.count(), 7);
    skip_time(61).await;
    assert_eq!(header(&source).await.unwrap(), "Bearer access-1");
}

#[tokio::test]
async fn a_server_that_refuses_every_token_does_not_drain_the_issuer() {
    let issuer = Issuer::start().await;
    let source = issuer.source(issuer.settings(ClientCredentials));
    for _ in 0..50 {
        let sent = header(&source).await.unwrap();
        let _ = source.rejected(None, &refusal(&sent)).await;
    }
    assert!((4..10).contains(&issuer.count()), "{}", issuer.count());
}

#[tokio::test]
async fn an_edit_voids_only_what_it_must() {
    let issuer = Issuer::start().await;
    let mut settings = issuer.settings(RefreshToken);
    header(&issuer.source(settings.clone())).await.unwrap();

    settings.scope = Some("more".into());
    let renewed = header(&issuer.source(settings.clone())).await;
    assert_eq!(renewed.unwrap(), "Bearer access-2");
    assert_eq!(issuer.last()["refresh_token"], "refresh-1");

    settings.refresh_token = Some("another".into());
    header(&issuer.source(settings)).await.unwrap_err();
    assert_eq!(issuer.last()["refresh_token"], "another");
}

#[tokio::test]
async fn a_rotated_token_is_not_used_until_it_is_saved_and_is_not_lost() {
    let issuer = Issuer::start().await;
    let is_full = Arc::new(AtomicBool::new(true));
    let store = Arc::new(Fillable(issuer.store.clone(), is_full.clone()));
    let source = issuer.source_with(issuer.settings(RefreshToken), store);
    assert!(
        header(&source)
            .await
            .unwrap_err()
            .to_string()
            .contains("disk full")
    );

    is_full.store(false, Ordering::SeqCst);
    skip_time(2).await;
    assert_eq!(header(&source).await.unwrap(), "Bearer access-1");
    let stored = issuer.successor().await.refresh_token;
    assert_eq!((stored.unwrap().expose(), issuer.count()), ("refresh-1", 1));
}

#[tokio::test]
async fn finishing_stores_a_rotated_token_that_the_store_had_refused() {
    let issuer = Issuer::start().await;
    let is_full = Arc::new(AtomicBool::new(true));
    let store = Arc::new(Fillable(issuer.store.clone(), is_full.clone()));
    let source = issuer.source_with(issuer.settings(RefreshToken), store);
    header(&source).await.unwrap_err();
    is_full.store(false, Ordering::SeqCst);
    source.finish().await;
    let stored = issuer.successor().await.refresh_token;
    assert_eq!(stored.unwrap().expose(), "refresh-1");
}

/// A store that cannot be written while its flag is set.
struct Fillable(MemoryTokenStore, Arc<AtomicBool>);
struct Full;

#[async_trait]
impl TokenStore for Fillable {
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError> {
        self.0.load(key).await
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError> {
        if self.1.load(Ordering::SeqCst) {
            Ok(Box::new(Full))
        } else {
            self.0.lock(key).await
        }
    }
}

#[async_trait]
impl TokenLock for Full {
    async fn save(&self, _: &TokenRecord) -> Result<(), StoreError> {
        Err(StoreError::new("disk full"))
    }

    async fn delete(&self) -> Result<(), StoreError> {
        Err(StoreError::new("disk full"))
    }
}
