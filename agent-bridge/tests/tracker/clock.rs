//! The wall clock is set back.

use super::*;

const HOUR: Millis = 60 * MINUTE;

impl Scene {
    /// The status file is read twice, a second apart.
    fn status_stands(&mut self, status: Status, stamp: Millis) {
        for _ in 0..2 {
            self.event_at(Event::Terminal { status }, stamp);
            self.pass(SECOND);
        }
    }
}

#[test]
fn a_report_that_took_a_moment_to_arrive_is_not_late() {
    let mut scene = Scene::working();
    scene.prompts(bash("make"));
    scene.now -= HOUR;
    let stop = scene.read(&payload("Stop", json!({}))).unwrap();
    scene.now += 3;
    scene.deliver(stop);
    assert_eq!(scene.state(), State::Idle);
}

#[test]
fn a_dialog_that_was_never_seen_clears_whether_it_closed_before_the_jump_or_after() {
    for closed in [START + SECOND, START + SECOND - HOUR] {
        let mut scene = Scene::working();
        scene.prompts(bash("make"));
        scene.now = START + 2 * SECOND - HOUR;
        scene.status_stands(Status::Idle, closed);
        assert_eq!(scene.state(), State::Idle);
    }
}

#[test]
fn a_dialog_clears_when_the_clock_went_back_and_caught_up_with_no_daemon_running() {
    let mut scene = Scene::working();
    scene.event_at(
        Event::Terminal {
            status: Status::Busy,
        },
        START - MINUTE,
    );
    scene.prompts(bash("make"));
    scene.now += MINUTE;
    scene.restart();
    scene.status_stands(Status::Idle, START - SECOND);
    assert_eq!(scene.state(), State::Idle);
}

#[test]
fn what_was_written_before_the_jump_settles_nothing_that_was_asked_after() {
    let mut scene = Scene::working();
    let before = scene.now;
    scene.event_at(
        Event::Terminal {
            status: Status::Busy,
        },
        before,
    );
    scene.now -= HOUR;
    let requests = [
        scene.prompts(bash("make")),
        scene.prompts(of_subagent(bash("make"))),
    ];
    for restarts in [false, true] {
        scene.event_at(Event::Interrupted, before);
        scene.typing(before);
        scene.status_stands(Status::Busy, before);
        assert_eq!(scene.titles().len(), 2);
        if !restarts {
            assert_eq!(
                requests.each_ref().map(|request| scene.told(request)),
                [None, None]
            );
            scene.restart();
        }
    }
}

#[test]
fn a_transcripts_last_line_before_the_jump_still_counts() {
    let mut scene = Scene::working();
    scene.prompts(bash("make"));
    let written = scene.now + 100;
    scene.now = written + 100 - HOUR;
    scene.event_at(Event::Interrupted, written);
    assert_eq!(scene.state(), State::Idle);
}

#[test]
fn a_dialog_that_no_hook_reports_is_shown_as_soon_as_ever() {
    let mut scene = Scene::working();
    let request = scene.prompts(bash("make"));
    scene.answer(&request, ALLOW);
    scene.now -= HOUR;
    let opened = scene.now;
    (0..6).for_each(|_| scene.status_stands(Status::Waiting, opened));
    assert_eq!(scene.pages().len(), 1);
}

#[test]
fn a_hidden_dialog_does_not_wait_longer_for_a_lost_relay() {
    let mut scene = Scene::working();
    let hidden = scene.prompts(of_subagent(bash("make")));
    scene.reach = Reach::Lost(scene.now);
    scene.now -= HOUR;
    scene.pass(10 * SECOND);
    assert_eq!(scene.told(&hidden), Some(None));
}

#[test]
fn background_work_is_checked_on_time_keeps_its_alert_and_can_end() {
    let (mut scene, rest) = Scene::until("background-shell", "Stop");
    scene.now -= HOUR;
    assert!((40..=45).contains(&scene.stays_quiet(MINUTE)[0]));
    scene.stays_quiet(30 * MINUTE);
    let alerts = scene.alerts();
    scene.now -= HOUR;
    scene.pass(0);
    assert_eq!((alerts.len(), scene.alerts()), (1, alerts));
    scene.play(&rest);
    assert_eq!(scene.run().live().background_count, 0);
}
