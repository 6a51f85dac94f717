//! Who is paged, when, and with what. Events and a time go in; effects come out. It knows no socket,
//! clock, database or sealed text.
//!
//! A page is one cause to one device, and its id follows from those two. So a resent alert, a restarted
//! relay and a second relay all arrive at the same page, which is sent once. A push carries one or more.

pub mod delivery;
mod hold;
mod limit;
#[cfg(test)]
mod model;
mod page;
mod queue;
#[cfg(test)]
mod tests;

pub use hold::{Timing, Wishes};
pub use page::{Origin, Page, Sent};

use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, PageId, ProjectTag, RunId};
use beckon_protocol::page::{Cause, Fate, PageView};
use beckon_protocol::roster::Roster;
use beckon_protocol::update::{Alert, Reason};
use hold::Scene;
use queue::Queue;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// A device is not paged for runs that failed this long before it joined. A finished run is listed for days.
const OLD_FAILURE: Millis = 60 * 60_000;

/// A run's open alerts.
#[derive(Clone, Debug, PartialEq)]
pub struct Alerts {
    pub project: ProjectTag,
    pub attended: bool,
    pub open: Vec<Alert>,
}

/// A host is out of contact with work in progress.
#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    /// When its last connection began, which names this silence.
    pub connected_at: Millis,
    pub since: Millis,
    /// Muting all of these runs mutes the silence. With none, it cannot be muted.
    pub work: Vec<(RunId, ProjectTag)>,
}

impl Silence {
    fn due(&self, scene: &Scene) -> Millis {
        self.since.max(scene.started) + scene.timing.silent_after
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    /// The subscription has ended. The pages wait for a new one.
    Gone,
    /// Try again, after this long if the push service said.
    Retry(Option<Millis>),
    Refused(String),
}

#[derive(Clone, Debug)]
pub enum Event {
    /// `is_news` is false for what is read back from the store, which the others were told of before.
    Joined {
        device: MemberId,
        at: Millis,
        is_news: bool,
    },
    Removed {
        device: MemberId,
    },
    /// The device has a new push subscription, or none.
    Subscribed {
        device: MemberId,
        subscribed: bool,
    },
    Wishes {
        device: MemberId,
        wishes: Wishes,
    },
    /// It says whose each host is, and whose turn comes when.
    Roster(Arc<Roster>),
    /// A host has come by this reusable invite, or with none, has left the list.
    Sandbox {
        host: MemberId,
        invite: Option<MemberId>,
    },
    /// Whether anyone has the app in front of them.
    Looking(bool),
    Alerts {
        host: MemberId,
        run: RunId,
        alerts: Alerts,
        is_news: bool,
    },
    Host {
        host: MemberId,
        silence: Option<Silence>,
    },
    /// A run's pages are held for as long as nothing but the store says that its alerts are open.
    Confirmed {
        host: MemberId,
        run: RunId,
        confirmed: bool,
    },
    Test {
        device: MemberId,
        id: PageId,
    },
    /// A reusable host link that is in use will soon admit no more hosts.
    LinkExpiring {
        invite: MemberId,
        expires: Millis,
        owners: Vec<MemberId>,
    },
    LinkRevoked {
        invite: MemberId,
    },
    /// A page as the store or another relay has it.
    Learned(Page),
    /// All that the store has was learned.
    Restored,
    /// Answers [`Effect::Claim`]: no other relay is sending to this device, or one is.
    Claimed {
        device: MemberId,
        won: bool,
    },
    /// Answers [`Effect::Send`].
    Sent {
        device: MemberId,
        outcome: Outcome,
    },
    Received {
        device: MemberId,
        push: PageId,
    },
    Tick,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(
    clippy::large_enum_variant,
    reason = "each lives for one call, and nearly all are changes"
)]
pub enum Effect {
    /// Store it, and show it to its device.
    Changed(Page),
    Forget {
        device: MemberId,
        id: PageId,
    },
    /// Pages are due, and what the store has of these bears on them. Only a tick brings this.
    Claim {
        device: MemberId,
        pages: Vec<PageId>,
    },
    Send(Bundle),
}

/// What one push carries: causes of one kind, oldest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    pub device: MemberId,
    pub id: PageId,
    pub causes: Vec<Cause>,
    pub reminder: bool,
}

pub struct Pager {
    scene: Scene,
    queues: BTreeMap<MemberId, Queue>,
    alerts: HashMap<(MemberId, RunId), Alerts>,
    silences: HashMap<MemberId, Silence>,
    /// The silences that have yet to last long enough, by when they will have.
    deepening: BTreeSet<(Millis, MemberId)>,
}

