//! Two real pagers on one store, against a model that has no timers, ids or queues and works out afresh
//! each second what could be sent. Nothing else may be sent, and that must be, within one more grace.

use super::tests::{MINUTE, SECOND, id};
use super::*;
use beckon_protocol::page::{Paging, QuietHours};
use beckon_protocol::update::Limit;
use fastrand::Rng;

const TIMING: Timing = Timing {
    grace: 3 * SECOND,
    at_desk: 10 * SECOND,
    looking: 6 * SECOND,
    silent_after: 8 * SECOND,
};
const DEVICES: [&str; 2] = ["phone", "tablet"];
const RUNS: [&str; 4] = ["a", "b", "c", "d"];

/// Something that one device is owed a page for.
struct Debt {
    cause: Cause,
    from: Millis,
    alerts: Option<Alerts>,
    sent: Option<Millis>,
    refused: bool,
    sendable_since: Option<Millis>,
}

impl Debt {
    fn limit(&self) -> Option<&Limit> {
        self.alerts.as_ref()?.open[0].limit.as_ref()
    }
}

#[derive(Default)]
struct Person {
    subscribed: bool,
    paging: Paging,
    retry_at: Millis,
    debts: Vec<Debt>,
    /// The limits that it has been paged for.
    told: Vec<Limit>,
}

#[derive(Default)]
struct Model {
    now: Millis,
    started: Millis,
    looking: bool,
    people: BTreeMap<MemberId, Person>,
    runs: BTreeMap<RunId, Alerts>,
    /// The one host's, and whether it has been long enough.
    silence: Option<(Silence, bool)>,
}

impl Model {
    fn is_sendable(&self, person: &Person, debt: &Debt) -> bool {
        let paging = &person.paging;
        let minute = (self.now / MINUTE % 1440) as u16;
        let is_quiet = paging
            .quiet_hours
            .as_ref()
            .is_some_and(|hours| (hours.from..hours.until).contains(&minute));
        let mut delay = if self.looking { TIMING.looking } else { 0 };
        let mut reminder = None;
        if let (Cause::Alert { run, reason, .. }, Some(alerts)) = (&debt.cause, &debt.alerts) {
            let is_unwanted = alerts.open[0].quiet && !paging.also.contains(reason);
            if is_unwanted
                || paging.muted_runs.contains(run)
                || paging.muted_projects.contains(&alerts.project)
            {
                return false;
            }
            delay = if alerts.attended {
                TIMING.at_desk
            } else {
                delay
            };
            reminder = paging
                .remind_minutes
                .filter(|_| *reason == Reason::Blocked && debt.limit().is_none());
        }
        if debt
            .limit()
            .is_some_and(|limit| person.told.contains(limit))
        {
            return false;
        }
        let is_due = match debt.sent {
            Some(sent) => {
                reminder.is_some_and(|minutes| self.now >= sent + Millis::from(minutes) * MINUTE)
            }
            None => self.now >= debt.from.max(self.started) + TIMING.grace + delay,
        };
        is_due && person.subscribed && !debt.refused && !is_quiet && self.now >= person.retry_at
    }

    fn owe(&mut self, cause: &Cause, alerts: Option<&Alerts>) {
        let wants = |person: &&mut Person| {
            alerts.is_none_or(|alerts| {
                !alerts.open[0].quiet || person.paging.also.contains(&alerts.open[0].reason)
            })
        };
        for person in self.people.values_mut().filter(wants) {
            let cause = cause.clone();
            let alerts = alerts.cloned();
            person.debts.push(Debt {
                cause,
                from: self.now,
                alerts,
                sent: None,
                refused: false,
                sendable_since: None,
            });
        }
    }

    fn forgive(&mut self, ended: impl Fn(&Cause) -> bool) {
        for person in self.people.values_mut() {
            person.debts.retain(|debt| !ended(&debt.cause));
        }
    }
}

struct World {
    random: Rng,
    model: Model,
    pagers: Vec<Pager>,
    store: BTreeMap<PageId, Page>,
    pushes: usize,
}

