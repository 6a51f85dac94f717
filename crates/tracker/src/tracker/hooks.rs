//! The hooks that wait on the daemon: for a request's answer, or for a run's next message or stop.

use super::PeerId;
use beckon_protocol::ids::{RequestId, RunId};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Default)]
pub struct Hooks {
    waiters: BTreeMap<RequestId, (RunId, PeerId)>,
    listeners: BTreeMap<RunId, PeerId>,
    /// The runs that each connection waits on or is about to, so that the closing of any other costs no search.
    holders: HashMap<PeerId, BTreeSet<RunId>>,
}

impl Hooks {
    pub fn expect(&mut self, peer: PeerId, run: &RunId) {
        self.holders.entry(peer).or_default().insert(run.clone());
    }

    /// Gives the runs that must hear of it.
    pub fn closed(&mut self, peer: PeerId) -> BTreeSet<RunId> {
        self.holders.remove(&peer).unwrap_or_default()
    }

    /// The first to ask under an id keeps it, so no other process can take over its answer.
    pub fn add_waiter(&mut self, request: RequestId, run: RunId, peer: PeerId) {
        self.waiters.entry(request).or_insert((run, peer));
    }

    pub fn take_waiter(&mut self, request: &RequestId, run: &RunId) -> Option<PeerId> {
        self.waiters
            .get(request)
            .filter(|(its_run, _)| its_run == run)?;
        self.waiters.remove(request).map(|(_, peer)| peer)
    }

    /// Each with its run and its hook.
    pub fn take_waiters(
        &mut self,
        which: impl Fn(PeerId) -> bool,
    ) -> Vec<(RequestId, RunId, PeerId)> {
        let taken = self.waiters.extract_if(.., |_, (_, peer)| which(*peer));
        taken
            .map(|(request, (run, peer))| (request, run, peer))
            .collect()
    }

    pub fn waiters(&self) -> impl Iterator<Item = (&RunId, PeerId)> {
        self.waiters.values().map(|(run, peer)| (run, *peer))
    }

    pub fn add_listener(&mut self, run: RunId, peer: PeerId) {
        self.listeners.insert(run, peer);
    }

    pub fn take_listener(&mut self, run: &RunId) -> Option<PeerId> {
        self.listeners.remove(run)
    }

    pub fn listener(&self, run: &RunId) -> Option<PeerId> {
        self.listeners.get(run).copied()
    }

    pub fn listening_runs(&self) -> Vec<RunId> {
        self.listeners.keys().cloned().collect()
    }
}
