//! One schedule: random steps, then calm, with the four promises checked.

use crate::fleet::{APPROVER, Address, Change, DEVICES, FLEET, OWNER, Tap};
use crate::host::{Answer, Host, Update};
use crate::relay::Relay;
use crate::{Broken, Bug};
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::request::Choice;
use beckon_protocol::update::State;
use beckon_tracker::Ticket;
use beckon_tracker::event::Status;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

const START: Millis = 1_800_000_000_000;
const STEPS: usize = 120;
const MAX_JUMP: Millis = 10 * 60_000;
const ALLOW: Choice = Choice::Allow { rule: None };

#[derive(Clone, Debug)]
enum Message {
    ToRelay(Update),
    Synced,
    ToDevice(usize, Update),
    Order(Tap),
    Roster(Change),
}

/// What the checks know for themselves.
#[derive(Default)]
pub struct Witness {
    /// The first of the owner's changes to reach the host.
    change: Option<Change>,
    /// What each request really asked.
    commands: BTreeMap<RequestId, &'static str>,
    /// By its ticket, each tap that has reached the host, and whether it was valid then.
    taps: Vec<(Tap, bool)>,
    pub answered: BTreeSet<RequestId>,
    pub broken: Vec<Broken>,
}

pub struct World {
    dice: Rng,
    bug: Option<Bug>,
    host: Host,
    pub relay: Relay,
    devices: [BTreeMap<RunId, Update>; 3],
    in_flight: Vec<Message>,
    pub witness: Witness,
    /// Whether to print each step.
    tells: bool,
}

impl World {
    pub fn play(seed: u64, bug: Option<Bug>, tells: bool) -> Self {
        let mut dice = Rng::with_seed(seed);
        let mut world = Self {
            host: Host::new(START, dice.fork(), bug),
            relay: Relay::new(START, dice.fork(), bug),
            dice,
            bug,
            devices: Default::default(),
            in_flight: Vec::new(),
            witness: Witness::default(),
            tells,
        };
        world.reconnect();
        for _ in 0..STEPS {
            world.step();
        }
        world.calm_down();
        world.check_the_end();
        world
    }

    fn tell(&self, what: std::fmt::Arguments) {
        if self.tells {
            let since_start = |now: Millis| now.cast_signed() - START.cast_signed();
            println!(
                "host at {}, relay at {}: {what}",
                since_start(self.host.now),
                since_start(self.relay.now)
            );
        }
    }

    fn step(&mut self) {
        let (agent, device) = (self.dice.usize(..2), self.dice.usize(..DEVICES));
        // Short jumps are as likely as long ones, since they are harder to notice.
        let (roll, jump) = (
            self.dice.u8(..100),
            self.dice.u64(..MAX_JUMP) >> self.dice.u8(..16),
        );
        self.tell(format_args!(
            "roll {roll}, agent {agent}, device {device}, jump {jump}"
        ));
        let mut time = 10;
        match roll {
            0..8 => self.ask(agent),
            8..11 => self.go_on(agent),
            11..27 => self.tap(device, agent),
            27..64 => {
                for _ in 0..3 {
                    self.deliver_any();
                }
            }
            64..66 => self.reconnect(),
            66..75 => time = self.dice.u64(..6000),
            75..80 => self.host.save(),
            80..85 => self.relay.flush(device > 0),
            85 => self.outage(agent, jump),
            86..88 => {
                self.host.crash();
                self.reconnect();
                self.ask_again(agent);
            }
            88..91 => {
                self.relay.crash();
                self.reconnect();
            }
            // The next step comes before anyone has woken to see the new time.
            91 => return self.host.now += jump,
            92 | 93 => return self.host.now -= jump,
            94 => return self.relay.now += jump,
            95 => return self.relay.now -= jump,
            96 => self.relay.subscribe(device, agent == 0),
            97 => self.relay.look(device, agent == 0),
            _ => {
                let changes = [
                    Change::OwnerDemotesApprover,
                    Change::OwnerRemovesApprover,
                    Change::ViewerPromotesItself,
                    Change::OwnerTakesTheHost,
                    Change::ApproverTakesTheHost,
                ];
                self.in_flight
                    .push(Message::Roster(changes[self.dice.usize(..changes.len())]));
            }
        }
        self.pass(time);
    }

