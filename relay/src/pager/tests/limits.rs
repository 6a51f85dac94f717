//! One page for all the runs that a limit holds.

use super::*;
use beckon_protocol::update::Limit;

impl Story {
    /// A run is named `HOST-ANYTHING`. Its limit's tag is its host's and `agent`'s, and ends at `until`.
    fn meets(&mut self, run: &str, agent: &str, until: Option<Millis>) {
        self.report_limit(run, Reason::Blocked, Some((agent, until)));
    }

    fn exits(&mut self, run: &str) {
        self.report_limit(run, Reason::Done, None);
    }

    fn goes_on(&mut self, run: &str) {
        self.report_limit(run, Reason::Idle, None);
    }

    fn report_limit(&mut self, run: &str, reason: Reason, limit: Option<(&str, Option<Millis>)>) {
        let (host, _) = run.split_once('-').unwrap();
        let limit = limit.map(|(agent, until)| Limit {
            tag: id(&format!("{host}-{agent}")),
            agent: id(agent),
            until,
        });
        let alert = Alert {
            is_note: false,
            id: id(&format!("{reason:?}")),
            reason,
            since: self.now,
            quiet: limit.is_none(),
            limit,
            begun_by: None,
            in_background: false,
        };
        let alerts = Alerts {
            project: id("shop"),
            attended: false,
            open: vec![alert],
        };
        self.tell(Event::Alerts {
            host: id(host),
            run: id(run),
            alerts,
            is_news: true,
        });
    }
}

#[test]
fn a_second_run_adds_a_page_only_if_its_limit_is_another() {
    let end = Story::new().now + 5 * HOUR;
    for (first, (run, agent, until), is_same) in [
        (Some(end), ("a-2", "claude", Some(end)), true),
        (Some(end), ("a-2", "claude", Some(end + 2 * MINUTE)), true),
        (Some(end), ("b-2", "claude", Some(end - 2 * MINUTE)), true),
        (None, ("a-2", "claude", None), true),
        (Some(end), ("a-2", "claude", Some(end + 10 * MINUTE)), false),
        (Some(end), ("a-2", "codex", Some(end)), false),
        (Some(end), ("b-2", "codex", Some(end)), false),
        (Some(end), ("a-2", "claude", None), false),
        (None, ("a-2", "codex", None), false),
        (None, ("b-2", "claude", None), false),
    ] {
        for gap in [SECOND, 30 * MINUTE] {
            let mut story = Story::new();
            story.meets("a-1", "claude", first);
            story.after(gap);
            story.meets(run, agent, until);
            story.after(HOUR);
            let pages: usize = story.pushes.iter().map(|push| push.causes.len()).sum();
            let right = if is_same {
                (1, Fate::Covered)
            } else {
                (2, Fate::Accepted)
            };
            assert_eq!(
                (pages, story.fate()),
                right,
                "{first:?} then {run} {agent} {until:?} after {gap}"
            );
        }
    }
}

#[test]
fn a_limit_is_remembered_past_its_first_run_a_busy_day_and_a_restart() {
    let mut story = Story::new();
    let until = Some(story.now + 24 * HOUR);
    story.meets("a-1", "claude", until);
    assert_eq!(story.after(MINUTE), ["a-1"]);
    story.exits("a-1");
    for n in 0..300 {
        story.block(&format!("run-{n}"));
        story.settle(&format!("run-{n}"));
    }
    story.after(10 * HOUR);
    story.restart(|_| {});
    story.meets("a-2", "claude", until);
    assert_eq!(story.after(HOUR), NOTHING);
}

#[test]
fn workers_that_fail_on_an_empty_account_all_day_are_one_page_and_one_after_a_pause_is_another() {
    let mut story = Story::new();
    for n in 0..200 {
        story.report_limit(&format!("a-{n}"), Reason::Done, Some(("claude", None)));
        story.after(10 * MINUTE);
    }
    assert_eq!(story.pushes.len(), 1);
    story.after(HOUR);
    story.report_limit("a-later", Reason::Done, Some(("claude", None)));
    assert_eq!(story.after(MINUTE), ["a-later"]);
}

#[test]
fn a_muted_run_swallows_no_page_and_adds_none_when_it_is_unmuted() {
    let mut story = Story::new();
    story.wish(Paging {
        muted_runs: vec![id("a-1")],
        ..Paging::default()
    });
    story.meets("a-1", "claude", None);
    story.after(MINUTE);
    story.meets("a-2", "claude", None);
    assert_eq!(story.after(MINUTE), ["a-2"]);
    story.wish(Paging::default());
    assert_eq!(story.after(HOUR), NOTHING);
}

#[test]
fn a_page_that_never_went_out_covers_nothing() {
    let mut story = Story::new();
    let until = Some(story.now + HOUR);
    story.meets("a-1", "claude", until);
    story.exits("a-1");
    story.outcome = Outcome::Refused("no".to_owned());
    story.meets("a-2", "claude", until);
    story.after(MINUTE);
    story.outcome = Outcome::Accepted;
    story.meets("a-3", "claude", until);
    assert_eq!(story.after(MINUTE), ["a-3"]);
}

#[test]
fn a_limit_that_is_met_after_the_last_was_lifted_pages_again() {
    let mut story = Story::new();
    let end = story.now + HOUR;
    story.meets("a-1", "claude", Some(end));
    assert_eq!(story.after(HOUR + SECOND), ["a-1"]);
    story.meets("a-late", "claude", Some(end));
    assert_eq!(story.after(MINUTE), NOTHING);
    story.meets("a-2", "claude", Some(end + 5 * HOUR));
    assert_eq!(story.after(MINUTE), ["a-2"]);
}

#[test]
fn a_limit_with_no_end_is_lifted_when_a_run_goes_on_and_not_when_one_exits() {
    let mut story = Story::new();
    story.meets("a-1", "claude", None);
    assert_eq!(story.after(MINUTE), ["a-1"]);
    story.exits("a-1");
    story.meets("a-2", "claude", None);
    assert_eq!(story.after(MINUTE), NOTHING);
    story.goes_on("a-2");
    story.restart(|_| {});
    story.meets("a-3", "claude", None);
    assert_eq!(story.after(MINUTE), ["a-3"]);
}

#[test]
fn a_forgotten_run_does_not_hide_tomorrows_empty_account() {
    let mut story = Story::new();
    story.meets("a-1", "claude", None);
    assert_eq!(story.after(24 * HOUR), ["a-1"]);
    story.meets("a-2", "claude", None);
    assert_eq!(story.after(MINUTE), ["a-2"]);
}

#[test]
fn reminders_wait_until_the_limit_is_lifted_and_are_one_for_all_its_runs() {
    let mut story = Story::new();
    story.wish(Paging {
        remind_minutes: Some(10),
        ..Paging::default()
    });
    let until = Some(story.now + HOUR);
    story.meets("a-1", "claude", until);
    story.after(SECOND);
    story.meets("a-2", "claude", until);
    assert_eq!(story.after(59 * MINUTE), ["a-1"]);
    assert_eq!(story.after(MINUTE), ["a-1 again"]);
}
