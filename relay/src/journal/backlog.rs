//! What the journal has yet to store, in a lane for each fleet. A round takes an equal share of every lane
//! that is due, so no fleet waits behind another's flood. It knows no database and no clock.

use crate::fleet::{Item, Key};
use crate::flow::outbox::Outbox;
use crate::journal::Note;
use crate::store::Changes;
use crate::to_json;
use beckon_protocol::ids::{FleetId, RequestId};
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::oneshot;

/// Of one lane, in one round: a few hundred cards.
const SHARE_BYTES: usize = 1024 * 1024;
/// What a row costs beside its signed texts, so that deletions count too.
const ROW_BYTES: usize = 512;
/// Audit records in a batch. Past this, hosts keep theirs and offer them again.
const MAX_RECORD_BYTES: usize = 32 * 1024 * 1024;
/// Notes in a batch. Past this, the other relays are told to read the database instead.
const MAX_NOTE_BYTES: usize = 64 * 1024 * 1024;

/// Who is told once all that came before, in the same lane, is stored.
pub enum Receipt {
    Host(Arc<Outbox>, RequestId),
    Waiter(oneshot::Sender<()>),
}

#[derive(Default)]
pub struct Batch {
    changes: Changes,
    /// A line of JSON each.
    notes: VecDeque<String>,
    receipts: Vec<Receipt>,
    note_bytes: usize,
    record_bytes: usize,
}

impl Batch {
    pub fn put(&mut self, key: (FleetId, Key), item: Option<Item>) {
        self.changes.insert(key, item);
    }

    /// False if too many are waiting.
    pub fn record(&mut self, key: (FleetId, Key), record: Item, receipt: Receipt) -> bool {
        let has_room = self.record_bytes <= MAX_RECORD_BYTES;
        if has_room {
            self.record_bytes += record.bytes();
            self.changes.entry(key).or_insert(Some(record));
            self.receipts.push(receipt);
        }
        has_room
    }

    pub fn note(&mut self, line: String) {
        if self.note_bytes > MAX_NOTE_BYTES {
            self.notes = [to_json(&Note::<()>::Missed)].into();
            self.note_bytes = 0;
        }
        self.note_bytes += line.len();
        self.notes.push_back(line);
    }

    pub fn waiter(&mut self) -> oneshot::Receiver<()> {
        // Before the list would grow, it sheds those who gave up.
        if self.receipts.len() == self.receipts.capacity() {
            self.receipts.retain(
                |receipt| !matches!(receipt, Receipt::Waiter(waiter) if waiter.is_closed()),
            );
        }
        let (sender, stored) = oneshot::channel();
        self.receipts.push(Receipt::Waiter(sender));
        stored
    }

    /// Rows go first, so that whoever hears a note can read them. False if some are left.
    fn give_share(&mut self, round: &mut Round) -> bool {
        let mut bytes = 0;
        while bytes < SHARE_BYTES {
            if let Some((key, row)) = self.changes.pop_first() {
                bytes += ROW_BYTES + row.as_ref().map_or(0, Item::bytes);
                round.changes.insert(key, row);
            } else if let Some(line) = self.notes.pop_front() {
                bytes += line.len();
                round.notes.extend([&line, "\n"]);
            } else {
                round.receipts.append(&mut self.receipts);
                return true;
            }
        }
        false
    }
}

/// One transaction's worth.
#[derive(Default)]
pub struct Round {
    pub changes: Changes,
    pub notes: String,
    pub receipts: Vec<Receipt>,
    /// Some lane had more than its share.
    pub has_more: bool,
}

#[derive(Default)]
struct Lane {
    /// Being stored, a share at a time.
    closed: Option<Batch>,
    /// Still gathering, and when it is due. A later write of a row replaces an earlier one here.
    open: Option<(Instant, Batch)>,
}

/// The lane of no fleet is for what the relay says of itself.
#[derive(Default)]
pub struct Backlog(HashMap<Option<FleetId>, Lane>);

impl Backlog {
    /// The batch to add to, which is then due by `due`; and whether that is sooner than it was.
    pub fn open(&mut self, fleet: Option<FleetId>, due: Instant) -> (&mut Batch, bool) {
        let open = &mut self.0.entry(fleet).or_default().open;
        let is_sooner = open.as_ref().is_none_or(|(before, _)| due < *before);
        let (before, batch) = open.get_or_insert_with(|| (due, Batch::default()));
        *before = due.min(*before);
        (batch, is_sooner)
    }

    pub fn fleets(&self) -> Vec<FleetId> {
        self.0.keys().flatten().cloned().collect()
    }

