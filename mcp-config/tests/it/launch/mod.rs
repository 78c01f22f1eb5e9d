//! The launch policy, and finding the packages of a command line.

mod packages;
mod policy;

use mcp_config::Stdio;

/// Splits as a shell would, so that a row can quote an argument.
fn command(line: &str) -> Stdio {
    let mut words = shlex::split(line).unwrap();
    Stdio::new(words.remove(0), words)
}
