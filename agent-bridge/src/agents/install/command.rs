//! The shell command of a hook: how it is written, and how Beckon knows its own again.
//!
//! It uses only builtins and ends in `exec`, so it forks nothing, signals reach the bridge, and the
//! bridge's parent is the agent. Where there is no bridge, it exits 0 in silence.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

pub const PROGRAM: &str = "agent-bridge";
pub const WAKE: &str = " --wake";

/// Enough for every machine that shares one settings file; the oldest place makes room.
const MAX_PLACES: usize = 8;

/// A path as [`Launcher::new`] quotes it.
const PLACE: &str = r#"(?:"\$HOME"/)?(?:'[^']*'|\\')+"#;

/// How a hook finds the bridge on this machine.
pub struct Launcher {
    /// This binary, as a shell word.
    place: Option<String>,
    on_path: bool,
}

impl Launcher {
    pub fn new(binary: Option<&Path>, home: Option<&Path>, on_path: bool) -> Self {
        let quote = |path: &Path| Some(format!("'{}'", path.to_str()?.replace('\'', r"'\''")));
        let place =
            binary.and_then(
                |binary| match home.and_then(|home| binary.strip_prefix(home).ok()) {
                    Some(relative) => Some(format!("\"$HOME\"/{}", quote(relative)?)),
                    None => quote(binary),
                },
            );
        Self { place, on_path }
    }

    /// The command that runs `agent-bridge ARGUMENTS`, given the one that is `installed`.
    ///
    /// Other machines' places are kept, and this one's is added only if it is needed, so that
    /// machines which share the file agree after one install each.
    pub fn command(&self, arguments: &str, installed: Option<&str>) -> String {
        let mut places = installed.and_then(places).unwrap_or_default();
        if let Some(place) = self.place.as_deref()
            && (places.is_empty() || !self.on_path && !places.contains(&place))
        {
            places.insert(0, place);
            places.truncate(MAX_PLACES);
        }
        format!(
            "command -v {PROGRAM} >/dev/null && exec {PROGRAM} {arguments}; \
             for b in {}; do [ -x \"$b\" ] && exec \"$b\" {arguments}; done; exit 0",
            places.join(" ")
        )
    }
}

/// Whether `command` does nothing but run the bridge's hook for `agent`. A longer command that
/// the user built around it is theirs.
pub fn is_ours(command: &str, agent: &str) -> bool {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let program = format!(
            r#"(?:(?:"[^"]*"|'[^']*'|[^\s"';&|<>])*/)?{PROGRAM}|"[^"]*{PROGRAM}"|'[^']*{PROGRAM}'"#
        );
        let guard = format!(r"command -v {PROGRAM} >/dev/null(?: 2>&1)? (?:&&|\|\| exit 0;) ");
        let call = format!(
            r"^(?:{guard})?(?:exec )?(?:{program}) hook ([a-z]+)(?: --[a-z-]+)*(?: \|\| (?:true|exit 0))?(?:$|; for b in .*; done; exit 0$)"
        );
        Regex::new(&format!("(?s){call}")).expect("a fixed pattern")
    });
    command.contains(PROGRAM)
        && CALL
            .captures(command.trim())
            .is_some_and(|call| &call[1] == agent)
}

/// The programs that a command of Beckon's tries, in order. `None` where only a shell could tell.
pub fn programs(command: &str, home: &Path) -> Option<Vec<PathBuf>> {
    let call = shlex::split(command.split_once(" hook ")?.0)?.pop()?;
    let places = shlex::split(&places(command).unwrap_or_default().join(" "))?;
    let expand = |word: String| match ["$HOME/", "${HOME}/", "~/"]
        .iter()
        .find_map(|start| word.strip_prefix(start))
    {
        Some(relative) => Some(home.join(relative)),
        None if word == PROGRAM || word.starts_with('/') && !word.contains('$') => {
            Some(PathBuf::from(word))
        }
        None => None,
    };
    [call].into_iter().chain(places).map(expand).collect()
}

fn places(command: &str) -> Option<Vec<&str>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(PLACE).expect("a fixed pattern"));
    let (list, _) = command
        .split_once("; for b in ")?
        .1
        .rsplit_once("; do [ -x ")?;
    Some(WORD.find_iter(list).map(|place| place.as_str()).collect())
}
