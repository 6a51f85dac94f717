//! Each agent's hook payloads and transcripts, through its adapter and on into the tracker.

use crate::mutate;
use crate::recordings::{self, CONTEXT, Recorded};
use agent_bridge::tracker::event::{Event, Origin, Steer};
use agent_bridge::tracker::{Effect, Run, Tracker};
use beckon_protocol::MAX_FRAME_BYTES;
use beckon_protocol::card::Exit;
use beckon_protocol::page::MAX_GIST_BYTES;
use fastrand::Rng;
use serde_json::{Value, json};

/// Whatever `feed` does to a run, it answers nothing, shows no secret, fits a frame and a push, and can be
/// saved and read back. By its end, every hook that waits has been let go once.
fn survives(secret: &str, feed: impl FnOnce(&mut Run) -> Vec<Event>) {
    let mut tracker = Tracker::default();
    let id = tracker.insert(Run::new(Origin::default(), None, CONTEXT.now)).unwrap();
    let events = tracker.update(&id, feed).unwrap();

    let run = tracker.get(&id).unwrap();
    let gists: Vec<_> = run
        .envelope("shop".parse().unwrap(), &"limit".parse().unwrap())
        .alerts
        .iter()
        .map(|alert| run.gist(alert))
        .collect();
    assert!(gists.iter().all(|gist| json!(gist).to_string().len() <= MAX_GIST_BYTES));
    let shown = json!([run.card("Agent"), run.live(), gists, run.file_note()]).to_string();
    assert!(shown.len() < MAX_FRAME_BYTES / 2 && !shown.contains(secret), "{shown}");
    let saved: Run = serde_json::from_str(&serde_json::to_string(run).unwrap()).unwrap();
    assert_eq!((saved.state, saved.card("").requests), (run.state, run.card("").requests));

    tracker.update(&id, |run| run.handle(Event::Exited { exit: Exit::Gone }, None, CONTEXT.now, CONTEXT));
    let effects: Vec<_> = tracker.take_effects().into_iter().map(|(_, effect)| effect).collect();
    assert!(!effects.iter().any(|effect| matches!(effect, Effect::Reply(_, Some(_)))));
    assert!(!format!("{effects:?}").contains(secret), "{effects:?}");
    for event in events {
        let Event::Asked(asked) = event else { continue };
        let released = Effect::Reply(asked.id.clone(), None);
        assert_eq!(effects.iter().filter(|effect| **effect == released).count(), 1, "{asked:?}");
    }
}

/// Some of a transcript's start, with its first line cut and another damaged.
fn damaged_tail(agent: &Recorded, random: &mut Rng) -> String {
    let Some(lines) = random.choice(&agent.transcripts) else { return String::new() };
    let mut lines = lines[..=random.usize(..lines.len())].to_vec();
    let (donors, index) = (lines.clone(), random.usize(..lines.len()));
    mutate::value(&mut lines[index], &donors, random);
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    text[text.floor_char_boundary(random.usize(..100))..].to_owned()
}

#[test]
fn a_damaged_hook_payload_answers_nothing_shows_no_secret_and_strands_no_hook() {
    let (mut random, rounds) = mutate::rounds(60);
    for agent in recordings::agents() {
        let (donors, mut understood) = (agent.sessions.concat(), 0);
        for _ in 0..rounds {
            let (secret, tail) = (mutate::secret(&mut random), damaged_tail(&agent, &mut random));
            let command_line = random.choice(agent.command_lines).unwrap();
            survives(&secret, |run| {
                let (mut events, session) = (Vec::new(), random.choice(&agent.sessions).unwrap());
                for mut payload in session[..=random.usize(..session.len())].iter().cloned() {
                    (0..random.u8(..3)).for_each(|_| mutate::value(&mut payload, &donors, &mut random));
                    mutate::add_word(&mut payload, &secret, &mut random);
                    (agent.adapter.steer)(&payload, &Steer::Stop);
                    (agent.adapter.warn)(&payload, "");
                    agent.adapter.gate.iter().for_each(|gate| _ = (gate.attempt)(&payload));
                    let Some(report) = agent.read(&payload, command_line, &tail) else { continue };
                    events.extend(report.events.clone());
                    run.origin = report.origin.clone();
                    run.report(report, CONTEXT);
                }
                understood += events.len();
                events
            });
        }
        assert!(understood > rounds, "the damage leaves too little of {} to read", agent.adapter.name);
    }
}

