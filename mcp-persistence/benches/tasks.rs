//! How fast the SQL task store polls, and what finished tasks cost it. It fails on a missed target.
//!
//! It measures SQLite and, in schemas of its own, the PostgreSQL that `DATABASE_URL` names.
//! `FINISHED_TASKS` shortens a run.

use std::env;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use mcp_persistence::{Database, Key, Location};
use mcp_tasks::{
    Claim, Filter, Guard, Next, Rules, Snapshot, Task, TaskSpec, TaskStore, Transition,
};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

const MIN_POLLS_PER_SECOND: f64 = 1000.0;
const MAX_CLAIM_SLOWDOWN: f64 = 2.0;

const UNFINISHED: usize = 2000;
const UPSTREAMS: [&str; 4] = ["builds", "exports", "reports", "scans"];
const USUAL_BATCH: usize = 16;
const LARGEST_BATCH: usize = 128;
const SAMPLES: usize = 200;
const POLLING_TIME: Duration = Duration::from_secs(5);
const HOUR: Duration = Duration::from_secs(3600);
const TIMED: [&str; 5] = [
    "claim 16 tasks",
    "count a user's unfinished tasks",
    "list a thread's newest 20",
    "list the busy upstreams",
    "measure the backlog",
];

#[tokio::main]
async fn main() -> Result<()> {
    // `cargo test --all-targets` runs this program too.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let finished = env::var("FINISHED_TASKS").map_or(Ok(1_000_000), |text| text.parse())?;
    // Not the system's temporary directory, which may be in memory.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let files = ["none", "many"].map(|name| directory.path().join(name));
    let urls = files.map(|file| format!("sqlite://{}", file.display()));
    let mut is_met = measure("SQLite", urls, finished).await?;
    match env::var("DATABASE_URL").ok().filter(|url| !url.is_empty()) {
        Some(url) => is_met &= measure_postgres(&url, finished).await?,
        None => println!("PostgreSQL: not measured, since DATABASE_URL is not set"),
    }
    ensure!(is_met, "a target was missed");
    Ok(())
}

async fn measure_postgres(url: &str, finished: u64) -> Result<bool> {
    let run = std::process::id();
    let [none, many] = ["none", "many"].map(|name| format!("bench_{run}_{name}"));
    execute(url, &format!("CREATE SCHEMA {none}; CREATE SCHEMA {many}")).await?;
    let joint = if url.contains('?') { '&' } else { '?' };
    let urls = [&none, &many].map(|schema| format!("{url}{joint}options=-csearch_path%3D{schema}"));
    let outcome = measure("PostgreSQL", urls, finished).await;
    execute(url, &format!("DROP SCHEMA {none}, {many} CASCADE")).await?;
    outcome
}

/// Whether every target was met. The second database is given the finished tasks.
async fn measure(engine: &str, urls: [String; 2], finished: u64) -> Result<bool> {
    println!("{engine}, with {UNFINISHED} unfinished tasks");
    let mut none = Subject::open(&urls[0]).await?;
    let mut many = Subject::open(&urls[1]).await?;
    many.add_finished(&urls[1], finished).await?;
    // Autovacuum would have done so while the table grew, and must not catch up during the
    // measurement. SQLite is never analysed.
    for url in urls.iter().filter(|url| !url.starts_with("sqlite:")) {
        execute(url, "VACUUM ANALYZE tasks").await?;
    }
    // Both are polled, so that both have the dead rows that polls leave behind.
    let mut is_met = true;
    for batch in [USUAL_BATCH, LARGEST_BATCH] {
        let without = none.polls_per_second(batch).await?;
        let with = many.polls_per_second(batch).await?;
        let verdict = verdict(without.min(with) >= MIN_POLLS_PER_SECOND, &mut is_met);
        println!(
            "  polls a second, {batch} to a claim: {without:.0} with no finished tasks, {with:.0} \
             with {finished} (at least {MIN_POLLS_PER_SECOND}: {verdict})"
        );
    }
    // In turn, so that both meet the same noise.
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        without.push(none.sample().await?);
        with.push(many.sample().await?);
    }
    for (index, name) in TIMED.into_iter().enumerate() {
        let (without, with) = (median_ms(&without, index), median_ms(&with, index));
        let slowdown = with / without;
        print!(
            "  {name}: {without:.2} ms with no finished tasks, {with:.2} ms with {finished}, \
             {slowdown:.2} times as long"
        );
        if index == 0 {
            let verdict = verdict(slowdown <= MAX_CLAIM_SLOWDOWN, &mut is_met);
            print!(" (at most {MAX_CLAIM_SLOWDOWN}: {verdict})");
        }
        println!();
    }
    none.database.close().await;
    many.database.close().await;
    Ok(is_met)
}

/// A database with one worker, whose tasks are always due.
struct Subject {
    database: Database,
    store: Arc<dyn TaskStore>,
    claims: u64,
}

