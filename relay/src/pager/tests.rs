//! The paging rules as stories, with a push service that answers at once.

mod limits;

use super::*;
use beckon_protocol::page::{Fate, Hold, Paging, QuietHours};
use beckon_protocol::update::Reason;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
const HOUR: Millis = 60 * MINUTE;

pub fn id<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

struct Story {
    pager: Pager,
    now: Millis,
    outcome: Outcome,
    pushes: Vec<Bundle>,
    stored: BTreeMap<PageId, Page>,
}

impl Story {
    /// One subscribed phone, a grace of five seconds, at noon in Oslo on the day before summer time.
    fn new() -> Self {
        let now = id::<jiff::Timestamp>("2027-03-27T12:00+01:00").as_millisecond() as Millis;
        let pager = Pager::new(Timing::new(5 * SECOND, 2 * MINUTE), now);
        let mut story = Self {
            pager,
            now,
            outcome: Outcome::Accepted,
            pushes: Vec::new(),
            stored: BTreeMap::new(),
        };
        story.join("phone", false);
        story
    }

    fn tell(&mut self, event: Event) {
        for effect in self.pager.handle(event, self.now) {
            match effect {
                Effect::Changed(page) => _ = self.stored.insert(page.view.id.clone(), page),
                Effect::Forget { id, .. } => _ = self.stored.remove(&id),
                Effect::Claim { device, .. } => self.tell(Event::Claimed { device, won: true }),
                Effect::Send(bundle) => {
                    self.pushes.push(bundle.clone());
                    if self.outcome == Outcome::Gone {
                        self.subscribe(false);
                    }
                    self.tell(Event::Sent {
                        device: bundle.device,
                        outcome: self.outcome.clone(),
                    });
                }
            }
        }
    }

    fn join(&mut self, device: &str, is_news: bool) {
        self.tell(Event::Joined {
            device: id(device),
            at: self.now,
            is_news,
        });
        self.tell(Event::Subscribed {
            device: id(device),
            subscribed: true,
        });
    }

    fn subscribe(&mut self, subscribed: bool) {
        self.tell(Event::Subscribed {
            device: id("phone"),
            subscribed,
        });
    }

    fn wish(&mut self, paging: Paging) {
        self.tell(Event::Wishes {
            device: id("phone"),
            wishes: Wishes::new(paging).unwrap(),
        });
    }

    /// Each run is on a host of the same name.
    fn report(&mut self, run: &str, reason: Option<Reason>, attended: bool) {
        let quiet = matches!(reason, Some(Reason::Idle | Reason::Done));
        let alert = |reason| Alert {
            is_note: false,
            id: id(&format!("{reason:?}")),
            reason,
            since: 0,
            quiet,
            limit: None,
            begun_by: None,
            in_background: false,
        };
        let alerts = Alerts {
            project: id("shop"),
            attended,
            open: reason.map(alert).into_iter().collect(),
        };
        self.tell(Event::Alerts {
            host: id(run),
            run: id(run),
            alerts,
            is_news: true,
        });
    }

    fn block(&mut self, run: &str) {
        self.report(run, Some(Reason::Blocked), false);
    }

    fn fail(&mut self, run: &str, since: Millis, is_news: bool) {
        let alert = Alert {
            is_note: false,
            id: id("failed"),
            reason: Reason::Done,
            since,
            quiet: false,
            limit: None,
            begun_by: None,
            in_background: false,
        };
        let alerts = Alerts {
            project: id("shop"),
            attended: false,
            open: vec![alert],
        };
        self.tell(Event::Alerts {
            host: id(run),
            run: id(run),
            alerts,
            is_news,
        });
    }

    fn settle(&mut self, run: &str) {
        self.report(run, None, false);
    }

    fn lose(&mut self, host: &str, connected_at: Millis) {
        self.tell(Event::Host {
            host: id(host),
            silence: Some(Silence {
                connected_at,
                since: self.now,
                work: Vec::new(),
            }),
        });
    }

    /// Starts a new pager, plays `state` to it, and then what was stored.
    fn restart(&mut self, state: impl FnOnce(&mut Self)) {
        let stored = self.stored.clone();
        self.pager = Pager::new(self.pager.scene.timing, self.now);
        self.join("phone", false);
        state(self);
        stored
            .into_values()
            .for_each(|page| self.tell(Event::Learned(page)));
    }

