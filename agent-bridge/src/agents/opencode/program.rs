//! Telling OpenCode's process.

use crate::agents::programs::Program;

pub const PROGRAM: Program = Program {
    package: "opencode-ai/bin/opencode",
    chores: &[
        "mcp", "auth", "upgrade", "models", "stats", "export", "attach", "x",
    ],
    is_silent_until_prompted: true,
    pid_variable: Some("OPENCODE_PID"),
    prompt: super::prompt::find,
    with_prompt: |prompt| vec!["--prompt".into(), prompt],
    with_session: |session| vec!["--session".into(), session],
    ..Program::PLAIN
};
