//! Each agent's hook payloads and transcripts, through its adapter and on into the tracker.

use crate::mutate;
use crate::recordings::{self, CONTEXT, Recorded};
use beckon_protocol::MAX_FRAME_BYTES;
use beckon_protocol::card::Exit;
use beckon_protocol::page::MAX_GIST_BYTES;
use beckon_tracker::event::{Event, Origin, Report, Steer};
use beckon_tracker::{Change, Effect, Input, Introduction, PeerId, Run, Tracker};
use fastrand::Rng;
use serde_json::{Value, json};

/// A tracker whose readings find nothing.
struct Host {
    tracker: Tracker,
    effects: Vec<Effect>,
    peers: u64,
    waiting_hooks: Vec<PeerId>,
}

impl Host {
    fn tell(&mut self, input: Input) {
        for effect in self.tracker.handle(input, CONTEXT) {
            if let Effect::Read { run, .. } = effect {
                let findings = self.tracker.draft(&[], CONTEXT).finish();
                self.tell(Input::Read {
                    run,
                    findings,
                    words: None,
                });
            } else {
                self.effects.push(effect);
            }
        }
    }

    fn report(&mut self, report: Report) {
        self.peers += 1;
        let peer = PeerId(self.peers);
        if report
            .events
            .iter()
            .any(|event| matches!(event, Event::Asked(asked) if asked.wait > 0))
        {
            self.waiting_hooks.push(peer);
        }
        self.tell(Input::Report {
            peer,
            report,
            sender: Introduction::default(),
        });
    }

    fn change_every_run(&mut self, change: Change) {
        for run in self
            .tracker
            .runs()
            .iter()
            .map(|run| run.id().clone())
            .collect::<Vec<_>>()
        {
            self.tell(Input::Change(run, change.clone()));
        }
    }
}

/// Whatever `feed` does to a host's runs, each answers nothing, shows no secret, fits a frame and a push, and can be
/// saved and read back. By their end, every hook that waits has been let go once.
fn survives(secret: &str, feed: impl FnOnce(&mut Host)) {
    let mut host = Host {
        tracker: Tracker::new([7; 32]),
        effects: Vec::new(),
        peers: 0,
        waiting_hooks: Vec::new(),
    };
    host.report(Report {
        events: vec![Event::Started],
        at: CONTEXT.now,
        ..Report::default()
    });
    feed(&mut host);

    for run in host.tracker.runs().iter() {
        let alerts = run
            .envelope("shop".parse().unwrap(), &"limit".parse().unwrap())
            .alerts;
        let gists: Vec<_> = alerts.iter().map(|alert| run.gist(alert)).collect();
        assert!(
            gists
                .iter()
                .all(|gist| json!(gist).to_string().len() <= MAX_GIST_BYTES)
        );
        let shown = json!([run.card("Agent"), run.live(), gists, run.file_note()]).to_string();
        assert!(
            shown.len() < MAX_FRAME_BYTES / 2 && !shown.contains(secret),
            "{shown}"
        );
        let saved: Run = serde_json::from_str(&serde_json::to_string(run).unwrap()).unwrap();
        assert_eq!(
            (saved.state(), saved.card("").requests),
            (run.state(), run.card("").requests)
        );
    }

    host.change_every_run(Change::Found {
        event: Event::Exited { exit: Exit::Gone },
        at: CONTEXT.now,
    });
    let effects = host.effects;
    assert!(
        !effects
            .iter()
            .any(|effect| matches!(effect, Effect::Answer { .. }))
    );
    assert!(!format!("{effects:?}").contains(secret), "{effects:?}");
    for hook in host.waiting_hooks {
        assert_eq!(
            effects
                .iter()
                .filter(|effect| **effect == Effect::Release(hook))
                .count(),
            1,
            "{effects:?}"
        );
    }
}

