//! Where Beckon's hooks go, and the files that could switch them off.

use super::obstacles;
use crate::agents::install::installation::{Installation, on};
use crate::judge::place::{AgentFiles, AgentFolder};

pub const INSTALLATION: Installation = Installation {
    folder_variable: "GEMINI_CLI_HOME",
    folder: "",
    subfolder: ".gemini",
    file: "settings.json",
    hooks: &[
        on("SessionStart"),
        on("BeforeAgent"),
        on("BeforeTool"),
        on("Notification"),
        on("AfterTool"),
        on("AfterAgent"),
        on("SessionEnd"),
    ],
    plugin: None,
    label: Some("Beckon"),
    next_step: "Gemini CLI runs hooks only in folders that you trust. Its prompts page you, and are answered at its terminal.",
    obstacle: obstacles::find,
    has_hooks_elsewhere: |_, _, _| false,
};

pub const FILES: AgentFiles = AgentFiles {
    folders: &[AgentFolder {
        folder: ".gemini",
        moved_by: &[("GEMINI_CLI_HOME", ".gemini")],
        files: "settings.json trustedFolders.json",
    }],
    managed: &["/etc/gemini-cli", "/Library/Application Support/GeminiCli"],
    file_variables: &[
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
        "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
        "GEMINI_CLI_TRUSTED_FOLDERS_PATH",
    ],
    project_variable: Some("GEMINI_PROJECT_DIR"),
};
