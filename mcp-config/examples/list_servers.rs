//! Lists the servers in any client's config file, with the packages that they would fetch.
//!
//!     cargo run -p mcp-config --example list_servers -- ~/.cursor/mcp.json

use std::error::Error;
use std::path::PathBuf;

use mcp_config::{Config, Endpoint, Entry, Environment, launch, locate};

fn main() -> Result<(), Box<dyn Error>> {
    let environment = Environment::current();
    let named = std::env::args_os().nth(1).map(PathBuf::from);
    let path = locate(named.as_deref(), &environment)?.ok_or("name a config file")?;
    for line in report(&Config::load(&path, &environment)?) {
        println!("{line}");
    }
    Ok(())
}

/// No line holds a secret: a diagnostic never quotes a value.
fn report(config: &Config) -> Vec<String> {
    let entries = config.entries.iter();
    let entries = entries.map(|entry| format!("{}: {}", entry.name, summary(entry)));
    let findings = config.errors.iter().chain(&config.warnings);
    entries.chain(findings.map(ToString::to_string)).collect()
}

fn summary(entry: &Entry) -> String {
    match entry.server.as_ref().map(|server| &server.endpoint) {
        Some(Endpoint::Stdio(child)) => {
            let packages = launch::packages(child);
            let packages = packages.iter().map(|package| format!(", runs {package}"));
            format!("stdio{}", String::from_iter(packages))
        }
        Some(endpoint) => endpoint.transport().to_owned(),
        None if entry.enabled => "cannot run".to_owned(),
        None => "disabled".to_owned(),
    }
}

#[test]
fn a_codex_file_is_listed() -> Result<(), Box<dyn Error>> {
    let text = "[mcp_servers]
        time = {command = 'uvx', args = ['mcp-server-time']}
        wiki = {url = 'https://wiki.example/mcp', bearer_token_env_var = 'WIKI_TOKEN'}
        old = {command = 'old-mcp', enabled = false}";
    let config = Config::parse(text, "config.toml".as_ref(), &Environment::default())?;
    let lines = report(&config);
    let servers = [
        "time: stdio, runs mcp-server-time (PyPI)",
        "wiki: cannot run",
        "old: disabled",
    ];
    assert_eq!(lines[..3], servers);
    assert!(lines[3].contains("WIKI_TOKEN is not set"), "{lines:?}");
    Ok(())
}
