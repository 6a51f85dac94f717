//! The daemon's part in supervision: run files, the watchdog's samples, the ledger and the webhook. The
//! hub tells it what happens, and it changes runs only through the tracker.

mod folders;
mod samples;
mod spawns;
mod unheard;
mod webhook;

pub use samples::sample;
pub use spawns::starter;
pub use webhook::Attempt;

use super::Input;
use super::hub::Hub;
use crate::ipc::overview::{Ask, Overview, Row};
use crate::ipc::status;
use crate::sys::clock;
use crate::sys::home::Home;
use crate::sys::runfiles::Done;
use crate::tracker::event::{Origin, Report};
use crate::tracker::{Run, Tracker};
use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use folders::Folders;
use spawns::Spawns;
use std::collections::BTreeSet;
use tokio::sync::mpsc;
use unheard::{Unheard, Words};
use webhook::Webhook;

pub struct Supervisor {
    folders: Folders,
    spawns: Spawns,
    unheard: Unheard,
    webhook: Webhook,
    /// Changed runs wait here for the next wake, so that no disk stands between a report and a device.
    changed: BTreeSet<RunId>,
}

impl Supervisor {
    pub fn new(home: &Home, inputs: mpsc::Sender<Input>) -> Self {
        let (folders, spawns, webhook) = (Folders::new(home), Spawns::new(home), Webhook::new(inputs));
        Self { folders, spawns, unheard: Unheard::new(home), webhook, changed: BTreeSet::new() }
    }

    pub fn reported(&mut self, report: &Report, now: Millis) {
        self.spawns.reported(report, now);
    }

    pub fn run_of_served(&self, origin: &Origin, tracker: &Tracker, now: Millis) -> Option<RunId> {
        self.unheard.run_of_served(origin, tracker, now)
    }

    pub fn changed(&mut self, run: RunId) {
        self.changed.insert(run);
    }

    pub fn closed(&mut self, peer: u64) {
        self.webhook.closed(peer);
    }

    pub fn next_wake(&self) -> Millis {
        let timers = [
            Some(self.folders.next_scan.min(self.unheard.next_look)),
            self.spawns.next_survey,
            self.webhook.next_attempt(),
        ];
        timers.into_iter().flatten().min().filter(|_| self.changed.is_empty()).unwrap_or(0)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.webhook
            .warnings(clock::now())
            .chain(self.spawns.trouble.clone())
            .chain(self.folders.warnings())
            .chain(self.unheard.warnings())
    }
}

impl Hub {
    /// Follows up the runs that have changed, and does what is due by `until`.
    pub(super) fn supervise(&mut self, until: Millis) {
        let (context, tracker) = (self.context(), &mut self.tracker);
        let Supervisor { folders, spawns, unheard, webhook, changed } = &mut self.supervisor;
        let (changed, mut added) = (std::mem::take(changed), Vec::new());
        for id in &changed {
            folders.keep_up(tracker, id, context);
            spawns.record(tracker, id);
        }
        if folders.next_scan <= until {
            added.extend(folders.scan(tracker, context));
        }
        if spawns.next_survey.is_some_and(|due| due <= until) {
            added.extend(spawns.survey(tracker, context.now));
        }
        if unheard.next_look <= until {
            let screen = |run: &RunId| {
                let framed = self.probes.get(run).and_then(|probe| probe.stillness.dialog());
                let is_framed = framed.is_some();
                Some(Words { text: framed.or_else(|| self.guesses.dialog_on_screen(run))?, is_framed })
            };
            added.extend(unheard.look(tracker, screen, context));
        }
        webhook.send(tracker, &self.config, changed.iter(), until, context.now);
        added.into_iter().for_each(|id| self.watch_process(id));
    }

    /// How a run ended whose process is gone. Its files know, if it ended while no daemon was running.
    pub(super) fn exit_of(&mut self, id: &RunId, status: Option<Exit>) -> Exit {
        let context = self.context();
        self.supervisor.folders.read(&mut self.tracker, id, context);
        self.tracker.get(id).map_or(Exit::Gone, |run| run.exit.unwrap_or_else(|| spawns::unseen_exit(run, status)))
    }

    pub(super) fn paged(&mut self, attempt: Attempt) {
        let context = self.context();
        if let Some((run, warning)) = self.supervisor.webhook.attempted(&mut self.tracker, attempt, context) {
            self.notify(&run, &warning);
        }
    }

    /// Answers `watch` or `preflight`, with everything brought up to date first.
    pub(super) fn overview(&mut self, peer: u64, ask: &Ask) -> Overview {
        self.supervisor.folders.follow_project(&ask.cwd);
        if ask.page_url.as_ref().is_some_and(|url| self.supervisor.webhook.watching(peer, url)) {
            self.supervisor.changed.extend(self.tracker.runs().map(|run| run.id.clone()));
        }
        if ask.survey {
            let is_dead = |run: &&Run| !run.is_done() && run.owner().is_some_and(|process| !process.is_alive());
            let dead: Vec<_> = self.tracker.runs().filter(is_dead).map(|run| run.id.clone()).collect();
            dead.iter().for_each(|id| self.exited(id, None));
            self.supervisor.spawns.next_survey = Some(0);
        }
        self.supervisor.folders.next_scan = 0;
        // The second round records and pages what the first has found.
        for _ in 0..2 {
            self.carry_out();
            self.supervise(clock::now());
        }
        let row = |run: &Run| Row {
            run_id: run.public_id().to_owned(),
            state: run.state,
            updated: run.since,
            note: status::note(Some(run.file_note()).filter(|note| !note.is_empty()), &run.live()),
            name: run.name(),
            project: run.project_name(),
            parent: self.tracker.parent_id(run),
            pid: run.owner().filter(|_| !run.is_done()).map(|process| process.pid),
            exit_code: run.exit.and_then(Done::code),
            folder: run.folder().map(|folder| folder.to_string_lossy().into_owned().into()),
        };
        let rows = self.tracker.runs().filter(|run| !self.supervisor.folders.is_superseded(run)).map(row).collect();
        Overview { rows, strays: std::mem::take(&mut self.supervisor.spawns.strays), warnings: self.status().warnings }
    }
}
