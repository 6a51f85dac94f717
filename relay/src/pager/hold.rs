//! Why a page waits, and until when. Nothing here cancels a page.

use super::Page;
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, ProjectTag, RunId};
use beckon_protocol::page::{Cause, Hold, PageView, Paging};
use beckon_protocol::roster::{Escalation, Roster};
use beckon_protocol::update::Reason;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const MINUTE: Millis = 60_000;
const MINUTES_A_DAY: u16 = 24 * 60;
/// A new device is no news after a week.
pub(super) const ANNOUNCED_WITHIN: Millis = 7 * 24 * 60 * MINUTE;
/// In each of a device's lists of runs and projects.
const MAX_LISTED: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// A block that ends within this is never paged. A burst is gathered for as long again.
    pub grace: Millis,
    /// After the grace, for a run whose terminal was just in use.
    pub at_desk: Millis,
    /// After the grace, at most, while someone has the app in front of them.
    pub looking: Millis,
    pub silent_after: Millis,
}

impl Timing {
    /// The other delays shrink with the grace, so that no grace means no delay at all.
    pub fn new(grace: Millis, silent_after: Millis) -> Self {
        Self {
            grace,
            at_desk: (12 * grace).min(MINUTE),
            looking: (6 * grace).min(MINUTE / 2),
            silent_after,
        }
    }
}

/// What all of a fleet's pages depend on.
pub(super) struct Scene {
    pub timing: Timing,
    pub started: Millis,
    pub looking: bool,
    pub now: Millis,
    pub unconfirmed: HashSet<(MemberId, RunId)>,
    pub roster: Option<Arc<Roster>>,
    /// The reusable invite of each sandbox.
    pub invites: HashMap<MemberId, MemberId>,
}

impl Scene {
    /// When it is the turn of a page's device, if that will come. Nobody can answer a limit or end a failure, so those
    /// would always reach everyone, and stop at the cover instead.
    pub fn turn(&self, page: &Page) -> Option<Millis> {
        let PageView {
            device,
            cause,
            created,
            ..
        } = &page.view;
        let (host, escalation) = match cause {
            Cause::Alert {
                host,
                reason: Reason::Blocked | Reason::Stalled,
                ..
            } if page.limit().is_none() && !page.is_quiet() => (host, Escalation::ToEveryone),
            Cause::Alert { host, .. } => (host, Escalation::ToCover),
            Cause::Silent { host } => (host, Escalation::ToEveryone),
            _ => return Some(0),
        };
        let Some(roster) = &self.roster else {
            return Some(0);
        };
        match roster.holder(host, self.invites.get(host)) {
            Some(holder) => roster.turn(device, holder, escalation, *created, self.now),
            None => Some(0),
        }
    }

    pub fn is_unconfirmed(&self, page: &Page) -> bool {
        let Cause::Alert { host, run, .. } = &page.view.cause else {
            return false;
        };
        !self.unconfirmed.is_empty() && self.unconfirmed.contains(&(host.clone(), run.clone()))
    }
}

/// A device's [`Paging`], checked.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    paging: Paging,
    zone: Option<TimeZone>,
}

impl Wishes {
    /// The error is a line for a person.
    pub fn new(paging: Paging) -> Result<Self, String> {
        let lists = [
            paging.also.len(),
            paging.watched_runs.len(),
            paging.muted_runs.len(),
            paging.muted_projects.len(),
        ];
        if lists.iter().any(|listed| *listed > MAX_LISTED) {
            return Err(format!(
                "at most {MAX_LISTED} runs or projects can be muted or watched; remove some"
            ));
        }
        if paging.remind_minutes == Some(0) {
            return Err("reminders are at least a minute apart".to_owned());
        }
        let zone = paging.quiet_hours.as_ref().map(|hours| {
            if hours.from.max(hours.until) >= MINUTES_A_DAY {
                return Err(
                    "quiet hours start and end at a minute of the day, from 0 to 1439".to_owned(),
                );
            }
            TimeZone::get(&hours.time_zone).map_err(|_| {
                "the relay does not know that time zone; use a name such as Europe/Oslo".to_owned()
            })
        });
        Ok(Self {
            zone: zone.transpose()?,
            paging,
        })
    }

