//! Agents that are running and have yet to begin. One that waits at a dialog before its first turn becomes a
//! notice, and one whose hooks cannot run becomes a warning.

use crate::agents::install::{self, Prospect};
use crate::agents::programs::{Launch, TAKES_ITS_PROMPT};
use crate::supervise::survey::{self, Running};
use crate::sys::home::Home;
use crate::sys::process::{self, Environment};
use crate::sys::terminal;
use crate::text;
use crate::tracker::event::{Event, Origin};
use crate::tracker::{Context, Process, Project, Run, Source, Tracker, process_key};
use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::{MINUTE, SECOND};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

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
/// A dialog that opens together with the first hook shows within this. A later one is a person's own menu.
const OPENS_WITH_HOOK: Millis = 5 * SECOND;
const MAX_PATH_CHARS: usize = 120;

pub struct Unheard {
    home: Home,
    pub next_look: Millis,
    looked_at_all: Option<Millis>,
    /// When each of the user's processes was first seen; zero for those that are older than the daemon.
    first_seen: HashMap<u32, Millis>,
    /// By their launchers.
    agents: HashMap<Process, Silent>,
    /// The launchers of those that have begun, and speak for themselves.
    begun: HashSet<Process>,
}

/// What a wrapped run's screen ends on.
pub struct Words {
    pub text: String,
    /// They are in a frame, as only a dialog's are.
    pub is_framed: bool,
}

struct Silent {
    agent: Running,
    /// Where it works.
    cwd: PathBuf,
    environment: Environment,
    first_seen: Millis,
    /// When it was first seen to have run a hook.
    reported: Option<Millis>,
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
        let (first_seen, agents, begun) = Default::default();
        Self { home: home.clone(), next_look: 0, looked_at_all: None, first_seen, agents, begun }
    }

    pub fn warnings(&self) -> BTreeSet<String> {
        let warning = |silent: &Silent| match (&silent.prospect, &silent.phase) {
            (Prospect::Blocked(why), _) | (Prospect::AwaitsTrust(why), Phase::Started) => {
                Some(format!("in {}, {why}", text::line(&silent.cwd.to_string_lossy(), MAX_PATH_CHARS)))
            }
            _ => None,
        };
        self.agents.values().filter(|silent| silent.reported.is_none()).filter_map(warning).collect()
    }

    /// The run that was made for the terminal whose session this is, where a server runs the hooks.
    pub fn run_of_served(&self, origin: &Origin, tracker: &Tracker, now: Millis) -> Option<RunId> {
        let its = self.agents.values().filter(|silent| silent.may_be_served_as(origin, tracker, now));
        let runs = its.filter_map(|silent| silent.own_run(tracker));
        let mut free = runs.filter(|run| run.supervision.source == Source::Process && run.parent.is_none());
        free.next().map(|run| run.id.clone())
    }

    /// Gives the runs that it added.
    pub fn look(
        &mut self,
        tracker: &mut Tracker,
        screen: impl Fn(&RunId) -> Option<Words>,
        context: Context,
    ) -> Vec<RunId> {
        self.find_agents(context.now);
        self.begun.retain(|launcher| self.first_seen.contains_key(&launcher.pid));
        let mut added = Vec::new();
        self.agents.retain(|launcher, silent| {
            let is_over = !launcher.is_alive() || silent.has_begun(tracker, context.now);
            if is_over {
                silent.give_up(tracker, context);
                self.begun.insert(*launcher);
            } else {
                added.extend(silent.look(tracker, &screen, context));
            }
            !is_over
        });
        let is_starting = |silent: &Silent| {
            silent.phase == Phase::Starting && silent.reported.is_none() && context.now < silent.first_seen + MINUTE
        };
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
            } else if !self.begun.contains(&launcher)
                && !survey::is_anothers(launcher, &self.home)
                && !survey::is_hosted(launcher)
            {
                let first_seen = self.first_seen.get(&launcher.pid).copied().unwrap_or(now);
                self.agents.extend(Silent::new(agent, first_seen, now).map(|silent| (launcher, silent)));
            }
        }
    }
}

impl Silent {
    fn new(agent: Running, first_seen: Millis, now: Millis) -> Option<Self> {
        let pid = agent.processes[0].pid;
        let cwd = (agent.kind.program.working_folder)(&agent.arguments, &process::cwd(pid)?);
        let environment = Environment::of(pid);
        let prospect = install::prospect(agent.kind, &agent.arguments, &|name| environment.get(name), &cwd);
        let will_report = matches!(prospect, Prospect::Ready | Prospect::AwaitsTrust(_));
        let phase = if will_report && process::terminal(pid).is_some() { Phase::Starting } else { Phase::Started };
        Some(Self { agent, cwd, environment, first_seen, reported: None, prospect, cpu: (0, now), phase })
    }

    /// Whether it has reported, and no dialog holds it up behind that report.
    fn has_begun(&mut self, tracker: &Tracker, now: Millis) -> bool {
        let reports = |run: &&Run| run.supervision.source == Source::Reports && !run.is_bare();
        let Some(run) = tracker.nearest(&self.agent.processes).filter(reports) else {
            let is_new = |run: &&Run| run.started + YOUNG >= self.first_seen;
            return tracker.runs().filter(is_new).any(|run| self.may_be_served_as(&run.origin, tracker, now));
        };
        if self.reported.is_none() && self.phase != Phase::Started {
            // The report has ended any notice so far.
            self.phase = Phase::Starting;
            self.cpu.1 = now;
        }
        self.reported.get_or_insert(now);
        !run.awaits_first_prompt() || !matches!(self.phase, Phase::Starting | Phase::Held(_))
    }

