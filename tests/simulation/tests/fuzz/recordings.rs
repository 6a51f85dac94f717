//! What each real agent sent and wrote, and the surroundings to read it in.

use crate::mutate;
use agent_bridge::agents::{self, Agent, Surroundings};
use beckon_tracker::event::Report;
use beckon_tracker::{Context, Process, Reach};
use serde_json::Value;

pub const CONTEXT: Context = Context {
    now: 1_900_000_000_000,
    reach: Reach::Answerable,
};

pub struct Recorded {
    pub adapter: &'static Agent,
    /// Each is the payloads of one session.
    pub sessions: Vec<Vec<Value>>,
    pub transcripts: Vec<Vec<Value>>,
    /// Ways to start the agent that its adapter tells apart.
    pub command_lines: &'static [&'static str],
}

pub fn agents() -> [Recorded; 4] {
    let all: [(_, &[_]); 4] = [
        ("claude", &["claude", "claude -p"]),
        (
            "codex",
            &["codex", "codex exec", "codex app-server --listen=unix://"],
        ),
        ("gemini", &["gemini", "gemini -p", "gemini --acp"]),
        ("opencode", &["opencode", "opencode run"]),
    ];
    all.map(|(name, command_lines)| Recorded {
        adapter: agents::find(name).unwrap(),
        sessions: files(name, ""),
        transcripts: files(name, "transcript"),
        command_lines,
    })
}

/// The lines of an agent's files `NAME.KIND.jsonl`.
pub fn files(agent: &str, kind: &str) -> Vec<Vec<Value>> {
    let paths = mutate::files_in(&format!("agent-bridge/fixtures/{agent}")).into_iter();
    let wanted = paths.filter(|path| {
        path.extension().is_some_and(|end| end == "jsonl")
            && path.with_extension("").extension().unwrap_or_default() == kind
    });
    let parse = |text: String| {
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    wanted
        .map(|path| parse(std::fs::read_to_string(path).unwrap()))
        .collect()
}

impl Recorded {
    pub fn read(&self, payload: &Value, command_line: &str, transcript: &str) -> Option<Report> {
        let around = Surroundings {
            now: CONTEXT.now,
            variable: &|name| {
                matches!(name, "CLAUDE_PID" | "BECKON_ANSWER_WAIT" | "HOME").then(|| "1".into())
            },
            process: &|_| Some(Process { pid: 1, start: 1 }),
            command_line: &|_| command_line.split(' ').map(str::to_owned).collect(),
            tail: &|_| transcript.to_owned(),
        };
        (self.adapter.read)(payload, &around)
    }
}
