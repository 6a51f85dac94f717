//! Messages and stops from a device, from the order until the agent takes them, or is known never to.

use super::RunEffect;
use super::answers::refused;
use super::ending::Presence;
use super::settling::Closure;
use super::supervision::Source;
use super::{MAX_NAME_CHARS, Run};
use crate::event::{Carrier, Steer, Stopping};
use beckon_protocol::Millis;
use beckon_protocol::card::Steered;
use beckon_protocol::ids::Nonce;
use beckon_protocol::order::{Verdict, Verified};
use beckon_redact::text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Steering {
    /// Each daemon draws its own, as it takes the run up.
    #[serde(skip)]
    nonce: Option<Nonce>,
    last: Option<Steered>,
    /// A message's text is not redacted, so it is never saved.
    #[serde(skip)]
    pending: Option<Steer>,
    /// The start of the last message, redacted, for the timeline.
    excerpt: String,
    /// No call starts from a stop until a person's next prompt, whatever else wakes the agent. This is when it came.
    stopped: Option<Millis>,
    /// The stop is carried out by signals, which a new daemon must send anew.
    #[serde(default)]
    ends_command: bool,
    /// Something waits to carry a steer to the agent; true if it can do so during a turn too.
    #[serde(skip)]
    listener: Option<bool>,
}

impl Steering {
    pub fn new(nonce: Nonce) -> Self {
        Self {
            nonce: Some(nonce),
            ..Self::default()
        }
    }

    /// What the next order must carry.
    pub fn nonce(&self) -> Nonce {
        self.nonce
            .clone()
            .unwrap_or_else(|| "none".parse().expect("letters are an id"))
    }

    pub fn stamps(&mut self) -> impl Iterator<Item = &mut Millis> {
        self.stopped.iter_mut()
    }

    /// Its agent has gone, and what runs on is not what was stopped.
    pub fn forget_stop(&mut self) {
        self.stopped = None;
    }

    /// A stop that was still on its way has nothing left to do, and must not end the next turn.
    pub fn turn_ended(&mut self, now: Millis) {
        if self.pending == Some(Steer::Stop) {
            self.deliver(now);
        }
    }

    fn deliver(&mut self, now: Millis) -> Option<Steer> {
        let steer = self.pending.take()?;
        if let Some(last) = &mut self.last {
            last.delivered = Some(now);
        }
        Some(steer)
    }

    fn on_its_way(&mut self) -> Option<&mut Steered> {
        self.last
            .as_mut()
            .filter(|last| last.delivered.is_none() && last.dropped.is_none())
    }
}

impl Run {
    /// Replaces the run's nonce if this is it, so that an order works once.
    pub(crate) fn spend(&mut self, nonce: &Nonce) -> Result<(), Verdict> {
        if self.steering.nonce.as_ref() != Some(nonce) {
            return Err(refused(
                "The run has moved on since this was sent. Try again.",
            ));
        }
        self.steering.nonce = Some(self.ids.next());
        Ok(())
    }

    /// Whether a hook or a listener will come by to carry a message.
    pub fn takes_messages(&self) -> bool {
        let has_agent = !self.is_command() && self.origin.guest.is_none();
        !self.is_done() && has_agent && (self.turn.is_on() || self.steering.listener.is_some())
    }

    /// Whether anything is under way that a stop would end.
    pub fn can_be_stopped(&self) -> bool {
        if self.is_done() {
            return false;
        }
        if self.is_command() {
            // Its processes may be in another namespace, where no signal reaches them.
            return self.owner().is_some_and(|owner| !owner.is_out_of_sight());
        }
        // Background work wakes the agent when it ends.
        self.turn.is_on()
            || !self.pieces().is_empty()
            || self.open.iter().any(|open| open.is_answerable())
    }

    /// No agent speaks for it, so only a signal can stop it.
    fn is_command(&self) -> bool {
        self.is_bare() || self.presence == Presence::Left || *self.source() != Source::Reports
    }

    pub(crate) fn send_message(&mut self, nonce: &Nonce, text: &str, now: Millis) -> Verdict {
        if let Err(verdict) = self.spend(nonce) {
            return verdict;
        } else if self.is_command() {
            return refused("No agent reports from this run, so nothing could take a message.");
        } else if !self.takes_messages() {
            return refused("This run cannot take a message until its next turn.");
        } else if self.steering.pending.is_some() {
            return refused("The last message has yet to be delivered.");
        }
        self.steering.excerpt = text::line(text, MAX_NAME_CHARS);
        self.accept(
            nonce,
            Steer::Message {
                text: text.to_owned(),
            },
        );
        self.restate(now, "a device's message");
        Verdict::Done
    }

