//! Who settles a request, and what its hook is told.

use super::*;
use beckon_protocol::page::MAX_GIST_BYTES;
use beckon_protocol::request::{ANSWERABLE_FOR, MAX_ASK_BYTES};
use beckon_protocol::wire::MAX_ALERTS_PER_RUN;

fn deny(end_turn: bool) -> Choice {
    Choice::Deny {
        reason: "not now".into(),
        end_turn,
    }
}

fn is_refused(verdict: Verdict, word: &str) -> bool {
    matches!(verdict, Verdict::Refused { reason } if reason.contains(word))
}

#[test]
fn the_first_answer_wins_and_a_late_one_is_told_what_happened() {
    let mut scene = Scene::working();
    let request = scene.prompts(bash("make"));
    assert_eq!(scene.answer(&request, ALLOW), Verdict::Done);
    assert_eq!(
        scene.answer(&request, deny(false)),
        Verdict::Late {
            outcome: scene.last_outcome()
        }
    );
    assert_eq!(
        (scene.told(&request), scene.state()),
        (Some(Some(ALLOW)), State::Working)
    );
    let records = scene
        .effects
        .iter()
        .filter(|effect| matches!(effect, Effect::Record { audit, .. } if audit.answer.is_some()));
    assert_eq!(records.count(), 1);
}

#[test]
fn an_answer_is_bound_to_the_input_that_was_shown_and_to_what_it_offered() {
    let mut scene = Scene::working();
    let (harmless, other) = (scene.prompts(bash("ls")), scene.prompts(bash("make clean")));
    assert!(is_refused(
        scene.answer_having_seen(&other, &harmless.ask, ALLOW),
        "not what the agent asked"
    ));
    for choice in [
        Choice::Allow { rule: Some(0) },
        Choice::Approve { mode: None },
        Choice::Reply { answers: vec![] },
    ] {
        assert!(is_refused(scene.answer(&other, choice), "does not fit"));
    }
    assert_eq!(scene.answer(&harmless, ALLOW), Verdict::Done);
    assert_eq!(
        (scene.titles(), scene.told(&other)),
        (vec!["Bash: make clean".to_owned()], None)
    );
}

#[test]
fn a_masked_input_is_denied_unseen_but_allowed_only_once_revealed() {
    let mut scene = Scene::working();
    let [first, second] = ["a", "b"]
        .map(|to| scene.prompts(bash(&format!("deploy {to} --token correct4horse9battery"))));
    assert!(first.masked && !format!("{:?}", scene.card()).contains("correct4horse"));
    assert!(is_refused(scene.answer(&first, ALLOW), "Reveal"));
    let Verdict::Text { text } = scene.run().reveal(&first.id) else {
        panic!()
    };
    assert!(text.contains("correct4horse9battery"));
    assert_eq!(
        scene.answer_having_seen(&first, &text, ALLOW),
        Verdict::Done
    );
    assert_eq!(scene.answer(&second, deny(true)), Verdict::Done);
    assert_eq!(scene.state(), State::Idle);
    assert!(!format!("{:?}", scene.effects).contains("correct4horse"));
}

#[test]
fn a_title_hides_what_only_the_whole_command_shows_to_be_secret() {
    let mut scene = Scene::working();
    let request = scene.prompts(bash("{ echo A=tulipfield; echo B=c; } > .env"));
    assert!(request.masked && !format!("{:?}", scene.card()).contains("tulipfield"));
}

#[test]
fn input_past_the_limit_is_left_to_the_terminal_alone_or_in_sum() {
    let write = |path: usize, len| json!({"tool_name": "Write", "tool_input": {"file_path": path.to_string(), "content": "a ".repeat(len / 2)}});
    let mut scene = Scene::working();
    let huge = scene.prompts(write(0, MAX_ASK_BYTES));
    assert!(huge.ask.contains("too large") && is_refused(scene.answer(&huge, ALLOW), "terminal"));
    let answerable = [1, 2, 3].map(|path| {
        scene
            .prompts(write(path, MAX_ASK_BYTES - 1000))
            .terminal_only
            .is_none()
    });
    assert_eq!(answerable, [true, true, false]);
}

