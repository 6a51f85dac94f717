//! The reading key, wrapped to each open device link. Whoever has a link and its row can read the fleet, so a row
//! is overwritten as soon as its link admits nobody.

use super::database::Transaction;
use super::{Result, Store};
use crate::lock;
use beckon_protocol::Millis;
use beckon_protocol::ids::{FleetId, MemberId};
use serde_json::json;
use std::time::Duration;

const DELETE: &str = "DELETE FROM link_keys WHERE fleet = $1 AND invite = $2";
/// A backup that is being read keeps SQLite from emptying its log.
const SCRUB_AGAIN_AFTER: Duration = Duration::from_secs(30);

/// What new roster entries do to a fleet's link keys.
#[derive(Default)]
pub struct LinkKeyChange {
    /// The links whose stored key is still good. Every other row is erased.
    pub kept: Vec<MemberId>,
    pub added: Vec<LinkKey>,
}

#[derive(Clone)]
pub struct LinkKey {
    pub invite: MemberId,
    /// Which of the roster's reading keys it is.
    pub epoch: u32,
    pub expires: Millis,
    pub wrap: String,
}

impl Store {
    pub async fn link_key(&self, fleet: &FleetId, invite: &MemberId) -> Result<Option<String>> {
        let select = "SELECT wrap AS value FROM link_keys WHERE fleet = $1 AND invite = $2";
        self.readers
            .fetch_value(select, &[json!(fleet), json!(invite)])
            .await
    }

    /// Ends the transaction that stores the entries which bring this change about.
    pub(super) async fn commit_with_link_keys(
        &self,
        mut change: Transaction,
        fleet: &FleetId,
        links: &LinkKeyChange,
    ) -> Result<()> {
        let mut dead = change
            .fetch(
                "SELECT invite FROM link_keys WHERE fleet = $1",
                &[json!(fleet)],
            )
            .await?;
        dead.retain(|row| {
            links
                .kept
                .iter()
                .all(|kept| kept.as_str() != row.text("invite"))
        });
        self.overwrite_freed_space(&mut change, true).await?;
        for row in &dead {
            change
                .execute(DELETE, &[json!(fleet), row.value("invite").clone()])
                .await?;
        }
        for key in &links.added {
            insert(&mut change, fleet, key).await?;
        }
        self.overwrite_freed_space(&mut change, false).await?;
        self.commit(change).await?;
        self.remember_link_keys(fleet, links);
        if !dead.is_empty() {
            self.scrub().await;
        }
        Ok(())
    }

    fn remember_link_keys(&self, fleet: &FleetId, links: &LinkKeyChange) {
        let mut remembered = lock(&self.own.link_keys);
        let keys = remembered.entry(fleet.clone()).or_default();
        keys.retain(|key| links.kept.contains(&key.invite));
        for key in &links.added {
            if keys.iter().all(|known| known.invite != key.invite) {
                keys.push(key.clone());
            }
        }
    }

    /// After a failover, puts back those of the keys that this relay stored which are still good.
    pub async fn store_link_keys_again(
        &self,
        fleet: &FleetId,
        is_good: impl Fn(&LinkKey) -> bool,
    ) -> Result<()> {
        let remembered = lock(&self.own.link_keys)
            .get(fleet)
            .cloned()
            .unwrap_or_default();
        let mut change = self.writer.begin_writing().await?;
        for key in &remembered {
            if is_good(key) {
                change
                    .execute(DELETE, &[json!(fleet), json!(key.invite)])
                    .await?;
                insert(&mut change, fleet, key).await?;
            }
        }
        self.commit(change).await
    }

    /// Every fleet's links that have a key, and when each expires.
    pub async fn keyed_links(&self) -> Result<Vec<(String, String, Millis)>> {
        let rows = self
            .readers
            .fetch("SELECT fleet, invite, expires FROM link_keys", &[])
            .await?;
        let mut links = Vec::new();
        for row in rows {
            links.push((
                row.text("fleet").to_owned(),
                row.text("invite").to_owned(),
                row.get("expires").unwrap_or(0),
            ));
        }
        Ok(links)
    }

    pub async fn erase_link_key(&self, fleet: &str, invite: &str) -> Result<()> {
        let mut change = self.writer.begin_writing().await?;
        self.overwrite_freed_space(&mut change, true).await?;
        change
            .execute(DELETE, &[json!(fleet), json!(invite)])
            .await?;
        self.overwrite_freed_space(&mut change, false).await?;
        change.commit().await?;
        if let Ok(fleet) = fleet.parse::<FleetId>()
            && let Some(keys) = lock(&self.own.link_keys).get_mut(&fleet)
        {
            keys.retain(|key| key.invite.as_str() != invite);
        }
        self.scrub().await;
        Ok(())
    }

    /// Left to itself, SQLite only marks a deleted row's bytes as free.
    pub(super) async fn overwrite_freed_space(
        &self,
        change: &mut Transaction,
        is_on: bool,
    ) -> Result<()> {
        if !self.is_shared() {
            let pragma = if is_on {
                "PRAGMA secure_delete = ON"
            } else {
                "PRAGMA secure_delete = OFF"
            };
            change.execute(pragma, &[]).await?;
        }
        Ok(())
    }

    /// Takes erased rows out of the database's files too. If that must wait, it goes on in the background.
    pub async fn scrub(&self) {
        if self.try_to_scrub().await {
            return;
        }
        let store = self.clone();
        tokio::spawn(async move {
            while !store.writer.is_closed() && !store.try_to_scrub().await {
                tokio::time::sleep(SCRUB_AGAIN_AFTER).await;
            }
        });
    }

    async fn try_to_scrub(&self) -> bool {
        let scrubbed = if self.is_shared() {
            self.writer
                .run_alone("VACUUM link_keys")
                .await
                .map(|_| true)
        } else {
            let outcome = self
                .writer
                .run_alone("PRAGMA wal_checkpoint(TRUNCATE)")
                .await;
            outcome.map(|rows| rows.iter().all(|row| row.value("busy") == 0))
        };
        scrubbed
            .inspect_err(
                |error| tracing::warn!(%error, "cannot yet clear erased link keys from the disk"),
            )
            .unwrap_or(false)
    }
}

async fn insert(change: &mut Transaction, fleet: &FleetId, key: &LinkKey) -> Result<()> {
    let insert = "INSERT INTO link_keys (fleet, invite, expires, wrap) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    change
        .execute(
            insert,
            &[
                json!(fleet),
                json!(key.invite),
                json!(key.expires),
                json!(key.wrap),
            ],
        )
        .await
        .map(drop)
}
