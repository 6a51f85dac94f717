//! Passing every run on again, as after connecting. It goes a slice at a time, so that a host with
//! thousands of runs still answers its hooks meanwhile.

use super::hub::Hub;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use beckon_protocol::wire::ToRelay;

/// A few milliseconds of sealing and signing.
const SLICE: usize = 32;

#[derive(Default)]
pub struct Resend {
    /// The next to go is last.
    runs: Vec<RunId>,
    /// The relay has yet to be told, on this connection, that it has them all.
    pub owes_synced: bool,
}

impl Resend {
    pub fn is_under_way(&self) -> bool {
        !self.runs.is_empty()
    }
}

impl Hub {
    /// Blocked runs go first. A host with few runs has sent them all when this returns.
    pub fn publish_all(&mut self) {
        let mut runs: Vec<_> = self.tracker.runs().collect();
        runs.sort_by_key(|run| run.state == State::Blocked);
        self.resend.runs = runs.into_iter().map(|run| run.id.clone()).collect();
        self.publish_slice();
    }

    pub fn publish_slice(&mut self) {
        let slice = self.resend.runs.split_off(self.resend.runs.len().saturating_sub(SLICE));
        slice.iter().rev().for_each(|id| self.publish(id));
        if !self.resend.is_under_way()
            && std::mem::take(&mut self.resend.owes_synced)
            && let Some(publisher) = self.link.publisher()
        {
            publisher.uplink.send(ToRelay::Synced { runs: self.tracker.runs().map(|run| run.id.clone()).collect() });
        }
    }
}
