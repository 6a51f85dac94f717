//! Background work: what counts it, and the evidence that drops it.

use super::*;
use beckon_protocol::card::{Live, PieceKind};

impl Scene {
    fn live(&self) -> Live {
        self.run().live()
    }

    fn evidence(&self) -> Vec<String> {
        self.live()
            .lately_ended
            .into_iter()
            .map(|ended| ended.evidence)
            .collect()
    }

    /// What a recorded transcript shows, as if each line had been written at that time.
    fn reads(&mut self, name: &str, at: Millis) {
        let evidence = agents::claude::AGENT.evidence.unwrap();
        let shown = recording(name)
            .into_iter()
            .filter_map(|line| (evidence.transcript)(&line.to_string()));
        shown
            .flat_map(|(_, events)| events)
            .for_each(|event| self.event_at(event, at));
    }

    /// Lets time pass with nothing written anywhere, and gives the seconds at which it was checked.
    pub(super) fn stays_quiet(&mut self, time: Millis) -> Vec<u64> {
        let mut checked = Vec::new();
        for second in 1..=time / SECOND {
            self.pass(SECOND);
            if self.run().background_is_due(self.now) {
                self.change(Change::BackgroundChecked);
                checked.push(second);
            }
        }
        checked
    }
}

#[test]
fn idle_with_verified_work_is_still_busy_and_each_kind_is_named() {
    let kinds = [
        ("background-shell", PieceKind::Shell, "Build"),
        ("monitor", PieceKind::Monitor, "Watch the log"),
    ];
    for (name, kind, description) in
        kinds
            .into_iter()
            .chain([("subagent", PieceKind::Subagent, "Write report")])
    {
        let (mut scene, rest) = Scene::until(name, "Stop");
        let piece = scene.live().background.remove(0);
        assert_eq!(
            (
                piece.kind,
                piece.description.as_deref(),
                piece.already_running
            ),
            (kind, Some(description), false)
        );
        assert!(scene.is_busy());
        scene.play(&rest);
        assert_eq!(
            (
                scene.live().background_count,
                scene.evidence().len(),
                scene.is_busy()
            ),
            (0, 1, false),
            "{name}"
        );
    }
}

#[test]
fn a_piece_known_only_from_the_list_is_seen_since_and_nothing_is_guessed_of_it() {
    let mut scene = Scene::working();
    let mut tasks: Vec<_> = (0..10).map(|id| json!({"id": id.to_string()})).collect();
    tasks[1] =
        json!({"id": "1", "type": "shell", "command": "serve ~/.env --password hunter2hunter2"});
    scene.hook("Stop", json!({"background_tasks": tasks}));
    let Live {
        background,
        background_count,
        ..
    } = scene.live();
    assert_eq!((background_count, background.len()), (10, 8));
    assert_eq!(
        (
            background[0].kind,
            &background[0].description,
            background[0].already_running
        ),
        (PieceKind::Other, &None, true)
    );
    assert_eq!(
        background[1].description.as_deref(),
        Some("serve ~/.env --password [redacted]")
    );

    scene.hook("Stop", json!({}));
    assert_eq!(
        scene.live().background_count,
        10,
        "a version that sends no list ends nothing"
    );
    scene.hook("SessionStart", json!({"source": "clear"}));
    assert_eq!(
        scene.live().background_count,
        10,
        "the work goes on through /clear"
    );
}

#[test]
fn a_background_subagents_calls_leave_the_run_idle() {
    let mut scene = Scene::working();
    scene.hook(
        "Stop",
        json!({"background_tasks": [{"id": "a1", "type": "subagent"}]}),
    );
    let before = (scene.card(), scene.live());
    for event in ["PreToolUse", "PostToolUse"] {
        scene.hook(event, of_subagent(bash("ls")));
        assert_eq!(
            (scene.state(), (scene.card(), scene.live())),
            (State::Idle, before.clone())
        );
    }
}

#[test]
fn the_transcript_is_checked_after_45_seconds_and_then_less_often() {
    let (mut scene, _) = Scene::until("background-shell", "Stop");
    assert_eq!(scene.stays_quiet(25 * MINUTE), [45, 135, 315, 675, 1275]);
}

