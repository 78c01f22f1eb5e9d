//! A real confined child, as root and as an ordinary user. The gateway's directory is also the user's
//! home, and holds the config, the data directory and all that a test makes.

mod files;
mod holding_back;
mod network;
mod processes;
mod programs;
mod shared;

use std::fs;
use std::process::Command;

use crate::support::*;

const PROBE: &str = include_str!("../../../../xtask/python/sandbox_probe.py");
/// The system's, which any user can run.
const PYTHON: &str = "/usr/bin/python3";

#[derive(Clone, Copy, Debug)]
enum User {
    Current,
    Nobody,
}

/// Root runs each test a second time as an ordinary user.
fn users() -> Vec<User> {
    let is_root = rustix::process::geteuid().is_root();
    let both = [User::Current]
        .into_iter()
        .chain(is_root.then_some(User::Nobody));
    both.filter(|_| is_installed(PYTHON, "--version")).collect()
}

/// A gateway whose server `probe` has these further `keys`, after `script` has run in its directory.
fn probing(keys: Value, script: &str) -> Setup {
    let setup = setup().env("PATH", "/usr/bin:/bin");
    fs::write(setup.directory().join("probe.py"), PROBE).unwrap();
    prepare(&setup, script);
    with_probe(setup, "probe", keys)
}

fn with_probe(setup: Setup, name: &str, mut keys: Value) -> Setup {
    let script = setup.directory().join("probe.py");
    (keys["command"], keys["args"]) = (PYTHON.into(), json!([script]));
    keys["protocol"] = "legacy".into();
    setup.entry(name, keys)
}

fn prepare(setup: &Setup, script: &str) {
    let mut shell = Command::new("sh");
    let status = shell
        .args(["-ec", script])
        .current_dir(setup.directory())
        .status();
    assert!(status.unwrap().success(), "{script}");
}

/// Gives `user` the directory, so that only the sandbox stands between a child and its files.
fn run_by(user: User, setup: &Setup) -> Setup {
    setup.write_config();
    match user {
        User::Current => setup.clone(),
        User::Nobody => {
            prepare(setup, "chown -hR 65534:65534 .");
            // That user may have no way to the binary.
            let start = r#"exec setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/9 "$@" 9<"$0""#;
            setup.clone().under(&["sh", "-c", start])
        }
    }
}

async fn serve_as(user: User, setup: &Setup) -> Gateway {
    run_by(user, setup).serve().await
}

async fn run_in(client: &Client, server: &str, code: &str) -> String {
    let reply = client
        .call(&format!("{server}_run"), json!({"code": code}))
        .await;
    reply.text().into()
}

async fn run(client: &Client, code: &str) -> String {
    run_in(client, "probe", code).await
}

/// Runs each line `CODE => OUTCOME`, in which `@` is the gateway's directory.
async fn expect(client: &Client, setup: &Setup, table: &str) {
    let table = table.replace('@', setup.directory().to_str().unwrap());
    let mut wrong = Vec::new();
    for line in table.lines().map(str::trim).filter(|it| !it.is_empty()) {
        let (code, expected) = line.rsplit_once(" => ").unwrap();
        let outcome = run(client, code).await;
        wrong.extend((outcome != expected).then(|| format!("{line}, but it was {outcome:.300}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

async fn refusals(gateway: &Gateway) -> String {
    let status = gateway.status("probe").await;
    let all = status["sandbox_refusals"].as_array().unwrap().iter();
    Vec::from_iter(all.map(|it| it.as_str().unwrap())).join("\n")
}
