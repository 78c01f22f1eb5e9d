//! The PostgreSQL that `DATABASE_URL` names, or else a throwaway one on a private Unix socket.

use std::env;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub(crate) struct Server {
    pub(crate) url: String,
    home: Option<TempDir>,
    process: Option<Child>,
}

impl Server {
    /// Shared by the tests that are running, and stopped after the last of them. `cargo xtask test`
    /// looks for the same two things, and names the skip when there is neither.
    pub(crate) fn get() -> Option<Arc<Self>> {
        static RUNNING: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        if let Some(url) = env::var("DATABASE_URL").ok().filter(|url| !url.is_empty()) {
            return Some(Arc::new(Self {
                url,
                home: None,
                process: None,
            }));
        }
        let mut running = RUNNING.lock().unwrap();
        let server = running.upgrade().or_else(|| Self::start().map(Arc::new))?;
        *running = Arc::downgrade(&server);
        Some(server)
    }

    /// One that no other test uses.
    pub(crate) fn start() -> Option<Self> {
        if !cfg!(unix) || Command::new("initdb").arg("--version").output().is_err() {
            eprintln!("SKIPPED: this test needs initdb on PATH");
            return None;
        }
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path();
        let made = program("initdb", home)
            .args(["-D", "data", "-U", "postgres", "-A", "trust", "--no-sync"])
            .args(["-E", "UTF8", "--no-locale"])
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
        let mut server = Self {
            url: format!(
                "postgres://postgres@localhost:5432/postgres?host={}",
                home.display()
            ),
            home: Some(directory),
            process: None,
        };
        server.resume();
        Some(server)
    }

    pub(crate) fn resume(&mut self) {
        let home = self.home.as_ref().unwrap().path();
        let process = program("postgres", home)
            .args([
                "-D", "data", "-F", "-h", "", "-p", "5432", "-N", "300", "-k",
            ])
            .arg(home)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        self.process = Some(process.unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        let status = || std::fs::read_to_string(home.join("data/postmaster.pid"));
        while !status().is_ok_and(|text| text.lines().any(|line| line.trim() == "ready")) {
            assert!(Instant::now() < deadline, "PostgreSQL did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Stops it without a checkpoint, so that it has to recover from its log.
    pub(crate) fn crash(&mut self) {
        if let (Some(mut process), Some(home)) = (self.process.take(), &self.home) {
            let stopped = program("pg_ctl", home.path())
                .args(["stop", "-D", "data", "-m", "immediate"])
                .output();
            if !stopped.is_ok_and(|output| output.status.success()) {
                let _ = process.kill();
            }
            let _ = process.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}

/// PostgreSQL does not run as root, so root gives `home` and the process to `nobody`.
fn program(name: &str, home: &Path) -> Command {
    let mut command = Command::new(name);
    command.current_dir(home).stdin(Stdio::null());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, chown};
        use std::os::unix::process::CommandExt;

        const NOBODY: u32 = 65534;
        if matches!(home.metadata().unwrap().uid(), 0 | NOBODY) {
            chown(home, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
    }
    command
}
