//! Where Beckon's hooks go, and the files that could switch them off.

use super::obstacles;
use crate::agents::install::installation::{DAY_AND_A_MINUTE, Hook, Installation, on};
use crate::judge::place::{AgentFiles, AgentFolder};

/// The most that Codex allows these hooks, whose default of 1 s is too little on a busy machine.
const BRIEFLY: Option<u32> = Some(3);

/// Any change to an entry makes Codex ask its user for trust again.
pub const INSTALLATION: Installation = Installation {
    folder_variable: "CODEX_HOME",
    folder: ".codex",
    subfolder: "",
    file: "hooks.json",
    hooks: &[
        on("SessionStart"),
        on("UserPromptSubmit"),
        on("PreToolUse"),
        Hook {
            timeout: Some(DAY_AND_A_MINUTE),
            ..on("PermissionRequest")
        },
        on("PostToolUse"),
        on("Stop"),
        Hook {
            timeout: BRIEFLY,
            ..on("Interrupt")
        },
        on("SubagentStart"),
        on("SubagentStop"),
        Hook {
            timeout: BRIEFLY,
            ..on("SessionEnd")
        },
    ],
    plugin: None,
    label: None,
    next_step: "Codex runs no hook until you trust it. Start `codex`, and at \"Hooks need review\" review and trust \
        Beckon's.\nUntil then `codex exec` skips them without a word.",
    obstacle: obstacles::find,
    has_hooks_elsewhere: |_, _, _| false,
};

pub const FILES: AgentFiles = AgentFiles {
    folders: &[AgentFolder {
        folder: ".codex",
        moved_by: &[("CODEX_HOME", "")],
        files: "hooks.json config.toml",
    }],
    managed: &["/etc/codex"],
    file_variables: &[],
    project_variable: None,
};
