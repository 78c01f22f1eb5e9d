//! Each client's file means here what it means there.

mod entries;
mod folders;
mod hermes;
mod layouts;
mod placeholders;
mod sign_in;
mod switches;

use mcp_config::{Config, Server};

use crate::support::*;

/// The first server of a file that raises nothing.
fn first_server(name: &str, text: &str) -> Server {
    let config = parse(name, text).unwrap();
    assert_quiet(&config);
    config.servers().next().expect(text).clone()
}

fn running(config: &Config) -> String {
    let names: Vec<&str> = config
        .servers()
        .map(|server| server.name.as_str())
        .collect();
    names.join(" ")
}
