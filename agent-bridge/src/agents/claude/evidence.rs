//! What Claude Code leaves in its status file, its transcripts and its child processes. None of this is
//! documented, so each source only adds to what the hooks say, and anything unexpected shows nothing.

use super::{description, task_change};
use crate::agents::{
    Evidence, LoggedCall, Reader, Shown, StatusFile, Surroundings, short, string, time,
};
use beckon_protocol::SECOND;
use beckon_tracker::event::{Event, Origin, STOPPED, Status};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

pub const EVIDENCE: Evidence = Evidence {
    status,
    transcript,
    starts: Some(starts),
    handed_back,
    words,
    runs_command,
    still: None,
    is_shell: None,
    logged_call,
};

pub const NOTIFICATION: &str = "<task-notification>";
pub const INTERRUPTED: &str = "[Request interrupted by user";
/// Esc during a call is written as a refusal, with these words added.
const HAD_STARTED: &str = "this call was stopped while running";

fn status(file: &[u8], origin: &Origin) -> Option<StatusFile> {
    let file: Value = serde_json::from_slice(file).ok()?;
    // `kill -9` leaves the file behind, for the next process with that id to be mistaken by.
    let start = file["procStart"]
        .as_str()
        .and_then(|start| start.parse::<u64>().ok());
    if start.is_some_and(|start| origin.process.is_some_and(|process| process.start != start)) {
        return None;
    }
    let status = match (file["status"].as_str(), file["waitingFor"].as_str()) {
        (Some("busy"), _) => Some(Status::Busy),
        (Some("idle" | "shell"), _) => Some(Status::Idle),
        (Some("waiting"), Some("dialog open")) => Some(Status::Dialog),
        (Some(_), _) => Some(Status::Waiting),
        (None, _) => None,
    };
    let waiting_for = string(&file, "waitingFor")
        .or_else(|| string(&file, "status").filter(|word| word != "waiting"));
    let title = string(&file, "name").filter(|_| file["nameSource"] == "user");
    Some(StatusFile {
        status,
        waiting_for,
        at: file["statusUpdatedAt"].as_u64()?,
        title,
    })
}

fn transcript(line: &str) -> Option<Shown> {
    // Most lines are long and of no interest, so only those with a telling word are parsed.
    let telling = [
        NOTIFICATION,
        INTERRUPTED,
        "\"is_error\":true",
        "\"task_id\"",
        "\"resetsAt\"",
        "\"hook_blocking_error\"",
        "\"hook_stopped_continuation\"",
        "\"promptSubmitEnding\"",
    ];
    if !telling.iter().any(|word| line.contains(word)) {
        return None;
    }
    let line: Value = serde_json::from_str(line).ok()?;
    let at = time(&line["timestamp"])?;
    let content = &line["message"]["content"];
    let events = match line["type"].as_str()? {
        // What a person types while the agent works is queued too, so the whole text must be a notification.
        "queue-operation" if line["operation"] == "enqueue" => {
            task_ends(line["content"].as_str()?).collect()
        }
        "user" if line["origin"]["kind"] == "task-notification" => {
            task_ends(content.as_str()?).collect()
        }
        "user" if line["origin"]["kind"] != "human" => {
            let blocks = content
                .as_array()?
                .iter()
                .filter_map(|block| tool_news(block, &line));
            blocks.chain(task_stop(&line["toolUseResult"])).collect()
        }
        "assistant" if line["isApiErrorMessage"] == true => vec![usage_limit(&line)?],
        // A `Stop` hook of the user's has carried the turn on.
        "attachment"
            if line["attachment"]["type"] == "hook_blocking_error"
                && line["attachment"]["hookEvent"] == "Stop" =>
        {
            vec![Event::Prompted { text: None }]
        }
        "attachment" if line["attachment"]["type"] == "hook_stopped_continuation" => {
            vec![stopped_by_hook(&line["attachment"])?]
        }
        "system" if line["preventContinuation"] == true => vec![prompt_refused(&line)?],
        _ => return None,
    };
    Some((at, events))
}

