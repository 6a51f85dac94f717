//! Gemini CLI's tool calls and dialogs. A dialog does not name its call, so both get an id made of
//! what they have in common: the command, the file's name or the tool.

use crate::agents::{detail, fingerprint, questions_in, string};
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::{Ask, Input, Question};
use beckon_redact::sensitive::is_secret_file;
use beckon_tracker::event::{Asked, Call, Dialog, Event, Subagent};
use serde_json::{Value, json};
use std::path::Path;

pub const SHELL: &str = "run_shell_command";
pub const INVOKE_AGENT: &str = "invoke_agent";
/// Hooks do not tell subagents apart, so they all go by this id.
const SUBAGENTS: &str = "subagents";
/// The id of every dialog that says too little to name its call.
const OTHER: &str = "other";
/// Tools whose end is no sign that such a dialog was answered, as they run beside it without asking.
const UNASKED: [&str; 8] = [
    "glob",
    "grep_search",
    INVOKE_AGENT,
    "list_directory",
    "read_file",
    "read_many_files",
    "update_topic",
    "write_todos",
];

pub fn call(tool: &str, input: &Value) -> Call {
    Call {
        id: Some(id(tool, input)),
        tool: tool.to_owned(),
        fingerprint: fingerprint(tool, input),
        detail: detail(
            input,
            &[
                "command",
                "file_path",
                "dir_path",
                "pattern",
                "query",
                "prompt",
            ],
        ),
        timeout: None,
        timeout_restarts: false,
    }
}

pub fn id(tool: &str, input: &Value) -> String {
    let hashed = |kind, value: &Value| format!("{kind} {}", fingerprint(kind, value));
    match tool {
        SHELL => hashed("exec", &input["command"]),
        "write_file" | "replace" => {
            let name = Path::new(input["file_path"].as_str().unwrap_or_default())
                .file_name()
                .unwrap_or_default();
            hashed("edit", &name.to_string_lossy().into())
        }
        // An MCP tool's name has other signs than the server gave it.
        _ if tool.starts_with("mcp_") => tool.replace(|c: char| !c.is_ascii_alphanumeric(), ""),
        "ask_user" | "exit_plan_mode" => tool.to_owned(),
        _ if UNASKED.contains(&tool) => hashed(tool, input),
        _ => OTHER.to_owned(),
    }
}

/// A shell command's exit code is given only in the tool's own line of its result.
pub fn failed(response: &Value) -> bool {
    let has_code = |text: &str| {
        text.lines()
            .rev()
            .take(5)
            .any(|line| line.starts_with("Exit Code: "))
    };
    response["error"].is_object() || response["llmContent"].as_str().is_some_and(has_code)
}

pub fn subagents_ended() -> Event {
    Event::TaskEnded {
        id: SUBAGENTS.into(),
        evidence: "the agent went on".into(),
    }
}

/// A dialog, and the subagent that it is for. `pending` are the main agent's calls, from its transcript, and
/// `plan` reads the plan of a name.
pub fn asked(
    details: &Value,
    pending: &[Value],
    plan: &dyn Fn(&str) -> Option<String>,
) -> (Asked, Option<Subagent>) {
    let field = |name| details[name].as_str().unwrap_or_default();
    let about =
        |tool: &str, name: &str, value: &str| call(tool, &Value::from_iter([(name, value)]));
    let mut call = match field("type") {
        "exec" => about(SHELL, "command", field("command")),
        "edit" => Call {
            tool: "Edit".into(),
            ..about("replace", "file_path", field("filePath"))
        },
        "mcp" => call(
            &format!("mcp_{}_{}", field("serverName"), field("toolName")),
            &Value::Null,
        ),
        "sandbox_expansion" => match pending.iter().find(|call| call["name"] == SHELL) {
            Some(shell) => call(SHELL, &shell["args"]),
            None => call("sandbox_expansion", &Value::Null),
        },
        kind => call(kind, &Value::Null),
    };
    let name = |call: &Value| string(call, "name").unwrap_or_default();
    let own: Vec<_> = pending
        .iter()
        .filter(|other| Some(id(&name(other), &other["args"])) == call.id)
        .collect();
    let agents = pending
        .iter()
        .filter(|call| own.is_empty() && call["name"] == INVOKE_AGENT);
    let kind = agents
        .filter_map(|call| string(&call["args"], "agent_name"))
        .reduce(|one, other| one + " or " + &other);

    let args = own.first().map(|call| &call["args"]);
    let permission = |tool: &str, input| Ask::Permission {
        tool: tool.to_owned(),
        input,
        extra: None,
        rules: Vec::new(),
    };
    let markdown = args
        .and_then(|args| plan(args["plan_filename"].as_str()?))
        .filter(|text| !text.trim().is_empty());
    let ask = match (field("type"), args.and_then(questions), &own[..]) {
        ("exit_plan_mode", ..) if markdown.is_some() => Ask::Plan {
            markdown: markdown.unwrap_or_default(),
            extra: None,
            modes: Vec::new(),
        },
        ("exec", ..) => {
            let description = args.and_then(|args| string(args, "description"));
            let input = Input::Command {
                command: field("command").to_owned(),
                description,
            };
            let folder = args.and_then(|args| string(args, "dir_path"));
            let extra = folder.map(|folder| format!("{:#}", json!({"dir_path": folder})));
            Ask::Permission {
                tool: SHELL.to_owned(),
                input,
                extra,
                rules: Vec::new(),
            }
        }
        ("edit", ..) => permission(
            "Edit",
            Input::Patch {
                patch: diff_of(field("filePath"), field("fileDiff")),
            },
        ),
        ("ask_user", Some(questions), _) => Ask::questions(questions),
        (.., [only]) => {
            call.tool = name(only);
            permission(
                &call.tool,
                Input::Arguments {
                    json: format!("{:#}", only["args"]),
                },
            )
        }
        _ => {
            let said = ["title", "toolDisplayName", "prompt"]
                .into_iter()
                .filter_map(|name| string(details, name));
            let inputs = own.iter().map(|call| call["args"].to_string());
            Ask::Notice {
                text: said
                    .chain(inputs)
                    .reduce(|text, more| text + "\n" + &more)
                    .unwrap_or("A dialog is open.".into()),
            }
        }
    };
    (
        Asked {
            wait: 0,
            ..Asked::new(RequestId::random(), call, ask, Dialog::Shown)
        },
        kind.map(|kind| Subagent {
            id: SUBAGENTS.into(),
            kind,
        }),
    )
}

/// Gemini CLI's diff names the file without its folder, which may be all that says that it is secret.
fn diff_of(path: &str, diff: &str) -> String {
    let name = Path::new(path)
        .file_name()
        .filter(|_| is_secret_file(Path::new(path)));
    let Some(name) = name.and_then(|name| name.to_str()) else {
        return diff.to_owned();
    };
    diff.replacen(&format!("+++ {name}"), &format!("+++ {path}"), 1)
}

fn questions(args: &Value) -> Option<Vec<Question>> {
    questions_in(args, |given, question| {
        Some(Question {
            multiple: given["multiSelect"] == true,
            ..question
        })
    })
}
