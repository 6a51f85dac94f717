//! The daemon's wiring round the real tracker and roster.

use crate::Bug;
use crate::agent::Agent;
use crate::fleet::{FLEET, Tap};
use agent_bridge::tracker::event::{Event, Report};
use agent_bridge::tracker::{Context, Reach, Run, Tracker};
use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, RunId};
use beckon_protocol::order::Act;
use beckon_protocol::request::Request;
use beckon_protocol::roster::Roster;
use beckon_protocol::update::Envelope;
use std::collections::BTreeMap;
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

pub struct Host {
    pub now: Millis,
    pub agents: [Agent; 2],
    pub tracker: Tracker,
    pub roster: Arc<Roster>,
    saved: Vec<String>,
    /// What this connection has carried for each run.
    sent: BTreeMap<RunId, Rc<View>>,
    counter: u64,
    last_wake: Millis,
    bug: Option<Bug>,
}

impl Host {
    pub fn new(now: Millis, bug: Option<Bug>) -> Self {
        let (agents, mut tracker) = ([100, 200].map(|pid| Agent::new(pid, now)), Tracker::default());
        for agent in &agents {
            let mut run = Run::new(agent.hook("SessionStart", now).origin, None, now);
            run.id = agent.run.clone();
            tracker.insert(run);
        }
        let (roster, sent) = (FLEET.first.clone(), BTreeMap::new());
        let mut host = Self { now, agents, tracker, roster, saved: vec![], sent, counter: 0, last_wake: now, bug };
        host.save();
        host
    }

    fn context(&self) -> Context {
        Context { now: self.now, reach: Reach::Answerable }
    }

    pub fn report(&mut self, run: &RunId, report: Report) {
        let context = self.context();
        let asks = report.events.iter().any(|event| matches!(event, Event::Asked(_)));
        self.tracker.update(run, |run| run.report(report, context));
        if asks {
            self.look(run);
        }
    }

    /// Looks at the runs that ask for it. After the clock was set back, that is all of them.
    pub fn wake(&mut self) {
        let until = if self.now < std::mem::replace(&mut self.last_wake, self.now) { Millis::MAX } else { self.now };
        Vec::from_iter(self.tracker.due(until)).iter().for_each(|run| self.look(run));
    }

    /// Reads an agent's status file.
    fn look(&mut self, run: &RunId) {
        let (context, (status, at)) = (self.context(), self.agents.iter().find(|one| one.run == *run).unwrap().status);
        self.tracker.update(run, |run| {
            run.handle(Event::Terminal { status }, None, at, context);
            run.looked(context);
        });
    }

    pub fn obey(&mut self, tap: &Tap) {
        let roster = if self.bug == Some(Bug::RosterChangesAreIgnored) { &FLEET.first } else { &self.roster };
        let Some(mut order) = FLEET.order(tap).and_then(|order| order.verify(roster).ok()) else { return };
        if self.bug == Some(Bug::AnswerGoesToWhateverIsOpen)
            && let Some(open) = self.view(&tap.run).requests.pop()
        {
            let digest = Digest::of(open.ask.as_bytes());
            order.act = Act::Answer { request: open.id, digest, choice: tap.choice.clone() };
        }
        self.tracker.update(&order.run, |run| run.answer(&order, self.now));
    }

    pub fn save(&mut self) {
        self.saved = self.tracker.runs().map(|run| serde_json::to_string(run).unwrap()).collect();
    }

    pub fn crash(&mut self) {
        (self.tracker, self.last_wake) = (Tracker::default(), self.now);
        for saved in &self.saved {
            let mut run: Run = serde_json::from_str(saved).unwrap();
            if self.bug != Some(Bug::HooksAreNotAwaited) {
                run.await_hooks(self.now);
            }
            self.tracker.insert(run);
        }
    }

    pub fn view(&self, run: &RunId) -> View {
        let run = self.tracker.get(run).unwrap();
        let requests = run.requests().iter().map(|open| open.shown.clone()).collect();
        View { envelope: run.envelope("shop".parse().unwrap(), &"limit".parse().unwrap()), requests }
    }

    pub fn news(&mut self) -> Vec<Update> {
        self.tracker.take_changed().into_iter().filter_map(|run| self.publish(run)).collect()
    }

    /// What a new connection starts with.
    pub fn everything(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.sent).into_keys().filter_map(|run| self.publish(run)).collect()
    }

    fn publish(&mut self, run: RunId) -> Option<Update> {
        let view = Rc::new(self.view(&run));
        self.counter += 1;
        let is_news = self.sent.insert(run, view.clone()).is_none_or(|sent| sent != view);
        is_news.then_some(Update { counter: self.counter, view })
    }
}
