//! Telling an agent's process by its command line, for agents that have reported nothing.

mod codex;
mod gemini;

pub use gemini::TAKES_ITS_PROMPT;

use crate::agents::install::Prospect;
use beckon_protocol::Millis;
use std::path::{Path, PathBuf};

/// The variables in which an agent gives its own process id to the commands that it runs.
pub const PARENT_PID_VARIABLES: [&str; 2] = ["CLAUDE_PID", "OPENCODE_PID"];
/// Those in which it gives its session, which ends the key of its run.
pub const PARENT_SESSION_VARIABLES: [&str; 1] = ["CODEX_THREAD_ID"];
/// The flag of the process that holds the terminal of one of Claude Code's background sessions.
pub const SESSION_HOST: &str = "--bg-pty-host";

struct Program {
    /// Its command, and its adapter's name.
    name: &'static str,
    /// Part of its script's path, where that is not named after it.
    package: &'static str,
    /// First arguments with which it is no agent.
    chores: &'static [&'static str],
    /// Whether, at a terminal, something may hold it up before its first turn.
    has_yet_to_start: fn(&Launch) -> bool,
    /// It runs no hook before its first prompt.
    is_silent_until_prompted: bool,
}

/// How an agent's process was started.
pub struct Launch<'a> {
    pub arguments: &'a [String],
    pub pids: &'a [u32],
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// When it was started, if that was seen. Else it may be older than its hooks.
    pub at: Option<Millis>,
    /// How long ago its first hook was heard.
    pub reported: Option<Millis>,
    pub prospect: &'a Prospect,
    pub cwd: &'a Path,
    /// Its wrapper has seen its screen end on a frame.
    pub shows_dialog: bool,
    /// Whether the session with this id has reported from another folder.
    pub is_elsewhere: &'a dyn Fn(&str) -> bool,
}

impl Launch<'_> {
    fn folder(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        let moved = (self.variable)(variable).map(PathBuf::from);
        moved.or_else(|| Some(Path::new(&(self.variable)("HOME")?).join(usual)))
    }
}

const PROGRAMS: [Program; 4] = [
    Program {
        name: "claude",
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
        has_yet_to_start: claude_has_no_session,
        is_silent_until_prompted: false,
    },
    Program {
        name: "codex",
        package: "@openai/codex/bin/codex",
        chores: &["app-server", "mcp", "mcp-server", "login", "logout", "sandbox", "completion", "apply"],
        has_yet_to_start: codex::holds_its_prompt,
        is_silent_until_prompted: true,
    },
    Program {
        name: "opencode",
        package: "opencode-ai/bin/opencode",
        chores: &["mcp", "auth", "upgrade", "models", "stats", "export", "attach", "x"],
        has_yet_to_start: |_| false,
        is_silent_until_prompted: true,
    },
    Program {
        name: "gemini",
        package: "@google/gemini-cli/",
        chores: &["mcp", "extensions"],
        has_yet_to_start: gemini::has_yet_to_start,
        is_silent_until_prompted: false,
    },
];
const EVERY_PROGRAMS_CHORES: [&str; 4] = ["--version", "-v", "--help", "-h"];
const INTERPRETERS: [&str; 8] = ["node", "nodejs", "bun", "deno", "sh", "bash", "dash", "zsh"];

/// The agent that a command line runs, and that agent's own arguments.
pub fn recognise(line: &[String]) -> Option<(&'static str, &[String])> {
    let mut at = 0;
    if INTERPRETERS.contains(&stem(line.first()?)) {
        at = 1 + line[1..].iter().position(|word| !word.starts_with('-'))?;
        // What follows `-c` or `-e` is code, which may only mention an agent.
        if line[1..at].iter().any(|flag| !flag.starts_with("--") && flag.ends_with(['c', 'e'])) {
            return None;
        }
    }
    let is_it = |program: &&Program| stem(&line[at]) == program.name || at > 0 && line[at].contains(program.package);
    let program = PROGRAMS.iter().find(is_it)?;
    // A program that sets its title pads what is left of its command line with empty words.
    let arguments = &line[at + 1..=line.iter().rposition(|word| !word.is_empty())?];
    let is_chore = |first: &String| program.chores.iter().chain(&EVERY_PROGRAMS_CHORES).any(|chore| chore == first);
    (!arguments.first().is_some_and(is_chore)).then_some((program.name, arguments))
}

pub fn has_yet_to_start(agent: &str, launch: &Launch) -> bool {
    PROGRAMS.iter().any(|program| program.name == agent && (program.has_yet_to_start)(launch))
}

pub fn is_silent_until_prompted(agent: &str) -> bool {
    PROGRAMS.iter().any(|program| program.name == agent && program.is_silent_until_prompted)
}

/// It writes its status file once it is past its dialogs.
fn claude_has_no_session(launch: &Launch) -> bool {
    let Some(folder) = launch.folder("CLAUDE_CONFIG_DIR", ".claude") else { return false };
    launch.reported.is_none() && !launch.pids.iter().any(|pid| folder.join(format!("sessions/{pid}.json")).exists())
}

/// Where an agent that was started in `cwd` works.
pub fn working_folder(agent: &str, arguments: &[String], cwd: &Path) -> PathBuf {
    if agent == "codex" { codex::working_folder(arguments, cwd) } else { cwd.to_owned() }
}

/// For an agent whose hooks run in a server that all terminals share: whether the run with this key is known
/// to be another terminal's.
pub fn is_anothers_session(agent: &str, launch: &Launch, key: &str) -> bool {
    agent == "codex" && codex::is_anothers_session(launch, key)
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path).trim_start_matches('.');
    [".exe", ".js", ".mjs"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_are_told_from_what_only_mentions_them() {
        let cases = [
            ("claude -p fix", Some("claude")),
            ("/opt/node_modules/@anthropic-ai/claude-code/bin/claude.exe", Some("claude")),
            ("node /opt/node_modules/@anthropic-ai/claude-code/cli.js", Some("claude")),
            ("node /usr/bin/codex exec fix", Some("codex")),
            ("/bin/sh ./codex exec fix", Some("codex")),
            ("node --max-old-space-size=8192 /opt/@google/gemini-cli/bundle/index.js", Some("gemini")),
            ("/opt/opencode-ai/bin/.opencode run fix", Some("opencode")),
            ("codex app-server", None),
            ("claude --version", None),
            ("claude daemon run --origin transient", None),
            ("bash -lc codex", None),
            ("tail -f claude", None),
            ("vim /opt/@google/gemini-cli/bundle/index.js", None),
            ("agent-bridge hook claude", None),
            ("/Applications/Claude.app/Contents/MacOS/Claude", None),
            ("node", None),
            ("", None),
        ];
        for (line, agent) in cases {
            let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
            assert_eq!(recognise(&words).map(|(name, _)| name), agent, "{line}");
        }
    }
}
