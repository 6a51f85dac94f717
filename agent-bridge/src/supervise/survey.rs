//! This user's live agent processes, and what each one inherited that names who started it.

use crate::agents::install::{self, Prospect};
use crate::agents::{AGENTS, Agent, programs};
use crate::sys::clock;
use crate::sys::home::Home;
use crate::sys::process::{self, ProcessExt};
use beckon_protocol::{Millis, SECOND};
use beckon_redact as redact;
use beckon_tracker::{Lineage, Process};
use std::collections::HashMap;
use std::path::Path;

/// A script, and the script again with other flags for its interpreter.
const MAX_LAUNCHERS: usize = 3;
/// Linux gives a process's start in hundredths of a second.
const START_TIME_ERROR: Millis = 20;

/// One agent, which may be a launcher and the processes that it starts to do the work.
#[derive(Clone)]
pub struct Running {
    pub kind: &'static Agent,
    pub arguments: Vec<String>,
    /// The launcher first.
    pub processes: Vec<Process>,
}

impl Running {
    /// Redacted, on one line.
    pub fn command_line(&self) -> String {
        let words = [self.kind.name.to_owned()]
            .into_iter()
            .chain(self.arguments.iter().cloned());
        redact::command_line(&words.collect::<Vec<_>>())
    }

    /// For one that has reported nothing: whether it was started with hooks that its first prompt will run.
    pub fn awaits_first_prompt(&self, cwd: &Path) -> bool {
        let launcher = self.processes[0];
        if !self.kind.program.is_silent_until_prompted || process::terminal(launcher.pid).is_none()
        {
            return false;
        }
        let environment = process::Environment::of(launcher.pid);
        let variable = |name: &str| environment.get(name);
        let times = install::hooks_written(self.kind, &variable, cwd).zip(launcher.started_at());
        times.is_some_and(|(written, started)| written <= started + START_TIME_ERROR)
            && install::prospect(self.kind, &self.arguments, &variable, cwd) == Prospect::Ready
    }
}

/// Oldest first, so that a worker comes after whoever started it.
pub fn agents() -> Vec<Running> {
    agents_among(process::own())
}

/// An agent's process, and then those that launched it.
pub fn with_launchers(process: Process) -> Vec<Process> {
    let agents = agents_among(
        process
            .ancestors()
            .take(MAX_LAUNCHERS)
            .chain([process])
            .map(|one| one.pid)
            .collect(),
    );
    let own = agents
        .into_iter()
        .find(|agent| agent.processes.contains(&process));
    own.map_or(vec![process], |agent| {
        agent.processes.into_iter().rev().collect()
    })
}

pub fn is_no_agent(process: Process) -> bool {
    programs::recognise(&process::command_line(process.pid)).is_none()
}

/// It is a background session, or a spare one, under a supervisor that serves all of the user's terminals.
/// Whoever happened to start the supervisor did not start this.
pub fn is_hosted(process: Process) -> bool {
    let is_flag = |word: &String| {
        AGENTS
            .iter()
            .any(|agent| agent.program.session_host == Some(word))
    };
    process
        .parent()
        .is_some_and(|parent| process::command_line(parent.pid).iter().any(is_flag))
}

pub fn agents_among(pids: Vec<u32>) -> Vec<Running> {
    let recognised = |pid| {
        let line = process::command_line(pid);
        let (agent, arguments) = programs::recognise(&line)?;
        Some((Process::find(pid)?, agent, arguments.to_vec()))
    };
    let mut found: Vec<_> = pids.into_iter().filter_map(recognised).collect();
    found.sort_by_key(|(process, ..)| (process.start, process.pid));
    let mut agents = Vec::<Running>::new();
    let mut index = HashMap::new();
    for (process, agent, arguments) in found {
        let launcher = process
            .parent()
            .and_then(|parent| index.get(&parent).copied());
        let at = launcher.filter(|&at: &usize| {
            agents[at].kind.name == agent.name && agents[at].arguments == arguments
        });
        let at = at.unwrap_or_else(|| {
            agents.push(Running {
                kind: agent,
                arguments,
                processes: Vec::new(),
            });
            agents.len() - 1
        });
        agents[at].processes.push(process);
        index.insert(process, at);
    }
    agents
}

pub fn lineage(process: Process, home: &Home) -> Lineage {
    let environment = process::Environment::of(process.pid);
    let pids = AGENTS
        .iter()
        .filter_map(|agent| environment.get(agent.program.pid_variable?)?.parse().ok());
    Lineage {
        ancestors: process.ancestors().collect(),
        pids: pids.filter(|&pid| pid != process.pid).collect(),
        sessions: AGENTS
            .iter()
            .filter_map(|agent| environment.get(agent.program.session_variable?))
            .collect(),
        // People choose these, so another bridge may have a run of the same id.
        run_id: environment
            .get("FLEET_RUN_ID")
            .filter(|_| !is_anothers(process, home)),
    }
}

/// Whether its hooks would report to another bridge, whose business it then is, or whether that cannot be told now.
pub fn is_anothers(process: Process, home: &Home) -> bool {
    let environment = process::Environment::of(process.pid);
    if environment.is_empty() {
        let is_starting = process
            .started_at()
            .is_some_and(|started| clock::now() < started + SECOND);
        return is_starting || process::command_line(process.pid).is_empty();
    }
    let differ = |ours: &Path, its: String| {
        let its = process::cwd(process.pid).unwrap_or_default().join(its);
        its != ours
            && its
                .canonicalize()
                .ok()
                .is_none_or(|its| Some(its) != ours.canonicalize().ok())
    };
    match environment.get("BECKON_HOME") {
        Some(its) => differ(home.path(), its),
        None => std::env::home_dir()
            .zip(environment.get("HOME"))
            .is_some_and(|(ours, its)| differ(&ours, its)),
    }
}
