//! Codex's requests as a person sees them, and a choice as its reply: by hook, and by control socket.
//! Whatever a card's form does not show of a request goes in `extra`.

use crate::agents::{Fields, denial, questions_in, string};
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::{Ask, Choice, Ignored, Input, Offer, Question, Rule};
use beckon_redact::text::head;
use beckon_tracker::event::{Asked, Call, Dialog, Form};
use serde_json::{Value, json};
use std::path::Path;

const COMMAND: &str = "item/commandExecution/requestApproval";
const FILE_CHANGE: &str = "item/fileChange/requestApproval";
const PERMISSIONS: &str = "item/permissions/requestApproval";
const QUESTIONS: &str = "item/tool/requestUserInput";
const ELICITATION: &str = "mcpServer/elicitation/request";
/// No method of Codex's: a question that the model asks in passing comes as a message, and is answered by one.
const ASIDE: &str = "request_user_input_async";
const REPLY_TAG: &str = "send_user_message_question_reply";

/// The requests that a client program answers by itself. Any other is taken to wait for a person.
const NEEDS_NOBODY: [&str; 4] = [
    "item/tool/call",
    "account/chatgptAuthTokens/refresh",
    "attestation/generate",
    "currentTime/read",
];
/// The fields in which a request has words for a person.
const WORDS: [&str; 7] = [
    "title",
    "message",
    "question",
    "prompt",
    "description",
    "reason",
    "url",
];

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
    let tool = string(payload, "tool_name").unwrap_or_default();
    let whole = &payload["tool_input"];
    let mut fields = Fields::of(whole);
    let (input, extra) = match (tool.as_str(), fields.text("command")) {
        ("Bash", Some(command)) => (
            Input::Command {
                command,
                description: fields.text("description"),
            },
            fields.rest(),
        ),
        ("apply_patch", Some(patch)) => (Input::Patch { patch }, fields.rest()),
        _ => (
            Input::Arguments {
                json: format!("{whole:#}"),
            },
            None,
        ),
    };
    Ask::Permission {
        tool,
        input,
        extra,
        rules: Vec::new(),
    }
}

/// The input of a call of the question tool.
pub fn of_question_call(input: &Value) -> Ask {
    match questions(input) {
        Some(questions) => Ask::questions(questions),
        None => Ask::Notice {
            text: question_notice(input),
        },
    }
}

pub fn hook_reply(_: &Value, choice: &Choice) -> Option<Value> {
    let decision = match choice {
        Choice::Allow { rule: None } => json!({"behavior": "allow"}),
        Choice::Deny { reason, .. } => {
            json!({"behavior": "deny", "message": denial(reason)})
        }
        _ => return None,
    };
    Some(
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}),
    )
}

/// What pairs a request from the control socket with the news of its end.
pub fn call_id(request: &Value) -> String {
    let own = ["approvalId", "itemId"]
        .iter()
        .find_map(|field| string(&request["params"], field));
    own.unwrap_or_else(|| format!("request {}", request["id"]))
}

/// The thread that a request or a notification is about. The older requests call it a conversation.
pub fn thread_of(message: &Value) -> Option<&str> {
    ["threadId", "conversationId"]
        .iter()
        .find_map(|field| message["params"][field].as_str())
}

/// What a thread's status says that it waits for. Every flag is a wait, and so is a status never seen before.
pub fn wait_in(status: &Value) -> Option<String> {
    let signs: Vec<_> = match status["type"].as_str()? {
        "idle" | "notLoaded" | "systemError" => return None,
        "active" => status["activeFlags"]
            .as_array()?
            .iter()
            .map(|flag| flag.as_str().unwrap_or("unknown"))
            .collect(),
        other => vec![other],
    };
    Some(match signs[..] {
        [] => return None,
        ["waitingOnApproval"] => "Codex is waiting for an approval.".to_owned(),
        ["waitingOnUserInput"] => "Codex is waiting for your input.".to_owned(),
        _ => format!("Codex is waiting: {}", signs.join(", ")),
    })
}

