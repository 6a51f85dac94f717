//! What the watchdog, the loop rule and a run's files make of its state, and which pages that is worth.

#[cfg(test)]
mod tests;

use super::Tracker;
use super::loops::Loops;
use super::open::{Open, Pause};
use super::run::{MAX_NAME_CHARS, Run};
use super::watchdog::{Sample, Trouble, Watchdog};
use crate::text;
use crate::tracker::event::{Dialog, Event, Origin};
use crate::tracker::guess::mark_guess;
use crate::tracker::{Process, exit_note};
use beckon_protocol::Millis;
use beckon_protocol::card::Tick;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::{Reason, State};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

/// Stands for a call id in the request that `status.json` opens.
const FROM_FILE: &str = "status.json";
/// How the key of a block's page starts.
const BLOCK: &str = "Blocked";
const NO_NOTE: &str = "no note was given";
/// More than the alerts that a run can have at once, other than its requests.
const MAX_PAGES_REMEMBERED: usize = 16;
/// Declared waits at once. Past it the oldest goes.
const MAX_SLEEPS: usize = 16;

/// How the daemon came to know a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// By its hooks or its wrapper.
    #[default]
    Reports,
    /// By files that another program writes there.
    Folder(PathBuf),
    /// By its process alone.
    Process,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Supervision {
    pub source: Source,
    /// The ledger has its spawn, and its end.
    pub recorded: (bool, bool),
    /// Its process is still below its parent's, where a shell will see it exit.
    pub attached: bool,
    /// Its wrapper's webhook. That is a secret, which the wrapper tells each new daemon.
    #[serde(skip)]
    pub page_url: Option<String>,
    pub(super) watchdog: Watchdog,
    #[serde(skip)]
    loops: Loops,
    /// The waits that calls have declared, by call: when each began, and its length.
    #[serde(skip)]
    sleeps: VecDeque<(String, Millis, Millis)>,
    /// What another program last wrote in `status.json`, until the run itself shows otherwise.
    pub(super) said: Option<(State, String)>,
    paged: VecDeque<String>,
}

/// Something to send to the webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// The same for as long as its cause lasts.
    pub key: String,
    pub text: String,
    /// The agent whose limit it tells of, and until when.
    pub limit: Option<(String, Option<Millis>)>,
}

impl Tracker {
    /// Gives a run that was known by its process alone to the agent that now reports from it. Where the hooks run
    /// in a server that all of the user's terminals share, `served` is the run of this session's terminal.
    pub fn claim(&mut self, origin: &Origin, processes: &[Process], served: Option<RunId>) -> Option<RunId> {
        let is_free = |run: &&Run| run.supervision.source == Source::Process && !run.is_done();
        let id = self.nearest(processes).filter(is_free).map(|run| run.id.clone()).or(served)?;
        self.update(&id, |run| {
            run.adopt(origin);
            run.supervision.source = Source::Reports;
        });
        self.index(&id);
        Some(id)
    }
}

impl Run {
    /// For a run that reports nothing.
    pub fn found(&mut self, source: Source, name: &str, now: Millis) {
        self.supervision.source = source;
        (self.first_prompt, self.in_turn) = (Some(text::line(name, MAX_NAME_CHARS)), true);
        self.restate(now, "a look at its process or files");
    }

    /// For an agent that has yet to run its first hook.
    pub fn found_starting(&mut self, command: &str) {
        self.supervision.source = Source::Process;
        self.first_prompt = Some(text::line(command, MAX_NAME_CHARS));
    }

    /// The id of a run that another program keeps, which is also its name.
    pub(super) fn filed_id(&self) -> Option<&str> {
        self.first_prompt.as_deref().filter(|_| matches!(self.supervision.source, Source::Folder(_)))
    }

    /// Where its run files are.
    pub fn folder(&self) -> Option<&Path> {
        match &self.supervision.source {
            Source::Folder(folder) => Some(folder),
            _ => self.wrapped.as_ref()?.folder.as_deref(),
        }
    }