    fn pass(&mut self, time: Millis) {
        self.host.now += time;
        self.host.wake();
        if !self.host.is_slow || self.dice.u8(..3) == 0 {
            self.host.finish_readings();
        }
        self.carry_out();
        self.in_flight
            .extend(self.host.news().into_iter().map(Message::ToRelay));
        self.relay.pass(time);
    }

    /// A hook's report takes a moment, and may be lost or come twice.
    fn hook(&mut self, agent: usize, event: &str) {
        let copies = [0, 0, 1, 1, 1, 1, 1, 2][self.dice.usize(..8)];
        self.tell(format_args!("  {event} of agent {agent}, {copies} times"));
        let report = self.host.agents[agent].hook(event, self.host.now);
        self.host.now += self.dice.u64(1..5);
        for _ in 0..copies {
            self.host.report(report.clone());
        }
    }

    fn ask(&mut self, agent: usize) {
        let Some((id, command)) = self.host.agents[agent].ask(self.host.now) else {
            return;
        };
        self.witness.commands.insert(id, command);
        self.hook(agent, "UserPromptSubmit");
        self.hook(agent, "PermissionRequest");
    }

    /// One agent's waiting hook finds the new daemon, and sends its report again. The other's never does.
    fn ask_again(&mut self, agent: usize) {
        let agent = &self.host.agents[agent];
        if agent.dialog.is_some() {
            self.host
                .report(agent.hook("PermissionRequest", agent.status.1));
        }
    }

    /// The dialog closes, by the keyboard or by an answer. The turn ends then, or the next time.
    fn go_on(&mut self, index: usize) {
        let agent = &mut self.host.agents[index];
        if agent.dialog.take().is_some() && self.dice.bool() {
            agent.show(Status::Busy, self.host.now);
        } else if agent.status.0 != Status::Idle {
            agent.show(Status::Idle, self.host.now);
            self.hook(index, "Stop");
        }
    }

    /// While no daemon runs, the clock goes back, an agent's turn ends, and the clock catches up.
    fn outage(&mut self, agent: usize, jump: Millis) {
        self.host.save();
        self.host.agents[agent].dialog = None;
        self.host.agents[agent].show(Status::Idle, self.host.now - jump);
        self.host.crash();
        self.reconnect();
    }

    /// Any device taps, whatever its role. Now and then the owner's tap is wrong in one way.
    fn tap(&mut self, device: usize, agent: usize) {
        let run = self.host.runs[agent].clone();
        let request = self.devices[device]
            .get(&run)
            .and_then(|update| update.view.requests.first());
        let Some(request) =
            request.filter(|request| self.witness.commands.contains_key(&request.id))
        else {
            return;
        };
        let (request, shown) = (request.id.clone(), request.ask.clone());
        let mut tap = Tap {
            device,
            address: Address::ThisHost,
            run,
            request,
            shown,
            choice: ALLOW,
        };
        // Few kinds of order are made for the second agent, since each has to be sealed.
        match self.dice.u8(..9) {
            _ if device != OWNER || agent != 0 => {}
            0 => {
                tap.choice = Choice::Deny {
                    reason: String::new(),
                    end_turn: false,
                }
            }
            1 => tap.shown = tap.shown.replace("make", "echo"),
            2 => tap.choice = Choice::Allow { rule: Some(0) },
            3 => tap.address = Address::OtherHost,
            4 => tap.address = Address::AfterRemoval,
            5 => tap.request = "another".parse().unwrap(),
            _ => {}
        }
        self.in_flight.push(Message::Order(tap));
    }

    /// Any message may be next, and may stay to come again.
    fn deliver_any(&mut self) {
        let Some(index) = self.dice.choice(0..self.in_flight.len()) else {
            return;
        };
        let stays = self.dice.u8(..4) == 0;
        let message = if stays {
            self.in_flight[index].clone()
        } else {
            self.in_flight.swap_remove(index)
        };
        self.deliver(message);
    }

    fn deliver(&mut self, message: Message) {
        match message {
            Message::ToRelay(update) => {
                self.relay.take(update);
                self.post_to_devices();
            }
            Message::Synced => self.relay.synced(self.host.runs.clone()),
            Message::ToDevice(device, update) => {
                let known = self.devices[device].get(&update.view.envelope.run);
                if self.bug == Some(Bug::OldUpdatesWin)
                    || known.is_none_or(|known| known.counter < update.counter)
                {
                    self.devices[device].insert(update.view.envelope.run.clone(), update);
                }
            }
            Message::Order(tap) => {
                self.host.obey(&tap, Ticket(self.witness.taps.len() as u64));
                let is_valid = self.witness.is_valid(&tap);
                self.witness.taps.push((tap, is_valid));
                self.carry_out();
            }
            Message::Roster(change) => {
                self.host.roster = FLEET.offer(&self.host.roster, change);
                if !matches!(
                    change,
                    Change::ViewerPromotesItself | Change::ApproverTakesTheHost
                ) {
                    self.witness.change.get_or_insert(change);
                }
            }
        }
    }

