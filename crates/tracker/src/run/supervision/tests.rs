//! Stories of stalls, loops and run files, on a run that is looked at as the daemon looks.

use super::*;
use crate::event::{Call, Origin, Report, Subagent, Task, Wrapped};
use crate::guess::Guess;
use crate::{Context, Process, Reach, Runs};
use beckon_protocol::card::{Exit, PieceKind};
use beckon_protocol::{MINUTE, SECOND};

struct Story {
    run: Run,
    now: Millis,
    files: Sample,
    /// What the webhook took.
    pages: Vec<String>,
}

impl Story {
    fn of(origin: Origin, first: Event) -> Self {
        let now = 1_000_000 * MINUTE;
        let mut story = Self {
            run: Run::new(
                "run".parse().unwrap(),
                origin,
                None,
                Default::default(),
                now,
            ),
            now,
            files: Sample::default(),
            pages: Vec::new(),
        };
        story.reports(first);
        story.look();
        story
    }

    fn wrapped(worker: bool) -> Self {
        let wrapped: Wrapped = serde_json::from_value(serde_json::json!({
            "id": "job", "named": true, "command": ["codex"], "worker": worker, "progress": [], "cwd": "/",
            "started": 0, "process": {"pid": 2, "start": 1}, "page_url": "https://example.com/secret-topic",
        }))
        .unwrap();
        Self::of(wrapped.origin(), Event::Wrapped(Box::new(wrapped)))
    }

    fn hooked() -> Self {
        Self::of(
            Origin {
                unsupervised: true,
                ..Origin::default()
            },
            Event::Prompted {
                text: Some("Fix it".into()),
            },
        )
    }

    fn context(&self) -> Context {
        Context {
            now: self.now,
            reach: Reach::Nobody,
        }
    }

    fn reports(&mut self, event: Event) {
        self.reports_from(None, event);
    }

    fn reports_from(&mut self, subagent: Option<Subagent>, event: Event) {
        self.now += 1;
        let report = Report {
            origin: self.run.origin.clone(),
            at: self.now,
            subagent,
            ..Report::default()
        };
        self.run.report(
            Report {
                events: vec![event],
                ..report
            },
            self.context(),
        );
        self.deliver();
    }

    fn runs(&mut self, command: &str, failed: bool) {
        self.reports(Event::ToolStarted(call(command)));
        self.reports(Event::ToolEnded {
            call: call(command),
            failed,
        });
    }

    fn files(&mut self, state: State, note: &str) {
        self.now += 1;
        self.run.filed(state, note, self.now);
        self.deliver();
    }

    fn look(&mut self) {
        if self.run.background_is_due(self.now) {
            self.run.background_checked(self.now);
        }
        self.run.looked(self.context());
        self.run.watched(TickLength::default().0, self.now);
        if self.run.wants_sample(self.now) {
            self.run.sampled(self.files, self.now);
        }
        self.deliver();
    }

    fn deliver(&mut self) {
        for page in self.run.pages_due() {
            self.run.paged(&page);
            self.pages.push(page.text);
        }
    }

    /// Gives the state after that long.
    fn after(&mut self, time: Millis) -> State {
        let end = self.now + time;
        while let Some(wake) = self.run.next_wake().filter(|&wake| wake <= end) {
            self.now = self.now.max(wake);
            self.look();
        }
        self.now = end;
        self.run.state
    }

    fn trouble(&self) -> Option<String> {
        self.run.card("").trouble
    }
}

fn call(command: &str) -> Call {
    Call {
        tool: "Bash".into(),
        detail: Some(command.into()),
        ..Call::default()
    }
}

