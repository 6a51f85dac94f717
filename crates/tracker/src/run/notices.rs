//! Waits that no hook carries an answer for. Any sign of one opens a notice, whether or not its kind is known.

use super::open::{Basis, Open, Pause};
use super::settling::Closure;
use super::{MAX_NAME_CHARS, Run, STEADY};
use crate::event::{Dialog, Status};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::card::PieceKind;
use beckon_protocol::update::State;
use beckon_redact::text;

/// The agent's word of a dialog can trail the dialog, or the answer to it, by this much.
pub(super) const ECHO: Millis = 2 * SECOND;
/// A hook reports its dialog within this, so a dialog that has stood longer has no hook.
const UNREPORTED: Millis = SECOND;
/// After an answer, the status file may go on showing the dialog for this long on a loaded machine.
const LINGERS: Millis = 5 * SECOND;
/// A terminal's stamp moves in steps of 8 s, so a key within this of something may have caused it.
pub(super) const BY_A_KEY: Millis = 10 * SECOND;
/// Stands for a call id in the notice of an agent that has yet to start.
const AT_START: &str = "start-up";

impl Run {
    /// The agent says that a dialog is showing. Its words take the place of any vaguer ones.
    pub(super) fn waiting(&mut self, words: &str, at: Millis) {
        let notice = self.dialog_notice(words, at);
        if let Some(open) = self.open.iter_mut().find(|open| open.is_vague()) {
            return open.reword(notice);
        }
        let is_echo = self.origin.status_file.is_some()
            && self.settled.back().is_some_and(|last| at < last.at + ECHO);
        if !is_echo && at >= self.turn.at() && !self.open.iter().any(Open::has_dialog_showing) {
            self.add(notice);
        }
    }

    /// It names the call that the dialog holds up, if one is under way.
    fn dialog_notice(&mut self, words: &str, at: Millis) -> Open {
        let current = self.calls.current().or(self.calls.iter().next_back());
        let text = match current {
            Some(running) => format!("{words} · {}", running.call.title()),
            None => words.to_owned(),
        };
        Open {
            basis: Basis::Vague,
            seen: true,
            visible: 0,
            ..Open::notice(&text, Dialog::Shown, &mut self.ids, at)
        }
    }

    /// The agent calls for attention, and shows no dialog that is known of.
    pub(super) fn notified(&mut self, words: &str, at: Millis, now: Millis) {
        if self.open.iter().any(Open::has_dialog_showing) {
            return self.waiting(words, at);
        }
        let notice = Open {
            basis: Basis::Failure,
            ..Open::notice(words, Dialog::Absent, &mut self.ids, at)
        };
        if at >= self.turn.at()
            && self
                .open
                .iter()
                .all(|open| open.shown.ask != notice.shown.ask)
        {
            self.withdraw(|open| open.is_failure(), now);
            self.add(notice);
        }
    }

    /// One failure is one notice, however many sources tell of it, also where it began as a pause or a dialog.
    pub(super) fn turn_failed(
        &mut self,
        words: &str,
        pause: Option<Pause>,
        at: Millis,
        now: Millis,
    ) {
        self.forget_lifted_limit(pause, at, now);
        let notice = Open {
            basis: Basis::Failure,
            pause,
            ..Open::notice(words, Dialog::Absent, &mut self.ids, at)
        };
        let known = self
            .open
            .iter()
            .position(|open| open.is_failure() || open.is_vague())
            .map(|index| self.open.remove(index));
        let is_current = self.end_turn(Closure::Answered(None), at, now);
        match known {
            Some(mut open) => {
                if is_current || open.is_failure() && open.shown.since <= at + ECHO {
                    open = Open {
                        basis: Basis::Failure,
                        dialog: Dialog::Absent,
                        ..open
                    };
                    open.reword(notice);
                    self.failure = Some(open.shown.title.clone());
                }
                self.open.push(open);
            }
            None if is_current => {
                self.failure = Some(notice.shown.title.clone());
                self.add(notice);
            }
            None => {}
        }
    }

    /// The turn goes on once the limit is lifted. Told again of the same wait, the run keeps its notice.
    pub(super) fn paused(&mut self, words: &str, pause: Pause, at: Millis, now: Millis) {
        self.forget_lifted_limit(Some(pause), at, now);
        let notice = Open {
            basis: Basis::Failure,
            pause: Some(pause),
            ..Open::notice(words, Dialog::Absent, &mut self.ids, at)
        };
        if let Some(open) = self.open.iter_mut().find(|open| open.pause.is_some()) {
            open.reword(notice);
        } else if at >= self.turn.at() {
            self.turn.paused(at);
            self.add(notice);
        }
    }

    /// A run that went on when its limit was lifted, and has met the next, is a new page.
    fn forget_lifted_limit(&mut self, next: Option<Pause>, at: Millis, now: Millis) {
        let Some(Pause { until: Some(next) }) = next else {
            return;
        };
        let is_lifted = |open: &Open| {
            open.pause
                .and_then(|pause| pause.until)
                .is_some_and(|until| until <= at && until < next)
        };
        self.withdraw(is_lifted, now);
    }

    /// More requests are open than a card lists. One notice stands for the rest.
    pub(super) fn overflowed(&mut self, at: Millis) {
        if self.open.iter().all(|open| !open.is_vague()) {
            let notice = self.dialog_notice("More requests wait at the terminal", at);
            self.add(notice);
        }
    }

