//! Refusing and approving a tool call. Both use `PreToolUse`: the user's deny and ask rules outrank its
//! `allow`, whereas a `PermissionRequest` hook's `allow` would answer an ask rule's prompt.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agents::string;
use crate::enforce::{Approval, Attempt, Gate};
use crate::place::Place;
use crate::readonly::Reserved;

pub const GATE: Gate = Gate { attempt, project_variable: "CLAUDE_PROJECT_DIR", refuse, approve };

/// Any other field, such as the one that leaves the sandbox, asks for more than the command.
const PLAIN_FIELDS: [&str; 4] = ["command", "description", "timeout", "run_in_background"];
const MANAGED: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];

fn attempt(payload: &Value) -> Option<Attempt> {
    let input = &payload["tool_input"];
    match payload["tool_name"].as_str().filter(|_| payload["hook_event_name"] == "PreToolUse")? {
        "Bash" => string(input, "command").map(Attempt::Shell),
        "Edit" | "MultiEdit" | "Write" => Some(Attempt::Edit(vec![string(input, "file_path")?.into()])),
        "NotebookEdit" => Some(Attempt::Edit(vec![string(input, "notebook_path")?.into()])),
        _ => None,
    }
}

fn decision(decision: &str, reason: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason,
    }})
}

fn refuse(message: &str) -> Value {
    decision("deny", message)
}

fn approve(payload: &Value, place: &Place) -> Option<Approval> {
    let is_plain = |(field, value): (&String, &Value)| PLAIN_FIELDS.contains(&field.as_str()) || *value == false;
    // These modes never prompt: one refuses what no rule allows, and the other needs no approval.
    let never_prompts = matches!(payload["permission_mode"].as_str(), Some("dontAsk" | "bypassPermissions"));
    if never_prompts || !payload["tool_input"].as_object()?.iter().all(is_plain) {
        return None;
    }
    Some(Approval {
        reply: decision("allow", "Beckon proved this command read-only."),
        call: super::call(payload),
        ask: super::asks::ask(payload),
        reserved: reserved(place)?,
    })
}

/// Claude Code checks its rules against a command as written, and asks about what it cannot read,
/// such as `cat {a,b}`. Our `allow` would skip that prompt, so the rules are also checked on what
/// the command really runs and reads. `None` if a settings file cannot be read.
fn reserved(place: &Place) -> Option<Reserved> {
    let user = place.variable("CLAUDE_CONFIG_DIR").map_or(place.home.join(".claude"), PathBuf::from);
    let mut files = vec![user.join("settings.json")];
    files.extend(["settings.json", "settings.local.json"].map(|file| place.project.join(".claude").join(file)));
    for folder in MANAGED.map(PathBuf::from) {
        let more = std::fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
        files.extend(more.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|e| e == "json")));
        files.push(folder.join("managed-settings.json"));
    }
    let mut reserved = Reserved::default();
    for file in files {
        let text = crate::readonly::read_settings(&file).ok()?;
        let settings: Option<Value> =
            jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default()).ok()?;
        let permissions = &settings.unwrap_or_default()["permissions"];
        let rules = ["deny", "ask"].into_iter().filter_map(|list| permissions[list].as_array()).flatten();
        for rule in rules.filter_map(Value::as_str) {
            let (tool, pattern) = rule.strip_suffix(')').and_then(|rule| rule.split_once('(')).unwrap_or((rule, "*"));
            match tool {
                "Bash" => reserved.commands.push(pattern.replace(":*", " *")),
                "Read" => reserved.files.push(pattern.into()),
                _ => {}
            }
        }
    }
    Some(reserved)
}
