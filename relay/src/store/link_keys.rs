//! The reading key, wrapped to each open device link. Whoever has a link and its row can read the fleet, so a row
//! is overwritten as soon as its link admits nobody.

use super::{Result, Store, integer};
use crate::lock;
use beckon_protocol::Millis;
use beckon_protocol::ids::{FleetId, MemberId};
use sqlx::{Any, AnyConnection, Transaction, query, query_as, query_scalar, raw_sql};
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
        let select = query_scalar("SELECT wrap FROM link_keys WHERE fleet = $1 AND invite = $2");
        select.bind(fleet.as_str()).bind(invite.as_str()).fetch_optional(&self.pool).await
    }

    /// Ends the transaction that stores the entries which bring this change about.
    pub(super) async fn commit_with_link_keys(
        &self,
        mut change: Transaction<'static, Any>,
        fleet: &FleetId,
        links: &LinkKeyChange,
    ) -> Result<()> {
        let select = query_scalar("SELECT invite FROM link_keys WHERE fleet = $1").bind(fleet.as_str());
        let mut dead: Vec<String> = select.fetch_all(&mut *change).await?;
        dead.retain(|invite| links.kept.iter().all(|kept| kept.as_str() != invite));
        self.overwrite_freed_space(&mut change, true).await?;
        for invite in &dead {
            query(DELETE).bind(fleet.as_str()).bind(invite).execute(&mut *change).await?;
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
    pub async fn store_link_keys_again(&self, fleet: &FleetId, is_good: impl Fn(&LinkKey) -> bool) -> Result<()> {
        let remembered = lock(&self.own.link_keys).get(fleet).cloned().unwrap_or_default();
        let mut change = self.writer.begin().await?;
        for key in &remembered {
            if is_good(key) {
                query(DELETE).bind(fleet.as_str()).bind(key.invite.as_str()).execute(&mut *change).await?;
                insert(&mut change, fleet, key).await?;
            }
        }
        self.commit(change).await
    }

    /// Every fleet's links that have a key, and when each expires.
    pub async fn keyed_links(&self) -> Result<Vec<(String, String, Millis)>> {
        let select = query_as::<_, (String, String, i64)>("SELECT fleet, invite, expires FROM link_keys");
        let rows = select.fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(fleet, invite, expires)| (fleet, invite, expires.unsigned_abs())).collect())
    }

    pub async fn erase_link_key(&self, fleet: &str, invite: &str) -> Result<()> {
        let mut change = self.writer.begin().await?;
        self.overwrite_freed_space(&mut change, true).await?;
        query(DELETE).bind(fleet).bind(invite).execute(&mut *change).await?;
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
    async fn overwrite_freed_space(&self, on: &mut AnyConnection, is_on: bool) -> Result<()> {
        if !self.is_shared() {
            let pragma = if is_on { "PRAGMA secure_delete = ON" } else { "PRAGMA secure_delete = OFF" };
            query(pragma).persistent(false).execute(on).await?;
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
            raw_sql("VACUUM link_keys").execute(&self.writer).await.map(|_| true)
        } else {
            let checkpoint = query_as::<_, (i64, i64, i64)>("PRAGMA wal_checkpoint(TRUNCATE)");
            checkpoint.fetch_one(&self.writer).await.map(|(is_busy, ..)| is_busy == 0)
        };
        scrubbed
            .inspect_err(|error| tracing::warn!(%error, "cannot yet clear erased link keys from the disk"))
            .unwrap_or(false)
    }
}

async fn insert(to: &mut AnyConnection, fleet: &FleetId, key: &LinkKey) -> Result<()> {
    let insert =
        query("INSERT INTO link_keys (fleet, invite, expires, wrap) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
    let insert = insert.bind(fleet.as_str()).bind(key.invite.as_str()).bind(integer(key.expires)).bind(&key.wrap);
    insert.execute(to).await.map(drop)
}