/// A request from the control socket, if it is one for a person. `changes` are those of its item, and
/// `cwd` is the run's.
pub fn of_request(request: &Value, changes: Option<&Value>, cwd: &Path) -> Option<Asked> {
    let method = request["method"].as_str()?;
    let params = &request["params"];
    let mut fields = Fields::of(params);
    fields.skip(|name, value| {
        let is_usual = matches!(
            (name, value.as_str()),
            ("kind", Some("command")) | ("environmentId", Some("local"))
        );
        is_usual
            || value.is_null()
            || BOOKKEEPING.contains(&name)
            || name == "cwd" && value.as_str() == cwd.to_str()
    });
    let permission = |tool: &str, input, extra, rules| Ask::Permission {
        tool: tool.to_owned(),
        input,
        extra,
        rules,
    };
    let arguments = |value: &Value| Input::Arguments {
        json: format!("{value:#}"),
    };
    let notice = |text: &str| Ask::Notice {
        text: text.to_owned(),
    };
    let (ask, detail) = match method {
        COMMAND => match fields.text("command").map(script) {
            Some(command) => {
                let detail = head(&command).to_owned();
                let input = Input::Command {
                    command,
                    description: fields.text("reason"),
                };
                let rules = amendment(params)
                    .map(|(rule, _)| rule)
                    .into_iter()
                    .collect();
                (
                    permission("Bash", input, fields.rest(), rules),
                    Some(detail),
                )
            }
            None => (
                permission("Network access", arguments(params), None, Vec::new()),
                string(params, "reason"),
            ),
        },
        FILE_CHANGE => {
            match changes.and_then(|changes| Some((patch(changes)?, string(&changes[0], "path")))) {
                Some((patch, path)) => (
                    permission(
                        "apply_patch",
                        Input::Patch { patch },
                        fields.rest(),
                        Vec::new(),
                    ),
                    path,
                ),
                None => (notice("Codex asks to change files."), None),
            }
        }
        ELICITATION if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => {
            let meta = &params["_meta"];
            match (
                params["serverName"].as_str(),
                meta["tool_name"].as_str(),
                meta.get("tool_params"),
            ) {
                (Some(server), Some(tool), Some(input)) => (
                    permission(
                        &format!("mcp__{server}__{tool}"),
                        arguments(input),
                        None,
                        Vec::new(),
                    ),
                    None,
                ),
                _ => (notice(&words(method, params)), None),
            }
        }
        ELICITATION if is_form(params) => {
            let server = params["serverName"].as_str().unwrap_or("An MCP server");
            let call = Call {
                id: Some(call_id(request)),
                tool: server.to_owned(),
                ..Call::default()
            };
            let message = format!("{server} asks: {}", words(method, params));
            let form = Asked::form(
                RequestId::random(),
                call,
                &message,
                &params["requestedSchema"],
                Dialog::Shown,
            );
            return Some(form.ignoring(&[Ignored::ReasonAtEndTurn]));
        }
        QUESTIONS => (of_question_call(params), None),
        PERMISSIONS => {
            let reason = params["reason"].as_str().unwrap_or_default();
            (
                notice(&format!(
                    "Codex asks for more permissions: {}\n{reason}",
                    params["permissions"]
                )),
                None,
            )
        }
        _ if NEEDS_NOBODY.contains(&method) => return None,
        _ => (notice(&words(method, params)), None),
    };
    let tool = if let Ask::Permission { tool, .. } = &ask {
        tool.clone()
    } else {
        "Codex".to_owned()
    };
    let call = Call {
        id: Some(call_id(request)),
        tool,
        detail,
        ..Call::default()
    };
    Some(
        Asked::new(RequestId::random(), call, ask, Dialog::Shown)
            .ignoring(&[Ignored::ReasonAtEndTurn]),
    )
}

/// Codex puts some approvals of its own as forms, which show more than their fields.
fn is_form(params: &Value) -> bool {
    params["mode"] == "form" && params["_meta"]["codex_approval_kind"].is_null()
}

/// What any request says to a person, or else all that it holds.
fn words(method: &str, params: &Value) -> String {
    let said: Vec<_> = WORDS
        .iter()
        .filter_map(|field| params[field].as_str())
        .collect();
    if !said.is_empty() {
        return head(&said.join("\n")).to_owned();
    }
    let mut fields = Fields::of(params);
    fields.skip(|name, value| value.is_null() || BOOKKEEPING.contains(&name));
    format!(
        "Codex is waiting: {method}\n{}",
        head(&fields.rest().unwrap_or_default())
    )
}

