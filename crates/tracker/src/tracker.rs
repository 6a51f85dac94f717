//! The tracker's one door. Each input joins the lane of the run that it is about, or is taken at once.

mod hooks;
mod lanes;
mod messages;
mod steps;

pub use messages::{Effect, Input, PeerId, Reading, Ticket};
pub use steps::STEERING_IS_OFF;

use crate::draft::Finding;
use crate::event::{Event, Origin, Report};
use crate::ids::Ids;
use crate::{Change, Context, Draft, Findings, Introduction, Reach, Run, Runs, Seed};
use beckon_protocol::ids::RunId;
use beckon_protocol::{Millis, SECOND};
use hooks::Hooks;
use lanes::{Lanes, Step};
use std::collections::HashSet;

/// A wrapper reports beside its command, so on a loaded machine the command can be first by this much.
const WRAPPER_LAG: Millis = 2 * SECOND;

/// A guest's question that waits for the wrapper of the run which it is to block.
struct Early {
    peer: PeerId,
    report: Report,
    sender: Introduction,
    /// From then on it is a run of its own.
    until: Millis,
}

pub struct Tracker {
    runs: Runs,
    lanes: Lanes,
    hooks: Hooks,
    early: Vec<Early>,
    /// Whether devices may send messages and stops.
    steers: bool,
    /// Of the input that is being handled.
    context: Context,
    /// Runs that are due because the clock was set back.
    due_anyway: Vec<RunId>,
    to_advance: Vec<RunId>,
    effects: Vec<Effect>,
}

