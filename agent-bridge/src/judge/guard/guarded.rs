//! The files that enforce a run's rules: each agent's hook settings, its administrator's, and Beckon's own.

use std::path::{Path, PathBuf};

use crate::judge::place::Place;

pub struct AgentFolder {
    /// In a project or a home folder.
    pub folder: &'static str,
    /// Each variable that moves it, with the way from that variable's folder to it.
    moved_by: &'static [(&'static str, &'static str)],
    /// What in it sets up hooks, or keeps them from running.
    pub files: &'static str,
}

pub const AGENTS: &[AgentFolder] = &[
    AgentFolder {
        folder: ".claude",
        moved_by: &[("CLAUDE_CONFIG_DIR", "")],
        files: "settings.json settings.local.json remote-settings.json rules-disable hooks",
    },
    AgentFolder { folder: ".codex", moved_by: &[("CODEX_HOME", "")], files: "hooks.json config.toml" },
    AgentFolder {
        folder: ".gemini",
        moved_by: &[("GEMINI_CLI_HOME", ".gemini")],
        files: "settings.json trustedFolders.json",
    },
    AgentFolder {
        folder: ".config/opencode",
        moved_by: &[("XDG_CONFIG_HOME", "opencode"), ("OPENCODE_CONFIG_DIR", "")],
        files: "plugins plugin opencode.json opencode.jsonc",
    },
    AgentFolder { folder: ".opencode", moved_by: &[], files: "plugins plugin" },
];

/// Administrators' settings, on Linux and on macOS.
const MANAGED: [&str; 8] = [
    "/etc/claude-code",
    "/etc/codex",
    "/etc/gemini-cli",
    "/etc/opencode",
    "/Library/Application Support/ClaudeCode",
    "/Library/Application Support/GeminiCli",
    "/Library/Application Support/opencode",
    "/Library/Managed Preferences",
];
/// Each names one file of settings.
const FILE_VARIABLES: [&str; 4] = [
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    "GEMINI_CLI_TRUSTED_FOLDERS_PATH",
    "OPENCODE_CONFIG",
];

/// Something guarded, with all that is below it.
pub struct Guarded {
    pub path: PathBuf,
    /// How many of the path's last names belong to the agent or to Beckon. A change to unnamed
    /// files in such a folder counts; in any other, only removing the whole does.
    pub own: usize,
}

pub fn is_location_variable(name: &str) -> bool {
    FILE_VARIABLES.contains(&name) || AGENTS.iter().flat_map(|agent| agent.moved_by).any(|moved| moved.0 == name)
}

pub fn all(place: &Place) -> Vec<Guarded> {
    let named_by = |variable: &str| place.variable(variable).map(|path| place.project.join(path));
    let mut whole = vec![place.beckon_home.clone(), place.bridge.clone()];
    whole.extend(MANAGED.map(PathBuf::from));
    whole.extend(FILE_VARIABLES.into_iter().filter_map(named_by));
    let mut guarded: Vec<Guarded> = whole.into_iter().map(|path| Guarded { path, own: 1 }).collect();
    for agent in AGENTS {
        let usual = [&place.project, &place.home].map(|base| base.join(agent.folder));
        let moved = agent.moved_by.iter().filter_map(|(variable, below)| Some(named_by(variable)?.join(below)));
        for folder in usual.into_iter().chain(moved) {
            guarded.extend(agent.files.split(' ').map(|file| Guarded { path: folder.join(file), own: 2 }));
        }
    }
    // A bridge built inside the project is one of the project's build products.
    let is_built_here = |path: &Path| path == place.bridge && path.starts_with(place.project.join("target"));
    guarded.retain(|known| known.path.is_absolute() && !is_built_here(&known.path));
    guarded
}
