//! The agents. Each has a folder, and in it one [`Agent`] that holds all that is known of it. Above all, that turns
//! its payloads into the tracker's events, and an answer into its reply. Nothing else names an agent.

pub mod attendant;
pub mod claude;
pub mod codex;
pub mod conversation;
mod gate;
mod gemini;
mod input;
pub mod install;
pub mod limits;
mod opencode;
pub mod overwrites;
pub mod programs;
pub mod prompts;

pub use gate::{Approval, Attempt, Gate, place, reserved};

use crate::judge::place::AgentFiles;
pub use input::patched_files;
use input::{Fields, detail, questions_in};
use install::installation::Installation;
use programs::Program;

use crate::agents::attendant::Attendant;
use beckon_protocol::Millis;
use beckon_protocol::request::Choice;
use beckon_tracker::event::{Event, Origin, Report, Status, Steer, Stopping, Subagent};
use beckon_tracker::{Process, process_key};
use serde_json::Value;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

pub const AGENTS: &[&Agent] = &[
    &claude::AGENT,
    &codex::AGENT,
    &opencode::AGENT,
    &gemini::AGENT,
];

pub struct Agent {
    /// Its program, and as in `agent-bridge hook NAME`.
    pub name: &'static str,
    /// For people.
    pub title: &'static str,
    pub installation: Installation,
    pub files: AgentFiles,
    pub program: Program,
    /// A hook's payload as a report, or `None` where it is not one.
    pub read: fn(&Value, &Surroundings) -> Option<Report>,
    /// What the hook prints to give a device's answer to the request in its payload.
    pub answer: fn(&Value, &Choice) -> Option<Value>,
    /// What the hook prints to pass on a message or a stop, where this event can.
    pub steer: fn(&Value, &Steer) -> Option<Value>,
    /// What the main agent does when a hook passes on a stop.
    pub stopping: Stopping,
    /// What the hook prints to show a warning at the terminal, where this event can.
    pub warn: fn(&Value, &str) -> Option<Value>,
    pub evidence: Option<Evidence>,
    pub conversation: conversation::Open,
    /// Absent where the agent cannot be stopped before a tool runs.
    pub gate: Option<Gate>,
    /// Attends a run whose origin has an `api`, until the run ends.
    pub attend: Option<fn(Attendant)>,
}

/// How to read what an agent leaves in files and processes, where its hooks are silent.
pub struct Evidence {
    pub status: fn(&[u8], &Origin) -> Option<StatusFile>,
    /// What one line of a transcript shows, and when.
    pub transcript: fn(&str) -> Option<Shown>,
    /// A reader of the lines on which pieces of background work began, for a daemon that has lost its list.
    pub starts: Option<fn(Origin) -> Reader>,
    /// Whether a subagent's transcript ends on this line because the subagent handed back; `None` for a
    /// line that is not part of the conversation.
    pub handed_back: fn(&str) -> Option<bool>,
    /// The agent's own words on a transcript line.
    pub words: fn(&str) -> Option<String>,
    /// Whether a child process with these arguments is running this shell command.
    pub runs_command: fn(&[String], &str) -> bool,
    /// For an agent that redraws its terminal all through a turn: why it has stopped doing so, given the end
    /// of its transcript and the time.
    pub still: Option<fn(&str, Millis) -> Event>,
    /// For an agent that tells nothing of a command while it runs: whether a child process with these arguments is
    /// the shell of one.
    pub is_shell: Option<fn(&[String]) -> bool>,
    /// The call whose start a line of the origin's `call_logs` tells of, given the log's path.
    pub logged_call: fn(&str, &Path, &Origin) -> Option<LoggedCall>,
}

/// A call of which only the start and the tool are known.
pub struct LoggedCall {
    pub at: Millis,
    pub tool: String,
}

/// Events, and when they happened.
pub type Shown = (Millis, Vec<Event>);
/// Takes a transcript's lines in order, where one means nothing without an earlier one.
pub type Reader = Box<dyn FnMut(&str) -> Option<Shown>>;

pub struct StatusFile {
    pub status: Option<Status>,
    /// The agent's own word for what it waits on.
    pub waiting_for: Option<String>,
    /// When the status last changed.
    pub at: Millis,
    pub title: Option<String>,
}

/// What a hook knows beside its payload. Adapters read the machine through it, so recorded payloads replay.
pub struct Surroundings<'a> {
    pub now: Millis,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// The process with this id, or with `None` the one that started the hook.
    pub process: &'a dyn Fn(Option<u32>) -> Option<Process>,
    pub command_line: &'a dyn Fn(Process) -> Vec<String>,
    /// The end of a transcript, or the whole of a small file.
    pub tail: &'a dyn Fn(&Path) -> String,
}

impl Surroundings<'_> {
    /// How long a request of a run with no dialog waits for a device. Only the wrapper sets it, so a
    /// script's own run is never held up.
    pub fn headless_wait(&self) -> Millis {
        let seconds =
            (self.variable)("BECKON_ANSWER_WAIT").and_then(|seconds| seconds.parse::<u64>().ok());
        seconds
            .unwrap_or(0)
            .saturating_mul(1000)
            .min(beckon_protocol::request::ANSWERABLE_FOR)
    }

    fn folder(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        own_folder(self.variable, variable, usual)
    }
}

/// An agent's own folder: where the variable `moved_by` says, else `usual` in the home folder.
fn own_folder(
    variable: &dyn Fn(&str) -> Option<String>,
    moved_by: &str,
    usual: &str,
) -> Option<PathBuf> {
    let moved = variable(moved_by).map(PathBuf::from);
    moved.or_else(|| Some(Path::new(&variable("HOME")?).join(usual)))
}

pub fn find(name: &str) -> Option<&'static Agent> {
    AGENTS.iter().copied().find(|agent| agent.name == name)
}

pub fn fingerprint(tool: &str, input: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    (tool, input).hash(&mut hasher);
    hasher.finish()
}

/// A time in the form of RFC 3339.
pub fn time(value: &Value) -> Option<Millis> {
    value
        .as_str()?
        .parse::<jiff::Timestamp>()
        .ok()?
        .as_millisecond()
        .try_into()
        .ok()
}

/// A string field, owned.
pub fn string(value: &Value, field: &str) -> Option<String> {
    value[field].as_str().map(str::to_owned)
}

/// As much of a string field as could ever be shown of it.
fn short(value: &Value, field: &str) -> Option<String> {
    Some(beckon_redact::text::head(value[field].as_str()?).to_owned())
}

/// The same for a message, whose end matters most.
fn ending(value: &Value, field: &str) -> Option<String> {
    Some(beckon_redact::text::ending(value[field].as_str()?).to_owned())
}

/// The subagent that two fields name, if one is named.
fn subagent(value: &Value, id: &str, kind: &str) -> Option<Subagent> {
    Some(Subagent {
        id: string(value, id)?,
        kind: string(value, kind).unwrap_or_default(),
    })
}

/// What the model reads of a denial.
fn denial(reason: &str) -> &str {
    if reason.trim().is_empty() {
        "The user denied this."
    } else {
        reason
    }
}
