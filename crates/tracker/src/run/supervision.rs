//! What the watchdog, the loop rule and a run's files make of its state, and which pages that is worth.

#[cfg(test)]
mod tests;

use super::Run;
use super::loops::Loops;
use super::open::{Open, Pause};
use super::watchdog::{Sample, TickLength, Trouble, Watchdog};
use crate::event::{Dialog, Event};
use crate::exit_note;
use crate::guess::mark_guess;
use beckon_protocol::Millis;
use beckon_protocol::card::Tick;
use beckon_protocol::update::{Reason, State};
use beckon_redact::text;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

/// Stands for a call id in the request that `status.json` opens.
const FROM_FILE: &str = "status.json";
/// How the key of a block's page starts. Keys are saved, so this is part of a run's file.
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

/// How much of a run the ledger has. In its file, that is whether it has its spawn, and whether its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(bool, bool)", into = "(bool, bool)")]
pub enum Ledger {
    #[default]
    Nothing,
    Spawn,
    SpawnAndEnd,
}

impl From<(bool, bool)> for Ledger {
    fn from(saved: (bool, bool)) -> Self {
        match saved {
            (false, _) => Self::Nothing,
            (true, false) => Self::Spawn,
            (true, true) => Self::SpawnAndEnd,
        }
    }
}

impl From<Ledger> for (bool, bool) {
    fn from(ledger: Ledger) -> Self {
        (ledger != Ledger::Nothing, ledger == Ledger::SpawnAndEnd)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Supervision {
    source: Source,
    recorded: Ledger,
    /// Its process is still below its parent's, where a shell will see it exit.
    attached: bool,
    /// Its wrapper's webhook. That is a secret, which the wrapper tells each new daemon.
    #[serde(skip)]
    page_url: Option<String>,
    /// The wrapped command's output so far, without what only redraws.
    #[serde(skip)]
    output: u64,
    watchdog: Watchdog,
    #[serde(skip)]
    loops: Loops,
    /// The waits that calls have declared, by call: when each began, and its length.
    #[serde(skip)]
    sleeps: VecDeque<(String, Millis, Millis)>,
    /// What another program last wrote in `status.json`, until the run itself shows otherwise.
    said: Option<(State, String)>,
    paged: VecDeque<String>,
}

/// Something to send to the webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// The same for as long as its cause lasts.
    pub key: String,
    pub text: String,
    pub is_block: bool,
    /// The agent whose limit it tells of, and until when.
    pub limit: Option<(String, Option<Millis>)>,
}

impl Supervision {
    pub fn of_found(source: Source, attached: bool) -> Self {
        Self {
            source,
            attached,
            ..Self::default()
        }
    }

    pub fn set_page_url(&mut self, page_url: Option<String>) {
        self.page_url = page_url;
    }

    /// An agent reports for it from now on.
    pub fn adopted(&mut self) {
        self.source = Source::Reports;
    }

    /// Whether another program has written that it is idle.
    pub fn is_said_to_be_idle(&self) -> bool {
        matches!(self.said, Some((State::Idle, _)))
    }
}

impl Run {
    pub fn source(&self) -> &Source {
        &self.supervision.source
    }

    pub fn is_attached(&self) -> bool {
        self.supervision.attached
    }

    pub fn ledger(&self) -> Ledger {
        self.supervision.recorded
    }

    pub fn page_url(&self) -> Option<&str> {
        self.supervision.page_url.as_deref()
    }

    /// The watchdog's, oldest first.
    pub fn ticks(&self) -> &VecDeque<Tick> {
        self.supervision.watchdog.ticks()
    }

    pub(super) fn next_tick(&self) -> Option<Millis> {
        self.supervision.watchdog.next_tick()
    }

    pub(super) fn detached(&mut self) {
        self.supervision.attached = false;
    }

