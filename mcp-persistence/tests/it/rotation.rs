//! Moving a database to another secret key.

use std::time::Duration;

use mcp_persistence::{DatabaseError, Key, Rotation};

use crate::support::{MARKER, Place, key, record, save, wiki};
use crate::tasks::record_call;

const SECOND: &str = "the second secret key";
const THIRD: &str = "and then a third secret key";

for_each_place!(
    [sqlite, postgres],
    [
        everything_opens_under_each_new_key_and_nothing_under_the_old,
        a_rotation_that_fails_halfway_changes_nothing,
        it_is_refused_beside_a_live_gateway_and_a_forgotten_one_can_seal_nothing,
    ]
);

async fn rotate(place: &Place, old: &str, new: &str) -> Result<Rotation, DatabaseError> {
    place
        .open(old)
        .await?
        .rotate_key(&Key::new(new).unwrap())
        .await
}

/// More rows than a rotation reads at once.
async fn fill(place: &Place) {
    let database = place.open(MARKER).await.unwrap();
    save(&*database.token_store(), &wiki(), &record(1)).await;
    for number in 0..70 {
        let id = number.to_string();
        record_call(&database.task_store(), &id, &id).await.unwrap();
    }
    database.close().await;
}

async fn assert_whole(place: &Place, key: &str) {
    let database = place.open(key).await.unwrap();
    assert_eq!(
        database.token_store().load(&wiki()).await.unwrap(),
        Some(record(1))
    );
    for number in 0..70 {
        let id = number.to_string();
        assert_eq!(
            database.task_store().payload(&id).await,
            Ok(Some(id.as_str().into()))
        );
    }
    database.close().await;
}

async fn everything_opens_under_each_new_key_and_nothing_under_the_old(place: &Place) {
    fill(place).await;
    for (old, new) in [(MARKER, SECOND), (SECOND, THIRD)] {
        let rotation = rotate(place, old, new).await.unwrap();
        assert_eq!((rotation.resealed, rotation.unreadable), (71, 0));
        assert_whole(place, new).await;
        let error = place.open(old).await.unwrap_err();
        assert!(matches!(error, DatabaseError::WrongKey { .. }), "{error}");
    }
    place
        .execute("UPDATE oauth_tokens SET sealed = 'damaged'")
        .await;
    let rotation = rotate(place, THIRD, MARKER).await.unwrap();
    assert_eq!((rotation.resealed, rotation.unreadable), (70, 1));
}

async fn a_rotation_that_fails_halfway_changes_nothing(place: &Place) {
    fill(place).await;
    // The token and the first payload get the new key's id, and the second payload cannot.
    let once = "CREATE UNIQUE INDEX once ON task_payloads (SUBSTR(sealed, 1, 19))
                WHERE SUBSTR(sealed, 4, 16) <> '5612133d4a587d36'";
    place.execute(once).await;
    rotate(place, MARKER, SECOND).await.unwrap_err();
    assert_whole(place, MARKER).await;
}

async fn it_is_refused_beside_a_live_gateway_and_a_forgotten_one_can_seal_nothing(place: &Place) {
    let running = place.open(MARKER).await.unwrap();
    let (tasks, tokens) = (running.task_store(), running.token_store());
    tasks
        .heartbeat("w", &[], Duration::from_secs(3600))
        .await
        .unwrap();
    assert_eq!(
        rotate(place, MARKER, SECOND).await,
        Err(DatabaseError::InUse)
    );
    tasks.leave("w").await.unwrap();
    rotate(place, MARKER, SECOND).await.unwrap();

    record_call(&tasks, "a", "call").await.unwrap_err();
    let lock = tokens
        .lock(&key("other", "other.example", None))
        .await
        .unwrap();
    lock.save(&record(1)).await.unwrap_err();
    assert_eq!(
        rotate(place, SECOND, THIRD).await,
        Err(DatabaseError::InUse)
    );
    let stored =
        "SELECT id FROM tasks UNION ALL SELECT id FROM oauth_tokens WHERE sealed IS NOT NULL";
    assert_eq!(place.select(stored).await, [""; 0]);
}
