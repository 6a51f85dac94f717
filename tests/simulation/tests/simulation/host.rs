//! The daemon's wiring round the real tracker and roster, and the agents that it follows.

use crate::Bug;
use crate::fleet::{FLEET, Tap};
use agent_bridge::agents::{Surroundings, claude};
use agent_bridge::event::{Event, Report, Status};
use agent_bridge::process::Process;
use agent_bridge::tracker::{Context, Reach, Run, Tracker};
use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, RequestId, RunId};
use beckon_protocol::order::Act;
use beckon_protocol::request::Request;
use beckon_protocol::roster::Roster;
use beckon_protocol::update::Envelope;
use serde_json::json;

#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub counter: u64,
    pub envelope: Envelope,
    pub requests: Vec<Request>,
}

pub struct Agent {
    pub run: RunId,
    pid: u32,
    pub asked: usize,
    /// The request whose dialog is showing.
    pub dialog: Option<RequestId>,
    /// Its status file, and when that last changed.
    pub status: (Status, Millis),
}

impl Agent {
    pub fn command(&self) -> String {
        // Neighbouring requests are alike, so that only their ids tell them apart.
        format!("make step-{}", self.asked / 2)
    }

    pub fn hook(&self, event: &str, now: Millis) -> Report {
        let payload = json!({
            "hook_event_name": event, "session_id": self.run, "cwd": "/shop", "prompt": "Go",
            "tool_name": "Bash", "tool_input": {"command": self.command()},
        });
        let around = Surroundings {
            now,
            variable: &|name| match name {
                "CLAUDE_PID" => Some(self.pid.to_string()),
                "CLAUDE_CODE_SESSION_ATTENDED" => Some("1".into()),
                _ => None,
            },
            process: &|_| Some(Process { pid: self.pid, start: 1 }),
            command_line: &|_| vec![],
            tail: &|_| String::new(),
        };
        let mut report = (claude::ADAPTER.read)(&payload, &around).unwrap();
        for event in &mut report.events {
            if let (Event::Asked(asked), Some(id)) = (event, &self.dialog) {
                asked.id = id.clone();
            }
        }
        report
    }
}

pub struct Host {
    pub now: Millis,
    pub agents: Vec<Agent>,
    pub tracker: Tracker,
    pub roster: Roster,
    saved: Vec<String>,
    /// What this connection has carried for each agent.
    pub sent: Vec<Option<Update>>,
    counter: u64,
    bug: Option<Bug>,
}

impl Host {
    pub fn new(now: Millis, bug: Option<Bug>) -> Self {
        let agent = |pid| {
            let run = format!("run{pid}").parse().unwrap();
            Agent { run, pid, asked: 0, dialog: None, status: (Status::Idle, now) }
        };
        let (agents, mut tracker) = (vec![agent(100), agent(200)], Tracker::default());
        for agent in &agents {
            let mut run = Run::new(agent.hook("SessionStart", now).origin, None, now);
            run.id = agent.run.clone();
            tracker.insert(run);
        }
        let roster = FLEET.rosters[0].clone();
        let mut host = Self { now, agents, tracker, roster, saved: vec![], sent: vec![None; 2], counter: 0, bug };
        host.save();
        host
    }

    fn context(&self) -> Context {
        Context { now: self.now, reach: Reach::Answerable }
    }

    pub fn report(&mut self, agent: usize, event: &str) {
        let (agent, context) = (&self.agents[agent], self.context());
        self.tracker.update(&agent.run, |run| run.report(agent.hook(event, context.now), context));
    }

    /// Reads each agent's status file.
    pub fn look(&mut self) {
        let context = self.context();
        for Agent { run, status: (status, at), .. } in &self.agents {
            self.tracker.update(run, |run| {
                run.handle(Event::Terminal { status: *status }, None, *at, context);
                run.looked(context);
            });
        }
    }

    pub fn obey(&mut self, tap: &Tap) {
        let roster = if self.bug == Some(Bug::RosterChangesAreIgnored) { &FLEET.rosters[0] } else { &self.roster };
        let Ok(mut order) = FLEET.order(tap).verify(roster) else { return };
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
        self.tracker = Tracker::default();
        for saved in &self.saved {
            let mut run: Run = serde_json::from_str(saved).unwrap();
            if self.bug != Some(Bug::HooksOutliveTheDaemon) {
                run.hooks_ended(self.now);
            }
            self.tracker.insert(run);
        }
    }

    pub fn view(&self, run: &RunId) -> Update {
        let run = self.tracker.get(run).unwrap();
        let requests = run.requests().iter().map(|open| open.shown.clone()).collect();
        Update { counter: 0, envelope: run.envelope("shop".parse().unwrap()), requests }
    }

    pub fn news(&mut self) -> Vec<Update> {
        let mut news = Vec::new();
        for (index, agent) in self.agents.iter().enumerate() {
            let view = self.view(&agent.run);
            if self.sent[index].as_ref() != Some(&view) {
                self.counter += 1;
                news.push(Update { counter: self.counter, ..view.clone() });
                self.sent[index] = Some(view);
            }
        }
        news
    }
}
