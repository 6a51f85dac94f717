//! Sealed audit records that the relay has yet to confirm, kept in `outbox/`; and the answers that wait until
//! their records are either there or confirmed.

use super::kept::{self, Kept};
use super::socket::Peer;
use crate::ipc::Response;
use crate::sys::home::Home;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Choice;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

/// Days of requests with the relay away. Past it nothing is auto-approved, so only a person's answers add more.
const MAX_RECORDS: usize = 10_000;
/// The pause before records that the disk or the relay had no room for are offered again.
const RETRY_AFTER: Millis = 2 * SECOND;

pub struct Unconfirmed {
    folder: Kept,
    requests: BTreeSet<RequestId>,
    /// Those that the disk has refused so far.
    unwritten: BTreeMap<RequestId, Signed<Record>>,
    /// The consents that wait for those, each with its hook.
    held: BTreeMap<RequestId, (Peer, Choice)>,
    /// When to offer the records again.
    due: Option<Millis>,
}

impl Unconfirmed {
    pub fn open(home: &Home) -> Self {
        let folder = Kept(home.file("outbox"));
        let requests = folder
            .names()
            .filter_map(|name| name.parse().ok())
            .collect();
        Self {
            folder,
            requests,
            unwritten: BTreeMap::new(),
            held: BTreeMap::new(),
            due: None,
        }
    }

    pub fn has(&self, request: &RequestId) -> bool {
        self.requests.contains(request)
    }

    pub fn is_on_disk(&self, request: &RequestId) -> bool {
        self.has(request) && !self.is_only_in_memory(request)
    }

    pub fn is_only_in_memory(&self, request: &RequestId) -> bool {
        self.unwritten.contains_key(request)
    }

    /// Gives the hook its answer once the request's record is written or confirmed.
    pub fn hold(&mut self, request: RequestId, hook: Peer, choice: Choice) {
        self.held.insert(request, (hook, choice));
    }

    fn release(&mut self, request: &RequestId) {
        if let Some((hook, choice)) = self.held.remove(request) {
            hook.respond(Response::Answer(choice));
        }
    }

    pub fn warning(&self) -> Option<String> {
        if self.is_full() {
            return Some(format!(
                "nothing is auto-approved, since {MAX_RECORDS} audit records wait for the relay"
            ));
        }
        let folder = self.folder.0.display();
        let warning = || {
            format!(
                "audit records will not survive a restart of the daemon: cannot write in {folder}"
            )
        };
        (!self.unwritten.is_empty()).then(warning)
    }

    pub fn is_full(&self) -> bool {
        self.requests.len() >= MAX_RECORDS
    }

    /// The record is synced to the disk when this returns, unless the disk refuses it.
    pub fn keep(&mut self, request: RequestId, record: Signed<Record>, now: Millis) {
        self.requests.insert(request.clone());
        self.unwritten.insert(request, record);
        self.write(now);
    }

    pub fn write(&mut self, now: Millis) {
        while let Some(first) = self.unwritten.first_entry()
            && kept::encode(first.get())
                .and_then(|bytes| self.folder.write_synced(first.key().as_str(), &bytes))
                .is_ok()
        {
            let (request, _) = first.remove_entry();
            self.release(&request);
        }
        if !self.unwritten.is_empty() {
            self.retry_later(now);
        }
    }

    pub fn due(&self) -> Option<Millis> {
        self.due
    }

    /// Whether to offer the records again by this time.
    pub fn take_due(&mut self, until: Millis) -> bool {
        self.due.take_if(|due| *due <= until).is_some()
    }

    pub fn retry_later(&mut self, now: Millis) {
        self.due.get_or_insert(now + RETRY_AFTER);
    }

    pub fn forget(&mut self, request: &RequestId) {
        if self.requests.remove(request) && self.unwritten.remove(request).is_none() {
            self.folder.remove(request.as_str());
        }
        self.release(request);
    }

    /// The next record after this one, or the first.
    pub fn after(&self, last: Option<&RequestId>) -> Option<(RequestId, Signed<Record>)> {
        let mut rest = self
            .requests
            .range::<RequestId, _>((last.map_or(Unbounded, Excluded), Unbounded));
        rest.find_map(|id| {
            Some((
                id.clone(),
                self.unwritten
                    .get(id)
                    .cloned()
                    .or_else(|| self.folder.read(id.as_str()))?,
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(text: &str) -> (RequestId, Signed<Record>) {
        (text.parse().unwrap(), text.to_owned().into())
    }

    fn stored(home: &Home) -> Vec<(RequestId, Signed<Record>)> {
        let records = Unconfirmed::open(home);
        std::iter::successors(records.after(None), |(id, _)| records.after(Some(id))).collect()
    }

    #[test]
    fn a_record_outlives_the_daemon_from_the_moment_that_it_is_kept_until_it_is_confirmed() {
        let folder = tempfile::tempdir().unwrap();
        let (home, [first, second]) = (Home::at(&folder), ["first", "second"].map(record));
        let mut records = Unconfirmed::open(&home);
        records.keep(first.0.clone(), first.1.clone(), 0);
        records.keep(second.0.clone(), second.1.clone(), 0);
        assert_eq!(stored(&home), [first.clone(), second.clone()]);
        records.forget(&first.0);
        assert_eq!(stored(&home), [second]);
    }

    #[test]
    fn a_record_is_kept_however_many_wait() {
        let folder = tempfile::tempdir().unwrap();
        let (home, (request, last)) = (Home::at(&folder), record("last"));
        let mut records = Unconfirmed::open(&home);
        records
            .requests
            .extend((0..MAX_RECORDS).map(|_| RequestId::random()));
        records.keep(request.clone(), last.clone(), 0);
        assert!(records.is_full() && records.is_on_disk(&request));
        assert_eq!(stored(&home), [(request, last)]);
    }

    #[test]
    fn a_record_that_the_disk_refuses_is_still_sent_and_is_written_later() {
        let folder = tempfile::tempdir().unwrap();
        let (home, held) = (Home::at(&folder), record("held"));
        std::fs::write(home.file("outbox"), "in the way").unwrap();
        let mut records = Unconfirmed::open(&home);
        records.keep(held.0.clone(), held.1.clone(), 0);
        assert_eq!(records.after(None).as_ref(), Some(&held));
        assert!(records.warning().unwrap().contains("cannot write in"));
        assert_eq!(records.due.take(), Some(RETRY_AFTER));
        std::fs::remove_file(home.file("outbox")).unwrap();
        records.write(RETRY_AFTER);
        assert_eq!((records.warning(), records.due), (None, None));
        assert_eq!(stored(&home), [held]);
    }
}
