//! Who started whom: finds a run's parent, finds the workers that report nothing, and writes the ledger.

use crate::ipc::overview::Stray;
use crate::supervise::ledger::{self, Entry, Spawn};
use crate::supervise::survey::{self, Running};
use crate::sys::home::Home;
use crate::sys::process;
use crate::text;
use crate::tracker::event::{Event, Origin, Report};
use crate::tracker::{Lineage, Process, Project, Run, Source, Tracker, process_key};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;

/// The pause before the survey that follows a tool. It doubles after each survey until the next tool.
const FIRST_PAUSE: Millis = SECOND;
const LONGEST_PAUSE: Millis = 60 * SECOND;
const MAX_COMMAND_CHARS: usize = 120;
const MAX_PATH_CHARS: usize = 300;

pub struct Spawns {
    home: Home,
    pub next_survey: Option<Millis>,
    pause: Millis,
    /// As of the last survey.
    pub strays: Vec<Stray>,
    pub trouble: Option<String>,
}

impl Spawns {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), next_survey: None, pause: FIRST_PAUSE, strays: Vec::new(), trouble: None }
    }

    /// A tool or a wrapped command may start a worker.
    pub fn reported(&mut self, report: &Report, now: Millis) {
        let acts = |event: &Event| matches!(event, Event::ToolStarted(_) | Event::ToolEnded { .. } | Event::Wrapped(_));
        if report.events.iter().any(acts) {
            self.pause = FIRST_PAUSE;
            self.next_survey = Some(self.next_survey.unwrap_or(Millis::MAX).min(now + FIRST_PAUSE));
        }
    }

    /// Makes a run of each worker that has reported nothing, and gives them.
    pub fn survey(&mut self, tracker: &mut Tracker, now: Millis) -> Vec<RunId> {
        let mut added = Vec::new();
        let agents = survey::agents();
        self.strays.clear();
        for agent in &agents {
            let process = agent.processes[0];
            let was_attached = tracker.nearest(&[process]).filter(|run| run.supervision.attached);
            if let Some(run) = was_attached.filter(|run| !is_below(tracker, run.parent.as_ref(), process)) {
                tracker.update(&run.id.clone(), |run| run.supervision.attached = false);
            }
            let Some(cwd) = process::cwd(process.pid).filter(|_| !is_registered(agent, &agents, tracker)) else {
                continue;
            };
            let command = agent.command_line();
            if let Some(parent) = starter(tracker, process, &Lineage::of(process, &self.home)) {
                let origin = Origin {
                    agent: agent.kind.name.to_owned(),
                    key: process_key(process),
                    process: Some(process),
                    unsupervised: parent.origin.unsupervised,
                    cwd: cwd.to_string_lossy().into_owned().into(),
                    ..Origin::default()
                };
                let mut run = Run::new(origin, Some(parent.id.clone()), now);
                run.project = Project::of(&run.origin.cwd);
                run.found(Source::Process, &command, now);
                run.supervision.attached = is_below(tracker, Some(&parent.id), process);
                added.extend(tracker.insert(run));
            } else if !survey::is_anothers(process, &self.home) && !agent.awaits_first_prompt(&cwd) {
                let (command, cwd) =
                    (text::line(&command, MAX_COMMAND_CHARS), text::line(&cwd.to_string_lossy(), MAX_PATH_CHARS));
                self.strays.push(Stray { pid: process.pid, command, cwd });
            }
        }
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        self.next_survey = tracker.runs().any(|run| !run.is_done()).then_some(now + self.pause);
        added
    }

    /// Gives a new run its parent, and keeps the ledger in step with it.
    pub fn record(&mut self, tracker: &mut Tracker, id: &RunId) -> Option<()> {
        let run = tracker.get(id)?;
        let (has_spawn, has_end) = run.supervision.recorded;
        let is_lost_wrapper = run.exit == Some(Exit::Gone) && run.folder().is_some();
        let is_spawn = run.wrapped.is_some() || run.parent.is_some() || is_lost_wrapper;
        if !is_spawn || has_spawn && has_end == run.is_done() {
            return None;
        }
        let spawn = (!has_spawn).then(|| {
            let process = run.owner();
            let name = Some(run.name()).filter(|name| !name.is_empty()).unwrap_or_else(|| run.origin.agent.clone());
            let (run, id, parent) = (id.clone(), run.public_id().to_string(), tracker.parent_id(run));
            Entry::Spawn(Spawn { run, id, parent, name, process })
        });
        let end = run.exit.map(|exit| Entry::End { run: id.clone(), exit });
        let written = spawn.into_iter().chain(end).try_for_each(|entry| ledger::record(&self.home, entry));
        self.trouble = written.err().map(|error| {
            format!("spawns are not being recorded: cannot write {}: {error}", self.home.file(ledger::FILE).display())
        });
        tracker.update(id, |run| run.supervision.recorded = (true, run.is_done()))
    }
}

