//! All of the relay's SQL, for SQLite and PostgreSQL alike. It keeps rows and does not know what their
//! bodies mean.

mod admissions;
mod bulletins;
mod connect;
mod entries;
mod file;
mod link_keys;
mod losses;
mod rows;
mod snapshot;
pub(crate) mod steady_clock;
mod unreadable;

pub use bulletins::Bulletins;
pub(crate) use connect::{is_database_file, name_damage, unusable};
pub use entries::{Repair, StoredEntries};
pub use link_keys::{LinkKey, LinkKeyChange};
pub use rows::{Changes, ENOUGH_RECORD_BYTES, Key, Row, Table};
pub use snapshot::{Cell, Replacement};
pub use unreadable::Unreadable;

use admissions::admission;
use beckon_protocol::Millis;
use beckon_protocol::ids::{FleetId, MemberId};
use beckon_protocol::roster::Entry;
use beckon_protocol::signed::Signed;
use entries::insert_entries;
use file::DatabaseFile;
use losses::Writer;
use sqlx::{AnyPool, AssertSqlSafe, query, query_scalar};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use unreadable::as_text;

pub type Result<T> = std::result::Result<T, sqlx::Error>;

/// Kept among the secrets, so that `admit` can make a link.
pub const PUBLIC_URL: &str = "public-url";

/// A claim that ends further ahead was taken by a clock that was wrong, and would hold a device's pages until then.
const LONGEST_CLAIM: Millis = 60_000;

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    /// SQLite takes one writer at a time, so writes queue here and not in its busy handler.
    writer: AnyPool,
    postgres_url: Option<String>,
    sqlite_file: Option<DatabaseFile>,
    own: Arc<Writer>,
    /// How many rows `unreadable` has.
    unreadable: Arc<AtomicU64>,
}

#[derive(Debug, PartialEq)]
pub enum Founded {
    /// Now, or by an earlier try of the same request.
    Yes,
    TokenSpent,
    TokenUnknown,
}

impl Store {
    /// Whether other relays may be using it too.
    pub fn is_shared(&self) -> bool {
        self.postgres_url.is_some()
    }

    /// Why nothing that is written now would be there at the next start, as a line for the operator.
    pub fn loss(&self) -> Option<&'static str> {
        self.sqlite_file.as_ref()?.loss()
    }

    /// Nobody may be told that a change is stored when it went to a file that is lost.
    fn require_in_place(&self) -> Result<()> {
        match self.loss() {
            Some(loss) => Err(std::io::Error::other(loss.trim_end()).into()),
            None => Ok(()),
        }
    }

    /// On a writer's connection, so that a crowd of readers does not pass for an outage. On PostgreSQL it commits,
    /// which shows up a copy that only reads, or one that has lost something.
    pub async fn ping(&self) -> Result<()> {
        if self.is_shared() {
            return self.write(&Changes::new(), None).await;
        }
        self.require_in_place()?;
        query("SELECT 1").execute(&self.writer).await.map(drop)
    }

    pub async fn close(&self) {
        if let Err(error) = self.stop_counting().await {
            tracing::debug!(%error, "this relay's row stays in `writers`");
        }
        self.pool.close().await;
        self.writer.close().await;
    }

    /// The secret of this name. The first to ask sets it.
    pub async fn secret(&self, name: &str, fresh: String) -> Result<String> {
        let insert = query("INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert.bind(name).bind(fresh).execute(&self.writer).await?;
        let select = query_scalar("SELECT value FROM secrets WHERE name = $1");
        let secret: String = select.bind(name).fetch_one(&self.pool).await?;
        self.remember_secret(name, &secret);
        Ok(secret)
    }

    pub async fn find_secret(&self, name: &str) -> Result<Option<String>> {
        query_scalar("SELECT value FROM secrets WHERE name = $1").bind(name).fetch_optional(&self.pool).await
    }

    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        let set =
            query("INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2");
        set.bind(name).bind(value).execute(&self.writer).await?;
        self.remember_secret(name, value);
        Ok(())
    }

    /// Spends the token and stores the fleet, or does neither.
    pub async fn found(
        &self,
        token: &str,
        fleet: &FleetId,
        entries: &[Signed<Entry>],
        links: &LinkKeyChange,
    ) -> Result<Founded> {
        self.require_in_place()?;
        if !self.knows_token(token).await? {
            return Ok(Founded::TokenUnknown);
        }
        let mut change = self.writer.begin().await?;
        let spend = query("INSERT INTO fleets (id, admission) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        if spend.bind(fleet.as_str()).bind(admission(token)).execute(&mut *change).await?.rows_affected() == 0 {
            let made = query("SELECT id FROM fleets WHERE id = $1 AND admission = $2");
            let made = made.bind(fleet.as_str()).bind(admission(token)).fetch_optional(&mut *change).await?;
            return Ok(if made.is_some() { Founded::Yes } else { Founded::TokenSpent });
        }
        insert_entries(&mut change, fleet, 0, entries).await?;
        self.commit_with_link_keys(change, fleet, links).await.map(|()| Founded::Yes)
    }

    pub async fn fleets(&self) -> Result<Vec<FleetId>> {
        let select = query_scalar(AssertSqlSafe(format!("SELECT {} FROM fleets", self.bytes_of("id"))));
        let mut fleets = Vec::new();
        let mut unreadable = Vec::new();
        for text in select.fetch_all(&self.pool).await?.into_iter().map(as_text) {
            match text.parse() {
                Ok(id) => fleets.push(id),
                Err(_) => unreadable.push(Unreadable::in_fleet("fleets", text)),
            }
        }
        self.keep_unreadable(&unreadable).await?;
        Ok(fleets)
    }

    /// Takes the right to send a device's pages until `expires`, unless another relay has it.
    pub async fn claim(&self, fleet: &FleetId, device: &MemberId, now: Millis, expires: Millis) -> Result<bool> {
        let insert = query("INSERT INTO claims (fleet, member, expires) VALUES ($1, $2, 0) ON CONFLICT DO NOTHING");
        insert.bind(fleet.as_str()).bind(device.as_str()).execute(&self.writer).await?;
        let skip_locked = if self.is_shared() { "FOR UPDATE SKIP LOCKED" } else { "" };
        let take = query(AssertSqlSafe(format!(
            "UPDATE claims SET expires = $4 WHERE (fleet, member) IN \
             (SELECT fleet, member FROM claims WHERE fleet = $1 AND member = $2 \
             AND (expires <= $3 OR expires > $4 + {LONGEST_CLAIM}) {skip_locked})"
        )));
        let take = take.bind(fleet.as_str()).bind(device.as_str()).bind(integer(now)).bind(integer(expires));
        Ok(take.execute(&self.writer).await?.rows_affected() == 1)
    }

    /// Ends the claim that was taken until `expires`, and no later one.
    pub async fn release(&self, fleet: &FleetId, device: &MemberId, expires: Millis) -> Result<()> {
        let delete = query("DELETE FROM claims WHERE fleet = $1 AND member = $2 AND expires = $3");
        delete.bind(fleet.as_str()).bind(device.as_str()).bind(integer(expires)).execute(&self.writer).await.map(drop)
    }
}

/// SQL has no unsigned numbers, and a host chooses its own counters.
fn integer(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
