//! What tells one run from another: its process, who started it, and its project. `sys` finds these out.

use serde::{Deserialize, Serialize};

/// An id with its start time, since ids are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// In the system's own unit.
    pub start: u64,
}

impl Process {
    /// Stands for this process of another PID namespace. No process here has the id 0, so nothing is read of the
    /// wrong one.
    pub fn out_of_sight(self) -> Self {
        Self { pid: 0, start: (self.start << 32) | u64::from(self.pid) }
    }

    pub fn is_out_of_sight(self) -> bool {
        self.pid == 0
    }
}

/// A run's key, for an agent that has one process for each run.
pub fn process_key(process: Process) -> String {
    format!("{}@{}", process.pid, process.start)
}

/// Who started a process. Detaching gives it a new parent, but leaves its environment as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// Nearest first.
    pub ancestors: Vec<Process>,
    pub pids: Vec<u32>,
    pub sessions: Vec<String>,
    pub run_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// The name of the repository's main folder, so that its worktrees share it; else the folder's own.
    pub name: String,
    /// A short commit id where no branch is checked out.
    pub branch: Option<String>,
}
