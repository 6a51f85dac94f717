//! Looks at what a run leaves outside its hooks (its status file, transcript, terminal and child
//! processes), and tells a draft of the run what it finds. Any of this can block, so it never runs on the main thread.

mod samples;
mod shells;
mod stillness;
mod transcript;

use crate::agents::{self, Evidence, Shown, StatusFile};
use crate::supervise::survey;
use crate::sys::home::Home;
use crate::sys::process::{self, ProcessExt};
use crate::sys::{clock, files, terminal};
use beckon_protocol::Millis;
use beckon_protocol::card::{Exit, PieceKind};
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::MAX_ASK_BYTES;
use beckon_protocol::update::State;
use beckon_redact::text;
use beckon_tracker::event::{Event, Status};
use beckon_tracker::{Change, Piece, Run, RunDraft};
use shells::Shells;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use stillness::Stillness;
use transcript::Cursor;

/// How much of a transcript the first check of background work reads.
const HISTORY_BYTES: u64 = 8 * 1024 * 1024;
/// How far back to look for what has just happened.
const RECENT_BYTES: u64 = 512 * 1024;
const MAX_STATUS_BYTES: u64 = 64 * 1024;
const MAX_WORDS_CHARS: usize = 8000;

/// What a look knows of the host.
pub struct Setting {
    pub home: Home,
    /// The watchdog's, for a run that has none of its own.
    pub tick: Millis,
    /// The wrapper's last sight of a still screen.
    pub screen: Option<String>,
}

/// One for each run.
#[derive(Default)]
pub struct Probe {
    recent: Cursor,
    history: Cursor,
    stillness: Stillness,
    shells: Shells,
    /// The agent's terminal, if something else keeps that open. The outer `None` is before the first look.
    window: Option<Option<PathBuf>>,
    /// The agent's child processes when each request opened, none of which is its command.
    children: HashMap<RequestId, Vec<u32>>,
    call_logs: HashMap<PathBuf, Cursor>,
}

impl Probe {
    pub fn look(&mut self, run: &mut RunDraft, setting: &Setting) {
        let evidence = evidence(run);
        // The file is read before the keys, so that a dialog is never seen to close ahead of the key that closed it.
        let status = evidence.and_then(|evidence| status_file(run, evidence));
        self.window.get_or_insert_with(|| window_of(run));
        read_keys(run);
        read_plans(run);
        if let Some(evidence) = evidence {
            self.commands(run, evidence);
            let said = status.as_ref().and_then(|file| file.status);
            // Only the transcript says why a turn has ended that no hook has told the end of.
            if run.origin().headless || said == Some(Status::Idle) {
                replay(&mut self.recent, RECENT_BYTES, run, evidence);
            }
            if let Some(file) = status {
                tell_status(file, run);
            }
            if said.is_none() || run.state() != State::Working || run.awaits_sequel(run.now()) {
                replay(&mut self.recent, RECENT_BYTES, run, evidence);
            }
            self.queued_calls(run, evidence);
            self.shells.look(run, evidence);
            self.stillness
                .look(run, evidence, setting.screen.as_deref());
        }
        if run.background_is_due(run.now()) {
            if let Some(evidence) = evidence {
                self.background(run, evidence);
            }
            run.tell(Change::BackgroundChecked);
        }
        run.tell(Change::Looked);
        samples::sample(run, setting);
    }

    /// How the agent has ended, where the system does not say: its terminal has gone with it.
    pub fn hang_up(&self) -> Option<Exit> {
        let window = self.window.as_ref()?.as_ref()?;
        (!window.exists()).then_some(Exit::Signal {
            signal: libc::SIGHUP,
        })
    }

    fn background(&mut self, run: &mut RunDraft, evidence: &Evidence) {
        if run.has_lost_its_pieces() {
            recall(&mut self.history, run, evidence);
        }
        for piece in run.pieces().to_vec() {
            piece_file(&piece, run, evidence);
        }
        replay(&mut self.history, HISTORY_BYTES, run, evidence);
    }

