//! Telling an agent's process by its command line, for agents that have reported nothing.

use super::install::Prospect;
use super::prompts::{Picture, Typed};
use super::{AGENTS, Agent, own_folder};
use crate::sys::home::Home;
use beckon_protocol::{Millis, SECOND};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// With no dialog in its way, an agent has taken up the prompt on its command line within this of its first hook.
pub const TAKES_ITS_PROMPT: Millis = 10 * SECOND;

/// The part of an agent's descriptor that is about its process.
pub struct Program {
    /// Part of its script's path, where that is not named after it.
    pub package: &'static str,
    /// First arguments with which it is no agent. One that ends on a `-` stands for all that start so.
    pub chores: &'static [&'static str],
    /// Whether, at a terminal, something may hold it up before its first turn.
    pub has_yet_to_start: fn(&Launch) -> bool,
    /// It runs no hook before its first prompt.
    pub is_silent_until_prompted: bool,
    /// The variable in which it gives its own process id to the commands that it runs.
    pub pid_variable: Option<&'static str>,
    /// The one in which it gives its session, which ends the key of its run.
    pub session_variable: Option<&'static str>,
    /// The flag of the process that holds the terminal of one of its background sessions.
    pub session_host: Option<&'static str>,
    /// Where it works, given its arguments and where it was started.
    pub working_folder: fn(&[String], &Path) -> PathBuf,
    /// For an agent whose hooks run in a server that all terminals share: whether the run with this key is known
    /// to be another terminal's.
    pub is_anothers_session: fn(&Launch, &str) -> bool,
    /// The command line with Beckon's hooks on it, if it starts this agent and the agent can take them so.
    pub with_hooks: fn(&[OsString], &Home) -> Option<CommandLine>,
    /// What its prompt holds, if its screen shows that and nothing that takes keys before it.
    pub prompt: fn(&Picture) -> Option<Typed>,
    /// Disarms what only its own prompt would obey in a message.
    pub as_text: fn(String) -> String,
    /// The arguments that start it at a terminal on this prompt, and those that resume this session.
    pub with_prompt: fn(String) -> Vec<String>,
    pub with_session: fn(String) -> Vec<String>,
}

impl Program {
    /// What holds where an agent's descriptor does not say otherwise.
    pub const PLAIN: Self = Self {
        package: "",
        chores: &[],
        has_yet_to_start: |_| false,
        is_silent_until_prompted: false,
        pid_variable: None,
        session_variable: None,
        session_host: None,
        working_folder: |_, cwd| cwd.to_owned(),
        is_anothers_session: |_, _| false,
        with_hooks: |_, _| None,
        prompt: |_| None,
        as_text: |message| message,
        with_prompt: |prompt| vec![prompt],
        with_session: |session| vec![session],
    };
}

/// What the wrapper starts.
pub struct CommandLine {
    pub words: Vec<OsString>,
    pub warning: Option<String>,
    /// A file that the words name, removed when this is dropped.
    pub file: Option<NamedTempFile>,
}

impl CommandLine {
    pub fn unchanged(words: &[OsString]) -> Self {
        Self {
            words: words.to_vec(),
            warning: None,
            file: None,
        }
    }

    pub fn with_hooks(words: &[OsString], home: &Home) -> Self {
        let changed = AGENTS
            .iter()
            .find_map(|agent| (agent.program.with_hooks)(words, home));
        changed.unwrap_or_else(|| Self::unchanged(words))
    }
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
    pub fn folder(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        own_folder(self.variable, variable, usual)
    }
}

const EVERY_PROGRAMS_CHORES: [&str; 4] = ["--version", "-v", "--help", "-h"];
const INTERPRETERS: [&str; 8] = ["node", "nodejs", "bun", "deno", "sh", "bash", "dash", "zsh"];

