//! The rosters' entries, each at its position.

use super::unreadable::as_text;
use super::{LinkKeyChange, Result, Store, Unreadable};
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::Entry;
use beckon_protocol::signed::Signed;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as, query_scalar};
use std::collections::BTreeMap;

/// By position. Some may be missing, and some may be no entry at all.
pub type StoredEntries = BTreeMap<i64, Signed<Entry>>;

/// A change at one position of a damaged roster.
pub struct Repair {
    pub position: i64,
    /// What was read there, and goes. It is kept as unreadable unless it is the entry that belongs there.
    pub found: Option<Signed<Entry>>,
    pub right: Signed<Entry>,
}

impl Store {
    /// Adds all of these roster entries. It adds none, and gives false, if one's position is taken or an earlier
    /// position is empty.
    pub async fn append(
        &self,
        fleet: &FleetId,
        from: u32,
        entries: &[Signed<Entry>],
        links: &LinkKeyChange,
    ) -> Result<bool> {
        self.require_in_place()?;
        let mut change = self.writer.begin().await?;
        if !insert_entries(&mut change, fleet, from, entries).await? {
            return Ok(false);
        }
        let count = query_scalar("SELECT count(*) FROM entries WHERE fleet = $1 AND position >= 0 AND position < $2");
        let earlier: i64 = count.bind(fleet.as_str()).bind(i64::from(from)).fetch_one(&mut *change).await?;
        if earlier != i64::from(from) {
            return Ok(false);
        }
        self.commit_with_link_keys(change, fleet, links).await?;
        Ok(true)
    }

    pub async fn entries(&self, fleet: &FleetId, from: u32) -> Result<StoredEntries> {
        let select = query_as::<_, (i64, Vec<u8>)>(AssertSqlSafe(format!(
            "SELECT CAST(position AS BIGINT), {} FROM entries WHERE fleet = $1 AND position >= $2",
            self.bytes_of("entry")
        )));
        let rows = select.bind(fleet.as_str()).bind(i64::from(from)).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(position, entry)| (position, as_text(entry).into())).collect())
    }

    pub async fn count_entries(&self, fleet: &FleetId) -> Result<u64> {
        let count = query_scalar::<_, i64>("SELECT count(*) FROM entries WHERE fleet = $1");
        Ok(count.bind(fleet.as_str()).fetch_one(&self.pool).await?.unsigned_abs())
    }

    /// Puts the right entries in place of those that were found.
    pub async fn repair_entries(&self, fleet: &FleetId, repairs: &[Repair]) -> Result<()> {
        self.require_in_place()?;
        let mut change = self.writer.begin().await?;
        for repair in repairs {
            self.take_out(&mut change, fleet, repair).await?;
            insert_entry(&mut change, fleet, repair.position, &repair.right).await?;
        }
        self.commit(change).await?;
        self.count_unreadable().await.map(drop)
    }

    /// Only takes out those that were found, for an [`Self::append`] that follows.
    pub async fn clear_entries(&self, fleet: &FleetId, repairs: &[Repair]) -> Result<()> {
        self.require_in_place()?;
        let mut change = self.writer.begin().await?;
        for repair in repairs {
            self.take_out(&mut change, fleet, repair).await?;
        }
        self.commit(change).await?;
        self.count_unreadable().await.map(drop)
    }

    async fn take_out(&self, on: &mut AnyConnection, fleet: &FleetId, repair: &Repair) -> Result<()> {
        let Some(found) = &repair.found else { return Ok(()) };
        if found.as_str() != repair.right.as_str() {
            let (version, body) = (repair.position, found.as_str().to_owned());
            let row = Unreadable { version, body, ..Unreadable::in_fleet("entries", fleet.to_string()) };
            row.keep(on).await?;
        }
        // Another relay may have repaired it since it was read. On SQLite there is none, and the text may be escaped.
        let delete = if self.is_shared() {
            let delete = query("DELETE FROM entries WHERE fleet = $1 AND position = $2 AND entry = $3");
            delete.bind(fleet.as_str()).bind(repair.position).bind(found.as_str())
        } else {
            query("DELETE FROM entries WHERE fleet = $1 AND position = $2").bind(fleet.as_str()).bind(repair.position)
        };
        delete.execute(on).await.map(drop)
    }
}

pub(super) async fn insert_entries(
    to: &mut AnyConnection,
    fleet: &FleetId,
    from: u32,
    entries: &[Signed<Entry>],
) -> Result<bool> {
    for (position, entry) in (i64::from(from)..).zip(entries) {
        if !insert_entry(to, fleet, position, entry).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn insert_entry(to: &mut AnyConnection, fleet: &FleetId, position: i64, entry: &Signed<Entry>) -> Result<bool> {
    let insert = query("INSERT INTO entries (fleet, position, entry) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
    Ok(insert.bind(fleet.as_str()).bind(position).bind(entry.as_str()).execute(to).await?.rows_affected() == 1)
}
