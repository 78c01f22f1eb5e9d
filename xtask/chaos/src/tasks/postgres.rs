//! A throwaway PostgreSQL on a private Unix socket. It syncs its commits, and can be crashed.

use std::fs::File;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use testkit::eventually;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub(super) struct Postgres {
    server: Option<Child>,
    home: TempDir,
    log: File,
}

impl Postgres {
    pub(super) async fn start(log: &Path) -> anyhow::Result<Self> {
        let mut postgres = Self {
            server: None,
            home: TempDir::new()?,
            log: File::create(log)?,
        };
        if geteuid().is_root() {
            chown(&postgres.home, Some(NOBODY), Some(NOBODY))?;
        }
        let mut initdb = postgres.command("initdb")?;
        initdb.args(["--username=postgres", "--auth=trust", "--encoding=UTF8"]);
        let status = initdb.args(["--no-locale", "--no-sync"]).status();
        let status = status.context("this run needs initdb and postgres on PATH")?;
        ensure!(status.success(), "initdb failed; see {}", log.display());
        postgres.recover().await?;
        Ok(postgres)
    }

    /// Returns its URL.
    pub(super) async fn create_database(&self, name: &str) -> anyhow::Result<String> {
        let mut connection = PgConnection::connect(&self.url("postgres")).await?;
        let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
        create.execute(&mut connection).await?;
        Ok(self.url(name))
    }

    /// An immediate shutdown: transactions are cut off, and the next start replays the log.
    pub(super) fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    /// Starts the server, and waits until it takes connections.
    pub(super) async fn recover(&mut self) -> anyhow::Result<()> {
        let mut command = self.command("postgres")?;
        command.args(["-c", "listen_addresses=", "-c", "fsync=on", "-p", "5432"]);
        self.server = Some(command.arg("-k").arg(self.home.path()).spawn()?);
        let url = self.url("postgres");
        let connected = || async { PgConnection::connect(&url).await.ok() };
        Ok(eventually("PostgreSQL", connected).await.close().await?)
    }

    fn url(&self, database: &str) -> String {
        let socket = self.home.path().display();
        format!("postgres://postgres@localhost:5432/{database}?host={socket}")
    }

    fn command(&self, program: &str) -> anyhow::Result<Command> {
        let mut command = Command::new(program);
        command.current_dir(&self.home).args(["-D", "data"]);
        command.stdout(self.log.try_clone()?);
        command.stderr(self.log.try_clone()?);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Ok(command)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