    pub fn rows(&self, fleet: &FleetId) -> usize {
        let Some(Lane { closed, open }) = self.0.get(&Some(fleet.clone())) else {
            return 0;
        };
        closed
            .iter()
            .chain(open.iter().map(|(_, batch)| batch))
            .map(|batch| batch.changes.len())
            .sum()
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0
            .values()
            .filter_map(|lane| Some(lane.open.as_ref()?.0))
            .min()
    }

    pub fn take_round(&mut self, now: Instant) -> Round {
        let mut round = Round::default();
        self.0.retain(|_, Lane { closed, open }| {
            if closed.is_none() {
                *closed = open.take_if(|(due, _)| *due <= now).map(|(_, batch)| batch);
            }
            closed.take_if(|batch| batch.give_share(&mut round));
            round.has_more |= closed.is_some();
            closed.is_some() || open.is_some()
        });
        round
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::{AuditRecord, Kind};
    use beckon_protocol::api::StoredRecord;
    use std::time::Duration;

    fn key(fleet: &str, id: usize) -> (FleetId, Key) {
        (
            fleet.parse().unwrap(),
            Key::new(Kind::Record, &"host".parse().unwrap(), &id.to_string()),
        )
    }

    fn row(bytes: usize) -> Item {
        let stored = StoredRecord {
            host: "host".parse().unwrap(),
            pass: None,
            record: "x".repeat(bytes).into(),
        };
        let (request, run) = ("request".parse().unwrap(), "run".parse().unwrap());
        Item::Record(AuditRecord {
            stored_at: 0,
            request,
            run,
            made_at: 0,
            follows: None,
            stored,
        })
    }

    fn lane<'a>(backlog: &'a mut Backlog, fleet: &str, due: Instant) -> &'a mut Batch {
        backlog.open(fleet.parse().ok(), due).0
    }

    #[test]
    fn a_quiet_fleet_is_stored_in_the_next_round_and_a_noisy_one_in_order_over_many() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        let noisy = lane(&mut backlog, "noisy", now);
        noisy.note("noisy".into());
        (0..10).for_each(|n| noisy.put(key("noisy", n), Some(row(SHARE_BYTES))));
        let _stored = noisy.waiter();
        backlog.take_round(now);
        let quiet = lane(&mut backlog, "quiet", now);
        quiet.put(key("quiet", 0), Some(row(1)));
        quiet.note("quiet".into());
        let _stored = quiet.waiter();

        let mut next = || {
            let round = backlog.take_round(now);
            (
                round.changes.len(),
                round.notes,
                round.receipts.len(),
                round.has_more,
            )
        };
        assert_eq!(next(), (2, "quiet\n".into(), 1, true));
        (0..8).for_each(|_| assert_eq!(next(), (1, String::new(), 0, true)));
        assert_eq!(next(), (0, "noisy\n".into(), 1, false));
        assert!(backlog.fleets().is_empty());
    }

    #[test]
    fn rewrites_that_may_wait_become_one_and_go_with_their_fleets_next_urgent_change() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        let later = now + Duration::from_secs(5);
        (1..=100).for_each(|bytes| {
            lane(&mut backlog, "fleet", later).put(key("fleet", 0), Some(row(bytes)))
        });
        lane(&mut backlog, "other", now).put(key("other", 0), None);
        assert_eq!(
            backlog.take_round(now).changes,
            [(key("other", 0), None)].into()
        );
        assert_eq!(backlog.next_due(), Some(later));
        lane(&mut backlog, "fleet", now).put(key("fleet", 1), None);
        assert_eq!(
            backlog.take_round(now).changes,
            [(key("fleet", 0), Some(row(100))), (key("fleet", 1), None)].into()
        );
    }

    #[test]
    fn a_fleet_that_overflows_loses_only_its_own_notes_and_records() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        let receipt = || Receipt::Host(Arc::default(), RequestId::random());
        lane(&mut backlog, "quiet", now).note("an answer".into());
        let noisy = lane(&mut backlog, "noisy", now);
        ["x".repeat(MAX_NOTE_BYTES + 1), "next".into()]
            .into_iter()
            .for_each(|line| noisy.note(line));
        assert_eq!(noisy.notes, ["\"missed\"", "next"]);
        assert!(noisy.record(key("noisy", 0), row(MAX_RECORD_BYTES + 1), receipt()));
        assert!(!noisy.record(key("noisy", 1), row(1), receipt()));
        assert!(lane(&mut backlog, "quiet", now).record(key("quiet", 0), row(1), receipt()));
        assert_eq!(backlog.take_round(now).notes, "an answer\n");
    }
}