/// Programs that run the rest of their command line.
const LAUNCHERS: [&str; 13] = [
    "npx",
    "bunx",
    "pnpx",
    "pnpm",
    "yarn",
    "env",
    "nice",
    "nohup",
    "timeout",
    "time",
    "stdbuf",
    "caffeinate",
    "node",
];

/// The agent that a command would start with no shell around it, and which of its words names that agent.
pub fn agent_in(words: &[OsString]) -> Option<(&'static Agent, usize)> {
    let mut words = words.iter().enumerate();
    while let Some((index, word)) = words.next() {
        let text = word.to_string_lossy();
        let is_setting = text.starts_with('-')
            || text.contains('=')
            || text.starts_with(|c: char| c.is_ascii_digit());
        match &*text {
            "-p" | "--package" | "-u" if index > 0 => {
                words.next();
            }
            _ if index > 0 && is_setting || matches!(&*text, "dlx" | "exec") => {}
            _ if LAUNCHERS.contains(&stem(&text)) => {}
            _ => {
                return Some((
                    AGENTS
                        .iter()
                        .copied()
                        .find(|agent| is_named(agent, &text))?,
                    index,
                ));
            }
        }
    }
    None
}

/// By its program, its script, or its package as `npx` takes that.
fn is_named(agent: &Agent, word: &str) -> bool {
    let package = agent.program.package;
    let unversioned = word
        .rsplit_once('@')
        .filter(|(name, _)| !name.is_empty())
        .map_or(word, |(name, _)| name);
    let is_package = unversioned.matches('/').count() == usize::from(package.starts_with('@'))
        && package.starts_with(&format!("{unversioned}/"));
    stem(word) == agent.name || is_package || word.contains(package) && word.ends_with(".js")
}

/// The agent that a command line runs, and that agent's own arguments.
pub fn recognise(line: &[String]) -> Option<(&'static Agent, &[String])> {
    let mut at = 0;
    if INTERPRETERS.contains(&stem(line.first()?)) {
        at = 1 + line[1..].iter().position(|word| !word.starts_with('-'))?;
        // What follows `-c` or `-e` is code, which may only mention an agent.
        if line[1..at]
            .iter()
            .any(|flag| !flag.starts_with("--") && flag.ends_with(['c', 'e']))
        {
            return None;
        }
    }
    let is_in_package = |package: &str| at > 0 && !package.is_empty() && line[at].contains(package);
    let agent = *AGENTS
        .iter()
        .find(|agent| stem(&line[at]) == agent.name || is_in_package(agent.program.package))?;
    // A program that sets its title pads what is left of its command line with empty words.
    let arguments = &line[at + 1..=line.iter().rposition(|word| !word.is_empty())?];
    let is_chore = |first: &String| {
        agent
            .program
            .chores
            .iter()
            .chain(&EVERY_PROGRAMS_CHORES)
            .any(|chore| chore == first || chore.ends_with('-') && first.starts_with(chore))
    };
    (!arguments.first().is_some_and(is_chore)).then_some((agent, arguments))
}

fn stem(path: &str) -> &str {
    let name = path
        .rsplit('/')
        .next()
        .unwrap_or(path)
        .trim_start_matches('.');
    [".exe", ".js", ".mjs"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_are_told_from_what_only_mentions_them() {
        let cases = [
            ("claude -p fix", Some("claude")),
            (
                "/opt/node_modules/@anthropic-ai/claude-code/bin/claude.exe",
                Some("claude"),
            ),
            (
                "node /opt/node_modules/@anthropic-ai/claude-code/cli.js",
                Some("claude"),
            ),
            ("node /usr/bin/codex exec fix", Some("codex")),
            ("/bin/sh ./codex exec fix", Some("codex")),
            (
                "node --max-old-space-size=8192 /opt/@google/gemini-cli/bundle/index.js",
                Some("gemini"),
            ),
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
            assert_eq!(
                recognise(&words).map(|(found, _)| found.name),
                agent,
                "{line}"
            );
        }
    }
}
