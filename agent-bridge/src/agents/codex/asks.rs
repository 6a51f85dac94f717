//! Codex's requests as a person sees them, and a choice as its reply: by hook, and by control socket.
//! Whatever a card's form does not show of a request goes in `extra`.

use crate::agents::{Fields, denial, questions_in, string};
use crate::event::{Asked, Call, Dialog};
use crate::text::head;
use beckon_protocol::request::{Ask, Choice, Input, Question, Rule};
use serde_json::{Value, json};
use std::path::Path;

const COMMAND: &str = "item/commandExecution/requestApproval";
const FILE_CHANGE: &str = "item/fileChange/requestApproval";
const PERMISSIONS: &str = "item/permissions/requestApproval";
const QUESTIONS: &str = "item/tool/requestUserInput";
const ELICITATION: &str = "mcpServer/elicitation/request";

/// Fields that route a request or repeat it, and say nothing of what would be done.
const BOOKKEEPING: [&str; 9] = [
    "threadId",
    "turnId",
    "itemId",
    "approvalId",
    "startedAtMs",
    "commandActions",
    "availableDecisions",
    "proposedExecpolicyAmendment",
    "proposedNetworkPolicyAmendments",
];
/// The model may name any program as its shell, so only one from here goes without saying.
const SHELL_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];

pub fn of_hook(payload: &Value) -> Ask {
    let (tool, whole) = (string(payload, "tool_name").unwrap_or_default(), &payload["tool_input"]);
    let mut fields = Fields::of(whole);
    let (input, extra) = match (tool.as_str(), fields.text("command")) {
        ("Bash", Some(command)) => (Input::Command { command, description: fields.text("description") }, fields.rest()),
        ("apply_patch", Some(patch)) => (Input::Patch { patch }, fields.rest()),
        _ => (Input::Arguments { json: format!("{whole:#}") }, None),
    };
    Ask::Permission { tool, input, extra, rules: Vec::new() }
}

pub fn hook_reply(_: &Value, choice: &Choice) -> Option<Value> {
    let decision = match choice {
        Choice::Allow { rule: None } => json!({"behavior": "allow"}),
        Choice::Deny { reason, .. } => {
            json!({"behavior": "deny", "message": denial(reason)})
        }
        _ => return None,
    };
    Some(json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}))
}

/// What pairs a request from the control socket with the news of its end.
pub fn call_id(request: &Value) -> String {
    let own = ["approvalId", "itemId"].iter().find_map(|field| string(&request["params"], field));
    own.unwrap_or_else(|| format!("request {}", request["id"]))
}

/// A request from the control socket, if it is one for a person. `changes` are those of its item, and
/// `cwd` is the run's.
pub fn of_request(request: &Value, changes: Option<&Value>, cwd: &Path) -> Option<Asked> {
    let (method, params) = (request["method"].as_str()?, &request["params"]);
    let mut fields = Fields::of(params);
    fields.skip(|name, value| {
        let is_usual = matches!((name, value.as_str()), ("kind", Some("command")) | ("environmentId", Some("local")));
        is_usual || value.is_null() || BOOKKEEPING.contains(&name) || name == "cwd" && value.as_str() == cwd.to_str()
    });
    let permission = |tool: &str, input, extra, rules| Ask::Permission { tool: tool.to_owned(), input, extra, rules };
    let arguments = |value: &Value| Input::Arguments { json: format!("{value:#}") };
    let notice = |text: &str| Ask::Notice { text: text.to_owned() };
    let (ask, detail) = match method {
        COMMAND => match fields.text("command").map(script) {
            Some(command) => {
                let detail = head(&command).to_owned();
                let input = Input::Command { command, description: fields.text("reason") };
                let rules = amendment(params).map(|(rule, _)| rule).into_iter().collect();
                (permission("Bash", input, fields.rest(), rules), Some(detail))
            }
            None => (permission("Network access", arguments(params), None, Vec::new()), string(params, "reason")),
        },
        FILE_CHANGE => match changes.and_then(|changes| Some((patch(changes)?, string(&changes[0], "path")))) {
            Some((patch, path)) => (permission("apply_patch", Input::Patch { patch }, fields.rest(), Vec::new()), path),
            None => (notice("Codex asks to change files."), None),
        },
        ELICITATION if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => {
            let (server, meta) = (params["serverName"].as_str()?, &params["_meta"]);
            match (meta["tool_name"].as_str(), meta.get("tool_params")) {
                (Some(tool), Some(input)) => {
                    (permission(&format!("mcp__{server}__{tool}"), arguments(input), None, Vec::new()), None)
                }
                _ => (notice(params["message"].as_str()?), None),
            }
        }
        ELICITATION => (notice(params["message"].as_str().unwrap_or("An MCP server has a question.")), None),
        QUESTIONS => match questions(params) {
            Some(questions) => (Ask::Questions { questions }, None),
            None => (notice("Codex has a question."), None),
        },
        PERMISSIONS => (notice(&format!("Codex asks for more permissions: {}", params["permissions"])), None),
        _ => return None,
    };
    let tool = if let Ask::Permission { tool, .. } = &ask { tool.clone() } else { "Codex".to_owned() };
    Some(Asked::new(Call { id: Some(call_id(request)), tool, detail, ..Call::default() }, ask, Dialog::Shown))
}

