//! A copy of some runs, for whoever reads files and processes on another thread. What to read next depends on what
//! the last finding did to a run, so each finding is tried on the copy at once, and then handed to the tracker.

use crate::event::Event;
use crate::{Change, Context, Discovery, Run, Runs};
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use std::ops::Deref;

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "each is short-lived")]
pub(crate) enum Finding {
    Change(RunId, Change),
    Run(RunId, Discovery),
}

#[derive(Clone, Debug)]
pub struct Findings {
    /// As of when the copy was made.
    pub(crate) context: Context,
    pub(crate) revision: u64,
    pub(crate) list: Vec<Finding>,
}

pub struct Draft {
    runs: Runs,
    findings: Findings,
}

impl Deref for Draft {
    type Target = Runs;

    fn deref(&self) -> &Runs {
        &self.runs
    }
}

impl Draft {
    pub(crate) fn new(runs: Runs, context: Context) -> Self {
        Self {
            findings: Findings {
                context,
                revision: runs.revision(),
                list: Vec::new(),
            },
            runs,
        }
    }

    pub fn now(&self) -> Millis {
        self.findings.context.now
    }

    pub fn tell(&mut self, id: &RunId, change: Change) {
        let context = self.findings.context;
        self.runs
            .update(id, |run| run.change(change.clone(), context));
        self.findings.list.push(Finding::Change(id.clone(), change));
    }

    /// An event that has just happened.
    pub fn found(&mut self, id: &RunId, event: Event) {
        self.tell(
            id,
            Change::Found {
                event,
                at: self.now(),
            },
        );
    }

    /// None if the host is at its limit, or already has the run.
    pub fn discover(&mut self, discovery: Discovery) -> Option<RunId> {
        let id = self.runs.new_id();
        let id = self.runs.discover(id, discovery.clone(), self.now())?;
        self.findings.list.push(Finding::Run(id.clone(), discovery));
        Some(id)
    }

    pub fn run(&mut self, id: &RunId) -> Option<RunDraft<'_>> {
        self.runs.get(id)?;
        Some(RunDraft {
            draft: self,
            id: id.clone(),
        })
    }

    pub fn finish(self) -> Findings {
        self.findings
    }
}

/// One run of a draft.
pub struct RunDraft<'a> {
    draft: &'a mut Draft,
    id: RunId,
}

impl Deref for RunDraft<'_> {
    type Target = Run;

    fn deref(&self) -> &Run {
        self.draft.get(&self.id).expect("a draft forgets no run")
    }
}

impl RunDraft<'_> {
    pub fn now(&self) -> Millis {
        self.draft.now()
    }

    pub fn tell(&mut self, change: Change) {
        self.draft.tell(&self.id, change);
    }

    /// An event that has just happened.
    pub fn found(&mut self, event: Event) {
        self.draft.found(&self.id, event);
    }
}
