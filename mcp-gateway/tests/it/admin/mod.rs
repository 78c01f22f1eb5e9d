//! The admin API, and the malware check on what it may start.

mod config;
mod malware;
mod openapi;
mod writes;

use std::path::Path;

use crate::support::*;

const CONFIG: &str = "/api/mcp/config";
const SERVERS: &str = "/api/mcp/config/servers";
const SERVER: &str = "/api/mcp/config/server";

/// The status and the JSON of an admin's request.
async fn send(gateway: &Gateway, method: Method, path: &str, body: &Value) -> (u16, Value) {
    let request = gateway.admin(method, path).json(body);
    let response = within(path, request.send()).await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn succeed(gateway: &Gateway, method: Method, path: &str, body: &Value) -> Value {
    let (status, reply) = send(gateway, method, path, body).await;
    assert_eq!(status, 200, "{reply}");
    reply
}

async fn get(gateway: &Gateway, path: &str) -> Value {
    succeed(gateway, Method::GET, path, &Value::Null).await
}

fn one(name: &str, entry: Value) -> Value {
    json!({"mcp_servers": {name: entry}})
}

fn switch(name: &str, enabled: bool) -> Value {
    json!({"server_name": name, "enabled": enabled})
}

fn config_text(setup: &Setup) -> String {
    std::fs::read_to_string(setup.config_path()).unwrap()
}

fn write_script(path: &Path, body: &str) {
    write_program(path, format!("#!/bin/sh\n{body}\n"));
}

/// The only programs on this gateway's `PATH` are launchers that fetch nothing, and run the mock
/// whose port is their last argument.
fn with_fake_launchers() -> Setup {
    let setup = setup();
    let directory = setup.directory().to_owned();
    for launcher in ["npx", "uvx", "pipx"] {
        let body = format!("for port; do :; done\nexec '{}' \"$port\"", Mock::PROGRAM);
        write_script(&directory.join(launcher), &body);
    }
    setup.env("PATH", directory)
}

fn child_mock(name: &str) -> Mock {
    Mock::start(name, Upstream::LEGACY_STDIO)
}

/// An entry that starts `mock` through `command_line`.
fn launching(command_line: &str, mock: &Mock) -> Value {
    let line = format!("{command_line} {}", mock.address().port());
    let words: Vec<&str> = line.split(' ').collect();
    json!({"command": words[0], "args": words[1..]})
}
