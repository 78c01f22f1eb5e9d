//! What every task store must do to keep, find and delete tasks.

use futures_util::future::join_all;
use mcp_tasks::{
    DeliveryStatus, Filter, Guard, Handle, Next, Position, Snapshot, Status, TaskSpec, Transition,
};

use super::*;
use crate::support::Place;

for_each_place!(
    [memory, sqlite, postgres],
    [
        any_text_is_kept_and_found_again,
        a_handle_has_one_unfinished_task_for_each_user,
        a_write_needs_the_current_revision_of_an_unfinished_task,
        filters_narrow_lists_and_counts_alike,
        pages_cover_every_task_once_newest_first,
        a_result_is_kept_whole_until_another_replaces_it,
        purging_takes_only_expired_tasks_with_all_they_have,
    ]
);

async fn any_text_is_kept_and_found_again(place: &Place) {
    let (store, other) = (place.tasks().await, place.tasks().await);
    let incompressible: String = (0..9000_u32).map(|n| n.pow(2).to_string()).collect();
    let texts = ["", "a\0b", "a\0c", "'; -- $1 \\ \"é🦀", &incompressible];
    for (number, text) in texts.into_iter().enumerate() {
        let mut spec = spec(&number.to_string());
        (spec.user, spec.thread, spec.server) = (text.into(), text.into(), text.into());
        (spec.name, spec.tool, spec.scope) = (text.into(), text.into(), text.into());
        (spec.remote_id, spec.driver_data) = (text.into(), text.into());
        let task = insert(&store, &spec, None, asking().with_error(text)).await;
        let task = task.unwrap();
        assert_eq!(task.spec, spec);
        assert_eq!(
            (task.claims, task.polled_at, task.expires_at),
            (0, None, None)
        );
        assert_eq!(task.delivery.status, DeliveryStatus::Pending);

        let mut filter = Filter::user(text).in_thread(text);
        filter.server = Some(text.into());
        filter.handle = Some(job(UPSTREAM, text, text));
        assert_eq!(other.find(&filter, 9).await.unwrap(), [task]);
        assert_eq!(other.find(&Filter::id(text), 9).await.unwrap(), []);
        assert_eq!(other.result(text, None).await.unwrap(), None);
        assert!(!other.redeliver(text, AUDIENCE).await.unwrap());
    }
}

async fn a_handle_has_one_unfinished_task_for_each_user(place: &Place) {
    let stores = [place.tasks().await, place.tasks().await];
    let rival = |id: &str| {
        let mut rival = spec(id);
        rival.remote_id = "same".into();
        rival
    };
    let rivals: Vec<_> = (0..8).map(|number| rival(&number.to_string())).collect();
    let inserts = (rivals.iter().zip(stores.iter().cycle()))
        .map(|(rival, store)| insert(store, rival, None, Snapshot::submitted()));
    let winners: Vec<_> = join_all(inserts).await.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);

    let store = &stores[0];
    assert_eq!(
        insert(store, &rival("done"), None, completed("")).await,
        None
    );
    assert_eq!(store.result("done", None).await.unwrap(), None);
    let mut others = ["user", "upstream", "scope"].map(rival);
    others[0].user = "bob".into();
    others[1].upstream = "other".into();
    others[2].scope = "other".into();
    for other in &others {
        assert!(insert(store, other, None, asking()).await.is_some());
    }
    advance(
        store,
        &winners[0].spec.id,
        completed(""),
        Next::Expire(HOUR),
    )
    .await;
    assert!(
        insert(store, &rival("again"), None, asking())
            .await
            .is_some()
    );

    let same_id = spec("again");
    let first = same_id.first_change(asking(), &rules());
    store.insert(&same_id, None, &first).await.unwrap_err();
}

async fn a_write_needs_the_current_revision_of_an_unfinished_task(place: &Place) {
    let store = place.tasks().await;
    let write = async |id, revision, change| {
        let written = store.write(id, Guard::Revision(revision), change).await;
        written.unwrap()
    };
    let task = submit(&store, "a").await;
    let nudge = task.after(Transition::Nudged, &rules()).unwrap();
    let finish = polled(&task, completed("done"));
    assert!(!write("gone", task.revision, &finish).await);
    assert!(write("a", task.revision, &nudge).await);
    assert!(!write("a", task.revision, &finish).await);
    assert_eq!(store.result("a", None).await.unwrap(), None);

    let nudged = get(&store, "a").await;
    assert_eq!(nudged.delivery.status, DeliveryStatus::None);
    assert_eq!(nudged.polled_at, None);
    assert!(write("a", nudged.revision, &finish).await);
    let finished = get(&store, "a").await;
    assert_eq!(finished.state.status(), Status::Completed);
    assert_eq!(finished.created_at, task.created_at);
    assert_eq!(finished.polled_at, Some(finished.updated_at));
    let expiry = finished.updated_at + rules().settings.expire_after;
    assert_eq!(finished.expires_at, Some(expiry));

    assert!(!write("a", finished.revision, &nudge).await);
    assert_eq!(get(&store, "a").await, finished);
}

