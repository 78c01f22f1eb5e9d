//! What a child in a full sandbox can read and write.

use super::*;

const FILES: &str =
    "mkdir .ssh docs out; printf key >.ssh/id; printf text >docs/a; printf old >out/a
    ln -s ../.ssh/id docs/link; ln -s ../docs/a out/link";

fn granted() -> Setup {
    probing(
        json!({"sandbox": {"read": ["docs"], "write": ["out"]}}),
        FILES,
    )
}

#[tokio::test]
async fn with_one_key_a_child_has_the_system_and_its_own_folders_and_nothing_else() {
    each(users(), async |user| {
        let setup = probing(json!({"sandbox": true}), FILES).env("XDG_CACHE_HOME", "/nowhere");
        let client = serve_as(user, &setup).await.client(Era::Modern);
        let table = "
            read('/etc/passwd')[:4] => root
            sh('ls /usr >/dev/null && head -c 1 /dev/urandom | wc -c') => 1
            write(os.path.expanduser('~/a')), write(os.environ['TMPDIR'] + '/a'), write('a') => ('new', 'new', 'new')
            os.getcwd() == os.environ['HOME'] != '@', 'XDG_CACHE_HOME' in os.environ => (True, False)
            read('@/.ssh/id') => EACCES
            os.listdir('@') => EACCES
            read('@/servers.json') => EACCES
            read('@/data/secret.key') => EACCES
            os.listdir('@/data/sandboxes') => EACCES
            read('/etc/shadow') => EACCES
            write('@/probe.py') => EACCES
            write('@/new') => EACCES
            write('@/out/a') => EACCES
            sh('cat @/.ssh/id') => failed
            sh('setsid sh -c \"cat @/.ssh/id\"') => failed
            sh('echo own >~/b; cat ~/b') => own";
        expect(&client, &setup, table).await;
    })
    .await;
}

#[tokio::test]
async fn no_link_or_spelling_leads_out_of_the_listed_paths() {
    each(users(), async |user| {
        let setup = granted();
        let client = serve_as(user, &setup).await.client(Era::Modern);
        let table = "
            read('docs/a'), read('out/link'), sorted(os.listdir('docs')) => ('text', 'text', ['a', 'link'])
            write('out/a'), sh('mkdir out/b && mv out/a out/b && ln out/b/a ~/a && rm -r out/b && cat ~/a') => ('new', 'new')
            write('docs/a') => EACCES
            write('out/link') => EACCES
            os.remove('docs/a') => EACCES
            read('docs/link') => EACCES
            read('out/../.ssh/id') => EACCES
            os.symlink('@/.ssh', 'out/keys') or read('out/keys/id') => EACCES
            os.symlink('@/new', 'out/dangling') or write('out/dangling') => EACCES
            os.link('.ssh/id', 'out/id') => EXDEV
            os.link('docs/a', 'out/hard') => EXDEV
            os.rename('.ssh', 'out/moved') => EACCES
            read('/proc/self/root@/.ssh/id') => EACCES
            read('/proc/self/cwd/.ssh/id') => EACCES
            read('/proc/self/fd/%d' % os.open('.ssh/id', os.O_PATH)) => EACCES
            write('/proc/self/fd/%d' % os.open('docs/a', os.O_RDONLY)) => EACCES
            os.open('id', os.O_RDONLY, dir_fd=os.open('.ssh', os.O_PATH)) => EACCES
            syscall(425, 1, ctypes.create_string_buffer(120)) => ENOSYS
            syscall(437, -100, b'.ssh/id', ctypes.create_string_buffer(24), 24) => ENOSYS";
        expect(&client, &setup, table).await;
    })
    .await;
}

/// Only the supervisor can open these, so it must not take them for files beneath a rule.
#[tokio::test]
async fn a_read_in_a_granted_folder_works_wherever_it_leads_and_its_name_lies() {
    each(users(), async |user| {
        let setup = granted();
        prepare(&setup, "ln -s /proc/version docs/kernel");
        let client = serve_as(user, &setup).await.client(Era::Modern);
        let table = "
            read('@/docs/a'), read('@/docs/kernel')[:5] => ('text', 'Linux')
            {read_across_pages('@/docs/kernel', it)[:5] for it in range(1, 300)} => {'Linux'}
            read('@/docs' + '/' * 600 + 'kernel')[:5] => Linux
            read('@/docs/a') => text";
        expect(&client, &setup, table).await;
        prepare(&setup, "mv docs old; mkdir docs; printf new >docs/a");
        expect(&client, &setup, "read('@/docs/a') => new").await;
    })
    .await;
}