    /// Its hooks may run in a server that all of the user's terminals share.
    fn may_be_served_as(&self, origin: &Origin, tracker: &Tracker, now: Millis) -> bool {
        let is_here = origin.api.is_some() && origin.agent == self.agent.kind.name && self.works_in(&origin.cwd);
        let is_anothers = |launch: &Launch| (self.agent.kind.program.is_anothers_session)(launch, &origin.key);
        is_here && !self.ask_of_launch(tracker, false, now, is_anothers)
    }

    fn works_in(&self, folder: &Path) -> bool {
        folder == self.cwd || folder.canonicalize().is_ok_and(|folder| folder == self.cwd)
    }

    /// Gives the run that it added.
    fn look(
        &mut self,
        tracker: &mut Tracker,
        screen: impl Fn(&RunId) -> Option<Words>,
        context: Context,
    ) -> Option<RunId> {
        let (now, mut added) = (context.now, None);
        if matches!(self.prospect, Prospect::AwaitsTrust(_)) {
            self.read_prospect();
        }
        if self.phase == Phase::Started {
            return None;
        }
        let words = self.own_run(tracker).and_then(|run| screen(&run.id));
        let since_report = self.reported.map(|at| now.abs_diff(at));
        let is_opening = since_report.is_none_or(|since| since < OPENS_WITH_HOOK) || self.phase != Phase::Starting;
        let shows_dialog = is_opening && words.as_ref().is_some_and(|words| words.is_framed);
        let is_starting =
            self.ask_of_launch(tracker, shows_dialog, now, |launch| (self.agent.kind.program.has_yet_to_start)(launch));
        let is_at_rest = self.phase == Phase::Starting && self.is_at_rest(now);
        match self.phase.clone() {
            // A dialog behind its first hook may be yet to show.
            Phase::Starting if !is_starting && since_report.is_some_and(|since| since < TAKES_ITS_PROMPT) => {}
            Phase::Starting if !is_starting => self.give_up(tracker, context),
            Phase::Starting if is_at_rest => {
                let id = self.own_run(tracker).map(|run| run.id.clone()).or_else(|| {
                    added = tracker.insert(self.new_run(now));
                    added.clone()
                });
                self.phase = id.map_or(Phase::Started, Phase::Held);
            }
            Phase::Held(id) if !is_starting => {
                tracker.update(&id, |run| run.held_at_start(None, now));
                self.phase = Phase::Released(id, now);
            }
            // What released it has turned out to be another session's doing.
            Phase::Released(id, _) if is_starting => self.phase = Phase::Held(id),
            Phase::Released(_, at) if now.abs_diff(at) >= FIRST_HOOK => self.give_up(tracker, context),
            _ => {}
        }
        if let Phase::Held(id) = &self.phase {
            let title = self.agent.kind.title;
            let unseen = || {
                format!(
                    "{title} waits at a dialog before it starts, such as whether to trust something or how to sign in."
                )
            };
            let text = words.map_or_else(unseen, |words| words.text);
            tracker.update(id, |run| run.held_at_start(Some(&text), now));
        }
        added
    }

    fn ask_of_launch(
        &self,
        tracker: &Tracker,
        shows_dialog: bool,
        now: Millis,
        question: impl Fn(&Launch) -> bool,
    ) -> bool {
        let seen = (self.first_seen > 0).then(|| self.first_seen - LOOK);
        // A run that reported to an earlier daemon may be long past its start.
        let is_fresh = |started: &Millis| self.reported.is_none_or(|reported| reported < started + MINUTE);
        let at = seen.or_else(|| self.own_run(tracker).map(|run| run.started).filter(is_fresh));
        let pids: Vec<_> = self.agent.processes.iter().map(|process| process.pid).collect();
        let is_elsewhere = |session: &str| {
            tracker.runs().any(|run| run.origin.key.ends_with(session) && !self.works_in(&run.origin.cwd))
        };
        question(&Launch {
            arguments: &self.agent.arguments,
            pids: &pids,
            variable: &|name| self.environment.get(name),
            at,
            reported: self.reported.map(|at| now.abs_diff(at)),
            prospect: &self.prospect,
            cwd: &self.cwd,
            shows_dialog,
            is_elsewhere: &is_elsewhere,
        })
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
            agent: self.agent.kind.name.to_owned(),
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
        let held = match &self.phase {
            Phase::Held(id) | Phase::Released(id, _) => Some(id.clone()),
            // An earlier daemon may have left a notice.
            _ => self.own_run(tracker).filter(|run| run.is_held_at_start()).map(|run| run.id.clone()),
        };
        if let Some(id) = held {
            tracker.update(&id, |run| {
                run.held_at_start(None, context.now);
                if run.supervision.source == Source::Process && run.parent.is_none() {
                    run.handle(Event::Exited { exit: Exit::Closed }, None, context.now, context);
                }
            });
        }
        self.read_prospect();
        self.phase = Phase::Started;
    }

    /// Its dialogs may have changed whether its hooks can run.
    fn read_prospect(&mut self) {
        let variable = |name: &str| self.environment.get(name);
        self.prospect = install::prospect(self.agent.kind, &self.agent.arguments, &variable, &self.cwd);
    }
}
