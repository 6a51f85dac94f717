//! Telling Claude Code's process, and whether it is past its first dialogs.

use crate::agents::programs::{Launch, Program};

/// The flag of the process that holds the terminal of a background session.
const SESSION_HOST: &str = "--bg-pty-host";

pub const PROGRAM: Program = Program {
    package: "@anthropic-ai/claude-code/cli",
    chores: &[
        "mcp",
        "plugin",
        "doctor",
        "update",
        "install",
        "auth",
        "setup-token",
        "--ripgrep",
        "daemon",
        "agents",
        "attach",
        "remote-control",
        "rc",
        SESSION_HOST,
    ],
    has_yet_to_start: has_no_session,
    pid_variable: Some("CLAUDE_PID"),
    session_host: Some(SESSION_HOST),
    with_hooks: super::launch::with_hooks,
    prompt: super::prompt::find,
    with_prompt: |prompt| vec!["--".into(), prompt],
    with_session: |session| vec!["--resume".into(), session],
    ..Program::PLAIN
};

/// It writes its status file once it is past its dialogs.
fn has_no_session(launch: &Launch) -> bool {
    let Some(folder) = launch.folder("CLAUDE_CONFIG_DIR", ".claude") else {
        return false;
    };
    launch.reported.is_none()
        && !launch
            .pids
            .iter()
            .any(|pid| folder.join(format!("sessions/{pid}.json")).exists())
}
