//! What was answered, and what the agent then did.

use super::*;
use beckon_protocol::request::Sequel;
use beckon_protocol::update::Audit;

fn deny(reason: &str, end_turn: bool) -> Choice {
    Choice::Deny {
        reason: reason.into(),
        end_turn,
    }
}

fn plan(text: &str) -> Value {
    json!({"tool_name": "ExitPlanMode", "tool_input": {"plan": text, "planFilePath": "/plan.md"}, "tool_use_id": "p"})
}

impl Scene {
    fn record(&self, request: &Request) -> &Audit {
        let found = self.effects.iter().find_map(|effect| match effect {
            Effect::Record {
                request: id, audit, ..
            } if *id == request.id => Some(audit),
            _ => None,
        });
        found.unwrap()
    }

    /// By the request's own record, or by the one that follows it.
    fn went_ahead(&self, request: &Request) -> Option<bool> {
        let later = self.effects.iter().find_map(|effect| match effect {
            Effect::Sequel {
                request: id, audit, ..
            } if *id == request.id => audit.sequel.as_ref(),
            _ => None,
        });
        later
            .or(self.record(request).sequel.as_ref())
            .map(|sequel| sequel.went_ahead)
    }

    fn refusal_in_transcript(&mut self, call: &Value, text: &str) {
        let result = json!({"type": "tool_result", "is_error": true, "tool_use_id": call["tool_use_id"], "content": text});
        let line = json!({"type": "user", "timestamp": "2026-01-01T00:00:00Z", "toolDenialKind": "user-rejected",
            "message": {"content": [result]}});
        let (_, events) =
            (agents::claude::AGENT.evidence.unwrap().transcript)(&line.to_string()).unwrap();
        for event in events {
            self.event_at(event, self.now);
        }
    }

    fn watch_keys(&mut self) {
        self.change(Change::WatchingInput);
    }

    fn press_key(&mut self) {
        self.pass(2 * SECOND);
        self.change(Change::InputSeen(self.now));
    }
}

#[test]
fn a_tool_that_ran_despite_a_devices_denial_is_corrected_also_by_a_new_daemon() {
    let mut scene = Scene::working();
    let request = scene.prompts(bash("make"));
    scene.answer(&request, deny("No", false));
    assert_eq!(scene.went_ahead(&request), None);
    scene.restart();
    scene.hook("PostToolUse", bash("make"));
    assert_eq!(scene.went_ahead(&request), Some(true));
    assert!(matches!(scene.last_outcome(), Outcome::Answered { .. }));
    assert!(
        scene
            .timeline()
            .contains("Allowed on the host first: Bash: make")
    );
}

#[test]
fn an_allowed_call_is_refused_only_if_it_never_started() {
    for (text, went_ahead) in [
        ("The tool use was rejected.", false),
        ("this call was stopped while running", true),
    ] {
        let mut scene = Scene::working();
        let request = scene.prompts(bash("make"));
        scene.answer(&request, ALLOW);
        scene.refusal_in_transcript(&bash("make"), text);
        assert_eq!(scene.went_ahead(&request), Some(went_ahead));
    }
}

#[test]
fn a_retry_of_a_denied_command_is_not_its_sequel() {
    let mut scene = Scene::working();
    let mut call = bash("make");
    call.as_object_mut().unwrap().remove("tool_use_id");
    let denied = scene.prompts(call.clone());
    scene.answer(&denied, deny("", false));
    let allowed = scene.prompts(call.clone());
    scene.answer(&allowed, ALLOW);
    scene.hook("PostToolUse", call);
    assert_eq!(
        [&denied, &allowed].map(|request| scene.went_ahead(request)),
        [None, Some(true)]
    );
}

#[test]
fn silence_shows_a_refusal_only_where_no_dialog_could_have_allowed_the_call() {
    let mut scene = Scene::working();
    let requests = [bash("one"), of_subagent(bash("two"))].map(|call| scene.prompts(call));
    for request in &requests {
        scene.answer(request, deny("", false));
    }
    scene.hook("SubagentStop", of_subagent(json!({})));
    scene.hook("Stop", json!({}));
    assert_eq!(
        requests.map(|request| scene.went_ahead(&request)),
        [None, Some(false)]
    );
}

