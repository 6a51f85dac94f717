//! The relay's wiring round the real pager: a store that is written behind, and a push service that fails.

use crate::Bug;
use crate::fleet::DEVICES;
use crate::host::Update;
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, PageId, RequestId, RunId};
use beckon_protocol::page::{Cause, Fate, Hold, PageView};
use beckon_relay::pager::{Alerts, Bundle, Effect, Event, Outcome, Page, Pager, Timing};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

const TIMING: Timing = Timing { grace: 3000, at_desk: 10_000, looking: 6000, silent_after: 60_000 };

#[derive(Clone, Default)]
pub struct Rows {
    pub runs: BTreeMap<RunId, Update>,
    pages: BTreeMap<PageId, Page>,
    /// The checks' own note of which pushes these rows know about.
    pushed: BTreeSet<(MemberId, RequestId)>,
}

pub struct Relay {
    pub now: Millis,
    pub memory: Rows,
    stored: Rows,
    pager: Pager,
    subscribed: [bool; 3],
    /// Every alert that the push service ever took for a device.
    pub pushed: BTreeSet<(MemberId, RequestId)>,
    pub has_repeated: bool,
    pub push_fails: bool,
    dice: Rng,
    bug: Option<Bug>,
}

fn member(name: &str) -> MemberId {
    name.parse().unwrap()
}

impl Relay {
    pub fn new(now: Millis, dice: Rng, bug: Option<Bug>) -> Self {
        let (memory, stored, pushed) = Default::default();
        let (pager, subscribed) = (Pager::new(TIMING, now), [true; 3]);
        let mut relay =
            Self { now, memory, stored, pager, subscribed, pushed, has_repeated: false, push_fails: true, dice, bug };
        relay.crash();
        relay
    }

    pub fn take(&mut self, update: Update) {
        let known = self.memory.runs.get(&update.envelope.run);
        if known.is_none_or(|known| known.counter < update.counter) {
            let is_known = known.is_some_and(|known| known.envelope.alerts == update.envelope.alerts);
            if !(is_known && self.bug == Some(Bug::SilentAboutKnownAlerts)) {
                self.alert(&update, true);
            }
            self.memory.runs.insert(update.envelope.run.clone(), update);
        }
    }

    pub fn flush(&mut self) {
        self.stored = self.memory.clone();
    }

    /// Loses what was not yet stored, and starts again.
    pub fn crash(&mut self) {
        (self.memory, self.pager) = (self.stored.clone(), Pager::new(TIMING, self.now));
        let Rows { runs, pages, .. } = self.stored.clone();
        for (index, name) in DEVICES.into_iter().enumerate() {
            self.tell(Event::Joined { device: member(name), at: 0, is_news: false });
            self.subscribe(index, self.subscribed[index]);
        }
        if self.bug != Some(Bug::SilentAboutKnownAlerts) {
            runs.values().for_each(|update| self.alert(update, false));
        }
        if self.bug != Some(Bug::PagesAreNotReadBack) {
            pages.into_values().for_each(|page| self.tell(Event::Learned(page)));
        }
    }

    pub fn subscribe(&mut self, device: usize, subscribed: bool) {
        self.subscribed[device] = subscribed;
        self.tell(Event::Subscribed { device: member(DEVICES[device]), subscribed });
    }

    pub fn tick(&mut self) {
        while self.pager.next_wake().is_some_and(|wake| wake <= self.now) {
            self.tell(Event::Tick);
        }
    }

    /// Whether each device was paged for this alert, or is shown why it cannot be.
    pub fn has_accounted_for(&self, id: &RequestId) -> bool {
        let says_why = |page: &PageView| {
            matches!(&page.cause, Cause::Alert { alert, .. } if alert == id)
                && matches!(page.fate, Fate::Failed { .. } | Fate::Held { why: Hold::Unsubscribed, .. })
        };
        DEVICES.map(member).iter().all(|device| {
            self.pushed.contains(&(device.clone(), id.clone()))
                || self.pager.pages().any(|page| page.device == *device && says_why(page))
        })
    }

    fn alert(&mut self, Update { envelope, .. }: &Update, is_news: bool) {
        let (project, open) = (envelope.project.clone(), envelope.alerts.clone());
        let alerts = Alerts { project, attended: envelope.attended, open };
        self.tell(Event::Alerts { host: member("host"), run: envelope.run.clone(), alerts, is_news });
    }

    fn tell(&mut self, event: Event) {
        for effect in self.pager.handle(event, self.now) {
            match effect {
                Effect::Changed(page) => _ = self.memory.pages.insert(page.view.id.clone(), page),
                Effect::Forget { id, .. } => _ = self.memory.pages.remove(&id),
                Effect::Claim { device, .. } => self.tell(Event::Claimed { device, won: true }),
                Effect::Send(bundle) => self.push(bundle),
            }
        }
    }

    fn push(&mut self, Bundle { device, causes, .. }: Bundle) {
        let outcome = match self.dice.u8(..10) {
            0 if self.push_fails => Outcome::Refused("no".into()),
            1 | 2 if self.push_fails => Outcome::Retry(None),
            _ => Outcome::Accepted,
        };
        for cause in causes.into_iter().filter(|_| outcome == Outcome::Accepted) {
            let Cause::Alert { alert, .. } = cause else { continue };
            // Only a crash before the next flush takes a push out of `memory`, and so excuses a repeat.
            self.has_repeated |= !self.memory.pushed.insert((device.clone(), alert.clone()));
            self.pushed.insert((device.clone(), alert));
        }
        self.tell(Event::Sent { device, outcome });
    }
}
