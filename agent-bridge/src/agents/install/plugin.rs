//! A plugin: a whole file of Beckon's among an agent's own. Pure: no files, no environment.

use super::command::Launcher;
use super::json::Fault;
use crate::agents::Agent;
use crate::sys::files::decode;

const FIRST_WORDS: &str = "// Beckon's plugin";
/// What starts the line that holds the hook's shell command, as a JSON string.
const COMMAND: &str = "const COMMAND = ";

/// `source` with this machine's command in it, given the file that is `installed`.
pub fn text(
    source: &str,
    installed: Option<&str>,
    agent: &Agent,
    launcher: &Launcher,
) -> Result<String, Fault> {
    if installed.is_some_and(|text| !is_ours(text)) {
        return Err(Fault {
            line: 1,
            cause: "this is not Beckon's plugin, and needs another name".into(),
        });
    }
    let before = installed.and_then(command);
    let command = serde_json::Value::from(
        launcher.command(&format!("hook {} \"$@\"", agent.name), before.as_deref()),
    );
    let line = |line: &str| {
        if line.starts_with(COMMAND) {
            format!("{COMMAND}{command};\n")
        } else {
            format!("{line}\n")
        }
    };
    Ok(source.lines().map(line).collect())
}

/// The hook's shell command in a plugin of Beckon's.
pub fn command(text: &str) -> Option<String> {
    let literal = text
        .lines()
        .find_map(|line| line.strip_prefix(COMMAND))
        .filter(|_| is_ours(text))?;
    serde_json::from_str(literal.trim_end().trim_end_matches(';')).ok()
}

pub fn is_ours(text: &str) -> bool {
    decode(text.as_bytes()).starts_with(FIRST_WORDS)
}