impl Tracker {
    pub fn new(seed: Seed) -> Self {
        Self {
            runs: Runs::new(Ids::new(seed)),
            lanes: Lanes::default(),
            hooks: Hooks::default(),
            early: Vec::new(),
            steers: false,
            context: Context {
                now: 0,
                reach: Reach::Nobody,
            },
            due_anyway: Vec::new(),
            to_advance: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub fn runs(&self) -> &Runs {
        &self.runs
    }

    /// A copy of these runs, for reading on another thread.
    pub fn draft(&mut self, runs: &[RunId], context: Context) -> Draft {
        let ids = self.runs.fork_ids();
        Draft::new(self.runs.copy(runs, ids), context)
    }

    pub fn draft_of_all(&mut self, context: Context) -> Draft {
        let all: Vec<_> = self.runs.iter().map(|run| run.id().clone()).collect();
        self.draft(&all, context)
    }

    /// Whether the run's card is not to be shown until a reading is back. [`Effect::Changed`] then follows.
    pub fn holds_card(&self, run: &RunId) -> bool {
        self.lanes.holds_card(run)
    }

    /// The hooks that wait for an answer, each with its run.
    pub fn waiters(&self) -> impl Iterator<Item = (&RunId, PeerId)> {
        self.hooks.waiters()
    }

    /// Whether every input so far has had its effect.
    pub fn is_settled(&self) -> bool {
        self.lanes.is_settled()
    }

    /// The runs whose last reading has yet to come back, long after it should have.
    pub fn unreadable(&self) -> impl Iterator<Item = &Run> {
        self.lanes.overdue().filter_map(|id| self.runs.get(id))
    }

    /// When [`Input::Tick`] is next due. It is also due as soon as the clock has gone back.
    pub fn next_wake(&self) -> Option<Millis> {
        let look = if self.due_anyway.is_empty() {
            self.runs.next_wake()
        } else {
            Some(0)
        };
        let look = look.map(|due| due.max(self.lanes.room_from()));
        [
            look,
            self.lanes.next_deadline(),
            self.early.first().map(|early| early.until),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// The effects are to be carried out in order.
    pub fn handle(&mut self, input: Input, context: Context) -> Vec<Effect> {
        if context.now < self.context.now {
            self.clock_went_back(context.now);
        }
        self.context = context;
        self.dispatch(input);
        self.admit_early();
        while let Some(run) = self.to_advance.pop() {
            self.advance(&run);
        }
        self.pass_on_effects(None);
        for id in self.runs.take_changed(|id| self.lanes.holds_card(id)) {
            if self.runs.get(&id).is_none_or(Run::is_done) {
                self.effects
                    .extend(self.hooks.take_listener(&id).map(Effect::Release));
            }
            self.effects.push(Effect::Changed(id));
        }
        std::mem::take(&mut self.effects)
    }

    fn dispatch(&mut self, input: Input) {
        let now = self.context.now;
        match input {
            Input::Restored(mut run) => {
                run.restore(self.runs.fork_ids(), now);
                self.effects
                    .extend(self.runs.insert(run).map(Effect::Watch));
            }
            Input::Report {
                peer,
                report,
                sender,
            } if self.runs.is_early(&report) => {
                self.early.push(Early {
                    peer,
                    report,
                    sender,
                    until: now + WRAPPER_LAG,
                });
            }
            Input::Report {
                peer,
                report,
                sender,
            } => self.arrive(peer, report, sender),
            Input::Carry {
                peer,
                origin,
                carrier,
            } => self.queue_for(&origin, peer, Step::Carry { peer, carrier }),
            Input::Listen {
                peer,
                origin,
                during_turns,
            } => {
                self.queue_for(&origin, peer, Step::Listen { peer, during_turns });
            }
            Input::AtPrompt {
                peer,
                origin,
                prompt,
            } => {
                self.queue_for(&origin, peer, Step::AtPrompt { peer, prompt });
            }
            Input::Pass {
                peer,
                origin,
                at,
                subagent,
                asked,
            } => {
                self.queue_for(
                    &origin,
                    peer,
                    Step::Pass {
                        peer,
                        at,
                        subagent,
                        asked,
                    },
                );
            }
            Input::Closed(peer) => {
                self.early.retain(|early| early.peer != peer);
                for run in self.hooks.closed(peer) {
                    self.queue(run, Step::Closed(peer));
                }
            }
            Input::Order { ticket, order } => {
                self.queue(order.run().clone(), Step::Order { ticket, order })
            }
            Input::Exited { run, status } => self.queue(run, Step::Exited(status)),
            Input::Disowned(process) => self.runs.disown(process),
            Input::AgentLeft(run) => self.queue(run, Step::AgentLeft),
            Input::Look(run) => self.queue(
                run,
                Step::FollowUp {
                    reading: Reading::Evidence,
                    holds_card: false,
                },
            ),
            Input::Read {
                run,
                mut findings,
                words,
            } => {
                if !self.lanes.reading_is_back(&run, words) {
                    tracing::info!(%run, "its files and processes answer again");
                    findings.list.retain(is_true_for_long);
                }
                self.take_findings(findings);
                self.to_advance.push(run);
            }
            Input::Found(findings) => self.take_findings(findings),
            Input::Change(run, change) => self.change(&run, change),
            Input::LinkIsDead => {
                for (request, run, peer) in self.hooks.take_waiters(|_| true) {
                    self.effects.push(Effect::Abandon(peer));
                    self.update(&run, |run| run.hook_ended(&request, now));
                }
            }
            Input::Steering(is_on) => self.set_steering(is_on),
            Input::Tick => self.tick(),
        }
    }

    fn arrive(&mut self, peer: PeerId, report: Report, sender: Introduction) {
        let run = self
            .runs
            .find(&report.origin)
            .or_else(|| self.runs.host_of_guest(&report.origin, &sender));
        let Some(id) = run.map(|run| run.id().clone()) else {
            return self.take_report(peer, report, &sender);
        };
        if report
            .events
            .iter()
            .any(|event| matches!(event, Event::Asked(asked) if asked.wait > 0))
        {
            self.hooks.expect(peer, &id);
        }
        self.queue(
            id,
            Step::Report {
                peer,
                report,
                sender,
            },
        );
    }

    /// Takes the early reports whose run has come, or whose wait is over.
    fn admit_early(&mut self) {
        for early in std::mem::take(&mut self.early) {
            if self.context.now < early.until && self.runs.is_early(&early.report) {
                self.early.push(early);
            } else {
                self.arrive(early.peer, early.report, early.sender);
            }
        }
    }

    fn queue(&mut self, run: RunId, step: Step) {
        self.lanes.push_back(&run, step, self.context.now);
        self.to_advance.push(run);
    }

    fn queue_for(&mut self, origin: &Origin, peer: PeerId, step: Step) {
        match self.runs.find(origin) {
            Some(run) => {
                self.hooks.expect(peer, run.id());
                self.queue(run.id().clone(), step);
            }
            None => self.effects.push(Effect::Release(peer)),
        }
    }

    fn take_findings(&mut self, findings: Findings) {
        // What was read is judged by the time at which it was read, unless something later has reached its run since.
        let mut overtaken = HashSet::new();
        let mut has_reported = HashSet::new();
        for finding in &findings.list {
            if let Finding::Change(id, _) = finding
                && let Some(run) = self
                    .runs
                    .get(id)
                    .filter(|run| run.revision() > findings.revision)
            {
                overtaken.insert(id.clone());
                if !run.is_held_at_start() {
                    has_reported.insert(id.clone());
                }
            }
        }
        for finding in findings.list {
            match finding {
                // Its agent may have left that dialog and reported meanwhile. The next look will tell.
                Finding::Change(id, Change::HeldAtStart(Some(_))) if has_reported.contains(&id) => {
                }
                Finding::Change(id, change) => {
                    let context = if overtaken.contains(&id) {
                        self.context
                    } else {
                        findings.context
                    };
                    self.update(&id, |run| run.change(change, context));
                }
                Finding::Run(id, discovery) => {
                    let Some(id) = self.runs.discover(id, discovery, findings.context.now) else {
                        continue;
                    };
                    self.effects.push(Effect::Watch(id.clone()));
                    self.queue(
                        id,
                        Step::FollowUp {
                            reading: Reading::Project,
                            holds_card: true,
                        },
                    );
                }
            }
        }
    }

    fn set_steering(&mut self, is_on: bool) {
        self.steers = is_on;
        if is_on {
            return;
        }
        for run in self.hooks.listening_runs() {
            self.release_listener(&run);
        }
        let now = self.context.now;
        let pending = self.runs.iter().filter(|run| run.has_steer_pending());
        for id in pending.map(|run| run.id().clone()).collect::<Vec<_>>() {
            self.update(&id, |run| run.steering_turned_off(now));
        }
    }

    fn tick(&mut self) {
        let now = self.context.now;
        self.to_advance.extend(self.lanes.past_deadline(now));
        while self.lanes.room_from() <= now {
            let Some(id) = self.due_anyway.pop().or_else(|| self.runs.pop_due(now)) else {
                break;
            };
            if !self.lanes.is_busy(&id) {
                self.lanes.push_back(&id, Step::RoutineLook, now);
                self.advance(&id);
            }
        }
    }

    fn clock_went_back(&mut self, now: Millis) {
        self.lanes.clock_went_back(now);
        self.due_anyway = self
            .runs
            .iter()
            .filter(|run| !run.is_done())
            .map(|run| run.id().clone())
            .collect();
        self.due_anyway.sort();
        for early in &mut self.early {
            early.until = early.until.min(now + WRAPPER_LAG);
        }
    }
}

/// What a status file says is only true of the moment at which it was read, and a watch must begin in time.
fn is_true_for_long(finding: &Finding) -> bool {
    !matches!(
        finding,
        Finding::Change(
            _,
            Change::Found {
                event: Event::Terminal { .. },
                ..
            } | Change::WatchingInput
        )
    )
}