    /// A Yes to one of several dialogs changes no status, but the agent may log the call that it then makes.
    fn queued_calls(&mut self, run: &mut RunDraft, evidence: &Evidence) {
        let (Some(since), Some(folder)) =
            (run.queue_touched_since(), run.origin().call_logs.clone())
        else {
            return self.call_logs.clear();
        };
        let mut calls = Vec::new();
        for log in logs_in(&folder, run.started()) {
            let cursor = self.call_logs.entry(log.clone()).or_default();
            cursor.read(&log, RECENT_BYTES, |line| {
                calls.extend((evidence.logged_call)(line, &log, run.origin()))
            });
        }
        for call in calls.into_iter().filter(|call| call.at > since) {
            run.tell(Change::QueuedCallBegan { tool: call.tool });
        }
    }

    /// A Yes at the keyboard sends no event until the command ends, but its process can be seen.
    fn commands(&mut self, run: &mut RunDraft, evidence: &Evidence) {
        self.children
            .retain(|id, _| run.requests().iter().any(|open| open.shown().id == *id));
        let Some(agent) = run
            .origin()
            .process
            .filter(|_| run.state() == State::Blocked)
        else {
            return;
        };
        let children = process::children(agent.pid);
        let mut started = Vec::new();
        // In a shared process the command may be another run's. Its API tells of the requests that it carries.
        for open in run
            .requests()
            .iter()
            .filter(|open| !run.origin().shared || open.shown().terminal_only.is_some())
        {
            let before = self
                .children
                .entry(open.shown().id.clone())
                .or_insert_with(|| children.clone());
            let runs_it = |&pid: &u32| {
                open.command().is_some_and(|command| {
                    (evidence.runs_command)(&process::command_line(pid), &command)
                })
            };
            // One process settles one request, also where two ask for the same command.
            let claimed = |pid: &u32| started.iter().any(|(_, other)| other == pid);
            let found = children
                .iter()
                .copied()
                .filter(|pid| !before.contains(pid) && !claimed(pid))
                .find(runs_it);
            started.extend(found.map(|pid| (open.shown().id.clone(), pid)));
        }
        for (request, pid) in started {
            for before in self.children.values_mut() {
                before.push(pid);
            }
            run.tell(Change::CommandStarted(request));
        }
    }
}

/// A terminal that only the agent holds also closes when the agent crashes, so its closing shows nothing.
fn window_of(run: &Run) -> Option<PathBuf> {
    let launcher = survey::with_launchers(run.origin().process?).pop()?;
    process::terminal(launcher.pid).filter(|own| {
        launcher
            .parent()
            .and_then(|shell| process::terminal(shell.pid))
            .as_ref()
            == Some(own)
    })
}

fn evidence(run: &Run) -> Option<&'static Evidence> {
    agents::find(&run.origin().agent)?.evidence.as_ref()
}

pub fn read_keys(run: &mut RunDraft) {
    // An agent that has just exited has lost its terminal, and its wrapper has not.
    // And the agent's own terminal also has the keys that a wrapper presses, which are no person's.
    let agent = run.origin().process.filter(|_| run.typed_agent().is_none());
    let mut processes = agent.into_iter().chain(run.owner());
    let Some(device) = processes.find_map(|process| process::terminal(process.pid)) else {
        return;
    };
    let Some(stamp) = terminal::last_input(&device) else {
        return;
    };
    run.tell(Change::InputSeen(stamp));
    if run.wants_each_input() && terminal::watch_for_input(&device, run.now()) {
        run.tell(Change::WatchingInput);
    }
}

