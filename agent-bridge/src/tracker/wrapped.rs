//! A run under `agent-bridge run`. The wrapper starts and ends it. The first hooked agent under the
//! wrapper speaks for it in between.

use super::Tracker;
use super::open::Open;
use super::run::Run;
use crate::redact::{command_line, redact_terminal};
use crate::text;
use crate::tracker::Process;
use crate::tracker::event::{Dialog, Origin, Wrapped};
use crate::tracker::guess::Guess;
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use beckon_protocol::request::Outcome;
use beckon_protocol::update::State;

const MAX_COMMAND_CHARS: usize = 400;

impl Run {
    /// The id that people and scripts use.
    pub fn public_id(&self) -> &str {
        let given = self.wrapped.as_ref().map(|wrapped| wrapped.id.as_str());
        given.or(self.filed_id()).unwrap_or(self.id.as_str())
    }

    /// The process whose exit ends the run.
    pub fn owner(&self) -> Option<Process> {
        self.wrapped.as_ref().map(|wrapped| wrapped.process).or(self.origin.process)
    }

    /// It is wrapped, and no agent has reported from inside it.
    pub fn is_bare(&self) -> bool {
        self.wrapped.as_ref().is_some_and(|wrapped| self.origin.process == Some(wrapped.process))
    }

    /// Whether a report comes from the wrapper, and not from the agent inside.
    pub(super) fn is_wrapper(&self, origin: &Origin) -> bool {
        self.wrapped.as_ref().is_some_and(|wrapped| origin.process == Some(wrapped.process))
    }

    pub(super) fn wrap(&mut self, mut wrapped: Wrapped, now: Millis) {
        self.supervision.page_url = wrapped.page_url.take();
        if self.wrapped.is_some() {
            return;
        }
        let line = text::shorten(&command_line(&wrapped.command), MAX_COMMAND_CHARS);
        let command = line.split_whitespace().map(str::to_owned).collect();
        self.started = self.started.min(wrapped.started);
        self.wrapped = Some(Wrapped { command, lineage: Default::default(), ..wrapped });
        if self.is_bare() {
            self.work(now, now);
        }
    }

    /// An agent starts to speak for the run, and knows better than the wrapper whether it is working.
    pub(super) fn adopt(&mut self, origin: &Origin) {
        (self.origin, self.in_turn, self.turn_at) = (origin.clone(), false, 0);
        self.open.retain(|open| !open.vague);
        self.held_at_start(None, self.looked.max(self.since));
    }

    /// What its output suggests, which counts only while nothing is reported.
    pub fn guessed(&mut self, guess: Guess, now: Millis) {
        if !self.is_bare() || self.is_done() || self.open.iter().any(|open| !open.vague) {
            return;
        }
        self.in_turn = guess != Guess::Idle;
        match guess {
            Guess::Blocked(words) if self.open.is_empty() => {
                let open = Open { vague: true, ..Open::notice(&redact_terminal(&words), Dialog::Absent, now) };
                // A question that was reported and answered can still be on the screen.
                let last = self.settled.back().filter(|settled| settled.outcome != Outcome::Withdrawn);
                if last.is_none_or(|settled| !settled.title.contains(&open.shown.title)) {
                    self.note(&format!("Seems to ask: {}", open.shown.title), now);
                    self.open.push(open);
                }
            }
            Guess::Blocked(_) => {}
            Guess::Working | Guess::Idle => self.withdraw(|open| open.vague, now),
        }
        self.restate(now, "a guess from its output");
    }

    pub(super) fn is_guessed(&self) -> bool {
        let is_written = matches!(self.supervision.said, Some((State::Idle, _)));
        let waits = self.state == State::Blocked || self.state == State::Idle && !is_written;
        self.is_bare() && waits && self.open.iter().all(|open| open.vague)
    }

    /// The agent has gone, and the script around it goes on.
    pub fn agent_left(&mut self, now: Millis) {
        if !self.is_done() {
            self.withdraw(|_| true, now);
            (self.calls, self.background) = Default::default();
            (self.origin.status_file, self.origin.transcript) = (None, None);
            (self.in_turn, self.turn_at) = (true, now);
            self.end_steering(now);
            self.has_lost_its_agent = true;
            self.steering.stopped = None;
            self.restate(now, "its agent's exit");
        }
    }
}

