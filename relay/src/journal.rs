//! Writing behind. Whatever changes in memory is noted here without waiting; one task stores the
//! [`Backlog`] in rounds, and in the same transactions tells the other relays.

mod backlog;
mod note;

pub use note::{Answer, Note, PollRequest};

use crate::fleet::{AuditRecord, Change, Item, Key, RelayId};
use crate::flow::outbox::Outbox;
use crate::store::{self, Store};
use crate::{lock, to_json};
use backlog::{Backlog, Batch, Receipt, Round};
use beckon_protocol::ids::FleetId;
use beckon_protocol::wire::FromRelay;
use serde::Serialize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout, timeout_at};

/// After a round, so that a busy relay writes a few large ones. Other relays are waiting to hear.
const PAUSE_ALONE: Duration = Duration::from_millis(20);
const PAUSE_IN_COMPANY: Duration = Duration::from_millis(1);
/// Each write of a card leaves a dead copy in PostgreSQL until its next vacuum, so a busy run's are gathered.
const REWRITE_WITHIN: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
/// An idle relay looks this often whether the database is still there.
const CHECK_EVERY: Duration = Duration::from_secs(5);
/// A connection that died without a word must not hold the journal for ever.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Journal {
    pub relay: RelayId,
    backlog: Mutex<Backlog>,
    company: Mutex<Company>,
    due_sooner: Notify,
    healthy: AtomicBool,
}

/// Whether another relay is known to be listening.
#[derive(Clone, Copy, PartialEq)]
enum Company {
    Alone,
    /// And something has gone untold for that reason.
    AloneWithNews,
    Others,
}

impl Journal {
    pub fn new(relay: RelayId) -> Self {
        Self {
            relay,
            backlog: Mutex::default(),
            company: Mutex::new(Company::Alone),
            due_sooner: Notify::new(),
            healthy: AtomicBool::new(true),
        }
    }

    pub fn save(&self, fleet: &FleetId, item: Item) {
        self.put(fleet, item.key(), Some(item), Duration::ZERO);
    }

    /// For an item that its host would send again after a crash: soon, or with its fleet's next other change.
    pub fn save_soon(&self, fleet: &FleetId, item: Item) {
        let within = if self.is_alone() {
            REWRITE_WITHIN
        } else {
            Duration::ZERO
        };
        self.put(fleet, item.key(), Some(item), within);
    }

    pub fn delete(&self, fleet: &FleetId, key: Key) {
        self.put(fleet, key, None, Duration::ZERO);
    }

    fn put(&self, fleet: &FleetId, key: Key, item: Option<Item>, within: Duration) {
        self.add(Some(fleet.clone()), within, |batch| {
            batch.put((fleet.clone(), key), item)
        });
    }

    /// Writes an audit record and then says so to its host. False if too many are waiting.
    pub fn record(&self, fleet: &FleetId, record: AuditRecord, host: Arc<Outbox>) -> bool {
        let receipt = Receipt::Host(host, record.request.clone());
        let item = Item::Record(record);
        self.add(Some(fleet.clone()), Duration::ZERO, |batch| {
            batch.record((fleet.clone(), item.key()), item, receipt)
        })
    }

    /// Tells the other relays, if any are known. The notes of one fleet keep their order.
    pub fn tell(&self, fleet: Option<&FleetId>, note: &Note) {
        self.post_if_in_company(fleet, note);
    }

    pub fn tell_change(&self, fleet: &FleetId, change: &Change) {
        self.post_if_in_company(Some(fleet), &Note::Change(fleet.clone(), change));
    }

    fn post_if_in_company(&self, fleet: Option<&FleetId>, note: &Note<impl Serialize>) {
        match &mut *lock(&self.company) {
            Company::Others => {}
            alone => return *alone = Company::AloneWithNews,
        }
        self.post(fleet, note);
    }

    /// Tells any relay on a shared database, known or not.
    pub fn announce(&self, note: &Note) {
        self.post(None, note);
    }

