//! Every row that is worth keeping, read as of one moment or replaced in one transaction. It knows
//! nothing of a backup file's form.

use super::unreadable::as_text;
use super::{Result, Store};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{Any, AssertSqlSafe, Row, Transaction, query};

const MIRROR: &[&str] = &["fleet", "member", "id", "version", "body"];
/// All but `claims` and `writers`, which are of relays that are running, and `link_keys`, which could not be erased
/// from a backup. A test holds this list to the schema.
const TABLES: [(&str, &[&str]); 12] = [
    ("secrets", &["name", "value"]),
    ("admissions", &["digest"]),
    ("admission_ends", &["digest", "expires"]),
    ("fleets", &["id", "admission"]),
    ("entries", &["fleet", "position", "entry"]),
    ("hosts", MIRROR),
    ("devices", MIRROR),
    ("runs", MIRROR),
    ("marks", MIRROR),
    ("pages", MIRROR),
    ("records", MIRROR),
    ("unreadable", &["digest", "source", "fleet", "member", "id", "version", "body"]),
];

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell {
    Number(i64),
    Text(String),
}

fn is_number(column: &str) -> bool {
    matches!(column, "expires" | "position" | "version")
}

impl Store {
    /// Relays may go on writing meanwhile.
    pub async fn snapshot(&self, mut take: impl FnMut(&str, Vec<Cell>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        // With its write-ahead log, SQLite reads from one moment anyway.
        let mut moment = self.pool.begin().await?;
        if self.is_shared() {
            query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY").execute(&mut *moment).await?;
        }
        for (table, columns) in TABLES {
            let readable = |column: &&str| match is_number(column) {
                true => format!("CAST({column} AS BIGINT)"),
                false => self.bytes_of(column),
            };
            let selected: Vec<_> = columns.iter().map(readable).collect();
            let select = query(AssertSqlSafe(format!("SELECT {} FROM {table}", selected.join(", "))));
            let mut rows = select.fetch(&mut *moment);
            while let Some(row) = rows.try_next().await? {
                let cell = |(index, column): (usize, &&str)| match is_number(column) {
                    true => row.try_get(index).map(Cell::Number),
                    false => row.try_get(index).map(as_text).map(Cell::Text),
                };
                take(table, columns.iter().enumerate().map(cell).collect::<Result<_>>()?)?;
            }
        }
        Ok(())
    }

    /// Nothing changes unless the replacement is committed.
    pub async fn replace(&self) -> Result<Replacement> {
        let mut change = self.writer.begin().await?;
        for table in TABLES.iter().map(|(table, _)| *table).chain(["claims", "writers", "link_keys"]) {
            query(AssertSqlSafe(format!("DELETE FROM {table}"))).execute(&mut *change).await?;
        }
        Ok(Replacement(change))
    }
}

pub struct Replacement(Transaction<'static, Any>);

impl Replacement {
    /// False for a row that fits no table, or repeats a key.
    pub async fn add(&mut self, table: &str, cells: Vec<Cell>) -> Result<bool> {
        let kinds = || cells.iter().map(|cell| matches!(cell, Cell::Number(_)));
        let fits = |columns: &[&str]| columns.iter().map(|column| is_number(column)).eq(kinds());
        let Some((table, columns)) = TABLES.iter().find(|(name, columns)| *name == table && fits(columns)) else {
            return Ok(false);
        };
        let places = (1..=columns.len()).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ");
        let sql = format!("INSERT INTO {table} ({}) VALUES ({places}) ON CONFLICT DO NOTHING", columns.join(", "));
        let insert = cells.into_iter().fold(query(AssertSqlSafe(sql)), |insert, cell| match cell {
            Cell::Number(number) => insert.bind(number),
            Cell::Text(text) => insert.bind(text),
        });
        Ok(insert.execute(&mut *self.0).await?.rows_affected() == 1)
    }

    pub async fn commit(self) -> Result<()> {
        self.0.commit().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Storage;

    #[tokio::test]
    async fn a_snapshot_has_every_table_and_column_of_the_schema() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Storage { data: Some(folder.path().into()), ..Storage::default() }).await.unwrap();
        let select = "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c \
                      WHERE t.type = 'table' AND t.name NOT IN ('claims', 'writers', 'link_keys', '_sqlx_migrations') ORDER BY 1";
        let schema: Vec<String> = sqlx::query_scalar(select).fetch_all(&store.pool).await.unwrap();
        let mut kept: Vec<_> =
            TABLES.iter().flat_map(|(table, columns)| columns.iter().map(move |c| format!("{table}.{c}"))).collect();
        kept.sort();
        assert_eq!(kept, schema);
    }
}