impl World {
    fn tell_all(&mut self, event: &Event) {
        for relay in 0..2 {
            self.tell(relay, event.clone());
        }
    }

    fn tell(&mut self, relay: usize, event: Event) {
        for effect in self.pagers[relay].handle(event, self.model.now) {
            match effect {
                Effect::Changed(page) => {
                    if self
                        .store
                        .get(&page.view.id)
                        .is_none_or(|stored| stored.version() <= page.version())
                    {
                        self.store.insert(page.view.id.clone(), page);
                    }
                }
                Effect::Forget { id, .. } => {
                    self.store.remove(&id);
                }
                Effect::Claim { device, pages } => {
                    let stored: Vec<_> = pages
                        .iter()
                        .filter_map(|id| self.store.get(id).cloned())
                        .collect();
                    for page in stored {
                        self.tell(relay, Event::Learned(page));
                    }
                    self.tell(relay, Event::Claimed { device, won: true });
                }
                Effect::Send(bundle) => self.send(relay, &bundle),
            }
        }
    }

    fn send(
        &mut self,
        relay: usize,
        Bundle {
            device,
            causes,
            reminder,
            ..
        }: &Bundle,
    ) {
        let now = self.model.now;
        let person = &self.model.people[device];
        let is_alert = |cause: &Cause| matches!(cause, Cause::Alert { .. });
        let alike = |debt: &&Debt| {
            debt.sent.is_some() == *reminder && is_alert(&debt.cause) == is_alert(&causes[0])
        };
        let sendable = person
            .debts
            .iter()
            .filter(alike)
            .filter(|debt| self.model.is_sendable(person, debt));
        let limits: BTreeSet<_> = sendable
            .clone()
            .filter_map(Debt::limit)
            .map(|limit| &limit.tag)
            .collect();
        let owed = limits.len()
            + sendable
                .clone()
                .filter(|debt| debt.limit().is_none())
                .count();
        let sendable: Vec<_> = sendable.map(|debt| &debt.cause).collect();
        assert!(
            causes.iter().all(|cause| sendable.contains(&cause)),
            "{causes:?} sent out of turn at {now}"
        );
        assert!(
            *reminder || causes.len() == owed,
            "{sendable:?} not merged at {now}"
        );

        let outcome = match self.random.u8(..12) {
            0 => Outcome::Gone,
            1 => Outcome::Refused("no".to_owned()),
            2 | 3 => Outcome::Retry(Some(self.random.u64(1..9) * SECOND)),
            _ => Outcome::Accepted,
        };
        let person = self.model.people.get_mut(device).unwrap();
        for debt in person
            .debts
            .iter_mut()
            .filter(|debt| causes.contains(&debt.cause))
        {
            debt.sendable_since = None;
            debt.refused = matches!(outcome, Outcome::Refused(_));
            debt.sent = if outcome == Outcome::Accepted {
                Some(now)
            } else {
                debt.sent
            };
            person.told.extend(
                debt.limit()
                    .filter(|_| outcome == Outcome::Accepted)
                    .cloned(),
            );
        }
        let revives = outcome == Outcome::Accepted && person.debts.iter().any(|debt| debt.refused);
        for debt in person.debts.iter_mut() {
            debt.refused &= !revives;
        }
        match outcome {
            Outcome::Retry(after) => person.retry_at = now + after.unwrap(),
            Outcome::Gone => self.subscribe(device, false),
            Outcome::Accepted => self.pushes += 1,
            Outcome::Refused(_) => {}
        }
        // The other relay may not hear of a success: the store must then keep it from sending again.
        let is_heard = outcome != Outcome::Accepted || revives || self.random.bool();
        self.tell(
            relay,
            Event::Sent {
                device: device.clone(),
                outcome,
            },
        );
        let sent = |page: &&Page| {
            is_heard
                && page.view.device == *device
                && (revives || causes.contains(&page.view.cause))
        };
        for page in self
            .store
            .values()
            .filter(sent)
            .cloned()
            .collect::<Vec<_>>()
        {
            self.tell(1 - relay, Event::Learned(page));
        }
    }

