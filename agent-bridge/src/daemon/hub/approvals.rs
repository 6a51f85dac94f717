//! Answering a request by a standing approval. It takes the same way through the tracker as a device's answer.

use super::Hub;
use crate::sys::clock;
use beckon_protocol::ids::RunId;
use beckon_protocol::order::Verified;
use beckon_protocol::roster::CLOCK_TOLERANCE;
use beckon_protocol::update::State;
use beckon_tracker::Input;

impl Hub {
    /// A host that is out of contact may have missed a revocation, and one whose clock is off cannot tell an end.
    pub(super) fn use_standing_approvals(&mut self) {
        if self.link.dissenter().is_some() || !clock::agrees_with_relay(CLOCK_TOLERANCE) {
            return;
        }
        for id in self.changed.clone() {
            while let Some(order) = self.approved_request(&id) {
                let ticket = self.orders.take_standing(&order);
                self.forget_departed(&id);
                self.tell(Input::Order { ticket, order });
            }
        }
    }

    /// For when the roster has grown, or the relay is back.
    pub(super) fn reconsider_blocks(&mut self) {
        let blocked = self
            .tracker
            .runs()
            .iter()
            .filter(|run| run.state() == State::Blocked);
        self.changed.extend(blocked.map(|run| run.id().clone()));
    }

    fn approved_request(&mut self, id: &RunId) -> Option<Verified> {
        let run = self.tracker.runs().get(id)?;
        // Its project is not known until the reading is back.
        if self.tracker.holds_card(id) || self.orders.has_standing_for(id) {
            return None;
        }
        let publisher = self.link.publisher()?;
        run.awaiting_devices()
            .filter(|request| !self.orders.has_tried(&request.id))
            .find_map(|request| publisher.standing_answer(run, request))
    }
}
