//! Codex: its hook payloads as events. Under its daemon an attendant takes over the requests, which
//! leaves the dialog usable. Without one the hook carries the answer, and the dialog waits for it.

pub mod asks;
mod attend;
mod commands;
mod control;
mod conversation;
mod errors;
mod evidence;
mod halts;
mod installation;
mod obstacles;
mod program;
mod prompt;
mod retry;
mod reviewer;
mod sequels;
mod turn;
mod waits;
mod workdir;

use super::{Agent, Surroundings, ending, fingerprint, patched_files, short, string, subagent};
use crate::agents::{Attempt, Gate};
use beckon_protocol::card::PieceKind;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Ignored;
use beckon_redact::text::head;
use beckon_tracker::event::{
    Asked, Call, Dialog, Event, Origin, Report, STOPPED_CALL, Steer, Stopping, Subagent, Task,
    from_the_user,
};
use serde_json::{Value, json};
use std::path::PathBuf;

/// Under Codex's folder.
const CONTROL_SOCKET: &str = "app-server-control/app-server-control.sock";

pub const AGENT: Agent = Agent {
    name: "codex",
    title: "Codex",
    installation: installation::INSTALLATION,
    files: installation::FILES,
    program: program::PROGRAM,
    read,
    answer: asks::hook_reply,
    steer,
    stopping: Stopping::RefusesCall,
    warn: |_, _| None,
    evidence: Some(evidence::EVIDENCE),
    conversation: conversation::open,
    gate: Some(Gate {
        attempt,
        folder: workdir::to_judge_in,
        reserved: None,
        refuse,
        approve: |_| None,
    }),
    attend: Some(attend::attend),
};

fn read(payload: &Value, around: &Surroundings) -> Option<Report> {
    let process = (around.process)(None);
    let arguments = process.map(around.command_line).unwrap_or_default();
    let is_server = arguments.iter().any(|argument| argument == "app-server");
    let headless = is_headless(&arguments);
    let api = control_socket(&arguments, around).filter(|_| is_server);
    let origin = Origin {
        agent: AGENT.name.to_owned(),
        key: format!("codex:{}", payload["session_id"].as_str()?),
        process,
        cwd: string(payload, "cwd").unwrap_or_default().into(),
        transcript: string(payload, "transcript_path").map(PathBuf::from),
        headless,
        session: string(payload, "session_id"),
        shared: !headless,
        takes_turns: api.is_some(),
        api,
        ..Origin::default()
    };
    let subagent = subagent(payload, "agent_id", "agent_type");
    let events = match payload["hook_event_name"].as_str()? {
        // What the reviewer passes on to a person comes to the attendant.
        "PermissionRequest" if reviewer::is_asked(payload, &arguments, around) => return None,
        "PermissionRequest" => {
            vec![Event::Asked(
                asked(payload, is_server, headless, around).ignoring(&[Ignored::EndTurn]),
            )]
        }
        "PreToolUse" => tool_started(payload, &origin, around),
        "PostToolUse" => vec![tool_ended(payload, &origin, around)],
        // It runs as the first turn starts, and no other hook does if that turn is a goal's.
        "SessionStart" if subagent.is_none() && payload["source"] != "compact" => {
            vec![Event::Started, Event::Prompted { text: None }]
        }
        "Stop" if subagent.is_none() => stopped(payload, &origin, around),
        name => vec![event(name, payload, &origin, subagent.as_ref())?],
    };
    Some(Report {
        job: None,
        origin,
        at: around.now,
        title: None,
        mode: string(payload, "permission_mode"),
        subagent,
        events,
    })
}

fn event(
    name: &str,
    payload: &Value,
    origin: &Origin,
    subagent: Option<&Subagent>,
) -> Option<Event> {
    let ended = |id: &str, evidence: &str| Event::TaskEnded {
        id: id.to_owned(),
        evidence: evidence.to_owned(),
    };
    Some(match (name, subagent) {
        ("SubagentStart", Some(Subagent { id, kind })) => Event::TaskStarted(Task {
            id: id.clone(),
            kind: PieceKind::Subagent,
            description: Some(format!("{kind} subagent")),
            file: origin.transcript.clone(),
            timeout: None,
        }),
        ("UserPromptSubmit", Some(Subagent { id, .. })) => Event::TaskAlive { id: id.clone() },
        ("SubagentStop", Some(Subagent { id, .. })) => ended(id, "the subagent handed back"),
        ("Interrupt", Some(Subagent { id, .. })) => ended(id, "the subagent was interrupted"),
        ("UserPromptSubmit", None) => Event::Prompted {
            text: short(payload, "prompt").map(asks::as_typed),
        },
        ("Interrupt", None) => Event::Interrupted,
        ("SessionEnd", None) => Event::Closing,
        _ => return None,
    })
}

/// A question fires no request's hook, so where there is no attendant its call is the only sign of it.
fn tool_started(payload: &Value, origin: &Origin, around: &Surroundings) -> Vec<Event> {
    let call = call(payload);
    let mut events = vec![Event::ToolStarted(call.clone())];
    let is_at_terminal = !origin.headless && payload["agent_id"].is_null();
    match call.tool.as_str() {
        "request_user_input" if is_at_terminal => {
            let ask = asks::of_question_call(&payload["tool_input"]);
            events.push(Event::Asked(Asked {
                wait: 0,
                ..Asked::new(RequestId::random(), call, ask, Dialog::Shown)
            }));
        }
        "clocksleep" if is_at_terminal && origin.api.is_none() => {
            events.extend(
                turn::open_question(&tail(origin, around), payload)
                    .map(|text| Event::Waiting { text }),
            );
        }
        "send_message_to_user_async" => {
            events
                .extend(short(&payload["tool_input"], "message").map(|text| Event::Noted { text }));
        }
        _ => {}
    }
    events
}

