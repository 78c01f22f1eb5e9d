//! Searches what a gateway says and stores for marked secrets.

use std::path::Path;

use crate::support::*;

/// Every marked secret holds this, and none has a shape that a pattern could recognise.
pub(crate) const MARKER: &str = "zq7marker";

/// Collects every leak, so that one run names them all.
#[derive(Default)]
pub(crate) struct Audit(Vec<String>);

impl Audit {
    pub(crate) fn read(&mut self, place: &str, text: impl ToString) {
        let text = text.to_string();
        let leaks = text.lines().filter(|line| line.contains(MARKER));
        self.0
            .extend(leaks.map(|line| format!("{place}: {line:.700}")));
    }

    fn read_files(&mut self, directory: &Path) {
        for entry in directory.read_dir().into_iter().flatten() {
            let path = entry.unwrap().path();
            self.read("a file's name", path.display());
            self.read_files(&path);
            let bytes = std::fs::read(&path).unwrap_or_default();
            self.read(&path.to_string_lossy(), String::from_utf8_lossy(&bytes));
        }
    }

    pub(crate) async fn run(&mut self, setup: &Setup, arguments: &[&str]) -> Option<i32> {
        let output = setup.run(arguments).await;
        self.read(arguments[0], output.stdout + &output.stderr);
        output.code
    }

    pub(crate) async fn finish(mut self, setup: &Setup, gateway: &Gateway) {
        let status = gateway
            .admin(Method::GET, "/api/mcp/servers")
            .send()
            .await
            .unwrap();
        let status: Value = status.error_for_status().unwrap().json().await.unwrap();
        self.read("the status", format!("{status:#}"));
        // The write-ahead log of the database is gone after a clean stop.
        self.read_files(&setup.data_dir());
        gateway.stop().await;
        self.read("the log", gateway.log() + &gateway.stdout());
        self.read_files(&setup.data_dir());
        self.assert_clean();
    }

    pub(crate) fn assert_clean(self) {
        assert!(self.0.is_empty(), "{:#?}", self.0);
    }
}
