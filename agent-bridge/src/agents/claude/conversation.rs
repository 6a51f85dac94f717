//! Claude Code's transcript as a conversation.

use super::evidence::{INTERRUPTED, NOTIFICATION};
use crate::agents::conversation::{Content, Entry, Lines, Transcript, field, text_of, total};
use crate::agents::time;
use anyhow::Context;
use beckon_protocol::card::PieceKind;
use beckon_protocol::ids::SubagentId;
use beckon_tracker::event::{FROM_THE_USER, Origin};
use serde_json::Value;

/// Most of a transcript is of no interest, so only lines with one of these are parsed.
const TELLING: [&str; 4] = [
    "\"type\":\"user\"",
    "\"type\":\"assistant\"",
    "\"queued_command\"",
    "\"hook_additional_context\"",
];

pub fn open(origin: &Origin, subagent: Option<&SubagentId>) -> anyhow::Result<Box<dyn Transcript>> {
    let path = match subagent {
        Some(id) => super::own_transcript(PieceKind::Subagent, id.as_str(), origin),
        None => origin.transcript.clone(),
    };
    Lines::open(&path.context("it has no transcript")?, read)
}

fn read(line: &str) -> Option<Content> {
    let is_telling = TELLING.iter().any(|word| line.contains(word));
    let line: Value = serde_json::from_str(is_telling.then_some(line)?).ok()?;
    let attachment = &line["attachment"];
    let entries = match (line["type"].as_str()?, attachment["type"].as_str()) {
        ("user", _) if line["isCompactSummary"] == true => {
            vec![Entry::Note("The conversation was compacted.".into())]
        }
        ("user", _) if line["isMeta"] != true => of_user(&line),
        ("assistant", _) if line["isApiErrorMessage"] == true => {
            vec![Entry::Note(text_of(&line["message"]["content"]))]
        }
        ("assistant", _) if line["message"]["model"] != "<synthetic>" => {
            of_assistant(&line["message"])
        }
        ("attachment", Some("queued_command")) => {
            Vec::from_iter(said(&text_of(&attachment["prompt"])))
        }
        ("attachment", Some("hook_additional_context")) => {
            vec![Entry::Prompt(
                attachment["content"][0]
                    .as_str()?
                    .strip_prefix(FROM_THE_USER)?
                    .to_owned(),
            )]
        }
        _ => return None,
    };
    Some(Content {
        at: time(&line["timestamp"]),
        key: None,
        entries,
    })
}

fn of_user(line: &Value) -> Vec<Entry> {
    let content = &line["message"]["content"];
    let mut entries = Vec::from_iter(said(&text_of(content)));
    for block in content
        .as_array()
        .into_iter()
        .flatten()
        .filter(|block| block["type"] == "tool_result")
    {
        let call = field(block, "tool_use_id");
        if let Ok(id) = field(&line["toolUseResult"], "agentId").parse() {
            entries.push(Entry::Subagent {
                call: call.clone(),
                id,
            });
        }
        entries.push(Entry::Result {
            call,
            text: text_of(&block["content"]),
            failed: block["is_error"] == true,
        });
    }
    entries
}

/// Claude Code also writes its own news as the user's.
fn said(text: &str) -> Option<Entry> {
    let tagged = |tag: &str| {
        let (_, rest) = text.split_once(&format!("<{tag}>"))?;
        Some(rest.split_once(&format!("</{tag}>"))?.0.to_owned())
    };
    if text.starts_with(NOTIFICATION) {
        return match text.split_once(FROM_THE_USER) {
            Some((_, message)) => Some(Entry::Prompt(message.split("\n</").next()?.to_owned())),
            None => tagged("summary").map(Entry::Note),
        };
    }
    if text.starts_with("<command-") {
        return tagged("command-name").map(Entry::Note);
    }
    if text.starts_with("<bash-input>") {
        return tagged("bash-input")
            .map(|command| Entry::Note(format!("At the terminal: {command}")));
    }
    if text.starts_with(INTERRUPTED) {
        return Some(Entry::Note("Interrupted.".into()));
    }
    let is_output = text.starts_with("<local-command-") || text.starts_with("<bash-std");
    (!is_output).then(|| Entry::Prompt(text.to_owned()))
}

fn of_assistant(message: &Value) -> Vec<Entry> {
    let mut entries = Vec::new();
    for block in message["content"].as_array().into_iter().flatten() {
        match block["type"].as_str() {
            Some("text") => entries.push(Entry::Reply(field(block, "text"))),
            Some("tool_use") => entries.push(Entry::Call {
                id: field(block, "id"),
                tool: field(block, "name"),
                input: block["input"].clone(),
            }),
            _ => {}
        }
    }
    let inputs = [
        "input_tokens",
        "cache_creation_input_tokens",
        "cache_read_input_tokens",
    ];
    entries.push(Entry::Tokens {
        request: field(message, "id"),
        input: total(&message["usage"], &inputs),
        output: total(&message["usage"], &["output_tokens"]),
    });
    entries
}
