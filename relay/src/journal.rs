//! Writing behind. Whatever changes in memory is noted here without waiting; one task stores the latest
//! of each row in batches, and in the same transaction tells the other relays.

use crate::cluster::{Note, RelayId};
use crate::outbox::Outbox;
use crate::store::{Changes, Key, Row, Store};
use crate::{lock, to_json};
use beckon_protocol::ids::{FleetId, RequestId};
use beckon_protocol::wire::FromRelay;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

/// After a batch, so that a busy relay writes a few large ones. Other relays are waiting to hear.
const PAUSE_ALONE: Duration = Duration::from_millis(20);
const PAUSE_SHARED: Duration = Duration::from_millis(1);
const RETRY: Duration = Duration::from_millis(500);
/// An idle relay looks this often whether the database is still there.
const CHECK_EVERY: Duration = Duration::from_secs(5);
/// A connection that died without a word must not hold the journal for ever.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// Unwritten audit records of one fleet. Past this, hosts keep theirs and offer them again.
const MAX_RECORD_BYTES: usize = 32 * 1024 * 1024;
/// Unsent notes. Past this, the other relays are told to read the database instead.
const MAX_NOTE_BYTES: usize = 64 * 1024 * 1024;

pub struct Journal {
    pub relay: RelayId,
    is_shared: bool,
    pending: Mutex<Pending>,
    work: Notify,
    /// The number of the last batch that was stored.
    stored: watch::Sender<u64>,
    healthy: AtomicBool,
}

#[derive(Default)]
struct Pending {
    batch: Batch,
    /// How many batches were taken.
    taken: u64,
    record_bytes: HashMap<FleetId, usize>,
}

#[derive(Default)]
struct Batch {
    changes: Changes,
    /// A line of JSON each.
    notes: String,
    receipts: Vec<(Arc<Outbox>, RequestId)>,
}

impl Batch {
    fn add_notes(&mut self, lines: &str) {
        if self.notes.len() > MAX_NOTE_BYTES {
            self.notes = to_json(&Note::Missed) + "\n";
        }
        self.notes.push_str(lines);
    }
}

impl Journal {
    pub fn new(relay: RelayId, is_shared: bool) -> Self {
        let (stored, healthy) = (watch::Sender::new(0), AtomicBool::new(true));
        Self { relay, is_shared, pending: Mutex::default(), work: Notify::new(), stored, healthy }
    }

    /// Writes a row, or with `None` deletes it.
    pub fn put(&self, key: Key, row: Option<Row>) {
        lock(&self.pending).batch.changes.insert(key, row);
        self.work.notify_one();
    }

    /// Writes an audit record and then says so to its host. False if too many are waiting.
    pub fn record(&self, key: Key, row: Row, host: Arc<Outbox>, request: RequestId) -> bool {
        let mut pending = lock(&self.pending);
        let bytes = pending.record_bytes.entry(key.fleet.clone()).or_default();
        if *bytes > MAX_RECORD_BYTES {
            return false;
        }
        *bytes += row.body.len();
        pending.batch.changes.entry(key).or_insert(Some(row));
        pending.batch.receipts.push((host, request));
        self.work.notify_one();
        true
    }

    /// Tells the other relays, if there can be any.
    pub fn tell(&self, note: &Note) {
        if self.is_shared {
            let line = to_json(note) + "\n";
            lock(&self.pending).batch.add_notes(&line);
            self.work.notify_one();
        }
    }

    /// Waits until all that was noted so far is stored.
    pub async fn flushed(&self) {
        let next = lock(&self.pending).taken + 1;
        self.work.notify_one();
        _ = self.stored.subscribe().wait_for(|stored| *stored >= next).await;
    }

    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Ordering::Relaxed)
    }

    pub async fn write_behind(self: Arc<Self>, store: Store) {
        let mut batch = Batch::default();
        loop {
            if self.is_healthy() {
                _ = timeout(CHECK_EVERY, self.work.notified()).await;
            }
            let number = self.take_into(&mut batch);
            let outcome = timeout(WRITE_TIMEOUT, self.write(&store, &batch)).await;
            let outcome = outcome.unwrap_or(Err(sqlx::Error::PoolTimedOut));
            match (&outcome, self.healthy.swap(outcome.is_ok(), Ordering::Relaxed)) {
                (Err(error), true) => {
                    tracing::error!(%error, "cannot write to the database; holding changes in memory")
                }
                (Ok(()), false) => tracing::info!("the database is back"),
                _ => {}
            }
            if outcome.is_err() {
                sleep(RETRY).await;
                continue;
            }
            for (host, request) in std::mem::take(&mut batch).receipts {
                host.send(&FromRelay::Recorded { request });
            }
            self.stored.send_replace(number);
            sleep(if self.is_shared { PAUSE_SHARED } else { PAUSE_ALONE }).await;
        }
    }

    /// Adds what is pending to what an earlier try left unwritten.
    fn take_into(&self, batch: &mut Batch) -> u64 {
        let (mut newer, number) = {
            let mut pending = lock(&self.pending);
            if self.is_healthy() {
                pending.record_bytes.clear();
            }
            pending.taken += 1;
            (std::mem::take(&mut pending.batch), pending.taken)
        };
        batch.changes.append(&mut newer.changes);
        batch.receipts.append(&mut newer.receipts);
        batch.add_notes(&newer.notes);
        number
    }

    async fn write(&self, store: &Store, batch: &Batch) -> crate::store::Result<()> {
        let bulletin = (!batch.notes.is_empty()).then(|| format!("{}\n{}", self.relay, batch.notes));
        if batch.changes.is_empty() && bulletin.is_none() {
            return store.ping().await;
        }
        store.write(&batch.changes, bulletin.as_deref()).await
    }
}
