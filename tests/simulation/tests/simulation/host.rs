//! The real tracker, with files that are slow to read, a disk that is written behind, and hooks.

use crate::Bug;
use crate::agent::Agent;
use crate::fleet::{FLEET, Tap};
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::request::{Choice, Request};
use beckon_protocol::roster::Roster;
use beckon_protocol::update::Envelope;
use beckon_tracker::event::{Event, Report};
use beckon_tracker::{
    Change, Context, Effect, Input, Introduction, PeerId, Project, Reach, Reading, Ticket, Tracker,
};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Debug, PartialEq)]
pub struct View {
    pub envelope: Envelope,
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub counter: u64,
    pub view: Rc<View>,
}

/// What a hook was told.
pub struct Answer {
    pub run: RunId,
    pub request: RequestId,
    pub choice: Choice,
    pub ticket: Ticket,
}

pub struct Host {
    pub now: Millis,
    pub agents: [Agent; 2],
    /// Each agent's.
    pub runs: Vec<RunId>,
    pub roster: Arc<Roster>,
    pub answers: Vec<Answer>,
    /// Some readings come back only later.
    pub is_slow: bool,
    tracker: Tracker,
    lives: u8,
    peers: u64,
    late_readings: Vec<Input>,
    changed: BTreeSet<RunId>,
    saved: Vec<String>,
    /// What this connection has carried for each run.
    sent: BTreeMap<RunId, Rc<View>>,
    counter: u64,
    last_wake: Millis,
    dice: Rng,
    bug: Option<Bug>,
}

impl Host {
    pub fn new(now: Millis, dice: Rng, bug: Option<Bug>) -> Self {
        let mut host = Self {
            now,
            agents: [100, 200].map(|pid| Agent::new(pid, now)),
            runs: Vec::new(),
            roster: FLEET.first.clone(),
            answers: Vec::new(),
            is_slow: false,
            tracker: Tracker::new([0; 32]),
            lives: 0,
            peers: 0,
            late_readings: Vec::new(),
            changed: BTreeSet::new(),
            saved: Vec::new(),
            sent: BTreeMap::new(),
            counter: 0,
            last_wake: now,
            dice,
            bug,
        };
        for agent in 0..host.agents.len() {
            let report = host.agents[agent].hook("SessionStart", now);
            host.report(report.clone());
            host.runs.push(
                host.tracker
                    .runs()
                    .find(&report.origin)
                    .unwrap()
                    .id()
                    .clone(),
            );
        }
        host.is_slow = true;
        host.save();
        host
    }

    fn context(&self) -> Context {
        Context {
            now: self.now,
            reach: Reach::Answerable,
        }
    }

    fn tell(&mut self, input: Input) {
        for effect in self.tracker.handle(input, self.context()) {
            match effect {
                Effect::Read { run, reading } => {
                    let input = self.read(run, reading);
                    if self.is_slow && self.dice.u8(..8) == 0 {
                        self.late_readings.push(input);
                    } else {
                        self.tell(input);
                    }
                }
                Effect::Answer {
                    run,
                    request,
                    choice,
                    ticket,
                    ..
                } => {
                    self.answers.push(Answer {
                        run,
                        request,
                        choice,
                        ticket,
                    });
                }
                Effect::Changed(run) => {
                    self.changed.insert(run);
                }
                _ => {}
            }
        }
    }

    /// An agent's only evidence is its status file.
    fn read(&mut self, run: RunId, reading: Reading) -> Input {
        let mut draft = self
            .tracker
            .draft(std::slice::from_ref(&run), self.context());
        draft.tell(
            &run,
            Change::Project {
                folder: "/shop".into(),
                project: Project {
                    name: "shop".into(),
                    ..Project::default()
                },
            },
        );
        if !matches!(reading, Reading::Keys | Reading::Project) {
            let (status, at) =
                self.agents[self.runs.iter().position(|id| *id == run).unwrap()].status;
            draft.tell(
                &run,
                Change::Found {
                    event: Event::Terminal { status },
                    at,
                },
            );
            draft.tell(&run, Change::Looked);
        }
        Input::Read {
            run,
            findings: draft.finish(),
            words: None,
        }
    }

    pub fn finish_readings(&mut self) {
        for input in std::mem::take(&mut self.late_readings) {
            self.tell(input);
        }
    }

    pub fn report(&mut self, report: Report) {
        self.peers += 1;
        self.tell(Input::Report {
            peer: PeerId(self.peers),
            report,
            sender: Introduction::default(),
        });
    }

    pub fn wake(&mut self) {
        let went_back = self.now < std::mem::replace(&mut self.last_wake, self.now);
        if went_back
            || self
                .tracker
                .next_wake()
                .is_some_and(|wake| wake <= self.now)
        {
            self.tell(Input::Tick);
        }
    }

    pub fn obey(&mut self, tap: &Tap, ticket: Ticket) {
        let roster = if self.bug == Some(Bug::RosterChangesAreIgnored) {
            &FLEET.first
        } else {
            &self.roster
        };
        if let Some(order) = FLEET
            .order(tap)
            .and_then(|order| order.verify(roster, None, 0).ok())
        {
            self.tell(Input::Order { ticket, order });
        }
    }

    pub fn save(&mut self) {
        self.saved = self
            .runs
            .iter()
            .map(|id| serde_json::to_string(&self.tracker.runs().get(id)).unwrap())
            .collect();
    }

    pub fn crash(&mut self) {
        self.lives += 1;
        self.tracker = Tracker::new([self.lives; 32]);
        self.late_readings.clear();
        self.last_wake = self.now;
        for saved in self.saved.clone() {
            self.tell(Input::Restored(serde_json::from_str(&saved).unwrap()));
        }
    }

    pub fn view(&self, run: &RunId) -> View {
        let run = self.tracker.runs().get(run).unwrap();
        let requests = run
            .requests()
            .iter()
            .map(|open| open.shown().clone())
            .collect();
        View {
            envelope: run.envelope("shop".parse().unwrap(), &"limit".parse().unwrap()),
            requests,
        }
    }

    pub fn news(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.changed)
            .into_iter()
            .filter_map(|run| self.publish(run))
            .collect()
    }

    /// What a new connection starts with.
    pub fn everything(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.sent)
            .into_keys()
            .filter_map(|run| self.publish(run))
            .collect()
    }

    fn publish(&mut self, run: RunId) -> Option<Update> {
        let view = Rc::new(self.view(&run));
        self.counter += 1;
        let is_news = self
            .sent
            .insert(run, view.clone())
            .is_none_or(|sent| sent != view);
        is_news.then_some(Update {
            counter: self.counter,
            view,
        })
    }
}
