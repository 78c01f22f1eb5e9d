//! A PostgreSQL that is down, frozen or behind a pooler.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_gateway_starts_without_its_database_and_outlives_each_outage() {
    let Some(mut postgres) = Postgres::start().await else {
        return;
    };
    postgres.crash();
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let url = postgres.url() + "&connect_timeout=20&channel_binding=prefer";
    let client = any_client(with_jobs(&mock).settings(json!({"database": url}))).await;
    for _ in 0..2 {
        // The system's own reason, and not the end of a long wait.
        assert_only_jobs_fail(&client, "os error").await;
        postgres.recover().await;
        assert_recovers(&client).await;
        postgres.crash();
        until_database(client.gateway(), false).await;
    }
}

#[tokio::test]
async fn a_frozen_database_fails_what_needs_it_without_a_long_wait() {
    let Some(postgres) = Postgres::start().await else {
        return;
    };
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let client = any_client(with_jobs(&mock).settings(json!({"database": postgres.url()}))).await;
    assert_recovers(&client).await;
    postgres.signal_all(Signal::STOP);
    assert_only_jobs_fail(&client, "no answer in 1.3 s").await;
    let prompt = http_client().get(client.gateway().url("/api/mcp/prompt"));
    assert_eq!(crate::tasks::send(prompt).await.0, 200);
    postgres.signal_all(Signal::CONT);
    assert_recovers(&client).await;
}

#[tokio::test]
async fn behind_pgbouncer_it_works_or_says_at_the_start_what_to_change() {
    let Some(postgres) = Postgres::start().await else {
        return;
    };
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let behind = |pooler: &PgBouncer| with_jobs(&mock).settings(json!({"database": pooler.url()}));
    let ignoring =
        |more: &str| format!("ignore_startup_parameters = extra_float_digits\npool_mode = {more}");
    for (settings, remedy) in [
        (String::new(), "ignore_startup_parameters"),
        (ignoring("statement"), "pool_mode"),
    ] {
        let Some(pooler) = PgBouncer::start(&postgres, &settings).await else {
            return;
        };
        let output = behind(&pooler)
            .run(&["serve", "--listen", "127.0.0.1:0"])
            .await;
        assert_contains(output.stderr, remedy);
    }
    for mode in [
        "session",
        "transaction\ndefault_pool_size = 2",
        "transaction\nserver_round_robin = 1",
    ] {
        let pooler = PgBouncer::start(&postgres, &ignoring(mode)).await.unwrap();
        let client = any_client(behind(&pooler)).await;
        join_all((0..24).map(|_| assert_recovers(&client))).await;
        assert_lacks(client.gateway().log(), "prepared statement");
        client.gateway().stop().await;
    }
}

#[tokio::test]
async fn a_parameter_of_the_url_that_cannot_be_honoured_is_named() {
    for (query, name) in [
        ("channel_binding=require", "`channel_binding`"),
        ("gssencmode=disable", "`gssencmode`"),
    ] {
        let url = format!("postgres://us@127.0.0.1:9/db?{query}");
        let output = setup()
            .settings(json!({"database": url}))
            .run(&["check"])
            .await;
        assert_contains(output.stdout + &output.stderr, name);
    }
}
