//! Answers on their way to a hook, kept in `answers/` so that a crash neither loses one nor lets a second be given.
//!
//! An answer is written here, then its run is saved, and only then is anyone told. So if the saved run shows the
//! request as open, nobody has heard of the answer, and it is dropped. Otherwise a hook that asks again gets it.
//! What is kept is the device's own sealed order, which is verified again: no file can allow anything.

use super::hub::Hub;
use super::kept::Kept;
use super::socket::Peer;
use crate::ipc::Response;
use crate::sys::home::Home;
use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::order::{Act, Parcel, Received};
use beckon_protocol::request::{Choice, Outcome};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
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
    sent: HashMap<u64, RequestId>,
}

impl Answers {
    pub fn new(home: &Home, now: Millis) -> Self {
        Self { folder: Kept(home.file("answers")), opened: now, inherited: HashMap::new(), sent: HashMap::new() }
    }

    pub fn keep(&mut self, request: &RequestId, taken: &Taken, waiter: &Peer) {
        self.folder.save(request.as_str(), taken);
        self.sent.insert(waiter.id, request.clone());
    }

    /// A hook hangs up once it has its answer.
    pub fn closed(&mut self, peer: u64) {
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
}

impl Hub {
    /// Takes up what the last daemon left, once the runs are restored.
    pub(super) fn inherit_answers(&mut self, now: Millis) {
        for name in self.answers.folder.names() {
            match (name.parse::<RequestId>(), self.answers.folder.read::<Taken>(&name)) {
                (Ok(request), Some(taken)) if self.was_answered(&taken.run, &request) => {
                    if let Some(record) = taken.record {
                        self.unconfirmed.keep(request.clone(), record, now);
                    }
                    self.answers.inherited.insert(request, taken.parcel);
                }
                _ => self.answers.folder.remove(&name),
            }
        }
    }

    fn was_answered(&self, run: &RunId, request: &RequestId) -> bool {
        let settled = self.tracker.get(run).map(|run| run.card("").settled).unwrap_or_default();
        settled.iter().any(|one| one.request == *request && matches!(one.outcome, Outcome::Answered { .. }))
    }

    /// Gives a returning hook the answer that the last daemon took for it, and says whether there was one.
    pub(super) fn pass_on_inherited(&mut self, request: &RequestId, waiter: &Peer) -> bool {
        let Some(parcel) = self.answers.inherited.remove(request) else { return false };
        self.answers.sent.insert(waiter.id, request.clone());
        match self.choice_in(&parcel, request) {
            Some(choice) => {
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

    fn choice_in(&self, parcel: &Wrapped<Parcel>, wanted: &RequestId) -> Option<Choice> {
        let publisher = &self.link.fleet.as_ref()?.publisher;
        let received = Received::open(parcel, &publisher.keyring, publisher.roster()).ok()?;
        match received.verify(publisher.roster()).ok()?.act {
            Act::Answer { request, choice, .. } if request == *wanted => Some(choice),
            Act::Stop { .. } => Some(Choice::Deny { reason: String::new(), end_turn: true }),
            _ => None,
        }
    }
}
