//! What Codex leaves in its transcripts and child processes. No hook runs for an error that ends a turn,
//! or for work that begins without a prompt.

use super::{errors, waits};
use crate::agents::{Evidence, Shown, string, time};
use beckon_tracker::event::Event;
use serde_json::Value;

pub const EVIDENCE: Evidence = Evidence {
    status: |_, _| None,
    transcript,
    starts: None,
    handed_back,
    words,
    runs_command,
    still: None,
    is_shell: None,
    logged_call: |_, _, _| None,
};

const EMPTY_TURN: &str =
    "The turn ended before the model had answered, as when a hook refuses the prompt.";
/// Most lines are long and of no interest, so only those with one of these are parsed.
const TELLING: [&str; 5] = [
    "\"task_complete\"",
    "\"turn_aborted\"",
    "\"task_started\"",
    "\"HookPrompt\"",
    "\"request_user_input ",
];

fn transcript(line: &str) -> Option<Shown> {
    news(line).or_else(|| wait(line))
}

/// A call that says how long it will wait, or the end of any call.
fn wait(line: &str) -> Option<Shown> {
    let is_telling =
        line.contains("_call_output\"") || waits::NAMES.iter().any(|name| line.contains(name));
    let line: Value = serde_json::from_str(is_telling.then_some(line)?).ok()?;
    let payload = &line["payload"];
    let length = match payload["type"].as_str()? {
        "function_call" => waits::declared_in(payload["arguments"].as_str()?)?,
        "custom_tool_call" => waits::declared_in(payload["input"].as_str()?)?,
        "function_call_output" | "custom_tool_call_output" => 0,
        _ => return None,
    };
    Some((
        time(&line["timestamp"])?,
        vec![Event::Sleeps {
            call: string(payload, "call_id")?,
            length,
        }],
    ))
}

fn news(line: &str) -> Option<Shown> {
    let is_telling = TELLING.iter().any(|word| line.contains(word));
    let line: Value = serde_json::from_str(is_telling.then_some(line)?).ok()?;
    let at = time(&line["timestamp"])?;
    let payload = &line["payload"];
    let goes_on = || vec![Event::NoLongerWaiting, Event::Prompted { text: None }];
    let events = match (line["type"].as_str()?, payload["type"].as_str()?) {
        ("event_msg", "task_complete") if !payload["error"].is_null() => {
            vec![errors::ended_by(&payload["error"], at)]
        }
        // The model never spoke, as when another hook refuses the prompt, so no `Stop` hook has run.
        ("event_msg", "task_complete") if is_empty_turn(payload) => vec![Event::Halted {
            text: EMPTY_TURN.into(),
        }],
        ("event_msg", "turn_aborted") => vec![Event::Interrupted],
        ("event_msg", "task_started") if payload["turn_attribution"]["turn_trigger"] == "goal" => {
            goes_on()
        }
        // Some `Stop` hook has refused to let the turn end.
        ("event_msg", "item_completed") if payload["item"]["type"] == "HookPrompt" => goes_on(),
        // Codex turned down a question, as it does in some modes, and so opened no dialog.
        ("response_item", "function_call_output")
            if payload["output"]
                .as_str()?
                .starts_with("request_user_input ") =>
        {
            vec![Event::Resolved {
                call: string(payload, "call_id")?,
                allowed: Some(false),
            }]
        }
        _ => return None,
    };
    Some((at, events))
}

fn is_empty_turn(end: &Value) -> bool {
    end["last_agent_message"].is_null() && end["time_to_first_token_ms"].is_null()
}

/// How the command of this call ended, by the end of a transcript.
pub fn exit_code(tail: &str, call: &str) -> Option<i64> {
    tail.lines().rev().find_map(|line| {
        // Inside a string its quotes would be escaped, so no output can pass for it.
        let (_, code) = line.rsplit_once(",\"exit_code\":")?;
        // Long output pushes the line's start, with its id, out of the tail.
        let is_its = serde_json::from_str::<Value>(line)
            .map_or(true, |line| line["payload"]["item"]["id"] == call);
        code.split([',', '}'])
            .next()
            .filter(|_| is_its)?
            .parse()
            .ok()
    })
}

fn handed_back(line: &str) -> Option<bool> {
    let line: Value = serde_json::from_str(line).ok()?;
    match line["payload"]["type"]
        .as_str()
        .filter(|_| line["type"] == "event_msg")?
    {
        "task_complete" | "turn_aborted" => Some(true),
        "task_started" => Some(false),
        _ => None,
    }
}

fn words(line: &str) -> Option<String> {
    let line: Value =
        serde_json::from_str(Some(line).filter(|line| line.contains("\"output_text\""))?).ok()?;
    let parts = line["payload"]["content"]
        .as_array()
        .filter(|_| line["payload"]["role"] == "assistant")?;
    let texts: Vec<_> = parts
        .iter()
        .filter_map(|part| part["text"].as_str())
        .collect();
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
    fn the_end_of_a_turn_is_left_to_its_hook_unless_the_model_never_spoke() {
        let events = |fields: &str| {
            let payload =
                format!(r#"{{"type":"task_complete","last_agent_message":null{fields}}}"#);
            let line = format!(
                r#"{{"timestamp":"2026-01-01T00:00:00Z","type":"event_msg","payload":{payload}}}"#
            );
            transcript(&line).map(|(_, events)| events)
        };
        assert_eq!(
            events(""),
            Some(vec![Event::Halted {
                text: EMPTY_TURN.into()
            }])
        );
        assert_eq!(events(r#","time_to_first_token_ms":9"#), None);
    }

    #[test]
    fn an_exit_code_is_that_of_the_call_even_where_its_line_is_cut() {
        let line = |id: &str, code: i32| {
            let item = format!(
                r#""id":"{id}","aggregated_output":"a,\"exit_code\":9,","exit_code":{code},"duration":0"#
            );
            format!(
                r#"{{"type":"event_msg","payload":{{"type":"item_completed","item":{{{item}}}}}}}"#
            )
        };
        let tail = [line("a", 2), line("b", 0)].join("\n");
        assert_eq!(
            ["a", "b", "c"].map(|call| exit_code(&tail, call)),
            [Some(2), Some(0), None]
        );
        assert_eq!(exit_code(&line("a", 1)[90..], "a"), Some(1));
    }
}
