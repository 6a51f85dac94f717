//! Sandboxes coming and going under the relay's default settings, on a clock that the story moves.

use super::*;
use crate::fleet::Who;
use crate::fleet::tests::with_default_settings;
use crate::outbox::Outbox;
use crate::pager::Outcome;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::page::{News, Paging, QuietHours, Subscription};
use beckon_protocol::roster::{Role, Roster};
use beckon_protocol::update::{Alert, Envelope, Reason, State, Update};
use std::sync::Arc;

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Succeeds,
    Idles,
    Fails,
    Dies,
}

struct Story {
    fleet: Fleet,
    invite: Keyring,
    phone: MemberId,
}

impl Story {
    /// At midnight, with an owner's phone and a link for one host at a time.
    fn new(expires: Millis) -> Self {
        let [recovery, phone] = [(); 2].map(|()| Keyring::new(&Seed::random()));
        let mut roster = Roster::found(&recovery, 0);
        let owner = roster.invite(&recovery, Grant::Device { role: Role::Owner, steer: false }, "", 0, DAY).unwrap();
        roster.join_with(&Keyring::new(&owner.seed), phone.keys(), "phone", 0).unwrap();
        let link = roster.invite(&recovery, Grant::Hosts { cap: 1 }, "CI", 0, expires).unwrap();
        let mut fleet = with_default_settings(roster);
        let subscription = Subscription { endpoint: "e".into(), p256dh: "p".into(), auth: "a".into(), app_url: None };
        fleet.subscribe(phone.id(), Some(subscription));
        Self { fleet, invite: Keyring::new(&link.seed), phone: phone.id().clone() }
    }

