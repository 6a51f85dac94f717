//! When the wrapper may press a key at the agent's prompt. It asks before each, with what its screen shows.

use super::Run;
use super::steering::Way;
use crate::event::{Keystroke, Prompt, Status, as_typed};
use beckon_protocol::card::MessageFate;
use beckon_protocol::{Millis, SECOND};

/// Two presses of Esc any closer together open a menu.
const INTERRUPTS_APART: Millis = 2 * SECOND;
/// The first may only leave an editing mode.
const MAX_INTERRUPTS: u8 = 3;
const MAX_GARBLED: u8 = 3;
/// An agent that shows its prompt and has not reported by then has no hooks.
const STARTS_WITHIN: Millis = 20 * SECOND;

#[derive(Clone, Debug, Default)]
pub(super) struct Typing {
    /// As of the wrapper's last question.
    prompt: Option<Prompt>,
    /// For the stop that is on its way: how often Esc was pressed, and when last.
    interrupts: (u8, Millis),
}

impl Typing {
    pub fn stop_began(&mut self) {
        self.interrupts.0 = 0;
    }
}

impl Run {
    /// Whether its wrapper should be asking what to press.
    pub fn wants_keystrokes(&self) -> bool {
        let has_message = self.messages.on_their_way().next().is_some();
        self.way() == Way::Prompt && (has_message || self.steering.is_stopping())
    }

    pub(crate) fn next_keystroke(&mut self, prompt: Prompt, now: Millis) -> Option<Keystroke> {
        self.typing.prompt = Some(prompt);
        let is_ready = self.way() == Way::Prompt
            && self.keeps_from_typing().is_none()
            && !self.is_starting(now);
        let is_stopping = self.steering.is_stopping();
        let Some(message) = self.messages.first().filter(|_| !is_stopping) else {
            return self.interrupt(prompt, now);
        };
        let was_pasted = std::mem::take(&mut message.is_pasted);
        match prompt {
            Prompt::Empty if is_ready && message.is_queued() => {
                message.is_pasted = true;
                Some(Keystroke::Paste(as_typed(message.text())))
            }
            Prompt::ShowsMessage if is_ready && was_pasted => {
                message.send(now);
                Some(Keystroke::Submit)
            }
            Prompt::ShowsMessage => Some(Keystroke::Erase),
            Prompt::Leftover if is_ready && message.is_queued() => Some(Keystroke::Erase),
            Prompt::Garbled | Prompt::Withdrawn => {
                message.shown.fate = MessageFate::Queued;
                message.garbled += u8::from(prompt == Prompt::Garbled);
                if message.garbled >= MAX_GARBLED {
                    let id = message.shown.id.clone();
                    self.drop_message(
                        &id,
                        "The agent's prompt did not take it as it was written.",
                        now,
                    );
                }
                None
            }
            Prompt::Empty | Prompt::Leftover | Prompt::InUse | Prompt::Hidden => None,
        }
    }

    fn interrupt(&mut self, prompt: Prompt, now: Millis) -> Option<Keystroke> {
        if prompt == Prompt::ShowsMessage {
            return Some(Keystroke::Erase);
        }
        let (count, last) = self.typing.interrupts;
        let is_due = count < MAX_INTERRUPTS && now.abs_diff(last) >= INTERRUPTS_APART;
        let shows_prompt = matches!(prompt, Prompt::Empty | Prompt::Leftover | Prompt::InUse);
        let is_safe = self.turn.is_on() && shows_prompt && !self.has_dialog();
        if !self.steering.is_stopping() || !is_due || !is_safe {
            return None;
        }
        self.typing.interrupts = (count + 1, now);
        Some(Keystroke::Interrupt)
    }

    /// Gemini CLI shows its prompt before it has loaded the session that it resumes, and would answer without that.
    fn is_starting(&self, now: Millis) -> bool {
        let wrapped = self
            .wrapped
            .as_ref()
            .filter(|wrapped| wrapped.reports_at_start);
        self.is_bare()
            && wrapped.is_some_and(|wrapped| now.abs_diff(wrapped.started) < STARTS_WITHIN)
    }

    fn has_dialog(&self) -> bool {
        matches!(self.stamps.status(), Some(Status::Waiting | Status::Dialog))
            || self.open.iter().any(|open| !open.is_failure())
    }

    /// By what the agent reports. Until it has reported anything, only its screen can tell.
    fn keeps_from_typing(&self) -> Option<&'static str> {
        if self.is_bare() {
            let has_prompt = self.launch().is_some_and(|launch| launch.resumes.is_none());
            has_prompt.then_some("It waits for the agent to start.")
        } else if self.has_dialog() {
            Some("It waits until the agent's dialog is answered.")
        } else if self.turn.is_working() {
            Some("It waits for this turn to end.")
        } else {
            None
        }
    }

    pub(super) fn typing_waits_for(&self) -> Option<&'static str> {
        self.keeps_from_typing().or(match self.typing.prompt {
            Some(Prompt::InUse) => {
                Some("Someone is typing at its terminal, or has left text in its prompt.")
            }
            Some(Prompt::Hidden) => {
                Some("Its terminal shows a dialog or a menu in place of its prompt.")
            }
            _ => None,
        })
    }
}
