//! Rows that cannot be read. Each stays where it is, and a copy goes to `unreadable`, where no later write reaches it.

use super::columns::Table;
use super::database::{Transaction, tuple};
use super::{Result, Row, Store};
use crate::to_json;
use beckon_protocol::ids::Digest;
use serde_json::json;
use std::sync::atomic::Ordering;

pub struct Unreadable {
    /// Its table.
    source: String,
    row: Row,
}

impl Unreadable {
    pub fn new(source: &str, row: Row) -> Self {
        Self {
            source: source.to_owned(),
            row,
        }
    }

    /// The same however often the row is met, and whatever has become of its version.
    pub fn digest(&self) -> String {
        let mut row = self.row.clone();
        if let Some(version) = Table::named(&self.source).and_then(|table| table.version) {
            row = row.with(json!({ version: 0 }));
        }
        Digest::of(to_json(&(&self.source, row)).as_bytes()).to_string()
    }

    /// As a row of `unreadable`.
    pub(super) fn copy(&self) -> Row {
        Row::default().with(json!({
            "digest": self.digest(),
            "source": self.source,
            "fleet": self.row.text("fleet"),
            "content": to_json(&self.row),
        }))
    }

    pub(super) async fn keep(&self, change: &mut Transaction) -> Result<()> {
        let copy = [self.copy()];
        if change
            .insert("unreadable", &copy, "ON CONFLICT DO NOTHING")
            .await?
            == 1
        {
            tracing::error!(
                table = self.source,
                fleet = ?copy[0].text("fleet"),
                digest = copy[0].text("digest"),
                "a stored row cannot be read; a copy is kept in the table `unreadable`"
            );
        }
        Ok(())
    }

    /// Its version must not hold off the next state that a member sends.
    async fn give_way(&self, change: &mut Transaction) -> Result<()> {
        let Some(
            table @ Table {
                version: Some(version),
                ..
            },
        ) = Table::named(&self.source)
        else {
            return Ok(());
        };
        let mut arguments = Vec::new();
        let columns = ["fleet"].iter().chain(table.key).chain([version]);
        let values = tuple(
            columns.map(|column| self.row.value(column).clone()),
            &mut arguments,
        );
        let key = table.key.join(", ");
        let update = format!(
            "UPDATE {} SET {version} = 0 WHERE (fleet, {key}, {version}) = {values}",
            table.name
        );
        change.execute(&update, &arguments).await.map(drop)
    }
}

impl Store {
    pub(super) async fn keep_unreadable(&self, rows: &[Unreadable]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut change = self.writer.begin_writing().await?;
        for row in rows {
            row.keep(&mut change).await?;
            row.give_way(&mut change).await?;
        }
        change.commit().await?;
        self.count_unreadable().await.map(drop)
    }

    pub async fn count_unreadable(&self) -> Result<u64> {
        let count = self
            .readers
            .fetch_value("SELECT count(*) AS value FROM unreadable", &[])
            .await?
            .unwrap_or(0);
        self.unreadable.store(count, Ordering::Relaxed);
        Ok(count)
    }

    /// As last counted.
    pub fn unreadable_rows(&self) -> u64 {
        self.unreadable.load(Ordering::Relaxed)
    }
}