/// A `Stop` hook that says so only lets the turn end, and Beckon's own stop is a person's doing.
fn stopped_by_hook(attachment: &Value) -> Option<Event> {
    let reason = short(attachment, "message").unwrap_or_default();
    let is_at_end = matches!(
        attachment["hookEvent"].as_str(),
        Some("Stop" | "SubagentStop")
    );
    (!is_at_end && reason != STOPPED).then(|| Event::Halted {
        text: format!("A hook stopped the turn: {reason}"),
    })
}

fn prompt_refused(line: &Value) -> Option<Event> {
    let reason = short(&line["promptSubmitEnding"]["ending"], "reason")
        .or_else(|| short(line, "content"))?;
    Some(Event::PromptRefused {
        text: format!("A hook refused the prompt: {reason}"),
    })
}

fn usage_limit(line: &Value) -> Option<Event> {
    let limit = Some(&line["apiErrorParams"]["rate_limit_info"])
        .filter(|limit| limit["status"] == "rejected")?;
    let until = limit["resetsAt"].as_u64()?.checked_mul(SECOND)?;
    Some(Event::Limited {
        text: short(&line["message"]["content"][0], "text")?,
        until: Some(until),
        turn_ended: true,
    })
}

/// A call and its result are on two lines, which together hold what the call's last hook was given.
fn starts(origin: Origin) -> Reader {
    let mut calls = Map::new();
    Box::new(move |line| {
        let is_telling = ["\"tool_use\"", "askId\"", "\"isAsync\""]
            .iter()
            .any(|word| line.contains(word));
        let line: Value = serde_json::from_str(is_telling.then_some(line)?).ok()?;
        let blocks = line["message"]["content"].as_array()?;
        for call in blocks.iter().filter(|block| block["type"] == "tool_use") {
            let input = json!({"description": description(&call["input"])});
            calls.insert(
                string(call, "id")?,
                json!({"tool_name": call["name"], "tool_input": input}),
            );
        }
        let mut payload = calls.swap_remove(blocks.first()?["tool_use_id"].as_str()?)?;
        payload["tool_response"] = line["toolUseResult"].clone();
        Some((
            time(&line["timestamp"])?,
            vec![task_change(&payload, &origin)?],
        ))
    })
}

fn tool_news(block: &Value, line: &Value) -> Option<Event> {
    if block["type"] == "tool_result" && block["is_error"] == true {
        let refused = line.get("toolDenialKind").is_some()
            || line["toolUseResult"] == "User rejected tool use";
        let had_started = block["content"]
            .as_str()
            .is_some_and(|text| text.contains(HAD_STARTED));
        return Some(Event::Resolved {
            call: string(block, "tool_use_id")?,
            allowed: refused.then_some(had_started),
        });
    }
    (block["type"] == "text" && block["text"].as_str()?.starts_with(INTERRUPTED))
        .then_some(Event::Interrupted)
}

/// The ends that a text made of task notifications announces. One with no status is a monitor's event.
pub fn task_ends(text: &str) -> impl Iterator<Item = Event> {
    let notifications = text
        .starts_with(NOTIFICATION)
        .then(|| text.split("</task-notification>"));
    notifications
        .into_iter()
        .flatten()
        .filter_map(|notification| {
            // From the summary on it is the task's own text, which may hold any tag.
            let header = notification
                .trim_start()
                .strip_prefix(NOTIFICATION)?
                .split("<summary>")
                .next()?;
            let tag = |name| {
                Some(
                    header
                        .split_once(&format!("<{name}>"))?
                        .1
                        .split_once(&format!("</{name}>"))?
                        .0,
                )
            };
            let status = tag("status").filter(|status| is_over(status))?;
            Some(Event::TaskEnded {
                id: tag("task-id")?.to_owned(),
                evidence: format!("Claude Code said that it {}", past(status)),
            })
        })
}

pub fn is_over(status: &str) -> bool {
    matches!(
        status,
        "completed" | "failed" | "killed" | "stopped" | "cancelled"
    )
}

