//! Stories of the tracker. A scene is one host with a clock; events come from recorded payloads, through
//! the real adapter, or are made here.

mod answers;
mod background;
mod clock;
mod disorder;
mod readings;
mod recorded;
mod sequels;
mod steering;
mod stops;
mod typing;

use agent_bridge::agents::{self, Surroundings};
use beckon_protocol::Millis;
use beckon_protocol::card::Card;
use beckon_protocol::ids::{Digest, RequestId, RunId};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::order::{Act, Order, Received, Verdict, Verified};
use beckon_protocol::request::{Ask, Choice, Outcome, Request};
use beckon_protocol::roster::{Grant, Role, Roster};
use beckon_protocol::update::{Alert, State};
use beckon_protocol::{MINUTE, SECOND};
use beckon_tracker::event::{Event, Origin, Report, Status};
use beckon_tracker::{
    Change, Context, Effect, Input, Introduction, PeerId, Process, Reach, Run, Ticket, Tracker,
};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::LazyLock;

const AGENT: Process = Process { pid: 100, start: 1 };
const START: Millis = 1_700_000_000_000;
const ALLOW: Choice = Choice::Allow { rule: None };

/// An order as the host holds it once a real device has signed it.
fn verified(run: &RunId, act: Act) -> Verified {
    static FLEET: LazyLock<(Roster, Keyring, Keyring)> = LazyLock::new(|| {
        let [recovery, host, phone] = [(); 3].map(|()| Keyring::new(&Seed::random()));
        let mut roster = Roster::found(&recovery, 0);
        let link = roster
            .invite(
                &recovery,
                Grant::Device {
                    role: Role::Owner,
                    steer: true,
                },
                "",
                0,
                1,
            )
            .unwrap();
        roster
            .join_with(&Keyring::new(&link.seed), phone.keys(), "", 0)
            .unwrap();
        (roster, host, phone)
    });
    let (roster, host, phone) = &*FLEET;
    let order = Order {
        by: None,
        host: host.id().clone(),
        run: run.clone(),
        head: roster.head(),
        act,
    };
    Received::open(&order.send(phone, host.keys(), roster), host, roster)
        .unwrap()
        .verify(roster, None, 0)
        .unwrap()
}

