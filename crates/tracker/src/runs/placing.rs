//! Which run a report belongs to: one that is known, a new one, or the one that its sender runs inside.

use super::Runs;
use crate::event::{Event, Origin, Report, Wrapped};
use crate::{Context, Introduction, Lineage, Process, Run, Source};
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use std::path::Path;

impl Runs {
    /// As [`Self::find`], but a session that is taken up again in a shared or unknown process is a new run too,
    /// and so is an agent that goes on after its wrapper.
    pub fn run_for(&self, report: &Report) -> Option<&Run> {
        let origin = &report.origin;
        let run = self.find(origin)?;
        let was_wrapped = run.wrapped().is_some() && !run.is_wrapper(origin);
        let goes_on = |event: &Event| match event {
            Event::Started | Event::Prompted { .. } => {
                was_wrapped || origin.shared || origin.process.is_none()
            }
            Event::Asked(_) => was_wrapped,
            _ => false,
        };
        (!run.is_done() || !report.events.iter().any(goes_on)).then_some(run)
    }

    /// The nearest run above a process: of those that its ancestry and its environment name, the youngest.
    pub fn starter(&self, process: Process, lineage: &Lineage) -> Option<&Run> {
        let is_its_session = |run: &Run| {
            lineage
                .sessions
                .iter()
                .any(|session| run.origin().key.ends_with(session))
        };
        let is_named = |run: &&Run| {
            let has_its_pid =
                |own: Process| lineage.pids.contains(&own.pid) && own.start <= process.start;
            run.origin().process.is_some_and(has_its_pid)
                || is_its_session(run)
                || run.folder().is_some()
                    && lineage
                        .run_id
                        .as_ref()
                        .is_some_and(|id| run.public_id() == id)
        };
        let mut candidates = Vec::new();
        if !lineage.pids.is_empty() || !lineage.sessions.is_empty() || lineage.run_id.is_some() {
            candidates.extend(self.iter().filter(is_named));
        }
        candidates.extend(self.nearest(&lineage.ancestors));
        // Of the sessions in one process it is the one named, else one that is in a turn.
        candidates.into_iter().max_by_key(|run| {
            let is_in_turn =
                run.origin().shared && !matches!(run.state(), State::Idle | State::Done);
            (
                run.origin().process.map(|process| process.start),
                is_its_session(run),
                is_in_turn,
                run.started(),
            )
        })
    }

    /// Whether it is a guest's question that has overtaken the wrapper of the run which it is to block.
    pub(crate) fn is_early(&self, report: &Report) -> bool {
        let inside = report
            .origin
            .guest
            .as_ref()
            .and_then(|guest| guest.inside.as_ref());
        let asks = matches!(report.events[..], [Event::Asked(_)]);
        asks && inside.is_some_and(|id| self.named(id).is_none_or(Run::is_done))
    }

    /// The live run that a guest was started in.
    pub(crate) fn host_of_guest(&self, origin: &Origin, sender: &Introduction) -> Option<&Run> {
        let inside = &origin
            .guest
            .as_ref()
            .filter(|guest| !guest.stands_apart)?
            .inside;
        let run = self
            .starter_of(origin, sender)
            .or_else(|| self.named(inside.as_ref()?));
        run.filter(|run| !run.is_done())
    }

    /// For a report whose sender is new: the run that is its from now on.
    pub(crate) fn place(
        &mut self,
        report: &Report,
        sender: &Introduction,
        context: Context,
    ) -> Option<RunId> {
        let now = context.now;
        match report.events.as_slice() {
            [Event::Wrapped(wrapped), ..] => self.place_wrapper(report, wrapped, sender, context),
            [Event::Moved { from }, ..] => self.place_moved(report, from, sender, now),
            // A run first heard of as it closes would only leave an empty card.
            [Event::Closing] => None,
            _ if report.origin.guest.is_some() => {
                let parent = self
                    .nearest(&sender.lineage.ancestors)
                    .map(|run| run.id().clone());
                self.start(report, parent, now)
            }
            _ => match self
                .nearest(&sender.lineage.ancestors)
                .filter(|run| run.is_bare() && !run.is_done())
            {
                // A wrapper's run goes to the first agent that reports from under it.
                Some(wrapper) => self.hand_to(wrapper.id().clone(), &report.origin),
                None => self.place_agent(report, sender, now),
            },
        }
    }