#[test]
fn a_worker_that_wrote_39_bytes_is_stalled_after_three_still_ticks_and_pages_once() {
    let mut story = Story::wrapped(true);
    story.reports(Event::Output { bytes: 39 });
    assert_eq!(story.after(7 * MINUTE), State::Working);
    assert_eq!(story.after(MINUTE), State::Stalled);
    assert_eq!(
        story.trouble().unwrap(),
        "alive, 39 bytes, nothing for 6 min"
    );
    let ticks: Vec<_> = story
        .run
        .live()
        .ticks
        .iter()
        .map(|tick| (tick.bytes, tick.delta))
        .collect();
    assert_eq!(ticks, [(39, 39), (39, 0), (39, 0), (39, 0)]);

    story.files.stopped = true;
    story.after(30 * MINUTE);
    assert_eq!(
        story.trouble().unwrap(),
        "suspended, 39 bytes, nothing for 36 min"
    );
    assert_eq!(
        story.pages,
        ["Agent job is stalled: alive, 39 bytes, nothing for 6 min"]
    );
}

#[test]
fn a_stall_is_quiet_while_someone_is_at_its_terminal_and_pages_once_they_have_left() {
    let mut story = Story::wrapped(false);
    let alerts = |story: &Story| {
        Vec::from_iter(
            story
                .run
                .alerts()
                .iter()
                .map(|alert| (alert.reason, alert.quiet)),
        )
    };
    story.after(6 * MINUTE - 10 * SECOND);
    story.run.input_seen(story.now, story.now);
    assert_eq!(story.after(10 * SECOND), State::Stalled);
    assert_eq!(
        (alerts(&story), story.pages.len()),
        (vec![(Reason::Stalled, true)], 0)
    );
    story.after(MINUTE);
    assert_eq!(
        (alerts(&story), story.pages.len()),
        (vec![(Reason::Stalled, false)], 1)
    );
}

#[test]
fn output_or_a_growing_file_ends_a_stall_without_waiting_for_a_tick() {
    let mut story = Story::wrapped(true);
    assert_eq!(story.after(6 * MINUTE), State::Stalled);
    story.reports(Event::Output { bytes: 1 });
    assert_eq!((story.run.state, story.trouble()), (State::Working, None));

    assert_eq!(story.after(8 * MINUTE), State::Stalled);
    story.files.bytes = 5;
    assert_eq!(story.after(4 * SECOND), State::Working);
    assert_eq!(story.pages.len(), 2);
}

#[test]
fn a_blocked_or_idle_run_never_stalls_and_starts_afresh() {
    let mut story = Story::hooked();
    story.after(5 * MINUTE);
    story.reports(Event::Waiting {
        text: "Trust this folder?".into(),
    });
    assert_eq!(story.after(60 * MINUTE), State::Blocked);
    story.reports(Event::TurnEnded {
        message: None,
        background: None,
    });
    assert_eq!(story.after(60 * MINUTE), State::Idle);
    story.reports(Event::Prompted { text: None });
    assert_eq!(story.after(6 * MINUTE), State::Working);
    assert_eq!(story.after(2 * MINUTE), State::Stalled);
}

#[test]
fn a_tool_is_left_alone_inside_its_own_timeout_which_stands_still_in_a_sleep() {
    let mut story = Story::hooked();
    story.reports(Event::ToolStarted(Call {
        timeout: Some(20 * MINUTE),
        ..call("make")
    }));
    story.after(10 * MINUTE);
    story.now += 120 * MINUTE;
    assert_eq!(story.after(13 * MINUTE), State::Working);
    assert_eq!(story.after(4 * MINUTE), State::Stalled);
}

#[test]
fn a_night_asleep_is_no_stall_and_does_not_page_an_old_one_again() {
    let mut story = Story::wrapped(true);
    story.after(5 * MINUTE);
    story.now += 480 * MINUTE;
    assert_eq!(story.after(5 * MINUTE), State::Working);
    assert_eq!(story.after(MINUTE), State::Stalled);
    story.now += 480 * MINUTE;
    assert_eq!(story.after(10 * MINUTE), State::Stalled);
    assert_eq!(story.pages.len(), 1);
}