#[test]
fn notices_on_top_of_the_most_requests_make_no_more_alerts_than_the_relay_takes() {
    let mut scene = Scene::working();
    (0..MAX_ALERTS_PER_RUN).for_each(|job| {
        scene.hook(
            "PermissionRequest",
            of_subagent(bash(&format!("job {job}"))),
        )
    });
    scene.hook("StopFailure", json!({"error": "overloaded"}));
    scene.hook(
        "Notification",
        json!({"notification_type": "permission_prompt", "message": "Allow this host?"}),
    );
    assert_eq!(
        (scene.titles().len(), scene.pages().len()),
        (MAX_ALERTS_PER_RUN + 1, MAX_ALERTS_PER_RUN)
    );
}

#[test]
fn a_gist_fits_a_push_whatever_the_script() {
    let mut scene = Scene::new();
    scene.hook("UserPromptSubmit", json!({"prompt": "𝕏".repeat(500)}));
    scene.prompts(bash(&"\u{1}𝕏".repeat(500)));
    assert!(
        serde_json::to_string(&scene.run().gist(&scene.pages()[0]))
            .unwrap()
            .len()
            <= MAX_GIST_BYTES
    );
}

#[test]
fn the_keyboard_settles_a_request_and_lets_its_hook_go() {
    for (status, allowed, state) in [
        (Status::Busy, None, State::Working),
        (Status::Idle, Some(false), State::Idle),
    ] {
        let mut scene = Scene::working();
        let request = scene.prompts(bash("make"));
        scene.terminal(Status::Waiting);
        scene.terminal(status);
        assert_eq!((scene.state(), scene.told(&request)), (state, Some(None)));
        assert_eq!(
            scene.answer(&request, ALLOW),
            Verdict::Late {
                outcome: Outcome::Terminal { allowed }
            }
        );
    }
}

#[test]
fn a_status_from_before_the_dialog_or_between_two_dialogs_settles_nothing() {
    let mut scene = Scene::working();
    scene.prompts(bash("make"));
    scene.pass(MINUTE);
    scene.event_at(
        Event::Terminal {
            status: Status::Busy,
        },
        START,
    );
    scene.event_at(
        Event::Terminal {
            status: Status::Busy,
        },
        scene.now - 10,
    );
    assert_eq!(scene.state(), State::Blocked);
}

#[test]
fn with_no_status_file_the_transcript_shows_a_refusal() {
    let (mut scene, _) = Scene::until("bash-keyboard-no", "PermissionRequest");
    let evidence = agents::claude::AGENT.evidence.unwrap();
    for line in recording("bash-keyboard-no.transcript") {
        let events = (evidence.transcript)(&line.to_string())
            .into_iter()
            .flat_map(|(_, events)| events);
        events.for_each(|event| scene.event_at(event, scene.now));
    }
    assert_eq!(
        (scene.state(), scene.last_outcome()),
        (
            State::Idle,
            Outcome::Terminal {
                allowed: Some(false)
            }
        )
    );
}

#[test]
fn time_and_a_hooks_end_take_the_buttons_away_and_never_the_card() {
    let mut scene = Scene::working();
    let (first, second) = (scene.prompts(bash("one")), scene.prompts(bash("two")));
    scene.tell(Input::Closed(scene.hooks[&first.id]));
    assert!(is_refused(scene.answer(&first, ALLOW), "hook has ended"));
    scene.pass(ANSWERABLE_FOR - MINUTE);
    assert_eq!(scene.told(&second), None);
    scene.pass(MINUTE);
    assert!(is_refused(scene.answer(&second, ALLOW), "time is up"));
    assert_eq!((scene.told(&second), scene.titles().len()), (Some(None), 2));
}

#[test]
fn a_dialog_that_no_hook_reported_is_shown_with_no_buttons_until_it_closes() {
    let mut scene = Scene::working();
    scene.hook(
        "Notification",
        json!({"notification_type": "permission_prompt", "message": "Allow this host?"}),
    );
    assert_eq!(
        (scene.ask(), scene.pages().len()),
        (
            Ask::Notice {
                text: "Allow this host?".into()
            },
            1
        )
    );
    scene.terminal(Status::Busy);
    assert_eq!(scene.state(), State::Working);
}

