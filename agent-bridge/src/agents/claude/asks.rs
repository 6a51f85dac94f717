//! A `PermissionRequest` as a person sees it, and a choice as the hook's reply. Whatever a card's form
//! does not show of the input goes in `extra`: nothing is approved unseen.

use crate::agents::{Fields, denial, questions_in, string};
use beckon_protocol::request::{Ask, Choice, Edit, Input, Mode, Question, Rule};
use serde_json::{Value, json};

const PLAN_MODES: [(&str, &str); 3] = [
    ("default", "Ask before each change"),
    ("acceptEdits", "Accept edits"),
    ("auto", "Auto mode"),
];

pub fn ask(payload: &Value) -> Ask {
    let tool = string(payload, "tool_name").unwrap_or_default();
    let whole = &payload["tool_input"];
    let mut fields = Fields::of(whole);
    match tool.as_str() {
        "AskUserQuestion" => match questions(whole) {
            Some(questions) => Ask::questions(questions),
            None => Ask::Notice {
                text: "Claude Code has a question.".into(),
            },
        },
        "ExitPlanMode" => match fields.text("plan") {
            Some(markdown) => {
                // The card follows that file, so its name says nothing more.
                fields.text("planFilePath");
                let modes = PLAN_MODES
                    .map(|(id, label)| Mode {
                        id: id.into(),
                        label: label.into(),
                    })
                    .into();
                Ask::Plan {
                    markdown,
                    extra: fields.rest(),
                    modes,
                }
            }
            None => Ask::Notice {
                text: "Claude Code has a plan for you to review.".into(),
            },
        },
        _ => {
            let (input, extra) = match input(&tool, &mut fields) {
                Some(input) => (input, fields.rest()),
                None => (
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
                rules: suggestions(payload).map(|(rule, _)| rule).collect(),
            }
        }
    }
}

fn edit(fields: &mut Fields) -> Option<Edit> {
    let all = fields.take("replace_all", Value::as_bool).unwrap_or(false);
    Some(Edit {
        old: fields.text("old_string")?,
        new: fields.text("new_string")?,
        all,
    })
}

fn input(tool: &str, fields: &mut Fields) -> Option<Input> {
    Some(match tool {
        "Bash" | "PowerShell" | "Monitor" => Input::Command {
            command: fields.text("command")?,
            description: fields.text("description"),
        },
        "Edit" => Input::Edit {
            path: fields.text("file_path")?,
            edits: vec![edit(fields)?],
        },
        "Write" => Input::Write {
            path: fields.text("file_path")?,
            content: fields.text("content")?,
            overwrites: None,
        },
        "WebFetch" => Input::Url {
            url: fields.text("url")?,
        },
        _ => return None,
    })
}

fn questions(input: &Value) -> Option<Vec<Question>> {
    questions_in(input, |given, question| {
        Some(Question {
            multiple: given["multiSelect"] == true,
            ..question
        })
    })
}

/// The agent's suggestions that can be put into words in full. No other is offered.
fn suggestions(payload: &Value) -> impl Iterator<Item = (Rule, &Value)> {
    let all = payload["permission_suggestions"]
        .as_array()
        .into_iter()
        .flatten();
    all.filter_map(|suggestion| Some((rule(suggestion)?, suggestion)))
}

fn rule(suggestion: &Value) -> Option<Rule> {
    let list = |field: &str, word: fn(&Value) -> Option<String>| {
        Some(
            suggestion[field]
                .as_array()?
                .iter()
                .map(word)
                .collect::<Option<Vec<_>>>()?
                .join(", "),
        )
    };
    let tool_rule = |rule: &Value| {
        let tool = string(rule, "toolName")?;
        Some(
            rule["ruleContent"]
                .as_str()
                .map_or(tool.clone(), |content| format!("{tool}({content})")),
        )
    };
    let kind = suggestion["type"].as_str()?;
    let text = match kind {
        "addRules" if suggestion["behavior"] == "allow" => {
            format!("Always allow {}", list("rules", tool_rule)?)
        }
        "addDirectories" => {
            format!(
                "Allow access to {}",
                list("directories", |path| path.as_str().map(str::to_owned))?
            )
        }
        "setMode" => format!("Switch to {} mode", suggestion["mode"].as_str()?),
        _ => return None,
    };
    let saved_in = match suggestion["destination"].as_str()? {
        "session" | "cliArg" => "this session only",
        "localSettings" => ".claude/settings.local.json",
        "projectSettings" => ".claude/settings.json",
        "userSettings" => "~/.claude/settings.json",
        _ => return None,
    };
    Some(Rule {
        text,
        saved_in: saved_in.to_owned(),
        changes_mode: kind == "setMode",
    })
}

pub fn answer(payload: &Value, choice: &Choice) -> Option<Value> {
    let input = &payload["tool_input"];
    let decision = match choice {
        Choice::Allow { rule: None } => json!({"behavior": "allow"}),
        Choice::Allow { rule: Some(index) } => {
            json!({"behavior": "allow", "updatedPermissions": [suggestions(payload).nth(*index as usize)?.1]})
        }
        Choice::Deny { reason, end_turn } => {
            json!({"behavior": "deny", "message": denial(reason), "interrupt": end_turn})
        }
        Choice::Reply { answers } => {
            let pairs = questions(input)?
                .into_iter()
                .zip(answers)
                .map(|(question, picked)| (question.text, joined(picked)));
            let mut input = input.clone();
            input["answers"] = Value::from_iter(pairs);
            json!({"behavior": "allow", "updatedInput": input})
        }
        // Without the input, the agent passes over the approval in silence.
        Choice::Approve { mode } => {
            let change = mode
                .iter()
                .map(|mode| json!({"type": "setMode", "mode": mode, "destination": "session"}));
            json!({"behavior": "allow", "updatedInput": input, "updatedPermissions": Value::from_iter(change)})
        }
        Choice::Terminal => return None,
    };
    Some(
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}),
    )
}

/// Several choices as the agent's own dialog writes them.
fn joined(picked: &[String]) -> String {
    let quoted = |label: &String| {
        if picked.len() > 1 && label.contains(',') {
            json!(label).to_string()
        } else {
            label.clone()
        }
    };
    picked.iter().map(quoted).collect::<Vec<_>>().join(", ")
}