    pub(super) fn held_at_start(&mut self, words: Option<&str>, now: Millis) {
        let is_its = |open: &Open| open.call.as_deref() == Some(AT_START);
        match words.filter(|_| !self.is_done()) {
            None => self.dialogs_gone(is_its, None, now),
            Some(words) => {
                let notice = Open {
                    call: Some(AT_START.into()),
                    ..Open::notice(words, Dialog::Shown, &mut self.ids, now)
                };
                // What was guessed from its screen is the same dialog.
                match self
                    .open
                    .iter_mut()
                    .find(|open| is_its(open) || open.is_vague())
                {
                    Some(open) => {
                        open.reword(notice);
                        open.call = Some(AT_START.into());
                        open.basis = Basis::Asked;
                    }
                    None => self.add(notice),
                }
            }
        }
        self.restate(now, "a look at its process");
    }

    pub fn is_held_at_start(&self) -> bool {
        self.open
            .iter()
            .any(|open| open.call.as_deref() == Some(AT_START))
    }

    pub(super) fn waits_for(&mut self, word: Option<&str>) {
        self.waiting_for = word.map(|word| text::line(word, MAX_NAME_CHARS));
    }

    /// What the status file says, and `at` is when that last changed.
    pub(super) fn terminal(&mut self, status: Status, at: Millis, now: Millis) {
        match status {
            Status::Waiting => {
                self.unhide_dialog(at);
                for open in self
                    .open
                    .iter_mut()
                    .filter(|open| open.has_dialog_showing())
                {
                    open.seen |= now >= open.visible + STEADY;
                }
                self.unexplained_dialog(at, now);
            }
            Status::Dialog if self.is_agents_own_dialog(at) => self.unexplained_dialog(at, now),
            Status::Dialog => {}
            Status::Busy => {
                self.dialogs_closed(status, at, now);
                self.still_busy(now);
            }
            Status::Idle => {
                self.dialogs_closed(status, at, now);
                // A hook that ends the turn sends no event.
                let has_ended = at > self.turn.at() && now >= at + STEADY && self.turn.is_working();
                if self.turn.is_presumed() {
                    self.turn.assume(false);
                } else if has_ended {
                    self.end_turn(Closure::Answered(Some(false)), at, now);
                }
            }
        }
    }

    /// A person's menu never shows in the status during a turn. After one, it takes a key to open.
    fn is_agents_own_dialog(&self, at: Millis) -> bool {
        let Some(key) = self.desk.last_key() else {
            return self.turn.is_on();
        };
        let follows_turn = self.since != self.started && at <= self.since + STEADY / 2 && key < at;
        self.turn.is_on() || follows_turn || key + BY_A_KEY < at
    }

    /// Opens a notice for a dialog that no request stands for. Each new dialog is a new notice.
    fn unexplained_dialog(&mut self, at: Millis, now: Millis) {
        let due = match self.settled.back() {
            Some(last) if last.at >= at => last.at + LINGERS,
            _ => at.max(self.turn.at()) + UNREPORTED,
        };
        let is_over = |open: &Open| open.is_vague() && open.shown.since < at;
        if now < due
            || self
                .open
                .iter()
                .any(|open| open.has_dialog_showing() && !is_over(open))
        {
            return;
        }
        self.dialogs_gone(is_over, None, now);
        let words = match &self.waiting_for {
            Some(word) => format!("Waiting at the terminal ({word})"),
            None => "A dialog is waiting at the terminal".to_owned(),
        };
        let notice = self.dialog_notice(&words, now);
        self.add(notice);
    }

    fn dialogs_closed(&mut self, status: Status, at: Millis, now: Millis) {
        // A dialog that was seen and is no longer there has closed, whatever the clocks say.
        let closed = |open: &Open| {
            open.has_dialog_showing() && (open.seen || at > open.visible && now >= at + STEADY)
        };
        // Busy follows a Yes, and also a No with a note. Only a refusal leaves the main agent idle.
        let is_refusal = status == Status::Idle;
        let refused =
            |open: &Open| closed(open) && is_refusal && open.subagent.is_none() && !open.is_vague();
        self.dialogs_gone(refused, Some(false), now);
        self.dialogs_gone(closed, None, now);
    }

    /// A dialog that opened together with a request, and that nothing else explains, is that request's.
    /// So it is not hidden after all, as for a subagent in the foreground.
    fn unhide_dialog(&mut self, at: Millis) {
        let explained = self.open.iter().any(Open::has_dialog_showing)
            || self.settled.back().is_some_and(|last| last.at >= at);
        let its =
            |open: &&mut Open| open.shown.hides_dialog && open.shown.since.abs_diff(at) <= SECOND;
        if !explained && let Some(open) = self.open.iter_mut().find(its) {
            open.shown.hides_dialog = false;
        }
    }

    /// The turn was reported over, yet the agent stays busy: a hook of the user's is running, or has carried
    /// the turn on. A subagent keeps it busy too, and that is only background work.
    fn still_busy(&mut self, now: Millis) {
        let has_agents = self
            .pieces()
            .iter()
            .any(|piece| matches!(piece.shown.kind, PieceKind::Subagent | PieceKind::Other));
        if self.state == State::Idle && !has_agents && now >= self.turn.at() + UNREPORTED {
            self.turn.presume();
        }
    }
}
