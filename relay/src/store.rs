//! All of the relay's SQL, for SQLite and PostgreSQL alike. It keeps rows and does not know what their
//! bodies mean.

mod bulletins;
mod connect;
mod file;
mod rows;
mod snapshot;

pub use bulletins::Bulletins;
pub(crate) use connect::{is_database_file, name_damage, unusable};
pub use rows::{Changes, ENOUGH_RECORD_BYTES, Key, Row, Table};
pub use snapshot::{Cell, Replacement};

use beckon_protocol::Millis;
use beckon_protocol::ids::{self, Digest, FleetId, MemberId};
use beckon_protocol::link;
use beckon_protocol::roster::Entry;
use beckon_protocol::signed::Signed;
use file::DatabaseFile;
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, query, query_scalar};

pub type Result<T> = std::result::Result<T, sqlx::Error>;

/// Kept among the secrets, so that `admit` can make a link.
pub const PUBLIC_URL: &str = "public-url";

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    /// SQLite takes one writer at a time, so writes queue here and not in its busy handler.
    writer: AnyPool,
    postgres_url: Option<String>,
    sqlite_file: Option<DatabaseFile>,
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

    /// On a writer's connection, so that a crowd of readers does not pass for an outage.
    pub async fn ping(&self) -> Result<()> {
        self.require_in_place()?;
        query("SELECT 1").execute(&self.writer).await.map(drop)
    }

    pub async fn close(&self) {
        self.pool.close().await;
        self.writer.close().await;
    }

    /// The secret of this name. The first to ask sets it.
    pub async fn secret(&self, name: &str, fresh: String) -> Result<String> {
        let insert = query("INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert.bind(name).bind(fresh).execute(&self.writer).await?;
        query_scalar("SELECT value FROM secrets WHERE name = $1").bind(name).fetch_one(&self.pool).await
    }

    pub async fn find_secret(&self, name: &str) -> Result<Option<String>> {
        query_scalar("SELECT value FROM secrets WHERE name = $1").bind(name).fetch_optional(&self.pool).await
    }

    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        let set =
            query("INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2");
        set.bind(name).bind(value).execute(&self.writer).await.map(drop)
    }

    /// The token for the first fleet, while there is none. It is the same at every start and on every
    /// relay, so only one first fleet can ever be made.
    pub async fn first_token(&self) -> Result<Option<String>> {
        if !self.fleets().await?.is_empty() {
            return Ok(None);
        }
        let token = self.secret("first-fleet", link::init_token()).await?;
        self.admit(&token).await?;
        Ok(Some(token))
    }

    /// Lets this token make one fleet.
    pub async fn admit(&self, token: &str) -> Result<()> {
        let insert = query("INSERT INTO admissions (digest) VALUES ($1) ON CONFLICT DO NOTHING");
        insert.bind(admission(token)).execute(&self.writer).await.map(drop)
    }

    pub async fn knows_token(&self, token: &str) -> Result<bool> {
        let select = query("SELECT digest FROM admissions WHERE digest = $1").bind(admission(token));
        Ok(select.fetch_optional(&self.pool).await?.is_some())
    }

    /// Spends the token and stores the fleet, or does neither.
    pub async fn found(&self, token: &str, fleet: &FleetId, entries: &[Signed<Entry>]) -> Result<Founded> {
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
        change.commit().await.map(|()| Founded::Yes)
    }

    pub async fn fleets(&self) -> Result<Vec<FleetId>> {
        let ids: Vec<String> = query_scalar("SELECT id FROM fleets").fetch_all(&self.pool).await?;
        ids.into_iter().map(parse_id).collect()
    }

    /// Adds all of these roster entries; or none, and gives false, if someone else got there first.
    pub async fn append(&self, fleet: &FleetId, from: u32, entries: &[Signed<Entry>]) -> Result<bool> {
        self.require_in_place()?;
        let mut change = self.writer.begin().await?;
        let added = insert_entries(&mut change, fleet, from, entries).await?;
        if added {
            change.commit().await?;
        }
        Ok(added)
    }

    pub async fn entries(&self, fleet: &FleetId, from: u32) -> Result<Vec<Signed<Entry>>> {
        let select = query_scalar("SELECT entry FROM entries WHERE fleet = $1 AND position >= $2 ORDER BY position");
        let entries: Vec<String> = select.bind(fleet.as_str()).bind(i64::from(from)).fetch_all(&self.pool).await?;
        Ok(entries.into_iter().map(Signed::from).collect())
    }

    /// Takes the right to send a device's pages until `expires`, unless another relay has it.
    pub async fn claim(&self, fleet: &FleetId, device: &MemberId, now: Millis, expires: Millis) -> Result<bool> {
        let insert = query("INSERT INTO claims (fleet, member, expires) VALUES ($1, $2, 0) ON CONFLICT DO NOTHING");
        insert.bind(fleet.as_str()).bind(device.as_str()).execute(&self.writer).await?;
        let skip_locked = if self.is_shared() { "FOR UPDATE SKIP LOCKED" } else { "" };
        let take = query(AssertSqlSafe(format!(
            "UPDATE claims SET expires = $4 WHERE (fleet, member) IN \
             (SELECT fleet, member FROM claims WHERE fleet = $1 AND member = $2 AND expires <= $3 {skip_locked})"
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

async fn insert_entries(to: &mut AnyConnection, fleet: &FleetId, from: u32, entries: &[Signed<Entry>]) -> Result<bool> {
    for (position, entry) in (i64::from(from)..).zip(entries) {
        let insert = query("INSERT INTO entries (fleet, position, entry) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let insert = insert.bind(fleet.as_str()).bind(position).bind(entry.as_str());
        if insert.execute(&mut *to).await?.rows_affected() == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}

fn admission(token: &str) -> String {
    Digest::of(token.as_bytes()).to_string()
}

/// SQL has no unsigned numbers, and a host chooses its own counters.
fn integer(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn parse_id<T: TryFrom<String, Error = ids::BadId>>(text: String) -> Result<T> {
    text.try_into().map_err(|error| sqlx::Error::Decode(Box::new(error)))
}
