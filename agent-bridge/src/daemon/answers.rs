//! Answers on their way to a hook, kept in `answers/` so that a crash neither loses one nor lets a second be given.
//!
//! An answer is written here, then its run is saved, and only then is anyone told. So if the saved run shows the
//! request as open, nobody has heard of the answer, and it is dropped. Otherwise a hook that asks again gets it.
//! What is kept is the device's own sealed order, which is verified again: no file can allow anything.

use super::audit::SignedRecord;
use super::kept::Kept;
use super::link::Link;
use super::peers::Peers;
use super::socket::Peer;
use crate::ipc::Response;
use crate::sys::home::Home;
use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::order::{Act, Order, Parcel};
use beckon_protocol::request::{Choice, Outcome};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
use beckon_tracker::{PeerId, Runs};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// A hook that has not come back to a new daemon within this had heard its answer from the old one.
const UNCLAIMED_AFTER: Millis = MINUTE;

#[derive(Serialize, Deserialize)]
pub struct Taken {
    pub run: RunId,
    pub parcel: Wrapped<Parcel>,
    pub record: Option<Signed<Record>>,
}

pub struct Answers {
    folder: Kept,
    opened: Millis,
    /// Those that an earlier daemon took.
    inherited: HashMap<RequestId, Wrapped<Parcel>>,
    /// By the connection that each was written to.
    sent: HashMap<PeerId, RequestId>,
}

impl Answers {
    pub fn new(home: &Home, now: Millis) -> Self {
        Self {
            folder: Kept(home.file("answers")),
            opened: now,
            inherited: HashMap::new(),
            sent: HashMap::new(),
        }
    }

    pub fn keep(&mut self, request: &RequestId, taken: &Taken, waiter: PeerId) {
        self.folder.save(request.as_str(), taken);
        self.sent.insert(waiter, request.clone());
    }

    /// A hook hangs up once it has its answer.
    pub fn closed(&mut self, peer: PeerId) {
        if let Some(request) = self.sent.remove(&peer) {
            self.folder.remove(request.as_str());
        }
    }

    pub fn drop_unclaimed(&mut self, now: Millis) {
        if now.abs_diff(self.opened) >= UNCLAIMED_AFTER {
            for (request, _) in self.inherited.drain() {
                self.folder.remove(request.as_str());
            }
        }
    }

    /// Takes up what the last daemon left, once the runs are restored. Gives the records that were kept with it.
    pub fn inherit(&mut self, runs: &Runs) -> Vec<SignedRecord> {
        let mut records = Vec::new();
        for name in self.folder.names() {
            match (name.parse::<RequestId>(), self.folder.read::<Taken>(&name)) {
                (Ok(request), Some(taken)) if was_answered(runs, &taken.run, &request) => {
                    records.extend(taken.record.map(|record| (request.clone(), record)));
                    self.inherited.insert(request, taken.parcel);
                }
                _ => self.folder.remove(&name),
            }
        }
        records
    }

    /// Gives a returning hook the answer that the last daemon took for it, and says whether there was one.
    pub fn pass_on_inherited(
        &mut self,
        request: &RequestId,
        waiter: &Peer,
        link: &Link,
        peers: &Peers,
    ) -> bool {
        let Some(parcel) = self.inherited.remove(request) else {
            return false;
        };
        self.sent.insert(waiter.id(), request.clone());
        match choice_in(&parcel, request, link) {
            Some((choice, order)) => {
                peers.give_receipt(waiter.id(), &order);
                tracing::info!(%request, "passing on an answer that the last daemon took");
                waiter.respond(Response::Answer(choice));
            }
            None => {
                tracing::warn!(%request, "an answer that the last daemon took no longer verifies, and is dropped");
                waiter.respond(Response::Released);
            }
        }
        true
    }
}

fn was_answered(runs: &Runs, run: &RunId, request: &RequestId) -> bool {
    let settled = runs
        .get(run)
        .map(|run| run.card("").settled)
        .unwrap_or_default();
    settled
        .iter()
        .any(|one| one.request == *request && matches!(one.outcome, Outcome::Answered { .. }))
}

fn choice_in(
    parcel: &Wrapped<Parcel>,
    wanted: &RequestId,
    link: &Link,
) -> Option<(Choice, Signed<Order>)> {
    let signer = link.signer()?;
    let received = signer.open(parcel).ok()?;
    let choice = match signer.verify(&received).ok()?.act() {
        Act::Answer {
            request, choice, ..
        } if request == wanted => choice.clone(),
        Act::Stop { .. } => Choice::Deny {
            reason: String::new(),
            end_turn: true,
        },
        _ => return None,
    };
    Some((choice, received.signed))
}