/// Landlock checks none of these, or only on newer kernels.
#[tokio::test]
async fn a_files_attributes_can_be_changed_only_where_it_can_be_written() {
    each(users(), async |user| {
        let setup = granted();
        let client = serve_as(user, &setup).await.client(Era::Modern);
        let table = "
            os.chmod('.ssh/id', 0o644) => EACCES
            os.chmod('out/link', 0o600) => EACCES
            os.fchmod(os.open('docs/a', os.O_RDONLY), 0) => EACCES
            os.chmod('/proc/self/fd/%d' % os.open('.ssh/id', os.O_PATH), 0) => EACCES
            os.chown('docs/a', os.getuid(), -1) => EACCES
            os.utime('docs/a', (1, 1)) => EACCES
            os.setxattr('docs/a', 'user.a', b'b') => EACCES
            os.truncate('docs/a', 0) => EACCES
            os.open('docs/a', os.O_RDONLY | os.O_TRUNC) => EINVAL
            os.chmod('/dev/null', os.stat('/dev/null').st_mode) => EPERM
            read('docs/a') => text
            os.chmod('out/a', 0o751) or oct(os.stat('out/a').st_mode) => 0o100751
            os.fchmod(os.open('out/a', os.O_RDONLY), 0o640) or oct(os.stat('out/a').st_mode) => 0o100640
            os.truncate('out/a', 1) or read('out/a') => o
            os.utime('out/a', (1, 2)) or os.stat('out/a')[7:9] => (1, 2)
            os.utime('out/link', (3, 4), follow_symlinks=False) or os.lstat('out/link')[8] => 4
            os.chown('out/a', os.getuid(), -1) => None
            os.chmod('out/none', 0) => ENOENT
            sh('cp -a docs/a out/c && tar -cf - -C out c | tar -xf - -C ~ && cat ~/c') => text";
        expect(&client, &setup, table).await;
    })
    .await;
}

