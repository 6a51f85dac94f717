//! Gemini CLI's transcript as a conversation. It writes a message again each time that the message grows.

use crate::agents::conversation::{Content, Entry, Lines, Transcript, field, text_of, total};
use crate::agents::{string, time};
use anyhow::Context;
use beckon_protocol::ids::SubagentId;
use beckon_tracker::event::Origin;
use serde_json::Value;

pub fn open(origin: &Origin, subagent: Option<&SubagentId>) -> anyhow::Result<Box<dyn Transcript>> {
    let own = origin
        .transcript
        .as_deref()
        .context("it has no transcript")?;
    let Some(id) = subagent else {
        return Lines::open(own, read);
    };
    let session = origin.session.as_ref().context("it has no such subagent")?;
    Lines::open(
        &own.with_file_name(session).join(format!("{id}.jsonl")),
        read,
    )
}

fn read(line: &str) -> Option<Content> {
    let message: Value =
        serde_json::from_str(Some(line).filter(|line| !line.starts_with("{\"$"))?).ok()?;
    let text = text_of(message.get("displayContent").unwrap_or(&message["content"]));
    let entries = match message["type"].as_str()? {
        "user" if text.starts_with("<session_context>") => return None,
        "user" => vec![Entry::Prompt(text)],
        "gemini" => of_model(&message, text),
        _ => vec![Entry::Note(text)],
    };
    Some(Content {
        at: time(&message["timestamp"]),
        key: string(&message, "id"),
        entries,
    })
}

fn of_model(message: &Value, text: String) -> Vec<Entry> {
    let tokens = Entry::Tokens {
        request: field(message, "id"),
        input: total(&message["tokens"], &["input"]),
        output: total(&message["tokens"], &["output", "thoughts"]),
    };
    let mut entries = vec![Entry::Reply(text), tokens];
    for call in message["toolCalls"].as_array().into_iter().flatten() {
        let id = field(call, "id");
        entries.push(Entry::Call {
            id: id.clone(),
            tool: field(call, "name"),
            input: call["args"].clone(),
        });
        if let Ok(subagent) = field(call, "agentId").parse() {
            entries.push(Entry::Subagent {
                call: id.clone(),
                id: subagent,
            });
        }
        if super::evidence::is_over(call) {
            let response = &call["result"][0]["functionResponse"]["response"];
            let text = string(response, "output").unwrap_or_else(|| field(response, "error"));
            let text = text
                .trim_start_matches("<untrusted_context>\n")
                .trim_end_matches("\n</untrusted_context>");
            let has_code = call["name"] == super::calls::SHELL && text.contains("\nExit Code: ");
            entries.push(Entry::Result {
                call: id,
                failed: call["status"] != "success" || has_code,
                text: text.to_owned(),
            });
        }
    }
    entries
}