/// Some of a transcript's start, with its first line cut and another damaged.
fn damaged_tail(agent: &Recorded, random: &mut Rng) -> String {
    let Some(lines) = random.choice(&agent.transcripts) else {
        return String::new();
    };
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
            let (secret, tail) = (
                mutate::secret(&mut random),
                damaged_tail(&agent, &mut random),
            );
            let command_line = random.choice(agent.command_lines).unwrap();
            survives(&secret, |host| {
                let session = random.choice(&agent.sessions).unwrap();
                for mut payload in session[..=random.usize(..session.len())].iter().cloned() {
                    (0..random.u8(..3))
                        .for_each(|_| mutate::value(&mut payload, &donors, &mut random));
                    mutate::add_word(&mut payload, &secret, &mut random);
                    (agent.adapter.steer)(&payload, &Steer::Stop);
                    (agent.adapter.warn)(&payload, "");
                    agent
                        .adapter
                        .gate
                        .iter()
                        .for_each(|gate| _ = (gate.attempt)(&payload));
                    let Some(report) = agent.read(&payload, command_line, &tail) else {
                        continue;
                    };
                    understood += report.events.len();
                    host.report(report);
                }
            });
        }
        assert!(
            understood > rounds,
            "the damage leaves too little of {} to read",
            agent.adapter.name
        );
    }
}

#[test]
fn a_damaged_transcript_answers_nothing_and_shows_no_secret_and_half_a_line_shows_nothing() {
    let (mut random, rounds) = mutate::rounds(100);
    for agent in recordings::agents() {
        let Some(evidence) = &agent.adapter.evidence else {
            continue;
        };
        let (donors, mut understood) = (agent.transcripts.concat(), 0);
        for _ in 0..rounds {
            let secret = mutate::secret(&mut random);
            survives(&secret, |host| {
                // Up to a request, which the transcript may then settle.
                let session = random.choice(&agent.sessions).unwrap();
                for payload in session.iter().take(random.usize(..8)) {
                    let Some(report) = agent.read(payload, agent.command_lines[0], "") else {
                        continue;
                    };
                    host.report(Report { at: 0, ..report });
                }
                for mut line in random.choice(&agent.transcripts).unwrap().clone() {
                    (0..random.u8(..3))
                        .for_each(|_| mutate::value(&mut line, &donors, &mut random));
                    mutate::add_word(&mut line, &secret, &mut random);
                    let line = line.to_string();
                    let (start, end) =
                        line.split_at(line.floor_char_boundary(random.usize(..line.len())));
                    assert!(
                        (evidence.transcript)(start).is_none() && (evidence.words)(start).is_none(),
                        "{start}"
                    );
                    (evidence.handed_back)(&line);
                    (evidence.words)(&line);
                    (evidence.runs_command)(&[start.into(), end.into()], end);
                    let Some((at, found)) = (evidence.transcript)(&line) else {
                        continue;
                    };
                    understood += found.len();
                    for event in found {
                        host.change_every_run(Change::Found { event, at });
                    }
                }
            });
        }
        assert!(
            understood > rounds / 10,
            "the damage leaves too little of {} to read",
            agent.adapter.name
        );
    }
}

/// A tool's output or the model's words may hold anything, such as another transcript.
#[test]
fn evidence_that_is_only_quoted_shows_nothing() {
    let (mut random, rounds) = mutate::rounds(500);
    for agent in recordings::agents() {
        let Some(evidence) = &agent.adapter.evidence else {
            continue;
        };
        let shows = |line: &Value| {
            (evidence.transcript)(&line.to_string()).is_some_and(|(_, found)| !found.is_empty())
        };
        let (telling, plain): (Vec<_>, Vec<_>) =
            agent.transcripts.concat().into_iter().partition(shows);
        for _ in 0..rounds {
            let mut line = random.choice(&plain).unwrap().clone();
            mutate::add_word(
                &mut line,
                &random.choice(&telling).unwrap().to_string(),
                &mut random,
            );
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
        survives(&secret, |host| {
            for mut file in files.iter().take(random.usize(1..4)).cloned() {
                mutate::value(&mut file, &files, &mut random);
                mutate::add_word(&mut file, &secret, &mut random);
                let Some(file) = status(file.to_string().as_bytes(), &Origin::default()) else {
                    continue;
                };
                understood += 1;
                host.change_every_run(Change::Described {
                    title: file.title,
                    waiting_for: file.waiting_for,
                });
                if let Some(status) = file.status {
                    host.change_every_run(Change::Found {
                        event: Event::Terminal { status },
                        at: file.at,
                    });
                }
            }
        });
    }
    assert!(understood > rounds, "the damage leaves too little to read");
}
