//! A real PgBouncer on a private Unix socket.

use std::fs::{self, File};
use std::os::unix::fs::chown;

use rustix::process::geteuid;
use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use crate::postgres::NOBODY;
use crate::{Postgres, eventually, is_installed};

/// A pooler that ends when it is dropped.
pub struct PgBouncer {
    _process: Child,
    home: TempDir,
}

impl PgBouncer {
    /// Starts one before `postgres`, with more `settings`. `None` unless `pgbouncer` is on `PATH`.
    pub async fn start(postgres: &Postgres, settings: &str) -> Option<Self> {
        is_installed("pgbouncer", "--version").then_some(())?;
        let home = TempDir::new().expect("a temporary directory");
        let (ours, theirs) = (home.path(), postgres.socket_directory().display());
        let config = format!(
            "[databases]\npostgres = host={theirs} user=postgres\n\
             [pgbouncer]\nunix_socket_dir = {}\nlisten_port = 6432\nauth_type = any\n{settings}\n",
            ours.display()
        );
        fs::write(ours.join("pgbouncer.ini"), config).expect("a writable directory");
        let mut command = Command::new("pgbouncer");
        command.arg("pgbouncer.ini").current_dir(ours);
        command.stderr(File::create(ours.join("log")).expect("a log file"));
        if geteuid().is_root() {
            chown(ours, Some(NOBODY), Some(NOBODY)).expect("our own directory");
            command.uid(NOBODY).gid(NOBODY);
        }
        let _process = command.kill_on_drop(true).spawn().expect("pgbouncer");
        let connect = async || UnixStream::connect(ours.join(".s.PGSQL.6432")).await.ok();
        eventually("PgBouncer to listen", connect).await;
        Some(Self { _process, home })
    }

    /// The URL of the database behind it.
    pub fn url(&self) -> String {
        let socket = self.home.path().display();
        format!("postgres://postgres@localhost:6432/postgres?host={socket}")
    }
}
