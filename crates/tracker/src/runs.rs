//! A host's runs, indexed so that an update costs the same however many there are.

mod placing;

use crate::event::{Origin, Wrapped};
use crate::ids::Ids;
use crate::run::RunEffect;
use crate::{Discovery, Process, Run};
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use beckon_protocol::wire::MAX_RUNS_PER_HOST;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// Finished runs that a host remembers; the relay keeps them for longer.
const MAX_FINISHED: usize = 200;

#[derive(Default)]
pub struct Runs {
    /// A draft shares each run until either side changes it.
    by_id: HashMap<RunId, Arc<Run>>,
    by_key: HashMap<String, RunId>,
    by_process: HashMap<Process, RunId>,
    wakes: BTreeSet<(Millis, RunId)>,
    finished: BTreeSet<(Millis, RunId)>,
    changed: BTreeSet<RunId>,
    effects: Vec<(RunId, RunEffect)>,
    /// Counts the updates.
    revision: u64,
    ids: Ids,
}

impl Runs {
    pub fn get(&self, id: &RunId) -> Option<&Run> {
        self.by_id.get(id).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.by_id.values().map(Arc::as_ref)
    }

    /// The run that has this origin.
    pub fn find(&self, origin: &Origin) -> Option<&Run> {
        let run = self.get(self.by_key.get(&origin.key)?)?;
        // A session can be taken up again by another process, and is then a new run.
        (!run.is_done() || run.origin().process == origin.process || run.is_wrapper(origin))
            .then_some(run)
    }

    /// The nearest of these processes that is a run.
    pub fn nearest(&self, ancestors: &[Process]) -> Option<&Run> {
        self.get(
            ancestors
                .iter()
                .find_map(|process| self.by_process.get(process))?,
        )
    }

    /// The newest run that people know by this id.
    pub fn named(&self, id: &str) -> Option<&Run> {
        self.iter()
            .filter(|run| run.public_id() == id)
            .max_by_key(|run| (!run.is_done(), run.started()))
    }

    /// A run's parent, as people know it.
    pub fn parent_id(&self, run: &Run) -> Option<String> {
        let given = run.wrapped().and_then(|wrapped| wrapped.parent.as_deref());
        let found = || {
            run.parent()
                .map(|id| self.get(id).map_or(id.as_str(), Run::public_id))
        };
        given
            .or_else(found)
            .or_else(|| run.wrapped()?.inside.as_deref())
            .map(str::to_owned)
    }

    /// Every run but those that have ended and whose id was given again in the same folder.
    pub fn current(&self) -> impl Iterator<Item = &Run> {
        let mut newest = HashMap::new();
        for wrapped in self.iter().filter_map(Run::wrapped) {
            let started = newest.entry((&wrapped.id, &wrapped.cwd)).or_insert(0);
            *started = wrapped.started.max(*started);
        }
        let is_newest =
            move |wrapped: &Wrapped| newest[&(&wrapped.id, &wrapped.cwd)] == wrapped.started;
        self.iter()
            .filter(move |run| !run.is_done() || run.wrapped().is_none_or(&is_newest))
    }

    pub(crate) fn new(ids: Ids) -> Self {
        Self {
            ids,
            ..Self::default()
        }
    }