#[test]
fn a_damaged_transcript_answers_nothing_and_shows_no_secret_and_half_a_line_shows_nothing() {
    let (mut random, rounds) = mutate::rounds(100);
    for agent in recordings::agents() {
        let Some(evidence) = &agent.adapter.evidence else { continue };
        let (donors, mut understood) = (agent.transcripts.concat(), 0);
        for _ in 0..rounds {
            let secret = mutate::secret(&mut random);
            survives(&secret, |run| {
                // Up to a request, which the transcript may then settle.
                let (mut events, session) = (Vec::new(), random.choice(&agent.sessions).unwrap());
                for payload in session.iter().take(random.usize(..8)) {
                    let Some(report) = agent.read(payload, agent.command_lines[0], "") else { continue };
                    events.extend(report.events.clone());
                    run.report(agent_bridge::tracker::event::Report { at: 0, ..report }, CONTEXT);
                }
                for mut line in random.choice(&agent.transcripts).unwrap().clone() {
                    (0..random.u8(..3)).for_each(|_| mutate::value(&mut line, &donors, &mut random));
                    mutate::add_word(&mut line, &secret, &mut random);
                    let line = line.to_string();
                    let (start, end) = line.split_at(line.floor_char_boundary(random.usize(..line.len())));
                    assert!((evidence.transcript)(start).is_none() && (evidence.words)(start).is_none(), "{start}");
                    (evidence.handed_back)(&line);
                    (evidence.words)(&line);
                    (evidence.runs_command)(&[start.into(), end.into()], end);
                    let Some((at, found)) = (evidence.transcript)(&line) else { continue };
                    understood += found.len();
                    found.into_iter().for_each(|event| run.handle(event, None, at, CONTEXT));
                }
                events
            });
        }
        assert!(understood > rounds / 10, "the damage leaves too little of {} to read", agent.adapter.name);
    }
}

/// A tool's output or the model's words may hold anything, such as another transcript.
#[test]
fn evidence_that_is_only_quoted_shows_nothing() {
    let (mut random, rounds) = mutate::rounds(500);
    for agent in recordings::agents() {
        let Some(evidence) = &agent.adapter.evidence else { continue };
        let shows = |line: &Value| (evidence.transcript)(&line.to_string()).is_some_and(|(_, found)| !found.is_empty());
        let (telling, plain): (Vec<_>, Vec<_>) = agent.transcripts.concat().into_iter().partition(shows);
        for _ in 0..rounds {
            let mut line = random.choice(&plain).unwrap().clone();
            mutate::add_word(&mut line, &random.choice(&telling).unwrap().to_string(), &mut random);
            assert!(!shows(&line), "{line}");
        }
    }
}

#[test]
fn a_damaged_status_file_answers_nothing_and_shows_no_secret() {
    let (mut random, rounds) = mutate::rounds(200);
    let [claude, ..] = recordings::agents();
    let (status, mut understood) = (claude.adapter.evidence.as_ref().unwrap().status, 0);
    let files = ["busy", "waiting", "idle"].map(|status| {
        json!({"procStart": "1", "status": status, "statusUpdatedAt": CONTEXT.now - 60_000, "name": "Cart", "nameSource": "user"})
    });
    for _ in 0..rounds {
        let secret = mutate::secret(&mut random);
        survives(&secret, |run| {
            for mut file in files.iter().take(random.usize(1..4)).cloned() {
                mutate::value(&mut file, &files, &mut random);
                mutate::add_word(&mut file, &secret, &mut random);
                let Some(file) = status(file.to_string().as_bytes(), &run.origin) else { continue };
                understood += 1;
                run.rename(file.title.as_deref());
                file.status
                    .into_iter()
                    .for_each(|status| run.handle(Event::Terminal { status }, None, file.at, CONTEXT));
            }
            Vec::new()
        });
    }
    assert!(understood > rounds, "the damage leaves too little to read");
}
