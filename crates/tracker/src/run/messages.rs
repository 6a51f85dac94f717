//! Messages from devices, each from its order until the agent has taken it, or is known never to.

use crate::event::as_typed;
use beckon_protocol::card::{self, MessageFate};
use beckon_protocol::ids::{MemberId, Nonce};
use beckon_protocol::{Millis, SECOND};
use beckon_redact::{redact, text};
use serde::{Deserialize, Serialize};

/// More than anyone writes ahead of an agent.
pub const MAX_QUEUED: usize = 10;
/// Of those that are no longer on their way.
const MAX_PAST: usize = 5;
const MAX_EXCERPT_CHARS: usize = 80;
/// An agent with no turn under way confirms a message well within this.
const CONFIRMED_WITHIN: Millis = 15 * SECOND;
/// So much of a prompt tells which message it is. A hook reports only the start of a long one.
const TELLING_CHARS: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub shown: card::Message,
    /// It is saved only while the message is queued, and only if it holds no secret.
    #[serde(skip_serializing_if = "Text::is_unsaved", default)]
    text: Text,
    pub ordered: Millis,
    /// Since when an agent with nothing else to do has had it, and has not confirmed it.
    sent: Millis,
    /// The agent's report of a prompt has been matched with it.
    is_echoed: bool,
    /// The wrapper has pasted it, and has yet to submit it.
    pub is_pasted: bool,
    /// How often it was pasted and did not show.
    pub garbled: u8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Text {
    exact: String,
    may_be_saved: bool,
}

impl Text {
    fn is_unsaved(&self) -> bool {
        !self.may_be_saved
    }
}

impl Message {
    pub fn text(&self) -> &str {
        &self.text.exact
    }

    pub fn is_queued(&self) -> bool {
        self.shown.fate == MessageFate::Queued
    }

    pub fn is_on_its_way(&self) -> bool {
        matches!(self.shown.fate, MessageFate::Queued | MessageFate::Sent)
    }

    pub fn send(&mut self, now: Millis) {
        self.shown.fate = MessageFate::Sent;
        self.sent = now;
    }

    pub fn end(&mut self, fate: MessageFate) {
        self.shown.fate = fate;
        self.text.may_be_saved = false;
        self.is_pasted = false;
    }

    fn is_the_prompt(&self, prompt: &str) -> bool {
        let letters = |text: &str| -> String {
            let letters = text
                .chars()
                .filter(|sign| !sign.is_whitespace() && *sign != '\\');
            letters.take(TELLING_CHARS).collect()
        };
        let prompt = letters(prompt);
        prompt == letters(self.text()) || prompt == letters(&as_typed(self.text()))
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Messages(Vec<Message>);

impl Messages {
    pub fn iter(&self) -> impl Iterator<Item = &Message> {
        self.0.iter()
    }

    pub fn on_their_way(&self) -> impl Iterator<Item = &Message> {
        self.iter().filter(|message| message.is_on_its_way())
    }

    /// The oldest one on its way. No other is passed on before it has arrived.
    pub fn first(&mut self) -> Option<&mut Message> {
        self.0.iter_mut().find(|message| message.is_on_its_way())
    }

    pub fn get(&mut self, id: &Nonce) -> Option<&mut Message> {
        self.0.iter_mut().find(|message| message.shown.id == *id)
    }

    pub fn add(&mut self, id: Nonce, device: MemberId, exact: &str, now: Millis) {
        let past = self.0.len() - self.on_their_way().count();
        if past >= MAX_PAST
            && let Some(oldest) = self.0.iter().position(|message| !message.is_on_its_way())
        {
            self.0.remove(oldest);
        }
        self.0.push(Message {
            shown: card::Message {
                id,
                device,
                excerpt: text::line(exact, MAX_EXCERPT_CHARS),
                fate: MessageFate::Queued,
            },
            text: Text {
                exact: exact.to_owned(),
                may_be_saved: redact(exact) == exact,
            },
            ordered: now,
            sent: 0,
            is_echoed: false,
            is_pasted: false,
            garbled: 0,
        });
    }

    pub fn remove(&mut self, id: &Nonce) {
        self.0.retain(|message| message.shown.id != *id);
    }

    /// The message that a prompt which the agent reports has come from, if any.
    pub fn echoed_by(&mut self, prompt: &str) -> Option<Nonce> {
        let could_be = |message: &&mut Message| match message.shown.fate {
            MessageFate::Queued => message.is_pasted,
            MessageFate::Sent | MessageFate::Unconfirmed => true,
            MessageFate::Delivered { as_note, .. } => !as_note && !message.is_echoed,
            MessageFate::Dropped { .. } => false,
        };
        let mut candidates = self.0.iter_mut().rev().filter(could_be);
        let message = candidates.find(|message| message.is_the_prompt(prompt))?;
        message.is_echoed = true;
        Some(message.shown.id.clone())
    }

    /// An agent that is in a turn may keep a message until that ends.
    pub fn await_confirmation(&mut self, is_in_turn: bool, now: Millis) {
        let Some(message) = self.first().filter(|message| !message.is_queued()) else {
            return;
        };
        if is_in_turn || now < message.sent {
            message.sent = now;
        } else if now >= message.sent + CONFIRMED_WITHIN {
            message.end(MessageFate::Unconfirmed);
        }
    }
}
