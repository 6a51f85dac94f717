//! Sandboxes coming and going under the relay's default settings, on a clock that the story moves.

use super::*;
use crate::fleet::tests::Bench;
use crate::fleet::{Effect, Input, RelayId};
use crate::pager::Outcome;
use beckon_protocol::api::NewPaging;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::page::{News, Paging, QuietHours, Subscription};
use beckon_protocol::roster::{Role, Roster};
use beckon_protocol::update::{Alert, Envelope, Reason};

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
    bench: Bench,
    invite: Keyring,
    phone: MemberId,
}

impl Story {
    /// At midnight, with an owner's phone and a link for one host at a time.
    fn new(expires: Millis) -> Self {
        let [recovery, phone] = [(); 2].map(|()| Keyring::new(&Seed::random()));
        let mut roster = Roster::found(&recovery, 0);
        let owner = roster
            .invite(
                &recovery,
                Grant::Device {
                    role: Role::Owner,
                    steer: false,
                },
                "",
                0,
                DAY,
            )
            .unwrap();
        roster
            .join_with(&Keyring::new(&owner.seed), phone.keys(), "phone", 0)
            .unwrap();
        let link = roster
            .invite(&recovery, Grant::Hosts { cap: 1 }, "CI", 0, expires)
            .unwrap();
        let mut bench = Bench::new(roster);
        let subscription = Subscription {
            endpoint: "e".into(),
            p256dh: "p".into(),
            auth: "a".into(),
            app_url: None,
        };
        bench.gets(Input::Subscribe {
            device: phone.id().clone(),
            subscription: Some(subscription),
        });
        Self {
            bench,
            invite: Keyring::new(&link.seed),
            phone: phone.id().clone(),
        }
    }

    /// A sandbox joins, reports how far its job got, and vanishes.
    fn runs(&mut self, job: Job) -> MemberId {
        let host = Keyring::new(&Seed::random());
        let pass = self.bench.fleet.roster.pass(&self.invite, host.keys());
        self.bench.pass(1);
        self.bench.gets(Input::Pass {
            host: host.id().clone(),
            pass,
        });
        let connection = self.bench.connects(host.id());
        let (state, reason) = match job {
            Job::Succeeds | Job::Fails => (State::Done, Some(Reason::Done)),
            Job::Idles => (State::Idle, Some(Reason::Idle)),
            Job::Dies => (State::Working, None),
        };
        let (since, quiet, busy) = (self.bench.context.now, job != Job::Fails, job == Job::Dies);
        let alerts = Vec::from_iter(reason.map(|reason| Alert {
            is_note: false,
            id: "end".parse().unwrap(),
            reason,
            since,
            quiet,
            limit: None,
            begun_by: None,
            in_background: false,
        }));
        let (run, project) = ("job".parse().unwrap(), "shop".parse().unwrap());
        let envelope = Envelope {
            run,
            parent: None,
            project,
            state,
            since,
            busy,
            attended: false,
            alerts,
            at_desk: None,
        };
        self.bench.reports(&host, envelope).unwrap();
        self.bench.gets(Input::Disconnect {
            member: host.id().clone(),
            connection,
        });
        host.id().clone()
    }

    /// What is pushed in that time.
    fn after(&mut self, time: Millis) -> Vec<News> {
        let bench = &mut self.bench;
        let end = bench.context.now + time;
        let mut pushed = Vec::new();
        loop {
            for effect in bench.gets(Input::Tick) {
                let Effect::Claim(claim) = effect else {
                    continue;
                };
                for effect in bench.gets(Input::Claimed {
                    device: claim.device.clone(),
                    stored: Some(Vec::new()),
                }) {
                    let Effect::Push { to, push } = effect else {
                        continue;
                    };
                    bench.gets(Input::Sent {
                        device: claim.device.clone(),
                        to,
                        outcome: Outcome::Accepted,
                    });
                    pushed.push(push.news);
                }
            }
            let now = bench.context.now;
            if now == end {
                return pushed;
            }
            bench.pass(bench.fleet.next_wake().unwrap_or(end).clamp(now, end) - now);
        }
    }

    fn opens_the_app(&mut self, looking: bool) {
        self.bench.gets(Input::Heard {
            change: Change::Devices([(self.phone.clone(), looking)].into()),
            from: RelayId(1),
        });
    }

    fn lists(&self, host: &MemberId) -> bool {
        self.bench
            .fleet
            .host_views()
            .iter()
            .any(|view| view.id == *host)
    }

