//! One agent that is running and has yet to begin. If it waits at a dialog before its first turn, that becomes a
//! notice, and if its hooks cannot run, a warning.

use super::unheard::{LOOK, YOUNG};
use crate::agents::install::{self, Prospect};
use crate::agents::programs::{Launch, TAKES_ITS_PROMPT};
use crate::daemon::guesses::Words;
use crate::supervise::survey::Running;
use crate::sys::process::{self, Environment, ProcessExt};
use crate::sys::terminal;
use beckon_protocol::ids::RunId;
use beckon_protocol::{MINUTE, Millis, SECOND};
use beckon_redact::text;
use beckon_tracker::event::Origin;
use beckon_tracker::{Change, Discovery, Draft, Run, Runs, Source, process_key};
use std::path::{Path, PathBuf};

/// An agent that has used next to no processor time for this long is not loading, but waiting.
const AT_REST: Millis = SECOND;
const RESTING_CPU: Millis = 40;
/// Once past its dialogs, an agent runs its first hook within this.
const FIRST_HOOK: Millis = 10 * SECOND;
/// A dialog that opens together with the first hook shows within this. A later one is a person's own menu.
const OPENS_WITH_HOOK: Millis = 5 * SECOND;
const MAX_PATH_CHARS: usize = 120;

#[derive(Clone)]
pub struct Silent {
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

impl Silent {
    pub fn new(agent: Running, first_seen: Millis, now: Millis) -> Option<Self> {
        let pid = agent.processes[0].pid;
        let cwd = (agent.kind.program.working_folder)(&agent.arguments, &process::cwd(pid)?);
        let environment = Environment::of(pid);
        let prospect = install::prospect(
            agent.kind,
            &agent.arguments,
            &|name| environment.get(name),
            &cwd,
        );
        let will_report = matches!(prospect, Prospect::Ready | Prospect::AwaitsTrust(_));
        let phase = if will_report && process::terminal(pid).is_some() {
            Phase::Starting
        } else {
            Phase::Started
        };
        Some(Self {
            agent,
            cwd,
            environment,
            first_seen,
            reported: None,
            prospect,
            cpu: (0, now),
            phase,
        })
    }

    pub fn with_processes(self, agent: Running) -> Self {
        Self { agent, ..self }
    }

    pub fn is_starting(&self, now: Millis) -> bool {
        self.phase == Phase::Starting && self.reported.is_none() && now < self.first_seen + MINUTE
    }

    pub fn warning(&self) -> Option<String> {
        match (&self.prospect, &self.phase) {
            _ if self.reported.is_some() => None,
            (Prospect::Blocked(why), _) | (Prospect::AwaitsTrust(why), Phase::Started) => {
                Some(format!(
                    "in {}, {why}",
                    text::line(&self.cwd.to_string_lossy(), MAX_PATH_CHARS)
                ))
            }
            _ => None,
        }
    }

    /// The run that was made for it, if this session is its own.
    pub fn free_run_for(&self, origin: &Origin, runs: &Runs, now: Millis) -> Option<RunId> {
        let run = self.own_run(runs).filter(|run| {
            run.is_bare() || *run.source() == Source::Process && run.parent().is_none()
        })?;
        self.may_be_served_as(origin, runs, now)
            .then(|| run.id().clone())
    }

