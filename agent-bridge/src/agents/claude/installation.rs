//! Where Beckon's hooks go, and the files that could switch them off.

use super::obstacles;
use crate::agents::install::installation::{DAY_AND_A_MINUTE, Hook, Installation, on};
use crate::judge::place::{AgentFiles, AgentFolder};

pub const INSTALLATION: Installation = Installation {
    folder_variable: "CLAUDE_CONFIG_DIR",
    folder: ".claude",
    subfolder: "",
    file: "settings.json",
    hooks: &[
        on("SessionStart"),
        on("UserPromptSubmit"),
        on("PreToolUse"),
        Hook {
            timeout: Some(DAY_AND_A_MINUTE),
            ..on("PermissionRequest")
        },
        on("Notification"),
        on("PostToolUse"),
        on("PostToolUseFailure"),
        on("Stop"),
        Hook {
            timeout: Some(DAY_AND_A_MINUTE),
            wakes: true,
            ..on("Stop")
        },
        on("StopFailure"),
        on("Interrupt"),
        on("SubagentStart"),
        on("SubagentStop"),
        Hook {
            timeout: Some(DAY_AND_A_MINUTE),
            ..on("Elicitation")
        },
        on("ElicitationResult"),
        on("PreCompact"),
        on("SessionEnd"),
    ],
    plugin: None,
    label: None,
    next_step: "Claude Code starts in auto mode, which seldom asks. For a first prompt, run\n  \
        claude --permission-mode manual\nand ask it to create a file.",
    obstacle: obstacles::find,
    has_hooks_elsewhere: obstacles::has_hooks_elsewhere,
};

pub const FILES: AgentFiles = AgentFiles {
    folders: &[AgentFolder {
        folder: ".claude",
        moved_by: &[("CLAUDE_CONFIG_DIR", "")],
        files: "settings.json settings.local.json remote-settings.json rules-disable hooks",
    }],
    managed: &[
        "/etc/claude-code",
        "/Library/Application Support/ClaudeCode",
    ],
    file_variables: &[],
    project_variable: Some("CLAUDE_PROJECT_DIR"),
};
