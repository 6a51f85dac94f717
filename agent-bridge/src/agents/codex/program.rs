//! Codex's command line, and its history of prompts. It runs no hook before its first prompt, so only one that was
//! given a prompt, and has yet to put that in its history, is held up.

use crate::agents::programs::{Launch, Program};
use crate::sys::files;
use beckon_protocol::SECOND;
use serde::Deserialize;
use std::path::{Path, PathBuf};

pub const PROGRAM: Program = Program {
    package: "@openai/codex/bin/codex",
    chores: &[
        "app-server",
        "mcp",
        "mcp-server",
        "login",
        "logout",
        "sandbox",
        "completion",
        "apply",
        "--codex-run-as-",
    ],
    has_yet_to_start: holds_its_prompt,
    is_silent_until_prompted: true,
    session_variable: Some("CODEX_THREAD_ID"),
    working_folder,
    is_anothers_session,
    prompt: super::prompt::find,
    with_prompt: |prompt| vec!["--".into(), prompt],
    with_session: |session| vec!["resume".into(), session],
    ..Program::PLAIN
};

const TAKE_A_VALUE: &str = "-c --config -m --model -p --profile -s --sandbox -a --ask-for-approval -C --cd --add-dir \
    --enable --disable --local-provider --remote --remote-auth-token-env --env";
/// These take every word up to the next option.
const TAKE_MANY: [&str; 2] = ["-i", "--image"];
/// Commands that open no conversation at a terminal. Those that are no agent at all never get here.
const OTHER_COMMANDS: &str = "agents exec e review plugin remote-control update doctor debug queue archive delete \
    unarchive migrate-rollouts migrate-nfs-db exec-server features help";
/// Twice the longest argument that Linux allows.
const HISTORY_BYTES: u64 = 256 * 1024;

#[derive(Debug, Default, PartialEq)]
struct CommandLine<'a> {
    prompt: Option<&'a str>,
    folder: Option<&'a str>,
    /// Its session may work in a folder that the command line does not name.
    may_move: bool,
}

#[derive(Deserialize)]
struct Entry {
    session_id: String,
    /// In seconds.
    ts: u64,
    text: String,
}

impl<'a> CommandLine<'a> {
    fn read(arguments: &'a [String]) -> Self {
        let mut line = Self::default();
        let mut plain = Vec::new();
        let mut words = arguments.iter().map(String::as_str).peekable();
        while let Some(word) = words.next() {
            match word {
                "--" => plain.extend(words.by_ref()),
                "-C" | "--cd" => line.folder = words.next(),
                "--worktree" => line.may_move = true,
                _ if is_in(TAKE_A_VALUE, word) => {
                    words.next();
                }
                _ if TAKE_MANY.contains(&word) => {
                    while words.next_if(|word| !word.starts_with('-')).is_some() {}
                }
                _ if word.starts_with('-') => {
                    let joined = ["--cd=", "-C=", "-C"]
                        .iter()
                        .find_map(|option| word.strip_prefix(option));
                    line.folder = joined.or(line.folder);
                }
                _ => plain.push(word),
            }
        }
        line.prompt = match plain[..] {
            ["resume" | "fork", ref rest @ ..] => {
                line.may_move = true;
                let names_no_session = arguments.iter().any(|word| word == "--last");
                rest.get(usize::from(!names_no_session)).copied()
            }
            [only] if !is_in(OTHER_COMMANDS, only) && !only.trim().is_empty() => Some(only),
            _ => None,
        };
        line
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

impl Entry {
    fn says(&self, prompt: &str) -> bool {
        self.text.split_whitespace().eq(prompt.split_whitespace())
    }
}

/// Every Codex of the user's writes to the one history. This gives what came since the launch.
fn history(launch: &Launch) -> Vec<Entry> {
    let file = launch
        .folder("CODEX_HOME", ".codex")
        .map(|folder| folder.join("history.jsonl"));
    let tail = file
        .and_then(|file| files::tail(&file, HISTORY_BYTES))
        .unwrap_or_default();
    let entries = tail
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str::<Entry>(line).ok());
    entries
        .take_while(|entry| entry.ts >= launch.at.unwrap_or(0) / SECOND)
        .collect()
}

fn working_folder(arguments: &[String], cwd: &Path) -> PathBuf {
    let named = CommandLine::read(arguments)
        .folder
        .and_then(|folder| cwd.join(folder).canonicalize().ok());
    named.unwrap_or_else(|| cwd.to_owned())
}

fn holds_its_prompt(launch: &Launch) -> bool {
    let line = CommandLine::read(launch.arguments);
    let Some(prompt) = line
        .prompt
        .filter(|_| launch.at.is_some() && launch.reported.is_none())
    else {
        return false;
    };
    let is_its = |entry: &Entry| {
        entry.says(prompt) && (line.may_move || !(launch.is_elsewhere)(&entry.session_id))
    };
    !history(launch).iter().any(is_its)
}

/// Whether the session with this key is known to have begun with another prompt than the launch's.
fn is_anothers_session(launch: &Launch, key: &str) -> bool {
    let Some(prompt) = CommandLine::read(launch.arguments).prompt else {
        return false;
    };
    let first = history(launch)
        .into_iter()
        .rfind(|entry| key.ends_with(&entry.session_id));
    first.is_some_and(|entry| !entry.says(prompt))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prompt_and_the_folder_are_found_wherever_the_options_stand() {
        let cases = [
            ("Go", Some("Go"), None),
            ("Go --search", Some("Go"), None),
            ("--search Go -m small", Some("Go"), None),
            ("Go -C api", Some("Go"), Some("api")),
            ("--cd=api -- -Go", Some("-Go"), Some("api")),
            ("-Capi", None, Some("api")),
            ("-i a.png b.png --search Go", Some("Go"), None),
            ("-i a.png b.png", None, None),
            ("resume --last Go", Some("Go"), None),
            ("resume 01a2 Go", Some("Go"), None),
            ("resume 01a2", None, None),
            ("-m small", None, None),
            ("exec Go", None, None),
            ("agents", None, None),
        ];
        for (line, prompt, folder) in cases {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            let read = CommandLine::read(&words);
            assert_eq!((read.prompt, read.folder), (prompt, folder), "{line}");
        }
    }

    #[test]
    fn only_its_own_prompt_in_the_history_releases_it() {
        let home = tempfile::tempdir().unwrap();
        let launch = Launch {
            arguments: &["Second job".to_owned()],
            pids: &[],
            variable: &|_| Some(home.path().display().to_string()),
            at: Some(50 * SECOND),
            reported: None,
            prospect: &crate::agents::install::Prospect::Ready,
            cwd: home.path(),
            shows_dialog: false,
            is_elsewhere: &|session| session == "far",
        };
        let mut lines = String::new();
        let mut is_held_after = |session: &str, ts: u64, text: &str| {
            lines += &format!(
                "{}\n",
                serde_json::json!({"session_id": session, "ts": ts, "text": text})
            );
            std::fs::write(home.path().join("history.jsonl"), &lines).unwrap();
            holds_its_prompt(&launch)
        };
        assert!(is_held_after("old", 40, "Second job"));
        assert!(is_held_after("beside", 51, "First job"));
        assert!(is_held_after("far", 52, "Second job"));
        assert!(!is_held_after("own", 53, "Second job"));
        let keys = ["codex:beside", "codex:own", "codex:unwritten"];
        assert_eq!(
            keys.map(|key| is_anothers_session(&launch, key)),
            [true, false, false]
        );
    }
}
