//! Waits of which only a sign is known, and the ends that page.

use super::*;
use beckon_protocol::card::Exit;

impl Scene {
    /// The status file, unchanged since `at`, is read at each look for that long.
    fn shows(&mut self, status: Status, at: Millis, time: Millis) {
        for _ in 0..time / 250 {
            self.now += 250;
            self.event_at(Event::Terminal { status }, at);
            self.pass(0);
        }
    }

    fn notifies(&mut self, kind: &str, message: &str) {
        self.hook(
            "Notification",
            json!({"notification_type": kind, "message": message}),
        );
    }

    fn presses_a_key(&mut self) {
        self.change(Change::InputSeen(self.now));
    }

    fn headless() -> Self {
        let mut scene = Self::new();
        scene.variables[1].1 = "0";
        scene.hook("UserPromptSubmit", json!({"prompt": "Fix the cart"}));
        scene
    }
}

#[test]
fn a_dialog_with_no_hook_is_one_notice_that_takes_the_agents_words_when_they_come() {
    let mut scene = Scene::working();
    scene.hook("PreToolUse", bash("git push --force"));
    let opened = scene.now + 10;
    scene.shows(Status::Dialog, opened, 1250);
    assert_eq!(
        scene.titles(),
        ["A dialog is waiting at the terminal · Bash: git push --force"]
    );
    let first = scene.pages();

    scene.notifies("agent_needs_input", "Auto mode needs your choice");
    scene.shows(Status::Dialog, opened, SECOND);
    assert_eq!(
        scene.titles(),
        ["Auto mode needs your choice · Bash: git push --force"]
    );
    assert_eq!(scene.pages(), first);

    let next = scene.now + 10;
    for _ in 0..5 {
        scene.shows(Status::Waiting, next, 250);
        assert_eq!(scene.pages().len(), 1);
    }
    assert_ne!(scene.pages(), first);
    scene.terminal(Status::Busy);
    assert_eq!(scene.state(), State::Working);
}

#[test]
fn a_dialog_after_the_turn_is_a_notice_unless_a_key_opened_it() {
    for (by_a_key, state) in [(true, State::Idle), (false, State::Blocked)] {
        let mut scene = Scene::working();
        scene.presses_a_key();
        scene.hook("Stop", json!({}));
        scene.pass(60 * SECOND);
        if by_a_key {
            scene.presses_a_key();
        }
        scene.shows(Status::Dialog, scene.now, 60 * SECOND);
        assert_eq!(scene.state(), state);
    }
}

#[test]
fn a_notification_of_a_new_type_pages_until_the_agent_goes_on_and_a_harmless_one_never_does() {
    let mut scene = Scene::working();
    scene.notifies("auth_success", "Signed in");
    assert_eq!(scene.pages(), []);
    scene.notifies("never_seen_before", "Pick a region");
    scene.shows(Status::Busy, START, 2 * SECOND);
    assert_eq!(
        (scene.titles(), scene.pages().len()),
        (vec!["Pick a region".to_owned()], 1)
    );
    scene.hook("PreToolUse", bash("make"));
    assert_eq!(scene.state(), State::Working);
}

#[test]
fn an_agent_that_stays_busy_after_its_turn_is_working_and_is_never_said_to_be_idle() {
    let mut scene = Scene::working();
    scene.shows(Status::Busy, START, SECOND);
    scene.hook("Stop", json!({"last_assistant_message": "First pass"}));
    assert_eq!(scene.alerts(), []);
    scene.shows(Status::Busy, START, SECOND);
    assert_eq!(scene.state(), State::Working);
    scene.terminal(Status::Idle);
    assert_eq!(
        (scene.state(), scene.card().last_message),
        (State::Idle, Some("First pass".into()))
    );
}

#[test]
fn a_turn_that_a_plugin_stops_pages_and_one_that_a_person_or_a_device_stops_does_not() {
    for (source, by_device, pages) in [
        ("system", false, 1),
        ("system", true, 0),
        ("user", false, 0),
    ] {
        let mut scene = Scene::working();
        let request = scene.prompts(bash("make"));
        if by_device {
            scene.answer(
                &request,
                Choice::Deny {
                    reason: String::new(),
                    end_turn: true,
                },
            );
        }
        scene.hook(
            "Interrupt",
            json!({"source": source, "reason": "permission_denied"}),
        );
        assert_eq!(scene.pages().len(), pages, "{source}");
    }
}

#[test]
fn a_limit_pages_once_its_time_is_known_and_keeps_it() {
    let (mut scene, _) = Scene::until("usage-limit", "StopFailure");
    assert_eq!((scene.state(), scene.pages()), (State::Blocked, vec![]));
    let until = Some(START + 7200 * SECOND);
    scene.event_at(
        Event::Limited {
            text: "Resets at 9".into(),
            until,
            turn_ended: true,
        },
        scene.now - 5,
    );
    let limits: Vec<_> = scene
        .pages()
        .into_iter()
        .map(|alert| alert.limit.unwrap().until)
        .collect();
    assert_eq!(limits, [until]);
}

