//! A server whose sandbox cannot be enforced never runs.

use super::*;
use crate::callers::keys_for;

/// Runs the rest of its arguments under the seccomp filter in the first.
const FILTERED: &str = "
import ctypes, os, struct, sys
steps = eval(sys.argv[1])
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *it) for it in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack('HP', len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])";
/// The system call `NUMBER` fails with ENOSYS.
const WITHOUT_CALL: &str =
    "(0x20, 0, 0, 0), (0x15, 0, 1, NUMBER), (6, 0, 0, 0x50026), (6, 0, 0, 0x7fff0000)";
/// `openat` fails with EMFILE for a folder.
const WITHOUT_FOLDERS: &str = "(0x20, 0, 0, 0), (0x15, 0, 3, {'x86_64': 257, 'aarch64': 56}[os.uname().machine]), \
    (0x20, 0, 0, 32), (0x45, 0, 1, os.O_DIRECTORY), (6, 0, 0, 0x50018), (6, 0, 0, 0x7fff0000)";

#[tokio::test]
async fn a_kernel_that_lacks_a_part_holds_back_only_the_confined_servers() {
    if users().is_empty() {
        return;
    }
    let cases = [
        ("444", json!({"sandbox": true}), "offers no Landlock"),
        ("444", keys_for(&["ada"]), "offers no Landlock"),
        ("437", keys_for(&["ada"]), "openat2 is forbidden"),
        ("438", json!({"sandbox": true}), "pidfd_getfd is forbidden"),
    ];
    each(cases, async |(call, settings, reason)| {
        let setup = probing(
            json!({"sandbox": false}),
            "printf '#!/bin/sh\ntouch $0.ran' >npx; chmod +x npx",
        );
        let setup = setup.entry("held", json!({"command": "./npx", "args": ["-y", "atlas"]}));
        let setup = setup.settings(settings).under(&[
            PYTHON,
            "-c",
            FILTERED,
            &WITHOUT_CALL.replace("NUMBER", call),
        ]);
        let gateway = setup.serve().await;
        assert_contains(failure_of(&gateway, "held").await, reason);
        assert_eq!(gateway.status("held").await["sandbox"], Value::Null);
        gateway
            .wait_for_status("probe", |it| it["state"] == "ready")
            .await;

        let checked = setup.run(&["check"]).await;
        assert_eq!(checked.code, Some(1));
        for words in ["held   held back", reason, r#"set "sandbox": false"#] {
            assert_contains(&checked.stdout, words);
        }
        assert!(!setup.directory().join("npx.ran").exists());
    })
    .await;
}

#[tokio::test]
async fn a_folder_that_cannot_be_listed_for_want_of_a_descriptor_is_not_taken_for_empty() {
    if users().is_empty() {
        return;
    }
    let cases = [
        (keys_for(&["ada"]), "cannot list /dev: Too many open files"),
        (
            json!({"sandbox": {"read": ["."]}}),
            "touch: Too many open files",
        ),
    ];
    each(cases, async |(settings, reason)| {
        let setup = setup().settings(settings);
        let setup = setup.entry("held", json!({"command": "touch", "args": ["ran"]}));
        let setup = setup.under(&[PYTHON, "-c", FILTERED, WITHOUT_FOLDERS]);
        assert_contains(failure_of(&setup.serve().await, "held").await, reason);
    })
    .await;
}

#[tokio::test]
async fn a_start_that_is_short_of_descriptors_says_so_or_has_its_whole_sandbox() {
    if users().is_empty() {
        return;
    }
    let script = "for n in $(seq 200); do mkdir -p tools/$n; echo 'exit 0' >tools/$n/run; done; chmod -R +x tools";
    let folders = Vec::from_iter((1..=200).map(|it| format!("tools/{it}")));
    let setup = probing(json!({"sandbox": {"read": folders}}), script);
    let gateway = setup.start(Front::Stdio).await;
    let client = gateway.connect(Era::Modern).await;
    let code = "sh('for it in $(seq 200); do tools/$it/run || exit; done; echo whole')";
    let code = code.replace("tools", &format!("{}/tools", setup.directory().display()));
    assert_eq!(run(&client, &code).await, "whole");

    let (pid, mut started) = (gateway.pid(), 0);
    for spare in 0..24 {
        let is_free = |number: &usize| fs::read_link(format!("/proc/{pid}/fd/{number}")).is_err();
        let first_refused = (0..).filter(is_free).nth(spare).unwrap();
        set_limit(pid, None, "nofile", first_refused);
        let context = json!({"user": format!("user-{spare}"), "thread": "one"});
        let request = Request::call("probe_run", json!({"code": code}));
        let reply = client
            .send(request.meta("mcp-gateway/context", context))
            .await;
        if reply.message.get("result").is_some() {
            assert_eq!(reply.text(), "whole");
            started += 1;
        } else {
            reply.assert_error_names("many open files");
        }
    }
    assert!((1..24).contains(&started), "{started}");
}
