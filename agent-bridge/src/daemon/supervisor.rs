//! The daemon's part in supervision: run files, agents that report nothing, the ledger and the webhook. Each project's
//! files, and each such agent, are read on a thread of their own.

mod folders;
mod roots;
mod silent;
mod spawns;
mod unheard;
mod webhook;

pub use roots::SharedRoot;

use super::guesses::Guesses;
use super::input::{Input, Inputs};
use crate::ipc::overview::{Ask, Stray};
use crate::sys::config::Config;
use crate::sys::home::Home;
use crate::sys::runfiles::Root;
use beckon_protocol::ids::RunId;
use beckon_protocol::{Millis, SECOND};
use beckon_tracker::event::{Origin, Report};
use beckon_tracker::{self as tracker, Context, Findings, PeerId, Run, Runs, Tracker};
use roots::Roots;
use spawns::Spawns;
use std::collections::{BTreeSet, HashMap};
use unheard::Unheard;
use webhook::Webhook;

/// Work on another thread that takes longer is taken to hang, and nothing waits for it.
const HANGS_AFTER: Millis = 3 * SECOND;

/// What comes back from another thread.
#[allow(clippy::large_enum_variant, reason = "it travels in a box")]
pub enum Outcome {
    /// Of the folder that a command was run in.
    Project(PeerId, Option<Root>),
    Folders(roots::Outcome, Findings),
    /// With the strays, where a command asked for the survey.
    Survey(Findings, Option<(PeerId, Vec<Stray>)>),
    NewAgents(unheard::Search),
    Silent(unheard::Outcome, Findings),
    Paged(webhook::Attempt),
}

impl From<Outcome> for Input {
    fn from(outcome: Outcome) -> Self {
        Self::Supervised(Box::new(outcome))
    }
}

/// What a `watch` or a `preflight` waits for.
struct Asker {
    since: Millis,
    jobs: u8,
    strays: Option<Vec<Stray>>,
}

pub struct Supervisor {
    inputs: Inputs,
    roots: Roots,
    spawns: Spawns,
    unheard: Unheard,
    webhook: Webhook,
    /// Changed runs wait here for the next wake, so that no disk stands between a report and a device.
    changed: BTreeSet<RunId>,
    /// Changed runs whose pages wait for their files, which say whether another program has paged already.
    unpaged: BTreeSet<RunId>,
    askers: HashMap<PeerId, Asker>,
}

impl Supervisor {
    pub fn new(home: &Home, inputs: &Inputs) -> Self {
        Self {
            inputs: inputs.clone(),
            roots: Roots::new(home),
            spawns: Spawns::new(home),
            unheard: Unheard::new(home),
            webhook: Webhook::new(inputs.clone()),
            changed: BTreeSet::new(),
            unpaged: BTreeSet::new(),
            askers: HashMap::new(),
        }
    }

    pub fn reported(&mut self, report: &Report, now: Millis) {
        self.spawns.reported(report, now);
    }

    pub fn run_of_served(&self, origin: &Origin, runs: &Runs, now: Millis) -> Option<RunId> {
        self.unheard.run_of_served(origin, runs, now)
    }

    pub fn changed(&mut self, run: RunId) {
        self.changed.insert(run);
    }

    pub fn closed(&mut self, peer: PeerId) {
        self.webhook.closed(peer);
        self.askers.remove(&peer);
    }

    pub fn follow(&mut self, root: Root) {
        self.roots.follow(root);
    }

    pub fn root_of(&mut self, run: &Run) -> Option<SharedRoot> {
        self.roots.shared(run)
    }

    /// Whether it has ended, and a later run has its folder.
    pub fn is_superseded(&self, run: &Run) -> bool {
        self.roots.is_superseded(run)
    }