/// How a run ended whose process is gone with no word. `status` is what the system says of that, where it does.
pub fn unseen_exit(run: &Run, status: Option<Exit>) -> Exit {
    let reports_nothing = run.supervision.source == Source::Process;
    let is_worker = run.wrapped.is_none() && (reports_nothing && run.parent.is_some() || run.origin.headless);
    match status {
        // A run that has files says its last word there.
        Some(Exit::Code { code: 0 }) if run.wrapped.is_none() && run.folder().is_none() => Exit::Closed,
        Some(failure @ Exit::Code { .. }) if is_worker => failure,
        Some(exit) if is_by_a_person(exit) && run.wrapped.is_none() && run.folder().is_none() => exit,
        Some(killed @ Exit::Signal { .. }) if is_worker && reports_nothing => killed,
        // The shell that waits on a worker sees its exit.
        _ if reports_nothing && (run.supervision.attached || run.parent.is_none()) => Exit::Closed,
        _ => Exit::Gone,
    }
}

/// Ctrl-C, or the closing of its terminal.
fn is_by_a_person(exit: Exit) -> bool {
    matches!(exit, Exit::Signal { signal: libc::SIGHUP | libc::SIGINT })
}

/// The nearest run above a process: of those that its ancestry and its environment name, the youngest.
pub fn starter<'a>(tracker: &'a Tracker, process: Process, lineage: &Lineage) -> Option<&'a Run> {
    let above = tracker.nearest(&lineage.ancestors);
    let is_its_session = |run: &Run| lineage.sessions.iter().any(|session| run.origin.key.ends_with(session));
    let is_named = |run: &&Run| {
        let by_pid = |own: Process| lineage.pids.contains(&own.pid) && own.start <= process.start;
        run.origin.process.is_some_and(by_pid)
            || is_its_session(run)
            || run.folder().is_some() && lineage.run_id.as_ref().is_some_and(|id| run.public_id() == id)
    };
    let has_clues = !lineage.pids.is_empty() || !lineage.sessions.is_empty() || lineage.run_id.is_some();
    let named = has_clues.then(|| tracker.runs().filter(is_named)).into_iter().flatten();
    // Of the sessions in one process it is the one named, else one that is in a turn.
    named.chain(above).max_by_key(|run| {
        let is_in_turn = run.origin.shared && !matches!(run.state, State::Idle | State::Done);
        (run.origin.process.map(|process| process.start), is_its_session(run), is_in_turn, run.started)
    })
}

fn is_below(tracker: &Tracker, parent: Option<&RunId>, process: Process) -> bool {
    let parent = parent.and_then(|parent| tracker.get(parent)?.origin.process);
    parent.is_some_and(|parent| process.ancestors().any(|above| above == parent))
}

/// An agent is a run's if it reports, or is the first agent below a wrapper or a run's script. One that a
/// supervisor keeps ready is nobody's worker.
fn is_registered(agent: &Running, agents: &[Running], tracker: &Tracker) -> bool {
    if tracker.nearest(&agent.processes).is_some() || survey::is_hosted(agent.processes[0]) {
        return true;
    }
    let is_agent = |process: &Process| agents.iter().any(|other| other.processes.contains(process));
    let mut above = agent.processes[0].ancestors().take_while(|process| !is_agent(process));
    let wraps = |process: Process| {
        let run = tracker.nearest(&[process])?;
        let is_wrapper = run.wrapped.as_ref().is_some_and(|wrapped| wrapped.process == process);
        Some(is_wrapper || matches!(run.supervision.source, Source::Folder(_)))
    };
    // An agent whose hooks run in a server of its own has a run with some other process, or none.
    let cwd = process::cwd(agent.processes[0].pid);
    let is_served = |run: &Run| {
        let elsewhere = run.origin.process.is_none_or(survey::is_no_agent);
        !run.is_done() && run.origin.agent == agent.kind.name && Some(&run.origin.cwd) == cwd.as_ref() && elsewhere
    };
    above.find_map(wraps).unwrap_or_else(|| tracker.runs().any(is_served))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_sessions_in_one_process_the_parent_is_the_one_that_started_the_worker() {
        let (server, worker) = (Process { pid: 2, start: 1 }, Process { pid: 3, start: 9 });
        let mut tracker = Tracker::default();
        for (key, state, started) in
            [("a:old", State::Idle, 1), ("a:busy", State::Working, 2), ("a:new", State::Idle, 3)]
        {
            let origin = Origin { key: key.into(), process: Some(server), shared: true, ..Origin::default() };
            let mut run = Run::new(origin, None, started);
            run.state = state;
            tracker.insert(run);
        }
        let parent = |lineage| starter(&tracker, worker, &lineage).unwrap().origin.key.clone();
        let below = Lineage { ancestors: vec![server], ..Lineage::default() };
        assert_eq!(parent(Lineage { sessions: vec!["old".into()], ..below.clone() }), "a:old");
        assert_eq!(parent(Lineage { pids: vec![server.pid], ..below }), "a:busy");
    }
}
