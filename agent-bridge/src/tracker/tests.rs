//! Stories of the tracker. A scene is one host with a clock; events come from recorded payloads, through
//! the real adapter, or are made here.

mod answers;
mod background;
mod clock;
mod disorder;
mod recorded;
mod sequels;
mod steering;
mod stops;

use super::{Context, Effect, Reach, Run, Tracker};
use crate::agents::{self, Surroundings};
use crate::tracker::Process;
use crate::tracker::event::{Event, Report, Status};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::card::Card;
use beckon_protocol::ids::{Digest, RunId};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::order::{Act, Order, Received, Verdict, Verified};
use beckon_protocol::request::{Ask, Choice, Outcome, Request};
use beckon_protocol::roster::{Grant, Role, Roster};
use beckon_protocol::update::{Alert, State};
use serde_json::{Value, json};
use std::sync::LazyLock;

const AGENT: Process = Process { pid: 100, start: 1 };
const START: Millis = 1_700_000_000_000;
const ALLOW: Choice = Choice::Allow { rule: None };

/// An order as the host holds it once a real device has signed it.
fn verified(run: &RunId, act: Act) -> Verified {
    static FLEET: LazyLock<(Roster, Keyring, Keyring)> = LazyLock::new(|| {
        let [recovery, host, phone] = [(); 3].map(|()| Keyring::new(&Seed::random()));
        let mut roster = Roster::found(&recovery, 0);
        let link = roster.invite(&recovery, Grant::Device { role: Role::Owner, steer: true }, "", 0, 1).unwrap();
        roster.join_with(&Keyring::new(&link.seed), phone.keys(), "", 0).unwrap();
        (roster, host, phone)
    });
    let (roster, host, phone) = &*FLEET;
    let order = Order { host: host.id().clone(), run: run.clone(), head: roster.head(), act };
    Received::open(&order.send(phone, host.keys(), roster), host, roster).unwrap().verify(roster).unwrap()
}

