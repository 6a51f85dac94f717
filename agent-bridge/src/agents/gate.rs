//! What the guards and auto-approve need to know of an agent's tool calls.

use super::AGENTS;
use crate::judge::place::{Place, Variables, repository_around};
use crate::judge::readonly::Reserved;
use crate::sys::home::Home;
use beckon_protocol::request::Ask;
use beckon_tracker::event::Call;
use serde_json::Value;
use std::io;
use std::path::{Path, PathBuf};

/// How one agent's tool calls are judged before they run.
pub struct Gate {
    /// What the tool would do, if this is the event that comes before a tool.
    pub attempt: fn(&Value) -> Option<Attempt>,
    /// The folder that the call names for its command, which may be relative to the session's.
    pub folder: fn(&Value) -> Option<PathBuf>,
    /// What the hook prints to refuse the call with a message for the model.
    pub refuse: fn(&str) -> Value,
    /// Only for an agent whose own deny and ask rules outrank what `approve` prints.
    pub approve: fn(&Value) -> Option<Approval>,
    /// Reads what those rules keep for the user to decide. Without it, nothing is approved.
    pub reserved: Option<fn(&Place) -> Option<Reserved>>,
}

pub enum Attempt {
    Shell(String),
    /// A command for a tool that follows it in the background, whose proper job is to wait.
    Watch(String),
    Edit(Vec<PathBuf>),
}

pub struct Approval {
    pub reply: Value,
    /// What the audit record shows.
    pub call: Call,
    pub ask: Ask,
}

/// A command that this process's agent would run in `cwd`. Unless the agent names its project,
/// that is the repository around `cwd`, or else `cwd`.
pub fn place(cwd: &Path, project: Option<&Path>, home: &Home) -> io::Result<Place> {
    let cwd = std::path::absolute(Path::new(".").join(cwd))?;
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    Ok(Place {
        project: std::path::absolute(project.unwrap_or_else(|| repository_around(&cwd)))?,
        home: std::env::home_dir().unwrap_or_default(),
        beckon_home: home.path().into(),
        bridge: std::env::current_exe().unwrap_or_default(),
        variables: Variables(
            std::env::vars_os()
                .map(|(name, value)| (text(name), text(value)))
                .collect(),
        ),
        agents: AGENTS.iter().map(|agent| &agent.files).collect(),
        cwd,
    })
}

/// What the user's own rules reserve, for the agent that auto-approve can answer. `None` if they cannot be read.
pub fn reserved(place: &Place) -> Option<Reserved> {
    let read = AGENTS
        .iter()
        .find_map(|agent| agent.gate.as_ref()?.reserved)?;
    read(place)
}
