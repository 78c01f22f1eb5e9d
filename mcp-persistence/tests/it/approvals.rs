//! What every store of approvals must do.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use mcp_auth::approval::Decision::{Approved, Denied};
use mcp_auth::approval::{
    ApprovalStore, Arguments, CallKey, MAX_TICKETS_PER_USER, MemoryApprovalStore, Question, Terms,
};
use testkit::eventually;

use crate::support::{MARKER, Place};

const HOUR: Duration = Duration::from_secs(3600);
const MOMENT: Duration = Duration::from_millis(1);

for_each_place!(
    [memory, sqlite, postgres],
    [
        a_decision_goes_to_one_of_many_rivals,
        a_denial_takes_back_an_approval_and_nothing_takes_back_a_denial,
        a_users_waiting_requests_are_bounded_however_they_race,
        what_has_expired_is_gone,
        a_request_is_announced_by_one_process_until_that_has_worked,
        a_ticket_works_once_and_only_its_own_user_evicts_it,
    ]
);

mod sql {
    use super::*;

    for_each_place!(
        [sqlite, postgres],
        [
            no_row_shows_the_call_and_another_key_is_refused,
            a_request_outlives_a_rotation_of_the_key
        ]
    );

    async fn a_request_outlives_a_rotation_of_the_key(place: &Place) {
        let ([stale, ..], new) = (handles(place).await, "another-key-of-enough-bytes");
        let id = file(&*stale, "ada", 1, HOUR).await.unwrap();
        let database = place.open(MARKER).await.unwrap();
        database
            .rotate_key(&mcp_auth::Key::new(new).unwrap())
            .await
            .unwrap();

        let store = place.open(new).await.unwrap().approval_store();
        assert_eq!(file(&*store, "ada", 1, HOUR).await.as_ref(), Some(&id));
        let (key, question) = call("ada", 2);
        assert!(stale.file(&key, &question, terms(HOUR)).await.is_err());
        let waiting = store.waiting(0, 10).await.unwrap();
        assert!(matches!(&waiting[..], [only] if only.question == call("ada", 1).1));
    }

    async fn no_row_shows_the_call_and_another_key_is_refused(place: &Place) {
        let [store, ..] = handles(place).await;
        file(&*store, MARKER, 1, HOUR).await;
        let rows = place
            .select("SELECT id || call_key || user_key || sealed FROM approvals")
            .await;
        assert!(
            matches!(&rows[..], [row] if !row.contains(MARKER)),
            "{rows:?}"
        );
        assert!(place.open("another-key-of-enough-bytes").await.is_err());
    }
}

/// Three handles that share only what three processes would.
async fn handles(place: &Place) -> [Arc<dyn ApprovalStore>; 3] {
    if let Place::Memory(..) = place {
        let store = Arc::new(MemoryApprovalStore::default());
        return [store.clone(), store.clone(), store];
    }
    let open = async || place.open(MARKER).await.unwrap().approval_store();
    [open().await, open().await, open().await]
}