fn past(status: &str) -> &str {
    if matches!(status, "completed" | "failed") {
        status
    } else {
        "was stopped"
    }
}

/// The end that a stop tool's successful result shows.
pub fn task_stop(result: &Value) -> Option<Event> {
    let stopped = result["message"].as_str()?.starts_with("Successfully");
    let id = string(result, "task_id").or_else(|| string(result, "shell_id"))?;
    stopped.then(|| Event::TaskEnded {
        id,
        evidence: "the agent stopped it".into(),
    })
}

fn handed_back(line: &str) -> Option<bool> {
    let line: Value = serde_json::from_str(line).ok()?;
    match line["type"].as_str()? {
        "assistant" => Some(line["message"]["stop_reason"] == "end_turn"),
        "user" => Some(false),
        _ => None,
    }
}

fn words(line: &str) -> Option<String> {
    let line: Value =
        serde_json::from_str(Some(line).filter(|line| line.contains("\"assistant\""))?).ok()?;
    let blocks = line["message"]["content"]
        .as_array()
        .filter(|_| line["type"] == "assistant")?;
    let texts: Vec<_> = blocks
        .iter()
        .filter(|block| block["type"] == "text")
        .filter_map(|block| block["text"].as_str())
        .collect();
    Some(texts.join("\n\n")).filter(|text| !text.trim().is_empty())
}

/// A command runs as `SHELL -c "… eval 'COMMAND' …"`, with its own quotes escaped.
fn runs_command(arguments: &[String], command: &str) -> bool {
    let bare = |text: &str| text.replace(['\'', '"', '\\'], "");
    let wanted = format!("eval {}", bare(command.trim()));
    let is_whole = |rest: &str| {
        rest.is_empty()
            || [" < /dev/null", " && pwd"]
                .iter()
                .any(|end| rest.trim_start_matches('\n').starts_with(end))
    };
    arguments.iter().any(|argument| {
        bare(argument)
            .split_once(&wanted)
            .is_some_and(|(_, rest)| is_whole(rest))
    })
}

/// The project's folder in Claude Code's cache, which has a folder of logs for each MCP server.
pub fn call_logs(around: &Surroundings) -> Option<PathBuf> {
    let cache = if cfg!(target_os = "macos") {
        Path::new(&(around.variable)("HOME")?).join("Library/Caches")
    } else {
        around.folder("XDG_CACHE_HOME", ".cache")?
    };
    let project = (around.variable)("CLAUDE_PROJECT_DIR")?
        .replace(|sign: char| !sign.is_ascii_alphanumeric(), "-");
    Some(cache.join("claude-cli-nodejs").join(project))
}

fn logged_call(line: &str, log: &Path, origin: &Origin) -> Option<LoggedCall> {
    let line: Value = serde_json::from_str(line).ok()?;
    let session = origin.transcript.as_ref()?.file_stem()?.to_str()?;
    let tool = line["debug"]
        .as_str()
        .filter(|_| line["sessionId"] == session)?
        .strip_prefix("Calling MCP tool: ")?;
    let server = log
        .parent()?
        .file_name()?
        .to_str()?
        .strip_prefix("mcp-logs-")?;
    Some(LoggedCall {
        at: time(&line["timestamp"])?,
        tool: format!("mcp__{server}__{tool}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_that_stops_a_turn_halts_it_unless_it_is_beckons_or_the_turn_was_over() {
        let events = |event: &str, message: &str| {
            let attachment = json!({"type": "hook_stopped_continuation", "hookEvent": event, "message": message});
            let line = json!({"type": "attachment", "timestamp": "2026-01-01T00:00:00Z", "attachment": attachment});
            transcript(&line.to_string()).map(|(_, events)| events)
        };
        let halted = Event::Halted {
            text: "A hook stopped the turn: Budget spent".into(),
        };
        assert_eq!(events("PreToolUse", "Budget spent"), Some(vec![halted]));
        assert_eq!(events("PostToolUse", STOPPED), None);
        assert_eq!(events("Stop", "Enough"), None);
    }
}
