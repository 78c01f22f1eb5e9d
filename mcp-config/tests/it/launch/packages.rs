use mcp_config::Stdio;
use mcp_config::launch::{Policy, packages};
use proptest::prelude::*;

use super::command;
use crate::support::{rows, seeded};

#[track_caller]
fn assert_packages(table: &str) {
    for (line, expected) in rows(table) {
        let found = packages(&command(line));
        let found = Vec::from_iter(found.iter().map(ToString::to_string)).join(", ");
        assert_eq!(found, expected.replace("none", ""), "{line}");
    }
}

#[test]
fn the_package_is_found_past_the_launchers_options() {
    assert_packages(
        "npx -y atlas -p 80 => atlas (npm)
         npx --registry https://mirror.example -C dir atlas => atlas (npm)
         npx -p one --package=two@2.0.0 run => one (npm), two 2.0.0 (npm)
         npx --no-audit atlas hush => atlas (npm)
         npx -- atlas => atlas (npm)
         uvx -p 3.13 atlas => atlas (PyPI)
         uvx -qp3.13 atlas => atlas (PyPI)
         uvx --from atlas==1.0 serve => atlas 1.0 (PyPI)
         uvx -w 'one[a,b]>=1,<2,two' atlas => atlas (PyPI), one (PyPI), two (PyPI)
         pipx --quiet run --python 3.13 atlas => atlas (PyPI)
         pipx run --spec=atlas==2 serve => atlas 2 (PyPI)
         pipx list => none
         npx => none
         node atlas => none",
    );
}

#[test]
fn the_launcher_is_known_however_it_is_named() {
    assert_packages(
        r"/usr/local/bin/npx atlas => atlas (npm)
          'C:\Program Files\nodejs\NPX.cmd' atlas => atlas (npm)
          'npx -y atlas' --port 80 => atlas (npm)
          cmd /c npx -y atlas => atlas (npm)",
    );
}

#[test]
fn a_launcher_is_found_behind_a_shell_or_another_wrapper() {
    assert_packages(
        "cmd.exe /d /c 'npx -y atlas' => atlas (npm)
         /bin/bash -lc 'source ~/.nvm/nvm.sh && exec npx -y atlas@1.0.0' => atlas 1.0.0 (npm)
         sh -c 'uvx one; npx two | tee log' => one (PyPI), two (npm)
         env LEVEL=debug uvx -p 3.13 atlas => atlas (PyPI)
         'env LEVEL=debug npx' atlas => atlas (npm)
         sh -c 'which npx && node app.js' => none
         node app.js --runner npx hush => none",
    );
}

#[test]
fn only_a_registry_name_and_an_exact_version_are_taken_from_a_spec() {
    assert_packages(
        "npx @maps/atlas@1.2.3-rc.1 => @maps/atlas 1.2.3-rc.1 (npm)
         npx @maps/atlas@latest => @maps/atlas (npm)
         npx atlas@^1.2.3 => atlas (npm)
         npx atlas@1.2 => atlas (npm)
         npx safe@npm:@maps/atlas@1.0.0 => @maps/atlas 1.0.0 (npm)
         npx ./atlas => none
         npx maps/atlas => none
         npx atlas@https://hush@example.com/a => none
         uvx My_Atlas.Server[cli]==1.0rc1 => my-atlas-server 1.0rc1 (PyPI)
         uvx atlas@0.3 => atlas 0.3 (PyPI)
         uvx atlas@latest => atlas (PyPI)
         uvx atlas==1.* => atlas (PyPI)
         uvx --from git+https://hush@example.com/a atlas => none
         uvx --from 'atlas @ https://example.com/a' atlas => none
         pipx run server.py => none",
    );
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_command_line_is_judged_and_yields_only_names_that_are_safe_to_log(
        launcher in "npx|uvx|pipx",
        args in prop::collection::vec("run|-{0,3}[pcwy=é@$\\[,. \n]{0,5}", 0..5),
    ) {
        let entry = Stdio::new(launcher, args);
        let _ = Policy::default().check(&entry);
        for package in packages(&entry) {
            prop_assert!(package.name.chars().all(|c| c.is_ascii_graphic()), "{package}");
        }
    }
}
