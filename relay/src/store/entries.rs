//! The rosters' entries, each at its position.

use super::database::Transaction;
use super::{LinkKeyChange, Result, Row, Store, Unreadable};
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::Entry;
use beckon_protocol::signed::Signed;
use serde_json::json;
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
        let mut change = self.writer.begin_writing().await?;
        if !insert_entries(&mut change, fleet, from, entries).await? {
            return Ok(false);
        }
        let earlier = "SELECT count(*) AS value FROM entries WHERE fleet = $1 AND position >= 0 AND position < $2";
        if change
            .fetch_value(earlier, &[json!(fleet), json!(from)])
            .await?
            != Some(from)
        {
            return Ok(false);
        }
        self.commit_with_link_keys(change, fleet, links).await?;
        Ok(true)
    }

    pub async fn entries(&self, fleet: &FleetId, from: u32) -> Result<StoredEntries> {
        let select = "SELECT position, entry FROM entries WHERE fleet = $1 AND position >= $2";
        let mut entries = StoredEntries::new();
        for row in self
            .readers
            .fetch(select, &[json!(fleet), json!(from)])
            .await?
        {
            // One whose position is damaged is missing from its place.
            if let Ok(position) = row.get("position") {
                entries.insert(position, row.text("entry").to_owned().into());
            }
        }
        Ok(entries)
    }

    pub async fn count_entries(&self, fleet: &FleetId) -> Result<u64> {
        let count = "SELECT count(*) AS value FROM entries WHERE fleet = $1";
        Ok(self
            .readers
            .fetch_value(count, &[json!(fleet)])
            .await?
            .unwrap_or(0))
    }

    /// Puts the right entries in place of those that were found.
    pub async fn repair_entries(&self, fleet: &FleetId, repairs: &[Repair]) -> Result<()> {
        self.require_in_place()?;
        let mut change = self.writer.begin_writing().await?;
        for repair in repairs {
            self.take_out(&mut change, fleet, repair).await?;
            let right = entry_row(fleet, repair.position, &repair.right);
            change
                .insert("entries", &[right], "ON CONFLICT DO NOTHING")
                .await?;
        }
        self.commit(change).await?;
        self.count_unreadable().await.map(drop)
    }

    /// Only takes out those that were found, for an [`Self::append`] that follows.
    pub async fn clear_entries(&self, fleet: &FleetId, repairs: &[Repair]) -> Result<()> {
        self.require_in_place()?;
        let mut change = self.writer.begin_writing().await?;
        for repair in repairs {
            self.take_out(&mut change, fleet, repair).await?;
        }
        self.commit(change).await?;
        self.count_unreadable().await.map(drop)
    }

    async fn take_out(
        &self,
        change: &mut Transaction,
        fleet: &FleetId,
        repair: &Repair,
    ) -> Result<()> {
        let Some(found) = &repair.found else {
            return Ok(());
        };
        if found.as_str() != repair.right.as_str() {
            Unreadable::new("entries", entry_row(fleet, repair.position, found))
                .keep(change)
                .await?;
        }
        let mut delete = "DELETE FROM entries WHERE fleet = $1 AND position = $2".to_owned();
        let mut arguments = vec![json!(fleet), json!(repair.position)];
        // Another relay may have repaired it since it was read. On SQLite there is none, and the text may be escaped.
        if self.is_shared() {
            delete += " AND entry = $3";
            arguments.push(json!(found));
        }
        change.execute(&delete, &arguments).await.map(drop)
    }
}

/// False if a position is taken.
pub(super) async fn insert_entries(
    change: &mut Transaction,
    fleet: &FleetId,
    from: u32,
    entries: &[Signed<Entry>],
) -> Result<bool> {
    let rows: Vec<Row> = (i64::from(from)..)
        .zip(entries)
        .map(|(position, entry)| entry_row(fleet, position, entry))
        .collect();
    for rows in rows.chunks(super::items::ROWS_PER_STATEMENT) {
        if change
            .insert("entries", rows, "ON CONFLICT DO NOTHING")
            .await?
            != rows.len() as u64
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn entry_row(fleet: &FleetId, position: i64, entry: &Signed<Entry>) -> Row {
    Row::default().with(json!({ "fleet": fleet, "position": position, "entry": entry }))
}
