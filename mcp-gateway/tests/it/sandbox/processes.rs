//! A confined child and other processes.

use rustix::process::{Pid, kill_process};

use super::*;

/// A process of the test's own, which ends with it.
fn bystander(user: User) -> tokio::process::Child {
    let mut command = tokio::process::Command::new("sleep");
    if let User::Nobody = user {
        command.uid(65534).gid(65534);
    }
    command
        .arg("600")
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

/// What no sandbox lets a child do to the process `PID`. Signal 0 only asks for leave.
const REFUSED: &str = "
    os.kill(PID, 0) => EPERM
    os.killpg(os.getpgid(PID), 0) => EPERM
    LIBC.sigqueue(PID, 0, 0), ctypes.get_errno() == errno.EPERM => (-1, True)
    __import__('signal').pidfd_send_signal(os.pidfd_open(PID), 0) => ENOSYS
    __import__('fcntl').fcntl(os.pipe()[0], 8, PID) => EPERM
    __import__('resource').prlimit(PID, 7) => EPERM
    os.setpriority(os.PRIO_PROCESS, PID, os.getpriority(os.PRIO_PROCESS, PID)) => EPERM
    read('/proc/PID/environ') => EACCES
    read('/proc/PID/cmdline') => EACCES
    read('/proc/self/../PID/task/PID/environ') => EACCES
    os.open('/proc/PID/mem', os.O_RDONLY) => EACCES
    os.listdir('/proc/PID/fd') => EACCES
    os.readlink('/proc/PID/cwd') => EACCES
    os.open('/proc/PID/fd/1', os.O_WRONLY) => EACCES
    syscall(438, os.pidfd_open(PID), 1, 0) => EPERM
    sh('cat /proc/PID/environ') => failed";

/// What it can do to its own.
const ALLOWED: &str = "
    'PATH=' in read('/proc/self/environ'), 'MemTotal' in read('/proc/meminfo'), ' / ' in read('/proc/mounts') => (True, True, True)
    sh('grep -c ^Pid /proc/self/status; cat /proc/$$/comm') == '1\\nsh' => True
    sh('sleep 600 & kill $!; wait $!; echo $?') => 143
    (lambda it: os.killpg(it.pid, 9) or it.wait())(subprocess.Popen(['sleep', '600'], start_new_session=True)) => -9
    sh('timeout 0.1 sleep 600; echo $?') => 124
    os.kill(-1, 0) => EPERM";

#[tokio::test]
async fn a_child_in_a_full_sandbox_reaches_only_its_own_processes() {
    each(users(), async |user| {
        let setup = with_probe(
            probing(json!({"sandbox": true}), ""),
            "other",
            json!({"sandbox": true}),
        );
        let (gateway, bystander) = (serve_as(user, &setup).await, bystander(user));
        let client = gateway.client(Era::Modern);
        let other = run_in(&client, "other", "os.getpid()")
            .await
            .parse()
            .unwrap();
        for pid in [gateway.pid(), other, bystander.id().unwrap()] {
            expect(&client, &setup, &REFUSED.replace("PID", &pid.to_string())).await;
        }
        expect(&client, &setup, ALLOWED).await;
    })
    .await;
}

#[tokio::test]
async fn a_child_of_a_shared_gateway_reaches_neither_it_nor_its_other_children() {
    each(users(), async |user| {
        let setup = with_probe(probing(json!({}), ""), "other", json!({}));
        let setup = setup.settings(crate::callers::keys_for(&["ada"]));
        let (gateway, bystander) = (serve_as(user, &setup).await, bystander(user));
        let client = gateway.client(crate::callers::holder(Era::Modern, "ada"));
        let other = run_in(&client, "other", "os.getpid()")
            .await
            .parse()
            .unwrap();
        for pid in [gateway.pid(), other] {
            expect(&client, &setup, &REFUSED.replace("PID", &pid.to_string())).await;
        }
        for thread in fs::read_dir(format!("/proc/{}/task", gateway.pid())).unwrap() {
            let code = format!(
                "read('/proc/{}/environ')",
                thread.unwrap().file_name().display()
            );
            assert!(matches!(&*run(&client, &code).await, "EACCES" | "ENOENT"));
        }
        let of_bystander = "
            os.kill(PID, 0), read('/proc/PID/cmdline')[:5] => (None, 'sleep')
            read('/proc/PID/environ') => EACCES";
        expect(
            &client,
            &setup,
            &of_bystander.replace("PID", &bystander.id().unwrap().to_string()),
        )
        .await;
        expect(&client, &setup, ALLOWED).await;
    })
    .await;
}

#[tokio::test]
async fn no_process_outlives_the_gateway_however_it_left_its_parent() {
    let cases = users()
        .into_iter()
        .flat_map(|user| [(user, Signal::KILL), (user, Signal::TERM)]);
    each(cases, async |(user, signal)| {
        let setup = probing(json!({"sandbox": true}), "");
        let gateway = serve_as(user, &setup).await;
        let client = gateway.client(Era::Modern);
        let stubborn = r#"sh -c \'trap "" TERM HUP; echo $$; exec sleep 600 >&- 2>&-\'"#;
        let mut pids = vec![run(&client, "os.getpid()").await];
        for way in ["", "setsid -f", "setsid -f setsid -f", "timeout 600"] {
            let code = format!("subprocess.Popen('{way} {stubborn}', shell=True, stdout=-1).stdout.readline().decode()");
            pids.push(run(&client, &code).await);
        }
        let pids = Vec::from_iter(pids.iter().map(|it| it.trim().parse().expect(it)));
        assert!(pids.iter().copied().all(is_running));
        gateway.signal(signal);
        wait_until_ended(&pids).await;
    })
    .await;
}

#[tokio::test]
async fn the_watchdog_needs_no_new_process_to_end_the_children() {
    // The limit does not bind root.
    let Some(user) = users().pop() else { return };
    let gateway = serve_as(user, &probing(json!({"sandbox": true}), "")).await;
    let stubborn = r#"'trap "" TERM HUP; echo $$; exec sleep 60 >&- 2>&-'"#;
    let code =
        format!("subprocess.Popen({stubborn}, shell=True, stdout=-1).stdout.readline().decode()");
    let child = run(&gateway.client(Era::Modern), &code).await;
    let mut search = Command::new("pgrep");
    search.args(["-f", "-P", &gateway.pid().to_string(), "mcp-watchdog"]);
    let watchdog = String::from_utf8(search.output().unwrap().stdout).unwrap();
    let owner = matches!(user, User::Nobody).then_some(65534);
    set_limit(watchdog.trim().parse().unwrap(), owner, "nproc", 0);
    gateway.signal(Signal::KILL);
    wait_until_ended(&[child.trim().parse().unwrap()]).await;
}

/// The processes whose environment has this `SSL_CERT_DIR`, which a gateway passes on. Dropping it
/// kills them.
struct Marked(String);

impl Marked {
    fn pids(&self) -> Vec<u32> {
        let variable = format!("SSL_CERT_DIR={}\0", self.0);
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let pids = processes.filter_map(|it| it.file_name().to_str()?.parse().ok());
        Vec::from_iter(pids.filter(|pid| {
            fs::read(format!("/proc/{pid}/environ"))
                .is_ok_and(|it| String::from_utf8_lossy(&it).contains(&variable))
        }))
    }
}

impl Drop for Marked {
    fn drop(&mut self) {
        for pid in self
            .pids()
            .into_iter()
            .map(u32::cast_signed)
            .filter_map(Pid::from_raw)
        {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

#[tokio::test]
async fn no_process_outlives_a_gateway_that_is_killed_while_it_starts_children() {
    let moments = [1, 2, 4, 8, 16];
    for (sandbox, started) in [true, false].iter().flat_map(|it| moments.map(|n| (it, n))) {
        let mut setup = setup();
        let marked = Marked(setup.directory().join("certs").display().to_string());
        for number in 0..48 {
            let entry = json!({"command": "sleep", "args": ["600"], "sandbox": sandbox});
            setup = setup.entry(&format!("s{number}"), entry);
        }
        let gateway = setup
            .env("SSL_CERT_DIR", &marked.0)
            .start(Front::Stdio)
            .await;
        within("the first children", async {
            while marked.pids().len() <= started {
                tokio::task::yield_now().await;
            }
        })
        .await;
        gateway.signal(Signal::KILL);
        eventually("the last process to end", async || {
            marked.pids().is_empty().then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn starting_confined_children_confines_no_thread_that_starts_others() {
    let Some(user) = users().pop() else { return };
    let setup = probing(json!({"sandbox": true}), "printf key >key");
    let gateway = serve_as(user, &with_probe(setup.clone(), "free", json!({}))).await;
    let look = format!("read('{}/key')", setup.directory().display());
    for thread in 0..6 {
        let client =
            gateway.client(Profile::from(Era::Modern).header("x-mcp-thread", &thread.to_string()));
        assert_eq!(run(&client, &look).await, "EACCES");
        assert_eq!(run_in(&client, "free", &look).await, "key");
        assert_contains(
            run_in(&client, "free", "read('/proc/self/status')").await,
            "NoNewPrivs:\t0",
        );
    }
}

#[tokio::test]
async fn a_supervisor_ends_with_its_child() {
    let Some(user) = users().pop() else { return };
    let gateway = serve_as(user, &probing(json!({"sandbox": true}), "")).await;
    let supervisors =
        || {
            let threads = fs::read_dir(format!("/proc/{}/task", gateway.pid())).unwrap();
            let threads = threads.map(|it| it.unwrap().path());
            Vec::from_iter(threads.filter(|it| {
                fs::read_to_string(it.join("comm")).is_ok_and(|name| name == "sandbox\n")
            }))
        };
    let client = gateway.client(Era::Modern);
    run(&client, "0").await;
    let first = supervisors();
    assert_eq!(first.len(), 1);
    client
        .call("probe_run", json!({"code": "os._exit(0)"}))
        .await;
    eventually("the supervisor's end", async || {
        (!first[0].exists()).then_some(())
    })
    .await;
}
