//! What the guards and auto-approve need to know of an agent's tool calls.

use crate::judge::place::Place;
use crate::judge::readonly::Reserved;
use crate::tracker::event::Call;
use beckon_protocol::request::Ask;
use serde_json::Value;
use std::path::PathBuf;

/// How one agent's tool calls are judged before they run.
pub struct Gate {
    /// What the tool would do, if this is the event that comes before a tool.
    pub attempt: fn(&Value) -> Option<Attempt>,
    /// The folder that the call names for its command, which may be relative to the session's.
    pub folder: fn(&Value) -> Option<PathBuf>,
    /// The variable that holds the project's folder, if the agent sets one.
    pub project_variable: &'static str,
    /// What the hook prints to refuse the call with a message for the model.
    pub refuse: fn(&str) -> Value,
    /// Only for an agent whose own deny and ask rules outrank what `approve` prints.
    pub approve: fn(&Value, &Place) -> Option<Approval>,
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
    /// What the user's own rules keep for the user to decide.
    pub reserved: Reserved,
}