async fn filters_narrow_lists_and_counts_alike(place: &Place) {
    let store = place.tasks().await;
    for (id, user, thread, server, job) in [
        ("a", "ada", "one", "x", asking()),
        ("b", "ada", "two", "x", completed("")),
        ("c", "ada", "two", "y", asking()),
        ("d", "bob", "one", "z", completed("")),
    ] {
        let mut spec = spec(id);
        (spec.user, spec.thread) = (user.into(), thread.into());
        (spec.server, spec.upstream) = (server.into(), server.into());
        insert(&store, &spec, None, job).await.unwrap();
    }
    let with = |set: fn(&mut Filter)| {
        let mut filter = Filter::default();
        set(&mut filter);
        filter
    };
    let ids = with(|f| f.ids = Some(["d", "a", "a", "nobody"].map(Into::into).into()));
    let handle = with(|f| f.handle = Some(job("x", "", "job-b")));
    for (filter, expected) in [
        (Filter::default(), "abcd"),
        (Filter::default().unfinished(), "ac"),
        (Filter::user("ada"), "abc"),
        (Filter::user("Ada"), ""),
        (Filter::user("ada").in_thread("two"), "bc"),
        (Filter::user("ada").in_thread("two").unfinished(), "c"),
        (Filter::id("a").in_thread("two"), ""),
        (with(|f| f.server = Some("x".into())), "ab"),
        (with(|f| f.ids = Some(Vec::new())), ""),
        (ids.clone(), "ad"),
        (ids.unfinished(), "a"),
        (handle.clone(), "b"),
        (handle.unfinished(), ""),
    ] {
        let found = store.find(&filter, usize::MAX).await.unwrap();
        assert_eq!(sorted_ids(&found).concat(), expected, "{filter:?}");
        assert_eq!(store.count(&filter).await.unwrap(), expected.len() as u64);
    }
    assert_eq!(store.find(&Filter::default(), 0).await.unwrap(), []);
    assert_eq!(store.busy_upstreams().await.unwrap(), ["x", "y"]);
}

async fn pages_cover_every_task_once_newest_first(place: &Place) {
    let store = place.tasks().await;
    // Together, so that many share a millisecond. A locale would order these ids otherwise.
    let ids: Vec<_> = (0..40)
        .map(|n| format!("{}{n}", ["a", "B", "-"][n % 3]))
        .collect();
    let mut expected = join_all(ids.iter().map(|id| submit(&store, id))).await;
    expected.sort_by_key(|task| std::cmp::Reverse((task.created_at, task.spec.id.clone())));
    let mut filter = Filter::user("ada");
    for page in expected.chunks(7) {
        assert_eq!(store.find(&filter, 7).await.unwrap(), page);
        filter.after = (page.last()).map(|task| Position::new(task.created_at, &task.spec.id));
    }
    assert_eq!(store.find(&filter, 7).await.unwrap(), []);
}

async fn a_result_is_kept_whole_until_another_replaces_it(place: &Place) {
    let store = place.tasks().await;
    submit(&store, "a").await;
    let large = Json::from(&*format!("é{}", "🦀".repeat(300_000)));
    let job = Snapshot::working().with_result(large.clone());
    advance(&store, "a", job, Next::Due(NOW)).await;
    advance(&store, "a", Snapshot::working(), Next::Due(NOW)).await;
    let whole = store.result("a", None).await.unwrap();
    assert!(whole.as_deref() == Some(large.as_str()));
    for chars in [0, 3, 65_536, 65_538, 131_075, 300_003, usize::MAX] {
        let start = store.result("a", Some(chars)).await.unwrap().unwrap();
        assert!(
            start.chars().eq(large.as_str().chars().take(chars)),
            "{chars}"
        );
    }

    let exact = r#"{"z":123456789012345678901234567890,"a":"\u0000\ud800"}"#;
    let job = Snapshot::completed().with_result(Json::parse(exact).unwrap());
    advance(&store, "a", job, Next::Expire(HOUR)).await;
    assert_eq!(store.result("a", None).await.unwrap().unwrap(), exact);
}

async fn purging_takes_only_expired_tasks_with_all_they_have(place: &Place) {
    let store = place.tasks().await;
    for (id, wait) in [("a", NOW), ("b", NOW), ("c", NOW), ("kept", Duration::MAX)] {
        submit(&store, id).await;
        advance(&store, id, completed(id), Next::Expire(wait)).await;
    }
    submit(&store, "open").await;
    serve(&store, "w", &[UPSTREAM], NOW).await;
    for expected in [2, 1, 0] {
        assert_eq!(store.purge(2).await.unwrap(), expected);
    }
    let left = store.find(&Filter::default(), 9).await.unwrap();
    assert_eq!(sorted_ids(&left), ["kept", "open"]);
    assert_eq!(store.result("a", None).await.unwrap(), None);
    let events = store.claim_events(&Claim::new("w", "t", HOUR, 9)).await;
    let events: Vec<_> = events.unwrap().iter().map(|event| event.id()).collect();
    assert_eq!(events, ["kept-1"]);
}

fn job(upstream: &str, scope: &str, remote_id: &str) -> Handle {
    let mut handle = Handle::of(&TaskSpec::new("", upstream, "").unwrap());
    (handle.scope, handle.remote_id) = (scope.into(), remote_id.into());
    handle
}
