//! Claude Code: its hook payloads as events. Unknown events and fields are passed over, but for notifications.

mod asks;
mod conversation;
mod evidence;
mod forms;
mod gate;
mod installation;
mod launch;
mod obstacles;
mod program;
mod prompt;
mod stops;

use super::{
    Agent, Surroundings, detail, ending, fingerprint, process_key, short, string, subagent,
};
use beckon_protocol::card::PieceKind;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::{Ask, Choice, Ignored};
use beckon_tracker::Process;
use beckon_tracker::event::{
    Asked, Call, Dialog, Event, Origin, Report, STOPPED, STOPPED_CALL, Steer, Stopping, Task,
    from_the_user,
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// The Bash tool's own time limit where a call sets none.
const BASH_TIMEOUT_MS: u64 = 120_000;

pub const AGENT: Agent = Agent {
    name: "claude",
    title: "Claude Code",
    installation: installation::INSTALLATION,
    files: installation::FILES,
    program: program::PROGRAM,
    read,
    answer,
    steer,
    stopping: Stopping::EndsTurn,
    warn,
    evidence: Some(evidence::EVIDENCE),
    conversation: conversation::open,
    gate: Some(gate::GATE),
    attend: None,
};

fn read(payload: &Value, around: &Surroundings) -> Option<Report> {
    let session = payload["session_id"].as_str()?;
    let process = agent_process(around);
    let folder = around.folder("CLAUDE_CONFIG_DIR", ".claude");
    let origin = Origin {
        agent: AGENT.name.to_owned(),
        // A terminal keeps its card through /clear and /resume, which change the session.
        key: process.map_or_else(|| format!("claude:{session}"), process_key),
        process,
        cwd: string(payload, "cwd").unwrap_or_default().into(),
        transcript: string(payload, "transcript_path").map(PathBuf::from),
        session: Some(session.to_owned()),
        status_file: folder
            .zip(process)
            .map(|(folder, process)| folder.join(format!("sessions/{}.json", process.pid))),
        headless: is_headless(process, around),
        call_logs: evidence::call_logs(around),
        ..Origin::default()
    };
    Some(Report {
        job: None,
        events: events(payload, &origin, around)?,
        origin,
        at: around.now,
        title: string(payload, "session_title"),
        mode: string(payload, "permission_mode"),
        subagent: subagent(payload, "agent_id", "agent_type"),
    })
}

/// Where the agent does not name its process, it is the hook's caller, if that looks like the agent: a
/// script's own process says nothing of when a session ends.
fn agent_process(around: &Surroundings) -> Option<Process> {
    let pid = (around.variable)("CLAUDE_PID").and_then(|pid| pid.parse().ok());
    let is_agent = |word: &String| {
        Path::new(word)
            .iter()
            .any(|part| part == "claude" || part == "claude-code")
    };
    (around.process)(pid).filter(|&process| {
        pid.is_some() || (around.command_line)(process).iter().take(2).any(is_agent)
    })
}

fn events(payload: &Value, origin: &Origin, around: &Surroundings) -> Option<Vec<Event>> {
    let field = |name| payload[name].as_str().unwrap_or_default();
    Some(match field("hook_event_name") {
        "SessionStart" if field("source") == "compact" => {
            vec![Event::Compacting { ongoing: false }]
        }
        // Claude Code keeps a spare one started, which is no run until it is given a prompt.
        "SessionStart" if field("source") == "startup" && is_job(around) => return None,
        "SessionStart" if field("source") == "fork" => {
            vec![moved(origin, around).unwrap_or(Event::Started)]
        }
        "SessionStart" => vec![Event::Started],
        "PreCompact" => vec![Event::Compacting { ongoing: true }],
        "UserPromptSubmit" if field("prompt").starts_with(evidence::NOTIFICATION) => {
            evidence::task_ends(field("prompt"))
                .chain([Event::Prompted { text: None }])
                .collect()
        }
        "UserPromptSubmit" => vec![Event::Prompted {
            text: short(payload, "prompt"),
        }],
        "PreToolUse" => vec![Event::ToolStarted(call(payload))],
        "PermissionRequest" => vec![Event::Asked(asked(payload, origin, around))],
        "PostToolUse" => {
            let ended = Event::ToolEnded {
                call: call(payload),
                failed: false,
            };
            [ended]
                .into_iter()
                .chain(task_change(payload, origin))
                .collect()
        }
        "PostToolUseFailure" => {
            let interrupted = payload["is_interrupt"] == true;
            let ended = Event::ToolEnded {
                call: call(payload),
                failed: !interrupted,
            };
            [ended]
                .into_iter()
                .chain(interrupted.then_some(Event::Interrupted))
                .collect()
        }
        "Elicitation" => vec![Event::Asked(forms::asked(
            payload,
            listener(origin, around),
            around,
        ))],
        "ElicitationResult" => vec![forms::resolved(payload)],
        "Notification" => stops::notification(payload)?,
        "Interrupt" => vec![stops::interrupt(payload)],
        "Stop" => {
            let background = payload["background_tasks"]
                .as_array()
                .map(|tasks| listed(tasks, origin));
            vec![Event::TurnEnded {
                message: ending(payload, "last_assistant_message"),
                background,
            }]
        }
        "StopFailure" => vec![stops::failure(payload)],
        "SubagentStart" => vec![Event::TaskAlive {
            id: string(payload, "agent_id")?,
        }],
        // Its `background_tasks` still names the subagent that is stopping, so it is not read.
        "SubagentStop" => {
            vec![Event::TaskEnded {
                id: string(payload, "agent_id")?,
                evidence: "the subagent handed back".into(),
            }]
        }
        "SessionEnd"
            if origin.process.is_none() || !matches!(field("reason"), "clear" | "resume") =>
        {
            vec![Event::Closing]
        }
        _ => return None,
    })
}

pub fn call(payload: &Value) -> Call {
    let tool = string(payload, "tool_name").unwrap_or_default();
    let input = &payload["tool_input"];
    Call {
        id: string(payload, "tool_use_id"),
        fingerprint: fingerprint(&tool, input),
        detail: detail(
            input,
            &[
                "command",
                "file_path",
                "notebook_path",
                "url",
                "pattern",
                "query",
                "description",
            ],
        ),
        timeout: input["timeout"]
            .as_u64()
            .or((tool == "Bash").then_some(BASH_TIMEOUT_MS)),
        timeout_restarts: false,
        tool,
    }
}

fn answer(payload: &Value, choice: &Choice) -> Option<Value> {
    if payload["hook_event_name"] == "Elicitation" {
        forms::answer(payload, choice)
    } else {
        asks::answer(payload, choice)
    }
}

/// Who Claude Code puts its questions to, beside the hook.
#[derive(Clone, Copy, PartialEq)]
enum Listener {
    Terminal,
    /// A program on the Agent SDK. It has no terminal, yet Claude Code waits for it.
    App,
    Nobody,
}

fn listener(origin: &Origin, around: &Surroundings) -> Listener {
    if !origin.headless {
        return Listener::Terminal;
    }
    let arguments = origin
        .process
        .map(around.command_line)
        .unwrap_or_default()
        .join("=");
    if arguments.contains("=--permission-prompt-tool=stdio") {
        Listener::App
    } else {
        Listener::Nobody
    }
}

fn is_headless(process: Option<Process>, around: &Surroundings) -> bool {
    let scripted =
        |arg: &String| arg == "-p" || arg == "--print" || arg.starts_with("--output-format");
    match (around.variable)("CLAUDE_CODE_SESSION_ATTENDED") {
        Some(attended) if !is_job(around) => attended == "0",
        _ => process.is_some_and(|process| (around.command_line)(process).iter().any(scripted)),
    }
}

/// A background session (`claude --bg`, or the left arrow key), or something that one started. It calls
/// itself unattended, yet it shows dialogs and waits on them.
fn is_job(around: &Surroundings) -> bool {
    (around.variable)("CLAUDE_JOB_DIR").is_some()
}

/// A session that is sent to the background goes on as a copy, and its job's file names the original.
fn moved(origin: &Origin, around: &Surroundings) -> Option<Event> {
    let job = (around.tail)(&Path::new(&(around.variable)("CLAUDE_JOB_DIR")?).join("state.json"));
    let session = string(&serde_json::from_str(&job).ok()?, "movedFromSessionId")?;
    Some(Event::Moved {
        from: origin
            .transcript
            .as_ref()?
            .with_file_name(format!("{session}.jsonl")),
    })
}

fn asked(payload: &Value, origin: &Origin, around: &Surroundings) -> Asked {
    let dialog = match listener(origin, around) {
        Listener::Nobody => Dialog::Absent,
        Listener::Terminal if payload.get("agent_id").is_some() => Dialog::Hidden,
        Listener::Terminal | Listener::App => Dialog::Shown,
    };
    // An interrupt takes the place of the denial's message.
    let mut asked = Asked::new(
        RequestId::random(),
        call(payload),
        asks::ask(payload),
        dialog,
    )
    .ignoring(&[Ignored::ReasonAtEndTurn]);
    if matches!(asked.ask, Ask::Plan { .. }) {
        asked.plan_file = string(&payload["tool_input"], "planFilePath").map(PathBuf::from);
    }
    if dialog == Dialog::Absent {
        asked.wait = asked.wait.min(around.headless_wait());
    }
    asked
}

/// The piece of background work that a finished tool call started or stopped.
fn task_change(payload: &Value, origin: &Origin) -> Option<Event> {
    let input = &payload["tool_input"];
    let response = &payload["tool_response"];
    let started = |id: String, kind, timeout| {
        let file = string(response, "backgroundOutputPath")
            .map(PathBuf::from)
            .or_else(|| own_transcript(kind, &id, origin));
        Some(Event::TaskStarted(Task {
            id,
            kind,
            description: description(input),
            file,
            timeout,
        }))
    };
    match payload["tool_name"].as_str()? {
        "TaskStop" | "KillShell" => evidence::task_stop(response),
        "Monitor" => {
            let timeout = response["timeoutMs"]
                .as_u64()
                .filter(|_| response["persistent"] != true);
            started(string(response, "taskId")?, PieceKind::Monitor, timeout)
        }
        "Agent" | "Task" if response["isAsync"] == true => {
            started(string(response, "agentId")?, PieceKind::Subagent, None)
        }
        _ => started(
            string(response, "backgroundTaskId")?,
            PieceKind::Shell,
            None,
        ),
    }
}

fn listed(tasks: &[Value], origin: &Origin) -> Vec<Task> {
    let task = |task: &Value| {
        let id = string(task, "id")?;
        let kind = match task["type"].as_str() {
            Some("shell") => PieceKind::Shell,
            Some("subagent") => PieceKind::Subagent,
            Some("monitor") => PieceKind::Monitor,
            _ => PieceKind::Other,
        };
        Some(Task {
            file: own_transcript(kind, &id, origin),
            id,
            kind,
            description: description(task),
            timeout: None,
        })
    };
    tasks
        .iter()
        .filter(|task| !evidence::is_over(task["status"].as_str().unwrap_or_default()))
        .filter_map(task)
        .collect()
}

fn description(task: &Value) -> Option<String> {
    ["description", "command"]
        .iter()
        .find_map(|field| short(task, field).filter(|text| !text.is_empty()))
}

fn own_transcript(kind: PieceKind, id: &str, origin: &Origin) -> Option<PathBuf> {
    let session = origin
        .transcript
        .as_ref()
        .filter(|_| kind == PieceKind::Subagent && !id.contains('/'))?;
    Some(
        session
            .with_extension("")
            .join(format!("subagents/agent-{id}.jsonl")),
    )
}

fn steer(payload: &Value, steer: &Steer) -> Option<Value> {
    let event = payload["hook_event_name"].as_str()?;
    let follows_call =
        matches!(event, "PostToolUse" | "PostToolUseFailure") && payload.get("agent_id").is_none();
    match steer {
        // Ending the turn alone would still let this call run.
        Steer::Stop if event == "PreToolUse" => {
            let mut reply = (gate::GATE.refuse)(STOPPED_CALL);
            reply["continue"] = false.into();
            reply["stopReason"] = STOPPED.into();
            Some(reply)
        }
        Steer::Stop if follows_call => Some(json!({"continue": false, "stopReason": STOPPED})),
        Steer::Message { text, .. } if follows_call => Some(
            json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": from_the_user(text)}}),
        ),
        _ => None,
    }
}

/// No hook's message shows while a dialog is open, so the warning comes as the turn starts.
fn warn(payload: &Value, warning: &str) -> Option<Value> {
    let is_typed = payload["prompt"]
        .as_str()
        .is_some_and(|prompt| !prompt.starts_with(evidence::NOTIFICATION));
    (payload["hook_event_name"] == "UserPromptSubmit" && is_typed)
        .then(|| json!({"systemMessage": warning}))
}