#[tokio::test]
async fn a_descriptor_that_the_gateway_inherited_is_not_passed_on() {
    each(users(), async |user| {
        let setup = probing(json!({"sandbox": true}), FILES);
        let setup = with_probe(setup, "free", json!({}));
        let setup = run_by(user, &setup).under(&["sh", "-c", r#"exec "$0" "$@" 7<.ssh/id"#]);
        let client = setup.serve().await.client(Era::Modern);
        assert_eq!(run_in(&client, "free", "os.pread(7, 3, 0)").await, "b'key'");
        let table = "
            os.pread(7, 3, 0) => EBADF
            [it for it in range(999) if os.path.exists(f'/proc/self/fd/{it}')] => [0, 1, 2]";
        expect(&client, &setup, table).await;
    })
    .await;
}

#[tokio::test]
async fn a_granted_folder_works_whole_but_for_the_gateways_files_in_it() {
    each(users(), async |user| {
        let setup = probing(json!({"sandbox": {"write": ["."]}}), FILES);
        let client = serve_as(user, &setup).await.client(Era::Modern);
        run(&client, "0").await;
        prepare(&setup, "printf later >later; cp servers.json next; mv next servers.json");
        let table = "
            read('later'), write('new'), 'new' in os.listdir() => ('later', 'new', True)
            sh('mkdir -p a/b && echo c >a/b/c && mv a/b b && ln -s b/c d && ln b/c e && cat d && rm -r a b d e') => c
            sh('rm -r out && mkdir out && echo again >out/a && cat out/a') => again
            sh('umask 077; : >mine; stat -c %a mine') => 600
            read('servers.json') => EACCES
            write('servers.json.bak') => EACCES
            os.rename('new', 'servers.json') => EACCES
            os.remove('servers.json') => EACCES
            sh('ln servers.json copy') => failed
            os.symlink('servers.json', 'alias') or read('alias') => EACCES
            os.chmod('servers.json', 0o666) => EACCES
            os.rename('data', 'moved') => EACCES
            os.mkdir('data/new') => EACCES
            read('data/secret.key') => EACCES";
        expect(&client, &setup, table).await;
    })
    .await;
}

#[tokio::test]
async fn a_link_that_a_server_plants_leads_no_listed_path_elsewhere() {
    let Some(user) = users().pop() else { return };
    let setup = probing(
        json!({"sandbox": {"read": ["out/docs"], "write": ["out"]}}),
        FILES,
    );
    let setup = with_probe(setup, "other", json!({"sandbox": {"read": ["out/docs"]}}));
    prepare(&setup, "ln -s ../.ssh out/docs");
    let gateway = serve_as(user, &setup).await;
    for server in ["probe", "other"] {
        assert_contains(
            failure_of(&gateway, server).await,
            "out/docs is a symlink where a server can write",
        );
    }
}

#[tokio::test]
async fn each_server_and_each_thread_has_a_home_that_no_other_can_open() {
    each(users(), async |user| {
        let setup = with_probe(probing(json!({}), ""), "other", json!({}));
        let setup = setup.settings(json!({"sandbox": true}));
        let gateway = serve_as(user, &setup).await;
        let in_thread = |id| gateway.client(Profile::from(Era::Modern).header("x-mcp-thread", id));
        let (one, two) = (in_thread("one"), in_thread("two"));
        let leave =
            "write('shared') and write(os.environ['HOME'] + '/cache') and os.environ['HOME']";
        let look = format!("read('{}/cache')", run(&one, leave).await);
        assert_eq!(run(&one, &look).await, "new");
        assert_eq!(run(&two, &look).await, "EACCES");
        assert_eq!(run_in(&one, "other", &look).await, "EACCES");
        assert_eq!(run_in(&one, "other", "read('shared')").await, "new");
        assert_eq!(
            one.read(&json!("file:///mnt/user-data/workspace/shared"))
                .await,
            "new"
        );
    })
    .await;
}

#[tokio::test]
async fn vs_codes_rules_are_honoured() {
    let Some(user) = users().pop() else { return };
    let files =
        json!({"allowWrite": ["out", "docs"], "denyWrite": ["docs/a"], "denyRead": ["out/a"]});
    let setup = probing(json!({"sandboxEnabled": true}), FILES);
    let setup = setup.top_level(json!({"sandbox": {"filesystem": files}}));
    let client = serve_as(user, &setup).await.client(Era::Modern);
    let table = "
        write('out/b'), write('docs/b'), read('docs/a') => ('new', 'new', 'text')
        read('out/a') => EACCES
        write('docs/a') => EACCES
        os.rename('docs/b', 'docs/a') => EACCES
        connect(('127.0.0.1', 1)) => EACCES";
    expect(&client, &setup, table).await;
    assert_contains(
        refusals(client.gateway()).await,
        "out/a\"; to allow it, take it out of `denyRead`",
    );
}

#[tokio::test]
async fn a_refusal_is_shown_with_the_line_that_allows_it() {
    let Some(user) = users().pop() else { return };
    let setup = granted();
    let directory = setup.directory().to_str().unwrap();
    let dying =
        json!({"command": "cat", "args": [format!("{directory}/.ssh/id")], "sandbox": true});
    let setup = setup.clone().entry("dying", dying);
    let gateway = serve_as(user, &setup).await;
    assert_eq!(
        run(&gateway.client(Era::Modern), "write('docs/new')").await,
        "EACCES"
    );
    let advice = format!(
        r#"refused to write "{directory}/docs/new"; to allow it, add "write": ["{directory}/docs"]"#
    );
    assert_contains(refusals(&gateway).await, &advice);
    let status = gateway
        .wait_for_status("dying", |it| it["error"].is_string())
        .await;
    assert_contains(
        status["error"].as_str().unwrap(),
        &format!(r#"add "read": ["{directory}/.ssh/id"]"#),
    );
    assert_eq!(
        status["sandbox"],
        "reads the system and its program; writes its own folders; any network"
    );
    let checked = setup.run(&["check"]).await.stdout;
    assert_contains(
        checked,
        &format!("sandbox of probe: reads the system and its program, {directory}/docs;"),
    );
}
