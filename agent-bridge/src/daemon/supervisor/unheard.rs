//! Agents that are running and have reported nothing. One that waits at a dialog before its first hook becomes a
//! notice, and one whose hooks cannot run becomes a warning.

use crate::agents::{self, process_key};
use crate::clock::{MINUTE, SECOND};
use crate::event::{Event, Origin};
use crate::home::Home;
use crate::install::{self, Prospect};
use crate::ledger::programs::{self, Launch};
use crate::ledger::survey::{self, Agent};
use crate::process::{self, Environment, Process};
use crate::project::Project;
use crate::tracker::{Context, Run, Source, Tracker};
use crate::{terminal, text};
use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

/// Between two looks for new processes, and between two looks at an agent that is starting.
const LOOK: Millis = SECOND;
const LOOK_STARTING: Millis = SECOND / 4;
/// A new process may yet become an agent, by `exec`.
const YOUNG: Millis = 3 * SECOND;
/// And so may an old shell.
const LOOK_AT_ALL: Millis = MINUTE;
/// An agent that has used next to no processor time for this long is not loading, but waiting.
const AT_REST: Millis = SECOND;
const RESTING_CPU: Millis = 40;
/// Once past its dialogs, an agent runs its first hook within this.
const FIRST_HOOK: Millis = 10 * SECOND;
const MAX_PATH_CHARS: usize = 120;

pub struct Unheard {
    home: Home,
    pub next_look: Millis,
    looked_at_all: Option<Millis>,
    /// When each of the user's processes was first seen; zero for those that are older than the daemon.
    first_seen: HashMap<u32, Millis>,
    /// By their launchers.
    agents: HashMap<Process, Silent>,
}

struct Silent {
    agent: Agent,
    cwd: PathBuf,
    environment: Environment,
    first_seen: Millis,
    prospect: Prospect,
    /// Its processor time when it was last seen to use some, and when that was.
    cpu: (Millis, Millis),
    phase: Phase,
}

#[derive(Clone, PartialEq)]
enum Phase {
    Starting,
    Held(RunId),
    /// It has left its dialogs then, and its run waits to be claimed by its first hook.
    Released(RunId, Millis),
    Started,
}

impl Unheard {
    pub fn new(home: &Home) -> Self {
        let (first_seen, agents) = Default::default();
        Self { home: home.clone(), next_look: 0, looked_at_all: None, first_seen, agents }
    }

    pub fn warnings(&self) -> BTreeSet<String> {
        let warning = |silent: &Silent| match (&silent.prospect, &silent.phase) {
            (Prospect::Blocked(why), _) | (Prospect::AwaitsTrust(why), Phase::Started) => {
                Some(format!("in {}, {why}", text::line(&silent.cwd.to_string_lossy(), MAX_PATH_CHARS)))
            }
            _ => None,
        };
        self.agents.values().filter_map(warning).collect()
    }

    /// Gives the runs that it added. `screen` gives the words of a dialog on a wrapped run's screen.
    pub fn look(
        &mut self,
        tracker: &mut Tracker,
        screen: impl Fn(&RunId) -> Option<String>,
        context: Context,
    ) -> Vec<RunId> {
        self.find_agents(context.now);
        let mut added = Vec::new();
        self.agents.retain(|launcher, silent| {
            let is_over = !launcher.is_alive() || silent.has_reported(tracker);
            if is_over {
                silent.give_up(tracker, context);
            } else {
                added.extend(silent.look(tracker, &screen, context));
            }
            !is_over
        });
        let is_starting = |silent: &Silent| silent.phase == Phase::Starting && context.now < silent.first_seen + MINUTE;
        self.next_look = context.now + if self.agents.values().any(is_starting) { LOOK_STARTING } else { LOOK };
        added
    }

    /// Reads the command lines of new processes alone, so that an idle daemon stays idle.
    fn find_agents(&mut self, now: Millis) {
        let seen_at = if self.looked_at_all.is_some() { now } else { 0 };
        let looks_at_all = self.looked_at_all.is_none_or(|then| now.abs_diff(then) >= LOOK_AT_ALL);
        if looks_at_all {
            self.looked_at_all = Some(now);
        }
        let known = std::mem::take(&mut self.first_seen);
        self.first_seen = process::own().into_iter().map(|pid| (pid, *known.get(&pid).unwrap_or(&seen_at))).collect();
        let young = self.first_seen.iter().filter(|(_, seen)| looks_at_all || now.abs_diff(**seen) < YOUNG);
        let watched = self.agents.values().flat_map(|silent| &silent.agent.processes).map(|process| process.pid);
        let pids: BTreeSet<_> = young.map(|(pid, _)| *pid).chain(watched).collect();
        for agent in survey::agents_among(pids.into_iter().collect()) {
            let launcher = agent.processes[0];
            if let Some(silent) = self.agents.get_mut(&launcher) {
                silent.agent = agent;
            } else if !survey::is_anothers(launcher, &self.home) && !survey::is_hosted(launcher) {
                let first_seen = self.first_seen.get(&launcher.pid).copied().unwrap_or(now);
                self.agents.extend(Silent::new(agent, first_seen, now).map(|silent| (launcher, silent)));
            }
        }
    }
}