    fn subscribe(&mut self, device: &MemberId, subscribed: bool) {
        let person = self.model.people.get_mut(device).unwrap();
        person.subscribed = subscribed;
        person.retry_at = 0;
        for debt in person.debts.iter_mut() {
            debt.refused &= !subscribed;
        }
        self.tell_all(&Event::Subscribed {
            device: device.clone(),
            subscribed,
        });
    }

    fn restart(&mut self) {
        let model = &mut self.model;
        model.started = model.now;
        model.looking = false;
        for debt in model
            .people
            .values_mut()
            .flat_map(|person| &mut person.debts)
        {
            debt.sendable_since = None;
        }
        let mut events = Vec::new();
        for (device, person) in &model.people {
            events.push(Event::Joined {
                device: device.clone(),
                at: 0,
                is_news: false,
            });
            events.push(Event::Subscribed {
                device: device.clone(),
                subscribed: person.subscribed,
            });
            events.push(Event::Wishes {
                device: device.clone(),
                wishes: Wishes::new(person.paging.clone()).unwrap(),
            });
        }
        events.extend(
            model
                .runs
                .iter()
                .map(|(run, alerts)| report(run, alerts, false)),
        );
        events.push(Event::Host {
            host: id("host"),
            silence: model.silence.clone().map(|(silence, _)| silence),
        });
        events.extend(self.store.values().cloned().map(Event::Learned));
        self.pagers = (0..2).map(|_| Pager::new(TIMING, model.now)).collect();
        for event in events.iter() {
            self.tell_all(event);
        }
    }

    fn set_run(&mut self, run: RunId, has_alert: bool) {
        let reason = self
            .random
            .choice([
                Reason::Blocked,
                Reason::Blocked,
                Reason::Stalled,
                Reason::Idle,
            ])
            .unwrap();
        // These limits outlast the schedule.
        let agent = self.random.choice(["claude", "codex"]).unwrap();
        let limit = Limit {
            tag: id(agent),
            agent: id(agent),
            until: Some(1440 * MINUTE),
        };
        let limit = Some(limit).filter(|_| reason == Reason::Blocked && self.random.u8(..4) == 0);
        let alert = Alert {
            is_note: false,
            id: id(&self.random.u64(..).to_string()),
            reason,
            since: 0,
            quiet: reason == Reason::Idle,
            limit,
            begun_by: None,
            in_background: false,
        };
        let cause = Cause::Alert {
            host: id("host"),
            run: run.clone(),
            alert: alert.id.clone(),
            reason,
        };
        let project = id(if run.as_str() < "c" { "shop" } else { "blog" });
        let attended = self.random.u8(..4) == 0;
        let alerts = Alerts {
            project,
            attended,
            open: has_alert.then_some(alert).into_iter().collect(),
        };
        self.model
            .forgive(|cause| matches!(cause, Cause::Alert { run: ended, .. } if *ended == run));
        if has_alert {
            self.model.owe(&cause, Some(&alerts));
        }
        self.tell_all(&report(&run, &alerts, true));
        self.model.runs.insert(run, alerts);
    }

    fn wish(&mut self, device: MemberId) {
        let random = &mut self.random;
        let minute = (self.model.now / MINUTE % 1440) as u16;
        let hours = QuietHours {
            from: minute + random.u16(..2),
            until: minute + 2,
            time_zone: "UTC".to_owned(),
        };
        let paging = Paging {
            also: random.bool().then_some(Reason::Idle).into_iter().collect(),
            muted_runs: RUNS
                .into_iter()
                .filter(|_| random.u8(..6) == 0)
                .map(id)
                .collect(),
            muted_projects: (random.u8(..6) == 0)
                .then(|| id("shop"))
                .into_iter()
                .collect(),
            remind_minutes: random.bool().then_some(1),
            quiet_hours: (random.u8(..5) == 0).then_some(hours),
            watched_runs: Vec::new(),
            away_since: None,
        };
        self.tell_all(&Event::Wishes {
            device: device.clone(),
            wishes: Wishes::new(paging.clone()).unwrap(),
        });
        self.model.people.get_mut(&device).unwrap().paging = paging;
    }