#[test]
fn a_clock_that_is_set_back_does_not_blind_the_watchdog() {
    let mut story = Story::wrapped(true);
    story.now -= 600 * MINUTE;
    story.look();
    assert_eq!(story.after(8 * MINUTE), State::Stalled);
}

#[test]
fn a_stall_outlasts_the_daemon_without_a_second_page_and_the_webhook_is_not_saved() {
    let mut story = Story::wrapped(true);
    story.reports(Event::Output { bytes: 39 });
    story.after(8 * MINUTE);
    let saved = serde_json::to_string(&story.run).unwrap();
    assert!(!saved.contains("secret-topic"));
    story.run = serde_json::from_str(&saved).unwrap();
    story.look();
    story.reports(Event::Output { bytes: 39 });
    assert_eq!(
        (story.after(10 * MINUTE), story.pages.len()),
        (State::Stalled, 1)
    );
}

#[test]
fn a_hooked_run_moves_by_its_events_or_by_its_transcript() {
    let mut story = Story::hooked();
    for _ in 0..5 {
        story.runs("ls", false);
        assert_eq!(story.after(5 * MINUTE), State::Working);
        story.files.bytes += 100;
        assert_eq!(story.after(5 * MINUTE), State::Working);
    }
    assert_eq!(story.after(3 * MINUTE), State::Stalled);
    story.reports(Event::ToolStarted(call("ls")));
    assert_eq!(story.run.state, State::Working);
}

#[test]
fn the_same_failing_command_is_a_loop_with_its_count_until_it_passes() {
    let mut story = Story::hooked();
    (0..2).for_each(|_| story.runs("npm test", true));
    assert_eq!(story.trouble(), None);
    story.runs("npm  test", true);
    story.runs("cat log", false);
    story.runs("npm test", true);
    assert_eq!(story.run.state, State::Stalled);
    assert_eq!(
        story.trouble().unwrap(),
        "looping, the same command has failed 4 times: npm test"
    );
    story.runs("npm test", false);
    assert_eq!((story.run.state, story.pages.len()), (State::Working, 1));
}

#[test]
fn editing_between_failures_is_work_until_it_has_gone_on_ten_times() {
    let mut story = Story::hooked();
    for round in 1..=12 {
        story.runs("edit", false);
        story.runs("npm test", true);
        assert_eq!(story.trouble().is_some(), round >= 10, "{round}");
    }
    (0..3).for_each(|_| story.runs("edit", false));
    assert_eq!((story.run.state, story.pages.len()), (State::Working, 1));
}

#[test]
fn different_failures_or_different_subagents_are_no_loop() {
    let mut story = Story::hooked();
    for id in ["a", "b", "c", "d"] {
        story.runs(id, true);
        let subagent = Subagent {
            id: id.into(),
            kind: String::new(),
        };
        story.reports_from(
            Some(subagent),
            Event::ToolEnded {
                call: call("make"),
                failed: true,
            },
        );
    }
    assert_eq!(story.trouble(), None);
}

#[test]
fn a_loop_keeps_its_alert_through_a_prompt_and_ends_with_the_turn() {
    let mut story = Story::hooked();
    (0..3).for_each(|_| story.runs("make", true));
    let alert = story.run.alerts().remove(0);
    story.reports(Event::Waiting {
        text: "Run make?".into(),
    });
    assert!(story.run.state == State::Blocked && story.run.alerts().contains(&alert));
    story.reports(Event::TurnEnded {
        message: None,
        background: None,
    });
    assert_eq!((story.run.state, story.trouble()), (State::Idle, None));
}

#[test]
fn idling_on_unverified_work_pages_once_and_names_none_of_it() {
    let mut story = Story::hooked();
    let description = Some("deploy".to_owned());
    let task = Task {
        id: "a".into(),
        kind: PieceKind::Shell,
        description,
        file: None,
        timeout: None,
    };
    story.reports(Event::TurnEnded {
        message: None,
        background: Some(vec![task]),
    });
    assert_eq!(
        (story.after(29 * MINUTE), story.pages.len()),
        (State::Idle, 0)
    );
    assert_eq!(
        (story.after(90 * MINUTE), story.pages.len()),
        (State::Idle, 1)
    );
    assert!(!story.pages[0].contains("deploy") && !story.run.file_note().contains("deploy"));
}

