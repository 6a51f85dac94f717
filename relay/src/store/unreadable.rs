//! Rows that cannot be read. Each stays where it is, and a copy goes to `unreadable`, where no later write reaches it.

use super::{Key, Result, Row, Store, Table, integer};
use crate::to_json;
use beckon_protocol::ids::Digest;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_scalar};
use std::sync::atomic::Ordering;

/// A row of any table, with no meaning given to its columns.
pub struct Unreadable {
    pub source: &'static str,
    pub fleet: String,
    pub member: String,
    pub id: String,
    pub version: i64,
    pub body: String,
}

impl Unreadable {
    pub fn of(key: &Key, row: &Row) -> Self {
        Self {
            source: key.table.name(),
            fleet: key.fleet.to_string(),
            member: key.member.to_string(),
            id: key.id.clone(),
            version: integer(row.version),
            body: row.body.clone(),
        }
    }

    /// A row that holds nothing but this id.
    pub(super) fn in_fleet(source: &'static str, fleet: String) -> Self {
        Self { source, fleet, member: String::new(), id: String::new(), version: 0, body: String::new() }
    }

    /// The same however often the row is met.
    pub fn digest(source: &str, fleet: &str, member: &str, id: &str, body: &str) -> String {
        Digest::of(to_json(&[source, fleet, member, id, body]).as_bytes()).to_string()
    }

    pub(super) async fn keep(&self, on: &mut AnyConnection) -> Result<()> {
        let Self { source, fleet, member, id, version, body } = self;
        let insert = query(
            "INSERT INTO unreadable (digest, source, fleet, member, id, version, body) \
             VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(Self::digest(source, fleet, member, id, body)).bind(*source).bind(fleet.as_str());
        let insert = insert.bind(member.as_str()).bind(id.as_str()).bind(*version).bind(body.as_str());
        if insert.execute(on).await?.rows_affected() == 1 {
            let copy = "a stored row cannot be read; a copy is kept in the table `unreadable`";
            tracing::error!(table = source, ?fleet, ?member, ?id, "{copy}");
        }
        Ok(())
    }
}

impl Store {
    pub async fn keep_unreadable(&self, rows: &[Unreadable]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut change = self.writer.begin().await?;
        for row in rows {
            row.keep(&mut change).await?;
            // Its version must not hold off the next state that a member sends. A record's is its age.
            if Table::named(row.source).is_some_and(|table| table != Table::Records) {
                let update = query(AssertSqlSafe(format!(
                    "UPDATE {} SET version = 0 WHERE fleet = $1 AND member = $2 AND id = $3 AND version = $4",
                    row.source
                )));
                let update = update.bind(row.fleet.as_str()).bind(row.member.as_str()).bind(row.id.as_str());
                update.bind(row.version).execute(&mut *change).await?;
            }
        }
        change.commit().await?;
        self.count_unreadable().await.map(drop)
    }

    pub async fn count_unreadable(&self) -> Result<u64> {
        let count: i64 = query_scalar("SELECT count(*) FROM unreadable").fetch_one(&self.pool).await?;
        self.unreadable.store(count.unsigned_abs(), Ordering::Relaxed);
        Ok(count.unsigned_abs())
    }

    /// As last counted.
    pub fn unreadable_rows(&self) -> u64 {
        self.unreadable.load(Ordering::Relaxed)
    }

    /// The SQL that selects a text column for [`as_text`]. SQLite lets a column hold any bytes, and selecting those
    /// as text would fail the whole query.
    pub(super) fn bytes_of(&self, column: &str) -> String {
        if self.is_shared() { format!("convert_to({column}, 'UTF8')") } else { format!("CAST({column} AS BLOB)") }
    }
}

/// Bytes that are not text for both databases are written as escapes, such as `\xff`, so that none is lost.
pub(super) fn as_text(bytes: Vec<u8>) -> String {
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => text,
        Ok(text) => text.as_bytes().escape_ascii().to_string(),
        Err(error) => error.as_bytes().escape_ascii().to_string(),
    }
}