    fn step(&mut self) {
        let (device, run): (MemberId, RunId) = (
            id(self.random.choice(DEVICES).unwrap()),
            id(self.random.choice(RUNS).unwrap()),
        );
        match self.random.u8(..40) {
            0..4 => self.set_run(run, true),
            4 => self.set_run(run, false),
            5 => {
                for (run, alerts) in self.model.runs.clone().iter() {
                    self.tell_all(&report(run, alerts, true));
                }
            }
            6 => self.wish(device),
            7..10 => {
                let subscribed = self.random.u8(..6) > 0;
                self.subscribe(&device, subscribed);
            }
            10 => {
                self.model.looking ^= true;
                self.tell_all(&Event::Looking(self.model.looking));
            }
            11 => {
                let silence = self.model.silence.is_none().then_some(Silence {
                    connected_at: self.random.u64(..),
                    since: self.model.now,
                    work: Vec::new(),
                });
                self.model.silence = silence.clone().map(|silence| (silence, false));
                self.model
                    .forgive(|cause| matches!(cause, Cause::Silent { .. }));
                self.tell_all(&Event::Host {
                    host: id("host"),
                    silence,
                });
            }
            12 => self.restart(),
            13 => self.model.now += self.random.u64(10..200) * SECOND,
            _ => self.model.now += SECOND,
        }
    }

    /// Ticks only when a pager asks for it, and checks that nothing is overdue.
    fn settle(&mut self) {
        let now = self.model.now;
        let model = &mut self.model;
        if let Some((silence, is_owed @ false)) = &mut model.silence
            && now >= silence.since.max(model.started) + TIMING.silent_after
        {
            *is_owed = true;
            model.owe(&Cause::Silent { host: id("host") }, None);
        }
        let first = self.random.usize(..2);
        while let Some(relay) = [first, 1 - first]
            .into_iter()
            .find(|n| self.pagers[*n].next_wake().is_some_and(|at| at <= now))
        {
            self.tell(relay, Event::Tick);
        }
        let mut people = std::mem::take(&mut self.model.people);
        for person in people.values_mut() {
            let sendable: Vec<_> = person
                .debts
                .iter()
                .map(|debt| self.model.is_sendable(person, debt))
                .collect();
            for (debt, is_sendable) in person.debts.iter_mut().zip(sendable) {
                debt.sendable_since = is_sendable.then(|| debt.sendable_since.unwrap_or(now));
                assert!(
                    debt.sendable_since
                        .is_none_or(|since| now < since + TIMING.grace),
                    "{:?} overdue at {now}",
                    debt.cause
                );
            }
        }
        self.model.people = people;
    }
}

fn report(run: &RunId, alerts: &Alerts, is_news: bool) -> Event {
    Event::Alerts {
        host: id("host"),
        run: run.clone(),
        alerts: alerts.clone(),
        is_news,
    }
}

/// `BECKON_SEEDS=100000` plays more.
#[test]
fn no_order_of_events_pages_twice_or_early_or_loses_a_page() {
    let seeds = std::env::var("BECKON_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    let mut pushes = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let people = DEVICES
            .map(|device| {
                (
                    id(device),
                    Person {
                        subscribed: true,
                        ..Person::default()
                    },
                )
            })
            .into();
        let model = Model {
            people,
            ..Model::default()
        };
        let mut world = World {
            random: Rng::with_seed(seed),
            model,
            pagers: Vec::new(),
            store: BTreeMap::new(),
            pushes: 0,
        };
        world.restart();
        for _ in 0..300 {
            world.step();
            world.settle();
        }
        pushes += world.pushes as u64;
    }
    assert!(pushes > 10 * seeds, "the schedules hardly page: {pushes}");
}