impl Pager {
    /// Whatever is read back from the store waits from `started`, so that hosts can reconnect first.
    pub fn new(timing: Timing, started: Millis) -> Self {
        Self {
            scene: Scene {
                timing,
                started,
                looking: false,
                now: started,
                unconfirmed: HashSet::new(),
                roster: None,
                invites: HashMap::new(),
            },
            queues: BTreeMap::new(),
            alerts: HashMap::new(),
            silences: HashMap::new(),
            deepening: BTreeSet::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Millis) -> Vec<Effect> {
        let before = std::mem::replace(&mut self.scene.now, now);
        if now < before {
            self.set_back(before - now);
        }
        match event {
            Event::Joined {
                device,
                at,
                is_news,
            } => self.join(device, at, is_news),
            Event::Removed { device } => {
                return self
                    .queues
                    .remove(&device)
                    .map_or_else(Vec::new, Queue::forget_all);
            }
            Event::Subscribed { device, subscribed } => {
                self.on(&device, |queue, scene| queue.subscribe(subscribed, scene))
            }
            Event::Wishes { device, wishes } => {
                self.on(&device, |queue, scene| queue.wish(wishes, scene))
            }
            Event::Roster(roster) => {
                self.scene.roster = Some(roster);
                for queue in self.queues.values_mut() {
                    queue.plan_all(&self.scene);
                }
            }
            Event::Sandbox { host, invite } => {
                match invite {
                    Some(invite) => self.scene.invites.insert(host, invite),
                    None => self.scene.invites.remove(&host),
                };
            }
            Event::Looking(looking) if looking == self.scene.looking => {}
            Event::Looking(looking) => {
                self.scene.looking = looking;
                for queue in self.queues.values_mut() {
                    queue.plan_all(&self.scene);
                }
            }
            Event::Alerts {
                host,
                run,
                alerts,
                is_news,
            } => self.set_alerts(host, run, alerts, is_news),
            Event::Host { host, silence } => self.set_silence(host, silence),
            Event::Confirmed {
                host,
                run,
                confirmed,
            } => self.set_confirmed(host, run, confirmed),
            Event::Test { device, id } => self.on(&device, |queue, scene| {
                queue.open(id, Cause::Test, None, scene)
            }),
            Event::LinkExpiring {
                invite,
                expires,
                owners,
            } => {
                for owner in owners {
                    let cause = Cause::LinkExpiring {
                        invite: invite.clone(),
                        expires,
                    };
                    self.on(&owner, |queue, scene| {
                        queue.open(page::link_id(&owner, &invite), cause, None, scene)
                    });
                }
            }
            Event::LinkRevoked { invite } => {
                for queue in self.queues.values_mut() {
                    queue.close(&page::link_id(&queue.device, &invite), &self.scene);
                }
            }
            Event::Learned(page) => {
                let device = page.view.device.clone();
                let lasts = self.lasts(&page);
                self.on(&device, |queue, scene| queue.learn(page, lasts, scene));
            }
            Event::Restored => self.announce_missed_joins(),
            Event::Claimed { device, won } => {
                self.on(&device, |queue, scene| queue.claimed(won, scene))
            }
            Event::Sent { device, outcome } => {
                self.on(&device, |queue, scene| queue.sent(&outcome, scene))
            }
            Event::Received { device, push } => {
                self.on(&device, |queue, scene| queue.received(push, scene))
            }
            Event::Tick => {
                self.page_silences();
                for queue in self.queues.values_mut() {
                    queue.tick(&self.scene);
                }
            }
        }
        self.queues
            .values_mut()
            .flat_map(Queue::take_effects)
            .collect()
    }

    /// When it next wants a tick. That may be in the past. Only an event shows it that the clock was set back.
    pub fn next_wake(&self) -> Option<Millis> {
        self.queues
            .values()
            .filter_map(Queue::next_wake)
            .chain(self.deepening.first().map(|(due, _)| *due))
            .min()
    }

    /// The pages that last, and the latest that have ended, in no order.
    pub fn pages(&self) -> impl Iterator<Item = &PageView> {
        self.stored_pages().map(|page| &page.view)
    }

    /// The same, as they are stored.
    pub fn stored_pages(&self) -> impl Iterator<Item = &Page> {
        self.queues.values().flat_map(Queue::pages)
    }

    /// Whether a page about this host or these runs of it has yet to go out, and will unless its cause ends.
    pub fn has_pages_coming<'a>(
        &self,
        host: &MemberId,
        runs: impl Iterator<Item = &'a RunId>,
    ) -> bool {
        let is_coming = |id: &dyn Fn(&MemberId) -> PageId| {
            self.queues
                .values()
                .any(|queue| queue.is_coming(&id(&queue.device)))
        };
        if let Some(silence) = self.silences.get(host) {
            let is_deepening = self
                .deepening
                .contains(&(silence.due(&self.scene), host.clone()));
            if is_deepening
                || is_coming(&|device| page::silence_id(device, host, silence.connected_at))
            {
                return true;
            }
        }
        for run in runs {
            let Some(alerts) = self.alerts.get(&(host.clone(), run.clone())) else {
                continue;
            };
            if alerts
                .open
                .iter()
                .any(|alert| is_coming(&|device| page::alert_id(device, host, run, &alert.id)))
            {
                return true;
            }
        }
        false
    }

