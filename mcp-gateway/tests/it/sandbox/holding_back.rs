//! A server whose sandbox cannot be enforced never runs.

use super::*;
use crate::callers::keys_for;

/// Runs the rest of its arguments where the system call that the first names fails with ENOSYS.
const WITHOUT_CALL: &str = "
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50026), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *it) for it in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])";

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
        let setup = setup
            .settings(settings)
            .under(&[PYTHON, "-c", WITHOUT_CALL, call]);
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
