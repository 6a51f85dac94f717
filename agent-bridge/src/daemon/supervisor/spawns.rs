//! Who started whom: finds the workers that report nothing, and writes the ledger.

use super::Outcome;
use crate::daemon::input::Inputs;
use crate::ipc::overview::Stray;
use crate::supervise::ledger::{self, Entry, Spawn};
use crate::supervise::survey::{self, Running};
use crate::sys::home::Home;
use crate::sys::process::{self, ProcessExt};
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::{Millis, SECOND};
use beckon_redact::text;
use beckon_tracker::event::{Event, Origin, Report};
use beckon_tracker::{
    Change, Context, Discovery, Draft, Ledger, PeerId, Process, Run, Runs, Source, Tracker,
    process_key,
};
use std::path::PathBuf;

/// The pause before the survey that follows a tool. It doubles after each survey until the next tool.
const FIRST_PAUSE: Millis = SECOND;
const LONGEST_PAUSE: Millis = 60 * SECOND;
const MAX_COMMAND_CHARS: usize = 120;
const MAX_PATH_CHARS: usize = 300;

pub struct Spawns {
    home: Home,
    next_survey: Option<Millis>,
    is_surveying: bool,
    pause: Millis,
    trouble: Option<String>,
}

impl Spawns {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            next_survey: None,
            is_surveying: false,
            pause: FIRST_PAUSE,
            trouble: None,
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }

    pub fn next_survey(&self) -> Option<Millis> {
        self.next_survey.filter(|_| !self.is_surveying)
    }

    /// A tool or a wrapped command may start a worker.
    pub fn reported(&mut self, report: &Report, now: Millis) {
        let acts = |event: &Event| {
            matches!(
                event,
                Event::ToolStarted(_) | Event::ToolEnded { .. } | Event::Wrapped(_)
            )
        };
        if report.events.iter().any(acts) {
            self.pause = FIRST_PAUSE;
            self.survey_by(now + FIRST_PAUSE);
        }
    }

    pub fn start_due(
        &mut self,
        tracker: &mut Tracker,
        inputs: &Inputs,
        until: Millis,
        context: Context,
    ) {
        if self.next_survey().is_none_or(|due| due > until) {
            return;
        }
        self.is_surveying = true;
        self.next_survey = None;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        let mut draft = tracker.draft_of_all(context);
        let home = self.home.clone();
        inputs.in_background(move |send| {
            survey(&mut draft, &home);
            send(Outcome::Survey(draft.finish(), None).into());
        });
    }

    pub fn surveyed(&mut self, runs: &Runs, now: Millis) {
        self.is_surveying = false;
        if runs.iter().any(|run| !run.is_done()) {
            self.survey_by(now + self.pause);
        }
    }

    /// Apart from the routine one, since telling a stray takes its project's settings, and those may hang.
    pub fn survey_for(&self, peer: PeerId, mut draft: Draft, inputs: &Inputs) {
        let home = self.home.clone();
        inputs.in_background(move |send| {
            let strays = survey(&mut draft, &home)
                .iter()
                .filter_map(|(agent, cwd)| stray(agent, cwd, &home))
                .collect();
            send(Outcome::Survey(draft.finish(), Some((peer, strays))).into());
        });
    }

    /// Keeps the ledger in step with a run, and gives what the tracker is then to be told.
    pub fn record(&mut self, run: &Run, runs: &Runs) -> Option<Change> {
        let is_lost_wrapper = run.exit() == Some(Exit::Gone) && run.folder().is_some();
        let is_spawn = run.wrapped().is_some() || run.parent().is_some() || is_lost_wrapper;
        let wanted = if run.is_done() {
            Ledger::SpawnAndEnd
        } else {
            Ledger::Spawn
        };
        if !is_spawn || run.ledger() == wanted {
            return None;
        }
        let mut entries = Vec::new();
        if run.ledger() == Ledger::Nothing {
            entries.push(Entry::Spawn(Spawn {
                run: run.id().clone(),
                id: run.public_id().to_owned(),
                parent: runs.parent_id(run),
                name: Some(run.name())
                    .filter(|name| !name.is_empty())
                    .unwrap_or_else(|| run.origin().agent.clone()),
                process: run.owner(),
            }));
        }
        entries.extend(run.exit().map(|exit| Entry::End {
            run: run.id().clone(),
            exit,
        }));
        let written = entries
            .into_iter()
            .try_for_each(|entry| ledger::record(&self.home, entry));
        self.trouble = written.err().map(|error| {
            format!(
                "spawns are not being recorded: cannot write {}: {error}",
                self.home.file(ledger::FILE).display()
            )
        });
        Some(Change::InLedger)
    }

    fn survey_by(&mut self, due: Millis) {
        self.next_survey = Some(self.next_survey.map_or(due, |planned| planned.min(due)));
    }
}

