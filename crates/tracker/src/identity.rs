//! What tells one run from another: its process, who started it, and its project. The daemon finds these out.

use beckon_protocol::ids::{Digest, RunId};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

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
        Self {
            pid: 0,
            start: (self.start << 32) | u64::from(self.pid),
        }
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

/// What the system says of a process that reports for the first time.
#[derive(Clone, Debug, Default)]
pub struct Introduction {
    pub lineage: Lineage,
    /// The agent's process, and then those that launched it.
    pub launchers: Vec<Process>,
    /// It is under a supervisor that serves all of the user's terminals, so whoever started that did not start this.
    pub is_hosted: bool,
    /// Where its hooks run in a server that those terminals share: the run of this session's terminal.
    pub served: Option<RunId>,
    /// For a wrapper: the runs whose processes are below it.
    pub runs_below: Vec<RunId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// The name of the repository's main folder, so that its worktrees share it; else the folder's own.
    pub name: String,
    /// See [`beckon_protocol::card::Card::site`].
    #[serde(default)]
    pub site: Option<Digest>,
    /// A short commit id where no branch is checked out.
    pub branch: Option<String>,
    /// The run's folder with its links resolved. It is absent until this daemon has read it.
    #[serde(skip)]
    pub real_folder: Option<PathBuf>,
}

impl Project {
    pub fn name_of(folder: &Path) -> String {
        folder
            .file_name()
            .unwrap_or(folder.as_os_str())
            .to_string_lossy()
            .into_owned()
    }
}