    pub(super) fn is_away(&self) -> bool {
        self.paging.away_since.is_some()
    }

    pub(super) fn watches(&self, page: &Page) -> bool {
        matches!(&page.view.cause, Cause::Alert { run, .. } if self.paging.watched_runs.contains(run))
    }

    pub(super) fn asks_for(&self, run: &RunId, reason: Reason) -> bool {
        self.paging.also.contains(&reason)
            || self.paging.watched_runs.contains(run)
            || self.is_away() && reason == Reason::Idle
    }

    /// When a page that was sent is due again. There is nothing to remind of before a limit is lifted.
    pub(super) fn reminder(&self, page: &Page) -> Option<Millis> {
        let is_block = matches!(
            page.view.cause,
            Cause::Alert {
                reason: Reason::Blocked,
                ..
            }
        );
        let minutes = self.paging.remind_minutes.filter(|_| is_block)?;
        let due = page.sent.as_ref()?.at + Millis::from(minutes) * MINUTE;
        let lifted = page.limit().and_then(|limit| limit.until);
        Some(due.max(lifted.unwrap_or(0)))
    }

    pub(super) fn mutes(&self, page: &Page) -> bool {
        match (&page.view.cause, &page.origin) {
            (Cause::Alert { run, reason, .. }, Some(origin)) => {
                self.mutes_run(run, &origin.project)
                    || (origin.quiet && !self.asks_for(run, *reason))
            }
            _ => {
                !page.work.is_empty()
                    && page
                        .work
                        .iter()
                        .all(|(run, project)| self.mutes_run(run, project))
            }
        }
    }

    /// Watching a run beats muting its project.
    fn mutes_run(&self, run: &RunId, project: &ProjectTag) -> bool {
        let Paging {
            muted_runs,
            muted_projects,
            watched_runs,
            ..
        } = &self.paging;
        muted_runs.contains(run)
            || (muted_projects.contains(project) && !watched_runs.contains(run))
    }

    /// When the quiet hours end, if it is quiet now.
    pub(super) fn quiet_until(&self, now: Millis) -> Option<Millis> {
        let (hours, zone) = self.paging.quiet_hours.as_ref().zip(self.zone.as_ref())?;
        let instant = Timestamp::from_millisecond(now.try_into().ok()?).ok()?;
        let local = zone.to_datetime(instant);
        let minute = local.hour() as u16 * 60 + local.minute() as u16;
        let since_start = |minute: u16| (minute + MINUTES_A_DAY - hours.from) % MINUTES_A_DAY;
        let left = since_start(hours.until)
            .checked_sub(since_start(minute))
            .filter(|left| *left > 0)?;
        let end = now - now % MINUTE + Millis::from(left) * MINUTE;
        // Where the clocks change before then, look again at that moment.
        let change = zone
            .following(instant)
            .next()
            .map(|change| change.timestamp().as_millisecond().unsigned_abs());
        Some(change.map_or(end, |change| change.min(end)))
    }
}

/// The wait that gives a person the chance to answer without being paged.
pub(super) fn delay(page: &Page, scene: &Scene) -> Option<(Hold, Millis)> {
    let Timing {
        grace,
        at_desk,
        looking,
        ..
    } = scene.timing;
    let graced = page.view.created.max(scene.started) + grace;
    let waits = match (&page.view.cause, &page.origin) {
        (Cause::Test | Cause::NewDevice { .. }, _) => return None,
        (_, origin) => [
            origin
                .as_ref()
                .is_some_and(|origin| origin.attended)
                .then_some((Hold::AtDesk, graced + at_desk)),
            scene.looking.then_some((Hold::Looking, graced + looking)),
            Some((Hold::Grace, graced)),
        ],
    };
    waits
        .into_iter()
        .flatten()
        .find(|(_, until)| *until > scene.now)
}

/// A page with no cause that could end is given up at this time.
pub(super) fn expiry(page: &Page) -> Option<Millis> {
    match page.view.cause {
        Cause::Test => Some(page.view.created + 5 * MINUTE),
        Cause::NewDevice { .. } => Some(page.view.created + ANNOUNCED_WITHIN),
        Cause::LinkExpiring { expires, .. } => Some(expires),
        Cause::Alert { .. } | Cause::Silent { .. } => None,
    }
}
