//! The truth about this host's runs. Pure: reports and a time go in, state and effects come out. It
//! knows no agent by name, and holds only redacted text, but for the exact input of an open request.

mod answers;
mod background;
mod ending;
pub mod event;
pub mod guess;
mod identity;
mod keyboard;
mod loops;
mod notices;
mod open;
mod requests;
mod run;
mod sequels;
mod settling;
mod stamps;
mod steering;
mod supervision;
mod view;
mod watchdog;
mod wording;
mod wrapped;

#[cfg(test)]
mod tests;

pub use answers::refused;
pub use background::Piece;
pub use identity::{Lineage, Process, Project, process_key};
pub use open::Open;
pub use run::Run;
pub use supervision::{Page, Source};
pub use watchdog::{Sample, TickLength, process_word, span};
pub use wording::exit_note;

use crate::tracker::event::{Event, Origin, Report, Steer, Wrapped};
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::request::Choice;
use beckon_protocol::update::Audit;
use beckon_protocol::wire::MAX_RUNS_PER_HOST;
use std::collections::{BTreeSet, HashMap};

/// Finished runs that a host remembers; the relay keeps them for longer.
const MAX_FINISHED: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Ends the wait of the hook behind a request, with an answer or with none.
    Reply(RequestId, Option<Choice>),
    /// Writes the audit record of a settled request.
    Record(RequestId, Box<Audit>),
    /// Writes the record that follows a request's own, and says what the agent then did.
    Sequel(RequestId, Box<Audit>),
    /// Rings the bell and notifies the desktop, since the terminal shows nothing.
    Announce(String),
    /// Hands this to the run's listener.
    Steer(Steer),
    /// Ends the run's command by signals, since it has no turn that could be stopped.
    EndCommand,
}

/// Whether a device could answer a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Answerable,
    /// The relay is out of contact, since then.
    Lost(Millis),
    /// There is no fleet, or no approver in it who is connected or can be paged.
    Nobody,
}

/// What a run's rules may know beyond the run.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub now: Millis,
    pub reach: Reach,
}

/// Runs, indexed so that an update costs the same however many there are.
#[derive(Default)]
pub struct Tracker {
    runs: HashMap<RunId, Run>,
    by_key: HashMap<String, RunId>,
    by_process: HashMap<Process, RunId>,
    wakes: BTreeSet<(Millis, RunId)>,
    finished: BTreeSet<(Millis, RunId)>,
    changed: BTreeSet<RunId>,
    effects: Vec<(RunId, Effect)>,
}

impl Tracker {
    /// The run that a report is about.
    pub fn find(&self, origin: &Origin) -> Option<&Run> {
        let run = self.runs.get(self.by_key.get(&origin.key)?)?;
        // A session can be taken up again by another process, and is then a new run.
        (!run.is_done() || run.origin.process == origin.process || run.is_wrapper(origin)).then_some(run)
    }

    /// As [`Self::find`], but a session that is taken up again in a shared or unknown process is a new run too,
    /// and so is an agent that goes on after its wrapper.
    pub fn run_for(&self, report: &Report) -> Option<RunId> {
        let (origin, run) = (&report.origin, self.find(&report.origin)?);
        let was_wrapped = run.wrapped.is_some() && !run.is_wrapper(origin);
        let goes_on = |event: &Event| match event {
            Event::Started | Event::Prompted { .. } => was_wrapped || origin.shared || origin.process.is_none(),
            Event::Asked(_) => was_wrapped,
            _ => false,
        };
        (!run.is_done() || !report.events.iter().any(goes_on)).then(|| run.id.clone())
    }

    /// Gives a run to the process in which its conversation goes on. The old one, which only shows it now,
    /// stays known as the run's until [`Self::disown`].
    pub fn relocate(&mut self, id: &RunId, origin: &Origin) {
        let old = self.update(id, |run| std::mem::replace(&mut run.origin, origin.clone()));
        old.into_iter().for_each(|old| _ = self.by_key.remove(&old.key));
        self.index(id);
    }

    pub fn disown(&mut self, process: Process) {
        self.by_process.remove(&process);
    }

    /// Adds a run for a report that [`Self::find`] does not know. The nearest of its process's
    /// `ancestors` that is itself a run becomes its parent.
    pub fn start(&mut self, report: &Report, ancestors: &[Process], now: Millis) -> Option<RunId> {
        let parent = ancestors.iter().find_map(|process| self.by_process.get(process)).cloned();
        self.insert(Run::new(report.origin.clone(), parent, report.at.min(now)))
    }

    /// Adds a run, unless the host is at its limit.
    pub fn insert(&mut self, run: Run) -> Option<RunId> {
        if self.runs.len() >= MAX_RUNS_PER_HOST {
            return None;
        }
        let id = run.id.clone();
        self.runs.insert(id.clone(), run);
        self.index(&id);
        self.update(&id, |_| ());
        Some(id)
    }

    /// The one way to change a run.
    pub fn update<T>(&mut self, id: &RunId, change: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let (count, run) = (self.runs.len(), self.runs.get_mut(id)?);
        if let Some(wake) = run.next_wake() {
            self.wakes.remove(&(wake, id.clone()));
        }
        run.neighbours = count;
        let result = change(run);
        self.wakes.extend(run.next_wake().map(|wake| (wake, id.clone())));
        self.effects.extend(run.take_effects().into_iter().map(|effect| (id.clone(), effect)));
        self.changed.insert(id.clone());
        if run.is_done() {
            self.finished.insert((run.since, id.clone()));
        }
        if self.finished.len() > MAX_FINISHED {
            self.forget_oldest();
        }
        Some(result)
    }

    fn forget_oldest(&mut self) {
        let Some(run) = self.finished.pop_first().and_then(|(_, id)| self.runs.remove(&id)) else { return };
        for origin in run.wrapped.iter().map(Wrapped::origin).chain([run.origin]) {
            if self.by_key.get(&origin.key) == Some(&run.id) {
                self.by_key.remove(&origin.key);
            }
            if let Some(process) = origin.process.filter(|process| self.by_process.get(process) == Some(&run.id)) {
                self.by_process.remove(&process);
            }
        }
        self.changed.insert(run.id);
    }

    pub fn get(&self, id: &RunId) -> Option<&Run> {
        self.runs.get(id)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values()
    }

    /// When some run next wants looking at.
    pub fn next_wake(&self) -> Option<Millis> {
        self.wakes.first().map(|(wake, _)| *wake)
    }

    /// The longest overdue comes first.
    pub fn due(&self, now: Millis) -> impl Iterator<Item = RunId> {
        self.wakes.iter().take_while(move |(wake, _)| *wake <= now).map(|(_, id)| id.clone())
    }

    /// The runs that may have changed, or were forgotten, since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<RunId> {
        std::mem::take(&mut self.changed)
    }

    pub fn take_effects(&mut self) -> Vec<(RunId, Effect)> {
        std::mem::take(&mut self.effects)
    }
}
