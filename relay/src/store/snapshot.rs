//! Every row that is worth keeping, read as of one moment or replaced in one transaction. It knows
//! nothing of a backup file's form.

use super::columns::Table;
use super::database::Transaction;
use super::items::ROWS_PER_STATEMENT;
use super::{Result, Row, Store, Unreadable, version_1};
use beckon_protocol::ids::FleetId;
use futures_util::TryStreamExt;
use std::collections::HashSet;

/// `fleets` comes before all that refers to it. A test holds these two lists to the schema.
const KEPT: [&str; 14] = [
    "secrets",
    "relay",
    "retention",
    "admissions",
    "fleets",
    "entries",
    "hosts",
    "devices",
    "deliveries",
    "runs",
    "marks",
    "pages",
    "records",
    "unreadable",
];
/// Two are of relays that are running, and a link's key could not be erased from a backup. Builds would be most of its
/// size, and `agent-bridge publish` puts them back.
const LEFT_OUT: [&str; 4] = ["claims", "writers", "link_keys", "builds"];

impl Store {
    /// Relays may go on writing meanwhile.
    pub async fn snapshot(
        &self,
        mut take: impl FnMut(&str, Row) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // With its write-ahead log, SQLite reads from one moment anyway.
        let mut moment = self.readers.begin_reading().await?;
        if self.is_shared() {
            moment
                .execute(
                    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
                    &[],
                )
                .await?;
        }
        for table in KEPT {
            let mut rows = moment.stream(&format!("SELECT * FROM {table}"), &[]);
            while let Some(row) = rows.try_next().await? {
                take(table, row)?;
            }
        }
        Ok(())
    }

    /// Nothing changes unless the replacement is committed.
    pub async fn replace(&self) -> Result<Replacement> {
        let mut change = self.writer.begin_writing().await?;
        for table in KEPT.iter().rev().chain(&LEFT_OUT) {
            change.execute(&format!("DELETE FROM {table}"), &[]).await?;
        }
        Ok(Replacement {
            change,
            import: Import::default(),
        })
    }
}

pub struct Replacement {
    change: Transaction,
    import: Import,
}

impl Replacement {
    /// False for a row that fits no table.
    pub async fn add(&mut self, table: &str, row: Row) -> Result<bool> {
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        if !KEPT.contains(&table) || row.columns().next().is_none() || !row.columns().all(is_name) {
            return Ok(false);
        }
        self.import.add(&mut self.change, table, row).await?;
        Ok(true)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.import.flush(&mut self.change).await?;
        version_1::tidy_relays_own_rows(&mut self.change).await?;
        self.change.commit().await
    }
}

/// Inserts rows that come from elsewhere, many to a statement. One that the schema refuses is kept as unreadable.
#[derive(Default)]
pub(super) struct Import {
    fleets: HashSet<FleetId>,
    /// Of one table, and with the same columns.
    waiting: Vec<Row>,
    table: String,
}

impl Import {
    pub fn note_fleet(&mut self, row: &Row) {
        self.fleets.extend(row.get::<FleetId>("id"));
    }

    pub async fn add(&mut self, change: &mut Transaction, table: &str, row: Row) -> Result<()> {
        let is_like_the_last = self.table == table
            && self
                .waiting
                .last()
                .is_some_and(|last| last.columns().eq(row.columns()));
        if !is_like_the_last || self.waiting.len() == ROWS_PER_STATEMENT {
            self.flush(change).await?;
            table.clone_into(&mut self.table);
        }
        if table == "fleets" {
            self.note_fleet(&row);
        }
        let is_whole = match Table::named(table) {
            Some(table) => table.read(&row).is_some(),
            None if table == "entries" => row.get::<i64>("position").is_ok(),
            None => {
                self.waiting.push(row);
                return Ok(());
            }
        };
        if !row
            .get("fleet")
            .is_ok_and(|fleet| self.fleets.contains(&fleet))
        {
            return Unreadable::new(table, row).keep(change).await;
        }
        if !is_whole {
            return insert_damaged(change, table, row).await;
        }
        self.waiting.push(row);
        Ok(())
    }

    pub async fn flush(&mut self, change: &mut Transaction) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        change
            .insert(&self.table, &rows, "ON CONFLICT DO NOTHING")
            .await
            .map(drop)
    }
}

/// It keeps its place if it can. What SQLite let a column hold, PostgreSQL may not.
async fn insert_damaged(change: &mut Transaction, table: &str, row: Row) -> Result<()> {
    change.execute("SAVEPOINT damaged", &[]).await?;
    if !matches!(
        change
            .insert(table, std::slice::from_ref(&row), "ON CONFLICT DO NOTHING")
            .await,
        Ok(1)
    ) {
        change.execute("ROLLBACK TO damaged", &[]).await?;
        Unreadable::new(table, row).keep(change).await?;
    }
    change.execute("RELEASE damaged", &[]).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Storage;

    #[tokio::test]
    async fn every_table_of_the_schema_is_kept_or_left_out_on_purpose() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Storage {
            data: Some(folder.path().into()),
            ..Storage::default()
        })
        .await
        .unwrap();
        let select =
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name != '_sqlx_migrations'";
        let rows = store.readers.fetch(select, &[]).await.unwrap();
        let schema: HashSet<_> = rows.iter().map(|row| row.text("name")).collect();
        assert_eq!(schema, KEPT.into_iter().chain(LEFT_OUT).collect());
    }
}