#[test]
fn a_subagents_request_is_announced_outlives_the_turn_and_goes_to_the_terminal_on_typing() {
    let mut scene = Scene::working();
    let request = scene.prompts(of_subagent(bash("make")));
    assert!(request.hides_dialog && request.subagent.as_deref() == Some("reviewer"));
    assert!(
        matches!(&scene.effects[..], [Effect::Announce { text, .. }] if text.contains("reviewer asks: Bash: make"))
    );
    scene.hook("Stop", json!({}));
    scene.terminal(Status::Idle);
    scene.typing(request.since - 1);
    assert_eq!(
        (scene.state(), scene.told(&request)),
        (State::Blocked, None)
    );

    scene.typing(scene.now);
    scene.event_at(
        Event::Terminal {
            status: Status::Idle,
        },
        scene.now - SECOND,
    );
    assert_eq!(
        (scene.state(), scene.told(&request)),
        (State::Blocked, Some(None))
    );
    scene.terminal(Status::Waiting);
    scene.terminal(Status::Idle);
    assert_eq!(scene.state(), State::Idle);
}

#[test]
fn a_window_that_is_left_and_visited_keeps_a_hidden_dialog_answerable() {
    let mut scene = Scene::working();
    let request = scene.prompts(of_subagent(bash("make")));
    for pause in [MINUTE, 3 * SECOND, 300, 3 * SECOND, SECOND, 2 * SECOND] {
        scene.pass(pause);
        scene.change(Change::InputSeen(scene.now));
    }
    // The daemon has set the stamp back, and finds it so at every look.
    scene.typing(scene.now - 8 * SECOND);
    assert_eq!(scene.answer(&request, ALLOW), Verdict::Done);
}

#[test]
fn a_subagents_dialog_that_does_show_stays_answerable_on_both_sides() {
    let mut scene = Scene::working();
    let request = scene.prompts(of_subagent(bash("make")));
    scene.terminal(Status::Waiting);
    scene.typing(scene.now);
    assert_eq!(
        (scene.told(&request), scene.card().requests[0].hides_dialog),
        (None, false)
    );
    scene.terminal(Status::Busy);
    assert_eq!(
        (scene.state(), scene.told(&request)),
        (State::Working, Some(None))
    );
}

#[test]
fn the_main_agents_dialog_is_not_a_subagents_even_where_it_is_seen_before_its_hook() {
    let mut scene = Scene::working();
    let hidden = scene.prompts(of_subagent(bash("make")));
    scene.terminal(Status::Waiting);
    scene.prompts(bash("deploy"));
    scene.terminal(Status::Busy);
    assert_eq!(scene.titles(), ["Bash: make"]);
    assert_eq!(scene.answer(&hidden, ALLOW), Verdict::Done);
}

#[test]
fn a_hidden_dialog_waits_only_while_some_device_could_answer() {
    let mut scene = Scene::working();
    let (main, hidden) = (
        scene.prompts(bash("one")),
        scene.prompts(of_subagent(bash("two"))),
    );
    scene.reach = Reach::Lost(scene.now);
    scene.pass(5 * SECOND);
    assert_eq!(scene.told(&hidden), None);
    scene.pass(5 * SECOND);
    assert_eq!((scene.told(&hidden), scene.told(&main)), (Some(None), None));

    scene.reach = Reach::Nobody;
    let unreachable = scene.prompts(of_subagent(bash("three")));
    assert_eq!(
        (scene.told(&unreachable), unreachable.hides_dialog),
        (Some(None), false)
    );
}

#[test]
fn a_headless_run_waits_only_as_long_as_its_wrapper_says() {
    let mut scene = Scene::new();
    scene.variables[1].1 = "0";
    scene.play(&recording("print")[..4]);
    assert_eq!(scene.state(), State::Working);

    scene.variables.push(("BECKON_ANSWER_WAIT", "60"));
    let request = scene.prompts(bash("make"));
    scene.pass(MINUTE);
    assert_eq!(
        (scene.told(&request), scene.last_outcome()),
        (Some(None), Outcome::Withdrawn)
    );
}

#[test]
fn a_subagents_request_does_not_take_the_place_of_an_unreported_dialog() {
    let mut scene = Scene::working();
    scene.hook(
        "Notification",
        json!({"notification_type": "permission_prompt", "message": "Allow the network?"}),
    );
    scene.prompts(of_subagent(bash("make")));
    assert_eq!(scene.titles(), ["Allow the network?", "Bash: make"]);
}