    /// The clock was set back. All that is remembered moves with it, so that no wait grows longer.
    fn set_back(&mut self, by: Millis) {
        self.scene.started = self.scene.started.saturating_sub(by);
        for silence in self.silences.values_mut() {
            silence.since = silence.since.saturating_sub(by);
        }
        let due = |(_, host): &(Millis, MemberId)| {
            Some((self.silences.get(host)?.due(&self.scene), host.clone()))
        };
        self.deepening = self.deepening.iter().filter_map(due).collect();
        for queue in self.queues.values_mut() {
            queue.set_back(by, &self.scene);
        }
    }

    fn on(&mut self, device: &MemberId, act: impl FnOnce(&mut Queue, &Scene)) {
        if let Some(queue) = self.queues.get_mut(device) {
            act(queue, &self.scene);
        }
    }

    fn join(&mut self, device: MemberId, at: Millis, is_news: bool) {
        if self.queues.contains_key(&device) {
            return;
        }
        for other in self.queues.values_mut().filter(|_| is_news) {
            let id = page::join_id(&other.device, &device);
            other.open(
                id,
                Cause::NewDevice {
                    device: device.clone(),
                },
                None,
                &self.scene,
            );
        }
        let mut queue = Queue::new(device.clone(), at);
        for ((host, run), alerts) in &self.alerts {
            for alert in alerts
                .open
                .iter()
                .filter(|alert| !alert.quiet && !failed_long_before(alert, at))
            {
                open_alert(&mut queue, (host, run), alerts, alert, &self.scene);
            }
        }
        self.queues.insert(device, queue);
    }

    /// A join is stored before its pages are, so a crash between the two leaves it unannounced.
    fn announce_missed_joins(&mut self) {
        let recent = self
            .queues
            .values()
            .filter(|queue| self.scene.now < queue.joined + hold::ANNOUNCED_WITHIN);
        let recent: Vec<_> = recent
            .map(|queue| (queue.device.clone(), queue.joined))
            .collect();
        for (device, joined) in recent {
            for other in self
                .queues
                .values_mut()
                .filter(|other| other.joined < joined)
            {
                let id = page::join_id(&other.device, &device);
                if other.never_had(&id) {
                    other.open(
                        id,
                        Cause::NewDevice {
                            device: device.clone(),
                        },
                        None,
                        &self.scene,
                    );
                }
            }
        }
    }

    fn set_alerts(&mut self, host: MemberId, run: RunId, alerts: Alerts, is_news: bool) {
        let key = (host, run);
        let before = self
            .alerts
            .remove(&key)
            .map(|alerts| alerts.open)
            .unwrap_or_default();
        let host = &key.0;
        let run = &key.1;
        // A run that exits or leaves the list says nothing of whether its limit still holds.
        let goes_on = is_news
            && alerts
                .open
                .iter()
                .all(|alert| alert.reason != Reason::Done && alert.limit.is_none());
        for ended in before
            .iter()
            .filter(|old| alerts.open.iter().all(|alert| alert.id != old.id))
        {
            for queue in self.queues.values_mut() {
                let id = page::alert_id(&queue.device, host, run, &ended.id);
                if goes_on {
                    queue.lift_limit(&id);
                }
                queue.close(&id, &self.scene);
            }
        }
        let is_known = |alert: &Alert| {
            before.iter().any(|old| {
                old.id == alert.id
                    && old.limit == alert.limit
                    && old.in_background == alert.in_background
                    && old.begun_by == alert.begun_by
                    && (alert.quiet || !old.quiet)
            })
        };
        for alert in alerts.open.iter().filter(|alert| !is_known(alert)) {
            for queue in self.queues.values_mut() {
                if !is_news && failed_long_before(alert, queue.joined) {
                    continue;
                }
                // Asking to hear of idle runs is not asking for those that are idle already.
                let is_asked_for = is_news
                    && queue.wishes.asks_for(run, alert.reason)
                    && (!alert.in_background || queue.wishes.is_away());
                if !is_quiet_for(alert, &queue.device) || is_asked_for {
                    open_alert(queue, (host, run), &alerts, alert, &self.scene);
                }
            }
        }
        if !alerts.open.is_empty() {
            self.alerts.insert(key, alerts);
        }
    }

