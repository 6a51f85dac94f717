//! Gemini CLI: its hook payloads as events. No hook can allow a call, so a request is shown whole and
//! left to the terminal. Its events have no call ids: `calls` says what pairs them.

mod calls;
mod conversation;
mod evidence;
mod installation;
mod obstacles;
mod program;
mod prompt;
mod report;
mod stops;

use super::{Agent, Surroundings, process_key, short, string};
use crate::agents::{Attempt, Gate};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_tracker::event::{
    Call, Event, Origin, Report, STOPPED, STOPPED_CALL, Steer, Stopping, from_the_user,
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Gemini CLI's own, where its settings have none.
const INACTIVITY_SECONDS: u64 = 300;

pub const AGENT: Agent = Agent {
    name: "gemini",
    title: "Gemini CLI",
    installation: installation::INSTALLATION,
    files: installation::FILES,
    program: program::PROGRAM,
    read,
    answer: |_, _| None,
    steer,
    stopping: Stopping::EndsTurn,
    warn: |payload, warning| {
        (payload["hook_event_name"] == "Notification").then(|| json!({"systemMessage": warning}))
    },
    evidence: Some(evidence::EVIDENCE),
    conversation: conversation::open,
    gate: Some(Gate {
        attempt,
        folder: |payload| string(&payload["tool_input"], "dir_path").map(PathBuf::from),
        reserved: None,
        refuse: |message| json!({"decision": "deny", "reason": message}),
        approve: |_| None,
    }),
    attend: None,
};

fn read(payload: &Value, around: &Surroundings) -> Option<Report> {
    let session = payload["session_id"].as_str()?;
    let process = (around.process)(None);
    let arguments = process.map(around.command_line).unwrap_or_default();
    let has = |flags: [&str; 2]| {
        arguments
            .iter()
            .any(|word| flags.contains(&word.split('=').next().unwrap_or(word)))
    };
    // An editor keeps many sessions in one process.
    let shared = has(["--acp", "--experimental-acp"]);
    let is_in_ci = ["CI", "GITHUB_ACTIONS"]
        .into_iter()
        .any(|name| (around.variable)(name).as_deref() == Some("true"))
        && !has(["-i", "--prompt-interactive"])
        && !shared;
    let origin = Origin {
        agent: AGENT.name.to_owned(),
        // A terminal keeps its card through /clear and /resume, which change the session.
        key: process
            .filter(|_| !shared)
            .map_or_else(|| format!("gemini:{session}"), process_key),
        process,
        cwd: string(payload, "cwd").unwrap_or_default().into(),
        transcript: string(payload, "transcript_path")
            .filter(|path| !path.is_empty())
            .map(PathBuf::from),
        session: Some(session.to_owned()),
        headless: has(["-p", "--prompt"]) || is_in_ci,
        shared,
        ..Origin::default()
    };
    let transcript = || {
        origin
            .transcript
            .as_deref()
            .map(around.tail)
            .unwrap_or_default()
    };
    let call = || {
        calls::call(
            payload["tool_name"].as_str().unwrap_or_default(),
            &payload["tool_input"],
        )
    };
    let mut subagent = None;
    let events = match payload["hook_event_name"].as_str()? {
        "SessionStart" => vec![calls::subagents_ended(), Event::Started],
        "BeforeAgent" => vec![
            calls::subagents_ended(),
            Event::Prompted {
                text: short(payload, "prompt"),
            },
        ],
        "BeforeTool" if payload["tool_name"] == calls::SHELL => {
            let timeout = Some(inactivity_timeout(&origin.cwd, around));
            vec![Event::ToolStarted(Call {
                timeout,
                timeout_restarts: true,
                ..call()
            })]
        }
        "BeforeTool" => vec![Event::ToolStarted(call())],
        "AfterTool" => vec![Event::ToolEnded {
            call: call(),
            failed: calls::failed(&payload["tool_response"]),
        }],
        "Notification" if payload["notification_type"] == "ToolPermission" => {
            let plan = |name: &str| {
                Some((around.tail)(&plan_file(
                    origin.transcript.as_deref()?,
                    session,
                    name,
                )?))
            };
            let (asked, asker) = calls::asked(
                &payload["details"],
                &evidence::last_calls(&transcript()),
                &plan,
            );
            subagent = asker;
            vec![Event::Asked(asked)]
        }
        // No kind of notification is known to need nobody.
        "Notification" => vec![stops::notification(payload)],
        "AfterAgent" => [
            vec![calls::subagents_ended()],
            stops::turn_end(payload, &transcript(), around.now),
        ]
        .concat(),
        "SessionEnd" if payload["reason"] != "clear" => {
            let failure = stops::session_end(&transcript(), origin.headless, around);
            failure.into_iter().chain([Event::Closing]).collect()
        }
        _ => return None,
    };
    Some(Report {
        origin,
        at: around.now,
        subagent,
        events,
        ..Report::default()
    })
}

/// Gemini CLI ends a command that has written nothing for this long. Where that is turned off, its default stands in.
fn inactivity_timeout(cwd: &Path, around: &Surroundings) -> Millis {
    let set_in = |folder: PathBuf| {
        let text = (around.tail)(&folder.join(".gemini/settings.json"));
        let settings: Value =
            jsonc_parser::parse_to_serde_value(&text, &Default::default()).ok()?;
        settings["tools"]["shell"]["inactivityTimeout"].as_u64()
    };
    let seconds = set_in(cwd.to_owned()).or_else(|| set_in(around.folder("GEMINI_CLI_HOME", "")?));
    seconds
        .filter(|&seconds| seconds > 0)
        .unwrap_or(INACTIVITY_SECONDS)
        .saturating_mul(SECOND)
}

/// A session's plans are kept beside the folder of transcripts.
fn plan_file(transcript: &Path, session: &str, name: &str) -> Option<PathBuf> {
    Some(
        transcript
            .parent()?
            .parent()?
            .join(session)
            .join("plans")
            .join(Path::new(name).file_name()?),
    )
}

fn attempt(payload: &Value) -> Option<Attempt> {
    let input = &payload["tool_input"];
    match payload["tool_name"]
        .as_str()
        .filter(|_| payload["hook_event_name"] == "BeforeTool")?
    {
        calls::SHELL => string(input, "command").map(Attempt::Shell),
        "write_file" | "replace" => Some(Attempt::Edit(vec![string(input, "file_path")?.into()])),
        _ => None,
    }
}

fn steer(payload: &Value, steer: &Steer) -> Option<Value> {
    Some(match (payload["hook_event_name"].as_str()?, steer) {
        ("BeforeTool", Steer::Stop) => {
            json!({"continue": false, "stopReason": STOPPED, "decision": "deny", "reason": STOPPED_CALL})
        }
        ("AfterTool", Steer::Stop) => json!({"continue": false, "stopReason": STOPPED}),
        ("AfterTool", Steer::Message { text, .. }) => {
            json!({"hookSpecificOutput": {"hookEventName": "AfterTool", "additionalContext": from_the_user(text)}})
        }
        ("AfterAgent", Steer::Message { text, .. }) => {
            json!({"decision": "deny", "reason": from_the_user(text)})
        }
        _ => return None,
    })
}