impl Silent {
    fn new(agent: Agent, first_seen: Millis, now: Millis) -> Option<Self> {
        let pid = agent.processes[0].pid;
        let (cwd, environment) = (process::cwd(pid)?, Environment::of(pid));
        let prospect = install::prospect(agent.name, &agent.arguments, &|name| environment.get(name), &cwd);
        let will_report = matches!(prospect, Prospect::Ready | Prospect::AwaitsTrust(_));
        let phase = if will_report && process::terminal(pid).is_some() { Phase::Starting } else { Phase::Started };
        Some(Self { agent, cwd, environment, first_seen, prospect, cpu: (0, now), phase })
    }

    fn has_reported(&self, tracker: &Tracker) -> bool {
        let reports = |run: &Run| run.supervision.source == Source::Reports && !run.is_bare();
        // Its hooks may run in a server that all of the user's terminals share.
        let is_served = |run: &Run| {
            let is_its = run.origin.agent == self.agent.name && run.origin.cwd == self.cwd;
            is_its && run.origin.shared && run.started + YOUNG >= self.first_seen
        };
        tracker.nearest(&self.agent.processes).is_some_and(reports) || tracker.runs().any(is_served)
    }

    /// Gives the run that it added.
    fn look(
        &mut self,
        tracker: &mut Tracker,
        screen: impl Fn(&RunId) -> Option<String>,
        context: Context,
    ) -> Option<RunId> {
        let (now, mut added) = (context.now, None);
        match self.phase.clone() {
            Phase::Starting if !self.is_starting(tracker) => self.set_started(),
            Phase::Starting if self.is_at_rest(now) => {
                let id = self.own_run(tracker).map(|run| run.id.clone()).or_else(|| {
                    added = tracker.insert(self.new_run(now));
                    added.clone()
                });
                self.phase = id.map_or(Phase::Started, Phase::Held);
            }
            Phase::Held(id) if !self.is_starting(tracker) => {
                tracker.update(&id, |run| run.held_at_start(None, now));
                self.phase = Phase::Released(id, now);
            }
            Phase::Released(_, at) if now.abs_diff(at) >= FIRST_HOOK => self.give_up(tracker, context),
            _ => {}
        }
        if let Phase::Held(id) = &self.phase {
            let title = agents::find(self.agent.name).map_or(self.agent.name, |adapter| adapter.title);
            let unseen = || format!("{title} waits at a dialog before it starts, such as whether to trust something.");
            let words = screen(id).unwrap_or_else(unseen);
            tracker.update(id, |run| run.held_at_start(Some(&words), now));
        }
        added
    }

    fn is_starting(&self, tracker: &Tracker) -> bool {
        let seen = (self.first_seen > 0).then(|| self.first_seen - LOOK);
        let at = seen.or_else(|| self.own_run(tracker).map(|run| run.started));
        let pids: Vec<_> = self.agent.processes.iter().map(|process| process.pid).collect();
        let variable = |name: &str| self.environment.get(name);
        let launch = Launch { arguments: &self.agent.arguments, pids: &pids, variable: &variable, at };
        programs::has_yet_to_start(self.agent.name, &launch)
    }

    /// It reads keys, as a dialog does, and does nothing else.
    fn is_at_rest(&mut self, now: Millis) -> bool {
        let launcher = self.agent.processes[0];
        let cpu: Millis = self.agent.processes.iter().filter_map(|process| process::cpu_time(process.pid)).sum();
        if cpu.abs_diff(self.cpu.0) > RESTING_CPU {
            self.cpu = (cpu, now);
        }
        let reads_keys = || process::terminal(launcher.pid).is_some_and(|device| terminal::takes_single_keys(&device));
        now.abs_diff(self.cpu.1) >= AT_REST && !launcher.is_stopped() && reads_keys()
    }

    /// The wrapper's run that it is going to take over, or the one that it has already.
    fn own_run<'a>(&self, tracker: &'a Tracker) -> Option<&'a Run> {
        let wrapper =
            || tracker.nearest(&Vec::from_iter(self.agent.processes[0].ancestors())).filter(|run| run.is_bare());
        tracker.nearest(&self.agent.processes).or_else(wrapper).filter(|run| !run.is_done())
    }

    fn new_run(&self, now: Millis) -> Run {
        let launcher = self.agent.processes[0];
        let origin = Origin {
            agent: self.agent.name.to_owned(),
            // Not the key that it will report under, which must stay free if this run is never claimed.
            key: format!("starting:{}", process_key(launcher)),
            process: Some(launcher),
            cwd: self.cwd.to_string_lossy().into_owned().into(),
            ..Origin::default()
        };
        let mut run = Run::new(origin, None, now);
        run.project = Project::of(&self.cwd);
        run.found_starting(&self.agent.command_line());
        run
    }

    /// Takes back the notice, and ends a run that was made for it and that no hook has claimed.
    fn give_up(&mut self, tracker: &mut Tracker, context: Context) {
        if let Phase::Held(id) | Phase::Released(id, _) = &self.phase {
            tracker.update(id, |run| {
                run.held_at_start(None, context.now);
                if run.supervision.source == Source::Process && run.parent.is_none() {
                    run.handle(Event::Exited { exit: Exit::Closed }, None, context.now, context);
                }
            });
        }
        self.set_started();
    }

    /// Its dialogs may have changed whether its hooks can run.
    fn set_started(&mut self) {
        let variable = |name: &str| self.environment.get(name);
        self.prospect = install::prospect(self.agent.name, &self.agent.arguments, &variable, &self.cwd);
        self.phase = Phase::Started;
    }
}
