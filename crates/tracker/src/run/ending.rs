//! A run's end, and whether that is a failure which a person must hear of.

use super::Run;
use super::notices::BY_A_KEY;
use super::open::Pause;
use super::supervision::Source;
use crate::exit_note;
use beckon_protocol::Millis;
use beckon_protocol::card::{Exit, UNAPPROVED};
use beckon_protocol::ids::RequestId;
use serde::{Deserialize, Serialize};

const SIGHUP: i32 = 1;
const SIGINT: i32 = 2;
const SIGPIPE: i32 = 13;
/// A shell gives this plus the signal for a command that a signal ended.
const BY_SIGNAL: i32 = 128;

/// Of the agent, in a run that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "SavedPresence", into = "SavedPresence")]
pub(super) enum Presence {
    Here,
    /// It has said that it is about to exit.
    Closing,
    /// It has exited, and the wrapped script around it goes on.
    Left,
}

/// As it stands in a run's file.
#[derive(Serialize, Deserialize)]
struct SavedPresence {
    closing: bool,
    #[serde(default)]
    has_lost_its_agent: bool,
}

impl From<SavedPresence> for Presence {
    fn from(saved: SavedPresence) -> Self {
        match (saved.has_lost_its_agent, saved.closing) {
            (true, _) => Self::Left,
            (false, true) => Self::Closing,
            (false, false) => Self::Here,
        }
    }
}

impl From<Presence> for SavedPresence {
    fn from(presence: Presence) -> Self {
        Self {
            closing: presence == Presence::Closing,
            has_lost_its_agent: presence == Presence::Left,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ending {
    /// It failed, and nobody was there to see it.
    pub pages: bool,
    /// The notice of the error that it ended on. Its alert goes on under that id, and so pages once.
    pub notice: Option<RequestId>,
    /// Since when that notice had blocked it, which names the webhook's page.
    pub block: Option<Millis>,
    pub pause: Option<Pause>,
    /// Its agent was in a turn, by its own word.
    mid_turn: bool,
}

impl Run {
    /// How it ended, if its process is gone with no word. `status` is what the system says of that, where it does.
    pub fn unseen_exit(&self, status: Option<Exit>) -> Exit {
        let reports_nothing = *self.source() == Source::Process;
        let is_worker = self.wrapped.is_none()
            && (reports_nothing && self.parent.is_some() || self.origin.headless);
        // A run that has files says its last word there.
        let has_no_files = self.wrapped.is_none() && self.folder().is_none();
        match status {
            Some(Exit::Code { code: 0 }) if has_no_files => Exit::Closed,
            Some(failure @ Exit::Code { .. }) if is_worker => failure,
            // Ctrl-C, or the closing of its terminal.
            Some(
                by_a_person @ Exit::Signal {
                    signal: SIGHUP | SIGINT,
                },
            ) if has_no_files => by_a_person,
            Some(killed @ Exit::Signal { .. }) if is_worker && reports_nothing => killed,
            // The shell that waits on a worker sees its exit.
            _ if reports_nothing && (self.is_attached() || self.parent.is_none()) => Exit::Closed,
            _ => Exit::Gone,
        }
    }

    pub(super) fn exited(&mut self, exit: Exit, now: Millis) {
        let notice = self.open.iter().find(|open| open.is_failure());
        self.ending = Some(Ending {
            pages: false,
            notice: notice.map(|open| open.shown.id.clone()),
            block: notice.map(|_| self.since),
            pause: notice.and_then(|open| open.pause),
            mid_turn: self.turn.is_reported(),
        });
        // A headless agent that has finished its turn has nothing left to do but exit.
        let had_finished = self.origin.headless
            && !self.turn.is_on()
            && self.turn.at() > 0
            && self.wrapped.is_none();
        let was_expected = self.presence == Presence::Closing
            || had_finished
            || self.wrapped.is_none() && self.is_held_at_start();
        self.withdraw(|_| true, now);
        self.scope_finished(None, now, now);
        self.awaited.clear();
        self.end_steering(now);
        self.calls = Default::default();
        self.background = Default::default();
        self.note("Ended", now);
        self.judge(
            if exit == Exit::Gone && was_expected {
                Exit::Closed
            } else {
                exit
            },
            now,
        );
    }

    /// Also for a wrapper's last word, which can trail the news that its process has gone.
    pub(super) fn judge(&mut self, exit: Exit, now: Millis) {
        self.exit = Some(exit);
        self.keep_last_lines(exit);
        if let Some(title) = &self.unapproved
            && self.failure.is_none()
            && (self.origin.headless || self.is_worker())
        {
            self.failure = Some(format!("{UNAPPROVED}: {title}"));
        }
        let pages = self.has_failed(exit) && !self.is_seen_to_end(exit, now);
        if pages && exit == Exit::Closed && self.failure.is_none() {
            self.failure = Some("exited before its turn had ended".to_owned());
        }
        if let Some(ending) = &mut self.ending {
            ending.pages = pages;
        }
    }

    fn has_failed(&self, exit: Exit) -> bool {
        let mid_turn = self.ending.as_ref().is_some_and(|ending| ending.mid_turn);
        let has_error = self.failure.is_some();
        match exit {
            // `ask` exits 1 when it is declined.
            _ if self.origin.guest.is_some() => false,
            // Quitting an agent after an error is the person's own doing.
            Exit::Code { code: 0 } => has_error && (self.origin.headless || self.is_worker()),
            Exit::Closed => self.origin.headless && (has_error || mid_turn),
            Exit::Code { .. } | Exit::Signal { .. } => true,
            // Nothing shows how a worker that reports nothing has ended.
            Exit::Gone if *self.source() == Source::Process => false,
            Exit::Gone => has_error || mid_turn || self.wrapped.is_some(),
        }
    }

    /// Someone ended it or watched it end, or the run that started it gets its exit code and goes on.
    fn is_seen_to_end(&self, exit: Exit, now: Millis) -> bool {
        let signal = match exit {
            Exit::Signal { signal } => Some(signal),
            Exit::Code { code } => code.checked_sub(BY_SIGNAL),
            Exit::Closed | Exit::Gone => None,
        };
        if self.was_stopped() {
            return true;
        }
        if self.is_worker() {
            return signal == Some(SIGINT);
        }
        let is_a_step = self.parent.is_some() && (self.is_bare() || self.is_attached());
        // No key makes a process crash or vanish.
        let has_exited = matches!(exit, Exit::Code { .. } | Exit::Closed);
        let at_desk = has_exited && self.desk.last_key().is_some_and(|key| now < key + BY_A_KEY);
        is_a_step || at_desk || matches!(signal, Some(SIGHUP | SIGINT | SIGPIPE))
    }

    /// For a page.
    pub(super) fn cause_of_end(&self) -> String {
        let exit = self.exit.map(exit_note).filter(|note| !note.is_empty());
        self.failure
            .clone()
            .or(exit)
            .unwrap_or_else(|| "It has ended.".to_owned())
    }

    pub(super) fn is_worker(&self) -> bool {
        self.wrapped.as_ref().is_some_and(|wrapped| wrapped.worker)
    }
}
