//! What the input at a run's terminal says of its requests.

use super::Run;
use super::notices::BY_A_KEY;
use super::open::Open;
use super::requests::HANDED_OVER;
use crate::event::Dialog;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::request::{AskKind, Outcome};

/// The stamp of input since the last look is at most this old: it has whole seconds, and looks can be late.
const NEW_INPUT: Millis = 3 * SECOND;
/// Nobody reads and answers a dialog sooner than this, so a watch that begins by then has missed nothing.
const FASTEST_ANSWER: Millis = SECOND;

/// Whether a request's terminal has sent anything since the request opened.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Keys {
    #[default]
    Unwatched,
    Untouched,
    Pressed,
}

impl Run {
    pub(super) fn input_seen(&mut self, stamp: Millis, now: Millis) {
        self.follow_clock(now);
        let Some(at) = self.stamps.date(stamp, now) else {
            return;
        };
        // A terminal answers a starting program's questions, which is input too.
        if self.has_a_desk() && self.desk.last_key() > Some(self.started + BY_A_KEY) {
            self.desk.keep_presence(at);
        }
        self.desk
            .key_seen(at, self.open.last().map(|open| open.shown.since));
        for open in &mut self.open {
            if open.keys == Keys::Untouched && at + NEW_INPUT > open.shown.since {
                open.keys = Keys::Pressed;
            }
        }
        let is_awaited = |open: &Open| open.shown.hides_dialog && at >= open.shown.since;
        if now < at + NEW_INPUT && self.open.iter().any(is_awaited) && self.desk.count_input(now) {
            self.hand_over(is_awaited, HANDED_OVER, now);
        }
    }

    pub fn wants_each_input(&self) -> bool {
        self.open
            .iter()
            .any(|open| open.dialog != Dialog::Absent && open.is_answerable())
    }

    pub(super) fn watching_input(&mut self, now: Millis) {
        for open in &mut self.open {
            if open.keys == Keys::Unwatched
                && open.is_answerable()
                && now <= open.shown.since + FASTEST_ANSWER
            {
                open.keys = Keys::Untouched;
            }
        }
    }

    /// How a request ended that no device answered. It is the keyboard's doing unless that is ruled out.
    pub(super) fn ended_on_host(&self, open: &Open, allowed: Option<bool>) -> Outcome {
        let was_hidden = open.shown.hides_dialog && open.keys != Keys::Pressed;
        let had_no_key = was_hidden || self.origin.headless || open.keys == Keys::Untouched;
        if open.dialog == Dialog::Absent || !had_no_key {
            Outcome::Terminal { allowed }
        } else if allowed.is_none() && (was_hidden || open.kind() == AskKind::Notice) {
            Outcome::Withdrawn
        } else {
            Outcome::Elsewhere { allowed }
        }
    }

    /// Of dialogs in a queue, the agent tells only when the last has closed. While one of them may have been
    /// answered, this gives the time from which a call that begins is a sign of that.
    pub fn queue_touched_since(&self) -> Option<Millis> {
        let queued: Vec<_> = self
            .open
            .iter()
            .filter(|open| open.has_dialog_showing() && !open.is_vague())
            .collect();
        let opened = queued.iter().map(|open| open.shown.since).min()?;
        let since = self
            .settled
            .back()
            .map_or(opened, |last| last.at.max(opened));
        let was_touched = queued.iter().any(|open| open.keys == Keys::Pressed)
            && self.desk.last_key().is_some_and(|key| key + SECOND > since);
        (queued.len() > 1 && was_touched).then_some(since)
    }

    pub(super) fn queued_call_began(&mut self, tool: &str, now: Millis) {
        let letters = |name: &str| name.replace(|sign: char| !sign.is_ascii_alphanumeric(), "");
        let may_be_it =
            |open: &Open| open.has_dialog_showing() && letters(&open.tool) == letters(tool);
        if self.open.iter().filter(|open| may_be_it(open)).count() == 1 {
            self.settle_seen(may_be_it, true, now);
        } else {
            for open in self.open.iter_mut().filter(|open| may_be_it(open)) {
                open.in_doubt = true;
            }
        }
        self.restate(now, "its log of calls");
    }
}
