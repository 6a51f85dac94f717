//! What the input at a run's terminal says of its requests. The daemon sees that input came, and never what it was.

use super::open::Open;
use super::requests::HANDED_OVER;
use super::run::Run;
use crate::tracker::event::Dialog;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::request::{AskKind, Outcome};

/// A key press this recent means that someone is at the desk.
pub(super) const AT_DESK: Millis = 30 * SECOND;
/// A terminal also sends input when its window gains or loses the focus, and the daemon sees only that
/// something came. So it takes input at this many looks, within this time, to be someone typing.
const TYPING: (usize, Millis) = (3, 2 * SECOND);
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
    /// When the run's terminal last sent anything. While [`Self::wants_each_input`], each input is told of once.
    pub fn input_seen(&mut self, stamp: Millis, now: Millis) {
        self.follow_clock(now);
        let Some(at) = self.stamps.date(stamp, now) else { return };
        // Watching sets the stamp back.
        let last_key = self.last_key.map_or(at, |known| known.max(at));
        self.last_key = Some(last_key);
        self.attended |= self.open.last().is_some_and(|open| last_key + AT_DESK >= open.shown.since);
        for open in &mut self.open {
            if open.keys == Keys::Untouched && at + NEW_INPUT > open.shown.since {
                open.keys = Keys::Pressed;
            }
        }
        let is_awaited = |open: &Open| open.shown.hides_dialog && at >= open.shown.since;
        if now < at + NEW_INPUT && self.open.iter().any(is_awaited) {
            let (looks, within) = TYPING;
            self.inputs.retain(|&look| now.abs_diff(look) <= within);
            self.inputs.push(now);
            if self.inputs.len() >= looks {
                self.hand_over(is_awaited, HANDED_OVER, now);
            }
        }
    }

    pub fn wants_each_input(&self) -> bool {
        self.open.iter().any(|open| open.dialog != Dialog::Absent && open.is_answerable())
    }

    /// The terminal's very next input will be seen.
    pub fn watching_input(&mut self, now: Millis) {
        for open in &mut self.open {
            if open.keys == Keys::Unwatched && open.is_answerable() && now <= open.shown.since + FASTEST_ANSWER {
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
        let queued: Vec<_> = self.open.iter().filter(|open| open.has_dialog_showing() && !open.vague).collect();
        let opened = queued.iter().map(|open| open.shown.since).min()?;
        let since = self.settled.back().map_or(opened, |last| last.at.max(opened));
        let was_touched = queued.iter().any(|open| open.keys == Keys::Pressed)
            && self.last_key.is_some_and(|key| key + SECOND > since);
        (queued.len() > 1 && was_touched).then_some(since)
    }

    /// A call that began after a key was pressed at the queue. Of it, only its tool is known.
    pub fn queued_call_began(&mut self, is_its_tool: impl Fn(&str) -> bool, now: Millis) {
        let may_be_it = |open: &Open| open.has_dialog_showing() && is_its_tool(&open.tool);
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