/// The terminal opens the dialog about a plan by itself, and tells nobody. An attendant hears of the other stops.
fn stopped(payload: &Value, origin: &Origin, around: &Surroundings) -> Vec<Event> {
    let tail = tail(origin, around);
    let mut message = ending(payload, "last_assistant_message");
    let mut waiting = None;
    if let Some(plan) = turn::plan(&tail, payload) {
        waiting = Some(format!("{}\n\n{plan}", turn::PLAN_DIALOG));
        message = message.or(Some(plan));
    } else if origin.api.is_none() {
        waiting = turn::goal_stop(&tail, payload).or_else(|| turn::open_question(&tail, payload));
    }
    let mut events = vec![Event::TurnEnded {
        message,
        background: None,
    }];
    events.extend(
        waiting
            .filter(|_| !origin.headless)
            .map(|text| Event::Waiting { text }),
    );
    events
}

fn tail(origin: &Origin, around: &Surroundings) -> String {
    origin
        .transcript
        .as_deref()
        .map(around.tail)
        .unwrap_or_default()
}

/// The payload has no exit code, but by now the transcript does.
fn tool_ended(payload: &Value, origin: &Origin, around: &Surroundings) -> Event {
    let call = call(payload);
    let command = call.id.as_ref().filter(|_| call.tool == "Bash");
    let code = command.and_then(|id| evidence::exit_code(&tail(origin, around), id));
    Event::ToolEnded {
        call,
        failed: code.is_some_and(|code| code != 0),
    }
}

fn is_headless(arguments: &[String]) -> bool {
    let takes_name = |flag: &str| {
        matches!(
            flag,
            "-p" | "--profile" | "-C" | "--cd" | "--add-dir" | "resume" | "fork"
        )
    };
    arguments
        .windows(2)
        .any(|pair| matches!(pair[1].as_str(), "exec" | "e" | "review") && !takes_name(&pair[0]))
}

/// Where an app server with these arguments listens.
fn control_socket(arguments: &[String], around: &Surroundings) -> Option<PathBuf> {
    let named = arguments.iter().find_map(|argument| {
        argument
            .trim_start_matches("--listen=")
            .strip_prefix("unix://")
    })?;
    if !named.is_empty() {
        return Some(named.into());
    }
    Some(around.folder("CODEX_HOME", ".codex")?.join(CONTROL_SOCKET))
}

fn call(payload: &Value) -> Call {
    let tool = string(payload, "tool_name").unwrap_or_default();
    let input = &payload["tool_input"];
    // A request adds its reason to a command's input, and trims a patch.
    let command = input["command"]
        .as_str()
        .filter(|_| matches!(tool.as_str(), "Bash" | "apply_patch"))
        .map(str::trim);
    let detail = if tool == "Bash" {
        command
    } else {
        command.and_then(|patch| patched_files(patch).next())
    };
    Call {
        id: string(payload, "tool_use_id"),
        fingerprint: fingerprint(&tool, &command.map_or_else(|| input.clone(), Value::from)),
        detail: detail.map(|detail| head(detail).to_owned()),
        timeout: waits::NAMES.iter().find_map(|name| input[name].as_u64()),
        timeout_restarts: false,
        tool,
    }
}

fn asked(payload: &Value, is_server: bool, headless: bool, around: &Surroundings) -> Asked {
    let ask = asks::of_hook(&workdir::added_to(payload, around.tail));
    let asked = |dialog| Asked::new(RequestId::random(), call(payload), ask.clone(), dialog);
    if is_server {
        // Its dialog is in another program, where no key press could be seen to bring it back.
        Asked {
            wait: 0,
            ..asked(Dialog::Shown)
        }
    } else if headless {
        let asked = asked(Dialog::Absent);
        Asked {
            wait: asked.wait.min(around.headless_wait()),
            ..asked
        }
    } else {
        asked(Dialog::Hidden)
    }
}

fn attempt(payload: &Value) -> Option<Attempt> {
    let command = payload["tool_input"]["command"]
        .as_str()
        .filter(|_| payload["hook_event_name"] == "PreToolUse")?;
    match payload["tool_name"].as_str()? {
        "Bash" => Some(Attempt::Shell(command.to_owned())),
        "apply_patch" => Some(Attempt::Edit(
            patched_files(command).map(PathBuf::from).collect(),
        )),
        _ => None,
    }
}

fn refuse(message: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": message,
    }})
}

/// No hook can end a turn, so a stop refuses each call until the model ends it.
fn steer(payload: &Value, steer: &Steer) -> Option<Value> {
    let Steer::Message { text, .. } = steer else {
        return (payload["hook_event_name"] == "PreToolUse").then(|| refuse(STOPPED_CALL));
    };
    let event = payload["hook_event_name"]
        .as_str()
        .filter(|_| payload["agent_id"].is_null())?;
    match event {
        "PostToolUse" => Some(
            json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": from_the_user(text)}}),
        ),
        "Stop" => Some(json!({"decision": "block", "reason": from_the_user(text)})),
        _ => None,
    }
}
