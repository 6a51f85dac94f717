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

/// The relay ticks this often, whatever the pager asks for.
const LONGEST_SLEEP: Millis = 10_000;

#[derive(Clone, Default)]
pub struct Rows {
    pub runs: BTreeMap<RunId, Update>,
    pages: BTreeMap<PageId, Page>,
    /// The checks' own note of which pushes these rows know about.
    pushed: BTreeSet<(MemberId, RequestId)>,
}

pub struct Relay {
    pub now: Millis,
    ticked: Millis,
    pub memory: Rows,
    stored: Rows,
    pager: Pager,
    subscribed: [bool; 3],
    /// Every alert that the push service ever took for a device.
    pub pushed: BTreeSet<(MemberId, RequestId)>,
    pub has_repeated: bool,
    /// And every one that it refused.
    refused: BTreeSet<(MemberId, RequestId)>,
    /// Pushes fail, and claims are lost.
    pub has_faults: bool,
    dice: Rng,
    bug: Option<Bug>,
}

fn member(name: &str) -> MemberId {
    name.parse().unwrap()
}

impl Relay {
    pub fn new(now: Millis, dice: Rng, bug: Option<Bug>) -> Self {
        let (memory, stored, pushed, refused, has_repeated) = Default::default();
        let (pager, subscribed) = (Pager::new(TIMING, now), [true; 3]);
        let mut relay = Self {
            now,
            ticked: now,
            memory,
            stored,
            pager,
            subscribed,
            pushed,
            refused,
            has_repeated,
            has_faults: true,
            dice,
            bug,
        };
        relay.crash();
        relay
    }

    pub fn take(&mut self, update: Update) {
        let envelope = &update.view.envelope;
        let known = self.memory.runs.get(&envelope.run);
        if known.is_none_or(|known| known.counter < update.counter) {
            let is_known = known.is_some_and(|known| known.view.envelope.alerts == envelope.alerts);
            if !(is_known && self.bug == Some(Bug::SilentAboutKnownAlerts)) {
                self.alert(&update, true);
            }
            self.memory.runs.insert(envelope.run.clone(), update);
        }
    }

    /// The runs may be stored ahead of the pages that they raise.
    pub fn flush(&mut self, with_pages: bool) {
        if with_pages {
            self.stored = self.memory.clone();
        } else {
            self.stored.runs = self.memory.runs.clone();
        }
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

    pub fn look(&mut self, is_looking: bool) {
        self.tell(Event::Looking(is_looking));
    }

    pub fn tick(&mut self) {
        if self.now.abs_diff(self.ticked) >= LONGEST_SLEEP {
            self.ticked = self.now;
            self.tell(Event::Tick);
        }
        while self.pager.next_wake().is_some_and(|wake| wake <= self.now) {
            self.tell(Event::Tick);
        }
    }

    /// Whether each device was paged for this alert, or is shown the true reason why it cannot be.
    pub fn has_accounted_for(&self, id: &RequestId) -> bool {
        DEVICES.into_iter().zip(self.subscribed).all(|(device, is_subscribed)| {
            let key = (member(device), id.clone());
            let is_its = |page: &&PageView| {
                page.device == key.0 && matches!(&page.cause, Cause::Alert { alert, .. } if alert == id)
            };
            let says_why = |page: &PageView| match page.fate {
                Fate::Failed { .. } => self.refused.contains(&key),
                Fate::Held { why: Hold::Unsubscribed, .. } => !is_subscribed,
                _ => false,
            };
            self.pushed.contains(&key) || self.pager.pages().filter(is_its).any(says_why)
        })
    }

    fn alert(&mut self, update: &Update, is_news: bool) {
        let envelope = &update.view.envelope;
        let (project, open) = (envelope.project.clone(), envelope.alerts.clone());
        let alerts = Alerts { project, attended: envelope.attended, open };
        self.tell(Event::Alerts { host: member("host"), run: envelope.run.clone(), alerts, is_news });
    }

    fn tell(&mut self, event: Event) {
        for effect in self.pager.handle(event, self.now) {
            match effect {
                Effect::Changed(page) => _ = self.memory.pages.insert(page.view.id.clone(), page),
                Effect::Forget { id, .. } => _ = self.memory.pages.remove(&id),
                Effect::Claim { device, .. } => {
                    let won = !self.has_faults || self.dice.u8(..10) > 0;
                    self.tell(Event::Claimed { device, won });
                }
                Effect::Send(bundle) => self.push(bundle),
            }
        }
    }

    fn push(&mut self, Bundle { device, causes, .. }: Bundle) {
        let outcome = match self.dice.u8(..10) {
            0 if self.has_faults => Outcome::Refused("no".into()),
            1 | 2 if self.has_faults => Outcome::Retry(None),
            _ => Outcome::Accepted,
        };
        for cause in causes {
            let Cause::Alert { alert, .. } = cause else { continue };
            let key = (device.clone(), alert);
            match outcome {
                Outcome::Accepted => {
                    // Only a crash before the next flush takes a push out of `memory`, and so excuses a repeat.
                    self.has_repeated |= !self.memory.pushed.insert(key.clone());
                    self.pushed.insert(key);
                }
                Outcome::Refused(_) => _ = self.refused.insert(key),
                Outcome::Gone | Outcome::Retry(_) => {}
            }
        }
        self.tell(Event::Sent { device, outcome });
    }
}
