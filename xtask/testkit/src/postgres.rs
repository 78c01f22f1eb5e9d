//! A throwaway PostgreSQL on a private Unix socket. It syncs its commits, and can be crashed.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::eventually;
use crate::process::{is_installed, to_pid};

/// PostgreSQL refuses to run as root.
pub(crate) const NOBODY: u32 = 65534;

/// A server that ends when it is dropped.
pub struct Postgres {
    server: Option<Child>,
    home: TempDir,
}

impl Postgres {
    /// `None`, with a word on stderr, unless `initdb` is on `PATH`.
    pub async fn start() -> Option<Self> {
        if !is_installed("initdb", "--version") {
            return None;
        }
        let mut postgres = Self {
            server: None,
            home: TempDir::new().expect("a temporary directory"),
        };
        if geteuid().is_root() {
            chown(&postgres.home, Some(NOBODY), Some(NOBODY)).expect("our own directory");
        }
        let mut initdb = postgres.command("initdb");
        initdb.args(["--username=postgres", "--auth=trust", "--encoding=UTF8"]);
        initdb.args(["--no-locale", "--no-sync"]);
        let made = tokio::process::Command::from(initdb).status().await;
        assert!(made.expect("initdb").success(), "{}", postgres.read("log"));
        postgres.recover().await;
        Some(postgres)
    }

    /// The URL of its first database.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// The URL of a database that the caller creates.
    pub fn url_of(&self, database: &str) -> String {
        let socket = self.home.path().display();
        format!("postgres://postgres@localhost:5432/{database}?host={socket}")
    }

    /// The directory of its socket.
    pub fn socket_directory(&self) -> &Path {
        self.home.path()
    }

    /// Sends `signal` to the server and to each process that it has started. It needs Linux.
    pub fn signal_all(&self, signal: Signal) {
        let server = self.server.as_ref().expect("a running server");
        let _ = kill_process(Pid::from_child(server), signal);
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", server.id()));
        for child in children.unwrap_or_default().split_whitespace() {
            let _ = kill_process(to_pid(child.parse().expect("a number")), signal);
        }
    }

    /// An immediate shutdown: transactions are cut off, and the next start replays the log.
    pub fn crash(&mut self) {
        if self.server.is_some() {
            self.signal_all(Signal::CONT);
        }
        if let Some(mut server) = self.server.take() {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    /// Starts the server, and waits until it takes connections.
    pub async fn recover(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-h", "", "-p", "5432", "-N", "300", "-k"]);
        self.server = Some(command.arg(self.home.path()).spawn().expect("postgres"));
        let is_ready = |status: String| status.lines().any(|line| line.trim() == "ready");
        let ready = || async { is_ready(self.read("data/postmaster.pid")).then_some(()) };
        eventually("PostgreSQL to start", ready).await;
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        self.read("log")
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.path().join(file)).unwrap_or_default()
    }

    fn command(&self, program: &str) -> Command {
        let log = File::create(self.home.path().join("log")).expect("a log file");
        let mut command = Command::new(program);
        command.current_dir(&self.home).args(["-D", "data"]);
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(log);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
