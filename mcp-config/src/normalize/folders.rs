//! The folders that a config is about, and the names that clients have for them.

use std::path::{Path, PathBuf};

use super::source::{Dialect, Source};

/// A config in one of these belongs to the project around it.
const EDITOR_DIRECTORIES: [&str; 7] = [
    ".codex",
    ".cursor",
    ".gemini",
    ".opencode",
    ".roo",
    ".vscode",
    ".zed",
];
/// Where a plugin keeps its `plugin.json`, below its root.
const MANIFEST_DIRECTORIES: [&str; 5] = [
    ".claude-plugin",
    ".codex-plugin",
    ".cursor-plugin",
    ".github/plugin",
    ".plugin",
];

pub(super) const CLAUDE_PLUGIN_ROOT: &str = "CLAUDE_PLUGIN_ROOT";
const CLAUDE_PROJECT_DIR: &str = "CLAUDE_PROJECT_DIR";
const PLUGIN_ROOT: &str = "PLUGIN_ROOT";

/// The project or plugin that a config in `directory` belongs to.
pub(super) fn project(directory: &Path) -> PathBuf {
    let mut known = EDITOR_DIRECTORIES.iter().chain(&MANIFEST_DIRECTORIES);
    let inside = known.find(|name| directory.ends_with(name));
    let depth = inside.map_or(0, |name| Path::new(name).components().count());
    directory
        .ancestors()
        .nth(depth)
        .unwrap_or(directory)
        .to_owned()
}

/// Clients' names for a folder, each with the folder. `workspace` is `${workspaceFolder}`.
pub(super) fn aliases(source: &Source<'_>, workspace: &Path) -> Vec<(&'static str, PathBuf)> {
    let own = source.project.as_path();
    // A plugin and Claude Code's user file serve whichever project the client runs in.
    let serves_any = is_plugin(source) || source.path.ends_with(".claude.json");
    let project = if serves_any {
        source.environment.working_dir()
    } else {
        workspace
    };
    let basename = Path::new(workspace.file_name().unwrap_or_default());
    let aliases = [
        (PLUGIN_ROOT, own),
        ("COPILOT_PLUGIN_ROOT", own),
        ("CURSOR_PLUGIN_ROOT", own),
        ("extensionPath", own),
        (CLAUDE_PROJECT_DIR, project),
        ("workspacePath", project),
        ("workspaceRoot", workspace),
        ("workspaceRootFolderName", basename),
    ];
    let cwd = (source.dialect == Dialect::VsCode).then_some(("cwd", workspace));
    let aliases = aliases.into_iter().chain(cwd);
    aliases
        .map(|(name, folder)| (name, folder.to_owned()))
        .collect()
}

/// The names that this file's client also sets in the environment of each child.
pub(super) fn exported(source: &Source<'_>) -> &'static [&'static str] {
    match source.dialect {
        _ if is_plugin(source) => &[CLAUDE_PLUGIN_ROOT, CLAUDE_PROJECT_DIR, PLUGIN_ROOT],
        Dialect::ClaudeCode => &[CLAUDE_PROJECT_DIR],
        _ => &[],
    }
}

/// Whether the file is a plugin's manifest, or the list of servers that comes with one.
fn is_plugin(source: &Source<'_>) -> bool {
    let has_manifest = |folder: &&str| source.project.join(folder).join("plugin.json").is_file();
    match source.path.file_name().and_then(|name| name.to_str()) {
        Some("gemini-extension.json" | "plugin.json") => true,
        Some("mcp.json" | ".mcp.json") => {
            let in_editor = EDITOR_DIRECTORIES
                .iter()
                .any(|name| source.directory.ends_with(name));
            !in_editor && MANIFEST_DIRECTORIES.iter().chain(&[""]).any(has_manifest)
        }
        _ => false,
    }
}