    /// A process that a conversation has left is no longer its run's.
    pub(crate) fn disown(&mut self, process: Process) {
        self.by_process.remove(&process);
    }

    fn start(&mut self, report: &Report, parent: Option<RunId>, now: Millis) -> Option<RunId> {
        let run = Run::new(
            self.new_id(),
            report.origin.clone(),
            parent,
            self.fork_ids(),
            report.at.min(now),
        );
        self.insert(run)
    }

    fn hand_to(&mut self, id: RunId, origin: &Origin) -> Option<RunId> {
        self.update(&id, |run| run.adopt(origin))?;
        self.index(&id);
        Some(id)
    }

    fn starter_of(&self, origin: &Origin, sender: &Introduction) -> Option<&Run> {
        self.starter(origin.process?, &sender.lineage)
    }

    /// It takes over a run that was known by its process alone, if there is one.
    fn place_agent(
        &mut self,
        report: &Report,
        sender: &Introduction,
        now: Millis,
    ) -> Option<RunId> {
        let is_free = |run: &&Run| *run.source() == Source::Process && !run.is_done();
        let served = || match &sender.served {
            Some(id) => self
                .get(id)
                .filter(|run| is_free(run) || run.is_bare() && !run.is_done()),
            None => self.launched_for(&report.origin),
        };
        if let Some(found) = self
            .nearest(&sender.launchers)
            .filter(is_free)
            .or_else(served)
        {
            return self.hand_to(found.id().clone(), &report.origin);
        }
        let parent = self
            .starter_of(&report.origin, sender)
            .filter(|_| !sender.is_hosted);
        self.start(report, parent.map(|run| run.id().clone()), now)
    }

    /// A server that all terminals share runs this agent's hooks, so only its folder ties it to a wrapper.
    fn launched_for(&self, origin: &Origin) -> Option<&Run> {
        origin.api.as_ref()?;
        let awaits_it = |run: &&Run| {
            run.is_bare()
                && !run.is_done()
                && run.launch().is_some()
                && run.typed_agent() == Some(&origin.agent)
                && run.origin().cwd == origin.cwd
                && run
                    .conversation()
                    .is_none_or(|earlier| earlier.session == origin.session)
        };
        self.iter()
            .filter(awaits_it)
            .min_by_key(|run| run.started())
    }

    /// A conversation keeps its run, unless that has ended or will end with a wrapper. It keeps its name anyway.
    fn place_moved(
        &mut self,
        report: &Report,
        from: &Path,
        sender: &Introduction,
        now: Millis,
    ) -> Option<RunId> {
        let had_it = self
            .iter()
            .filter(|run| run.origin().transcript.as_deref() == Some(from));
        let old = had_it.max_by_key(|run| run.started());
        if let Some(old) = old.filter(|run| !run.is_done() && run.wrapped().is_none()) {
            // The old process, which only shows it now, stays known as the run's until it exits.
            let id = old.id().clone();
            let key = old.origin().key.clone();
            self.by_key.remove(&key);
            self.update(&id, |run| run.relocate(&report.origin));
            self.index(&id);
            return Some(id);
        }
        let name = old.map(Run::name);
        let id = self.place_agent(report, sender, now)?;
        self.update(&id, |run| run.rename(name.as_deref()));
        Some(id)
    }

    fn place_wrapper(
        &mut self,
        report: &Report,
        wrapped: &Wrapped,
        sender: &Introduction,
        context: Context,
    ) -> Option<RunId> {
        let parent = match &wrapped.parent {
            Some(given) => self.named(given),
            None => self
                .starter(wrapped.process, &wrapped.lineage)
                .or_else(|| self.named(wrapped.inside.as_ref()?)),
        };
        let parent = parent.map(|run| run.id().clone());
        // An agent's first hook can overtake its wrapper while the daemon starts.
        let inside = sender
            .runs_below
            .iter()
            .filter_map(|id| self.get(id))
            .filter(|run| run.could_be_wrapped());
        let id = match inside.min_by_key(|run| run.started()) {
            Some(early) => early.id().clone(),
            None => self.start(report, None, context.now)?,
        };
        let resumed = wrapped
            .launch
            .as_ref()
            .and_then(|launch| self.get(launch.resumes.as_ref()?));
        let earlier = resumed.map(|run| (run.conversation().cloned(), run.name()));
        self.update(&id, |run| {
            if let Some((conversation, name)) = earlier {
                run.go_on_from(conversation, &name);
            }
            run.set_parent(parent);
            run.handle(
                Event::Wrapped(Box::new(wrapped.clone())),
                None,
                context.now,
                context,
            );
            run.record_launch(context.now);
        });
        self.index(&id);
        self.gather_children(&id, wrapped);
        Some(id)
    }