impl Tracker {
    /// The nearest of these processes that is a run.
    pub fn nearest(&self, ancestors: &[Process]) -> Option<&Run> {
        self.runs.get(ancestors.iter().find_map(|process| self.by_process.get(process))?)
    }

    /// The newest run that people know by this id.
    pub fn named(&self, id: &str) -> Option<&Run> {
        self.runs().filter(|run| run.public_id() == id).max_by_key(|run| (!run.is_done(), run.started))
    }

    /// A run's parent, as people know it.
    pub fn parent_id(&self, run: &Run) -> Option<String> {
        let wrapped = run.wrapped.as_ref();
        let given = wrapped.and_then(|wrapped| wrapped.parent.as_deref());
        let found = || run.parent.as_ref().map(|id| self.get(id).map_or(id.as_str(), Run::public_id));
        given.or_else(found).or_else(|| wrapped?.inside.as_deref()).map(str::to_owned)
    }

    /// A wrapper reports beside its command, so the wrappers that the command starts can be first.
    pub fn gather_children(&mut self, id: &RunId) -> Option<()> {
        let outer = self.get(id)?.wrapped.as_ref()?;
        let is_inner = |inner: &Wrapped| {
            inner.started > outer.started && inner.parent.as_ref().or(inner.inside.as_ref()) == Some(&outer.id)
        };
        let orphans = self.runs().filter(|run| run.parent.is_none() && run.wrapped.as_ref().is_some_and(is_inner));
        for child in Vec::from_iter(orphans.map(|run| run.id.clone())) {
            self.update(&child, |run| run.parent = Some(id.clone()));
        }
        Some(())
    }

    /// Every run but those that have ended and whose id was given again in the same folder.
    pub fn current(&self) -> impl Iterator<Item = &Run> {
        let mut newest = std::collections::HashMap::new();
        for wrapped in self.runs().filter_map(|run| run.wrapped.as_ref()) {
            let started = newest.entry((&wrapped.id, &wrapped.cwd)).or_insert(0);
            *started = wrapped.started.max(*started);
        }
        let is_newest = move |wrapped: &Wrapped| newest[&(&wrapped.id, &wrapped.cwd)] == wrapped.started;
        self.runs().filter(move |run| !run.is_done() || run.wrapped.as_ref().is_none_or(&is_newest))
    }

    /// Gives a wrapper's run to the first agent that reports from under it.
    pub fn adopt(&mut self, origin: &Origin, ancestors: &[Process]) -> Option<RunId> {
        let id = self.nearest(ancestors).filter(|run| run.is_bare() && !run.is_done())?.id.clone();
        self.update(&id, |run| run.adopt(origin));
        self.index(&id);
        Some(id)
    }

    /// Makes a run known by its agent's key and process, and by its wrapper's.
    pub fn index(&mut self, id: &RunId) {
        let Some(run) = self.runs.get(id) else { return };
        for origin in run.wrapped.iter().map(Wrapped::origin).chain([run.origin.clone()]) {
            self.by_key.insert(origin.key, id.clone());
            self.by_process.extend(origin.process.map(|process| (process, id.clone())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_that_reports_before_the_one_around_it_still_has_it_as_parent() {
        let mut tracker = Tracker::default();
        let mut report = |id: &str, inside: Option<&str>, started: Millis| {
            let wrapped: Wrapped = serde_json::from_value(serde_json::json!({
                "id": id, "named": true, "inside": inside, "command": ["sh"], "worker": false, "progress": [],
                "cwd": "/", "started": started, "process": {"pid": started, "start": started},
            }))
            .unwrap();
            let mut run = Run::new(wrapped.origin(), None, started);
            run.wrap(wrapped, started);
            tracker.insert(run).unwrap()
        };
        let (older, inner) = (report("of-an-earlier-lead", Some("lead"), 1), report("inner", Some("lead"), 3));
        let (stranger, lead) = (report("stranger", None, 4), report("lead", None, 2));
        assert_eq!(tracker.parent_id(tracker.get(&inner).unwrap()).as_deref(), Some("lead"));

        tracker.gather_children(&lead);
        let parents = [&older, &inner, &stranger, &lead].map(|id| tracker.get(id).unwrap().parent.as_ref());
        assert_eq!(parents, [None, Some(&lead), None, None]);
    }
}
