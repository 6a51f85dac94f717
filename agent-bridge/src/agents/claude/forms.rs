//! An MCP server's question (an elicitation) as a request, and a choice as the hook's reply.

use super::Listener;
use crate::agents::{Surroundings, string};
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::{Ask, Choice, Ignored};
use beckon_redact::text::head;
use beckon_tracker::event::{Asked, Call, Dialog, Event, Form};
use serde_json::{Value, json};

/// Claude Code puts a form to its terminal or its app only once the hook has returned.
pub fn asked(payload: &Value, listener: Listener, around: &Surroundings) -> Asked {
    let field = |name| head(payload[name].as_str().unwrap_or_default());
    let message = format!("{} asks: {}", field("mcp_server_name"), field("message"));
    let call = Call {
        id: Some(id(payload)),
        tool: field("mcp_server_name").to_owned(),
        ..Call::default()
    };
    let dialog = if listener == Listener::Nobody {
        Dialog::Absent
    } else {
        Dialog::Hidden
    };
    if field("mode") == "url" {
        // The page has to be opened, which no hook's answer does.
        return Asked::new(
            RequestId::random(),
            call,
            Ask::Notice {
                text: format!("{message}\n{}", field("url")),
            },
            dialog,
        );
    }
    let form = Asked::form(
        RequestId::random(),
        call,
        &message,
        &payload["requested_schema"],
        dialog,
    );
    let mut asked = form.ignoring(&[Ignored::Reason, Ignored::EndTurn]);
    // An app may fill the form in by itself, and has no key with which to end the wait.
    if listener != Listener::Terminal {
        asked.wait = asked.wait.min(around.headless_wait());
    }
    asked
}

pub fn resolved(payload: &Value) -> Event {
    Event::Resolved {
        call: id(payload),
        allowed: payload["action"].as_str().map(|action| action == "accept"),
    }
}

/// A form and its result may share nothing but the server's name.
fn id(payload: &Value) -> String {
    let name = string(payload, "elicitation_id").or_else(|| string(payload, "mcp_server_name"));
    format!("elicitation:{}", name.unwrap_or_default())
}

pub fn answer(payload: &Value, choice: &Choice) -> Option<Value> {
    let mut output = match choice {
        Choice::Reply { answers } => {
            json!({"action": "accept", "content": Form::read(&payload["requested_schema"])?.content(answers).ok()?})
        }
        Choice::Deny {
            end_turn: false, ..
        } => json!({"action": "decline"}),
        Choice::Deny { end_turn: true, .. } => json!({"action": "cancel"}),
        Choice::Allow { .. } | Choice::Approve { .. } | Choice::Terminal => return None,
    };
    output["hookEventName"] = "Elicitation".into();
    Some(json!({"hookSpecificOutput": output}))
}