    /// Takes note of an event that the agent itself reported, which is movement.
    pub(super) fn stirred(&mut self, event: &Event, scope: Option<&str>, now: Millis) {
        let Supervision { source, watchdog, loops, said, .. } = &mut self.supervision;
        match event {
            Event::ToolEnded { call, failed } => loops.ended(call, scope, *failed, now),
            Event::Started | Event::Prompted { text: Some(_) } | Event::TurnEnded { .. } => *loops = Loops::default(),
            Event::Prompted { .. } | Event::ToolStarted(_) | Event::Asked(_) | Event::Compacting { .. } => {}
            _ => return,
        }
        watchdog.clear();
        *said = None;
        // A question may come from `ask`, in a worker that still reports nothing.
        if *source == Source::Process && !matches!(event, Event::Asked(_)) {
            *source = Source::Reports;
        }
        if scope.is_none() {
            self.withdraw(is_filed, now);
        }
    }

    /// The daemon is looking at the run. Gives whether to take a sample, with ticks of this length.
    pub fn wants_sample(&mut self, length: Millis, now: Millis) -> bool {
        self.supervision.watchdog.looked(now);
        !self.is_done() && self.supervision.watchdog.wants_sample(length, now)
    }

    /// Nothing shows how much it has written, so it is not judged.
    pub fn unmeasured(&mut self) {
        self.supervision.watchdog.clear();
    }

    pub(super) fn sleeps(&mut self, call: String, length: Millis, at: Millis) {
        let sleeps = &mut self.supervision.sleeps;
        sleeps.retain(|(other, ..)| *other != call);
        if length > 0 {
            sleeps.truncate(MAX_SLEEPS - 1);
            sleeps.push_front((call, at, length));
        }
    }

    /// When the oldest call began of those that are timed by their commands' output.
    pub fn command_since(&self) -> Option<Millis> {
        self.calls.iter().filter(|running| running.call.timeout_restarts).map(|running| running.since).min()
    }

    pub fn command_wrote(&mut self, now: Millis) {
        for running in self.calls.iter_mut().filter(|running| running.call.timeout_restarts) {
            running.timed_from = now;
        }
    }

    pub fn sampled(&mut self, sample: Sample, now: Millis) -> Option<Tick> {
        let Supervision { watchdog, sleeps, .. } = &mut self.supervision;
        let timeouts = self.calls.iter().filter_map(|running| Some((running.timed_from, running.call.timeout?)));
        let sleeps = sleeps.iter().filter(|(_, since, _)| self.turn_began <= Some(*since));
        let waits = timeouts.chain(sleeps.map(|&(_, since, length)| (since, length)));
        let deadlines = waits.map(|(since, length)| since.saturating_add(length).saturating_add(watchdog.slept));
        let waiting = deadlines.max().is_some_and(|deadline| now < deadline);
        let tick = watchdog.sample(self.output, sample, waiting, now);
        self.restate(now, "the watchdog");
        tick
    }

    /// Another program wrote this in `status.json`. Only an exit ends a run, so `done` is just a note.
    pub fn filed(&mut self, state: State, note: &str, now: Millis) {
        if self.is_done() {
            return;
        }
        if self.is_bare() {
            // What is written outweighs what was guessed from its terminal.
            self.open.retain(|open| !open.vague);
            self.in_turn = true;
        }
        let notice = || Open::notice(if note.is_empty() { NO_NOTE } else { note }, Dialog::Shown, now);
        if state != State::Blocked {
            self.withdraw(is_filed, now);
        } else if let Some(open) = self.open.iter_mut().find(|open| is_filed(open)) {
            open.reword(notice());
        } else if self.open.is_empty() {
            self.add(Open { call: Some(FROM_FILE.into()), ..notice() });
        }
        if state != State::Blocked {
            self.last_message = Some(note.to_owned()).filter(|note| !note.is_empty()).or(self.last_message.take());
        }
        self.supervision.said = Some((state, note.to_owned()));
        self.restate(now, "its run files");
    }