    /// What is pushed in that time, as a line each.
    fn after(&mut self, time: Millis) -> Vec<String> {
        let (end, before) = (self.now + time, self.pushes.len());
        while let Some(wake) = self.pager.next_wake().filter(|wake| *wake <= end) {
            self.now = self.now.max(wake);
            self.tell(Event::Tick);
        }
        self.now = end;
        let name = |cause: &Cause| match cause {
            Cause::Alert { run, .. } => run.to_string(),
            Cause::Silent { host } => format!("silent {host}"),
            Cause::NewDevice { device } => format!("new {device}"),
            Cause::LinkExpiring { invite, .. } => format!("link {invite}"),
            Cause::Test => "test".to_owned(),
        };
        let names = |push: &Bundle| push.causes.iter().map(name).collect::<Vec<_>>().join(", ");
        self.pushes[before..]
            .iter()
            .map(|push| names(push) + if push.reminder { " again" } else { "" })
            .collect()
    }

    /// Of the newest page.
    fn fate(&self) -> Fate {
        self.pager
            .pages()
            .max_by_key(|page| page.created)
            .unwrap()
            .fate
            .clone()
    }

    fn hold(&self) -> Hold {
        let Fate::Held { why, .. } = self.fate() else {
            panic!("not held: {:?}", self.fate())
        };
        why
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_block_is_paged_once_however_often_it_is_resent() {
    let mut story = Story::new();
    story.block("api");
    assert_eq!(story.after(5 * SECOND), ["api"]);
    story.block("api");
    story.restart(|story| story.block("api"));
    assert_eq!(story.after(24 * HOUR), NOTHING);
    assert_eq!(story.fate(), Fate::Accepted);
}

#[test]
fn a_block_answered_within_the_grace_is_never_paged() {
    let mut story = Story::new();
    story.block("api");
    assert_eq!(story.after(4 * SECOND), NOTHING);
    assert_eq!(story.hold(), Hold::Grace);
    story.settle("api");
    assert_eq!(story.after(HOUR), NOTHING);
    assert_eq!(story.fate(), Fate::Dropped);
}

#[test]
fn a_burst_across_hosts_is_one_page_without_those_answered_meanwhile() {
    let mut story = Story::new();
    for run in ["api", "web", "docs", "ci"] {
        story.block(run);
        assert_eq!(story.after(SECOND), NOTHING);
    }
    story.settle("docs");
    assert_eq!(story.after(4 * SECOND), ["api, web, ci"]);
}

#[test]
fn someone_at_the_desk_delays_a_page_by_a_minute() {
    let mut story = Story::new();
    story.report("api", Some(Reason::Blocked), true);
    assert_eq!(story.after(MINUTE), NOTHING);
    assert_eq!(story.hold(), Hold::AtDesk);
    assert_eq!(story.after(5 * SECOND), ["api"]);
}

#[test]
fn looking_at_the_app_delays_a_page_until_looking_ends_and_never_for_long() {
    let mut story = Story::new();
    story.tell(Event::Looking(true));
    story.block("api");
    assert_eq!(story.after(30 * SECOND), NOTHING);
    assert_eq!(story.hold(), Hold::Looking);
    assert_eq!(story.after(5 * SECOND), ["api"]);
    story.block("web");
    assert_eq!(story.after(10 * SECOND), NOTHING);
    story.tell(Event::Looking(false));
    assert_eq!(story.after(0), ["web"]);
}

#[test]
fn idle_and_done_page_only_those_who_asked() {
    let mut story = Story::new();
    story.report("before", Some(Reason::Idle), false);
    story.wish(Paging {
        also: vec![Reason::Idle],
        watched_runs: vec![id("deploy")],
        ..Paging::default()
    });
    story.report("api", Some(Reason::Done), false);
    assert_eq!(story.after(HOUR), NOTHING);
    story.report("web", Some(Reason::Idle), false);
    assert_eq!(story.after(HOUR), ["web"]);
    story.report("deploy", Some(Reason::Done), false);
    assert_eq!(story.after(HOUR), ["deploy"]);
}

#[test]
fn reminders_come_while_a_block_lasts_and_each_is_a_new_push() {
    let mut story = Story::new();
    story.wish(Paging {
        remind_minutes: Some(10),
        ..Paging::default()
    });
    story.block("api");
    assert_eq!(story.after(25 * MINUTE), ["api", "api again", "api again"]);
    assert_eq!(
        story
            .pushes
            .iter()
            .map(|push| &push.id)
            .collect::<BTreeSet<_>>()
            .len(),
        3
    );
    story.settle("api");
    assert_eq!(story.after(HOUR), NOTHING);
}

#[test]
fn a_muted_run_or_project_is_held_until_it_is_unmuted() {
    let mut story = Story::new();
    story.wish(Paging {
        muted_projects: vec![id("shop")],
        ..Paging::default()
    });
    story.block("api");
    story.block("web");
    assert_eq!(story.after(HOUR), NOTHING);
    assert_eq!(story.hold(), Hold::Muted);
    story.wish(Paging {
        muted_runs: vec![id("web")],
        ..Paging::default()
    });
    assert_eq!(story.after(HOUR), ["api"]);
}

#[test]
fn quiet_hours_end_by_the_devices_own_clock_on_the_night_that_it_changes() {
    let mut story = Story::new();
    let hours = QuietHours {
        from: 22 * 60,
        until: 7 * 60,
        time_zone: "Europe/Oslo".to_owned(),
    };
    story.wish(Paging {
        quiet_hours: Some(hours),
        ..Paging::default()
    });
    story.after(11 * HOUR);
    story.block("api");
    assert_eq!(story.hold(), Hold::QuietHours);
    story.tell(Event::Test {
        device: id("phone"),
        id: id("t"),
    });
    // From 23:00 to 07:00 is seven hours that night.
    assert_eq!(story.after(7 * HOUR - SECOND), ["test"]);
    assert_eq!(story.after(SECOND), ["api"]);
}

#[test]
fn quiet_hours_that_end_as_they_start_hold_nothing() {
    let mut story = Story::new();
    let hours = QuietHours {
        from: 10 * 60,
        until: 10 * 60,
        time_zone: "UTC".to_owned(),
    };
    story.wish(Paging {
        quiet_hours: Some(hours),
        ..Paging::default()
    });
    story.block("api");
    assert_eq!(story.after(MINUTE), ["api"]);
}

#[test]
fn wishes_that_make_no_sense_are_refused_with_the_cause() {
    let quiet = |until, zone: &str| Paging {
        quiet_hours: Some(QuietHours {
            from: 0,
            until,
            time_zone: zone.to_owned(),
        }),
        ..Paging::default()
    };
    assert!(
        Wishes::new(quiet(60, "Mars/Olympus"))
            .unwrap_err()
            .contains("time zone")
    );
    assert!(
        Wishes::new(quiet(1440, "UTC"))
            .unwrap_err()
            .contains("minute of the day")
    );
    assert!(
        Wishes::new(Paging {
            remind_minutes: Some(0),
            ..Paging::default()
        })
        .unwrap_err()
        .contains("a minute")
    );
    assert!(
        Wishes::new(Paging {
            muted_runs: vec![id("a"); 1001],
            ..Paging::default()
        })
        .unwrap_err()
        .contains("1000")
    );
}

#[test]
fn a_silent_host_pages_once_for_each_silence_and_not_for_a_blip() {
    let mut story = Story::new();
    story.lose("box", 1);
    story.after(MINUTE);
    story.tell(Event::Host {
        host: id("box"),
        silence: None,
    });
    assert_eq!(story.after(HOUR), NOTHING);
    story.lose("box", 2);
    story.lose("laptop", 2);
    assert_eq!(
        story
            .after(HOUR)
            .iter()
            .map(|push| push.matches("silent").count())
            .collect::<Vec<_>>(),
        [2]
    );
    story.restart(|story| story.lose("box", 2));
    assert_eq!(story.after(HOUR), NOTHING);
    story.lose("box", 3);
    assert_eq!(story.after(HOUR), ["silent box"]);
}

#[test]
fn after_a_long_outage_of_the_relay_hosts_get_their_time_to_return() {
    let mut story = Story::new();
    let since = story.now;
    story.now += HOUR;
    story.restart(|story| {
        story.tell(Event::Host {
            host: id("box"),
            silence: Some(Silence {
                connected_at: 1,
                since,
                work: Vec::new(),
            }),
        })
    });
    assert_eq!(story.after(MINUTE), NOTHING);
    story.tell(Event::Host {
        host: id("box"),
        silence: None,
    });
    assert_eq!(story.after(HOUR), NOTHING);
}

#[test]
fn a_new_device_is_announced_to_the_others_and_paged_for_what_is_open() {
    let mut story = Story::new();
    story.block("api");
    story.after(MINUTE);
    story.join("tablet", true);
    assert_eq!(story.after(MINUTE), ["new tablet", "api"]);
    assert_eq!(
        story.pushes[1..]
            .iter()
            .map(|push| push.device.as_str())
            .collect::<Vec<_>>(),
        ["phone", "tablet"]
    );
}

#[test]
fn a_push_service_in_trouble_is_tried_again_as_told_or_ever_more_slowly() {
    let mut story = Story::new();
    story.outcome = Outcome::Retry(Some(90 * SECOND));
    story.block("api");
    assert_eq!(story.after(5 * SECOND), ["api"]);
    assert_eq!(
        story.fate(),
        Fate::Held {
            why: Hold::Retry,
            until: Some(story.now + 90 * SECOND)
        }
    );
    story.restart(|story| story.block("api"));
    assert_eq!(story.after(89 * SECOND), NOTHING);
    story.outcome = Outcome::Retry(None);
    assert_eq!(
        story.after(16 * SECOND).len(),
        5,
        "after 0, 1, 2, 4 and 8 seconds"
    );
    assert!(
        story
            .pushes
            .iter()
            .all(|push| push.id == story.pushes[0].id)
    );
    story.settle("api");
    assert_eq!(story.after(HOUR), NOTHING);
    assert_eq!(story.fate(), Fate::Dropped);
}

#[test]
fn a_page_that_was_refused_or_had_nowhere_to_go_is_sent_on_the_next_subscription() {
    let refused = Fate::Failed {
        reason: "no".to_owned(),
    };
    let nowhere = Fate::Held {
        why: Hold::Unsubscribed,
        until: None,
    };
    for (outcome, fate) in [
        (Outcome::Refused("no".to_owned()), refused),
        (Outcome::Gone, nowhere),
    ] {
        let mut story = Story::new();
        story.outcome = outcome;
        story.block("api");
        assert_eq!(story.after(HOUR), ["api"]);
        assert_eq!(story.fate(), fate);
        story.outcome = Outcome::Accepted;
        story.subscribe(true);
        assert_eq!(story.after(HOUR), ["api"]);
    }
}

#[test]
fn a_receipt_counts_for_every_page_in_its_push_even_when_it_comes_first() {
    let mut story = Story::new();
    story.block("api");
    story.block("web");
    story.after(MINUTE);
    story.tell(Event::Received {
        device: id("phone"),
        push: story.pushes[0].id.clone(),
    });
    story.tell(Event::Test {
        device: id("phone"),
        id: id("t"),
    });
    story.tell(Event::Received {
        device: id("phone"),
        push: id("t"),
    });
    story.after(0);
    assert_eq!(
        story
            .pager
            .pages()
            .filter(|page| page.fate == Fate::Received)
            .count(),
        3
    );
}

#[test]
fn a_test_page_that_could_not_be_sent_does_not_turn_up_later() {
    let mut story = Story::new();
    story.subscribe(false);
    story.tell(Event::Test {
        device: id("phone"),
        id: id("t"),
    });
    assert_eq!(story.hold(), Hold::Unsubscribed);
    story.after(HOUR);
    story.subscribe(true);
    assert_eq!(story.after(HOUR), NOTHING);
}

#[test]
fn a_new_devices_announcement_waits_a_week_for_a_subscription() {
    for (wait, sent) in [(7 * 24 * HOUR - 1, 1), (7 * 24 * HOUR, 0)] {
        let mut story = Story::new();
        story.subscribe(false);
        story.join("tablet", true);
        story.after(wait);
        story.subscribe(true);
        assert_eq!(story.after(HOUR).len(), sent);
    }
}

#[test]
fn a_push_service_puts_a_page_off_by_an_hour_at_most_or_five_minutes_if_it_names_no_time() {
    for (asked, tries_an_hour) in [(Some(Millis::MAX), 1), (None, 12)] {
        let mut story = Story::new();
        story.outcome = Outcome::Retry(asked);
        story.block("api");
        story.after(24 * HOUR);
        assert_eq!(story.after(HOUR).len(), tries_an_hour);
    }
}

#[test]
fn a_day_of_blocks_leaves_a_short_history_and_a_removed_device_none() {
    let mut story = Story::new();
    for n in 0..1440 {
        story.block(&format!("run-{n}"));
        story.after(MINUTE);
        story.settle(&format!("run-{n}"));
    }
    assert_eq!(
        (
            story.pushes.len(),
            story.stored.len(),
            story.pager.alerts.len()
        ),
        (1440, 100, 0)
    );
    story.tell(Event::Removed {
        device: id("phone"),
    });
    assert!(story.stored.is_empty());
}

#[test]
fn a_clock_that_is_set_back_lengthens_no_wait() {
    let mut story = Story::new();
    story.wish(Paging {
        remind_minutes: Some(10),
        ..Paging::default()
    });
    story.block("early");
    story.lose("laptop", 1);
    assert_eq!(story.after(5 * SECOND), ["early"]);
    story.block("waiting");
    story.now -= HOUR;
    story.tell(Event::Tick);
    assert_eq!(story.after(5 * SECOND), ["waiting"]);
    story.block("new");
    assert_eq!(story.after(5 * SECOND), ["new"]);
    assert_eq!(story.after(2 * MINUTE), ["silent laptop"]);
    assert!(story.after(8 * MINUTE)[0].starts_with("early"));
}

#[test]
fn a_page_that_was_stored_before_the_clock_was_set_back_is_tried_again_in_time() {
    let mut story = Story::new();
    story.outcome = Outcome::Retry(Some(MINUTE));
    story.block("api");
    assert_eq!(story.after(5 * SECOND), ["api"]);
    (story.now, story.outcome) = (story.now - HOUR, Outcome::Accepted);
    story.restart(|story| story.block("api"));
    assert_eq!(story.after(MINUTE), ["api"]);
}

#[test]
fn failures_and_stalls_share_a_push_with_blocks_wait_out_holds_and_are_never_reminded_of() {
    let mut story = Story::new();
    let hours = QuietHours {
        from: 11 * 60,
        until: 13 * 60,
        time_zone: "Europe/Oslo".to_owned(),
    };
    story.wish(Paging {
        remind_minutes: Some(10),
        quiet_hours: Some(hours),
        ..Paging::default()
    });
    story.fail("deploy", story.now, true);
    story.after(MINUTE);
    story.report("tests", Some(Reason::Stalled), false);
    story.after(MINUTE);
    story.block("api");
    assert_eq!(story.after(58 * MINUTE - SECOND), NOTHING);
    assert_eq!(
        story.after(25 * MINUTE),
        ["deploy, tests, api", "api again", "api again"]
    );
}

#[test]
fn a_new_device_is_paged_for_a_fresh_failure_and_not_for_yesterdays_even_after_a_restart() {
    let mut story = Story::new();
    let yesterday = story.now;
    story.fail("old", yesterday, true);
    story.after(24 * HOUR);
    let today = story.now;
    story.fail("fresh", today, true);
    story.after(MINUTE);
    story.join("tablet", false);
    assert_eq!(story.after(MINUTE), ["fresh"]);
    story.restart(|story| {
        story.join("tablet", false);
        story.fail("old", yesterday, false);
        story.fail("fresh", today, false);
    });
    assert_eq!(story.after(HOUR), NOTHING);
}

#[test]
fn a_refused_page_is_tried_again_once_the_push_service_takes_another() {
    let mut story = Story::new();
    story.outcome = Outcome::Refused("no".to_owned());
    story.block("api");
    story.block("answered");
    story.after(HOUR);
    story.settle("answered");
    story.outcome = Outcome::Accepted;
    story.tell(Event::Test {
        device: id("phone"),
        id: id("t"),
    });
    assert_eq!(story.after(HOUR), ["test", "api"]);
}

#[test]
fn a_sandboxs_silence_is_muted_only_when_all_of_its_work_is() {
    let mut story = Story::new();
    story.wish(Paging {
        muted_projects: vec![id("shop")],
        ..Paging::default()
    });
    for (host, projects) in [("muted", ["shop", "shop"]), ("mixed", ["shop", "blog"])] {
        let work = projects
            .map(|project| (RunId::random(), id(project)))
            .to_vec();
        story.tell(Event::Host {
            host: id(host),
            silence: Some(Silence {
                connected_at: 1,
                since: story.now,
                work,
            }),
        });
    }
    assert_eq!(story.after(HOUR), ["silent mixed"]);
}

#[test]
fn an_expiring_link_pages_its_owners_once_and_nobody_after_it_is_revoked() {
    let mut story = Story::new();
    let expires = story.now + 7 * 24 * HOUR;
    let expiring = |invite| Event::LinkExpiring {
        invite: id(invite),
        expires,
        owners: vec![id("phone")],
    };
    story.join("approver", false);
    story.tell(expiring("ci"));
    story.tell(expiring("revoked"));
    story.tell(Event::LinkRevoked {
        invite: id("revoked"),
    });
    assert_eq!(story.after(HOUR), ["link ci"]);
    story.restart(|_| {});
    for n in 0..200 {
        story.block(&format!("run-{n}"));
        story.settle(&format!("run-{n}"));
    }
    story.tell(expiring("ci"));
    assert_eq!(story.after(HOUR), NOTHING);
}

#[test]
fn a_join_that_a_crash_left_unannounced_is_announced_once_within_a_week() {
    let mut story = Story::new();
    story.after(MINUTE);
    story.join("long-ago", false);
    story.tell(Event::Subscribed {
        device: id("long-ago"),
        subscribed: false,
    });
    story.after(8 * 24 * HOUR);
    story.join("tablet", false);
    story.tell(Event::Restored);
    assert_eq!(story.after(SECOND), ["new tablet"]);
    story.tell(Event::Restored);
    assert!(story.after(MINUTE).is_empty());
}