/// Makes a run of each worker that has reported nothing. Gives the agents that no run started, each with its folder.
fn survey(draft: &mut Draft, home: &Home) -> Vec<(Running, PathBuf)> {
    let agents = survey::agents();
    let mut unregistered = Vec::new();
    for agent in &agents {
        let process = agent.processes[0];
        let was_attached = draft.nearest(&[process]).filter(|run| run.is_attached());
        if let Some(run) = was_attached.filter(|run| !is_below(draft, run.parent(), process)) {
            draft.tell(&run.id().clone(), Change::Detached);
        }
        let Some(cwd) = process::cwd(process.pid).filter(|_| !is_registered(agent, &agents, draft))
        else {
            continue;
        };
        let Some(parent) = draft.starter(process, &survey::lineage(process, home)) else {
            unregistered.push((agent.clone(), cwd));
            continue;
        };
        let origin = Origin {
            agent: agent.kind.name.to_owned(),
            key: process_key(process),
            process: Some(process),
            unsupervised: parent.origin().unsupervised,
            cwd: cwd.to_string_lossy().into_owned().into(),
            ..Origin::default()
        };
        let discovery = Discovery {
            origin,
            parent: Some(parent.id().clone()),
            source: Source::Process,
            name: agent.command_line(),
            is_working: true,
            is_attached: is_below(draft, Some(parent.id()), process),
            processes: agent.processes.clone(),
        };
        draft.discover(discovery);
    }
    unregistered
}

fn stray(agent: &Running, cwd: &std::path::Path, home: &Home) -> Option<Stray> {
    let process = agent.processes[0];
    if survey::is_anothers(process, home) || agent.awaits_first_prompt(cwd) {
        return None;
    }
    let command = text::line(&agent.command_line(), MAX_COMMAND_CHARS);
    Some(Stray {
        pid: process.pid,
        command,
        cwd: text::line(&cwd.to_string_lossy(), MAX_PATH_CHARS),
    })
}

fn is_below(runs: &Runs, parent: Option<&RunId>, process: Process) -> bool {
    let parent = parent.and_then(|parent| runs.get(parent)?.origin().process);
    parent.is_some_and(|parent| process.ancestors().any(|above| above == parent))
}

/// An agent is a run's if it reports, or is the first agent below a wrapper or a run's script. One that a
/// supervisor keeps ready is nobody's worker.
fn is_registered(agent: &Running, agents: &[Running], runs: &Runs) -> bool {
    if runs.nearest(&agent.processes).is_some() || survey::is_hosted(agent.processes[0]) {
        return true;
    }
    let is_agent = |process: &Process| agents.iter().any(|other| other.processes.contains(process));
    let mut above = agent.processes[0]
        .ancestors()
        .take_while(|process| !is_agent(process));
    let wraps = |process: Process| {
        let run = runs.nearest(&[process])?;
        let is_wrapper = run
            .wrapped()
            .is_some_and(|wrapped| wrapped.process == process);
        Some(is_wrapper || matches!(run.source(), Source::Folder(_)))
    };
    // An agent whose hooks run in a server of its own has a run with some other process, or none.
    let cwd = process::cwd(agent.processes[0].pid);
    let is_served = |run: &Run| {
        let elsewhere = run.origin().process.is_none_or(survey::is_no_agent);
        !run.is_done()
            && run.origin().agent == agent.kind.name
            && Some(&run.origin().cwd) == cwd.as_ref()
            && elsewhere
    };
    above
        .find_map(wraps)
        .unwrap_or_else(|| runs.iter().any(is_served))
}
