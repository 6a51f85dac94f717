//! A run under `agent-bridge run`. The wrapper starts and ends it. The first hooked agent under the
//! wrapper speaks for it in between.

use super::Run;
use super::ending::Presence;
use super::open::{Basis, Open};
use crate::Process;
use crate::event::{Dialog, Origin, Wrapped};
use crate::guess::Guess;
use beckon_protocol::Millis;
use beckon_protocol::request::Outcome;
use beckon_protocol::update::State;
use beckon_redact::text;
use beckon_redact::{command_line, redact_terminal};

const MAX_COMMAND_CHARS: usize = 400;

impl Run {
    /// The id that people and scripts use.
    pub fn public_id(&self) -> &str {
        let given = self.wrapped.as_ref().map(|wrapped| wrapped.id.as_str());
        given.or(self.filed_id()).unwrap_or(self.id.as_str())
    }

    /// The process whose exit ends the run.
    pub fn owner(&self) -> Option<Process> {
        self.wrapped
            .as_ref()
            .map(|wrapped| wrapped.process)
            .or(self.origin.process)
    }

    /// It is wrapped, and no agent has reported from inside it.
    pub fn is_bare(&self) -> bool {
        self.wrapped
            .as_ref()
            .is_some_and(|wrapped| self.origin.process == Some(wrapped.process))
    }

    /// Whether a wrapper that has yet to report could be around it.
    pub fn could_be_wrapped(&self) -> bool {
        self.wrapped.is_none() && self.origin.guest.is_none() && !self.is_done()
    }

    /// Whether a report comes from the wrapper, and not from the agent inside.
    pub(crate) fn is_wrapper(&self, origin: &Origin) -> bool {
        self.wrapped
            .as_ref()
            .is_some_and(|wrapped| origin.process == Some(wrapped.process))
    }

    pub(super) fn wrap(&mut self, mut wrapped: Wrapped, now: Millis) {
        self.supervision.set_page_url(wrapped.page_url.take());
        if self.wrapped.is_some() {
            return;
        }
        let line = text::shorten(&command_line(&wrapped.command), MAX_COMMAND_CHARS);
        let command = line.split_whitespace().map(str::to_owned).collect();
        self.started = self.started.min(wrapped.started);
        self.wrapped = Some(Wrapped {
            command,
            lineage: Default::default(),
            ..wrapped
        });
        if self.is_bare() {
            self.work(now, now);
        }
    }

    /// An agent starts to speak for the run, and knows better than the wrapper whether it is working.
    pub(crate) fn adopt(&mut self, origin: &Origin) {
        self.origin = origin.clone();
        self.work.begin_in(&origin.cwd);
        self.turn.forget();
        self.supervision.adopted();
        self.open.retain(|open| !open.is_vague());
        self.held_at_start(None, self.schedule.looked.max(self.since));
    }

    pub(super) fn guessed(&mut self, guess: Guess, now: Millis) {
        if !self.is_bare() || self.is_done() || self.open.iter().any(|open| !open.is_vague()) {
            return;
        }
        self.turn.assume(guess != Guess::Idle);
        match guess {
            Guess::Blocked(words) if self.open.is_empty() => {
                let open = Open {
                    basis: Basis::Vague,
                    ..Open::notice(&redact_terminal(&words), Dialog::Absent, &mut self.ids, now)
                };
                // A question that was reported and answered can still be on the screen.
                let last = self
                    .settled
                    .back()
                    .filter(|settled| settled.outcome != Outcome::Withdrawn);
                if last.is_none_or(|settled| !settled.title.contains(&open.shown.title)) {
                    self.note(&format!("Seems to ask: {}", open.shown.title), now);
                    self.open.push(open);
                }
            }
            Guess::Blocked(_) => {}
            Guess::Working | Guess::Idle => self.withdraw(|open| open.is_vague(), now),
        }
        self.restate(now, "a guess from its output");
    }

    pub(super) fn is_guessed(&self) -> bool {
        let is_written = self.supervision.is_said_to_be_idle();
        let waits = self.state == State::Blocked || self.state == State::Idle && !is_written;
        self.is_bare() && waits && self.open.iter().all(|open| open.is_vague())
    }

    /// The agent has gone, and the script around it goes on.
    pub(crate) fn agent_left(&mut self, now: Millis) {
        if !self.is_done() {
            self.withdraw(|_| true, now);
            self.calls = Default::default();
            self.background = Default::default();
            self.remember_conversation();
            self.origin.status_file = None;
            self.origin.transcript = None;
            self.turn.set(true, now);
            self.end_steering(now);
            self.presence = Presence::Left;
            self.steering.forget_stop();
            self.restate(now, "its agent's exit");
        }
    }
}
