//! Messages and stops from a device, from the order until the agent takes them.

use super::Effect;
use super::answers::refused;
use super::run::{MAX_NAME_CHARS, Run};
use crate::event::Steer;
use crate::text;
use beckon_protocol::Millis;
use beckon_protocol::card::Steered;
use beckon_protocol::ids::Nonce;
use beckon_protocol::order::{Verdict, Verified};

#[derive(Debug)]
pub(super) struct Steering {
    pub nonce: Nonce,
    pub last: Option<Steered>,
    pending: Option<Steer>,
    /// Something waits to carry a steer to the agent; true if it can do so during a turn too.
    listener: Option<bool>,
}

impl Default for Steering {
    fn default() -> Self {
        Self { nonce: Nonce::random(), last: None, pending: None, listener: None }
    }
}

impl Steering {
    /// A stop that was still on its way has nothing left to do, and must not end the next turn.
    pub fn turn_ended(&mut self, now: Millis) {
        if self.pending == Some(Steer::Stop) {
            self.deliver(now);
        }
    }

    fn deliver(&mut self, now: Millis) -> Option<Steer> {
        let steer = self.pending.take()?;
        self.last.iter_mut().for_each(|last| last.delivered = Some(now));
        Some(steer)
    }
}

impl Run {
    /// Replaces the run's nonce if this is it, so that an order works once.
    pub fn spend(&mut self, nonce: &Nonce) -> Result<(), Verdict> {
        if *nonce != self.steering.nonce {
            return Err(refused("The run has moved on since this was sent. Try again."));
        }
        self.steering.nonce = Nonce::random();
        Ok(())
    }

    /// Whether a hook or a listener will come by to carry a steer.
    pub fn can_be_steered(&self) -> bool {
        !self.is_done() && (self.in_turn || self.steering.listener.is_some())
    }

    pub fn steer(&mut self, nonce: &Nonce, steer: Steer, order: &Verified, now: Millis) -> Verdict {
        let stop = steer == Steer::Stop;
        if let Err(verdict) = self.spend(nonce) {
            return verdict;
        } else if stop && !self.in_turn {
            return refused("Its turn is already over.");
        } else if stop && self.origin.unstoppable {
            return refused("This run can only be stopped at its terminal.");
        } else if !self.can_be_steered() {
            return refused("This run cannot take a message until its next turn.");
        } else if !stop && self.has_steer_pending() {
            return refused("The last message has yet to be delivered.");
        }
        match &steer {
            Steer::Message { text } => {
                self.note(&format!("Message from a device: {}", text::line(text, MAX_NAME_CHARS)), now)
            }
            Steer::Stop => self.note("Stop from a device", now),
        }
        self.steering.last = Some(Steered { nonce: nonce.clone(), stop, delivered: None, dropped: None });
        self.steering.pending = Some(steer);
        if stop {
            self.stop_at_request(order, now);
        }
        self.restate(now, "a device's message or stop");
        Verdict::Done
    }

    pub fn has_steer_pending(&self) -> bool {
        self.steering.pending.is_some() && !self.is_done()
    }

    /// Steering was turned off before the agent took what is pending.
    pub fn drop_steer(&mut self) {
        (self.steering.pending, self.steering.last) = (None, None);
    }

    /// A listener has come, or with `None` gone.
    pub fn listen(&mut self, during_turns: Option<bool>, now: Millis) {
        self.steering.listener = during_turns;
        self.restate(now, "a device's message or stop");
    }

    /// Hands what is pending to a hook that can carry it.
    pub fn take_steer(&mut self, now: Millis) -> Option<Steer> {
        let steer = self.steering.deliver(now)?;
        // The agent reports neither the end of a stopped turn nor the start of a woken one.
        match steer {
            Steer::Stop => _ = self.end_turn(Some(false), now, now),
            Steer::Message { .. } => self.work(now, now),
        }
        self.restate(now, "a device's message or stop");
        Some(steer)
    }

    pub(super) fn offer_steer(&mut self, now: Millis) {
        if self.has_steer_pending() && self.steering.listener.is_some_and(|during_turns| during_turns || !self.in_turn)
        {
            self.steering.listener = None;
            let steer = self.take_steer(now);
            self.effects.extend(steer.map(Effect::Steer));
        }
    }
}