fn read_plans(run: &mut RunDraft) {
    let files = run
        .requests()
        .iter()
        .filter_map(|open| Some((open.shown().id.clone(), open.plan_file()?.to_owned())));
    for (request, file) in Vec::from_iter(files) {
        // One byte over the limit is enough to show that it is too large.
        if let Some(text) = files::tail(&file, MAX_ASK_BYTES as u64 + 1) {
            run.tell(Change::PlanRead { request, text });
        }
    }
}

/// The files one folder down that have been written since then.
fn logs_in(folder: &Path, since: Millis) -> Vec<PathBuf> {
    let entries = |folder: &Path| {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let is_new = |file: &PathBuf| {
        file.metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|written| clock::millis(written) >= since)
    };
    entries(folder)
        .flat_map(|server| entries(&server))
        .filter(is_new)
        .collect()
}

fn status_file(run: &Run, evidence: &Evidence) -> Option<StatusFile> {
    let path = run.origin().status_file.as_ref()?;
    path.metadata()
        .ok()
        .filter(|file| file.is_file() && file.len() <= MAX_STATUS_BYTES)?;
    (evidence.status)(&fs::read(path).ok()?, run.origin())
}

fn tell_status(file: StatusFile, run: &mut RunDraft) {
    run.tell(Change::Described {
        title: file.title,
        waiting_for: file.waiting_for,
    });
    if let Some(status) = file.status {
        run.tell(Change::Found {
            event: Event::Terminal { status },
            at: file.at,
        });
    }
}

fn replay(cursor: &mut Cursor, window: u64, run: &mut RunDraft, evidence: &Evidence) {
    if let Some(transcript) = run.origin().transcript.clone() {
        cursor.read(&transcript, window, |line| {
            tell((evidence.transcript)(line), run)
        });
    }
}

/// Finds the pieces that an earlier daemon knew. Those of an earlier process have ended with it.
fn recall(cursor: &mut Cursor, run: &mut RunDraft, evidence: &Evidence) {
    let (Some(reader), Some(transcript)) = (evidence.starts, run.origin().transcript.clone())
    else {
        return;
    };
    let mut starts = reader(run.origin().clone());
    let began = run.started();
    cursor.read(&transcript, HISTORY_BYTES, |line| {
        let shown = starts(line)
            .filter(|(at, _)| *at >= began)
            .or_else(|| (evidence.transcript)(line));
        tell(shown, run);
    });
}

fn tell(shown: Option<Shown>, run: &mut RunDraft) {
    let Some((at, events)) = shown else { return };
    for event in events {
        run.tell(Change::Found { event, at });
    }
}

/// A file that is being written is a sign of life, unless it is a subagent's and ends on its hand-back.
fn piece_file(piece: &Piece, run: &mut RunDraft, evidence: &Evidence) {
    let Some(file) = &piece.file else { return };
    let Ok(written) = file.metadata().and_then(|file| file.modified()) else {
        return;
    };
    let id = piece.id.clone();
    let is_subagent = piece.shown.kind == PieceKind::Subagent;
    let event = if is_subagent
        && transcript::last(file, RECENT_BYTES, evidence.handed_back) == Some(true)
    {
        Event::TaskEnded {
            id,
            evidence: "its own transcript ends on its hand-back".into(),
        }
    } else {
        Event::TaskAlive { id }
    };
    run.tell(Change::Found {
        event,
        at: clock::millis(written),
    });
}

/// What the agent wrote last, redacted. While a subagent asks, that is the subagent.
pub fn last_words(run: &Run) -> Option<String> {
    let asking = run.requests().first().and_then(|open| open.subagent());
    let own = run
        .pieces()
        .iter()
        .find(|piece| Some(piece.id.as_str()) == asking)
        .and_then(|piece| piece.file.as_ref());
    let mut files = own.into_iter().chain(&run.origin().transcript);
    let words = evidence(run)?.words;
    files
        .find_map(|file| transcript::last(file, RECENT_BYTES, words))
        .map(|words| text::excerpt(&words, MAX_WORDS_CHARS))
}