    fn set_confirmed(&mut self, host: MemberId, run: RunId, confirmed: bool) {
        let key = (host, run);
        if confirmed {
            self.scene.unconfirmed.remove(&key);
        } else {
            self.scene.unconfirmed.insert(key.clone());
        }
        for alert in self
            .alerts
            .get(&key)
            .into_iter()
            .flat_map(|alerts| &alerts.open)
        {
            for queue in self.queues.values_mut() {
                queue.plan(
                    &page::alert_id(&queue.device, &key.0, &key.1, &alert.id),
                    &self.scene,
                );
            }
        }
    }

    fn set_silence(&mut self, host: MemberId, silence: Option<Silence>) {
        if let (Some(known), Some(silence)) = (self.silences.get_mut(&host), &silence)
            && known.connected_at == silence.connected_at
        {
            known.work.clone_from(&silence.work);
            return;
        }
        let scene = &self.scene;
        let due = |silence: &Silence| (silence.due(scene), host.clone());
        if let Some(ended) = self.silences.remove(&host) {
            self.deepening.remove(&due(&ended));
            for queue in self.queues.values_mut() {
                queue.close(
                    &page::silence_id(&queue.device, &host, ended.connected_at),
                    scene,
                );
            }
        }
        if let Some(silence) = silence.map(|silence| Silence {
            since: silence.since.min(scene.now),
            ..silence
        }) {
            self.deepening.insert(due(&silence));
            self.silences.insert(host, silence);
        }
    }

    fn page_silences(&mut self) {
        while self
            .deepening
            .first()
            .is_some_and(|(due, _)| *due <= self.scene.now)
        {
            let Some((_, host)) = self.deepening.pop_first() else {
                break;
            };
            let Some(silence) = self.silences.get(&host) else {
                continue;
            };
            for queue in self
                .queues
                .values_mut()
                .filter(|queue| queue.joined <= silence.since)
            {
                let id = page::silence_id(&queue.device, &host, silence.connected_at);
                queue.open_silence(id, host.clone(), silence.work.clone(), &self.scene);
            }
        }
    }

    /// Whether a page's cause is still there.
    fn lasts(&self, page: &Page) -> bool {
        let PageView {
            id, device, cause, ..
        } = &page.view;
        match cause {
            Cause::Alert {
                host, run, alert, ..
            } => {
                let alerts = self.alerts.get(&(host.clone(), run.clone()));
                alerts.is_some_and(|alerts| alerts.open.iter().any(|open| open.id == *alert))
            }
            Cause::Silent { host } => self
                .silences
                .get(host)
                .is_some_and(|silence| page::silence_id(device, host, silence.connected_at) == *id),
            Cause::NewDevice { .. } | Cause::Test => page.is_held(),
            Cause::LinkExpiring { .. } => page.view.fate != Fate::Dropped,
        }
    }
}

fn is_quiet_for(alert: &Alert, device: &MemberId) -> bool {
    alert.quiet && alert.begun_by.as_ref() != Some(device)
}

fn failed_long_before(alert: &Alert, joined: Millis) -> bool {
    alert.reason == Reason::Done && alert.since < joined.saturating_sub(OLD_FAILURE)
}

fn open_alert(
    queue: &mut Queue,
    (host, run): (&MemberId, &RunId),
    alerts: &Alerts,
    alert: &Alert,
    scene: &Scene,
) {
    let cause = Cause::Alert {
        host: host.clone(),
        run: run.clone(),
        alert: alert.id.clone(),
        reason: alert.reason,
    };
    let origin = Origin {
        project: alerts.project.clone(),
        attended: alerts.attended,
        quiet: is_quiet_for(alert, &queue.device),
        limit: alert.limit.clone(),
    };
    let id = page::alert_id(&queue.device, host, run, &alert.id);
    if alert.begun_by.as_ref() == Some(&queue.device) {
        queue.begun_here.insert(id.clone());
    }
    queue.open(id, cause, Some(origin), scene);
}