fn recording(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(format!("{}/fixtures/claude/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn payload(event: &str, mut fields: Value) -> Value {
    (fields["hook_event_name"], fields["session_id"], fields["cwd"]) = (event.into(), "s".into(), "/shop".into());
    fields
}

fn bash(command: &str) -> Value {
    json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": Digest::of(command.as_bytes())})
}

fn of_subagent(mut fields: Value) -> Value {
    (fields["agent_id"], fields["agent_type"]) = ("a1".into(), "reviewer".into());
    fields
}

struct Scene {
    tracker: Tracker,
    id: Option<RunId>,
    now: Millis,
    reach: Reach,
    variables: Vec<(&'static str, &'static str)>,
    effects: Vec<Effect>,
}

impl Scene {
    fn new() -> Self {
        let (tracker, variables) =
            (Tracker::default(), vec![("CLAUDE_PID", "100"), ("CLAUDE_CODE_SESSION_ATTENDED", "1")]);
        Self { tracker, id: None, now: START, reach: Reach::Answerable, variables, effects: Vec::new() }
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
        let end = payloads.iter().position(|payload| payload["hook_event_name"] == event).unwrap();
        let rest = payloads.split_off(end + 1);
        scene.play(&payloads);
        (scene, rest)
    }

    fn context(&self) -> Context {
        Context { now: self.now, reach: self.reach }
    }

    fn read(&self, payload: &Value) -> Option<Report> {
        let variable =
            |name: &str| self.variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let around = Surroundings {
            now: self.now,
            variable: &variable,
            process: &|_| Some(AGENT),
            command_line: &|_| vec![],
            tail: &|_| String::new(),
        };
        (agents::claude::AGENT.read)(payload, &around)
    }

    fn deliver(&mut self, report: Report) {
        let known = self.tracker.run_for(&report);
        self.id = known.or_else(|| self.tracker.start(&report, &[], self.now));
        self.with(|run, context| run.report(report, context));
    }

    fn play(&mut self, payloads: &[Value]) {
        for payload in payloads {
            self.now += 10;
            self.read(payload).into_iter().for_each(|report| self.deliver(report));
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

    fn with<T>(&mut self, change: impl FnOnce(&mut Run, Context) -> T) -> T {
        let context = self.context();
        let result = self.tracker.update(self.id.as_ref().unwrap(), |run| change(run, context)).unwrap();
        self.effects.extend(self.tracker.take_effects().into_iter().map(|(_, effect)| effect));
        result
    }

    fn event_at(&mut self, event: Event, at: Millis) {
        self.with(|run, context| run.handle(event, None, at, context));
    }

    fn pass(&mut self, time: Millis) {
        self.now += time;
        self.with(|run, context| run.looked(context));
    }

    fn restart(&mut self) {
        let run = serde_json::from_str(&serde_json::to_string(self.run()).unwrap()).unwrap();
        self.tracker = Tracker::default();
        self.tracker.insert(run);
        self.with(|run, context| run.await_hooks(context.now));
    }

    /// At each of three looks in a row, the terminal has sent something at that time.
    fn typing(&mut self, stamp: Millis) {
        for _ in 0..3 {
            self.with(|run, context| run.input_seen(stamp, context.now));
            self.pass(300);
        }
    }

    /// The status file changes, and is read a second later.
    fn terminal(&mut self, status: Status) {
        self.now += SECOND + 10;
        self.event_at(Event::Terminal { status }, self.now - SECOND);
    }

    fn answer_having_seen(&mut self, request: &Request, seen: &str, choice: Choice) -> Verdict {
        let act = Act::Answer { request: request.id.clone(), digest: Digest::of(seen.as_bytes()), choice };
        self.with(|run, context| run.answer(&verified(&run.id, act), context.now))
    }

    fn answer(&mut self, request: &Request, choice: Choice) -> Verdict {
        self.answer_having_seen(request, &request.ask, choice)
    }

    fn run(&self) -> &Run {
        self.tracker.get(self.id.as_ref().unwrap()).unwrap()
    }

    fn state(&self) -> State {
        self.run().state
    }

    fn card(&self) -> Card {
        self.run().card("Claude Code")
    }

    fn ask(&self) -> Ask {
        serde_json::from_str(&self.card().requests[0].ask).unwrap()
    }

    fn titles(&self) -> Vec<String> {
        self.card().requests.into_iter().map(|request| request.title).collect()
    }

    fn timeline(&self) -> String {
        self.card().timeline.into_iter().map(|moment| moment.text + "\n").collect()
    }

    fn last_outcome(&self) -> Outcome {
        self.card().settled.pop().unwrap().outcome
    }

    fn is_busy(&self) -> bool {
        self.run().envelope("tag".parse().unwrap(), &"limit".parse().unwrap()).busy
    }

    /// The alerts that page by default.
    fn pages(&self) -> Vec<Alert> {
        self.run()
            .envelope("tag".parse().unwrap(), &"limit".parse().unwrap())
            .alerts
            .into_iter()
            .filter(|alert| !alert.quiet)
            .collect()
    }

    /// What the hook behind a request was told: nothing yet, or its release with or without an answer.
    fn told(&self, request: &Request) -> Option<Option<Choice>> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::Reply(id, choice) if *id == request.id => Some(choice.clone()),
            _ => None,
        })
    }
}

#[test]
fn on_a_crowded_host_idle_runs_are_looked_at_less_often_and_working_ones_as_often_as_ever() {
    let mut scene = Scene::working();
    let idle =
        |n| Run::new(crate::tracker::event::Origin { key: format!("idle:{n}"), ..Default::default() }, None, START);
    let ids: Vec<_> = (0..3000).filter_map(|n| scene.tracker.insert(idle(n))).collect();
    let pause =
        |scene: &Scene, id: &RunId| scene.tracker.get(id).map(|run| run.next_wake().unwrap() - run.looked).unwrap();
    assert_eq!([&ids[0], &ids[2999]].map(|id| pause(&scene, id)), [5 * SECOND, 20 * SECOND]);
    scene.hook("PreToolUse", bash("make"));
    assert_eq!(pause(&scene, scene.id.as_ref().unwrap()), SECOND);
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
    assert_eq!(scene.tracker.runs().count(), 0);
}
