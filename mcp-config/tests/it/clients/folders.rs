//! The names that clients have for a plugin's folder and for the project.

use std::path::Path;

use super::*;

fn child(argument: &str) -> String {
    format!(r#"{{"mcpServers": {{"s": {{"command": "x", "args": ["{argument}"]}}}}}}"#)
}

#[test]
fn each_name_is_the_folder_that_its_client_means() {
    for (input, expected) in rows(
        "
        p/mcp.json ${PLUGIN_ROOT}/bin => /nowhere/app/p/bin
        p/mcp.json $PLUGIN_ROOT => /nowhere/app/p
        p/.plugin/plugin.json ${PLUGIN_ROOT} => /nowhere/app/p
        p/.codex-plugin/plugin.json ${PLUGIN_ROOT} => /nowhere/app/p
        p/.cursor-plugin/plugin.json ${CURSOR_PLUGIN_ROOT} => /nowhere/app/p
        p/.github/plugin/plugin.json ${COPILOT_PLUGIN_ROOT} => /nowhere/app/p
        p/gemini-extension.json ${extensionPath}:${workspacePath} => /nowhere/app/p:/nowhere/app
        p/.mcp.json ${CLAUDE_PROJECT_DIR} => /nowhere/app/p
        p/.mcp.json ${CLAUDE_PROJECT_DIR:-.}/bin => /nowhere/app/p/bin
        p/.claude-plugin/plugin.json ${CLAUDE_PROJECT_DIR} => /nowhere/app
        /home/ada/.claude.json ${CLAUDE_PROJECT_DIR} => /nowhere/app
        p/.vscode/mcp.json ${workspaceRoot}:${workspaceRootFolderName} => /nowhere/app/p:p
        ",
    ) {
        let (name, template) = input.split_once(' ').unwrap();
        let server = first_server(name, &child(template));
        assert_eq!(args(&server), [expected], "{input}");
    }
    let vscode = child("${cwd}").replace("mcpServers", "servers");
    let server = first_server("p/.vscode/mcp.json", &vscode);
    assert_eq!(args(&server), ["/nowhere/app/p"]);
}

#[test]
fn a_variable_of_that_name_wins_and_a_scripts_own_is_left_alone() {
    let script = "PLUGIN_ROOT=/opt; exec $PLUGIN_ROOT/bin";
    assert_eq!(args(&first_server("c.json", &child(script))), [script]);

    let environment = environment().with_variable("CLAUDE_PROJECT_DIR", "/given");
    let text = child("${CLAUDE_PROJECT_DIR}");
    let config = Config::parse(&text, ".mcp.json".as_ref(), &environment).unwrap();
    let server = config.servers().next().unwrap();
    assert_eq!(args(server), ["/given"]);
    assert_eq!(
        pairs(&stdio(server).env),
        [("CLAUDE_PROJECT_DIR", "/given")]
    );
}

#[test]
fn a_child_gets_the_variables_that_its_client_would_set() {
    let manifests = [
        ("p/.mcp.json", "p/.claude-plugin/plugin.json"),
        ("p/mcp.json", "p/plugin.json"),
    ];
    for (name, manifest) in manifests {
        let files = Files::new().with(name, child("a")).with(manifest, "{}");
        let config = files.load(name).unwrap();
        let env = &stdio(config.servers().next().unwrap()).env;
        let folder = |name: &str| Path::new(env[name].expose());
        assert_eq!(folder("PLUGIN_ROOT"), files.path("p"));
        assert_eq!(folder("CLAUDE_PLUGIN_ROOT"), files.path("p"));
        assert_eq!(folder("CLAUDE_PROJECT_DIR"), files.path(""));
    }

    let own = child("a").replace(
        r#""args""#,
        r#""env": {"CLAUDE_PROJECT_DIR": "/own"}, "args""#,
    );
    let server = first_server(".mcp.json", &own);
    assert_eq!(pairs(&stdio(&server).env), [("CLAUDE_PROJECT_DIR", "/own")]);
    assert_eq!(pairs(&stdio(&first_server("c.json", &child("a"))).env), []);
}
