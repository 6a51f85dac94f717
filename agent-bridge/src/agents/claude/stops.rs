//! Claude Code's notifications, errors and interrupts. Each needs a person, unless it is listed here as needing nobody.

use crate::agents::short;
use beckon_tracker::event::Event;
use serde_json::Value;

/// Notifications that only inform.
const NEEDS_NOBODY: [&str; 8] = [
    "idle_prompt",
    "auth_success",
    "auth_storage_failure",
    "elicitation_complete",
    "elicitation_response",
    "computer_use_enter",
    "computer_use_exit",
    "plugin_notification",
];
/// These tell of a dialog, and so are over when it closes.
const DIALOGS: [&str; 5] = [
    "permission_prompt",
    "worker_permission_prompt",
    "elicitation_dialog",
    "elicitation_url_dialog",
    "agent_needs_input",
];

/// `None` where it is about another session: a terminal that lists background sessions tells of them, and
/// they report for themselves.
pub fn notification(payload: &Value) -> Option<Vec<Event>> {
    let kind = payload["notification_type"].as_str().unwrap_or_default();
    let words = ["message", "title"]
        .iter()
        .find_map(|field| short(payload, field).filter(|words| !words.is_empty()));
    let text = words.unwrap_or_else(|| format!("Claude Code sent a notification ({kind})"));
    Some(match kind {
        "agent_completed" => return None,
        "agent_needs_input"
            if text.contains(" needs your input: ") || text.ends_with(" needs your input") =>
        {
            return None;
        }
        "quota_auto_resume_fired" => vec![Event::Prompted { text: None }],
        _ if NEEDS_NOBODY.contains(&kind) => Vec::new(),
        _ if DIALOGS.contains(&kind) => vec![Event::Waiting { text }],
        _ => vec![Event::Notice { text }],
    })
}

/// Until when a limit holds is only in the transcript.
pub fn failure(payload: &Value) -> Event {
    let kind = payload["error"].as_str().unwrap_or_default();
    let words = short(payload, "last_assistant_message").filter(|words| !words.is_empty());
    let text = words.unwrap_or_else(|| format!("The turn failed: {kind}"));
    match kind {
        "rate_limit" | "billing_error" => Event::Limited {
            text,
            until: None,
            turn_ended: true,
        },
        _ => Event::TurnFailed { text },
    }
}

pub fn interrupt(payload: &Value) -> Event {
    if payload["source"] == "system" {
        Event::Halted {
            text: "A hook, a plugin or a permission check stopped the turn.".to_owned(),
        }
    } else {
        Event::Interrupted
    }
}