#[test]
fn a_no_with_a_note_at_the_keyboard_is_unknown_until_the_transcript_shows_it() {
    let mut scene = Scene::working();
    let request = scene.prompts(bash("make"));
    scene.watch_keys();
    scene.terminal(Status::Waiting);
    scene.press_key();
    scene.terminal(Status::Busy);
    assert_eq!(
        (scene.last_outcome(), scene.went_ahead(&request)),
        (Outcome::Terminal { allowed: None }, None)
    );
    scene.refusal_in_transcript(&bash("make"), "Use the other target");
    assert_eq!(
        scene.last_outcome(),
        Outcome::Terminal {
            allowed: Some(false)
        }
    );
    assert!(scene.timeline().contains("Refused at the keyboard"));
}

#[test]
fn what_was_answered_with_no_key_pressed_is_not_the_keyboards_doing() {
    let mut scene = Scene::working();
    scene.prompts(bash("make"));
    scene.watch_keys();
    scene.hook("PostToolUse", bash("make"));
    assert_eq!(
        scene.last_outcome(),
        Outcome::Elsewhere {
            allowed: Some(true)
        }
    );

    scene.prompts(of_subagent(bash("deploy")));
    scene.hook("SubagentStop", of_subagent(json!({})));
    assert_eq!(scene.last_outcome(), Outcome::Withdrawn);
}

#[test]
fn of_queued_dialogs_one_that_may_have_been_allowed_takes_no_answer_until_it_is_known_which() {
    let call = |tool: &str, id: &str| json!({"tool_name": tool, "tool_input": {"of": id}, "tool_use_id": id});
    let mut scene = Scene::working();
    let [first, second, other] = [("slow", "a"), ("slow", "b"), ("other", "c")]
        .map(|(tool, id)| scene.prompts(call(tool, id)));
    scene.watch_keys();
    assert_eq!(scene.run().queue_touched_since(), None);
    scene.press_key();
    assert!(scene.run().queue_touched_since().is_some());

    scene.change(Change::QueuedCallBegan {
        tool: "other".into(),
    });
    assert_eq!(scene.went_ahead(&other), Some(true));
    scene.change(Change::QueuedCallBegan {
        tool: "slow".into(),
    });
    assert!(matches!(
        scene.answer(&first, deny("", false)),
        Verdict::Refused { .. }
    ));
    scene.hook("PostToolUse", call("slow", "a"));
    assert_eq!(scene.answer(&second, deny("", false)), Verdict::Done);
}

#[test]
fn a_note_is_recorded_whole_and_one_that_the_agent_ignores_is_not_recorded() {
    let note = "Keep the old table,\nand say why. ".repeat(100);
    let mut scene = Scene::working();
    for (end_turn, recorded) in [(false, note.as_str()), (true, "")] {
        let request = scene.prompts(plan("Drop it"));
        scene.answer(&request, deny(&note, end_turn));
        let Outcome::Answered { choice, .. } = &scene.record(&request).outcome else {
            panic!()
        };
        assert_eq!(*choice, deny(recorded, end_turn));
    }
    assert!(scene.timeline().contains("Sent back: Plan: Drop it"));
}

#[test]
fn a_card_follows_an_edited_plan_and_its_record_has_the_real_mode() {
    let mut scene = Scene::working();
    let old = scene.prompts(plan("Keep it"));
    scene.change(Change::PlanRead {
        request: old.id.clone(),
        text: "Drop it".into(),
    });
    let approve = Choice::Approve {
        mode: Some("auto".into()),
    };
    assert!(matches!(
        scene.answer(&old, approve.clone()),
        Verdict::Refused { .. }
    ));
    assert!(
        matches!(scene.ask(), Ask::Plan { markdown, extra: None, .. } if markdown == "Drop it")
    );

    assert_eq!(
        scene.answer(&scene.card().requests[0], approve),
        Verdict::Done
    );
    let mut ended = plan("Drop it");
    ended["permission_mode"] = "default".into();
    scene.hook("PostToolUse", ended);
    assert_eq!(
        scene.card().settled[0].sequel,
        Some(Sequel {
            went_ahead: true,
            mode: Some("default".into())
        })
    );
}
