//! The folder that a command is to run in. A hook's payload leaves it out, but the model's call has it, and
//! Codex writes that call to the transcript before it runs any hook for it.

use crate::sys::files;
use serde_json::Value;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// A call that is about to run is among a transcript's last lines.
const MAX_TAIL_BYTES: u64 = 256 * 1024;
const FIELD: &str = "workdir";
/// In place of a folder that only running the model's script would tell.
const COMPUTED: &str = "(computed by Codex's script)";

/// For the guards, where just one folder is possible.
pub fn to_judge_in(payload: &Value) -> Option<PathBuf> {
    let tail = |path: &Path| files::tail(path, MAX_TAIL_BYTES).unwrap_or_default();
    match &folders(payload, &tail)[..] {
        [only] if only != COMPUTED => Some(only.into()),
        _ => None,
    }
}

/// The payload with the folder in its tool's input, unless that is the session's. Where the same command waits to
/// run in several folders, all are listed.
pub fn added_to(payload: &Value, tail: &dyn Fn(&Path) -> String) -> Value {
    let folders = folders(payload, tail);
    let mut payload = payload.clone();
    match &folders[..] {
        [] => {}
        [only] if only == "." || payload["cwd"] == **only => {}
        [only] => payload["tool_input"][FIELD] = only.as_str().into(),
        _ => payload["tool_input"]["workdir is one of"] = folders.into(),
    }
    payload
}

/// Of the calls that have no output yet and could be the payload's.
fn folders(payload: &Value, tail: &dyn Fn(&Path) -> String) -> Vec<String> {
    let command = payload["tool_input"]["command"]
        .as_str()
        .filter(|_| payload["tool_name"] == "Bash");
    let (Some(command), Some(transcript)) = (command, payload["transcript_path"].as_str()) else {
        return Vec::new();
    };
    let mut ended = HashSet::new();
    let mut folders = Vec::new();
    for line in tail(Path::new(transcript))
        .lines()
        .rev()
        .filter(|line| line.contains("\"call_id\""))
    {
        let Ok(line) = serde_json::from_str::<Value>(line) else {
            continue;
        };
        let item = &line["payload"];
        let text = |field: &str| item[field].as_str().unwrap_or_default();
        let turn = &item["internal_chat_message_metadata_passthrough"]["turn_id"];
        if turn.is_string() && *turn != payload["turn_id"] {
            break;
        }
        match text("type") {
            "function_call_output" => {
                ended.insert(text("call_id").to_owned());
            }
            // A script that has yielded goes on after its first output.
            "custom_tool_call_output" if !item["output"].to_string().contains("Script running") => {
                ended.insert(text("call_id").to_owned());
            }
            _ if ended.contains(text("call_id")) => {}
            "function_call" => {
                let arguments: Value = serde_json::from_str(text("arguments")).unwrap_or_default();
                let folder = arguments[FIELD]
                    .as_str()
                    .filter(|folder| !folder.is_empty())
                    .unwrap_or(".")
                    .to_owned();
                if item["call_id"] == payload["tool_use_id"] {
                    return vec![folder];
                }
                let given = arguments["cmd"].as_str().or(arguments["command"].as_str());
                folders.extend(
                    given
                        .filter(|given| given.trim() == command.trim())
                        .map(|_| folder),
                );
            }
            "custom_tool_call" => folders.extend(in_script(text("input"), command)),
            _ => {}
        }
    }
    folders.sort();
    folders.dedup();
    folders
}

/// Of a script's calls of `tools.exec_command({cmd: …, workdir: …})`, those that may be this command's.
fn in_script(script: &str, command: &str) -> Vec<String> {
    let mut folders = Vec::new();
    for call in script.split("exec_command(").skip(1) {
        let given = after_field(call, "cmd").and_then(string_literal);
        if given.is_some_and(|given| given.trim() != command.trim()) {
            continue;
        }
        let has_own_fields = call.trim_start().starts_with('{');
        let folder = match after_field(call, FIELD) {
            Some(value) if has_own_fields => string_literal(value),
            _ if call.contains(FIELD) || !has_own_fields && script.contains(FIELD) => None,
            _ => Some(".".to_owned()),
        };
        folders.push(folder.unwrap_or_else(|| COMPUTED.to_owned()));
    }
    folders
}

/// The text after `name:` or `"name":`, where that is a field of an object.
fn after_field<'a>(call: &'a str, name: &str) -> Option<&'a str> {
    call.match_indices(name).find_map(|(at, _)| {
        let starts_field = call[..at]
            .trim_end_matches(['"', '\''])
            .trim_end()
            .ends_with(['{', ',']);
        let value = call[at + name.len()..]
            .trim_start_matches(['"', '\'', ' '])
            .strip_prefix(':')?;
        starts_field.then(|| value.trim_start())
    })
}

/// The JavaScript string that `text` starts with, if it is the whole value and has only the usual escapes.
fn string_literal(text: &str) -> Option<String> {
    let mut characters = text.chars();
    let quote = characters.next().filter(|c| "\"'`".contains(*c))?;
    let mut value = String::new();
    loop {
        match characters.next()? {
            c if c == quote => {
                return characters
                    .as_str()
                    .trim_start()
                    .starts_with([',', '}'])
                    .then_some(value);
            }
            '$' if quote == '`' && characters.as_str().starts_with('{') => return None,
            '\\' => value.push(match characters.next()? {
                'n' => '\n',
                't' => '\t',
                c if c.is_alphanumeric() => return None,
                c => c,
            }),
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn shown(items: &[Value]) -> Value {
        let lines: Vec<_> = items
            .iter()
            .map(|item| json!({"payload": item}).to_string())
            .collect();
        let payload = json!({"tool_name": "Bash", "tool_input": {"command": "make"}, "transcript_path": "t", "cwd": "/p"});
        added_to(&payload, &|_| lines.join("\n"))["tool_input"].take()
    }

    fn call(id: &str, command: &str, folder: &str) -> Value {
        json!({"type": "function_call", "call_id": id, "arguments": json!({"cmd": command, FIELD: folder}).to_string()})
    }

    #[test]
    fn a_command_gets_the_folder_of_its_own_call_and_of_no_other() {
        let ended = json!({"type": "function_call_output", "call_id": "a"});
        assert_eq!(
            shown(&[
                call("a", "make", "old"),
                ended,
                call("b", "make", "web"),
                call("c", "ls", "api")
            ])[FIELD],
            "web"
        );
        assert_eq!(
            shown(&[call("a", "make", "/p")]),
            json!({"command": "make"})
        );
        assert_eq!(
            shown(&[call("a", "make", "web"), call("b", "make", "api")])["workdir is one of"],
            json!(["api", "web"])
        );
    }

    #[test]
    fn a_scripts_folder_is_read_where_it_is_spelled_out() {
        let folder = |script: &str| {
            shown(&[json!({"type": "custom_tool_call", "call_id": "a", "input": script})])[FIELD]
                .take()
        };
        let two = r#"await tools.exec_command({cmd: 'ls', workdir: 'api'}); tools.exec_command({"workdir":"a \"b\"","cmd":"make"})"#;
        assert_eq!(folder(two), "a \"b\"");
        assert_eq!(folder("tools.exec_command({cmd: 'make'})"), Value::Null);
        for computed in [
            "{cmd, workdir}",
            "{cmd: 'make', workdir: `${top}/web`}",
            "{cmd: 'make', workdir: 'a' + b}",
        ] {
            assert_eq!(folder(&format!("tools.exec_command({computed})")), COMPUTED);
        }
    }
}