/// The result that gives `choice` to a request from the control socket.
pub fn result(request: &Value, choice: &Choice) -> Option<Value> {
    let params = &request["params"];
    let word = match choice {
        Choice::Allow { rule: None } => Some("accept"),
        Choice::Deny { end_turn, .. } => Some(if *end_turn { "cancel" } else { "decline" }),
        _ => None,
    };
    Some(match (request["method"].as_str()?, choice) {
        (COMMAND, Choice::Allow { rule: Some(0) }) => json!({"decision": amendment(params)?.1}),
        (COMMAND | FILE_CHANGE, _) => json!({"decision": word?}),
        (ELICITATION, _) => json!({"action": word?, "content": null}),
        (QUESTIONS, Choice::Reply { answers }) => {
            let ids = params["questions"].as_array()?.iter().map(|question| string(question, "id"));
            let pairs = ids.zip(answers).map(|(id, picked)| Some((id?, json!({"answers": picked}))));
            json!({"answers": pairs.collect::<Option<Value>>()?})
        }
        (QUESTIONS, Choice::Deny { .. }) => json!({"answers": {}}),
        _ => return None,
    })
}

/// The script of `SHELL -c SCRIPT`, or else the whole command.
fn script(command: String) -> String {
    let is_shell = |path: &Path| {
        SHELL_FOLDERS.iter().any(|folder| ["bash", "zsh", "sh"].iter().any(|name| path == Path::new(folder).join(name)))
    };
    match shlex::split(&command).as_deref() {
        Some([shell, flag, script]) if is_shell(Path::new(shell)) && (flag == "-c" || flag == "-lc") => script.clone(),
        _ => command,
    }
}

/// The rule that Codex's own dialog offers, and the decision that saves it.
fn amendment(params: &Value) -> Option<(Rule, &Value)> {
    params["availableDecisions"].as_array()?.iter().find_map(|decision| {
        let words = decision["acceptWithExecpolicyAmendment"]["execpolicy_amendment"].as_array()?;
        let prefix = shlex::try_join(words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok()?;
        let text = format!("Always allow commands that start with {prefix}");
        Some((Rule { text, saved_in: "~/.codex/rules/default.rules".into(), changes_mode: false }, decision))
    })
}

/// An item's changes in the form of Codex's patches. An added or deleted file's `diff` is its content.
fn patch(changes: &Value) -> Option<String> {
    let file = |change: &Value| {
        let (path, diff) = (change["path"].as_str()?, change["diff"].as_str()?);
        let marked = |mark| diff.split_terminator('\n').map(|line| format!("{mark}{line}\n")).collect::<String>();
        Some(match (change["kind"]["type"].as_str()?, change["kind"]["move_path"].as_str()) {
            ("add", _) => format!("*** Add File: {path}\n{}", marked('+')),
            ("delete", _) => format!("*** Delete File: {path}\n{}", marked('-')),
            ("update", Some(to)) => format!("*** Update File: {path}\n*** Move to: {to}\n{}", marked_as_is(diff)),
            ("update", None) => format!("*** Update File: {path}\n{}", marked_as_is(diff)),
            _ => return None,
        })
    };
    changes.as_array().filter(|changes| !changes.is_empty())?.iter().map(file).collect()
}

fn marked_as_is(diff: &str) -> String {
    format!("{}\n", diff.trim_end_matches('\n'))
}

/// A secret is left to the terminal, since a device's answer is kept in the audit record. So is a question
/// with no id to answer it by.
fn questions(params: &Value) -> Option<Vec<Question>> {
    questions_in(params, |given, question| {
        let free_text = given["isOther"] == true || question.options.is_empty();
        (given["isSecret"] != true && given["id"].is_string()).then_some(Question { free_text, ..question })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(method: &str, params: Value) -> Asked {
        of_request(&json!({"id": 1, "method": method, "params": params}), None, Path::new("/project")).unwrap()
    }

    #[test]
    fn only_a_system_shell_is_left_out_of_a_command() {
        assert_eq!(script(r#"/bin/bash -lc "echo 'a b'""#.into()), "echo 'a b'");
        for whole in ["./bash -lc ls", "/bin/../tmp/bash -c ls", "/bin/bash -lc ls more", "/usr/bin/python3 -c 1"] {
            assert_eq!(script(whole.into()), whole);
        }
    }

    #[test]
    fn a_field_that_is_new_to_the_adapter_is_shown() {
        let asked = shown(COMMAND, json!({"command": "ls", "kind": "writeStdin", "asRoot": true, "threadId": "t"}));
        let Ask::Permission { extra, .. } = asked.ask else { panic!("{asked:?}") };
        assert_eq!(
            serde_json::from_str::<Value>(&extra.unwrap()).unwrap(),
            json!({"kind": "writeStdin", "asRoot": true})
        );
    }

    #[test]
    fn what_cannot_be_shown_whole_or_is_secret_takes_no_answer() {
        assert_eq!(shown(FILE_CHANGE, json!({"itemId": "unseen"})).wait, 0);
        assert_eq!(
            shown(QUESTIONS, json!({"questions": [{"id": "a", "question": "Password?", "isSecret": true}]})).wait,
            0
        );
        assert_eq!(shown(QUESTIONS, json!({"questions": [{"question": "Which colour?"}]})).wait, 0);
        assert_eq!(shown(ELICITATION, json!({"message": "Which account?"})).wait, 0);
    }
}