    /// The state of a run whose events alone make it `reported`.
    pub(super) fn supervised_state(&mut self, reported: State) -> State {
        let Supervision { watchdog, loops, said, .. } = &mut self.supervision;
        let state = match said {
            Some((said @ (State::Idle | State::Stalled), _)) if reported == State::Working => *said,
            _ => reported,
        };
        match state {
            State::Working | State::Stalled => watchdog.compare(self.output, None),
            State::Blocked => watchdog.clear(),
            State::Idle | State::Done => {
                watchdog.clear();
                *loops = Loops::default();
            }
        }
        if state == State::Working && self.stuck().is_some() { State::Stalled } else { state }
    }

    /// A stall or a loop. A loop lasts through the permission prompts of its retries, and so pages once.
    pub(super) fn stuck(&self) -> Option<Trouble> {
        let Supervision { watchdog, loops, said, .. } = &self.supervision;
        let filed = said.as_ref().filter(|(said, _)| *said == State::Stalled && self.state == State::Stalled);
        let filed = filed.map(|(_, note)| Trouble { since: self.since, evidence: note.clone() });
        watchdog.stall.as_ref().or(loops.trouble()).cloned().or(filed)
    }

    /// The note of its run files, which has nothing of its current tool or its background work's list.
    pub fn file_note(&self) -> String {
        let said =
            self.supervision.said.as_ref().filter(|(said, _)| *said != State::Blocked).map(|(_, note)| note.clone());
        let asked = self.open.first().map(|open| open.shown.title.clone());
        let ended = self.exit.map(exit_note).filter(|note| !note.is_empty());
        let note = asked.or(ended).or(self.trouble()).or(said.filter(|_| !self.is_done()));
        mark_guess(note.unwrap_or_default(), self.is_guessed())
    }

    /// What the webhook has yet to take. A block is one page, however many requests overlap in it.
    pub fn pages_due(&self) -> Vec<Page> {
        let page = |key: String, what: &str, note: String, pause: Option<Pause>| Page {
            key,
            text: text::printable(&format!("Agent {} {what}: {note}", self.public_id())),
            limit: pause.map(|pause| (self.origin.agent.clone(), pause.until)),
        };
        let mut pages = Vec::new();
        if self.state == State::Blocked && self.open.iter().any(|open| !self.awaits_its_time(open)) {
            let pause = self.open.first().and_then(|open| open.pause);
            pages.push(page(format!("{BLOCK}-{}", self.since), "is blocked", self.file_note(), pause));
        }
        for alert in self.alerts().into_iter().filter(|alert| alert.reason == Reason::Stalled && !alert.quiet) {
            pages.push(page(
                format!("Stalled-{}", alert.since),
                "is stalled",
                self.trouble().unwrap_or_default(),
                None,
            ));
        }
        if let Some(ending) = self.ending.as_ref().filter(|ending| ending.pages) {
            // The error that it ended on may have been paged as a block already.
            let key = ending.block.map_or_else(|| "Failed".to_owned(), |since| format!("{BLOCK}-{since}"));
            pages.push(page(key, "has failed", self.cause_of_end(), ending.pause));
        }
        pages.retain(|page| !self.supervision.paged.contains(&page.key));
        pages
    }

    pub fn paged(&mut self, page: &Page) {
        if self.supervision.paged.len() == MAX_PAGES_REMEMBERED {
            self.supervision.paged.pop_front();
        }
        self.supervision.paged.push_back(page.key.clone());
    }
}

fn is_filed(open: &Open) -> bool {
    open.call.as_deref() == Some(FROM_FILE)
}

impl Page {
    pub fn is_block(&self) -> bool {
        self.key.starts_with(BLOCK)
    }
}