    pub(crate) fn stop(&mut self, nonce: &Nonce, order: &Verified, now: Millis) -> Verdict {
        if let Err(verdict) = self.spend(nonce) {
            return verdict;
        } else if !self.can_be_stopped() {
            return refused("Its turn is already over.");
        }
        self.drop_message("The run was stopped first.", now);
        self.note("Stop from a device", now);
        self.steering.stopped = Some(now);
        self.accept(nonce, Steer::Stop);
        self.refuse_all(order, now);
        self.steering.ends_command = self.is_command();
        if self.steering.ends_command {
            self.effects.push(RunEffect::EndCommand);
        }
        // With no turn to end, all that a stop does is done.
        if self.is_command() || !self.turn.is_on() {
            self.steering.deliver(now);
        }
        self.restate(now, "a device's stop");
        Verdict::Done
    }

    fn accept(&mut self, nonce: &Nonce, steer: Steer) {
        let stop = steer == Steer::Stop;
        self.steering.last = Some(Steered {
            nonce: nonce.clone(),
            stop,
            delivered: None,
            dropped: None,
        });
        self.steering.pending = Some(steer);
    }

    /// Whether its hooks have anything to fetch.
    pub fn has_steer_pending(&self) -> bool {
        let is_stopped = self.steering.stopped.is_some() && !self.is_command();
        !self.is_done() && (self.steering.pending.is_some() || is_stopped)
    }

    /// The state of the last message or stop, which must be saved before a device hears of it.
    pub fn steered(&self) -> Option<&Steered> {
        self.steering.last.as_ref()
    }

    pub(super) fn was_stopped(&self) -> bool {
        self.steering.stopped.is_some()
    }

    /// A person has given the agent something new to do.
    pub(super) fn lift_stop(&mut self, at: Millis) {
        self.steering.stopped.take_if(|stopped| at >= *stopped);
    }

    /// A stop that was accepted still holds.
    pub(crate) fn steering_turned_off(&mut self, now: Millis) {
        self.drop_message("Steering was turned off on the host.", now);
    }

    /// The daemon is new. A stop still holds, and a message's text is gone.
    pub(super) fn restore_steering(&mut self, now: Millis) {
        self.steering.nonce = Some(self.ids.next());
        self.drop_message("The host's bridge restarted first.", now);
        if self.steering.on_its_way().is_some() {
            self.steering.pending = Some(Steer::Stop);
        }
        if self.steering.ends_command && self.was_stopped() && !self.is_done() {
            self.effects.push(RunEffect::EndCommand);
        }
    }

    pub(super) fn end_steering(&mut self, now: Millis) {
        self.drop_message("The agent exited first.", now);
        self.steering.turn_ended(now);
    }

    fn drop_message(&mut self, why: &str, now: Millis) {
        let Some(message) = self.steering.on_its_way().filter(|last| !last.stop) else {
            return;
        };
        message.dropped = Some(why.to_owned());
        self.steering.pending = None;
        self.note(
            &format!("Message not delivered: {}", self.steering.excerpt),
            now,
        );
    }

    /// A listener has come, or with `None` gone.
    pub(crate) fn listen(&mut self, during_turns: Option<bool>, now: Millis) {
        self.steering.listener = during_turns;
        self.restate(now, "a device's message or stop");
    }

    /// Gives a hook what it can carry of what is pending.
    pub(crate) fn carry(&mut self, carrier: Carrier, now: Millis) -> Option<Steer> {
        if matches!(self.steering.pending, Some(Steer::Message { .. })) && carrier.message {
            return self.take_steer(now);
        }
        let is_stopped = self.steering.pending == Some(Steer::Stop) || self.was_stopped();
        let stopping = carrier.stop.filter(|_| is_stopped)?;
        self.steering.stopped.get_or_insert(now);
        if stopping == Stopping::EndsTurn {
            self.end_turn(Closure::Withdrawn, now, now);
        }
        self.restate(now, "a device's stop");
        Some(Steer::Stop)
    }

    fn take_steer(&mut self, now: Millis) -> Option<Steer> {
        let steer = self.steering.deliver(now)?;
        // The agent reports neither the end of a stopped turn nor the start of a woken one.
        match steer {
            Steer::Stop => {
                self.end_turn(Closure::Withdrawn, now, now);
            }
            Steer::Message { .. } => {
                self.note(
                    &format!("Message from a device: {}", self.steering.excerpt),
                    now,
                );
                self.lift_stop(now);
                self.work(now, now);
            }
        }
        self.restate(now, "a device's message or stop");
        Some(steer)
    }

    pub(super) fn offer_steer(&mut self, now: Millis) {
        let can_carry = self
            .steering
            .listener
            .is_some_and(|during_turns| during_turns || !self.turn.is_on());
        if can_carry && self.steering.pending.is_some() && !self.is_done() {
            self.steering.listener = None;
            let steer = self.take_steer(now);
            self.effects.extend(steer.map(RunEffect::Steer));
        }
    }
}