    pub(super) fn entered_in_ledger(&mut self) {
        self.supervision.recorded = if self.is_done() {
            Ledger::SpawnAndEnd
        } else {
            Ledger::Spawn
        };
    }

    pub(super) fn wrote(&mut self, total: u64) {
        self.supervision.output = total;
    }

    /// The id of a run that another program keeps, which is also its name.
    pub(super) fn filed_id(&self) -> Option<&str> {
        self.story
            .first_prompt()
            .filter(|_| matches!(self.supervision.source, Source::Folder(_)))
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
        let Supervision {
            source,
            watchdog,
            loops,
            said,
            ..
        } = &mut self.supervision;
        match event {
            Event::ToolEnded { call, failed } => loops.ended(call, scope, *failed, now),
            Event::Started | Event::Prompted { text: Some(_) } | Event::TurnEnded { .. } => {
                *loops = Loops::default()
            }
            Event::Prompted { .. }
            | Event::ToolStarted(_)
            | Event::Asked(_)
            | Event::Compacting { .. } => {}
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

    pub(super) fn watched(&mut self, tick: Millis, now: Millis) {
        self.supervision.watchdog.looked(tick, now);
    }

    pub fn wants_sample(&self, now: Millis) -> bool {
        !self.is_done() && self.supervision.watchdog.wants_sample(now)
    }

    /// Its files count as they were when they were last read, so a run that hangs with them is stalled.
    pub(super) fn sampled_unread(&mut self, now: Millis) {
        if matches!(self.source(), Source::Folder(_)) {
            return;
        }
        let watchdog = &self.supervision.watchdog;
        let sample = Sample {
            bytes: watchdog.last_files(),
            stopped: false,
        };
        self.watched(watchdog.length().unwrap_or(TickLength::default().0), now);
        if self.wants_sample(now) {
            self.sampled(sample, now);
        }
    }

    pub(super) fn unmeasured(&mut self) {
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
        self.calls
            .iter()
            .filter(|running| running.call.timeout_restarts)
            .map(|running| running.since)
            .min()
    }

    pub(super) fn sampled(&mut self, sample: Sample, now: Millis) {
        let Supervision {
            watchdog,
            sleeps,
            output,
            ..
        } = &mut self.supervision;
        let timeouts = self
            .calls
            .iter()
            .filter_map(|running| Some((running.timed_from, running.call.timeout?)));
        let sleeps = sleeps
            .iter()
            .filter(|(_, since, _)| self.turn.began() <= Some(*since));
        let waits = timeouts.chain(sleeps.map(|&(_, since, length)| (since, length)));
        let deadlines = waits.map(|(since, length)| {
            since
                .saturating_add(length)
                .saturating_add(watchdog.slept())
        });
        let waiting = deadlines.max().is_some_and(|deadline| now < deadline);
        watchdog.sample(*output, sample, waiting, now);
        self.restate(now, "the watchdog");
    }

    /// Only an exit ends a run, so `done` is just a note.
    pub(super) fn filed(&mut self, state: State, note: &str, now: Millis) {
        if self.is_done() {
            return;
        }
        if self.is_bare() {
            // What is written outweighs what was guessed from its terminal.
            self.open.retain(|open| !open.is_vague());
            self.turn.assume(true);
        }
        let notice = Open::notice(
            if note.is_empty() { NO_NOTE } else { note },
            Dialog::Shown,
            &mut self.ids,
            now,
        );
        if state != State::Blocked {
            self.withdraw(is_filed, now);
        } else if let Some(open) = self.open.iter_mut().find(|open| is_filed(open)) {
            open.reword(notice);
        } else if self.open.is_empty() {
            self.add(Open {
                call: Some(FROM_FILE.into()),
                ..notice
            });
        }
        if state != State::Blocked && !note.is_empty() {
            self.story.set_last_message(Some(note));
        }
        self.supervision.said = Some((state, note.to_owned()));
        self.restate(now, "its run files");
    }

    /// The state of a run whose events alone make it `reported`.
    pub(super) fn supervised_state(&mut self, reported: State) -> State {
        let Supervision {
            watchdog,
            loops,
            said,
            output,
            ..
        } = &mut self.supervision;
        let state = match said {
            Some((said @ (State::Idle | State::Stalled), _)) if reported == State::Working => *said,
            _ => reported,
        };
        match state {
            State::Working | State::Stalled => watchdog.compare(*output, None),
            State::Blocked => watchdog.clear(),
            State::Idle | State::Done => {
                watchdog.clear();
                *loops = Loops::default();
            }
        }
        if state == State::Working && self.stuck().is_some() {
            State::Stalled
        } else {
            state
        }
    }

    /// A stall or a loop. A loop lasts through the permission prompts of its retries, and so pages once.
    pub(super) fn stuck(&self) -> Option<Trouble> {
        let Supervision {
            watchdog,
            loops,
            said,
            ..
        } = &self.supervision;
        let filed = said
            .as_ref()
            .filter(|(said, _)| *said == State::Stalled && self.state == State::Stalled);
        let filed = filed.map(|(_, note)| Trouble {
            since: self.since,
            evidence: note.clone(),
        });
        watchdog.stall().or(loops.trouble()).cloned().or(filed)
    }

    /// The note of its run files, which has nothing of its current tool or its background work's list.
    pub fn file_note(&self) -> String {
        let said = self
            .supervision
            .said
            .as_ref()
            .filter(|(said, _)| *said != State::Blocked)
            .map(|(_, note)| note.clone());
        let asked = self.open.first().map(|open| open.shown.title.clone());
        let ended = self.exit.map(exit_note).filter(|note| !note.is_empty());
        let note = asked
            .or(ended)
            .or(self.trouble())
            .or(said.filter(|_| !self.is_done()));
        mark_guess(note.unwrap_or_default(), self.is_guessed())
    }

    /// What the webhook has yet to take. A block is one page, however many requests overlap in it.
    pub fn pages_due(&self) -> Vec<Page> {
        let page = |key: String, what: &str, note: String, pause: Option<Pause>| Page {
            key,
            is_block: false,
            text: text::printable(&format!("Agent {} {what}: {note}", self.public_id())),
            limit: pause.map(|pause| (self.origin.agent.clone(), pause.until)),
        };
        let mut pages = Vec::new();
        if self.state == State::Blocked && self.open.iter().any(|open| !self.awaits_its_time(open))
        {
            let pause = self.open.first().and_then(|open| open.pause);
            let page = page(
                format!("{BLOCK}-{}", self.since),
                "is blocked",
                self.file_note(),
                pause,
            );
            pages.push(Page {
                is_block: true,
                ..page
            });
        }
        for alert in self
            .alerts()
            .into_iter()
            .filter(|alert| alert.reason == Reason::Stalled && !alert.quiet)
        {
            pages.push(page(
                format!("Stalled-{}", alert.since),
                "is stalled",
                self.trouble().unwrap_or_default(),
                None,
            ));
        }
        if let Some(ending) = self.ending.as_ref().filter(|ending| ending.pages) {
            // The error that it ended on may have been paged as a block already.
            let key = ending
                .block
                .map_or_else(|| "Failed".to_owned(), |since| format!("{BLOCK}-{since}"));
            pages.push(Page {
                is_block: ending.block.is_some(),
                ..page(key, "has failed", self.cause_of_end(), ending.pause)
            });
        }
        pages.retain(|page| !self.supervision.paged.contains(&page.key));
        pages
    }

    pub(super) fn paged(&mut self, page: &Page) {
        if self.supervision.paged.len() == MAX_PAGES_REMEMBERED {
            self.supervision.paged.pop_front();
        }
        self.supervision.paged.push_back(page.key.clone());
    }
}

fn is_filed(open: &Open) -> bool {
    open.call.as_deref() == Some(FROM_FILE)
}