#[test]
fn a_block_in_the_status_file_pages_once_however_often_it_is_written() {
    let mut story = Story::wrapped(true);
    story.files(State::Blocked, "Overwrite?");
    story.files(State::Blocked, "Overwrite? (still waiting)");
    story.reports(Event::Output { bytes: 10 });
    assert_eq!(story.after(60 * MINUTE), State::Blocked);
    story.files(State::Working, "");
    story.files(State::Blocked, "Push?");
    assert_eq!(
        story.pages,
        [
            "Agent job is blocked: Overwrite?",
            "Agent job is blocked: Push?"
        ]
    );
    story.reports(Event::Exited {
        exit: Exit::Code { code: 3 },
    });
    assert_eq!(story.run.file_note(), "exit code 3");
}

#[test]
fn a_block_that_both_a_hook_and_the_file_tell_of_is_one_and_ends_when_the_agent_goes_on() {
    let mut story = Story::hooked();
    story.reports(Event::Waiting {
        text: "Run make?".into(),
    });
    story.files(State::Blocked, "Claude needs your permission");
    assert_eq!((story.run.requests().len(), story.pages.len()), (1, 1));
    story.runs("make", false);
    story.files(State::Blocked, "written late");
    story.runs("ls", false);
    assert_eq!(story.run.state, State::Working);
}

#[test]
fn a_guess_is_marked_wherever_it_is_told_and_a_written_state_is_not() {
    let mut story = Story::wrapped(false);
    story.run.guessed(Guess::Idle, story.now);
    assert_eq!(
        (story.run.state, story.run.file_note().as_str()),
        (State::Idle, "(a guess)")
    );
    story
        .run
        .guessed(Guess::Blocked("Proceed?".into()), story.now);
    story.deliver();
    assert_eq!(story.pages, ["Agent job is blocked: (a guess) Proceed?"]);
    assert_eq!(
        story.run.gist(&story.run.alerts()[0]).text,
        "(a guess) Proceed?"
    );
    for state in [State::Idle, State::Blocked] {
        story.files(state, "Waiting for CI");
        assert_eq!(
            (story.run.state, story.run.file_note().as_str()),
            (state, "Waiting for CI")
        );
        assert!(!story.run.card("").guess);
    }
}

#[test]
fn words_in_the_status_file_are_neither_progress_nor_an_exit() {
    let mut story = Story::wrapped(true);
    story.files(State::Done, "finished");
    for _ in 0..6 {
        assert_eq!(story.run.state, State::Working);
        story.files(State::Working, "nearly there");
        story.after(MINUTE);
    }
    assert_eq!(story.run.state, State::Stalled);
}

#[test]
fn an_agent_that_asks_after_its_wrapper_has_ended_is_a_new_run() {
    let (mut story, mut tracker) = (Story::wrapped(false), Runs::default());
    let origin = Origin {
        key: "agent".into(),
        process: Some(Process { pid: 3, start: 2 }),
        ..Origin::default()
    };
    story.run.adopt(&origin);
    story.reports(Event::Exited {
        exit: Exit::Code { code: 0 },
    });
    let id = tracker.insert(story.run);
    let run_for = |event| {
        tracker
            .run_for(&Report {
                origin: origin.clone(),
                events: vec![event],
                ..Report::default()
            })
            .map(|run| run.id().clone())
    };
    let ask = beckon_protocol::request::Ask::Notice {
        text: "May I?".into(),
    };
    assert_eq!(
        run_for(Event::Asked(crate::event::Asked::new(
            "id".parse().unwrap(),
            call("make"),
            ask,
            Dialog::Shown
        ))),
        None
    );
    assert_eq!(run_for(Event::Closing), id, "its last word is no news");
}