    /// Whether it has reported, and no dialog holds it up behind that report.
    pub fn has_begun(&mut self, runs: &Runs, now: Millis) -> bool {
        let reports = |run: &&Run| *run.source() == Source::Reports && !run.is_bare();
        let Some(run) = runs.nearest(&self.agent.processes).filter(reports) else {
            let is_new = |run: &&Run| run.started() + YOUNG >= self.first_seen;
            return runs
                .iter()
                .filter(is_new)
                .any(|run| self.may_be_served_as(run.origin(), runs, now));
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
    fn may_be_served_as(&self, origin: &Origin, runs: &Runs, now: Millis) -> bool {
        let is_here = origin.api.is_some()
            && origin.agent == self.agent.kind.name
            && self.works_in(&origin.cwd);
        let is_anothers =
            |launch: &Launch| (self.agent.kind.program.is_anothers_session)(launch, &origin.key);
        is_here && !self.ask_of_launch(runs, false, now, is_anothers)
    }

    fn works_in(&self, folder: &Path) -> bool {
        folder == self.cwd || folder.canonicalize().is_ok_and(|folder| folder == self.cwd)
    }

    /// `words` are what its screen ends on, where a wrapper shows that.
    pub fn look(&mut self, draft: &mut Draft, words: Option<Words>) {
        let now = draft.now();
        if matches!(self.prospect, Prospect::AwaitsTrust(_)) {
            self.read_prospect();
        }
        if self.phase == Phase::Started {
            return;
        }
        let since_report = self.reported.map(|at| now.abs_diff(at));
        let is_opening = since_report.is_none_or(|since| since < OPENS_WITH_HOOK)
            || self.phase != Phase::Starting;
        let shows_dialog = is_opening && words.as_ref().is_some_and(|words| words.is_framed);
        let is_starting = self.ask_of_launch(draft, shows_dialog, now, |launch| {
            (self.agent.kind.program.has_yet_to_start)(launch)
        });
        let is_at_rest = self.phase == Phase::Starting && self.is_at_rest(now);
        match self.phase.clone() {
            // A dialog behind its first hook may be yet to show.
            Phase::Starting
                if !is_starting && since_report.is_some_and(|since| since < TAKES_ITS_PROMPT) => {}
            Phase::Starting if !is_starting => self.give_up(draft),
            Phase::Starting if is_at_rest => {
                let own = self.own_run(draft).map(|run| run.id().clone());
                let id = own.or_else(|| draft.discover(self.discovery()));
                self.phase = id.map_or(Phase::Started, Phase::Held);
            }
            Phase::Held(id) if !is_starting => {
                draft.tell(&id, Change::HeldAtStart(None));
                self.phase = Phase::Released(id, now);
            }
            // What released it has turned out to be another session's doing.
            Phase::Released(id, _) if is_starting => self.phase = Phase::Held(id),
            Phase::Released(_, at) if now.abs_diff(at) >= FIRST_HOOK => self.give_up(draft),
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
            draft.tell(id, Change::HeldAtStart(Some(text)));
        }
    }

    fn ask_of_launch(
        &self,
        runs: &Runs,
        shows_dialog: bool,
        now: Millis,
        question: impl Fn(&Launch) -> bool,
    ) -> bool {
        let seen = (self.first_seen > 0).then(|| self.first_seen - LOOK);
        // A run that reported to an earlier daemon may be long past its start.
        let is_fresh = |started: &Millis| {
            self.reported
                .is_none_or(|reported| reported < started + MINUTE)
        };
        let at = seen.or_else(|| self.own_run(runs).map(|run| run.started()).filter(is_fresh));
        let pids: Vec<_> = self
            .agent
            .processes
            .iter()
            .map(|process| process.pid)
            .collect();
        let is_elsewhere = |session: &str| {
            runs.iter()
                .any(|run| run.origin().key.ends_with(session) && !self.works_in(&run.origin().cwd))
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
        let cpu: Millis = self
            .agent
            .processes
            .iter()
            .filter_map(|process| process::cpu_time(process.pid))
            .sum();
        if cpu.abs_diff(self.cpu.0) > RESTING_CPU {
            self.cpu = (cpu, now);
        }
        let reads_keys = || {
            process::terminal(launcher.pid)
                .is_some_and(|device| terminal::takes_single_keys(&device))
        };
        now.abs_diff(self.cpu.1) >= AT_REST && !launcher.is_stopped() && reads_keys()
    }

    /// The wrapper's run that it is going to take over, or the one that it has already.
    pub fn own_run<'a>(&self, runs: &'a Runs) -> Option<&'a Run> {
        let wrapper = || {
            runs.nearest(&Vec::from_iter(self.agent.processes[0].ancestors()))
                .filter(|run| run.is_bare())
        };
        runs.nearest(&self.agent.processes)
            .or_else(wrapper)
            .filter(|run| !run.is_done())
    }

    fn discovery(&self) -> Discovery {
        let launcher = self.agent.processes[0];
        let origin = Origin {
            agent: self.agent.kind.name.to_owned(),
            // Not the key that it will report under, which must stay free if this run is never claimed.
            key: format!("starting:{}", process_key(launcher)),
            process: Some(launcher),
            cwd: self.cwd.to_string_lossy().into_owned().into(),
            ..Origin::default()
        };
        Discovery {
            origin,
            parent: None,
            source: Source::Process,
            name: self.agent.command_line(),
            is_working: false,
            is_attached: false,
            processes: self.agent.processes.clone(),
        }
    }

    /// Takes back the notice, and ends a run that was made for it and that no hook has claimed.
    pub fn give_up(&mut self, draft: &mut Draft) {
        let held = match &self.phase {
            Phase::Held(id) | Phase::Released(id, _) if draft.get(id).is_some() => Some(id.clone()),
            // An earlier daemon may have left a notice.
            _ => self
                .own_run(draft)
                .filter(|run| run.is_held_at_start())
                .map(|run| run.id().clone()),
        };
        if let Some(id) = held {
            draft.tell(&id, Change::NeverStarted);
        }
        self.read_prospect();
        self.phase = Phase::Started;
    }

    /// Its dialogs may have changed whether its hooks can run.
    fn read_prospect(&mut self) {
        let variable = |name: &str| self.environment.get(name);
        self.prospect =
            install::prospect(self.agent.kind, &self.agent.arguments, &variable, &self.cwd);
    }
}