/// The questions of an agent's message, if it has any. Codex stops offering them when the turn ends, yet takes
/// an answer at any time, so their request outlasts the turn.
pub fn of_message(item: &Value) -> Option<Asked> {
    let question = |given: &Value| {
        let labels = given["options"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let options = labels
            .map(|label| Offer {
                label: label.to_owned(),
                description: None,
            })
            .collect();
        Some(Question {
            text: string(given, "title")?,
            header: None,
            options,
            multiple: false,
            free_text: true,
        })
    };
    let given = item["questions"]
        .as_array()
        .filter(|given| !given.is_empty())?;
    let ask = Ask::Questions {
        diff: None,
        questions: given.iter().map(question).collect::<Option<_>>()?,
    };
    // The call itself ends at once, and its end must not settle the request.
    let id = format!("{ASIDE} {}", item["id"].as_str()?);
    let call = Call {
        id: Some(id),
        tool: "Codex".to_owned(),
        ..Call::default()
    };
    Some(
        Asked::new(RequestId::random(), call, ask, Dialog::Absent)
            .ignoring(&[Ignored::ReasonAtEndTurn]),
    )
}

/// The message that answers those questions, in the form by which Codex's terminal knows to close them.
pub fn reply_to_message(item: &Value, answers: &[Vec<String>]) -> String {
    let mut replies = Vec::new();
    for (index, picked) in answers.iter().enumerate() {
        replies.push(json!({
            "answer": picked.join(", "),
            "question": item["questions"][index]["title"],
            "questionItemId": json!([ASIDE, item["id"], index]).to_string(),
        }));
    }
    format!("<{REPLY_TAG}>\n{}\n</{REPLY_TAG}>", Value::Array(replies))
}

/// A prompt as a person gave it: of such a message, only the answers.
pub fn as_typed(prompt: String) -> String {
    let inner = prompt
        .strip_prefix(&format!("<{REPLY_TAG}>"))
        .and_then(|rest| rest.rsplit_once("</"));
    let Some(Ok(Value::Array(replies))) = inner.map(|(json, _)| serde_json::from_str(json)) else {
        return prompt;
    };
    replies
        .iter()
        .filter_map(|reply| reply["answer"].as_str())
        .collect::<Vec<_>>()
        .join("; ")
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
        (ELICITATION, Choice::Reply { answers }) => {
            json!({"action": "accept", "content": Form::read(&params["requestedSchema"])?.content(answers).ok()?})
        }
        (ELICITATION, _) => json!({"action": word?, "content": null}),
        (QUESTIONS, Choice::Reply { answers }) => {
            let ids = params["questions"]
                .as_array()?
                .iter()
                .map(|question| string(question, "id"));
            let pairs = ids
                .zip(answers)
                .map(|(id, picked)| Some((id?, json!({"answers": picked}))));
            json!({"answers": pairs.collect::<Option<Value>>()?})
        }
        (QUESTIONS, Choice::Deny { .. }) => json!({"answers": {}}),
        _ => return None,
    })
}

/// The script of `SHELL -c SCRIPT`, or else the whole command.
fn script(command: String) -> String {
    let is_shell = |path: &Path| {
        SHELL_FOLDERS.iter().any(|folder| {
            ["bash", "zsh", "sh"]
                .iter()
                .any(|name| path == Path::new(folder).join(name))
        })
    };
    match shlex::split(&command).as_deref() {
        Some([shell, flag, script])
            if is_shell(Path::new(shell)) && (flag == "-c" || flag == "-lc") =>
        {
            script.clone()
        }
        _ => command,
    }
}

/// The rule that Codex's own dialog offers, and the decision that saves it.
fn amendment(params: &Value) -> Option<(Rule, &Value)> {
    params["availableDecisions"]
        .as_array()?
        .iter()
        .find_map(|decision| {
            let words =
                decision["acceptWithExecpolicyAmendment"]["execpolicy_amendment"].as_array()?;
            let prefix = shlex::try_join(
                words
                    .iter()
                    .map(Value::as_str)
                    .collect::<Option<Vec<_>>>()?,
            )
            .ok()?;
            let text = format!("Always allow commands that start with {prefix}");
            Some((
                Rule {
                    text,
                    saved_in: "~/.codex/rules/default.rules".into(),
                    changes_mode: false,
                },
                decision,
            ))
        })
}

/// An item's changes in the form of Codex's patches. An added or deleted file's `diff` is its content.
fn patch(changes: &Value) -> Option<String> {
    let file = |change: &Value| {
        let path = change["path"].as_str()?;
        let diff = change["diff"].as_str()?;
        let marked = |mark| {
            diff.split_terminator('\n')
                .map(|line| format!("{mark}{line}\n"))
                .collect::<String>()
        };
        Some(
            match (
                change["kind"]["type"].as_str()?,
                change["kind"]["move_path"].as_str(),
            ) {
                ("add", _) => format!("*** Add File: {path}\n{}", marked('+')),
                ("delete", _) => format!("*** Delete File: {path}\n{}", marked('-')),
                ("update", Some(to)) => format!(
                    "*** Update File: {path}\n*** Move to: {to}\n{}",
                    marked_as_is(diff)
                ),
                ("update", None) => format!("*** Update File: {path}\n{}", marked_as_is(diff)),
                _ => return None,
            },
        )
    };
    changes
        .as_array()
        .filter(|changes| !changes.is_empty())?
        .iter()
        .map(file)
        .collect()
}

