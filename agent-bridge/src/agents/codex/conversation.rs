//! Codex's transcript as a conversation.

use crate::agents::conversation::{Content, Entry, Lines, Transcript, field, text_of, total};
use crate::agents::time;
use anyhow::Context;
use beckon_protocol::ids::SubagentId;
use beckon_tracker::event::Origin;
use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// A subagent's transcript is looked for in so many days' folders, from its parent's on.
const MAX_DAYS: usize = 60;
/// The first line of a transcript names its parent within this.
const HEAD_BYTES: u64 = 64 * 1024;

pub fn open(origin: &Origin, subagent: Option<&SubagentId>) -> anyhow::Result<Box<dyn Transcript>> {
    let own = origin
        .transcript
        .as_deref()
        .context("it has no transcript")?;
    let Some(id) = subagent else {
        return Lines::open(own, read);
    };
    let is_its = |path: &PathBuf| {
        origin
            .session
            .as_ref()
            .is_some_and(|session| is_below(path, session))
    };
    Lines::open(
        &find(own, id)
            .filter(is_its)
            .context("it has no such subagent")?,
        read,
    )
}

/// Transcripts are in `sessions/YEAR/MONTH/DAY`, and their names end on their ids.
fn find(own: &Path, id: &SubagentId) -> Option<PathBuf> {
    let children = |folder: PathBuf| {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let first_day = own.parent()?;
    let years = children(first_day.ancestors().nth(3)?.to_owned());
    let mut days: Vec<_> = years
        .flat_map(children)
        .flat_map(children)
        .filter(|day| day.as_path() >= first_day)
        .collect();
    days.sort();
    let ending = format!("-{id}.jsonl");
    let mut files = days.into_iter().take(MAX_DAYS).flat_map(children);
    files.find(|file| file.to_string_lossy().ends_with(&ending))
}

fn is_below(transcript: &Path, session: &str) -> bool {
    let mut first = Vec::new();
    let read = std::fs::File::open(transcript)
        .and_then(|file| BufReader::new(file.take(HEAD_BYTES)).read_until(b'\n', &mut first));
    read.is_ok() && String::from_utf8_lossy(&first).contains(&format!("_id\":\"{session}\""))
}

fn read(line: &str) -> Option<Content> {
    let line: Value = serde_json::from_str(line).ok()?;
    let payload = &line["payload"];
    let entry = match (line["type"].as_str()?, payload["type"].as_str()) {
        ("event_msg", Some("item_completed")) => of_item(&payload["item"])?,
        ("event_msg", Some("turn_aborted")) => Entry::Note("Interrupted.".into()),
        ("event_msg", Some("task_complete")) => {
            Entry::Note(payload["error"]["message"].as_str()?.to_owned())
        }
        ("compacted", _) => Entry::Note("The conversation was compacted.".into()),
        ("response_item", Some("message")) if payload["role"] == "assistant" => {
            Entry::Reply(text_of(&payload["content"]))
        }
        ("response_item", Some("function_call" | "custom_tool_call")) => {
            let arguments = payload["arguments"]
                .as_str()
                .and_then(|text| serde_json::from_str(text).ok());
            Entry::Call {
                id: field(payload, "call_id"),
                tool: field(payload, "name"),
                input: arguments.unwrap_or_else(|| of_script(&field(payload, "input"))),
            }
        }
        ("response_item", Some("function_call_output" | "custom_tool_call_output")) => {
            let text = text_of(&payload["output"]);
            Entry::Result {
                call: field(payload, "call_id"),
                failed: has_failed(&text),
                text,
            }
        }
        ("token_usage_record", _) => Entry::Tokens {
            request: field(payload, "response_id"),
            input: total(&payload["usage"], &["input_tokens"]),
            output: total(&payload["usage"], &["output_tokens"]),
        },
        _ => return None,
    };
    Some(Content {
        at: time(&line["timestamp"]),
        key: None,
        entries: vec![entry],
    })
}

fn of_item(item: &Value) -> Option<Entry> {
    let subagent = |id: &Value| {
        Some(Entry::Subagent {
            call: field(item, "id"),
            id: id.as_str()?.parse().ok()?,
        })
    };
    match item["type"].as_str()? {
        "UserMessage" => Some(Entry::Prompt(super::asks::as_typed(text_of(
            &item["content"],
        )))),
        "CollabAgentToolCall" if item["tool"] == "spawn_agent" => {
            subagent(&item["receiver_thread_ids"][0])
        }
        "SubAgentActivity" if item["kind"] == "started" => subagent(&item["agent_thread_id"]),
        _ => None,
    }
}

/// The default model calls its tools from a script, whose first command says more than its first line.
fn of_script(script: &str) -> Value {
    let after = ["\"cmd\":", "cmd:"]
        .iter()
        .find_map(|name| script.split_once(name));
    let command = after.and_then(|(_, rest)| {
        serde_json::Deserializer::from_str(rest)
            .into_iter::<String>()
            .next()?
            .ok()
    });
    match command {
        Some(command) => serde_json::json!({"description": command, "script": script}),
        None => script.into(),
    }
}

/// The exit code stands in the lines before a command's output.
fn has_failed(result: &str) -> bool {
    let mut heading = result.lines().take_while(|line| *line != "Output:");
    heading.any(|line| {
        let code = line
            .strip_prefix("Process exited with code ")
            .or(line.strip_prefix("Exit code: "));
        code.is_some_and(|code| code != "0") || line == "Script failed"
    })
}
