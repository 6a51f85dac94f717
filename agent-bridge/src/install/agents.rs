//! The agents that take hooks in a JSON settings file, and which hooks each gets.

pub struct Agent {
    /// Its name on Beckon's command line, and its program's.
    pub name: &'static str,
    pub title: &'static str,
    /// The variable that moves `folder`.
    pub folder_variable: &'static str,
    /// Under the home folder.
    pub folder: &'static str,
    pub file: &'static str,
    pub hooks: &'static [Hook],
    /// It loads nothing from a file with a comment or a trailing comma.
    pub strict_json: bool,
    /// The top-level setting that turns every hook off.
    pub off_switch: Option<&'static str>,
    /// What to do after installing.
    pub next_step: &'static str,
}

pub struct Hook {
    pub event: &'static str,
    /// In the agent's own unit; its default if absent.
    pub timeout: Option<u32>,
    /// Waits in the background after a turn, to start the next one.
    pub wakes: bool,
}

/// A request stays answerable for 24 hours. The extra minute lets the hook end by itself first.
const DAY_AND_A_MINUTE: u32 = 24 * 60 * 60 + 60;

const fn on(event: &'static str) -> Hook {
    Hook { event, timeout: None, wakes: false }
}

pub const AGENTS: &[&Agent] = &[&CLAUDE];

pub const CLAUDE: Agent = Agent {
    name: "claude",
    title: "Claude Code",
    folder_variable: "CLAUDE_CONFIG_DIR",
    folder: ".claude",
    file: "settings.json",
    hooks: &[
        on("SessionStart"),
        on("UserPromptSubmit"),
        on("PreToolUse"),
        Hook { timeout: Some(DAY_AND_A_MINUTE), ..on("PermissionRequest") },
        on("Notification"),
        on("PostToolUse"),
        on("PostToolUseFailure"),
        on("Stop"),
        Hook { timeout: Some(DAY_AND_A_MINUTE), wakes: true, ..on("Stop") },
        on("StopFailure"),
        on("SubagentStart"),
        on("SubagentStop"),
        on("Elicitation"),
        on("ElicitationResult"),
        on("PreCompact"),
        on("SessionEnd"),
    ],
    strict_json: true,
    off_switch: Some("disableAllHooks"),
    next_step: "Claude Code starts in auto mode, which seldom asks. For a first prompt, run\n  \
        claude --permission-mode manual\nand ask it to create a file.",
};
