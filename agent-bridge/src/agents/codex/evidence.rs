//! What Codex leaves in its transcripts and child processes. An error that ends a turn fires no hook.

use crate::agents::{Evidence, Shown, string, time};
use crate::event::Event;
use serde_json::Value;

pub const EVIDENCE: Evidence =
    Evidence { status: |_, _| None, transcript, starts: None, handed_back, words, runs_command, still: None };

fn transcript(line: &str) -> Option<Shown> {
    // Most lines are long and of no interest, so only those with a telling word are parsed.
    let is_telling = line.contains("\"task_complete\"") || line.contains("\"turn_aborted\"");
    let line: Value = serde_json::from_str(is_telling.then_some(line)?).ok()?;
    let event = match line["payload"]["type"].as_str().filter(|_| line["type"] == "event_msg")? {
        "task_complete" => Event::TurnFailed { text: string(&line["payload"]["error"], "message")? },
        "turn_aborted" => Event::Interrupted,
        _ => return None,
    };
    Some((time(&line["timestamp"])?, vec![event]))
}

/// How the command of this call ended, by the end of a transcript.
pub fn exit_code(tail: &str, call: &str) -> Option<i64> {
    tail.lines().rev().find_map(|line| {
        // Inside a string its quotes would be escaped, so no output can pass for it.
        let (_, code) = line.rsplit_once(",\"exit_code\":")?;
        // Long output pushes the line's start, with its id, out of the tail.
        let is_its = serde_json::from_str::<Value>(line).map_or(true, |line| line["payload"]["item"]["id"] == call);
        code.split([',', '}']).next().filter(|_| is_its)?.parse().ok()
    })
}

fn handed_back(line: &str) -> Option<bool> {
    let line: Value = serde_json::from_str(line).ok()?;
    match line["payload"]["type"].as_str().filter(|_| line["type"] == "event_msg")? {
        "task_complete" | "turn_aborted" => Some(true),
        "task_started" => Some(false),
        _ => None,
    }
}

fn words(line: &str) -> Option<String> {
    let line: Value = serde_json::from_str(Some(line).filter(|line| line.contains("\"output_text\""))?).ok()?;
    let parts = line["payload"]["content"].as_array().filter(|_| line["payload"]["role"] == "assistant")?;
    let texts: Vec<_> = parts.iter().filter_map(|part| part["text"].as_str()).collect();
    Some(texts.join("\n\n")).filter(|text| !text.trim().is_empty())
}

/// A command runs as `SHELL -c COMMAND`, and a shell takes the place of a lone program.
fn runs_command(arguments: &[String], command: &str) -> bool {
    arguments.last().is_some_and(|last| last == command)
        || shlex::split(command).is_some_and(|words| words == arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_code_is_that_of_the_call_even_where_its_line_is_cut() {
        let line = |id: &str, code: i32| {
            let item =
                format!(r#""id":"{id}","aggregated_output":"a,\"exit_code\":9,","exit_code":{code},"duration":0"#);
            format!(r#"{{"type":"event_msg","payload":{{"type":"item_completed","item":{{{item}}}}}}}"#)
        };
        let tail = [line("a", 2), line("b", 0)].join("\n");
        assert_eq!(["a", "b", "c"].map(|call| exit_code(&tail, call)), [Some(2), Some(0), None]);
        assert_eq!(exit_code(&line("a", 1)[90..], "a"), Some(1));
    }
}
