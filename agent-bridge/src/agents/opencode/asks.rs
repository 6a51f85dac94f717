//! OpenCode's permissions and questions as a person sees them, and a choice as calls to its API. A
//! permission names only patterns, so the card shows the input of the call that asks.

use super::stops::unknown_wait;
use crate::agents::{Fields, denial, questions_in};
use beckon_protocol::request::{Ask, Choice, Edit, Input, Question, Rule};
use serde_json::{Value, json};

pub fn ask(payload: &Value) -> Ask {
    match payload["type"].as_str().unwrap_or_default() {
        "permission.asked" => permission(payload),
        kind @ "question.asked" => match questions(payload) {
            Some(questions) => Ask::questions(questions),
            None => unknown_wait(kind, payload),
        },
        kind => unknown_wait(kind, payload),
    }
}

fn permission(payload: &Value) -> Ask {
    let permission = payload["permission"].as_str().unwrap_or_default();
    let (Some(tool), args @ Value::Object(_)) =
        (payload["call"]["tool"].as_str(), &payload["call"]["args"])
    else {
        let text = format!(
            "OpenCode asks for the permission {permission}: {}",
            list(&payload["patterns"])
        );
        return Ask::Notice { text };
    };
    let mut fields = Fields::of(args);
    let (input, rest) = match input(tool, &mut fields) {
        Some(input) => (input, fields.rest()),
        None => (
            Input::Arguments {
                json: format!("{args:#}"),
            },
            None,
        ),
    };
    // The call may need more than leave to run, such as to reach outside the project.
    let is_edit = permission == "edit" && matches!(tool, "write" | "apply_patch");
    let more = (permission != tool && !is_edit)
        .then(|| format!("{:#}", json!({permission: payload["patterns"]})));
    let extra = more
        .into_iter()
        .chain(rest)
        .reduce(|more, rest| more + "\n" + &rest);
    Ask::Permission {
        tool: tool.to_owned(),
        input,
        extra,
        rules: rule(payload).into_iter().collect(),
    }
}

fn input(tool: &str, fields: &mut Fields) -> Option<Input> {
    Some(match tool {
        "bash" => Input::Command {
            command: fields.text("command")?,
            description: fields.text("description"),
        },
        "edit" => {
            let all = fields.take("replaceAll", Value::as_bool).unwrap_or(false);
            let edit = Edit {
                old: fields.text("oldString")?,
                new: fields.text("newString")?,
                all,
            };
            let path = fields.text("filePath")?;
            // With nothing to look for, it replaces the whole file.
            if edit.old.is_empty() {
                Input::Write {
                    path,
                    content: edit.new,
                    overwrites: None,
                }
            } else {
                Input::Edit {
                    path,
                    edits: vec![edit],
                }
            }
        }
        "write" => Input::Write {
            path: fields.text("filePath")?,
            content: fields.text("content")?,
            overwrites: None,
        },
        "apply_patch" => Input::Patch {
            patch: fields.text("patchText")?,
        },
        "webfetch" => Input::Url {
            url: fields.text("url")?,
        },
        _ => return None,
    })
}

fn rule(payload: &Value) -> Option<Rule> {
    let patterns = Some(list(&payload["always"])).filter(|patterns| !patterns.is_empty())?;
    let text = format!(
        "Always allow {}: {patterns}",
        payload["permission"].as_str()?
    );
    Some(Rule {
        text,
        saved_in: "until OpenCode is restarted".into(),
        changes_mode: false,
    })
}

fn list(patterns: &Value) -> String {
    patterns
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(", ")
}

fn questions(payload: &Value) -> Option<Vec<Question>> {
    questions_in(payload, |given, question| {
        Some(Question {
            multiple: given["multiple"] == true,
            free_text: given["custom"] != false,
            ..question
        })
    })
}

/// What the plugin is to post, in order.
pub fn answer(payload: &Value, choice: &Choice) -> Option<Value> {
    let id = payload["id"].as_str()?;
    let is_question = payload["type"] == "question.asked";
    let reply = |body| json!({"url": format!("/permission/{id}/reply"), "body": body});
    let mut posts = vec![match choice {
        Choice::Reply { answers } => {
            json!({"url": format!("/question/{id}/reply"), "body": {"answers": answers}})
        }
        Choice::Deny { .. } if is_question => json!({"url": format!("/question/{id}/reject")}),
        Choice::Allow { rule: None } => reply(json!({"reply": "once"})),
        Choice::Allow { rule: Some(_) } => reply(json!({"reply": "always"})),
        Choice::Deny { end_turn: true, .. } => reply(json!({"reply": "reject"})),
        // With no message, a refusal would end the turn.
        Choice::Deny { reason, .. } => reply(json!({"reply": "reject", "message": denial(reason)})),
        Choice::Approve { .. } | Choice::Terminal => return None,
    }];
    match choice {
        Choice::Deny { end_turn: true, .. } => {
            posts.push(json!({"url": format!("/session/{}/abort", payload["session"].as_str()?)}));
        }
        // A dismissed question ends the turn, so the reason begins the next.
        Choice::Deny { reason, .. } if is_question && !reason.trim().is_empty() => {
            posts.insert(0, json!({"afterTurn": reason}))
        }
        _ => {}
    }
    Some(posts.into())
}