#[test]
fn thirty_silent_minutes_make_a_piece_unverified_and_never_finished() {
    let (mut scene, _) = Scene::until("background-shell", "Stop");
    scene.stays_quiet(30 * MINUTE - SECOND);
    assert!(scene.is_busy());
    scene.stays_quiet(90 * MINUTE);
    assert_eq!(
        (
            scene.live().background_count,
            scene.live().unverified_count,
            scene.is_busy()
        ),
        (1, 1, false)
    );
    assert_eq!(scene.pages().len(), 1);
    scene.event_at(
        Event::TaskAlive {
            id: scene.run().pieces()[0].id.clone(),
        },
        scene.now,
    );
    assert!(scene.is_busy());
}

#[test]
fn an_end_in_the_transcript_counts_only_if_newer_than_the_last_sign_of_running() {
    let ends = [
        ("background-shell", "Claude Code said that it completed"),
        ("subagent", "Claude Code said that it completed"),
        ("background-shell-stopped", "the agent stopped it"),
    ];
    for (name, evidence) in ends {
        let (mut scene, _) = Scene::until(name, "Stop");
        scene.reads(&format!("{name}.transcript"), scene.now - 1);
        assert_eq!(scene.live().background_count, 1, "{name}");
        scene.pass(SECOND);
        scene.reads(&format!("{name}.transcript"), scene.now);
        assert_eq!(
            (scene.live().background_count, scene.evidence()),
            (0, vec![evidence.to_owned()]),
            "{name}"
        );
        scene.pass(5 * MINUTE);
        assert!(scene.evidence().is_empty());
    }
}

#[test]
fn a_monitors_events_end_nothing_and_its_timeout_does() {
    let (mut scene, _) = Scene::until("monitor", "Stop");
    scene.reads("monitor.transcript", scene.now);
    assert_eq!(scene.live().background_count, 1);
    scene.stays_quiet(MINUTE);
    assert_eq!(scene.evidence(), ["it ran past its timeout"]);
}

#[test]
fn a_subagent_ends_on_its_hand_back_and_can_be_resumed() {
    let handed_back = agents::claude::AGENT.evidence.unwrap().handed_back;
    let lines: Vec<_> = recording("subagent.agent.transcript")
        .iter()
        .map(|line| handed_back(&line.to_string()))
        .collect();
    assert_eq!(lines, [Some(false), Some(false), Some(false), Some(true)]);

    let (mut scene, _) = Scene::until("subagent", "SubagentStop");
    assert_eq!(scene.evidence(), ["the subagent handed back"]);
    scene.hook("SubagentStart", json!({"agent_id": "ac49858906c25eb25"}));
    assert_eq!(
        (scene.live().background_count, scene.evidence().len()),
        (1, 0)
    );
}

#[test]
fn text_that_only_quotes_a_notification_is_no_evidence() {
    let notification = "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>";
    let inside_event = "<task-notification>\n<task-id>b1</task-id>\n<summary>x</summary><event><status>completed</status></event>";
    let transcript = agents::claude::AGENT.evidence.unwrap().transcript;
    for mut line in [
        json!({"type": "user", "origin": {"kind": "human"}, "message": {"content": notification}}),
        json!({"type": "last-prompt", "lastPrompt": notification}),
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": notification}]}}),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": notification}]}}),
        json!({"type": "queue-operation", "operation": "enqueue", "content": inside_event}),
    ] {
        line["timestamp"] = "2026-01-01T00:00:00Z".into();
        assert!(
            transcript(&line.to_string()).is_none_or(|(_, events)| events.is_empty()),
            "{line}"
        );
    }
}

#[test]
fn work_that_is_found_again_after_a_restart_lapses_when_it_would_have() {
    let (mut scene, _) = Scene::until("background-shell", "PostToolUse");
    let piece = scene.run().pieces()[0].clone();
    let before = scene.live().background;
    scene.pass(10 * MINUTE);
    scene.hook("Stop", json!({"background_tasks": [{"id": piece.id}]}));
    scene.restart();
    assert!(scene.run().has_lost_its_pieces());

    let mut starts =
        agents::claude::AGENT.evidence.unwrap().starts.unwrap()(scene.run().origin().clone());
    let shown = recording("background-shell.transcript")
        .into_iter()
        .filter_map(|line| starts(&line.to_string()));
    shown
        .flat_map(|(_, events)| events)
        .for_each(|event| scene.event_at(event, piece.shown.since));
    scene.stays_quiet(30 * MINUTE - SECOND);
    assert_eq!((scene.live().background, scene.is_busy()), (before, true));
    scene.stays_quiet(SECOND);
    assert!(!scene.is_busy());
}
