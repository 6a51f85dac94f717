//! OpenCode: what Beckon's plugin passes on of its events, and the API calls that the plugin makes in
//! return. The plugin is opencode/plugin.js; each session is a run, and a child session its subagent.

mod asks;
mod conversation;
mod installation;
mod obstacles;
mod program;
mod prompt;
mod stops;

use super::{Agent, Surroundings, detail, fingerprint, patched_files, short, string, subagent};
use crate::agents::{Attempt, Gate};
use beckon_protocol::card::PieceKind;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Ignored;
use beckon_tracker::event::{
    Asked, Call, Dialog, Event, Origin, Report, STOPPED_CALL, Steer, Stopping, Subagent, Task,
};
use serde_json::{Value, json};

/// The bash tool's own time limit where a call sets none.
const BASH_TIMEOUT_MS: u64 = 120_000;

pub const AGENT: Agent = Agent {
    name: "opencode",
    title: "OpenCode",
    installation: installation::INSTALLATION,
    files: installation::FILES,
    program: program::PROGRAM,
    read,
    answer: asks::answer,
    // Its plugin listens for a message or a stop. A stop also refuses the calls that were already on their way.
    steer: |payload, steer| {
        (*steer == Steer::Stop && payload["type"] == "tool.before")
            .then(|| json!({"refusal": STOPPED_CALL}))
    },
    stopping: Stopping::RefusesCall,
    warn: |_, _| None,
    evidence: None,
    conversation: conversation::open,
    gate: Some(Gate {
        attempt,
        folder: |payload| string(&payload["call"]["args"], "workdir").map(Into::into),
        reserved: None,
        refuse: |message| json!({"refusal": message}),
        approve: |_| None,
    }),
    attend: None,
};

fn read(payload: &Value, around: &Surroundings) -> Option<Report> {
    let process = (around.process)(None);
    let headless = process.is_some_and(|process| is_run(&(around.command_line)(process)));
    let origin = Origin {
        agent: AGENT.name.to_owned(),
        key: format!("opencode:{}", payload["session"].as_str()?),
        process,
        cwd: string(payload, "cwd").unwrap_or_default().into(),
        headless,
        shared: !headless,
        transcript: conversation::database(around),
        session: string(payload, "session"),
        takes_turns: !headless,
        ..Origin::default()
    };
    let subagent = subagent(&payload["child"], "id", "agent");
    // The plugin's reports wait their turn, so they say when they happened.
    let at = payload["at"].as_u64().unwrap_or(around.now);
    let events = match (payload["type"].as_str()?, &subagent) {
        ("listen", _) => Vec::new(),
        // `opencode run` answers each request at once, so only a refusal is news.
        ("permission.asked" | "question.asked", _) if headless => return None,
        ("permission.replied", _) if headless && payload["reply"] == "reject" => {
            let asked = &payload["asked"];
            vec![Event::Asked(Asked {
                wait: 0,
                ..Asked::new(
                    RequestId::random(),
                    call(&asked["call"]),
                    asks::ask(asked),
                    Dialog::Absent,
                )
            })]
        }
        ("session.status", _) => stops::status(payload, at),
        ("idle", None) => vec![stops::turn_end(payload, at)],
        (name, _) => vec![event(name, payload, subagent.as_ref())?],
    };
    Some(Report {
        job: None,
        origin,
        at,
        title: None,
        mode: string(payload, "agent"),
        subagent,
        events,
    })
}

/// Whether the command is `opencode run`, which options that all its commands take may come before.
fn is_run(command_line: &[String]) -> bool {
    let is_general = |word: &str| {
        word.starts_with("--log-level")
            || ["--print-logs", "--pure", "DEBUG", "INFO", "WARN", "ERROR"].contains(&word)
    };
    command_line
        .iter()
        .skip(1)
        .find(|word| !is_general(word))
        .is_some_and(|word| word == "run")
}

fn event(name: &str, payload: &Value, subagent: Option<&Subagent>) -> Option<Event> {
    Some(match (name, subagent) {
        ("tool.before", _) => Event::ToolStarted(call(&payload["call"])),
        ("tool.after", _) => Event::ToolEnded {
            call: call(&payload["call"]),
            failed: payload["failed"] == true,
        },
        _ if name.ends_with(".asked") => {
            // One call can ask twice, so each request goes by its own id.
            let call = Call {
                id: Some(string(payload, "id").unwrap_or_else(|| name.to_owned())),
                ..call(&payload["call"])
            };
            let mut asked =
                Asked::new(RequestId::random(), call, asks::ask(payload), Dialog::Shown)
                    .ignoring(&[Ignored::ReasonAtEndTurn]);
            if !payload["id"].is_string() {
                asked.wait = 0;
            }
            Event::Asked(asked)
        }
        _ if payload["requestID"].is_string() => {
            let allowed = match name.rsplit('.').next() {
                Some("replied") => Some(payload["reply"] != "reject"),
                Some("rejected") => Some(false),
                _ => None,
            };
            Event::Resolved {
                call: string(payload, "requestID")?,
                allowed,
            }
        }
        ("message.taken", _) => Event::MessageTaken {
            id: payload["id"].as_str()?.parse().ok()?,
            is_taken: payload["isTaken"] == true,
        },
        ("resumed", _) => Event::Prompted { text: None },
        ("prompt", Some(Subagent { id, .. })) => Event::TaskStarted(Task {
            id: id.clone(),
            kind: PieceKind::Subagent,
            description: short(&payload["child"], "title"),
            file: None,
            timeout: None,
        }),
        ("idle" | "session.deleted", Some(Subagent { id, .. })) => Event::TaskEnded {
            id: id.clone(),
            evidence: "the subagent's session ended".into(),
        },
        ("prompt", None) => Event::Prompted {
            text: short(payload, "text"),
        },
        ("session.deleted" | "dispose", None) => Event::Closing,
        _ => return None,
    })
}

fn attempt(payload: &Value) -> Option<Attempt> {
    let args = &payload["call"]["args"];
    match payload["call"]["tool"]
        .as_str()
        .filter(|_| payload["type"] == "tool.before")?
    {
        "bash" => string(args, "command").map(Attempt::Shell),
        "edit" | "write" => Some(Attempt::Edit(vec![string(args, "filePath")?.into()])),
        "apply_patch" => Some(Attempt::Edit(
            patched_files(args["patchText"].as_str()?)
                .map(Into::into)
                .collect(),
        )),
        _ => None,
    }
}

fn call(call: &Value) -> Call {
    let tool = string(call, "tool").unwrap_or_default();
    let args = &call["args"];
    Call {
        id: string(call, "id"),
        fingerprint: fingerprint(&tool, args),
        detail: detail(
            args,
            &[
                "command",
                "filePath",
                "url",
                "pattern",
                "query",
                "description",
            ],
        ),
        timeout: (tool == "bash").then(|| args["timeout"].as_u64().unwrap_or(BASH_TIMEOUT_MS)),
        timeout_restarts: false,
        tool,
    }
}
