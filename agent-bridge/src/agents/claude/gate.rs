//! Refusing and approving a tool call. Both use `PreToolUse`: the user's deny and ask rules outrank its
//! `allow`, whereas a `PermissionRequest` hook's `allow` would answer an ask rule's prompt.

pub mod rules;

use serde_json::{Value, json};

use crate::agents::{Approval, Attempt, Gate, string};

pub const GATE: Gate = Gate {
    attempt,
    folder: |_| None,
    reserved: Some(rules::reserved),
    refuse,
    approve,
};

/// Any other field, such as the one that leaves the sandbox, asks for more than the command.
const PLAIN_FIELDS: [&str; 4] = ["command", "description", "timeout", "run_in_background"];

fn attempt(payload: &Value) -> Option<Attempt> {
    let input = &payload["tool_input"];
    match payload["tool_name"]
        .as_str()
        .filter(|_| payload["hook_event_name"] == "PreToolUse")?
    {
        "Bash" => string(input, "command").map(Attempt::Shell),
        "Monitor" => string(input, "command").map(Attempt::Watch),
        "Edit" | "MultiEdit" | "Write" => {
            Some(Attempt::Edit(vec![string(input, "file_path")?.into()]))
        }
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

fn approve(payload: &Value) -> Option<Approval> {
    let is_plain = |(field, value): (&String, &Value)| {
        PLAIN_FIELDS.contains(&field.as_str()) || *value == false
    };
    // These modes never prompt: one refuses what no rule allows, and the other needs no approval.
    let never_prompts = matches!(
        payload["permission_mode"].as_str(),
        Some("dontAsk" | "bypassPermissions")
    );
    if never_prompts
        || payload["tool_name"] != "Bash"
        || !payload["tool_input"].as_object()?.iter().all(is_plain)
    {
        return None;
    }
    Some(Approval {
        reply: decision("allow", "Beckon proved this command read-only."),
        call: super::call(payload),
        ask: super::asks::ask(payload),
    })
}