    /// From now on the others are told everything. True if something went untold before.
    pub fn join_company(&self) -> bool {
        std::mem::replace(&mut *lock(&self.company), Company::Others) == Company::AloneWithNews
    }

    pub fn part_company(&self) {
        *lock(&self.company) = Company::Alone;
    }

    /// Waits until all that was noted of this fleet so far is stored.
    pub async fn flushed(&self, fleet: &FleetId) {
        _ = self
            .add(Some(fleet.clone()), Duration::ZERO, Batch::waiter)
            .await;
    }

    pub async fn all_flushed(&self) {
        let lanes = lock(&self.backlog)
            .fleets()
            .into_iter()
            .map(Some)
            .chain([None]);
        for stored in lanes
            .map(|lane| self.add(lane, Duration::ZERO, Batch::waiter))
            .collect::<Vec<_>>()
        {
            _ = stored.await;
        }
    }

    pub fn unstored_rows(&self, fleet: &FleetId) -> usize {
        lock(&self.backlog).rows(fleet)
    }

    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Ordering::Relaxed)
    }

    pub async fn write_behind(self: Arc<Self>, store: Store) {
        loop {
            self.until_due().await;
            loop {
                let round = lock(&self.backlog).take_round(Instant::now());
                while !self.try_to_store(&store, &round).await {
                    sleep(RETRY).await;
                }
                for receipt in round.receipts {
                    match receipt {
                        Receipt::Host(host, request) => host.send(&FromRelay::Recorded { request }),
                        Receipt::Waiter(waiter) => {
                            waiter.send(()).ok();
                        }
                    }
                }
                if !round.has_more {
                    break;
                }
            }
            sleep(if self.is_alone() {
                PAUSE_ALONE
            } else {
                PAUSE_IN_COMPANY
            })
            .await;
        }
    }

    pub fn is_alone(&self) -> bool {
        *lock(&self.company) != Company::Others
    }

    fn post(&self, fleet: Option<&FleetId>, note: &Note<impl Serialize>) {
        let line = to_json(note);
        self.add(fleet.cloned(), Duration::ZERO, |batch| batch.note(line));
    }

    fn add<T>(
        &self,
        fleet: Option<FleetId>,
        within: Duration,
        add: impl FnOnce(&mut Batch) -> T,
    ) -> T {
        let mut backlog = lock(&self.backlog);
        let (batch, is_sooner) = backlog.open(fleet, Instant::now() + within);
        if is_sooner {
            self.due_sooner.notify_one();
        }
        add(batch)
    }

    async fn until_due(&self) {
        let check_at = Instant::now() + CHECK_EVERY;
        loop {
            let due = lock(&self.backlog)
                .next_due()
                .map_or(check_at, |due| due.min(check_at));
            if due <= Instant::now()
                || timeout_at(due.into(), self.due_sooner.notified())
                    .await
                    .is_err()
            {
                return;
            }
        }
    }

    async fn try_to_store(&self, store: &Store, round: &Round) -> bool {
        let outcome = timeout(WRITE_TIMEOUT, self.write(store, round))
            .await
            .unwrap_or(Err(sqlx::Error::PoolTimedOut));
        match (
            &outcome,
            self.healthy.swap(outcome.is_ok(), Ordering::Relaxed),
        ) {
            (Err(error), true) => {
                tracing::error!(%error, "cannot write to the database; holding changes in memory")
            }
            (Ok(()), false) => tracing::info!("the database is back"),
            _ => {}
        }
        outcome.is_ok()
    }

    async fn write(&self, store: &Store, round: &Round) -> store::Result<()> {
        let bulletin =
            (!round.notes.is_empty()).then(|| format!("{}\n{}", self.relay, round.notes));
        if round.changes.is_empty() && bulletin.is_none() {
            return store.ping().await;
        }
        store.write(&round.changes, bulletin.as_deref()).await
    }
}
