//! The PostgreSQL that `DATABASE_URL` names, or else a throwaway one on a private Unix socket.

use std::env;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub(crate) struct Server {
    pub(crate) url: String,
    own: Option<(Child, TempDir)>,
}

impl Server {
    /// Shared by the tests that are running, and stopped after the last of them. `cargo xtask test`
    /// looks for the same two things, and names the skip when there is neither.
    pub(crate) fn get() -> Option<Arc<Self>> {
        static RUNNING: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        if let Some(url) = env::var("DATABASE_URL").ok().filter(|url| !url.is_empty()) {
            return Some(Arc::new(Self { url, own: None }));
        }
        if !cfg!(unix) || Command::new("initdb").arg("--version").output().is_err() {
            eprintln!("SKIPPED: this test needs DATABASE_URL, or initdb on PATH");
            return None;
        }
        let mut running = RUNNING.lock().unwrap();
        let server = running.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *running = Arc::downgrade(&server);
        Some(server)
    }

    fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path().to_owned();
        let made = program("initdb", &home)
            .args(["-D", "data", "-U", "postgres", "-A", "trust", "--no-sync"])
            .args(["-E", "UTF8", "--no-locale"])
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
        let child = program("postgres", &home)
            .args([
                "-D", "data", "-F", "-h", "", "-p", "5432", "-N", "300", "-k",
            ])
            .arg(&home)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self {
            url: format!(
                "postgres://postgres@localhost:5432/postgres?host={}",
                home.display()
            ),
            own: Some((child, directory)),
        };
        let deadline = Instant::now() + Duration::from_secs(60);
        let status = || std::fs::read_to_string(home.join("data/postmaster.pid"));
        while !status().is_ok_and(|text| text.lines().any(|line| line.trim() == "ready")) {
            assert!(Instant::now() < deadline, "PostgreSQL did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((child, directory)) = &mut self.own {
            let mut stop = program("pg_ctl", directory.path());
            let stopped = stop
                .args(["stop", "-D", "data", "-m", "immediate"])
                .output();
            if !stopped.is_ok_and(|output| output.status.success()) {
                let _ = child.kill();
            }
            let _ = child.wait();
        }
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
