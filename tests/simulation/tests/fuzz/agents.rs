//! Hook payloads and transcripts, through every adapter and on into the tracker.

use crate::mutate;
use agent_bridge::agents::{self, Adapter, Surroundings};
use agent_bridge::event::{Report, Steer};
use agent_bridge::process::Process;
use agent_bridge::tracker::{Context, Effect, Reach, Run, Tracker};
use beckon_protocol::request::Choice;
use beckon_protocol::wire::MAX_FRAME_BYTES;
use serde_json::{Value, json};

const CONTEXT: Context = Context { now: 1_900_000_000_000, reach: Reach::Answerable };

fn adapters() -> [&'static Adapter; 4] {
    ["claude", "codex", "gemini", "opencode"].map(|name| agents::find(name).unwrap())
}

fn recordings(transcripts: bool) -> Vec<Vec<Value>> {
    let names = mutate::files_in("agent-bridge/fixtures/claude").into_iter().map(|path| path.display().to_string());
    let wanted = names.filter(|name| name.ends_with(".jsonl") && name.ends_with(".transcript.jsonl") == transcripts);
    let parse = |text: String| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    wanted.map(|name| parse(std::fs::read_to_string(name).unwrap())).collect()
}

fn read(adapter: &Adapter, payload: &Value) -> Option<Report> {
    let around = Surroundings {
        now: CONTEXT.now,
        variable: &|name| matches!(name, "CLAUDE_PID" | "CLAUDE_CODE_SESSION_ATTENDED").then(|| "1".into()),
        process: &|_| Some(Process { pid: 1, start: 1 }),
        command_line: &|_| vec![],
        tail: &|_| String::new(),
    };
    (adapter.read)(payload, &around)
}

/// Whatever `feed` does to a run, it answers nothing, its card fits a frame, and it can be saved and read back.
fn survives(feed: impl FnOnce(&mut Run)) {
    let start = json!({"hook_event_name": "SessionStart", "session_id": "s", "cwd": "/shop"});
    let mut tracker = Tracker::default();
    let id = tracker.start(&read(adapters()[0], &start).unwrap(), &[], CONTEXT.now).unwrap();
    tracker.update(&id, feed);
    assert!(!tracker.take_effects().iter().any(|(_, effect)| matches!(effect, Effect::Reply(_, Some(_)))));
    let run = tracker.get(&id).unwrap();
    assert!(serde_json::to_vec(&run.card("Agent")).unwrap().len() < MAX_FRAME_BYTES / 2);
    let saved: Run = serde_json::from_str(&serde_json::to_string(run).unwrap()).unwrap();
    assert_eq!(saved.state, run.state);
}

#[test]
fn a_damaged_hook_payload_never_panics_or_answers_anything() {
    let (recordings, (mut random, rounds)) = (recordings(false), mutate::rounds(300));
    let (donors, mut understood) = (recordings.concat(), 0);
    for _ in 0..rounds {
        survives(|run| {
            for mut payload in random.choice(&recordings).unwrap().clone() {
                (0..random.u8(..3)).for_each(|_| mutate::value(&mut payload, &donors, &mut random));
                let adapter = adapters()[random.usize(..8).saturating_sub(4)];
                (adapter.answer)(&payload, &Choice::Allow { rule: None });
                (adapter.steer)(&payload, &Steer::Stop);
                let Some(report) = read(adapter, &payload) else { continue };
                understood += 1;
                run.report(report, CONTEXT);
            }
        });
    }
    assert!(understood > rounds, "the damage leaves too little to read");
}

#[test]
fn a_damaged_transcript_never_panics_or_answers_anything() {
    let (recordings, (mut random, rounds)) = (recordings(true), mutate::rounds(600));
    let (donors, mut understood) = (recordings.concat(), 0);
    for _ in 0..rounds {
        survives(|run| {
            for mut line in random.choice(&recordings).unwrap().clone() {
                (0..random.u8(..3)).for_each(|_| mutate::value(&mut line, &donors, &mut random));
                let whole = line.to_string();
                let cut = String::from_utf8_lossy(&mutate::bytes(&whole, &mut random)).into_owned();
                let line = if random.u8(..4) == 0 { cut } else { whole };
                for evidence in adapters().into_iter().filter_map(|adapter| adapter.evidence.as_ref()) {
                    (evidence.handed_back)(&line);
                    (evidence.words)(&line);
                    let Some((at, events)) = (evidence.transcript)(&line) else { continue };
                    understood += events.len();
                    events.into_iter().for_each(|event| run.handle(event, None, at, CONTEXT));
                }
            }
        });
    }
    assert!(understood > rounds / 10, "the damage leaves too little to read");
}
