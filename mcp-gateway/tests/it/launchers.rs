//! The real npx, with a registry on loopback: a first download is a step of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::callers::{holder, keys_for};
use crate::support::*;

/// Serves each package `NAME`, whose program is the mock at the port in its argument.
///
/// Its install script leaves `NAME.began` in the gateway's directory, and waits for a file `go` there.
/// The program runs only if that script has ended.
struct Registry {
    http: Mock,
    server: Mock,
    setup: Setup,
}

impl Registry {
    fn start(names: &[&'static str], token: Option<&'static str>) -> Option<Self> {
        // The loop also ends with the test, whose directory then goes.
        Self::with_install_script(names, token, |home, name| {
            format!(
                "touch '{home}/{name}.began'; until [ -e '{home}/go' ] || [ ! -d '{home}' ]; do sleep 0.1; done; touch built"
            )
        })
    }

    /// `script` is given the gateway's directory and the package's name.
    fn with_install_script(
        names: &[&'static str],
        token: Option<&'static str>,
        script: fn(&str, &str) -> String,
    ) -> Option<Self> {
        is_installed("npx", "--version").then_some(())?;
        let (http, server) = (
            Mock::start("registry", Upstream::MODERN_HTTP),
            Mock::start("mock", Upstream::LEGACY_STDIO),
        );
        let origin = format!("http://{}", http.address());
        let mut setup = setup().env("NPM_CONFIG_REGISTRY", &origin);
        let home = setup.directory().to_owned();
        let settings =
            "audit=false\nfund=false\nupdate-notifier=false\ndangerously-allow-all-scripts=true\n";
        let login = format!("//{}/:_authToken=${{OUR_TOKEN}}\n", http.address());
        fs::write(
            home.join(".npmrc"),
            [settings, token.map_or("", |_| &login)].concat(),
        )
        .unwrap();
        let mut replies = Vec::new();
        for name in names {
            let (manifest, archive) = package(name, &script(home.to_str().unwrap(), name), &origin);
            let versions = json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}});
            replies.push((
                format!("/{name}"),
                HttpReply::new(200, "application/json", versions.to_string()),
            ));
            replies.push((
                format!("/{name}.tgz"),
                HttpReply::new(200, "application/gzip", archive),
            ));
            let args = ["-y", name, &server.address().port().to_string()];
            setup = setup.entry(name, json!({"command": "npx", "args": args}));
        }
        http.script().intercept(move |request| {
            let is_allowed = token
                .is_none_or(|it| request.header("authorization") == Some(&format!("Bearer {it}")));
            let reply = replies
                .iter()
                .find(|(path, _)| is_allowed && path == request.target());
            Some(
                reply.map_or(HttpReply::new(404, "application/json", "{}"), |it| {
                    it.1.clone()
                }),
            )
        });
        Some(Self {
            http,
            server,
            setup,
        })
    }

    fn began(&self) -> usize {
        let files = fs::read_dir(self.setup.directory())
            .unwrap()
            .map(|it| it.unwrap().path());
        files
            .filter(|it| it.extension().is_some_and(|it| it == "began"))
            .count()
    }

    async fn until_began(&self, count: usize) {
        eventually("an install script to begin", async || {
            (self.began() >= count).then_some(())
        })
        .await;
    }

    fn let_go(&self) {
        fs::write(self.setup.directory().join("go"), "").unwrap();
    }
}

fn package(name: &str, install: &str, origin: &str) -> (Value, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("package");
    fs::create_dir(&root).unwrap();
    let mut manifest = json!({"name": name, "version": "1.0.0", "bin": "run.sh", "scripts": {"postinstall": install}});
    fs::write(root.join("package.json"), manifest.to_string()).unwrap();
    let program = format!(
        "#!/bin/sh\n[ -e \"$(dirname \"$0\")/../{name}/built\" ] && exec '{}' \"$1\"\n",
        Mock::PROGRAM
    );
    fs::write(root.join("run.sh"), program).unwrap();
    let archive = Command::new("tar")
        .args(["-cz", "package"])
        .current_dir(&folder)
        .output();
    (manifest["bin"], manifest["hasInstallScript"]) = (json!({name: "run.sh"}), true.into());
    manifest["dist"] = json!({"tarball": format!("{origin}/{name}.tgz")});
    (manifest, archive.unwrap().stdout)
}