    /// For a draft. It never forgets a run, and is asked for no wake.
    pub(crate) fn copy<'a>(&self, wanted: impl IntoIterator<Item = &'a RunId>, ids: Ids) -> Self {
        let mut copy = Self {
            revision: self.revision,
            ids,
            ..Self::default()
        };
        for id in wanted {
            let Some(run) = self.by_id.get(id) else {
                continue;
            };
            copy.by_id.insert(id.clone(), run.clone());
            for process in [run.origin().process, run.owner()].into_iter().flatten() {
                if self.by_process.get(&process) == Some(id) {
                    copy.by_process.insert(process, id.clone());
                }
            }
        }
        copy
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn new_id(&mut self) -> RunId {
        self.ids.next_short()
    }

    pub(crate) fn fork_ids(&mut self) -> Ids {
        self.ids.fork()
    }

    /// Adds a run, unless the host is at its limit.
    pub(crate) fn insert(&mut self, run: Run) -> Option<RunId> {
        if self.by_id.len() >= MAX_RUNS_PER_HOST {
            return None;
        }
        let id = run.id().clone();
        self.by_id.insert(id.clone(), Arc::new(run));
        self.index(&id);
        self.touch(&id);
        Some(id)
    }

    pub(crate) fn discover(
        &mut self,
        id: RunId,
        discovery: Discovery,
        now: Millis,
    ) -> Option<RunId> {
        if self
            .nearest(&discovery.processes)
            .is_some_and(|run| !run.is_done())
        {
            return None;
        }
        let run = Run::discovered(id, discovery, self.ids.fork(), now);
        self.insert(run)
    }

    /// The one way to change a run.
    pub(crate) fn update<T>(
        &mut self,
        id: &RunId,
        change: impl FnOnce(&mut Run) -> T,
    ) -> Option<T> {
        let count = self.by_id.len();
        let run = Arc::make_mut(self.by_id.get_mut(id)?);
        if let Some(wake) = run.next_wake() {
            self.wakes.remove(&(wake, id.clone()));
        }
        self.revision += 1;
        run.begin_update(self.revision, count);
        let result = change(run);
        if let Some(wake) = run.next_wake() {
            self.wakes.insert((wake, id.clone()));
        }
        self.effects.extend(
            run.take_effects()
                .into_iter()
                .map(|effect| (id.clone(), effect)),
        );
        self.changed.insert(id.clone());
        if run.is_done() {
            self.finished.insert((run.since(), id.clone()));
        }
        if self.finished.len() > MAX_FINISHED {
            self.forget_oldest();
        }
        Some(result)
    }

    /// Counts it as changed, and has it woken when it next wants to be.
    pub(crate) fn touch(&mut self, id: &RunId) {
        self.update(id, |_| ());
    }

    /// Makes a run known by its agent's key and process, and by its wrapper's.
    fn index(&mut self, id: &RunId) {
        let Some(run) = self.by_id.get(id) else {
            return;
        };
        for origin in origins(run) {
            self.by_key.insert(origin.key, id.clone());
            if let Some(process) = origin.process {
                self.by_process.insert(process, id.clone());
            }
        }
    }

    fn forget_oldest(&mut self) {
        let Some((_, id)) = self.finished.pop_first() else {
            return;
        };
        let Some(run) = self.by_id.remove(&id) else {
            return;
        };
        for origin in origins(&run) {
            if self.by_key.get(&origin.key) == Some(&id) {
                self.by_key.remove(&origin.key);
            }
            if let Some(process) = origin
                .process
                .filter(|process| self.by_process.get(process) == Some(&id))
            {
                self.by_process.remove(&process);
            }
        }
        self.changed.insert(id);
    }

    /// When some run next wants looking at.
    pub(crate) fn next_wake(&self) -> Option<Millis> {
        self.wakes.first().map(|(wake, _)| *wake)
    }

    /// The longest overdue. It is not due again until it has been updated.
    pub(crate) fn pop_due(&mut self, now: Millis) -> Option<RunId> {
        if self.next_wake()? > now {
            return None;
        }
        self.wakes.pop_first().map(|(_, id)| id)
    }

    /// The runs that may have changed or were forgotten, but for those that are to wait.
    pub(crate) fn take_changed(&mut self, must_wait: impl Fn(&RunId) -> bool) -> Vec<RunId> {
        self.changed.extract_if(.., |id| !must_wait(id)).collect()
    }

    pub(crate) fn take_effects(&mut self) -> Vec<(RunId, RunEffect)> {
        std::mem::take(&mut self.effects)
    }
}

fn origins(run: &Run) -> impl Iterator<Item = Origin> {
    run.wrapped()
        .map(Wrapped::origin)
        .into_iter()
        .chain([run.origin().clone()])
}
