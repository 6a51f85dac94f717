//! Which run a report belongs to when its sender is new: a new one, or the one that it runs inside.

use super::Input;
use super::hub::Hub;
use super::supervisor::starter;
use crate::event::{Event, Report, Wrapped};
use crate::ledger::survey::{self, Lineage};
use crate::tracker::Run;
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use std::time::Duration;

/// Lets a process's last reports, which are already in the socket, go before the news of its exit.
const LAST_REPORTS: Duration = Duration::from_millis(20);
/// A wrapper reports its command's exit well within this, unless a script goes on after the agent.
const WRAPPER_FOLLOWS: Duration = Duration::from_millis(500);

impl Hub {
    pub(super) fn start_run(&mut self, report: &Report, now: Millis) -> Option<RunId> {
        let ancestors: Vec<_> = report.origin.process.into_iter().flat_map(|process| process.ancestors()).collect();
        let id = match report.events.first() {
            Some(Event::Wrapped(wrapped)) => self.start_wrapped(report, wrapped, now)?,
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
        let claimed = process.and_then(|process| self.tracker.claim(&report.origin, &survey::with_launchers(process)));
        let parent = self.starter_of(report).map(|run| run.id.clone());
        claimed.or_else(|| self.tracker.insert(Run::new(report.origin.clone(), parent, report.at.min(now))))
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
        Some(id)
    }

    pub(super) fn watch_process(&self, id: RunId) {
        let Some(run) = self.tracker.get(&id).filter(|run| !run.is_done()) else { return };
        let agent = run.origin.process.filter(|&process| Some(process) != run.owner());
        let watches =
            [(run.owner(), LAST_REPORTS, Input::Exited(id.clone())), (agent, WRAPPER_FOLLOWS, Input::Left(id))];
        for (process, delay, input) in watches {
            let (Some(process), inputs) = (process, self.inputs.clone()) else { continue };
            tokio::spawn(async move {
                process.exited().await;
                tokio::time::sleep(delay).await;
                inputs.send(input).await
            });
        }
    }
}