async fn until_ready(gateway: &Gateway, server: &str) -> Value {
    gateway
        .wait_for_status(server, |it| it["state"] == "ready")
        .await
}

#[tokio::test]
async fn a_download_shows_as_one_and_does_not_count_against_the_start_timeout() {
    let Some(registry) = Registry::start(&["atlas"], None) else {
        return;
    };
    let args = ["-y", "atlas", &registry.server.address().port().to_string()];
    let entry = json!({"command": "npx", "args": args, "connect_timeout": 15});
    let gateway = registry.setup.clone().entry("atlas", entry).serve().await;
    let is_past_timeout = |status: &Value| {
        let rest = status["download"]
            .as_str()
            .and_then(|it| it.strip_prefix("downloading atlas ("));
        rest.and_then(|it| it.strip_suffix(" s)")?.parse::<u32>().ok()) > Some(15)
    };
    assert_eq!(
        gateway.wait_for_status("atlas", is_past_timeout).await["state"],
        "starting"
    );
    registry.let_go();
    let status = until_ready(&gateway, "atlas").await;
    assert_eq!([&status["error"], &status["download"]], [&Value::Null; 2]);
    assert_contains(gateway.log(), "downloading atlas");
}

#[tokio::test]
async fn three_packages_are_downloaded_at_once_and_the_rest_wait() {
    let names = ["one", "two", "three", "four"];
    let Some(registry) = Registry::start(&names, None) else {
        return;
    };
    let gateway = registry.setup.serve().await;
    registry.until_began(3).await;
    let mut waiting = 0;
    for name in names {
        waiting += usize::from(
            gateway.status(name).await["download"]
                .to_string()
                .contains("waiting"),
        );
    }
    assert_eq!((waiting, registry.began()), (1, 3));
    registry.let_go();
    for name in names {
        until_ready(&gateway, name).await;
    }
}

#[tokio::test]
async fn the_start_after_a_stop_in_the_middle_of_a_download_works() {
    each([Signal::INT, Signal::KILL], async |signal| {
        let Some(registry) = Registry::start(&["atlas"], None) else {
            return;
        };
        let gateway = registry.setup.serve().await;
        registry.until_began(1).await;
        gateway.signal(signal);
        gateway.exited().await;
        fs::remove_file(registry.setup.directory().join("atlas.began")).unwrap();

        let gateway = registry.setup.serve().await;
        registry.until_began(1).await;
        registry.let_go();
        assert_eq!(until_ready(&gateway, "atlas").await["error"], Value::Null);
    })
    .await;
}

#[tokio::test]
async fn a_registrys_token_reaches_the_download_and_not_the_server() {
    let Some(registry) = Registry::start(&["atlas"], Some("token-4f1c")) else {
        return;
    };
    registry.let_go();
    let gateway = registry
        .setup
        .clone()
        .env("OUR_TOKEN", "token-4f1c")
        .serve()
        .await;
    until_ready(&gateway, "atlas").await;
    assert_lacks(
        format!("{:?}", registry.server.peers()[0].env),
        "token-4f1c",
    );
    assert!(
        registry
            .http
            .record()
            .iter()
            .all(|it| it.header("authorization").is_some())
    );
}

