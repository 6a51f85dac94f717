//! Which run a report belongs to when its sender is new: a new one, or the one that it runs inside.

use super::Input;
use super::hub::Hub;
use super::socket::Peer;
use super::supervisor::starter;
use crate::supervise::survey;
use crate::tracker::event::{Event, Report, Wrapped};
use crate::tracker::{Lineage, Process, Run};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use std::path::Path;
use std::time::Duration;

/// Lets a process's last reports, which are already in the socket, go before the news of its exit.
const LAST_REPORTS: Duration = Duration::from_millis(20);
/// A wrapper reports its command's exit well within this, unless a script goes on after the agent.
const WRAPPER_FOLLOWS: Duration = Duration::from_millis(500);
/// A wrapper reports beside its command, so on a loaded machine the command can be first by this much.
const WRAPPER_LAG: Millis = 2 * SECOND;

/// A guest's question that has overtaken the wrapper of the run which it is to block.
pub struct Early {
    pub peer: Peer,
    report: Report,
    /// From then on it is a run of its own.
    pub until: Millis,
}

impl Hub {
    pub(super) fn arrive(&mut self, peer: &Peer, report: Report, now: Millis) {
        if self.is_early(&report) {
            self.early.push(Early { peer: peer.clone(), report, until: now + WRAPPER_LAG });
        } else {
            self.report(peer, report);
        }
    }

    /// Takes the early reports whose run has come, or whose wait is over by `until`.
    pub(super) fn admit_early(&mut self, until: Millis) {
        for early in std::mem::take(&mut self.early) {
            if until < early.until && self.is_early(&early.report) {
                self.early.push(early);
            } else {
                self.report(&early.peer, early.report);
            }
        }
    }

    fn is_early(&self, report: &Report) -> bool {
        let inside = report.origin.guest.as_ref().and_then(|guest| guest.inside.as_ref());
        let asks = matches!(report.events[..], [Event::Asked(_)]);
        asks && inside.is_some_and(|id| self.tracker.named(id).is_none_or(Run::is_done))
    }

    pub(super) fn start_run(&mut self, report: &Report, now: Millis) -> Option<RunId> {
        let ancestors: Vec<_> = report.origin.process.into_iter().flat_map(|process| process.ancestors()).collect();
        let id = match report.events.first() {
            Some(Event::Wrapped(wrapped)) => self.start_wrapped(report, wrapped, now)?,
            Some(Event::Moved { from }) => self.start_moved(report, from, now)?,
            // A run first heard of as it closes would only leave an empty card.
            Some(Event::Closing) if report.events.len() == 1 => return None,
            _ if report.origin.guest.is_some() => {
                let named = || self.tracker.named(report.origin.guest.as_ref()?.inside.as_ref()?);
                match self.starter_of(report).or_else(named).filter(|run| !run.is_done()) {
                    Some(run) => return Some(run.id.clone()),
                    None => self.tracker.start(report, &ancestors, now)?,
                }
            }
            _ => self.tracker.adopt(&report.origin, &ancestors).or_else(|| self.start_agent(report, now))?,
        };
        self.watch_process(id.clone());
        Some(id)
    }

    fn starter_of(&self, report: &Report) -> Option<&Run> {
        let process = report.origin.process?;
        starter(&self.tracker, process, &Lineage::of(process, &self.home))
    }

    fn start_agent(&mut self, report: &Report, now: Millis) -> Option<RunId> {
        let process = report.origin.process;
        let served = self.supervisor.run_of_served(&report.origin, &self.tracker, now);
        let claimed =
            process.and_then(|process| self.tracker.claim(&report.origin, &survey::with_launchers(process), served));
        let parent = self.starter_of(report).filter(|_| !process.is_some_and(survey::is_hosted));
        let parent = parent.map(|run| run.id.clone());
        claimed.or_else(|| self.tracker.insert(Run::new(report.origin.clone(), parent, report.at.min(now))))
    }

    /// A conversation keeps its run, unless that has ended or will end with a wrapper. It keeps its name anyway.
    fn start_moved(&mut self, report: &Report, from: &Path, now: Millis) -> Option<RunId> {
        let had_it = self.tracker.runs().filter(|run| run.origin.transcript.as_deref() == Some(from));
        let old = had_it.max_by_key(|run| run.started);
        if let Some(id) = old.filter(|run| !run.is_done() && run.wrapped.is_none()).map(|run| run.id.clone()) {
            self.release_listener(&id);
            self.tracker.relocate(&id, &report.origin);
            return Some(id);
        }
        let (name, id) = (old.map(Run::name), self.start_agent(report, now)?);
        self.tracker.update(&id, |run| run.rename(name.as_deref()));
        Some(id)
    }

    fn start_wrapped(&mut self, report: &Report, wrapped: &Wrapped, now: Millis) -> Option<RunId> {
        let named = |id: &Option<String>| self.tracker.named(id.as_ref()?);
        let parent = match &wrapped.parent {
            Some(_) => named(&wrapped.parent),
            None => starter(&self.tracker, wrapped.process, &wrapped.lineage).or_else(|| named(&wrapped.inside)),
        };
        let parent = parent.map(|run| run.id.clone());
        // An agent's first hook can overtake its wrapper while the daemon starts.
        let is_inside = |run: &&Run| {
            let process = run.origin.process.filter(|process| process.start >= wrapped.process.start);
            let is_free = run.wrapped.is_none() && run.origin.guest.is_none() && !run.is_done();
            is_free && process.is_some_and(|process| process.ancestors().any(|one| one == wrapped.process))
        };
        let early = self.tracker.runs().filter(is_inside).min_by_key(|run| run.started).map(|run| run.id.clone());
        let id = early.or_else(|| self.tracker.start(report, &[], now))?;
        let context = self.context();
        self.tracker.update(&id, |run| {
            run.parent = parent;
            run.handle(Event::Wrapped(Box::new(wrapped.clone())), None, now, context);
        });
        self.tracker.index(&id);
        self.tracker.gather_children(&id);
        Some(id)
    }

    pub(super) fn watch_process(&self, id: RunId) {
        let Some(run) = self.tracker.get(&id).filter(|run| !run.is_done()) else { return };
        let agent = run.origin.process.filter(|&process| Some(process) != run.owner());
        if let Some(owner) = run.owner() {
            let (inputs, id) = (self.inputs.clone(), id.clone());
            tokio::spawn(async move {
                let exit = owner.exited().await;
                tokio::time::sleep(LAST_REPORTS).await;
                inputs.send(Input::Exited(id, owner, exit)).await
            });
        }
        if let Some(agent) = agent {
            let inputs = self.inputs.clone();
            tokio::spawn(async move {
                agent.exited().await;
                tokio::time::sleep(WRAPPER_FOLLOWS).await;
                inputs.send(Input::Left(id)).await
            });
        }
    }

    pub(super) fn process_exited(&mut self, id: &RunId, process: Process, exit: Option<Exit>) {
        let has_moved = |run: &Run| run.wrapped.is_none() && run.owner().is_some_and(Process::is_alive);
        if self.tracker.get(id).is_some_and(has_moved) { self.tracker.disown(process) } else { self.exited(id, exit) }
    }
}
