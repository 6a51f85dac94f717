//! What devices say to a run: which way it takes to the agent, and what a stop does.

use super::answers::refused;
use super::ending::Presence;
use super::messages::{MAX_QUEUED, Message};
use super::settling::Closure;
use super::supervision::Source;
use super::{Run, RunEffect};
use crate::event::{Carrier, Steer, Stopping, as_typed};
use beckon_protocol::card::{self, MessageFate, Steered};
use beckon_protocol::ids::{MemberId, Nonce};
use beckon_protocol::order::{MAX_MESSAGE_CHARS, Verdict, Verified};
use beckon_protocol::{Millis, SECOND};
use serde::{Deserialize, Serialize};

/// An agent's own interrupt has ended its turn within this. Else its commands are signalled.
const INTERRUPT_WORKS_WITHIN: Millis = 5 * SECOND;

/// An idle agent has taken a message long before this.
const STUCK_AFTER: Millis = 30 * SECOND;

/// How a message reaches the agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    /// As the user's own turn, by a listener that calls the agent's API.
    Api,
    /// As the user's own turn, by the wrapper.
    Prompt,
    /// As a hook's note.
    Note,
    Closed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Steering {
    /// Each daemon draws its own, as it takes the run up.
    #[serde(skip)]
    nonce: Option<Nonce>,
    /// No call starts from a stop until a person's next prompt, whatever else wakes the agent. This is when it came.
    stopped: Option<Millis>,
    /// The last stop.
    last: Option<Steered>,
    /// The stop is carried out by signals, which a new daemon must send anew.
    ends_command: bool,
    /// The commands of the stopped turn have been signalled.
    #[serde(skip)]
    has_ended_calls: bool,
    /// The device whose prompt the agent last took, unless a person has typed one since.
    begun_by: Option<MemberId>,
    /// Background work has begun another turn since that one.
    is_follow_up: bool,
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

    pub fn last_stop(&self) -> Option<&Steered> {
        self.last.as_ref().filter(|last| last.stop)
    }

    /// The turn that a stop is for has yet to end.
    pub fn is_stopping(&self) -> bool {
        self.last_stop()
            .is_some_and(|stop| stop.delivered.is_none())
    }

    /// Its agent has gone, and what runs on is not what was stopped.
    pub fn forget_stop(&mut self) {
        self.stopped = None;
    }

    /// A stop that was still on its way has nothing left to do, and must not end the next turn.
    pub fn turn_ended(&mut self, now: Millis) {
        if let Some(stop) = &mut self.last {
            stop.delivered.get_or_insert(now);
        }
    }

    /// With `None` it is a person's, at the terminal.
    pub fn turn_begun_by(&mut self, device: Option<MemberId>) {
        self.begun_by = device;
        self.is_follow_up = false;
    }

    pub fn woken(&mut self) {
        self.is_follow_up = true;
    }

    /// Who hears of this turn's end: the device that began it, and again once all that followed from it is over.
    pub fn to_page(&self, in_background: bool) -> Option<MemberId> {
        self.begun_by
            .clone()
            .filter(|_| !in_background || !self.is_follow_up)
    }
}

impl Run {
    /// Replaces the run's nonce if this is it, so that an order works once.
    pub(crate) fn spend(&mut self, nonce: &Nonce) -> Result<(), Verdict> {
        if self.steering.nonce.as_ref() != Some(nonce) {
            return Err(refused(beckon_protocol::order::STALE_NONCE));
        }
        self.steering.nonce = Some(self.ids.next());
        Ok(())
    }

    pub(super) fn way(&self) -> Way {
        if self.is_done() || self.origin.guest.is_some() || self.presence == Presence::Left {
            Way::Closed
        } else if self.origin.takes_turns {
            Way::Api
        } else if self.typed_agent().is_some() && !self.origin.headless {
            Way::Prompt
        } else if !self.is_command() && (self.turn.is_on() || self.steering.listener.is_some()) {
            Way::Note
        } else {
            Way::Closed
        }
    }

    /// The agent at whose prompt its wrapper can type.
    pub fn typed_agent(&self) -> Option<&str> {
        self.wrapped.as_ref()?.types_for.as_deref()
    }