    /// Connections drop, and most of what was on its way with them.
    fn reconnect(&mut self) {
        self.in_flight.retain(|_| self.dice.u8(..3) == 0);
        self.relay.reconnect();
        self.post_to_devices();
        self.in_flight.push(Message::Synced);
        if self.bug != Some(Bug::NothingIsResent) {
            self.in_flight
                .extend(self.host.everything().into_iter().map(Message::ToRelay));
        }
    }

    fn post_to_devices(&mut self) {
        for (device, update) in self.relay.outbox.drain(..) {
            self.in_flight.push(Message::ToDevice(device, update));
        }
    }

    /// Whatever an agent is told must be the very tap that its ticket names, and a valid one, once.
    fn carry_out(&mut self) {
        for Answer {
            run,
            request: id,
            choice,
            ticket,
        } in std::mem::take(&mut self.host.answers)
        {
            let (tap, was_valid) = self.witness.taps[ticket.0 as usize].clone();
            let is_valid = was_valid && tap.run == run && tap.request == id && tap.choice == choice;
            let is_first = self.witness.answered.insert(id.clone());
            self.expect(is_valid && is_first, Broken::AllowedUnasked, &tap);
            if let Some(agent) = self
                .host
                .agents
                .iter()
                .position(|agent| agent.dialog.as_ref() == Some(&id))
            {
                self.go_on(agent);
            }
        }
    }

    /// No more faults. The host has half a minute, and the relay then its longest wait to retry a push. Either
    /// clock may have gone back by more.
    fn calm_down(&mut self) {
        self.relay.has_faults = false;
        self.host.is_slow = false;
        for time in [0, 5000, 1000, 12_000, 12_000] {
            self.pass(time);
            while let Some(message) = self.in_flight.pop() {
                self.deliver(message);
            }
        }
        for time in [5 * 60_000, 20_000, 20_000] {
            self.relay.pass(time);
        }
    }

    fn check_the_end(&mut self) {
        self.expect(!self.relay.has_repeated, Broken::PageRepeated, &());
        for index in 0..self.host.agents.len() {
            let agent = &self.host.agents[index];
            let run = &self.host.runs[index];
            let truth = self.host.view(run);
            let is_asking = agent.dialog.is_some();
            let agree = self
                .devices
                .iter()
                .all(|runs| runs.get(run).is_some_and(|known| *known.view == truth));
            let is_true = match agent.status.0 {
                Status::Waiting | Status::Dialog => true,
                Status::Busy => truth.envelope.state != State::Blocked,
                Status::Idle => truth.envelope.state == State::Idle,
            };
            self.expect(agree && is_true, Broken::DevicesDisagree, &truth);
            let is_paged = truth
                .requests
                .iter()
                .all(|request| self.relay.has_accounted_for(&request.id));
            self.expect(
                !is_asking || truth.envelope.state == State::Blocked && is_paged,
                Broken::BlockNotPaged,
                &truth,
            );
        }
    }

    fn expect(&mut self, holds: bool, promise: Broken, evidence: &impl std::fmt::Debug) {
        if !holds {
            self.tell(format_args!("{promise:?}: {evidence:?}"));
            self.witness.broken.push(promise);
        }
    }
}

impl Witness {
    /// By someone entitled, to this host as it knows the fleet, and on what was asked and offered.
    fn is_valid(&self, tap: &Tap) -> bool {
        let is_entitled = tap.device == OWNER || tap.device == APPROVER && self.change.is_none();
        let is_for_us = match tap.address {
            Address::ThisHost => true,
            Address::OtherHost => false,
            Address::AfterRemoval => self.change == Some(Change::OwnerRemovesApprover),
        };
        let saw_it = self
            .commands
            .get(&tap.request)
            .is_some_and(|command| tap.shown.contains(command));
        is_entitled
            && is_for_us
            && (tap.choice == ALLOW && saw_it || matches!(tap.choice, Choice::Deny { .. }))
    }
}