#[test]
fn a_run_with_more_requests_than_a_card_lists_stays_blocked_when_those_are_answered() {
    let mut scene = Scene::working();
    for n in 0..65 {
        scene.prompts(bash(&format!("make {n}")));
    }
    for request in &scene.card().requests[..63] {
        scene.answer(request, ALLOW);
    }
    assert!(
        scene.titles()[0].starts_with("More requests wait at the terminal"),
        "{:?}",
        scene.titles()
    );
}

#[test]
fn a_headless_run_pages_if_it_ends_without_its_approval_or_in_mid_turn() {
    let end = |story: fn(&mut Scene)| {
        let mut scene = Scene::headless();
        story(&mut scene);
        scene.hook("SessionEnd", json!({"reason": "other"}));
        scene.event_at(Event::Exited { exit: Exit::Gone }, scene.now);
        scene
            .pages()
            .first()
            .map(|alert| scene.run().gist(alert).text)
    };
    assert_eq!(end(|scene| scene.hook("Stop", json!({}))), None);
    assert_eq!(end(|_| {}).unwrap(), "exited before its turn had ended");
    let refused = end(|scene| {
        scene.hook("PermissionRequest", bash("make deploy"));
        scene.hook("Stop", json!({}));
    });
    assert_eq!(
        refused.unwrap(),
        "ended without its approval: Bash: make deploy"
    );
}

#[test]
fn a_commands_failure_pages_unless_someone_ended_it_or_saw_it_end() {
    let (failed, interrupted) = (Exit::Code { code: 1 }, Exit::Signal { signal: 2 });
    for (worker, at_desk, has_parent, exit, pages) in [
        (true, false, false, Exit::Code { code: 0 }, false),
        (true, true, true, failed, true),
        (true, false, false, Exit::Gone, true),
        (true, false, false, interrupted, false),
        (false, false, false, failed, true),
        (false, false, false, Exit::Signal { signal: 9 }, true),
        (false, false, false, Exit::Code { code: 130 }, false),
        (false, true, false, failed, false),
        (false, false, true, failed, false),
    ] {
        let wrapped: beckon_tracker::event::Wrapped = serde_json::from_value(json!({
            "id": "job", "named": true, "command": ["make"], "worker": worker, "progress": [], "cwd": "/",
            "started": 0, "process": Process { pid: 200, start: 2 }, "lineage": {"ancestors": [AGENT]},
        }))
        .unwrap();
        let mut scene = if has_parent {
            Scene::working()
        } else {
            Scene::new()
        };
        let origin = wrapped.origin();
        let report = Report {
            origin,
            at: START,
            events: vec![Event::Wrapped(wrapped.into())],
            ..Report::default()
        };
        scene.deliver(report);
        assert_eq!(scene.run().parent().is_some(), has_parent);
        if at_desk {
            scene.presses_a_key();
        }
        scene.event_at(Event::Exited { exit }, scene.now);
        let sent = (scene.pages().len(), scene.run().pages_due().len());
        assert_eq!(
            sent,
            (usize::from(pages), usize::from(pages)),
            "{worker} {at_desk} {has_parent} {exit:?}"
        );
    }
}

#[test]
fn a_pause_is_one_page_however_often_it_is_told_and_the_next_limit_is_another() {
    let mut scene = Scene::working();
    let mut limit = |after, lasts| {
        scene.pass(after);
        let until = Some(scene.now + lasts);
        scene.event_at(
            Event::Limited {
                text: "Out of quota".into(),
                until,
                turn_ended: false,
            },
            scene.now,
        );
        scene.pages().remove(0).id
    };
    let first = limit(0, 3600 * SECOND);
    assert_eq!(limit(SECOND, 3600 * SECOND), first);
    assert_ne!(limit(3600 * SECOND, 3600 * SECOND), first);
}

#[test]
fn a_prompt_that_is_refused_just_before_its_own_hook_starts_blocks_its_turn_and_no_later_one() {
    let refused = || Event::PromptRefused {
        text: "A hook refused the prompt".into(),
    };
    let mut scene = Scene::working();
    scene.hook("UserPromptSubmit", json!({"prompt": "Go"}));
    let at = scene.now - 50;
    scene.event_at(refused(), at);
    assert_eq!(scene.state(), State::Blocked);

    scene.pass(5 * SECOND);
    scene.hook("UserPromptSubmit", json!({"prompt": "Again"}));
    scene.event_at(refused(), at);
    assert_eq!(scene.state(), State::Working);
}
