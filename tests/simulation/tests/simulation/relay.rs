//! The real fleet and its pager, with a store that is written behind and a push service that fails.

use crate::Bug;
use crate::fleet::{DEVICES, FLEET};
use crate::host::Update;
use beckon_protocol::ids::{MemberId, RequestId, RunId};
use beckon_protocol::page::{Cause, Fate, Hold, News, PageView, Push, Subscription, Summary};
use beckon_protocol::seal::Sealed;
use beckon_protocol::wire::{FromRelay, ToRelay};
use beckon_protocol::{Millis, update};
use beckon_relay::fleet::{
    Claim, ConnectionId, Context, Delays, Effect, Fleet, Frame, Input, Item, Key, Kind, Stored, Who,
};
use beckon_relay::pager::Outcome;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

const DELAYS: Delays = Delays {
    page_grace: 1000,
    silent_after: 60_000,
    forget_after: 600_000,
};

/// The relay ticks this often, whatever the fleet asks for.
const LONGEST_SLEEP: Millis = 10_000;

#[derive(Clone, Default)]
struct Rows {
    items: BTreeMap<Key, Item>,
    /// The checks' own note of which pushes these rows know about.
    pushed: BTreeSet<(MemberId, RequestId)>,
}

pub struct Relay {
    pub now: Millis,
    steady: Millis,
    ticked: Millis,
    fleet: Fleet,
    /// What the store will have after the next flush.
    written: Rows,
    stored: Rows,
    connections: BTreeMap<MemberId, ConnectionId>,
    connections_made: u64,
    /// Every update that a host has sent, by its counter, since cards are not really sealed here.
    updates: BTreeMap<u64, Update>,
    /// What it has sent to each device.
    pub outbox: Vec<(usize, Update)>,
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

fn sealed<T: serde::de::DeserializeOwned>() -> Sealed<T> {
    serde_json::from_str(r#"{"epoch": 0, "key": "key", "text": "text"}"#).unwrap()
}

impl Relay {
    pub fn new(now: Millis, dice: Rng, bug: Option<Bug>) -> Self {
        let mut relay = Self {
            now,
            steady: now,
            ticked: now,
            fleet: Fleet::new((*FLEET.first).clone(), DELAYS, Context::default()),
            written: Rows::default(),
            stored: Rows::default(),
            connections: BTreeMap::new(),
            connections_made: 0,
            updates: BTreeMap::new(),
            outbox: Vec::new(),
            pushed: BTreeSet::new(),
            has_repeated: false,
            refused: BTreeSet::new(),
            has_faults: true,
            dice,
            bug,
        };
        relay.crash();
        for device in 0..DEVICES {
            relay.subscribe(device, true);
        }
        relay.flush(true);
        relay
    }

    fn context(&self) -> Context {
        Context {
            now: self.now,
            steady: self.steady,
            unstored_rows: 0,
        }
    }

    /// The host and every device.
    pub fn reconnect(&mut self) {
        for member in (0..DEVICES)
            .map(|device| FLEET.device(device))
            .chain([FLEET.host()])
        {
            self.connections_made += 1;
            let connection = ConnectionId(self.connections_made);
            if let Some(connection) = self.connections.insert(member.clone(), connection) {
                self.tell(Input::Disconnect {
                    member: member.clone(),
                    connection,
                });
            }
            self.tell(Input::Connect {
                member,
                head: FLEET.first.head(),
                connection,
            });
        }
    }

    fn receive(&mut self, member: MemberId, message: ToRelay) {
        self.tell(Input::Message {
            connection: self.connections[&member],
            member,
            message,
        });
    }

    pub fn take(&mut self, update: Update) {
        let envelope = update.view.envelope.clone();
        let mut summaries = Vec::new();
        for alert in &envelope.alerts {
            let run = envelope.run.clone();
            let summary = Summary {
                is_note: false,
                run,
                alert: alert.id.clone(),
                reason: alert.reason,
                failed: false,
                until: None,
                gist: sealed(),
            };
            summaries.push(FLEET.as_if_signed(&summary));
        }
        let payload = update::Update {
            head: FLEET.first.head(),
            counter: update.counter,
            envelope,
            card: sealed(),
        };
        self.updates.insert(update.counter, update);
        self.receive(
            FLEET.host(),
            ToRelay::Report {
                update: FLEET.as_if_signed(&payload),
                summaries,
            },
        );
    }

    pub fn synced(&mut self, runs: Vec<RunId>) {
        self.receive(FLEET.host(), ToRelay::Synced { runs });
    }

    /// The runs may be stored ahead of the pages that they raise.
    pub fn flush(&mut self, with_pages: bool) {
        if with_pages {
            self.stored = self.written.clone();
        } else {
            let others = self
                .written
                .items
                .iter()
                .filter(|(key, _)| key.kind != Kind::Page);
            self.stored
                .items
                .extend(others.map(|(key, item)| (key.clone(), item.clone())));
        }
    }

    /// Loses what was not yet stored, and starts again.
    pub fn crash(&mut self) {
        self.written = self.stored.clone();
        self.connections.clear();
        self.fleet = Fleet::new((*FLEET.first).clone(), DELAYS, self.context());
        self.tell(Input::Restore {
            stored: Stored {
                items: self.read_back(),
                unreadable: Vec::new(),
            },
            flushed: 0,
        });
    }

    fn read_back(&self) -> Vec<Item> {
        let is_lost = |item: &&Item| {
            self.bug == Some(Bug::PagesAreNotReadBack) && matches!(item, Item::Page(_))
        };
        self.stored
            .items
            .values()
            .filter(|item| !is_lost(item))
            .cloned()
            .collect()
    }

    pub fn subscribe(&mut self, device: usize, is_subscribed: bool) {
        let subscription = Subscription {
            endpoint: "push".into(),
            p256dh: "key".into(),
            auth: "key".into(),
            app_url: None,
        };
        self.tell(Input::Subscribe {
            device: FLEET.device(device),
            subscription: is_subscribed.then_some(subscription),
        });
    }

    pub fn look(&mut self, device: usize, looking: bool) {
        self.receive(FLEET.device(device), ToRelay::Looking { looking });
    }

    pub fn pass(&mut self, time: Millis) {
        self.now += time;
        self.steady += time;
        if self.now.abs_diff(self.ticked) >= LONGEST_SLEEP {
            self.ticked = self.now;
            self.tell(Input::Tick);
        }
        while self.fleet.next_wake().is_some_and(|wake| wake <= self.now) {
            self.tell(Input::Tick);
        }
    }

    /// Whether each device was paged for this alert, or is shown the true reason why it cannot be.
    pub fn has_accounted_for(&self, id: &RequestId) -> bool {
        (0..DEVICES).map(|device| FLEET.device(device)).all(|device| {
            let key = (device.clone(), id.clone());
            let is_its = |page: &&PageView| matches!(&page.cause, Cause::Alert { alert, .. } if alert == id);
            let says_why = |page: &PageView| match page.fate {
                Fate::Failed { .. } => self.refused.contains(&key),
                Fate::Held { why: Hold::Unsubscribed, .. } => self.fleet.settings(&device).subscription.is_none(),
                _ => false,
            };
            self.pushed.contains(&key) || self.fleet.pages(&device, Who::Device).iter().filter(is_its).any(says_why)
        })
    }

    fn tell(&mut self, input: Input) {
        self.tell_about(input, None);
    }

    /// `claimant` is the device whose claim this input answers.
    fn tell_about(&mut self, input: Input, claimant: Option<&MemberId>) {
        let mut claims = Vec::new();
        let mut pushes = Vec::new();
        for effect in self.fleet.handle(input, self.context()) {
            match effect {
                Effect::Refuse(problem) => panic!("{problem:?}"),
                Effect::Open { connection, frames } => {
                    for frame in &frames {
                        self.send(&[connection], frame);
                    }
                }
                Effect::Send { to, frame } => self.send(&to, &frame),
                Effect::Save(item) | Effect::SaveSoon(item) => {
                    self.written.items.insert(item.key(), item);
                }
                Effect::Delete(key) => {
                    self.written.items.remove(&key);
                }
                Effect::Claim(claim) => claims.push(claim),
                Effect::Push { to, push } => pushes.push((to, push)),
                Effect::Close { .. }
                | Effect::CutOff { .. }
                | Effect::Record { .. }
                | Effect::Tell(_) => {}
            }
        }
        for (to, push) in pushes {
            self.push(
                claimant.expect("a push follows its claim").clone(),
                to,
                push,
            );
        }
        for claim in claims {
            self.claim(claim);
        }
    }

    fn send(&mut self, to: &[ConnectionId], frame: &Frame) {
        let FromRelay::Run { update } = serde_json::from_str(frame).unwrap() else {
            return;
        };
        let update = &self.updates[&update.unverified().unwrap().counter];
        for device in 0..DEVICES {
            if self
                .connections
                .get(&FLEET.device(device))
                .is_some_and(|connection| to.contains(connection))
            {
                self.outbox.push((device, update.clone()));
            }
        }
    }

    fn claim(&mut self, Claim { device, pages }: Claim) {
        let mut known = Vec::new();
        for item in self.read_back() {
            if let Item::Page(page) = item
                && pages.contains(&page.view.id)
            {
                known.push(page);
            }
        }
        let is_won = !self.has_faults || self.dice.u8(..10) > 0;
        self.tell_about(
            Input::Claimed {
                device: device.clone(),
                stored: is_won.then_some(known),
            },
            Some(&device),
        );
    }

    fn push(&mut self, device: MemberId, to: Subscription, push: Push) {
        let outcome = match self.dice.u8(..10) {
            0 if self.has_faults => Outcome::Refused("no".into()),
            1 | 2 if self.has_faults => Outcome::Retry(None),
            _ => Outcome::Accepted,
        };
        let items = if let News::Alerts { items, .. } = push.news {
            items
        } else {
            Vec::new()
        };
        for item in items {
            let key = (device.clone(), item.summary.unverified().unwrap().alert);
            match outcome {
                Outcome::Accepted => {
                    // Only a crash before the next flush takes a push out of `written`, and so excuses a repeat.
                    self.has_repeated |= !self.written.pushed.insert(key.clone());
                    self.pushed.insert(key);
                }
                Outcome::Refused(_) => {
                    self.refused.insert(key);
                }
                Outcome::Gone | Outcome::Retry(_) => {}
            }
        }
        self.tell(Input::Sent {
            device,
            to,
            outcome,
        });
    }
}
