//! States, from what the real program sent.

use super::*;
use beckon_protocol::card::Exit;
use beckon_protocol::request::{Edit, Input};
use beckon_protocol::update::State::{Blocked, Done, Idle, Working};

fn states(name: &str) -> Vec<State> {
    // The recording hook waited for nobody.
    let mut scene = Scene {
        reach: Reach::Nobody,
        ..Scene::new()
    };
    let mut states = Vec::new();
    for payload in recording(name) {
        scene.play(&[payload]);
        states.push(scene.state());
    }
    assert_eq!(scene.tracker.runs().iter().count(), 1, "{name}");
    states.dedup();
    states
}

#[test]
fn each_recording_goes_through_the_states_that_its_terminal_showed() {
    for name in [
        "bash-allow",
        "bash-fails",
        "edit",
        "write",
        "mcp",
        "plan",
        "questions",
        "parallel-reads",
        "webfetch-deny",
    ] {
        let seen = states(name);
        assert_eq!(
            (&seen[..3], seen.last()),
            (&[Idle, Working, Blocked][..], Some(&Idle)),
            "{name}"
        );
    }
    // The main agent's turn ends while its subagent waits.
    assert_eq!(
        states("subagent"),
        [Idle, Working, Blocked, Idle, Working, Idle]
    );
    assert!(
        !states("clear-compact-resume")
            .iter()
            .any(|state| matches!(state, Blocked | Done))
    );
}

#[test]
fn a_run_is_named_by_its_title_or_else_its_conversations_first_prompt() {
    let mut scene = Scene::working();
    scene.hook(
        "UserPromptSubmit",
        json!({"prompt": "And the tests", "permission_mode": "plan"}),
    );
    assert_eq!(
        (scene.card().name.as_str(), scene.card().mode.as_deref()),
        ("Fix the cart", Some("plan"))
    );
    scene.hook("SessionStart", json!({"source": "clear"}));
    scene.hook(
        "UserPromptSubmit",
        json!({"prompt": "Log in with\nPASSWORD=correct4horse"}),
    );
    assert_eq!(scene.card().name, "Log in with PASSWORD=[redacted]");
    scene.play(&recording("named"));
    assert_eq!(scene.card().name, "invoice fix");
}

#[test]
fn working_names_the_tool_and_the_end_of_a_turn_is_idle_and_never_pages() {
    let mut scene = Scene::working();
    scene.hook("PreToolUse", bash("cargo test"));
    let tool = scene.run().live().tool.unwrap();
    assert_eq!(
        (tool.name.as_str(), tool.detail.as_deref()),
        ("Bash", Some("cargo test"))
    );
    scene.hook("Stop", json!({"last_assistant_message": "All green."}));
    scene.pass(MINUTE);
    scene.hook(
        "Notification",
        json!({"notification_type": "idle_prompt", "message": "Claude is waiting"}),
    );
    assert_eq!(
        (scene.state(), scene.run().live().tool, scene.pages()),
        (Idle, None, vec![])
    );
    assert_eq!(scene.card().last_message.as_deref(), Some("All green."));
}

#[test]
fn an_interrupt_sends_no_event_and_shows_in_the_status_file() {
    let mut scene = Scene::working();
    scene.event_at(
        Event::Terminal {
            status: Status::Idle,
        },
        START - MINUTE,
    );
    assert_eq!(scene.state(), Working);
    scene.terminal(Status::Idle);
    assert_eq!(scene.state(), Idle);
}

#[test]
fn done_is_the_process_ending_and_takes_the_open_requests_with_it() {
    for (says_goodbye, exit) in [(true, Exit::Closed), (false, Exit::Gone)] {
        let mut scene = Scene::working();
        let request = scene.prompts(bash("make"));
        if says_goodbye {
            scene.hook("SessionEnd", json!({"reason": "other"}));
        }
        assert_eq!(scene.state(), Blocked);
        scene.event_at(Event::Exited { exit: Exit::Gone }, scene.now);
        scene.hook("PreToolUse", bash("late"));
        assert_eq!((scene.state(), scene.card().exit), (Done, Some(exit)));
        assert_eq!(
            scene.pages().len(),
            usize::from(!says_goodbye),
            "a death in mid-work pages"
        );
        assert_eq!(
            (scene.told(&request), scene.last_outcome()),
            (Some(None), Outcome::Withdrawn)
        );
    }
}

#[test]
fn a_usage_limit_pages_with_its_reset_time_until_the_next_prompt() {
    let (mut scene, _) = Scene::until("usage-limit", "StopFailure");
    scene.terminal(Status::Idle);
    scene.pass(0);
    assert!(
        scene
            .run()
            .gist(&scene.pages()[0])
            .text
            .contains("resets 7:10am")
    );
    assert!(scene.card().requests[0].terminal_only.is_some());
    scene.hook("UserPromptSubmit", json!({"prompt": "Go on"}));
    assert_eq!((scene.state(), scene.pages()), (Working, vec![]));
}

#[test]
fn a_run_that_exits_on_an_error_still_pages() {
    let (mut scene, _) = Scene::until("billing-error", "StopFailure");
    scene.event_at(Event::Exited { exit: Exit::Gone }, scene.now);
    assert_eq!(
        scene.run().gist(&scene.pages()[0]).text,
        "Credit balance is too low"
    );
}

#[test]
fn an_error_does_not_page_again_when_its_run_is_quit_or_ends_much_later() {
    for (later, exit) in [(SECOND, Exit::Closed), (3600 * SECOND, Exit::Gone)] {
        let (mut scene, _) = Scene::until("usage-limit", "StopFailure");
        scene.pass(later);
        let paged = scene.pages().remove(0);
        scene.event_at(Event::Exited { exit }, scene.now);
        assert!(scene.pages().iter().all(|alert| alert.id == paged.id));
    }
}

