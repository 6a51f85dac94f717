//! The tables that mirror what the relay holds in memory, and the audit records. All have one shape.

use super::{Result, Store, bulletins, integer, parse_id};
use beckon_protocol::Millis;
use beckon_protocol::ids::{FleetId, MemberId, PageId};
use futures_util::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as};
use std::collections::BTreeMap;

/// Far below either database's limit on parameters.
const ROWS_PER_STATEMENT: usize = 128;
/// Old records go in steps, so that the journal never waits long behind them.
const RECORDS_PER_DELETE: u64 = 2000;
/// For one read. No single record is this large.
pub const ENOUGH_RECORD_BYTES: usize = 4 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Hosts,
    Devices,
    Runs,
    Marks,
    Pages,
    Records,
}

impl Table {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hosts => "hosts",
            Self::Devices => "devices",
            Self::Runs => "runs",
            Self::Marks => "marks",
            Self::Pages => "pages",
            Self::Records => "records",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub table: Table,
    pub fleet: FleetId,
    pub member: MemberId,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// A write never replaces a row with a higher one, or any audit record.
    pub version: u64,
    pub body: String,
}

/// Rows to write, and with `None` to delete. They are sorted, so two relays lock rows in one order.
pub type Changes = BTreeMap<Key, Option<Row>>;

type Columns = (String, String, i64, String);

impl Store {
    /// One transaction: whoever hears the bulletin can read the rows.
    pub async fn write(&self, changes: &Changes, bulletin: Option<&str>) -> Result<()> {
        self.require_in_place()?;
        let mut change = self.writer.begin().await?;
        let (kept, gone): (Vec<_>, Vec<_>) = changes.iter().partition(|(_, row)| row.is_some());
        for rows in [kept, gone] {
            for table in rows.chunk_by(|a, b| a.0.table == b.0.table) {
                for rows in table.chunks(ROWS_PER_STATEMENT) {
                    write_alike(&mut change, rows).await?;
                }
            }
        }
        if let Some(bulletin) = bulletin.filter(|_| self.is_shared()) {
            bulletins::post(&mut change, bulletin).await?;
        }
        change.commit().await
    }

    pub async fn rows(&self, table: Table, fleet: &FleetId) -> Result<Vec<(Key, Row)>> {
        let select = format!("SELECT member, id, version, body FROM {} WHERE fleet = $1", table.name());
        keyed(table, fleet, query_as(AssertSqlSafe(select)).bind(fleet.as_str()).fetch_all(&self.pool).await?)
    }

    /// On a writer's connection, so that no crowd of readers delays a page.
    pub async fn pages(&self, fleet: &FleetId, device: &MemberId, ids: &[PageId]) -> Result<Vec<(Key, Row)>> {
        let mut found = Vec::new();
        for ids in ids.chunks(ROWS_PER_STATEMENT) {
            let places = (3..3 + ids.len()).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ");
            let select = query_as(AssertSqlSafe(format!(
                "SELECT member, id, version, body FROM pages WHERE fleet = $1 AND member = $2 AND id IN ({places})"
            )));
            let select = select.bind(fleet.as_str()).bind(device.as_str());
            found.extend(ids.iter().fold(select, |select, id| select.bind(id.as_str())).fetch_all(&self.writer).await?);
        }
        keyed(Table::Pages, fleet, found)
    }

    /// Newest first, from just before this time, host and request. The row that passes
    /// [`ENOUGH_RECORD_BYTES`] is the last.
    pub async fn records(&self, fleet: &FleetId, before: (Millis, &str, &str), limit: u32) -> Result<Vec<(Key, Row)>> {
        let select = query_as::<_, Columns>(
            "SELECT member, id, version, body FROM records WHERE fleet = $1 AND (version, member, id) < ($2, $3, $4) \
             ORDER BY version DESC, member DESC, id DESC LIMIT $5",
        );
        let select = select.bind(fleet.as_str()).bind(integer(before.0)).bind(before.1).bind(before.2);
        let (mut rows, mut found, mut bytes) = (select.bind(i64::from(limit)).fetch(&self.pool), Vec::new(), 0);
        while bytes <= ENOUGH_RECORD_BYTES
            && let Some(row) = rows.try_next().await?
        {
            bytes += row.3.len();
            found.push(row);
        }
        keyed(Table::Records, fleet, found)
    }

    pub async fn forget_records(&self, fleet: &FleetId, before: Millis) -> Result<()> {
        loop {
            let delete = query(
                "DELETE FROM records WHERE (fleet, member, id) IN \
                 (SELECT fleet, member, id FROM records WHERE fleet = $1 AND version < $2 LIMIT $3)",
            );
            let delete = delete.bind(fleet.as_str()).bind(integer(before)).bind(integer(RECORDS_PER_DELETE));
            if delete.execute(&self.writer).await?.rows_affected() < RECORDS_PER_DELETE {
                return Ok(());
            }
        }
    }
}

/// The rows are of one table, and either all written or all deleted.
async fn write_alike(to: &mut AnyConnection, rows: &[(&Key, &Option<Row>)]) -> Result<()> {
    let Some((Key { table, .. }, first)) = rows.first() else { return Ok(()) };
    let (name, columns) = (table.name(), if first.is_some() { 5 } else { 3 });
    let tuple = |row| (1..=columns).map(|column| format!("${}", row * columns + column)).collect::<Vec<_>>().join(", ");
    let tuples = (0..rows.len()).map(|row| format!("({})", tuple(row))).collect::<Vec<_>>();
    let insert = || format!("INSERT INTO {name} (fleet, member, id, version, body) VALUES {}", tuples.join(", "));
    let sql = match (first, table) {
        (None, _) => {
            format!("DELETE FROM {name} WHERE (fleet, member, id) = {}", tuples.join(" OR (fleet, member, id) = "))
        }
        (Some(_), Table::Records) => insert() + " ON CONFLICT DO NOTHING",
        (Some(_), _) => format!(
            "{} ON CONFLICT (fleet, member, id) DO UPDATE SET version = excluded.version, body = excluded.body \
             WHERE {name}.version <= excluded.version",
            insert()
        ),
    };
    let mut statement = query(AssertSqlSafe(sql));
    for (key, row) in rows {
        statement = statement.bind(key.fleet.as_str()).bind(key.member.as_str()).bind(key.id.as_str());
        if let Some(row) = row {
            statement = statement.bind(integer(row.version)).bind(row.body.as_str());
        }
    }
    statement.execute(to).await.map(drop)
}

fn keyed(table: Table, fleet: &FleetId, found: Vec<Columns>) -> Result<Vec<(Key, Row)>> {
    let keyed = |(member, id, version, body): Columns| {
        let key = Key { table, fleet: fleet.clone(), member: parse_id(member)?, id };
        Ok((key, Row { version: version.unsigned_abs(), body }))
    };
    found.into_iter().map(keyed).collect()
}
