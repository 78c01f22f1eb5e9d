use mcp_config::launch::{Policy, Violation};
use mcp_config::{Environment, Stdio};

use super::command;
use crate::support::rows;

fn policy() -> Policy {
    Policy::default().allowing("node").allowing("python3")
}

fn verdict(entry: &Stdio) -> &'static str {
    match policy().check(entry) {
        Ok(()) => "accepted",
        Err(Violation::ExecFlag(name) | Violation::ExecVariable(name)) => name,
        Err(Violation::Shape) => "shape",
        Err(Violation::NotAllowed { .. }) => "allowlist",
        Err(Violation::Unsettled) => "variable",
        Err(other) => panic!("{other}"),
    }
}

#[track_caller]
fn assert_verdicts(table: &str) {
    for (line, expected) in rows(table) {
        assert_eq!(verdict(&command(line)), expected, "{line}");
    }
}

#[test]
fn command_lines_get_the_verdicts_that_deerflow_gives() {
    assert_verdicts(
        "npx -y atlas => accepted
         npx -y atlas -c a.toml => accepted
         npx -p atlas run -e dev => accepted
         npx -- atlas --eval x => accepted
         npx -C dir atlas => accepted
         npx --package=atlas run -c x => accepted
         npx --registry -c atlas => accepted
         npx -yc x => accepted
         uvx -c pins.txt atlas => accepted
         uvx -p 3.13 atlas => accepted
         uvx --novel atlas --eval x => accepted
         uvx -e atlas => accepted
         uvx atlas --print => accepted
         node app.js --port 80 => accepted
         python3 -m atlas => accepted
         npx -c x => -c
         npx -y --call=x => --call
         npx -p atlas -c x => -c
         npx --CALL x => --call
         npx --novel atlas -e x => -e
         npx --YES atlas -c x => -c
         npx --node-options=x atlas => --node-options
         uvx --eval x => --eval
         uvx --from atlas --shell x => --shell
         node app.js -p 80 => -p
         node -pe x => -p
         python3 -E app.py => -e
         python3 -- -Ic => -c
         ./npx atlas => shape
         NPX atlas => allowlist",
    );
}

#[test]
fn every_spelling_that_npm_reads_as_an_exec_flag_is_refused() {
    assert_verdicts(
        "npx -yc 'echo hello' => -c
         npx -yc=./x => -c
         npx --c x => -c
         npx -call x => --call
         npx --cal x => --call
         npx --node-opt=x atlas => --node-options
         npx --script-shell x atlas => --script-shell
         npx --novel -c x => -c
         npx --tag -c x => -c
         npx --yes=-c=x => -c
         npx -n atlas -c x => -c
         npx ' -c' x => -c
         npx --ca cert atlas => accepted
         npx -yq atlas => accepted
         uvx -qp 3.13 --eval x => --eval",
    );
}

#[test]
fn a_variable_may_stand_only_where_no_value_could_change_the_verdict() {
    assert_verdicts(
        "$LAUNCHER atlas => shape
         npx $FLAG x => variable
         npx -y ${FLAG:-atlas} x => variable
         npx -y {env:FLAG} x => variable
         npx -$FLAG x => variable
         npx --ca${END} x => variable
         npx --tag $FLAG x => variable
         npx --yes=$FLAG => variable
         uvx $FLAG x => variable
         uvx -q$FLAG x => variable
         node app.js $FLAG => variable
         node --${FLAG}=x => variable
         npx --registry $REGISTRY atlas => accepted
         npx -y atlas@${VERSION} --token $TOKEN => accepted
         npx -- $PACKAGE => accepted
         uvx --index=$INDEX -p$PYTHON atlas $TOKEN => accepted
         node app.js --token=$TOKEN => accepted",
    );
}

#[test]
fn variables_that_load_code_are_refused_in_any_spelling() {
    let table = "LD_PRELOAD => LD_PRELOAD
        node_options => NODE_OPTIONS
        npm_config_call => NPM_CONFIG_CALL
        npm_config_script-shell => NPM_CONFIG_SCRIPT_SHELL
        LD_LIBRARY_PATH => accepted
        NODE_PATH => accepted";
    for (name, expected) in rows(table) {
        let mut entry = command("npx atlas");
        entry.env.insert(format!(" {name}"), "x".into());
        assert_eq!(verdict(&entry), expected, "{name}");
    }
}

#[test]
fn either_variable_extends_the_allowlist() {
    let environment = Environment::default()
        .with_variable("MCP_GATEWAY_COMMAND_ALLOWLIST", "deno, ,bunx")
        .with_variable("DEER_FLOW_MCP_STDIO_COMMAND_ALLOWLIST", "node");
    let policy = Policy::from_environment(&environment);
    assert_eq!(policy.check(&command("bunx atlas")), Ok(()));
    let refusal = policy.check(&command("bash")).unwrap_err().to_string();
    assert!(
        refusal.contains("(bunx, deno, node, npx, uvx)"),
        "{refusal}"
    );
}
