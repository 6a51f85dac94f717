//! Reading audit records a page at a time, and forgetting old ones.

use super::columns::Table;
use super::{Result, Row, Store};
use crate::fleet::{AuditRecord, Item, Kind};
use beckon_protocol::Millis;
use beckon_protocol::ids::FleetId;
use futures_util::TryStreamExt;
use serde_json::json;

/// Old records go in steps, so that the journal never waits long behind them.
const RECORDS_PER_DELETE: u64 = 2000;
/// For one read. No single record is this large.
const MAX_PAGE_BYTES: usize = 4 * 1024 * 1024;

/// A record's place among those of its fleet.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    /// By the steady clock.
    pub stored_at: Millis,
    pub host: String,
    pub request: String,
}

impl Cursor {
    pub const NEWEST: Self = Self {
        stored_at: Millis::MAX,
        host: String::new(),
        request: String::new(),
    };

    fn of(row: &Row) -> Self {
        Self {
            stored_at: row.get("stored_at").unwrap_or(0),
            host: row.text("host").to_owned(),
            request: row.text("request").to_owned(),
        }
    }
}

pub struct RecordPage {
    /// Newest first.
    pub records: Vec<AuditRecord>,
    /// How many more rows of the same stretch cannot be read.
    pub unreadable: usize,
    /// Where to go on, if there are older ones.
    pub next: Option<Cursor>,
}

impl Store {
    pub async fn records(
        &self,
        fleet: &FleetId,
        before: &Cursor,
        limit: usize,
    ) -> Result<RecordPage> {
        let select = "SELECT * FROM records WHERE fleet = $1 AND (stored_at, host, request) < ($2, $3, $4) \
                      ORDER BY stored_at DESC, host DESC, request DESC LIMIT $5";
        // The one too many shows that there are more.
        let arguments = [
            json!(fleet),
            json!(before.stored_at),
            json!(before.host),
            json!(before.request),
            json!(limit + 1),
        ];
        let mut reading = self.readers.begin_reading().await?;
        let mut found = reading.stream(select, &arguments);
        let mut rows: Vec<Row> = Vec::new();
        let mut bytes = 0;
        let mut next = None;
        while let Some(row) = found.try_next().await? {
            bytes += row.text("signed_record").len();
            if rows.len() == limit || (bytes > MAX_PAGE_BYTES && !rows.is_empty()) {
                next = rows.last().map(Cursor::of).filter(|next| next != before);
                break;
            }
            rows.push(row);
        }
        drop(found);
        reading.commit().await?;

        let mut records = Vec::new();
        for item in self.read_rows(Table::of(Kind::Record), &rows).await?.items {
            if let Item::Record(record) = item {
                records.push(record);
            }
        }
        Ok(RecordPage {
            unreadable: rows.len() - records.len(),
            records,
            next,
        })
    }

    pub async fn forget_records(&self, fleet: &FleetId, before: Millis) -> Result<()> {
        let delete = "DELETE FROM records WHERE (fleet, host, request) IN \
                      (SELECT fleet, host, request FROM records WHERE fleet = $1 AND stored_at < $2 LIMIT $3)";
        let arguments = [json!(fleet), json!(before), json!(RECORDS_PER_DELETE)];
        while self.writer.execute(delete, &arguments).await? == RECORDS_PER_DELETE {}
        Ok(())
    }
}