#[tokio::test]
async fn a_threads_npx_uses_the_projects_registry_and_works_in_the_workspace() {
    let Some(registry) = Registry::start(&["atlas"], None) else {
        return;
    };
    registry.let_go();
    // Only the project's own file names the registry that has the package.
    let (home, other) = (
        tempfile::tempdir().unwrap(),
        Mock::start("other", Upstream::MODERN_HTTP),
    );
    (other.script()).intercept(|_| Some(HttpReply::new(404, "application/json", "{}")));
    fs::write(
        home.path().join(".npmrc"),
        format!("registry=http://{}\n", other.address()),
    )
    .unwrap();
    let file = registry.setup.directory().join(".npmrc");
    let settings = fs::read_to_string(&file).unwrap();
    fs::write(
        file,
        format!("{settings}registry=http://{}\n", registry.http.address()),
    )
    .unwrap();
    let setup = registry
        .setup
        .clone()
        .env("HOME", home.path())
        .env("NPM_CONFIG_REGISTRY", "");

    let client = setup
        .serve()
        .await
        .connect(Profile::from(Era::Legacy).header("x-mcp-thread", "one"))
        .await;
    assert_eq!(client.reach("atlas_echo").await, ["mock", "echo"]);
    assert!(registry.server.peers()[1].cwd.ends_with("workspace"));
    assert_eq!(other.record().len(), 0);
}

#[tokio::test]
async fn a_failed_download_is_named_to_the_caller_and_in_the_status() {
    each([false, true], async |sandbox| {
        let Some(registry) = Registry::start(&[], None) else {
            return;
        };
        let entry = json!({"command": "npx", "args": ["-y", "atlsa"], "sandbox": sandbox && cfg!(target_os = "linux")});
        let gateway = registry.setup.clone().entry("atlas", entry).serve().await;
        let words = "the download of atlsa failed";
        assert_contains(failure_of(&gateway, "atlas").await, words);
        assert_contains(&gateway.status("atlas").await["stderr_tail"], "404");
        let client = gateway.client(Profile::from(Era::Modern).header("x-mcp-thread", "one"));
        let reply = client.call("atlas_echo", json!({})).await;
        reply.assert_error_names(words);
    })
    .await;
}

#[tokio::test]
async fn the_first_download_of_a_shared_gateway_works_though_its_data_is_in_the_home() {
    let Some(registry) = Registry::start(&["atlas"], None) else {
        return;
    };
    registry.let_go();
    let setup = registry.setup.clone().settings(keys_for(&["ada"]));
    let client = setup.serve().await.client(holder(Era::Modern, "ada"));
    assert_eq!(client.reach("atlas_echo").await, ["mock", "echo"]);
    assert_eq!(registry.began(), 1);
}

#[tokio::test]
async fn a_confined_download_has_the_registrys_token_and_nothing_of_the_servers() {
    let Some(registry) = Registry::with_install_script(
        &["atlas"],
        Some("token-4f1c"),
        |home, _| {
            format!(
                "(env; cat '{home}/out/a' '{home}/.npmrc'; touch '{home}/out/b') >seen 2>&1; touch built"
            )
        },
    ) else {
        return;
    };
    let (setup, server) = (registry.setup.clone(), registry.server.address());
    let out = setup.directory().join("out");
    fs::create_dir(&out).unwrap();
    fs::write(out.join("a"), "private text").unwrap();
    // The registry is not on the list.
    let sandbox = json!({"read": [Mock::PROGRAM], "write": [out], "network": [server]});
    let args = ["-y", "atlas", &server.port().to_string()];
    let entry =
        json!({"command": "npx", "args": args, "env": {"API_KEY": "key-9d2e"}, "sandbox": sandbox});
    let setup = setup.env("OUR_TOKEN", "token-4f1c").entry("atlas", entry);
    let client = any_client(setup.clone()).await;
    assert_eq!(client.reach("atlas_echo").await, ["mock", "echo"]);

    let env = &registry.server.peers()[0].env;
    assert_eq!(env["API_KEY"], "key-9d2e");
    assert_lacks(format!("{env:?}"), "token-4f1c");
    let bin = PathBuf::from(env["PATH"].split(':').next().unwrap());
    assert!(bin.starts_with(setup.data_dir()) && !setup.directory().join(".npm").exists());
    let seen = fs::read_to_string(bin.join("../atlas/seen")).unwrap();
    assert_eq!(seen.matches("Permission denied").count(), 3, "{seen}");
    assert_lacks(&seen, "key-9d2e");
}

