//! Audit records, from their signing until the relay has them. Nothing is allowed before its record is safe. An
//! auto-approved command needs its record on this host's disk. A device's consent needs it there or at the relay, so
//! that a full disk does not stop a person's answers.

use super::link::Link;
use super::socket::Peer;
use super::unconfirmed::Unconfirmed;
use crate::ipc::Response;
use crate::sys::home::Home;
use beckon_protocol::Millis;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Choice;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
use beckon_protocol::wire::ToRelay;
use beckon_tracker::Effect;

/// Sent at once on a new connection. Each confirmation brings the next.
const RECORDS_IN_FLIGHT: usize = 8;

pub type SignedRecord = (RequestId, Signed<Record>);

pub struct Audit {
    unconfirmed: Unconfirmed,
    /// New ones, which wait until the cards have gone.
    unsent: Vec<SignedRecord>,
    /// The last of the backlog that was sent, until all of it has been.
    backlog: Option<RequestId>,
}

impl Audit {
    pub fn open(home: &Home) -> Self {
        Self {
            unconfirmed: Unconfirmed::open(home),
            unsent: Vec::new(),
            backlog: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.unconfirmed.is_full()
    }

    pub fn warning(&self) -> Option<String> {
        self.unconfirmed.warning()
    }

    pub fn next_wake(&self) -> Option<Millis> {
        self.unconfirmed.due()
    }

    /// The records that these effects call for.
    pub fn sign(&self, effects: &[Effect], link: &Link, now: Millis) -> Vec<SignedRecord> {
        let mut records = Vec::new();
        let Some(signer) = link.signer() else {
            return records;
        };
        for effect in effects {
            match effect {
                // A daemon that died just after a request was settled has left the truer record.
                Effect::Record {
                    run,
                    request,
                    audit,
                } if !self.unconfirmed.has(request) => {
                    records.push((
                        request.clone(),
                        signer.record(run.clone(), request.clone(), audit, now),
                    ));
                }
                Effect::Sequel {
                    run,
                    request,
                    audit,
                } => {
                    let id = request.of_sequel();
                    records.push((
                        id.clone(),
                        signer.sequel(run.clone(), id, request.clone(), audit, now),
                    ));
                }
                _ => {}
            }
        }
        records
    }

    /// It is on the disk when this returns, unless the disk refuses it.
    pub fn keep(&mut self, (request, record): SignedRecord, now: Millis) {
        self.unconfirmed.keep(request.clone(), record.clone(), now);
        self.unsent.push((request, record));
    }

    /// Gives a hook its answer, or holds a consent back until its record is safe.
    pub fn answer(&mut self, request: RequestId, hook: &Peer, choice: Choice) {
        if choice.consents() && self.unconfirmed.is_only_in_memory(&request) {
            tracing::warn!(%request, "an answer waits for the relay to store its record, which the disk refused");
            self.unconfirmed.hold(request, hook.clone(), choice);
        } else {
            hook.respond(Response::Answer(choice));
        }
    }

    pub fn is_on_disk(&self, request: &RequestId) -> bool {
        self.unconfirmed.is_on_disk(request)
    }

    /// The record of a pass that did not come about.
    pub fn withdraw(&mut self, request: &RequestId) {
        self.unconfirmed.forget(request);
        self.unsent.retain(|(id, _)| id != request);
    }

    pub fn send_new(&mut self, link: &mut Link) {
        for (_, record) in std::mem::take(&mut self.unsent) {
            if let Some(publisher) = link.publisher() {
                publisher.send(ToRelay::Record { record });
            }
        }
    }

    /// Starts over with those that the relay has yet to confirm.
    pub fn send_backlog(&mut self, link: &mut Link) {
        self.backlog = None;
        self.send_more(RECORDS_IN_FLIGHT, link);
    }

    pub fn confirmed(&mut self, request: &RequestId, link: &mut Link) {
        self.unconfirmed.forget(request);
        if self.backlog.is_some() {
            self.send_more(1, link);
        }
    }

    pub fn retry_later(&mut self, now: Millis) {
        self.unconfirmed.retry_later(now);
    }

    /// Offers the disk and the relay again what they had no room for, if that is due by `until`.
    pub fn retry(&mut self, link: &mut Link, until: Millis, now: Millis) {
        if self.unconfirmed.take_due(until) {
            self.write(now);
            self.send_backlog(link);
        }
    }

    pub fn write(&mut self, now: Millis) {
        self.unconfirmed.write(now);
    }

    /// One that the last daemon kept beside an answer. It goes with the backlog.
    pub fn inherit(&mut self, (request, record): SignedRecord, now: Millis) {
        self.unconfirmed.keep(request, record, now);
    }

    fn send_more(&mut self, mut count: usize, link: &mut Link) {
        let Some(publisher) = link.publisher() else {
            return;
        };
        let mut last = self.backlog.take();
        while count > 0 {
            let Some((id, record)) = self.unconfirmed.after(last.as_ref()) else {
                return;
            };
            // One from before this host joined anew would be refused for ever, and hold up those behind it.
            if record
                .header()
                .is_ok_and(|header| header.kid == *publisher.host_id())
            {
                publisher.send(ToRelay::Record { record });
                count -= 1;
            } else {
                self.unconfirmed.forget(&id);
            }
            last = Some(id);
        }
        self.backlog = last;
    }
}
