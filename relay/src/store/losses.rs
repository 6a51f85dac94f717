//! Noticing that PostgreSQL has lost transactions which it had confirmed, as a failover to a lagging copy does. Each
//! commit raises this relay's count in `writers`, so the first one after a loss finds that count too low.

use super::{LinkKey, Result, Store};
use crate::lock;
use beckon_protocol::ids::{FleetId, Nonce};
use sqlx::{Any, Transaction, query, query_scalar};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use tokio::sync::watch;

pub(super) struct Writer {
    id: Nonce,
    commits: AtomicI64,
    losses: watch::Sender<u64>,
    /// The rows that no fleet holds in memory.
    secrets: Mutex<BTreeMap<String, String>>,
    admissions: Mutex<BTreeMap<FleetId, String>>,
    pub(super) link_keys: Mutex<BTreeMap<FleetId, Vec<LinkKey>>>,
}

impl Default for Writer {
    fn default() -> Self {
        Self {
            id: Nonce::random(),
            commits: AtomicI64::new(0),
            losses: watch::Sender::new(0),
            secrets: Mutex::default(),
            admissions: Mutex::default(),
            link_keys: Mutex::default(),
        }
    }
}

impl Store {
    /// How often the database was found to have lost transactions.
    pub fn losses(&self) -> watch::Receiver<u64> {
        self.own.losses.subscribe()
    }

    /// The count comes last, so that its row is locked only for the commit itself.
    pub(super) async fn commit(&self, mut change: Transaction<'static, Any>) -> Result<()> {
        if !self.is_shared() {
            return change.commit().await;
        }
        let (id, confirmed) = (self.own.id.as_str(), self.own.commits.load(Ordering::SeqCst));
        let raise =
            query_scalar("UPDATE writers SET commits = commits + 1 WHERE id = $1 AND commits >= $2 RETURNING commits");
        let commits: i64 = match raise.bind(id).bind(confirmed).fetch_optional(&mut *change).await? {
            Some(commits) => commits,
            None => {
                if confirmed > 0 {
                    self.own.losses.send_modify(|losses| *losses += 1);
                }
                let start = query_scalar(
                    "INSERT INTO writers (id, commits) VALUES ($1, $2) \
                     ON CONFLICT (id) DO UPDATE SET commits = writers.commits + $2 RETURNING commits",
                );
                start.bind(id).bind(confirmed + 1).fetch_one(&mut *change).await?
            }
        };
        change.commit().await?;
        self.own.commits.fetch_max(commits, Ordering::SeqCst);
        Ok(())
    }

    pub(super) async fn stop_counting(&self) -> Result<()> {
        if self.own.commits.swap(0, Ordering::SeqCst) > 0 {
            query("DELETE FROM writers WHERE id = $1").bind(self.own.id.as_str()).execute(&self.writer).await?;
        }
        Ok(())
    }

    pub(super) fn remember_secret(&self, name: &str, value: &str) {
        lock(&self.own.secrets).insert(name.to_owned(), value.to_owned());
    }

    /// Notes which token made this fleet, for [`Self::store_remembered`].
    pub async fn remember_fleet(&self, fleet: &FleetId) -> Result<()> {
        let select = query_scalar("SELECT admission FROM fleets WHERE id = $1").bind(fleet.as_str());
        if let Some(admission) = select.fetch_optional(&self.pool).await? {
            lock(&self.own.admissions).insert(fleet.clone(), admission);
        }
        Ok(())
    }

    /// Puts back the secrets and fleets that this relay has seen and the database lacks.
    pub async fn store_remembered(&self) -> Result<()> {
        let secrets = lock(&self.own.secrets).clone();
        let admissions = lock(&self.own.admissions).clone();
        let mut change = self.writer.begin().await?;
        for (name, value) in secrets {
            let insert = query("INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING");
            insert.bind(name).bind(value).execute(&mut *change).await?;
        }
        for (fleet, admission) in admissions {
            // Where its token has made another fleet since the loss, its own id stands in for the token.
            let insert = query("INSERT INTO fleets (id, admission) VALUES ($1, $2), ($1, $1) ON CONFLICT DO NOTHING");
            insert.bind(fleet.as_str()).bind(admission).execute(&mut *change).await?;
        }
        self.commit(change).await
    }
}