    /// A wrapper reports beside its command, so the wrappers that the command starts can be first.
    fn gather_children(&mut self, id: &RunId, outer: &Wrapped) {
        let is_inner = |inner: &Wrapped| {
            inner.started > outer.started
                && inner.parent.as_ref().or(inner.inside.as_ref()) == Some(&outer.id)
        };
        let orphans = self
            .iter()
            .filter(|run| run.parent().is_none() && run.wrapped().is_some_and(is_inner));
        for child in orphans.map(|run| run.id().clone()).collect::<Vec<_>>() {
            self.update(&child, |run| run.set_parent(Some(id.clone())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reach;

    const CONTEXT: Context = Context {
        now: 9,
        reach: Reach::Nobody,
    };

    fn places(runs: &mut Runs, origin: Origin, event: Event, at: Millis) -> RunId {
        let report = Report {
            origin,
            at,
            events: vec![event],
            ..Report::default()
        };
        let id = runs
            .place(&report, &Introduction::default(), CONTEXT)
            .unwrap();
        runs.update(&id, |run| run.report(report, CONTEXT));
        id
    }

    fn wraps(runs: &mut Runs, id: &str, inside: Option<&str>, started: Millis) -> RunId {
        let wrapped: Wrapped = serde_json::from_value(serde_json::json!({
            "id": id, "named": true, "inside": inside, "command": ["sh"], "worker": false, "progress": [],
            "cwd": "/", "started": started, "process": {"pid": started, "start": started},
        }))
        .unwrap();
        places(
            runs,
            wrapped.origin(),
            Event::Wrapped(wrapped.into()),
            started,
        )
    }

    #[test]
    fn a_wrapper_that_reports_before_the_one_around_it_still_has_it_as_parent() {
        let runs = &mut Runs::default();
        let older = wraps(runs, "of-an-earlier-lead", Some("lead"), 1);
        let inner = wraps(runs, "inner", Some("lead"), 3);
        let stranger = wraps(runs, "stranger", None, 4);
        assert_eq!(
            runs.parent_id(runs.get(&inner).unwrap()).as_deref(),
            Some("lead")
        );
        let lead = wraps(runs, "lead", None, 2);
        let parents = [&older, &inner, &stranger, &lead].map(|id| runs.get(id).unwrap().parent());
        assert_eq!(parents, [None, Some(&lead), None, None]);
    }

    #[test]
    fn of_two_sessions_in_one_process_the_parent_is_the_one_that_started_the_worker() {
        let (server, worker) = (Process { pid: 2, start: 1 }, Process { pid: 3, start: 9 });
        let mut runs = Runs::default();
        for (key, event, at) in [
            ("a:old", Event::Started, 1),
            ("a:busy", Event::Prompted { text: None }, 2),
            ("a:new", Event::Started, 3),
        ] {
            places(
                &mut runs,
                Origin {
                    key: key.into(),
                    process: Some(server),
                    shared: true,
                    ..Origin::default()
                },
                event,
                at,
            );
        }
        let parent = |lineage| runs.starter(worker, &lineage).unwrap().origin().key.clone();
        let below = Lineage {
            ancestors: vec![server],
            ..Lineage::default()
        };
        assert_eq!(
            parent(Lineage {
                sessions: vec!["old".into()],
                ..below.clone()
            }),
            "a:old"
        );
        assert_eq!(
            parent(Lineage {
                pids: vec![server.pid],
                ..below
            }),
            "a:busy"
        );
    }
}
