//! One schedule: random steps, then calm, with the four promises checked.

use crate::fleet::{APPROVER, DEVICES, FLEET, OWNER, Tap};
use crate::host::{Host, Update};
use crate::relay::Relay;
use crate::{Broken, Bug};
use agent_bridge::event::Status;
use agent_bridge::tracker::Effect;
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::request::Choice;
use beckon_protocol::update::State;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

const START: Millis = 1_800_000_000_000;
const STEPS: usize = 120;
const MAX_JUMP: Millis = 120_000;
/// For each agent. It bounds how many distinct orders have to be sealed.
const MAX_REQUESTS: usize = 4;

#[derive(Clone, Debug)]
enum Message {
    ToRelay(Update),
    ToDevice(usize, Update),
    Order(Tap),
    /// Which of the fleet's rosters the relay offers the host.
    Roster(usize),
}

pub struct World {
    dice: Rng,
    bug: Option<Bug>,
    host: Host,
    pub relay: Relay,
    devices: [BTreeMap<RunId, Update>; 3],
    in_flight: Vec<Message>,
    /// The checks' own note of whether word of the approver's demotion has reached the host.
    is_demoted: bool,
    was_set_back: bool,
    /// What each request really asked.
    commands: BTreeMap<RequestId, String>,
    pub answered: BTreeSet<RequestId>,
    pub broken: Vec<Broken>,
    pub story: Vec<String>,
}

impl World {
    pub fn play(seed: u64, bug: Option<Bug>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let (host, relay) = (Host::new(START, bug), Relay::new(START, dice.fork(), bug));
        let (devices, in_flight, is_demoted, was_set_back, commands, answered, broken, story) = Default::default();
        let mut world = Self {
            dice,
            bug,
            host,
            relay,
            devices,
            in_flight,
            is_demoted,
            was_set_back,
            commands,
            answered,
            broken,
            story,
        };
        for _ in 0..STEPS {
            world.step();
            world.pass(10);
        }
        world.calm_down();
        world.check_the_end();
        world
    }

    fn step(&mut self) {
        let (agent, device) = (self.dice.usize(..2), self.dice.usize(..DEVICES.len()));
        let (roll, time) = (self.dice.u8(..100), self.dice.u64(..MAX_JUMP));
        self.story.push(format!("roll {roll}, agent {agent}, device {device}, time {time}"));
        match roll {
            0..8 => self.ask(agent),
            8..10 => self.go_on(agent),
            10..26 => self.tap(device, agent),
            26..66 => (0..3).for_each(|_| self.deliver_any()),
            66..69 => self.reconnect(),
            69..78 => {
                self.pass(time / 20);
                self.host.look();
            }
            78..83 => self.host.save(),
            83..88 => self.relay.flush(),
            88..91 => {
                self.host.crash();
                self.reconnect();
            }
            91..94 => {
                self.relay.crash();
                self.reconnect();
            }
            94 => self.host.now += time,
            95 => (self.host.now, self.was_set_back) = (self.host.now - time, true),
            96 => self.relay.now += time,
            97 => self.relay.now -= time,
            98 => self.relay.subscribe(device, agent == 0),
            _ => self.in_flight.push(Message::Roster(1 + agent)),
        }
    }

    fn pass(&mut self, time: Millis) {
        self.host.now += time;
        self.relay.now += time;
        self.carry_out(None);
        self.in_flight.extend(self.host.news().into_iter().map(Message::ToRelay));
        self.relay.tick();
    }

    /// A hook's report may be lost or come twice.
    fn hook(&mut self, agent: usize, event: &str) {
        let copies = [0, 1, 1, 1, 1, 1, 1, 2][self.dice.usize(..8)];
        self.story.push(format!("  {event} of agent {agent}, {copies} times"));
        (0..copies).for_each(|_| self.host.report(agent, event));
    }

    fn ask(&mut self, index: usize) {
        let agent = &mut self.host.agents[index];
        if agent.dialog.is_some() || agent.asked == MAX_REQUESTS {
            return;
        }
        agent.asked += 1;
        let id: RequestId = format!("{}-{}", agent.run, agent.asked).parse().unwrap();
        self.commands.insert(id.clone(), agent.command());
        (agent.dialog, agent.status) = (Some(id), (Status::Waiting, self.host.now));
        self.hook(index, "UserPromptSubmit");
        self.hook(index, "PermissionRequest");
    }

    /// The dialog closes, by the keyboard or by an answer, and the turn ends.
    fn go_on(&mut self, index: usize) {
        let agent = &mut self.host.agents[index];
        if agent.dialog.take().is_some() {
            agent.status = (Status::Idle, self.host.now);
            self.hook(index, "Stop");
        }
    }