fn marked_as_is(diff: &str) -> String {
    format!("{}\n", diff.trim_end_matches('\n'))
}

/// A secret is left to the terminal, since a device's answer is kept in the audit record. So is a question
/// with no id to answer it by.
fn questions(params: &Value) -> Option<Vec<Question>> {
    questions_in(params, |given, question| {
        let free_text = given["isOther"] == true || question.options.is_empty();
        (given["isSecret"] != true && given["id"].is_string()).then_some(Question {
            free_text,
            ..question
        })
    })
}

fn question_notice(params: &Value) -> String {
    format!(
        "Codex has a question: {}",
        head(
            params["questions"][0]["question"]
                .as_str()
                .unwrap_or_default()
        )
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(method: &str, params: Value) -> Asked {
        of_request(
            &json!({"id": 1, "method": method, "params": params}),
            None,
            Path::new("/project"),
        )
        .unwrap()
    }

    #[test]
    fn only_a_system_shell_is_left_out_of_a_command() {
        assert_eq!(script(r#"/bin/bash -lc "echo 'a b'""#.into()), "echo 'a b'");
        for whole in [
            "./bash -lc ls",
            "/bin/../tmp/bash -c ls",
            "/bin/bash -lc ls more",
            "/usr/bin/python3 -c 1",
        ] {
            assert_eq!(script(whole.into()), whole);
        }
    }

    #[test]
    fn a_field_that_is_new_to_the_adapter_is_shown() {
        let asked = shown(
            COMMAND,
            json!({"command": "ls", "kind": "writeStdin", "asRoot": true, "threadId": "t"}),
        );
        let Ask::Permission { extra, .. } = asked.ask else {
            panic!("{asked:?}")
        };
        assert_eq!(
            serde_json::from_str::<Value>(&extra.unwrap()).unwrap(),
            json!({"kind": "writeStdin", "asRoot": true})
        );
    }

    #[test]
    fn a_request_of_a_type_never_seen_is_a_notice_in_its_own_words() {
        let text = |params| match shown("item/payment/confirm", params).ask {
            Ask::Notice { text } => text,
            other => panic!("{other:?}"),
        };
        assert_eq!(
            text(json!({"threadId": "t", "title": "Pay?", "url": "https://a.test"})),
            "Pay?\nhttps://a.test"
        );
        assert_eq!(
            text(json!({"threadId": "t", "euros": 5})),
            "Codex is waiting: item/payment/confirm\n{\n  \"euros\": 5\n}"
        );
        assert_eq!(
            of_request(
                &json!({"id": 1, "method": "item/tool/call"}),
                None,
                Path::new("/")
            ),
            None
        );
    }

    #[test]
    fn any_flag_and_any_new_status_is_a_wait() {
        let active = |flags: &[&str]| wait_in(&json!({"type": "active", "activeFlags": flags}));
        assert_eq!(
            [active(&[]), wait_in(&json!({"type": "idle"}))],
            [None, None]
        );
        assert_eq!(
            active(&["waitingOnPayment"]).unwrap(),
            "Codex is waiting: waitingOnPayment"
        );
        assert_eq!(
            wait_in(&json!({"type": "onHold"})).unwrap(),
            "Codex is waiting: onHold"
        );
    }

    #[test]
    fn the_reply_to_a_question_in_passing_shows_as_its_answers() {
        let item = json!({"id": "call", "questions": [{"title": "Which?"}, {"title": "When?"}]});
        assert_eq!(
            as_typed(reply_to_message(
                &item,
                &[vec!["Red".into()], vec!["Now".into()]]
            )),
            "Red; Now"
        );
        assert_eq!(as_typed("Go".into()), "Go");
    }

    #[test]
    fn what_cannot_be_shown_whole_or_is_secret_takes_no_answer() {
        assert_eq!(shown(FILE_CHANGE, json!({"itemId": "unseen"})).wait, 0);
        assert_eq!(
            shown(
                QUESTIONS,
                json!({"questions": [{"id": "a", "question": "Password?", "isSecret": true}]})
            )
            .wait,
            0
        );
        assert_eq!(
            shown(
                QUESTIONS,
                json!({"questions": [{"question": "Which colour?"}]})
            )
            .wait,
            0
        );
        assert_eq!(
            shown(ELICITATION, json!({"message": "Which account?"})).wait,
            0
        );
    }
}