impl Subject {
    async fn open(url: &str) -> Result<Self> {
        let database = Database::open(
            &Location::parse(url)?,
            &Key::new("the key of the benchmark")?,
        )
        .await?;
        let store = database.task_store();
        let serves = UPSTREAMS.map(String::from);
        store.heartbeat("worker", &serves, HOUR).await?;
        for _ in 0..UNFINISHED / 100 {
            let upstreams = UPSTREAMS.iter().cycle().take(100);
            try_join_all(upstreams.map(|to| submit(&*store, to, Snapshot::submitted()))).await?;
        }
        Ok(Self {
            database,
            store,
            claims: 0,
        })
    }

    /// Copies of one real task, of the same user, thread and upstream as unfinished ones.
    async fn add_finished(&self, url: &str, count: u64) -> Result<()> {
        submit(&*self.store, UPSTREAMS[0], Snapshot::completed()).await?;
        let same =
            "expires_ms, updated_ms, upstream, user_key, thread_key, server_key, spec, state";
        let copy = format!(
            "WITH RECURSIVE numbers (n) AS
                 (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count})
             INSERT INTO tasks (id, handle_key, created_ms, {same})
             SELECT 'mcp-task-' || (100000000 + n) || '0123456789abcdef0123456', 'job-' || n,
                    created_ms - {count} + n, {same}
             FROM (SELECT * FROM tasks WHERE expires_ms IS NOT NULL LIMIT 1) AS task, numbers"
        );
        ensure!(execute(url, &copy).await? + 1 >= count, "too few copies");
        Ok(())
    }

    /// Each batch is written before the next is claimed, which a real worker need not wait for.
    async fn polls_per_second(&mut self, batch: usize) -> Result<f64> {
        let (start, mut polls) = (Instant::now(), 0);
        while start.elapsed() < POLLING_TIME {
            self.poll(batch).await?;
            polls += batch;
        }
        Ok(polls as f64 / start.elapsed().as_secs_f64())
    }

    /// Claims `batch` tasks and writes each from a task of its own. Gives the time of the claim.
    async fn poll(&mut self, batch: usize) -> Result<Duration> {
        self.claims += 1;
        let claim = Claim::new("worker", &self.claims.to_string(), HOUR, batch);
        let (tasks, time) = timed(self.store.claim(&claim)).await?;
        ensure!(tasks.len() == batch, "a claim came back short");
        let writes = tasks.into_iter().map(|task| {
            let write = write_poll(self.store.clone(), task, claim.token.clone());
            tokio::spawn(write)
        });
        (try_join_all(writes).await?.into_iter()).collect::<Result<()>>()?;
        Ok(time)
    }

    /// The times of what [`TIMED`] names.
    async fn sample(&mut self) -> Result<[Duration; 5]> {
        let (claim, store) = (self.poll(USUAL_BATCH).await?, &self.store);
        let user = || Filter::user("ada");
        let (_, count) = timed(store.count(&user().unfinished())).await?;
        let (_, list) = timed(store.find(&user().in_thread("default"), 20)).await?;
        let (_, busy) = timed(store.busy_upstreams()).await?;
        let (_, backlog) = timed(store.backlog()).await?;
        Ok([claim, count, list, busy, backlog])
    }
}

async fn submit(store: &dyn TaskStore, upstream: &str, job: Snapshot) -> Result<()> {
    let spec = TaskSpec::new("ada", upstream, "tools")?;
    let first = spec.first_change(job, &Rules::default());
    ensure!(store.insert(&spec, None, &first).await?.is_some());
    Ok(())
}

async fn write_poll(store: Arc<dyn TaskStore>, task: Task, token: String) -> Result<()> {
    let mut change = task.after(Transition::Polled(Snapshot::working()), &Rules::default())?;
    change.next = Next::Due(Duration::ZERO);
    let is_written = store.write(&task.spec.id, Guard::Lease(&token), &change);
    ensure!(is_written.await?, "a write was refused");
    Ok(())
}

/// Gives the number of rows changed. Unlike a store's statements, these have no time limit.
async fn execute(url: &str, statements: &str) -> Result<u64> {
    let mut connection = AnyConnection::connect(url).await?;
    let statements = sqlx::raw_sql(AssertSqlSafe(statements));
    let done = statements.execute(&mut connection).await?;
    connection.close().await?;
    Ok(done.rows_affected())
}

async fn timed<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<(T, Duration), E> {
    let start = Instant::now();
    Ok((work.await?, start.elapsed()))
}

fn median_ms(samples: &[[Duration; 5]], index: usize) -> f64 {
    let mut times: Vec<_> = samples.iter().map(|sample| sample[index]).collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

fn verdict(holds: bool, is_met: &mut bool) -> &'static str {
    *is_met &= holds;
    if holds { "met" } else { "MISSED" }
}
