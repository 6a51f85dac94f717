//! Keeping a run's events in order when the wall clock is set back. Agents stamp their reports and files
//! by that clock, so no steadier one can take its place. A jump forward is the same as a sleep.
//!
//! What names an alert (`Run::since`, a trouble's `since`) is never moved, or it would page again.

use super::{LOOK_IDLE, Run};
use crate::event::Status;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use serde::{Deserialize, Serialize};

/// The daemon reads the clock before a file, so on a loaded machine a fresh stamp can be this far ahead.
const FRESH: Millis = 5 * SECOND;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stamps {
    status: Option<Reading>,
    /// The last time that this daemon gave the run.
    #[serde(skip)]
    latest: Option<Millis>,
    /// Just after the newest stamp that an earlier daemon saved.
    #[serde(skip)]
    restored: Millis,
    /// How far the clock last went back.
    #[serde(skip)]
    set_back: Millis,
}

/// What the status file said last, and when that happened by today's clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Reading {
    said: (Status, Millis),
    at: Millis,
}

impl Stamps {
    /// What the status file said last.
    pub fn status(&self) -> Option<Status> {
        self.status.map(|last| last.said.0)
    }

    pub fn shows_dialog(&self) -> bool {
        matches!(self.status(), Some(Status::Waiting | Status::Dialog))
    }

    /// A stamp by today's clock; `None` for one from a future that no known jump explains.
    pub fn date(&self, stamp: Millis, now: Millis) -> Option<Millis> {
        let is_past = |at: &Millis| *at <= now + FRESH;
        Some(stamp)
            .filter(is_past)
            .or(stamp.checked_sub(self.set_back).filter(is_past))
            .map(|at| at.min(now))
    }

    /// The file is read again and again, and each status in it is dated once. Whatever its stamp, a
    /// new one came after the last, and after what was saved: the clock may have gone back unseen.
    pub fn date_status(&mut self, status: Status, stamp: Millis, now: Millis) -> Millis {
        let at = match self.status {
            Some(last) if last.said == (status, stamp) => last.at,
            Some(last) if stamp <= last.said.1 => now,
            _ => stamp.max(self.restored).min(now),
        };
        self.status = Some(Reading {
            said: (status, stamp),
            at,
        });
        at
    }
}

impl Run {
    /// If the clock has gone back, moves the run's past back too, so that what comes next is later.
    pub(super) fn follow_clock(&mut self, now: Millis) {
        let newest = self
            .open
            .iter()
            .map(|open| open.visible.max(open.shown.since));
        let newest = newest
            .chain(self.settled.back().map(|last| last.at))
            .chain(self.stamps.status.map(|last| last.at));
        let newest = newest.fold(self.turn.at(), Millis::max);
        if self.stamps.latest.is_none() {
            self.stamps.restored = newest + 1;
        }
        let latest = self.stamps.latest.replace(now).unwrap_or(0).max(newest);
        if now >= latest || self.is_done() {
            return;
        }
        // The jump was longer than it seems, by the time since the run was last looked at.
        let by = (latest - now) + (latest - now).min(LOOK_IDLE);
        self.stamps.set_back = by;
        let requests = self
            .open
            .iter_mut()
            .flat_map(|open| [&mut open.shown.since, &mut open.visible, &mut open.expires]);
        let stamps = requests
            .chain([&mut self.schedule.looked, &mut self.stamps.restored])
            .chain(self.stamps.status.iter_mut().map(|last| &mut last.at))
            .chain(self.settled.iter_mut().map(|settled| &mut settled.at))
            .chain(
                self.awaited
                    .iter_mut()
                    .flat_map(|awaited| [&mut awaited.since, &mut awaited.settled]),
            )
            .chain(self.calls.stamps())
            .chain(self.turn.stamps())
            .chain(self.desk.stamps())
            .chain(self.steering.stamps())
            .chain(self.background.stamps());
        for stamp in stamps {
            *stamp = stamp.saturating_sub(by);
        }
    }
}