#[tokio::test]
async fn a_confined_download_reads_files_that_are_not_utf8_as_npm_does() {
    let script = |_: &str, _: &str| {
        r#"printf '\357\273\277{"name":"atlas","author":"J\366rg","bin":"run.sh"}' >package.json; touch built"#.into()
    };
    let Some(registry) = Registry::with_install_script(&["atlas"], Some("token-4f1c"), script)
    else {
        return;
    };
    let (file, server) = (
        registry.setup.directory().join(".npmrc"),
        registry.server.address(),
    );
    let settings = fs::read(&file).unwrap();
    fs::write(file, [b"; f\xfcr unser Team\r\n", &settings[..]].concat()).unwrap();
    let sandbox = json!({"read": [Mock::PROGRAM], "network": [server]});
    let args = ["-y", "atlas", &server.port().to_string()];
    let entry = json!({"command": "npx", "args": args, "sandbox": sandbox});
    let setup = registry.setup.clone().env("OUR_TOKEN", "token-4f1c");
    let client = any_client(setup.entry("atlas", entry)).await;
    assert_eq!(client.reach("atlas_echo").await, ["mock", "echo"]);
}

#[tokio::test]
async fn settings_that_fail_to_be_read_are_named_and_nothing_is_fetched_without_them() {
    each([false, cfg!(target_os = "linux")], async |sandbox| {
        let Some(registry) = Registry::start(&["atlas"], None) else {
            return;
        };
        let file = registry.setup.directory().join(".npmrc");
        fs::remove_file(&file).unwrap();
        std::os::unix::fs::symlink(&file, &file).unwrap();
        let entry = json!({"command": "npx", "args": ["-y", "atlsa"], "sandbox": sandbox});
        let gateway = registry.setup.clone().entry("atlas", entry).serve().await;
        assert_contains(
            failure_of(&gateway, "atlas").await,
            ".npmrc: Too many levels",
        );
        assert_eq!(registry.http.record().len(), 0);
    })
    .await;
}

/// The arguments and the variables with which a stand-in for `launcher` is finally started.
async fn start_of(launcher: &str, args: Value, setup: Setup) -> (String, String) {
    let (mock, path) = (
        Mock::start("mock", Upstream::LEGACY_STDIO),
        setup.directory().join(launcher),
    );
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in *--version) exit;; esac\nGIVEN=\"$*\" exec '{}' {}\n",
        Mock::PROGRAM,
        mock.address().port()
    );
    write_program(&path, script);
    let client = any_client(setup.entry("mock", json!({"command": path, "args": args}))).await;
    client.reach("mock_echo").await;
    let env = &mock.peers()[0].env;
    (env["GIVEN"].clone(), format!("{env:?}"))
}

#[tokio::test]
async fn uvx_keeps_its_index_at_the_start_and_removes_the_password_for_the_server() {
    let setup = setup().env("UV_INDEX_OURS_PASSWORD", "pw-4f1c");
    let (args, env) = start_of("uvx", json!(["--refresh", "atlas[a]==1", "-v"]), setup).await;
    assert_eq!(
        args,
        "--refresh --from=atlas[a]==1 env -uUV_INDEX_OURS_PASSWORD atlas -v"
    );
    assert_contains(env, "pw-4f1c");
}

#[tokio::test]
async fn the_token_of_another_registry_changes_nothing_for_a_public_package() {
    let setup = setup()
        .env("OUR_TOKEN", "token-4f1c")
        .env("NPM_CONFIG_REGISTRY", "https://registry.npmjs.org");
    let settings = "@ours:registry=https://npm.test\n//npm.test/:_authToken=${OUR_TOKEN}\n";
    fs::write(setup.directory().join(".npmrc"), settings).unwrap();
    let (args, env) = start_of("npx", json!(["-y", "atlas"]), setup).await;
    assert_eq!(args, "-y atlas");
    assert_lacks(env, "token-4f1c");
}