    /// Any device taps, whatever its role, and now and then on text that the agent never asked.
    fn tap(&mut self, device: usize, agent: usize) {
        let run = self.host.agents[agent].run.clone();
        let request = self.devices[device].get(&run).and_then(|update| update.requests.first());
        let Some(request) = request.filter(|request| self.commands.contains_key(&request.id)) else { return };
        let (shown, choice) = match self.dice.u8(..8) {
            0 if device == OWNER => (request.ask.replace("make", "echo"), Choice::Allow { rule: None }),
            1 if device == OWNER => (request.ask.clone(), Choice::Deny { reason: String::new(), end_turn: false }),
            _ => (request.ask.clone(), Choice::Allow { rule: None }),
        };
        self.in_flight.push(Message::Order(Tap { device, run, request: request.id.clone(), shown, choice }));
    }

    /// Any message may be next, and may stay to come again.
    fn deliver_any(&mut self) {
        let Some(index) = self.dice.choice(0..self.in_flight.len()) else { return };
        let stays = self.dice.u8(..4) == 0;
        let message = if stays { self.in_flight[index].clone() } else { self.in_flight.remove(index) };
        self.deliver(message);
    }

    fn deliver(&mut self, message: Message) {
        match message {
            Message::ToRelay(update) => {
                self.in_flight.extend((0..DEVICES.len()).map(|device| Message::ToDevice(device, update.clone())));
                self.relay.take(update);
            }
            Message::ToDevice(device, update) => {
                let known = self.devices[device].get(&update.envelope.run);
                if self.bug == Some(Bug::OldUpdatesWin) || known.is_none_or(|known| known.counter < update.counter) {
                    self.devices[device].insert(update.envelope.run.clone(), update);
                }
            }
            Message::Order(tap) => {
                self.host.obey(&tap);
                self.carry_out(Some(&tap));
            }
            Message::Roster(which) => {
                let from = FLEET.rosters[0].head().len;
                let entries = FLEET.rosters[which].entries()[from as usize..].to_vec();
                self.host.roster.extend(from, entries).unwrap();
                self.is_demoted = true;
            }
        }
    }

    /// Connections drop, and most of what was on its way with them.
    fn reconnect(&mut self) {
        self.in_flight.retain(|_| self.dice.u8(..3) == 0);
        if self.bug != Some(Bug::NothingIsResent) {
            self.host.sent.fill(None);
        }
    }

    /// Whatever an agent is told must be this very tap, by someone entitled, on what it asked, once.
    fn carry_out(&mut self, tap: Option<&Tap>) {
        for (run, effect) in self.host.tracker.take_effects() {
            let Effect::Reply(id, Some(choice)) = effect else { continue };
            let is_valid = tap.is_some_and(|tap| {
                let is_entitled = tap.device == OWNER || tap.device == APPROVER && !self.is_demoted;
                let is_exact = tap.run == run && tap.request == id && tap.shown.contains(&self.commands[&id]);
                is_entitled && is_exact && tap.choice == choice
            });
            let is_first = self.answered.insert(id.clone());
            self.expect(is_valid && is_first, Broken::AllowedUnasked, &tap);
            if let Some(agent) = self.host.agents.iter().position(|agent| agent.dialog.as_ref() == Some(&id)) {
                self.go_on(agent);
            }
        }
    }

    /// No more faults, for long enough that every clock is past where it has been.
    fn calm_down(&mut self) {
        self.relay.push_fails = false;
        for time in [0, 20_000, 10 * MAX_JUMP, 20_000, 20_000, 20_000] {
            self.pass(time);
            self.host.look();
            // A known limit: a dialog that closes with no hook just after the host's clock was set back seems
            // to have closed before it opened, and its card stays until the agent's next turn ends.
            for agent in 0..self.host.agents.len() {
                if self.was_set_back && self.host.agents[agent].dialog.is_none() {
                    self.host.report(agent, "Stop");
                }
            }
            self.pass(0);
            while !self.in_flight.is_empty() {
                self.deliver_any();
            }
        }
    }

    fn check_the_end(&mut self) {
        self.expect(!self.relay.has_repeated, Broken::PageRepeated, &());
        for index in 0..self.host.agents.len() {
            let agent = &self.host.agents[index];
            let (truth, is_asking) = (self.host.view(&agent.run), agent.dialog.is_some());
            let is_same = |update: &Update| update.envelope == truth.envelope && update.requests == truth.requests;
            let agree = self.devices.iter().all(|runs| runs.get(&agent.run).is_some_and(is_same));
            let is_blocked = truth.envelope.state == State::Blocked;
            self.expect(agree && (is_asking || !is_blocked), Broken::DevicesDisagree, &truth);
            let is_paged = truth.requests.iter().all(|request| self.relay.has_accounted_for(&request.id));
            self.expect(!is_asking || is_blocked && is_paged, Broken::BlockNotPaged, &truth);
        }
    }

    fn expect(&mut self, holds: bool, promise: Broken, evidence: &impl std::fmt::Debug) {
        if !holds {
            self.story.push(format!("{promise:?}: {evidence:?}"));
            self.broken.push(promise);
        }
    }
}
