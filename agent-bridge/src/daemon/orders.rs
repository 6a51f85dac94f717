//! Devices' orders, from the relay until each has had its reply.

use super::link::Link;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::order::{Act, OrderError, Parcel, Received, Verdict, Verified};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_tracker::{Ticket, refused};
use std::collections::{HashMap, VecDeque};

/// Orders held until this host's roster catches up with their senders'.
const MAX_EARLY: usize = 16;
/// More than one run can have open.
const MAX_TRIED: usize = 256;

pub struct Order {
    received: Received,
    parcel: Wrapped<Parcel>,
}

impl Order {
    /// What no device of this fleet signed for this host gets no reply: there is nobody to give one to.
    pub fn open(parcel: Wrapped<Parcel>, link: &Link) -> Option<Self> {
        let opened = link.signer()?.open(&parcel);
        let received = opened
            .inspect_err(|error| tracing::debug!("an order was dropped: {error}"))
            .ok()?;
        Some(Self { received, parcel })
    }
}

#[derive(Default)]
pub struct Orders {
    early: Vec<Order>,
    /// Those that the tracker has.
    under_way: HashMap<Ticket, Order>,
    /// The same, for answers by a standing approval, which get no reply.
    standing: HashMap<Ticket, RunId>,
    /// The latest requests that had such an answer. One that it did not settle is left to people.
    tried: VecDeque<RequestId>,
    tickets: u64,
    replies: Vec<(Received, Verdict)>,
}

impl Orders {
    /// Gives it for the tracker, if its sender may order that.
    pub fn verify(&mut self, order: Order, link: &mut Link) -> Option<(Ticket, Verified)> {
        let is_forked = link.dissenter().is_some();
        let signer = link.signer()?;
        match if is_forked {
            Err(OrderError::Forked)
        } else {
            signer.verify(&order.received)
        } {
            Ok(verified) => {
                self.tickets += 1;
                self.under_way.insert(Ticket(self.tickets), order);
                return Some((Ticket(self.tickets), verified));
            }
            Err(OrderError::Behind) if self.early.len() < MAX_EARLY => self.early.push(order),
            Err(error) => {
                if error == OrderError::Forked && !is_forked {
                    link.note_dissenter(order.received.device.clone());
                }
                self.reply(order, refused(&error.to_string()));
            }
        }
        None
    }

    pub fn take_standing(&mut self, order: &Verified) -> Ticket {
        self.tickets += 1;
        self.standing
            .insert(Ticket(self.tickets), order.run().clone());
        if let Act::Answer { request, .. } = order.act() {
            self.tried.push_front(request.clone());
            self.tried.truncate(MAX_TRIED);
        }
        Ticket(self.tickets)
    }

    pub fn has_standing_for(&self, run: &RunId) -> bool {
        self.standing.values().any(|other| other == run)
    }

    pub fn has_tried(&self, request: &RequestId) -> bool {
        self.tried.contains(request)
    }

    /// For when the roster has grown.
    pub fn take_early(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.early)
    }

    pub fn parcel(&self, ticket: Ticket) -> Option<&Wrapped<Parcel>> {
        self.under_way.get(&ticket).map(|order| &order.parcel)
    }

    pub fn signed(&self, ticket: Ticket) -> Option<&Signed<beckon_protocol::order::Order>> {
        self.under_way
            .get(&ticket)
            .map(|order| &order.received.signed)
    }

    pub fn conclude(&mut self, ticket: Ticket, verdict: Verdict) {
        self.standing.remove(&ticket);
        if let Some(order) = self.under_way.remove(&ticket) {
            self.reply(order, verdict);
        }
    }

    pub fn owes_replies(&self) -> bool {
        !self.replies.is_empty()
    }

    /// Called after the cards have gone, so that a card comes before the word that it has changed.
    pub fn send_replies(&mut self, link: &mut Link) {
        for (order, verdict) in std::mem::take(&mut self.replies) {
            if let Some(publisher) = link.publisher() {
                publisher.reply(&order, &verdict);
            }
        }
    }

    fn reply(&mut self, order: Order, verdict: Verdict) {
        if let Verdict::Refused { reason } = &verdict {
            tracing::info!("a device's order was refused: {reason}");
        }
        self.replies.push((order.received, verdict));
    }
}