    /// A sandbox joins, reports how far its job got, and vanishes.
    fn runs(&mut self, job: Job) -> MemberId {
        let (host, outbox, fleet) = (Keyring::new(&Seed::random()), Arc::new(Outbox::default()), &mut self.fleet);
        let (pass, head) = (fleet.roster.pass(&self.invite, host.keys()), fleet.roster.head());
        fleet.now += 1;
        fleet.identify(host.id(), Some(&pass)).unwrap();
        fleet.connect(host.id(), Who::Host, &head, &outbox).unwrap();
        let (state, reason) = match job {
            Job::Succeeds | Job::Fails => (State::Done, Some(Reason::Done)),
            Job::Idles => (State::Idle, Some(Reason::Idle)),
            Job::Dies => (State::Working, None),
        };
        let (since, quiet, busy) = (fleet.now, job != Job::Fails, job == Job::Dies);
        let alerts = Vec::from_iter(reason.map(|reason| Alert {
            id: "end".parse().unwrap(),
            reason,
            since,
            quiet,
            limit: None,
        }));
        let (run, project) = ("job".parse().unwrap(), "shop".parse().unwrap());
        let envelope = Envelope { run, parent: None, project, state, since, busy, attended: false, alerts };
        let card = serde_json::from_str(r#"{"epoch": 0, "key": "key", "text": "card"}"#).unwrap();
        let update = Signed::new(&Update { head, counter: 1, envelope, card }, &host, fleet.id());
        fleet.report(host.id(), &update, Vec::new()).unwrap();
        fleet.disconnect(host.id(), &outbox);
        host.id().clone()
    }

    /// What is pushed in that time.
    fn after(&mut self, time: Millis) -> Vec<News> {
        let (end, mut pushed) = (self.fleet.now + time, Vec::new());
        loop {
            for claim in self.fleet.tick() {
                let (to, push) = self.fleet.claimed(&claim.device, Some(Vec::new())).unwrap();
                self.fleet.sent(&claim.device, &to, Outcome::Accepted);
                pushed.push(push.news);
            }
            if self.fleet.now == end {
                return pushed;
            }
            self.fleet.now = self.fleet.next_wake().unwrap_or(end).clamp(self.fleet.now, end);
        }
    }

    fn opens_the_app(&mut self, looking: bool) {
        self.fleet.commit(Change::Devices([(self.phone.clone(), looking)].into()));
    }

    fn lists(&self, host: &MemberId) -> bool {
        self.fleet.hosts.contains_key(host)
    }
}

#[test]
fn a_sandbox_that_ends_well_or_idle_pages_nobody_and_leaves_after_ten_minutes() {
    let mut story = Story::new(90 * DAY);
    let hosts = [story.runs(Job::Succeeds), story.runs(Job::Idles)];
    assert_eq!(story.after(9 * MINUTE), []);
    assert!(hosts.iter().all(|host| story.lists(host)));
    assert_eq!(story.after(2 * MINUTE), []);
    assert!(story.fleet.hosts.is_empty());
}

#[test]
fn one_that_dies_or_fails_pages_once_and_stays_until_someone_has_had_time_to_read_its_card() {
    for job in [Job::Dies, Job::Fails] {
        let mut story = Story::new(90 * DAY);
        story.opens_the_app(false);
        let host = story.runs(job);
        assert_eq!(story.after(2 * DAY).len(), 1);
        story.opens_the_app(true);
        story.opens_the_app(false);
        story.after(9 * MINUTE);
        assert!(story.lists(&host));
        assert_eq!(story.after(3 * MINUTE), []);
        assert!(!story.lists(&host));
    }
}

#[test]
fn one_that_nobody_looks_at_leaves_after_a_week() {
    let mut story = Story::new(90 * DAY);
    let host = story.runs(Job::Dies);
    story.after(7 * DAY - HOUR);
    assert!(story.lists(&host));
    story.after(2 * HOUR);
    assert!(!story.lists(&host));
}

#[test]
fn quiet_hours_outlast_a_sandbox_and_the_jobs_after_it_without_losing_its_page() {
    for job in [Job::Dies, Job::Fails, Job::Idles] {
        let mut story = Story::new(90 * DAY);
        let quiet_hours = Some(QuietHours { from: 0, until: 7 * 60, time_zone: "UTC".to_owned() });
        let paging = Paging { quiet_hours, also: vec![Reason::Idle], ..Paging::default() };
        story.fleet.set_paging(&story.phone, paging).unwrap();
        story.opens_the_app(true);
        let host = story.runs(job);
        for _ in 0..6 {
            assert_eq!(story.after(HOUR), []);
            story.runs(Job::Succeeds);
        }
        assert_eq!(story.after(HOUR + MINUTE).len(), 1);
        assert!(story.lists(&host));
    }
}

#[test]
fn past_a_thousand_that_have_given_way_the_oldest_that_needs_nobody_goes() {
    let mut story = Story::new(90 * DAY);
    let (failed, finished) = (story.runs(Job::Fails), story.runs(Job::Succeeds));
    for _ in 0..MAX_DISPLACED {
        story.runs(Job::Succeeds);
    }
    assert!(story.lists(&failed) && !story.lists(&finished));
    assert_eq!(story.fleet.hosts.len(), MAX_DISPLACED + 1);
}

#[test]
fn owners_are_paged_once_when_a_long_lived_link_is_used_in_its_last_week() {
    let mut story = Story::new(90 * DAY);
    story.after(82 * DAY);
    story.runs(Job::Succeeds);
    assert_eq!(story.after(2 * DAY), []);
    story.runs(Job::Succeeds);
    assert_eq!(story.after(DAY), [News::LinkExpiring { invite: story.invite.id().clone(), expires: 90 * DAY }]);
    story.runs(Job::Succeeds);
    assert_eq!(story.after(DAY), []);

    let mut story = Story::new(DAY);
    story.runs(Job::Succeeds);
    assert_eq!(story.after(DAY), []);
}

#[test]
fn a_fleet_stops_at_a_hundred_thousand_hosts_and_does_not_blame_the_invite() {
    assert_eq!(has_place(5, u32::MAX, 99_999), Ok(()));
    assert!(has_place(5, u32::MAX, 100_000).unwrap_err().message.starts_with("a fleet has at most 100000 hosts"));
}
