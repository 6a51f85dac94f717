//! Noticing that PostgreSQL has lost transactions which it had confirmed, as a failover to a lagging copy does. Each
//! commit raises this relay's count in `writers`, so the first one after a loss finds that count too low.

use super::database::Transaction;
use super::{LinkKey, Result, Store};
use crate::lock;
use beckon_protocol::ids::{FleetId, Nonce};
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use tokio::sync::watch;

pub(super) struct Writer {
    pub(super) id: Nonce,
    /// It cannot hear other relays.
    pub(super) must_be_alone: AtomicBool,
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
            must_be_alone: AtomicBool::new(false),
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
    pub(super) async fn commit(&self, mut change: Transaction) -> Result<()> {
        if !self.is_shared() {
            return change.commit().await;
        }
        let confirmed = self.own.commits.load(Ordering::SeqCst);
        let raise = "UPDATE writers SET commits = commits + 1 WHERE id = $1 AND commits >= $2 RETURNING commits AS value";
        let mut commits = change
            .fetch_value(raise, &[json!(self.own.id), json!(confirmed)])
            .await?;
        if commits.is_none() {
            if confirmed > 0 {
                self.own.losses.send_modify(|losses| *losses += 1);
            }
            let start = "INSERT INTO writers (id, commits, must_be_alone) VALUES ($1, $2, $3) \
                         ON CONFLICT (id) DO UPDATE SET commits = writers.commits + $2 RETURNING commits AS value";
            let arguments = [
                json!(self.own.id),
                json!(confirmed + 1),
                json!(!self.may_have_company()),
            ];
            commits = change.fetch_value(start, &arguments).await?;
        }
        change.commit().await?;
        self.own
            .commits
            .fetch_max(commits.unwrap_or(0), Ordering::SeqCst);
        Ok(())
    }

    pub(super) async fn stop_counting(&self) -> Result<()> {
        if self.own.commits.swap(0, Ordering::SeqCst) > 0 {
            self.writer
                .execute("DELETE FROM writers WHERE id = $1", &[json!(self.own.id)])
                .await?;
        }
        Ok(())
    }

    pub(super) fn remember_secret(&self, name: &str, value: &str) {
        lock(&self.own.secrets).insert(name.to_owned(), value.to_owned());
    }

    /// Notes which token made this fleet, for [`Self::store_remembered`].
    pub async fn remember_fleet(&self, fleet: &FleetId) -> Result<()> {
        let select = "SELECT admission AS value FROM fleets WHERE id = $1";
        if let Some(admission) = self.readers.fetch_value(select, &[json!(fleet)]).await? {
            lock(&self.own.admissions).insert(fleet.clone(), admission);
        }
        Ok(())
    }

    pub fn forget_fleet(&self, fleet: &FleetId) {
        lock(&self.own.admissions).remove(fleet);
        lock(&self.own.link_keys).remove(fleet);
    }

    /// Puts back the secrets and fleets that this relay has seen and the database lacks.
    pub async fn store_remembered(&self) -> Result<()> {
        let secrets = lock(&self.own.secrets).clone();
        let admissions = lock(&self.own.admissions).clone();
        let mut change = self.writer.begin_writing().await?;
        for (name, value) in secrets {
            let insert = "INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            change.execute(insert, &[json!(name), json!(value)]).await?;
        }
        for (fleet, admission) in admissions {
            // Where its token has made another fleet since the loss, its own id stands in for the token.
            let insert = "INSERT INTO fleets (id, admission) VALUES ($1, $2), ($1, $1) ON CONFLICT DO NOTHING";
            change
                .execute(insert, &[json!(fleet), json!(admission)])
                .await?;
            change
                .execute(
                    "DELETE FROM admissions WHERE digest = $1",
                    &[json!(admission)],
                )
                .await?;
        }
        self.commit(change).await
    }
}