    pub fn warnings(&self, now: Millis) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.webhook.warnings(now));
        warnings.extend(self.spawns.trouble());
        warnings.extend(self.roots.warnings(now));
        warnings.extend(self.unheard.warnings());
        warnings
    }

    pub fn next_wake(&self, now: Millis) -> Option<Millis> {
        if !self.changed.is_empty()
            || self
                .unpaged
                .iter()
                .any(|run| !self.roots.is_writing(run, now))
        {
            return Some(0);
        }
        let askers = self
            .askers
            .values()
            .filter(|asker| asker.jobs > 0)
            .map(|asker| asker.since + HANGS_AFTER);
        let timers = [
            askers.filter(|deadline| *deadline > now).min(),
            self.roots.next_wake(now),
            self.spawns.next_survey(),
            self.unheard.next_wake(),
            self.webhook.next_attempt(),
        ];
        timers.into_iter().flatten().min()
    }

    /// Whether the files, the ledger and the webhook have heard of every change, and commands' searches have ended.
    pub fn is_settled(&self, now: Millis) -> bool {
        let is_searching =
            |asker: &Asker| asker.jobs > 0 && now.abs_diff(asker.since) < HANGS_AFTER;
        self.changed.is_empty()
            && self.unpaged.is_empty()
            && self.roots.is_settled(now)
            && !self.askers.values().any(is_searching)
    }

    /// Begins to bring everything up to date, for `watch` or `preflight`.
    pub fn look_at_everything(
        &mut self,
        peer: PeerId,
        ask: &Ask,
        tracker: &mut Tracker,
        context: Context,
    ) {
        if ask
            .page_url
            .as_ref()
            .is_some_and(|url| self.webhook.watching(peer, url))
        {
            self.changed
                .extend(tracker.runs().iter().map(|run| run.id().clone()));
        }
        let cwd = ask.cwd.clone();
        self.inputs.in_background(move |send| {
            send(Outcome::Project(peer, Root::of_project(&cwd).ok().flatten()).into())
        });
        if ask.survey {
            self.spawns
                .survey_for(peer, tracker.draft_of_all(context), &self.inputs);
        }
        self.askers.insert(
            peer,
            Asker {
                since: context.now,
                jobs: 1 + u8::from(ask.survey),
                strays: None,
            },
        );
        self.roots.scan_all();
    }

    /// None if the survey has yet to end.
    pub fn take_strays(&mut self, peer: PeerId) -> Option<Vec<Stray>> {
        self.askers.remove(&peer)?.strays
    }

    /// Follows up the runs that have changed, and starts what is due by `until`. Gives what the tracker is to be told.
    pub fn wake(
        &mut self,
        tracker: &mut Tracker,
        guesses: &Guesses,
        config: &Config,
        until: Millis,
        context: Context,
    ) -> Vec<tracker::Input> {
        let now = context.now;
        let mut news = Vec::new();
        for id in std::mem::take(&mut self.changed) {
            if let Some(run) = tracker.runs().get(&id) {
                self.roots.keep_up(run);
                news.extend(
                    self.spawns
                        .record(run, tracker.runs())
                        .map(|change| tracker::Input::Change(id.clone(), change)),
                );
            }
            self.unpaged.insert(id);
        }
        self.roots.start_due(tracker, &self.inputs, until, context);
        self.spawns.start_due(tracker, &self.inputs, until, context);
        self.unheard
            .start_due(tracker, guesses, &self.inputs, until, context);

        let written = self
            .unpaged
            .extract_if(.., |run| !self.roots.is_writing(run, now))
            .collect();
        news.extend(
            self.webhook
                .send(tracker.runs(), &self.roots, config, written, until, now),
        );
        news
    }

    /// Gives what the tracker is to be told.
    pub fn take(&mut self, outcome: Outcome, runs: &Runs, now: Millis) -> Vec<tracker::Input> {
        let findings = match outcome {
            Outcome::Project(peer, root) => {
                if let Some(root) = root {
                    self.roots.follow(root);
                }
                self.job_ended(peer, None);
                return Vec::new();
            }
            Outcome::NewAgents(search) => {
                self.unheard.searched(search, now);
                return Vec::new();
            }
            Outcome::Paged(attempt) => {
                return self.webhook.attempted(attempt, runs, &mut self.roots, now);
            }
            Outcome::Folders(outcome, findings) => {
                self.roots.finished(outcome, now);
                findings
            }
            Outcome::Survey(findings, asked) => {
                match asked {
                    Some((peer, strays)) => self.job_ended(peer, Some(strays)),
                    None => self.spawns.surveyed(runs, now),
                }
                findings
            }
            Outcome::Silent(outcome, findings) => {
                self.unheard.looked(outcome, now);
                findings
            }
        };
        vec![tracker::Input::Found(findings)]
    }

    fn job_ended(&mut self, peer: PeerId, strays: Option<Vec<Stray>>) {
        if let Some(asker) = self.askers.get_mut(&peer) {
            asker.jobs = asker.jobs.saturating_sub(1);
            asker.strays = strays.or(asker.strays.take());
        }
    }
}