fn recording(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(format!(
        "{}/fixtures/claude/{name}.jsonl",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn payload(event: &str, mut fields: Value) -> Value {
    (
        fields["hook_event_name"],
        fields["session_id"],
        fields["cwd"],
    ) = (event.into(), "s".into(), "/shop".into());
    fields
}

fn bash(command: &str) -> Value {
    json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": Digest::of(command.as_bytes())})
}

fn of_subagent(mut fields: Value) -> Value {
    (fields["agent_id"], fields["agent_type"]) = ("a1".into(), "reviewer".into());
    fields
}

fn below(ancestors: &[Process]) -> Introduction {
    let lineage = beckon_tracker::Lineage {
        ancestors: ancestors.to_vec(),
        ..Default::default()
    };
    Introduction {
        lineage,
        ..Introduction::default()
    }
}

struct Scene {
    tracker: Tracker,
    id: Option<RunId>,
    now: Millis,
    reach: Reach,
    variables: Vec<(&'static str, &'static str)>,
    /// Those that reach a hook, the record or the terminal.
    effects: Vec<Effect>,
    hooks: HashMap<RequestId, PeerId>,
    peers: u64,
    /// The files of this run do not answer.
    hung: Option<RunId>,
}

fn tracker() -> Tracker {
    let mut tracker = Tracker::new([7; 32]);
    tracker.handle(
        Input::Steering(true),
        Context {
            now: START,
            reach: Reach::Answerable,
        },
    );
    tracker
}

impl Scene {
    fn new() -> Self {
        Self {
            tracker: tracker(),
            id: None,
            now: START,
            reach: Reach::Answerable,
            variables: vec![("CLAUDE_PID", "100"), ("CLAUDE_CODE_SESSION_ATTENDED", "1")],
            effects: Vec::new(),
            hooks: HashMap::new(),
            peers: 0,
            hung: None,
        }
    }

    fn working() -> Self {
        let mut scene = Self::new();
        scene.hook("SessionStart", json!({"source": "startup"}));
        scene.hook("UserPromptSubmit", json!({"prompt": "Fix the cart"}));
        scene
    }

    /// A recording, up to and with the first event of this name.
    fn until(name: &str, event: &str) -> (Self, Vec<Value>) {
        let (mut scene, mut payloads) = (Self::new(), recording(name));
        let end = payloads
            .iter()
            .position(|payload| payload["hook_event_name"] == event)
            .unwrap();
        let rest = payloads.split_off(end + 1);
        scene.play(&payloads);
        (scene, rest)
    }

    fn context(&self) -> Context {
        Context {
            now: self.now,
            reach: self.reach,
        }
    }

    fn read(&self, payload: &Value) -> Option<Report> {
        let variable = |name: &str| {
            self.variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.to_string())
        };
        let around = Surroundings {
            now: self.now,
            variable: &variable,
            process: &|_| Some(AGENT),
            command_line: &|_| vec![],
            tail: &|_| String::new(),
        };
        (agents::claude::AGENT.read)(payload, &around)
    }

    /// Gives the effects, with those of the readings that it asks for, which find nothing.
    fn tell(&mut self, input: Input) -> Vec<Effect> {
        let mut effects = Vec::new();
        for effect in self.tracker.handle(input, self.context()) {
            match effect {
                Effect::Read { run, .. } if self.hung.as_ref() != Some(&run) => {
                    let findings = self.tracker.draft(&[], self.context()).finish();
                    effects.extend(self.tell(Input::Read {
                        run,
                        findings,
                        words: None,
                    }));
                }
                Effect::Read { .. }
                | Effect::Changed(_)
                | Effect::Watch(_)
                | Effect::Asked(_)
                | Effect::Verdict { .. } => {
                    effects.push(effect);
                }
                _ => {
                    self.effects.push(effect.clone());
                    effects.push(effect);
                }
            }
        }
        effects
    }

    fn new_peer(&mut self) -> PeerId {
        self.peers += 1;
        PeerId(self.peers)
    }

    fn deliver_from(&mut self, report: Report, sender: Introduction) {
        let peer = self.new_peer();
        for event in &report.events {
            if let Event::Asked(asked) = event {
                self.hooks.insert(asked.id.clone(), peer);
            }
        }
        let origin = report.origin.clone();
        self.tell(Input::Report {
            peer,
            report,
            sender,
        });
        self.id = self
            .tracker
            .runs()
            .find(&origin)
            .map(|run| run.id().clone());
    }

    fn deliver(&mut self, report: Report) {
        self.deliver_from(report, Introduction::default());
    }

    fn play(&mut self, payloads: &[Value]) {
        for payload in payloads {
            self.now += 10;
            self.read(payload)
                .into_iter()
                .for_each(|report| self.deliver(report));
        }
    }

    fn hook(&mut self, event: &str, fields: Value) {
        self.play(&[payload(event, fields)]);
    }

    /// The two hooks of a call that prompts.
    fn prompts(&mut self, mut call: Value) -> Request {
        self.hook("PreToolUse", call.clone());
        call.as_object_mut().unwrap().remove("tool_use_id");
        self.hook("PermissionRequest", call);
        self.card().requests.pop().unwrap()
    }

    fn change(&mut self, change: Change) {
        self.tell(Input::Change(self.run().id().clone(), change));
    }

    fn event_at(&mut self, event: Event, at: Millis) {
        self.change(Change::Found { event, at });
    }

    fn pass(&mut self, time: Millis) {
        self.now += time;
        self.change(Change::Looked);
    }

    fn restart(&mut self) {
        let run = serde_json::from_str(&serde_json::to_string(self.run()).unwrap()).unwrap();
        self.tracker = tracker();
        self.tell(Input::Restored(run));
    }

    /// Gives the verdict, unless the order has to wait.
    fn order(&mut self, act: Act) -> Option<Verdict> {
        let order = verified(self.run().id(), act);
        self.tell(Input::Order {
            ticket: Ticket(0),
            order,
        })
        .into_iter()
        .find_map(|effect| match effect {
            Effect::Verdict { verdict, .. } => Some(verdict),
            _ => None,
        })
    }

    /// At each of three looks in a row, the terminal has sent something at that time.
    fn typing(&mut self, stamp: Millis) {
        for _ in 0..3 {
            self.change(Change::InputSeen(stamp));
            self.pass(300);
        }
    }

    /// The status file changes, and is read a second later.
    fn terminal(&mut self, status: Status) {
        self.now += SECOND + 10;
        self.event_at(Event::Terminal { status }, self.now - SECOND);
    }

    fn answer_having_seen(&mut self, request: &Request, seen: &str, choice: Choice) -> Verdict {
        let act = Act::Answer {
            request: request.id.clone(),
            digest: Digest::of(seen.as_bytes()),
            choice,
        };
        self.order(act).unwrap()
    }

    fn answer(&mut self, request: &Request, choice: Choice) -> Verdict {
        self.answer_having_seen(request, &request.ask, choice)
    }

    fn run(&self) -> &Run {
        self.tracker.runs().get(self.id.as_ref().unwrap()).unwrap()
    }

    fn state(&self) -> State {
        self.run().state()
    }

    fn card(&self) -> Card {
        self.run().card("Claude Code")
    }

    fn ask(&self) -> Ask {
        serde_json::from_str(&self.card().requests[0].ask).unwrap()
    }

    fn titles(&self) -> Vec<String> {
        self.card()
            .requests
            .into_iter()
            .map(|request| request.title)
            .collect()
    }

    fn timeline(&self) -> String {
        self.card()
            .timeline
            .into_iter()
            .map(|moment| moment.text + "\n")
            .collect()
    }

    fn last_outcome(&self) -> Outcome {
        self.card().settled.pop().unwrap().outcome
    }

    fn is_busy(&self) -> bool {
        self.run()
            .envelope("tag".parse().unwrap(), &"limit".parse().unwrap())
            .busy
    }

    fn alerts(&self) -> Vec<Alert> {
        self.run()
            .envelope("tag".parse().unwrap(), &"limit".parse().unwrap())
            .alerts
    }

    /// The alerts that page by default.
    fn pages(&self) -> Vec<Alert> {
        self.alerts()
            .into_iter()
            .filter(|alert| !alert.quiet)
            .collect()
    }

    /// What the hook behind a request was told: nothing yet, or its release with or without an answer.
    fn told(&self, request: &Request) -> Option<Option<Choice>> {
        let hook = &self.hooks[&request.id];
        self.effects.iter().find_map(|effect| match effect {
            Effect::Answer { peer, choice, .. } if peer == hook => Some(Some(choice.clone())),
            Effect::Release(peer) if peer == hook => Some(None),
            _ => None,
        })
    }
}

#[test]
fn on_a_crowded_host_idle_runs_are_looked_at_less_often_and_working_ones_as_often_as_ever() {
    let mut scene = Scene::working();
    let working = scene.id.clone();
    let mut pauses = Vec::new();
    for n in 0..3000 {
        let origin = Origin {
            key: format!("idle:{n}"),
            ..Origin::default()
        };
        scene.deliver(Report {
            origin,
            at: scene.now,
            events: vec![Event::Started],
            ..Report::default()
        });
        scene.pass(MINUTE);
        pauses.push(scene.run().next_wake().unwrap() - scene.now);
    }
    assert_eq!([pauses[0], pauses[2999]], [5 * SECOND, 20 * SECOND]);
    scene.hook("PreToolUse", bash("make"));
    scene.pass(0);
    assert_eq!(
        (&scene.id, scene.run().next_wake()),
        (&working, Some(scene.now + SECOND))
    );
}

#[test]
fn a_session_whose_process_is_unknown_is_a_new_run_when_it_is_resumed() {
    let mut scene = Scene::new();
    scene.variables.remove(0);
    scene.hook("UserPromptSubmit", json!({"prompt": "Fix the cart"}));
    scene.hook("SessionEnd", json!({"reason": "other"}));
    assert_eq!(scene.state(), State::Done);
    scene.hook("SessionStart", json!({"source": "resume"}));
    let request = scene.prompts(bash("make"));
    assert_eq!(scene.answer(&request, ALLOW), Verdict::Done);
}

#[test]
fn a_terminal_that_only_tells_of_a_background_session_is_no_run() {
    let mut scene = Scene::new();
    scene.hook(
        "Notification",
        json!({"message": "Fix the cart needs your input", "notification_type": "agent_needs_input"}),
    );
    assert_eq!(scene.tracker.runs().iter().count(), 0);
}
