use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use mcp_config::{Config, Diagnostic, Endpoint, Environment, Remote, Secret, Server, Stdio};
use proptest::test_runner::RngSeed;

/// Stands wherever a secret could. No diagnostic may repeat it.
pub(crate) const MARKER: &str = "hush";

pub(crate) fn environment() -> Environment {
    Environment::default()
        .with_working_dir("/nowhere/app")
        .with_home("/home/ada")
        .with_variable("TOKEN", "hush token")
        .with_variable("EMPTY", "")
}

pub(crate) fn parse(name: &str, text: &str) -> Result<Config, Diagnostic> {
    Config::parse(text, name.as_ref(), &environment())
}

/// A file in which `entry` is the server `s`, before a server `good` that must always load.
pub(crate) fn with_entry(entry: &str) -> Config {
    let text = format!(r#"{{"mcpServers": {{"s": {entry}, "good": {{"command": "x"}}}}}}"#);
    let config = parse("c.json", &text).unwrap();
    assert!(config.entries[1].server.is_some(), "{entry}");
    config
}

pub(crate) fn with_gateway(keys: &str) -> Result<Config, Diagnostic> {
    let text = format!(r#"{{"mcpServers": {{}}, "gateway": {{{keys}}}}}"#);
    parse("c.json", &text)
}

/// A temporary directory that is both the home and the working directory.
pub(crate) struct Files(tempfile::TempDir);

impl Files {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn environment(&self) -> Environment {
        environment()
            .with_working_dir(self.0.path())
            .with_home(self.0.path())
    }

    pub(crate) fn load(&self, name: &str) -> Result<Config, Diagnostic> {
        Config::load(name.as_ref(), &self.environment())
    }
}

/// The server of an entry that raises nothing.
pub(crate) fn server(entry: &str) -> Server {
    let config = with_entry(entry);
    assert_quiet(&config);
    config.entries[0].server.clone().unwrap()
}

#[track_caller]
pub(crate) fn assert_quiet(config: &Config) {
    assert_eq!(config.errors, []);
    assert_eq!(config.warnings, []);
}

#[track_caller]
pub(crate) fn assert_says(diagnostic: &Diagnostic, expected: &str) {
    let line = diagnostic.to_string();
    assert!(line.contains(expected), "wanted {expected:?} in {line:?}");
    assert!(!line.contains(MARKER) && !line.contains('\n'), "{line:?}");
}

#[track_caller]
pub(crate) fn assert_only(diagnostics: &[Diagnostic], expected: &str) {
    assert_eq!(
        diagnostics.len(),
        1,
        "wanted only {expected:?} in {diagnostics:#?}"
    );
    assert_says(&diagnostics[0], expected);
}

/// The rows of a table written as `input => expected`, one to a line.
pub(crate) fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = table.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| line.split_once(" => ").unwrap())
}

pub(crate) fn stdio(server: &Server) -> &Stdio {
    match &server.endpoint {
        Endpoint::Stdio(stdio) => stdio,
        other => panic!("not stdio: {other:?}"),
    }
}

pub(crate) fn remote(server: &Server) -> &Remote {
    match &server.endpoint {
        Endpoint::Remote(remote) => remote,
        other => panic!("not remote: {other:?}"),
    }
}

pub(crate) fn args(server: &Server) -> Vec<&str> {
    stdio(server).args.iter().map(Secret::expose).collect()
}

pub(crate) fn pairs(map: &BTreeMap<String, Secret>) -> Vec<(&str, &str)> {
    map.iter()
        .map(|(name, value)| (name.as_str(), value.expose()))
        .collect()
}

pub(crate) fn utf16_le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub(crate) fn utf16_be(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(7),
        ..Default::default()
    }
}