    pub fn takes_messages(&self) -> bool {
        self.way() != Way::Closed
    }

    /// Why it takes no message, or none as the user's own turn, and the fix.
    fn caveat(&self) -> Option<String> {
        let fix = format!("start it with `agent-bridge run -- {}`", self.origin.agent);
        Some(match self.way() {
            Way::Api | Way::Prompt => return None,
            Way::Closed if self.is_done() => return None,
            // Nobody could type to it at its host either.
            Way::Closed if self.is_bare() && self.wrapped.as_ref().is_some_and(|wrapped| !wrapped.on_terminal) => return None,
            Way::Closed if self.is_command() || self.origin.guest.is_some() => {
                "No agent reports from this run, so nothing could take a message. If it is an agent, run \
                 `agent-bridge doctor` at its host."
                    .to_owned()
            }
            Way::Closed if self.origin.headless => {
                "It has no prompt, and exits when its turn is over. To go on with it then, use Resume.".to_owned()
            }
            Way::Closed => format!("It cannot take a message while it is idle. For that, {fix}."),
            Way::Note => format!(
                "This will reach the agent as a hook's note, not as your own turn, and it may not count as an answer \
                 or as consent. For real replies, {fix}."
            ),
        })
    }

    fn message_waits_for(&self) -> Option<&'static str> {
        let is_queued = self.messages.on_their_way().next()?.is_queued();
        match self.way() {
            _ if !is_queued => None,
            Way::Prompt => self.typing_waits_for(),
            Way::Api => Some("It waits for the agent to listen."),
            Way::Note => Some("It waits for the agent's next step."),
            Way::Closed => Some("It waits for the agent's next turn."),
        }
    }

    /// The message that its sender must hear of, who may have put the phone away, and why.
    pub(super) fn undelivered(&self) -> Option<(&Message, &str)> {
        if let Some(first) = self.messages.on_their_way().next() {
            let is_late = self.schedule.looked >= first.ordered.max(self.since) + STUCK_AFTER;
            return Some(first)
                .filter(|_| is_late)
                .zip(self.message_waits_for());
        }
        let last = self
            .messages
            .iter()
            .last()
            .filter(|_| !self.was_stopped())?;
        let has_gone_on =
            self.turn.began().is_some_and(|began| began > last.ordered) && !self.is_bare();
        match &last.shown.fate {
            _ if has_gone_on => None,
            MessageFate::Dropped { why } => Some((last, why)),
            MessageFate::Unconfirmed => Some((last, "The agent has not confirmed it.")),
            _ => None,
        }
    }

    pub(super) fn steering_view(&self) -> card::Steering {
        let has_failed = self.failure.is_some() && !self.turn.is_on();
        card::Steering {
            caveat: self.caveat(),
            messages: self
                .messages
                .iter()
                .map(|message| message.shown.clone())
                .collect(),
            waits_for: self.message_waits_for().map(str::to_owned),
            can_retry: has_failed && self.takes_messages(),
            can_resume: self.is_done()
                && self
                    .conversation()
                    .is_some_and(|origin| origin.session.is_some()),
        }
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

    pub(crate) fn send_message(
        &mut self,
        nonce: &Nonce,
        text: &str,
        device: &MemberId,
        now: Millis,
    ) -> Verdict {
        if let Err(verdict) = self.spend(nonce) {
            return verdict;
        } else if !self.takes_messages() {
            return refused(
                &self
                    .caveat()
                    .unwrap_or_else(|| "No agent runs here now.".to_owned()),
            );
        } else if let Err(verdict) = check_message(text) {
            return verdict;
        } else if self.messages.on_their_way().count() >= MAX_QUEUED {
            return refused(&format!(
                "{MAX_QUEUED} messages already wait. Take one back, or let the agent catch up."
            ));
        }
        self.messages.add(nonce.clone(), device.clone(), text, now);
        self.restate(now, "a device's message");
        Verdict::Done
    }

    /// This also clears one away that was not delivered.
    pub(crate) fn take_back(&mut self, id: &Nonce) -> Verdict {
        match self.messages.get(id).map(|message| &message.shown.fate) {
            Some(MessageFate::Sent | MessageFate::Delivered { .. }) | None => {
                refused("The agent already has that message.")
            }
            Some(_) => {
                self.messages.remove(id);
                Verdict::Done
            }
        }
    }

    pub(crate) fn stop(&mut self, nonce: &Nonce, order: &Verified, now: Millis) -> Verdict {
        if let Err(verdict) = self.spend(nonce) {
            return verdict;
        } else if !self.can_be_stopped() {
            return refused("Its turn is already over.");
        }
        self.drop_queued("The run was stopped first.", now);
        self.note("Stop from a device", now);
        self.steering.stopped = Some(now);
        self.steering.turn_begun_by(None);
        self.steering.has_ended_calls = false;
        self.typing.stop_began();
        self.refuse_all(order, now);
        self.steering.ends_command = self.is_command();
        if self.steering.ends_command {
            self.effects.push(RunEffect::EndCommand);
        }
        // With no turn to end, all that a stop does is done.
        let delivered = (self.is_command() || !self.turn.is_on()).then_some(now);
        self.steering.last = Some(Steered {
            stop: true,
            delivered,
        });
        self.restate(now, "a device's stop");
        Verdict::Done
    }

    /// No hook runs while a command hangs, so the stop would never be passed on.
    fn end_hung_calls(&mut self, now: Millis) {
        let Some(stopped) = self
            .steering
            .stopped
            .filter(|_| self.steering.is_stopping())
        else {
            return;
        };
        let is_due = self.way() != Way::Prompt || now >= stopped + INTERRUPT_WORKS_WITHIN;
        let own_calls = self
            .calls
            .iter()
            .filter(|running| running.subagent.is_none());
        // In a shared process, a command may be another run's.
        if let Some(since) = own_calls.map(|running| running.since).min()
            && is_due
            && !self.origin.shared
            && !std::mem::replace(&mut self.steering.has_ended_calls, true)
        {
            self.effects.push(RunEffect::EndCalls { since });
        }
    }

    /// Whether its hooks, its listener or its wrapper have anything to fetch.
    pub fn has_steer_pending(&self) -> bool {
        let is_stopped = self.was_stopped() && !self.is_command();
        !self.is_done() && (is_stopped || self.messages.on_their_way().next().is_some())
    }

    /// Each message's fate and the stop's, which must be saved before anyone hears of them.
    pub fn steering_outline(&self) -> (Vec<&card::Message>, bool) {
        let messages = self.messages.iter().map(|message| &message.shown);
        (messages.collect(), self.steering.is_stopping())
    }

    pub(super) fn was_stopped(&self) -> bool {
        self.steering.stopped.is_some()
    }

    /// A person has given the agent something new to do.
    pub(super) fn lift_stop(&mut self, at: Millis) {
        if self
            .steering
            .stopped
            .take_if(|stopped| at >= *stopped)
            .is_some()
        {
            self.steering.turn_ended(at);
        }
    }

    /// A stop that was accepted still holds.
    pub(crate) fn steering_turned_off(&mut self, now: Millis) {
        self.drop_queued("Steering was turned off on the host.", now);
    }

    /// The daemon is new. A stop still holds, and so does a message whose text could be saved.
    pub(super) fn restore_steering(&mut self, now: Millis) {
        self.steering.nonce = Some(self.ids.next());
        let lost = self
            .messages
            .iter()
            .filter(|message| message.is_queued() && message.text().is_empty());
        for id in lost
            .map(|message| message.shown.id.clone())
            .collect::<Vec<_>>()
        {
            self.drop_message(
                &id,
                "The host's bridge restarted, and saves no message that holds a secret.",
                now,
            );
        }
        if self.steering.ends_command && self.was_stopped() && !self.is_done() {
            self.effects.push(RunEffect::EndCommand);
        }
    }

    pub(super) fn end_steering(&mut self, now: Millis) {
        self.drop_queued("The agent exited first.", now);
        if let Some(sent) = self.messages.first() {
            sent.end(MessageFate::Unconfirmed);
        }
        self.steering.turn_ended(now);
    }

    fn drop_queued(&mut self, why: &str, now: Millis) {
        let queued = self.messages.iter().filter(|message| message.is_queued());
        for id in queued
            .map(|message| message.shown.id.clone())
            .collect::<Vec<_>>()
        {
            self.drop_message(&id, why, now);
        }
    }

    pub(super) fn drop_message(&mut self, id: &Nonce, why: &str, now: Millis) {
        let Some(message) = self.messages.get(id) else {
            return;
        };
        message.end(MessageFate::Dropped {
            why: why.to_owned(),
        });
        let note = format!("Message not delivered: {}", message.shown.excerpt);
        self.note(&note, now);
    }

    pub(super) fn message_delivered(&mut self, id: &Nonce, as_note: bool, at: Millis) {
        let is_news =
            |message: &&mut Message| !matches!(message.shown.fate, MessageFate::Delivered { .. });
        let Some(message) = self.messages.get(id).filter(is_news) else {
            return;
        };
        message.end(MessageFate::Delivered { at, as_note });
        let card::Message {
            device, excerpt, ..
        } = message.shown.clone();
        self.steering.turn_begun_by(Some(device));
        self.note(&format!("Message from a device: {excerpt}"), at);
    }

    /// A listener has come, or with `None` gone.
    pub(crate) fn listen(&mut self, during_turns: Option<bool>, now: Millis) {
        self.steering.listener = during_turns;
        self.restate(now, "a device's message or stop");
    }

    /// Gives a hook what it can carry of what is pending.
    pub(crate) fn carry(&mut self, carrier: Carrier, now: Millis) -> Option<Steer> {
        let takes_notes = matches!(self.way(), Way::Note | Way::Closed) && !self.is_done();
        if carrier.message
            && takes_notes
            && !self.steering.is_stopping()
            && let Some(note) = self.take_message(now)
        {
            self.restate(now, "a device's message");
            return Some(note);
        }
        let stopping = carrier.stop.filter(|_| self.was_stopped())?;
        if stopping == Stopping::EndsTurn {
            self.end_turn(Closure::Withdrawn, now, now);
        }
        self.restate(now, "a device's stop");
        Some(Steer::Stop)
    }

    fn take_message(&mut self, now: Millis) -> Option<Steer> {
        let message = self
            .messages
            .first()
            .filter(|message| message.is_queued())?;
        message.send(now);
        let id = message.shown.id.clone();
        let text = message.text().to_owned();
        self.lift_stop(now);
        // An API says whether it has taken a message. Nothing reports the start of a turn that a note wakes.
        if self.way() != Way::Api {
            self.message_delivered(&id, true, now);
            self.work(now, now);
        }
        Some(Steer::Message { id, text })
    }

    /// Does what is due for the messages and the stop, and gives whether that has begun or ended a turn.
    pub(super) fn keep_steering(&mut self, now: Millis) -> bool {
        self.messages
            .await_confirmation(self.turn.is_on() && !self.is_bare(), now);
        self.end_hung_calls(now);
        let steer = match (self.steering.listener, self.way()) {
            (Some(true), Way::Api) if self.steering.is_stopping() => {
                // The agent does not report the end of a stopped turn.
                self.end_turn(Closure::Withdrawn, now, now);
                Some(Steer::Stop)
            }
            (Some(true), Way::Api) => self.take_message(now),
            (Some(false), Way::Note) if !self.turn.is_on() => self.take_message(now),
            _ => None,
        };
        let Some(steer) = steer else {
            return false;
        };
        self.steering.listener = None;
        self.effects.push(RunEffect::Steer(steer));
        true
    }
}

/// For a message, and for a new run's first prompt.
pub fn check_message(text: &str) -> Result<(), Verdict> {
    if text.chars().count() > MAX_MESSAGE_CHARS {
        Err(refused(&format!(
            "A message has at most {MAX_MESSAGE_CHARS} characters. Send it in parts."
        )))
    } else if as_typed(text).is_empty() {
        Err(refused("The message is empty."))
    } else {
        Ok(())
    }
}