fn call(user: &str, number: usize) -> (CallKey, Question) {
    let arguments = Arguments::parse(&format!(r#"{{"n": {number}, "text": "{MARKER}"}}"#)).unwrap();
    (
        CallKey::new(user, &["tool"], &arguments),
        Question::new(user, "server", "tool", arguments),
    )
}

fn terms(lifetime: Duration) -> Terms<'static> {
    Terms {
        lifetime,
        limit: 3,
        audience: Some("ours"),
    }
}

/// The id of the request, unless its user has three waiting or it has expired already.
async fn file(
    store: &dyn ApprovalStore,
    user: &str,
    number: usize,
    lifetime: Duration,
) -> Option<String> {
    let (key, question) = call(user, number);
    store.file(&key, &question, terms(lifetime)).await.unwrap();
    store.standing(&key).await.unwrap().map(|it| it.id)
}

async fn a_decision_goes_to_one_of_many_rivals(place: &Place) {
    let stores = handles(place).await;
    let id = file(&*stores[0], "ada", 1, HOUR).await.unwrap();
    assert_eq!(file(&*stores[1], "ada", 1, HOUR).await.as_ref(), Some(&id));
    let waiting = stores[2].waiting(0, 10).await.unwrap();
    assert!(matches!(&waiting[..], [only] if only.question == call("ada", 1).1));
    assert_eq!(stores[2].spend(&id).await.unwrap(), None);

    assert!(stores[1].decide(&id, Approved).await.unwrap());
    assert_eq!(stores[2].waiting(0, 10).await.unwrap(), []);
    let spent = try_join_all(stores.iter().cycle().take(12).map(|it| it.spend(&id)))
        .await
        .unwrap();
    assert!(spent.into_iter().flatten().eq([Approved]));
    assert_eq!(stores[0].get(&id).await.unwrap(), None);
    assert_eq!(stores[0].get("\0").await.unwrap(), None);
    assert!(!stores[0].decide("\0", Approved).await.unwrap());
}

async fn a_denial_takes_back_an_approval_and_nothing_takes_back_a_denial(place: &Place) {
    let [store, ..] = handles(place).await;
    let id = file(&*store, "ada", 1, HOUR).await.unwrap();
    for (decision, is_taken) in [
        (Approved, true),
        (Approved, false),
        (Denied, true),
        (Approved, false),
    ] {
        assert_eq!(store.decide(&id, decision).await.unwrap(), is_taken);
    }
    assert_eq!(store.spend(&id).await.unwrap(), Some(Denied));
}

async fn a_users_waiting_requests_are_bounded_however_they_race(place: &Place) {
    let stores = handles(place).await;
    let filing = (0..24).map(|number| file(&*stores[number % 3], "ada", number, HOUR));
    let ids = Vec::from_iter(
        futures_util::future::join_all(filing)
            .await
            .into_iter()
            .flatten(),
    );
    assert_eq!(ids.len(), 3);
    assert!(file(&*stores[0], "bob", 0, HOUR).await.is_some());
    stores[0].decide(&ids[0], Denied).await.unwrap();
    assert!(file(&*stores[0], "ada", 99, HOUR).await.is_some());

    let all = stores[1].waiting(0, 10).await.unwrap();
    assert!(all.len() == 4 && all.is_sorted_by_key(|it| it.created_at));
    assert_eq!(stores[1].waiting(1, 2).await.unwrap(), all[1..3]);
}

async fn what_has_expired_is_gone(place: &Place) {
    let [store, ..] = handles(place).await;
    let (key, _) = call("ada", 1);
    store.issue_ticket(&key, "ada", MOMENT).await.unwrap();
    let id = file(&*store, "ada", 1, Duration::from_secs(2))
        .await
        .unwrap();
    assert!(store.decide(&id, Approved).await.unwrap());
    eventually("the expiry", async || {
        store.standing(&key).await.unwrap().is_none().then_some(())
    })
    .await;
    assert_eq!(store.spend(&id).await.unwrap(), None);
    assert!(!store.decide(&id, Denied).await.unwrap());
    assert!(!store.redeem_ticket(&key).await.unwrap());

    let again = file(&*store, "ada", 1, HOUR).await.unwrap();
    store.purge().await.unwrap();
    assert_eq!(
        store
            .standing(&key)
            .await
            .unwrap()
            .map(|it| (it.id, it.decision)),
        Some((again.clone(), None))
    );
    if !matches!(place, Place::Memory(..)) {
        let rows = place
            .select("SELECT id FROM approvals UNION SELECT id FROM approval_tickets")
            .await;
        assert_eq!(rows, [again]);
    }
}

async fn a_request_is_announced_by_one_process_until_that_has_worked(place: &Place) {
    let stores = handles(place).await;
    let claim = async |lease| {
        stores[0]
            .claim_unannounced("ours", lease, 10)
            .await
            .unwrap()
            .pop()
    };
    let first = file(&*stores[0], "ada", 1, HOUR).await.unwrap();
    claim(MOMENT).await.unwrap();
    assert_eq!(
        eventually("the lease to end", || claim(Duration::ZERO))
            .await
            .id,
        first
    );
    stores[1].mark_announced(&first).await.unwrap();

    let second = file(&*stores[0], "ada", 2, HOUR).await.unwrap();
    assert_eq!(
        stores[0]
            .claim_unannounced("theirs", HOUR, 10)
            .await
            .unwrap(),
        []
    );
    let claims = try_join_all(
        stores
            .iter()
            .map(|it| it.claim_unannounced("ours", HOUR, 10)),
    )
    .await
    .unwrap();
    assert!(claims.concat().iter().map(|it| &it.id).eq([&second]));
}

async fn a_ticket_works_once_and_only_its_own_user_evicts_it(place: &Place) {
    let stores = handles(place).await;
    let issue = async |user, number, lifetime| {
        stores[0]
            .issue_ticket(&call(user, number).0, user, lifetime)
            .await
    };
    let (key, _) = call("ada", 0);
    issue("ada", 0, HOUR).await.unwrap();
    issue("ada", 0, HOUR).await.unwrap();
    issue("bob", 0, HOUR).await.unwrap();
    for number in 1..=MAX_TICKETS_PER_USER {
        issue("bob", number, 2 * HOUR).await.unwrap();
    }
    assert!(!stores[1].redeem_ticket(&call("bob", 0).0).await.unwrap());
    assert!(stores[1].redeem_ticket(&call("bob", 1).0).await.unwrap());

    let redeemed = try_join_all(
        stores
            .iter()
            .cycle()
            .take(9)
            .map(|it| it.redeem_ticket(&key)),
    )
    .await
    .unwrap();
    assert_eq!(redeemed.into_iter().filter(|it| *it).count(), 2);
}
