//! What Gemini CLI leaves in its transcript and child processes. A refusal, an Esc and an error fire no
//! hook of their own. None of this is documented, so anything unexpected shows nothing.

use super::{calls, stops};
use crate::agents::{Evidence, Shown, string, time};
use beckon_tracker::event::Event;
use serde_json::Value;

pub const EVIDENCE: Evidence = Evidence {
    status: |_, _| None,
    transcript,
    starts: None,
    handed_back: |_| None,
    words,
    runs_command,
    still: Some(stops::still),
    is_shell: Some(is_shell),
    logged_call: |_, _, _| None,
};

const DENIED: &str = "User denied execution";

fn transcript(line: &str) -> Option<Shown> {
    // Most lines are long and of no interest, so only those with a telling word are parsed.
    let is_telling = line.contains("\"info\"") || line.contains("\"toolCalls\"");
    let line: Value = serde_json::from_str(is_telling.then_some(line)?).ok()?;
    if line["type"] == "info" {
        let ended = stops::ended_by(line["content"].as_str()?)?;
        return Some((
            time(&line["timestamp"])?,
            vec![calls::subagents_ended(), ended],
        ));
    }
    let over: Vec<_> = line["toolCalls"]
        .as_array()?
        .iter()
        .filter(|call| is_over(call))
        .collect();
    let event = |call: &&Value| match call["name"].as_str()? {
        calls::INVOKE_AGENT => Some(calls::subagents_ended()),
        tool => {
            // A call that is cancelled in any other way may have been running.
            let error = call["result"][0]["functionResponse"]["response"]["error"]
                .as_str()
                .unwrap_or_default();
            let allowed =
                (call["status"] == "cancelled" && error.contains(DENIED)).then_some(false);
            Some(Event::Resolved {
                call: calls::id(tool, &call["args"]),
                allowed,
            })
        }
    };
    Some((
        over.iter()
            .filter_map(|call| time(&call["timestamp"]))
            .max()?,
        over.iter().filter_map(event).collect(),
    ))
}

pub fn is_over(call: &Value) -> bool {
    matches!(
        call["status"].as_str(),
        Some("success" | "error" | "cancelled")
    )
}

/// The messages in the end of a transcript, and the program's own notes among them, newest first.
pub fn messages(tail: &str) -> impl Iterator<Item = Value> {
    let lines = tail.lines().rev().filter(|line| !line.starts_with("{\"$"));
    lines
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["type"].is_string())
}

/// The calls of the model's last reply that have yet to end.
pub fn last_calls(tail: &str) -> Vec<Value> {
    let reply = messages(tail)
        .find(|message| message["type"] == "gemini")
        .unwrap_or_default();
    reply["toolCalls"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|call| !is_over(call))
        .cloned()
        .collect()
}

fn words(line: &str) -> Option<String> {
    let line: Value =
        serde_json::from_str(Some(line).filter(|line| line.contains("\"gemini\""))?).ok()?;
    string(&line, "content").filter(|text| line["type"] == "gemini" && !text.trim().is_empty())
}

/// The script around each command has the shell list its background jobs in a file of this name.
fn is_shell(arguments: &[String]) -> bool {
    arguments
        .last()
        .is_some_and(|script| script.contains("bgpids.tmp"))
}

/// A command runs as `SHELL -c SCRIPT`, on lines of its own in that script.
fn runs_command(arguments: &[String], command: &str) -> bool {
    arguments
        .last()
        .is_some_and(|script| script.contains(&format!("\n{}\n", command.trim())))
}
