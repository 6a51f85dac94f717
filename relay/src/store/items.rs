//! Writing and reading the tables that mirror what the relay holds in memory.

use super::columns::{TABLES, Table, to_row};
use super::database::{Transaction, tuple};
use super::{Result, Row, Store, Unreadable, bulletins};
use crate::fleet::{Item, Key, Kind, Stored};
use crate::pager::Page;
use beckon_protocol::ids::{FleetId, MemberId, PageId};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// Far below either database's limit on parameters.
pub(super) const ROWS_PER_STATEMENT: usize = 128;

/// Items to write, and with `None` to delete. They are sorted, so two relays lock rows in one order.
pub type Changes = BTreeMap<(FleetId, Key), Option<Item>>;

impl Store {
    /// One transaction: whoever hears the bulletin can read the rows.
    pub async fn write(&self, changes: &Changes, bulletin: Option<&str>) -> Result<()> {
        let Err(error) = self.try_to_write(changes, bulletin).await else {
            return Ok(());
        };
        self.migrate_again_after(&error).await?;
        Err(error)
    }

    async fn try_to_write(&self, changes: &Changes, bulletin: Option<&str>) -> Result<()> {
        self.require_in_place()?;
        let mut change = self.writer.begin_writing().await?;
        let fleets = self.hold_fleets(&mut change, changes).await?;
        for table in &TABLES {
            let mut written = Vec::new();
            let mut deleted = Vec::new();
            for ((fleet, key), item) in changes {
                match item {
                    _ if key.kind != table.kind || !fleets.contains(fleet) => {}
                    Some(item) => written.push((fleet, item)),
                    None => deleted.push((fleet, key)),
                }
            }
            for items in written.chunks(ROWS_PER_STATEMENT) {
                write_items(&mut change, table, items).await?;
            }
            for keys in deleted.chunks(ROWS_PER_STATEMENT) {
                delete_items(&mut change, table, keys).await?;
            }
        }
        if let Some(bulletin) = bulletin.filter(|_| self.may_have_company()) {
            bulletins::post(&mut change, bulletin).await?;
        }
        self.commit(change).await
    }

    /// Those of the changes' fleets that are stored, which then stay until the commit. A row of any other would fail
    /// the transaction: its fleet was removed, or was lost in a failover and is about to be stored again whole.
    async fn hold_fleets(
        &self,
        change: &mut Transaction,
        changes: &Changes,
    ) -> Result<BTreeSet<FleetId>> {
        let named: BTreeSet<_> = changes.keys().map(|(fleet, _)| fleet).collect();
        let lock = if self.is_shared() {
            "FOR KEY SHARE"
        } else {
            ""
        };
        let mut stored = BTreeSet::new();
        for fleets in Vec::from_iter(named).chunks(ROWS_PER_STATEMENT) {
            let mut arguments = Vec::new();
            let ids = tuple(fleets.iter().map(|fleet| json!(fleet)), &mut arguments);
            for row in change
                .fetch(
                    &format!("SELECT id FROM fleets WHERE id IN {ids} {lock}"),
                    &arguments,
                )
                .await?
            {
                stored.insert(row.get("id")?);
            }
        }
        Ok(stored)
    }

    /// A row that cannot be read must not keep its fleet down, so it is kept and counted instead.
    pub async fn read_fleet(&self, fleet: &FleetId) -> Result<Stored> {
        let mut stored = Stored::default();
        for table in TABLES.iter().filter(|table| table.kind != Kind::Record) {
            let select = format!("SELECT * FROM {} WHERE fleet = $1", table.name);
            let rows = self.readers.fetch(&select, &[json!(fleet)]).await?;
            let Stored { items, unreadable } = self.read_rows(table, &rows).await?;
            stored.items.extend(items);
            stored.unreadable.extend(unreadable);
        }
        Ok(stored)
    }

    /// On a writer's connection, so that no crowd of readers delays a page.
    pub async fn pages(
        &self,
        fleet: &FleetId,
        device: &MemberId,
        ids: &[PageId],
    ) -> Result<Vec<Page>> {
        let mut pages = Vec::new();
        for ids in ids.chunks(ROWS_PER_STATEMENT) {
            let mut arguments = vec![json!(fleet), json!(device)];
            let ids = tuple(ids.iter().map(|id| json!(id)), &mut arguments);
            let select =
                format!("SELECT * FROM pages WHERE fleet = $1 AND device = $2 AND id IN {ids}");
            let rows = self.writer.fetch(&select, &arguments).await?;
            for item in self.read_rows(Table::of(Kind::Page), &rows).await?.items {
                if let Item::Page(page) = item {
                    pages.push(page);
                }
            }
        }
        Ok(pages)
    }

    pub(super) async fn read_rows(&self, table: &Table, rows: &[Row]) -> Result<Stored> {
        let mut stored = Stored::default();
        let mut copies = Vec::new();
        for row in rows {
            match table.read(row) {
                Some(item) => stored.items.push(item),
                None => {
                    stored.unreadable.extend(table.key_of(row));
                    copies.push(Unreadable::new(table.name, row.clone()));
                }
            }
        }
        self.keep_unreadable(&copies).await?;
        Ok(stored)
    }
}

async fn write_items(
    change: &mut Transaction,
    table: &Table,
    items: &[(&FleetId, &Item)],
) -> Result<()> {
    let rows: Vec<Row> = items
        .iter()
        .map(|(fleet, item)| to_row(fleet.as_str(), item))
        .collect();
    let on_conflict = match (table.version, rows.first()) {
        (Some(version), Some(row)) => {
            let values = row
                .columns()
                .filter(|column| *column != "fleet" && !table.key.contains(column));
            let assignments: Vec<_> = values
                .map(|column| format!("{column} = excluded.{column}"))
                .collect();
            format!(
                "ON CONFLICT {} DO UPDATE SET {} WHERE {}.{version} <= excluded.{version}",
                table.primary_key(),
                assignments.join(", "),
                table.name
            )
        }
        _ => "ON CONFLICT DO NOTHING".to_owned(),
    };
    change
        .insert(table.name, &rows, &on_conflict)
        .await
        .map(drop)
}

async fn delete_items(
    change: &mut Transaction,
    table: &Table,
    keys: &[(&FleetId, &Key)],
) -> Result<()> {
    let mut arguments = Vec::new();
    let mut conditions = Vec::new();
    for (fleet, key) in keys {
        conditions.push(format!(
            "{} = {}",
            table.primary_key(),
            tuple(table.key_values(fleet, key), &mut arguments)
        ));
    }
    let delete = format!(
        "DELETE FROM {} WHERE {}",
        table.name,
        conditions.join(" OR ")
    );
    change.execute(&delete, &arguments).await.map(drop)
}