    /// Whether its run is still there once retention has had its turn.
    fn keeps(&mut self, host: &MemberId) -> bool {
        self.bench.gets(Input::ForgetRunsDoneBefore(
            self.bench.context.steady.saturating_sub(7 * DAY),
        ));
        self.bench.has_run(host, "job")
    }

    fn locks(&mut self, host: &MemberId, counter: u64, locked: bool) {
        self.bench.locks(host, "job", counter, locked);
    }
}

#[test]
fn a_sandbox_that_ends_well_or_idle_pages_nobody_and_leaves_after_ten_minutes() {
    let mut story = Story::new(90 * DAY);
    let hosts = [story.runs(Job::Succeeds), story.runs(Job::Idles)];
    assert_eq!(story.after(9 * MINUTE), []);
    assert!(hosts.iter().all(|host| story.lists(host)));
    assert_eq!(story.after(2 * MINUTE), []);
    assert!(story.bench.fleet.host_views().is_empty());
}

#[test]
fn its_finished_run_is_kept_for_a_week_and_a_locked_one_until_it_is_unlocked() {
    let mut story = Story::new(900 * DAY);
    let finished = story.runs(Job::Succeeds);
    let locked = [story.runs(Job::Succeeds), story.runs(Job::Idles)];
    locked.iter().for_each(|host| story.locks(host, 1, true));
    story.after(7 * DAY - HOUR);
    assert!(story.keeps(&finished) && !story.lists(&finished));
    story.after(2 * HOUR);
    assert!(!story.keeps(&finished));
    assert_eq!(story.after(400 * DAY), []);
    for host in &locked {
        assert!(story.keeps(host) && !story.lists(host));
        story.locks(host, 2, false);
        assert!(!story.keeps(host));
    }
    assert_eq!(story.bench.fleet.hosts.count(), 0);
}

#[test]
fn a_wall_clock_that_jumps_takes_no_sandbox_off_the_list_early_or_late() {
    let mut story = Story::new(9000 * DAY);
    let (idle, died) = (story.runs(Job::Idles), story.runs(Job::Dies));
    story.bench.context.now += 1000 * DAY;
    story.after(9 * MINUTE);
    assert!(story.lists(&died) && story.lists(&idle));
    story.bench.context.now -= 1000 * DAY;
    story.after(2 * MINUTE);
    assert!(story.lists(&died) && !story.lists(&idle));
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
        let quiet_hours = Some(QuietHours {
            from: 0,
            until: 7 * 60,
            time_zone: "UTC".to_owned(),
        });
        let paging = Paging {
            quiet_hours,
            also: vec![Reason::Idle],
            ..Paging::default()
        };
        story.bench.gets(Input::Paging {
            device: story.phone.clone(),
            new: NewPaging {
                paging,
                replaces: None,
            },
        });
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
fn past_the_limit_on_those_that_have_given_way_the_oldest_goes_that_needs_nobody_and_has_no_lock() {
    let mut story = Story::new(90 * DAY);
    let [locked, failed, oldest, newer, _] = [
        Job::Succeeds,
        Job::Fails,
        Job::Succeeds,
        Job::Succeeds,
        Job::Succeeds,
    ]
    .map(|job| story.runs(job));
    story.locks(&locked, 1, true);
    story.bench.fleet.limit_displaced(4);
    assert!(story.keeps(&oldest));
    story.bench.fleet.limit_displaced(3);
    assert_eq!(
        [locked, failed, oldest, newer].map(|host| story.keeps(&host)),
        [true, true, false, true]
    );
}

#[test]
fn owners_are_paged_once_when_a_long_lived_link_is_used_in_its_last_week() {
    let mut story = Story::new(90 * DAY);
    story.after(82 * DAY);
    story.runs(Job::Succeeds);
    assert_eq!(story.after(2 * DAY), []);
    story.runs(Job::Succeeds);
    assert_eq!(
        story.after(DAY),
        [News::LinkExpiring {
            invite: story.invite.id().clone(),
            expires: 90 * DAY
        }]
    );
    story.runs(Job::Succeeds);
    assert_eq!(story.after(DAY), []);

    let mut story = Story::new(DAY);
    story.runs(Job::Succeeds);
    assert_eq!(story.after(DAY), []);
}

#[test]
fn a_fleet_stops_at_a_hundred_thousand_hosts_and_does_not_blame_the_invite() {
    assert_eq!(has_place(5, u32::MAX, 99_999), Ok(()));
    assert!(
        has_place(5, u32::MAX, 100_000)
            .unwrap_err()
            .message
            .starts_with("a fleet has at most 100000 hosts")
    );
}
