//! Prints a document that is derived from the workspace's types, which xtask itself cannot see.

use std::process::ExitCode;

fn main() -> ExitCode {
    let document = match std::env::args().nth(1).as_deref() {
        Some("openapi") => mcp_gateway::HttpFront::openapi().to_owned(),
        Some("config-schema") => mcp_config::json_schema(),
        _ => {
            eprintln!("usage: describe openapi | config-schema");
            return ExitCode::FAILURE;
        }
    };
    println!("{}", document.trim_end());
    ExitCode::SUCCESS
}
