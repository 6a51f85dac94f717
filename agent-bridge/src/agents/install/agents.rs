//! The agents that Beckon can be installed into, and which hooks each gets.

pub struct Agent {
    /// Its name on Beckon's command line, and its program's.
    pub name: &'static str,
    pub title: &'static str,
    /// The variable that moves `folder`.
    pub folder_variable: &'static str,
    /// Under the home folder.
    pub folder: &'static str,
    /// The agent's own folder within that, if that is not it.
    pub subfolder: &'static str,
    pub file: &'static str,
    pub hooks: &'static [Hook],
    /// The source of `file`, for an agent that takes a plugin and no hooks.
    pub plugin: Option<&'static str>,
    /// The name that it shows while a hook runs, in place of the command.
    pub label: Option<&'static str>,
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

pub const AGENTS: &[&Agent] = &[&CLAUDE, &CODEX, &OPENCODE, &GEMINI];

pub const CLAUDE: Agent = Agent {
    name: "claude",
    title: "Claude Code",
    folder_variable: "CLAUDE_CONFIG_DIR",
    folder: ".claude",
    subfolder: "",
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
        on("Interrupt"),
        on("SubagentStart"),
        on("SubagentStop"),
        Hook { timeout: Some(DAY_AND_A_MINUTE), ..on("Elicitation") },
        on("ElicitationResult"),
        on("PreCompact"),
        on("SessionEnd"),
    ],
    plugin: None,
    label: None,
    next_step: "Claude Code starts in auto mode, which seldom asks. For a first prompt, run\n  \
        claude --permission-mode manual\nand ask it to create a file.",
};

/// The most that Codex allows these hooks, whose default of 1 s is too little on a busy machine.
const BRIEFLY: Option<u32> = Some(3);

/// Any change to an entry makes Codex ask its user for trust again.
const CODEX: Agent = Agent {
    name: "codex",
    title: "Codex",
    folder_variable: "CODEX_HOME",
    folder: ".codex",
    subfolder: "",
    file: "hooks.json",
    hooks: &[
        on("SessionStart"),
        on("UserPromptSubmit"),
        on("PreToolUse"),
        Hook { timeout: Some(DAY_AND_A_MINUTE), ..on("PermissionRequest") },
        on("PostToolUse"),
        on("Stop"),
        Hook { timeout: BRIEFLY, ..on("Interrupt") },
        on("SubagentStart"),
        on("SubagentStop"),
        Hook { timeout: BRIEFLY, ..on("SessionEnd") },
    ],
    plugin: None,
    label: None,
    next_step: "Codex runs no hook until you trust it. Start `codex`, and at \"Hooks need review\" review and trust \
        Beckon's.\nUntil then `codex exec` skips them without a word.",
};

const OPENCODE: Agent = Agent {
    name: "opencode",
    title: "OpenCode",
    folder_variable: "XDG_CONFIG_HOME",
    folder: ".config",
    subfolder: "opencode",
    file: "plugins/beckon.js",
    hooks: &[],
    plugin: Some(include_str!("opencode.js")),
    label: None,
    next_step: "OpenCode loads it at its next start.",
};

const GEMINI: Agent = Agent {
    name: "gemini",
    title: "Gemini CLI",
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
};