#[test]
fn an_agent_started_inside_another_is_its_child() {
    let mut scene = Scene::working();
    let mut inner = scene.read(&payload("SessionStart", json!({}))).unwrap();
    (inner.origin.key, inner.origin.process) =
        ("inner".into(), Some(Process { pid: 300, start: 3 }));
    let parent = scene.id.clone();
    scene.deliver_from(inner, below(&[Process { pid: 200, start: 2 }, AGENT]));
    assert_eq!(scene.run().parent(), parent.as_ref());
    scene.id = parent;
    assert_eq!(scene.card().name, "Fix the cart");
}

#[test]
fn with_no_process_to_watch_each_session_is_a_run_that_ends_when_it_says_so() {
    let mut scene = Scene {
        variables: vec![],
        ..Scene::new()
    };
    scene.play(&recording("edit")[..3]);
    scene.play(&recording("write"));
    scene.hook("SessionStart", json!({}));
    scene.hook("SessionEnd", json!({"reason": "clear"}));
    assert_eq!(
        (scene.tracker.runs().iter().count(), scene.state()),
        (3, Done)
    );
}

#[test]
fn a_card_suits_its_tool_and_shows_every_field() {
    let input = |name| match Scene::until(name, "PermissionRequest").0.ask() {
        Ask::Permission { input, extra, .. } => (input, extra),
        other => panic!("{other:?}"),
    };
    let path = "/home/user/project/notes.md".to_owned();
    let edits = vec![Edit {
        old: "two".into(),
        new: "three".into(),
        all: false,
    }];
    assert_eq!(
        input("edit"),
        (
            Input::Edit {
                path: path.clone(),
                edits
            },
            None
        )
    );
    assert_eq!(
        input("write"),
        (
            Input::Write {
                path,
                content: "one\ntwo\n".into(),
                overwrites: None
            },
            None
        )
    );
    assert_eq!(
        input("mcp"),
        (
            Input::Arguments {
                json: "{\n  \"service\": \"billing\"\n}".into()
            },
            None
        )
    );
    assert_eq!(
        input("webfetch-deny").1.as_deref(),
        Some("{\n  \"prompt\": \"Sum up\"\n}")
    );

    let mut scene = Scene::working();
    scene.prompts(json!({"tool_name": "Bash", "tool_input": {"command": "ls", "dangerouslyDisableSandbox": true}}));
    assert!(
        matches!(scene.ask(), Ask::Permission { extra: Some(extra), .. } if extra.contains("dangerouslyDisableSandbox"))
    );
    assert_eq!(
        scene.run().gist(&scene.pages()[0]).ask,
        None,
        "a notification could not show that field"
    );
}

#[test]
fn a_suggestion_that_cannot_be_put_in_words_is_not_offered_and_shifts_no_other() {
    let mode = json!({"type": "setMode", "mode": "acceptEdits", "destination": "session"});
    let mut call = bash("make");
    call["permission_suggestions"] =
        json!([{"type": "somethingNew", "destination": "session"}, mode]);
    let mut scene = Scene::working();
    scene.prompts(call.clone());
    assert!(
        matches!(scene.ask(), Ask::Permission { rules, .. } if rules.len() == 1 && rules[0].changes_mode)
    );
    let reply = (agents::claude::AGENT.answer)(&call, &Choice::Allow { rule: Some(0) }).unwrap();
    assert_eq!(
        reply["hookSpecificOutput"]["decision"]["updatedPermissions"],
        json!([mode])
    );
}

#[test]
fn unknown_events_and_fields_of_any_type_are_never_fatal() {
    let mut dice = fastrand::Rng::with_seed(3);
    let junk = [
        json!(null),
        json!(-1),
        json!(u64::MAX),
        json!(""),
        json!([[]]),
        json!({"x": {}}),
        json!("é\u{0}"),
    ];
    for name in [
        "subagent",
        "monitor",
        "questions",
        "plan",
        "edit",
        "background-shell-stopped",
    ] {
        for _ in 0..20 {
            let mut scene = Scene::working();
            for mut payload in recording(name) {
                let mut target = &mut payload;
                while let Some(key) = target
                    .as_object()
                    .and_then(|fields| dice.choice(fields.keys()).cloned())
                {
                    target = &mut target[key];
                }
                *target = dice.choice(&junk).unwrap().clone();
                scene.play(&[payload]);
            }
            scene.hook("SomethingNew", json!({}));
            scene.prompts(bash("still works"));
            assert!(scene.titles().contains(&"Bash: still works".to_owned()));
        }
    }
}

#[test]
fn a_saved_run_comes_back_without_its_secrets_or_its_live_part_and_loses_its_buttons_if_no_hook_follows()
 {
    let (mut scene, _) = Scene::until("background-shell-stopped", "Stop");
    scene.prompts(bash("deploy --token correct4horse9battery"));
    let saved = serde_json::to_string(scene.run()).unwrap();
    assert!(
        !saved.contains("correct4horse")
            && !saved.contains("Dev server")
            && !saved.contains("sleep 600"),
        "{saved}"
    );
    let (requests, page) = (scene.card().requests, scene.pages().remove(0));
    scene.restart();
    assert_eq!(scene.card().requests, requests);
    scene.pass(5 * SECOND);
    let request = &scene.card().requests[0];
    assert!(request.id == page.id && request.terminal_only.is_some());
}
