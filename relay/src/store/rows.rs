//! The tables that mirror what the relay holds in memory, and the audit records. All have one shape.

use super::unreadable::as_text;
use super::{Result, Store, Unreadable, bulletins, integer};
use beckon_protocol::Millis;
use beckon_protocol::ids::{FleetId, MemberId, PageId};
use futures_util::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as, query_scalar};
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
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Hosts, Self::Devices, Self::Runs, Self::Marks, Self::Pages, Self::Records];
        all.into_iter().find(|table| table.name() == name)
    }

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

/// A row's member, id, version and body.
type Columns = (Vec<u8>, Vec<u8>, i64, Vec<u8>);

impl Store {
    /// One transaction: whoever hears the bulletin can read the rows.
    pub async fn write(&self, changes: &Changes, bulletin: Option<&str>) -> Result<()> {
        let Err(error) = self.try_to_write(changes, bulletin).await else { return Ok(()) };
        self.migrate_again_after(&error).await?;
        Err(error)
    }

    async fn try_to_write(&self, changes: &Changes, bulletin: Option<&str>) -> Result<()> {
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
        self.commit(change).await
    }

    pub async fn rows(&self, table: Table, fleet: &FleetId) -> Result<Vec<(Key, Row)>> {
        let select = format!("SELECT {} FROM {} WHERE fleet = $1", self.columns(), table.name());
        let found = query_as(AssertSqlSafe(select)).bind(fleet.as_str()).fetch_all(&self.pool).await?;
        self.keyed(table, fleet, found).await
    }

    /// On a writer's connection, so that no crowd of readers delays a page.
    pub async fn pages(&self, fleet: &FleetId, device: &MemberId, ids: &[PageId]) -> Result<Vec<(Key, Row)>> {
        let mut found = Vec::new();
        for ids in ids.chunks(ROWS_PER_STATEMENT) {
            let places = (3..3 + ids.len()).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ");
            let select = query_as(AssertSqlSafe(format!(
                "SELECT {} FROM pages WHERE fleet = $1 AND member = $2 AND id IN ({places})",
                self.columns()
            )));
            let select = select.bind(fleet.as_str()).bind(device.as_str());
            found.extend(ids.iter().fold(select, |select, id| select.bind(id.as_str())).fetch_all(&self.writer).await?);
        }
        self.keyed(Table::Pages, fleet, found).await
    }

    /// Newest first, from just before this time, host and request. The row that passes
    /// [`ENOUGH_RECORD_BYTES`] is the last.
    pub async fn records(&self, fleet: &FleetId, before: (Millis, &str, &str), limit: u32) -> Result<Vec<(Key, Row)>> {
        let mut asked = limit as usize;
        loop {
            let (found, is_cut) = self.read_records(fleet, before, asked).await?;
            let read = found.len();
            let mut rows = self.keyed(Table::Records, fleet, found).await?;
            // A row with no readable key takes no place, or the caller would think that it had come to the end.
            if is_cut || read < asked || rows.len() >= limit as usize {
                rows.truncate(limit as usize);
                return Ok(rows);
            }
            asked *= 2;
        }
    }

    /// And whether they were cut short for their size.
    async fn read_records(
        &self,
        fleet: &FleetId,
        before: (Millis, &str, &str),
        limit: usize,
    ) -> Result<(Vec<Columns>, bool)> {
        let select = query_as::<_, Columns>(AssertSqlSafe(format!(
            "SELECT {} FROM records WHERE fleet = $1 AND (version, member, id) < ($2, $3, $4) \
             ORDER BY records.version DESC, member DESC, id DESC LIMIT $5",
            self.columns()
        )));
        let select = select.bind(fleet.as_str()).bind(integer(before.0)).bind(before.1).bind(before.2);
        let mut rows = select.bind(integer(limit as u64)).fetch(&self.pool);
        let mut found = Vec::new();
        let mut bytes = 0;
        while bytes <= ENOUGH_RECORD_BYTES
            && let Some(row) = rows.try_next().await?
        {
            if as_text(row.0.clone()).parse::<MemberId>().is_ok() {
                bytes += row.3.len();
            }
            found.push(row);
        }
        Ok((found, bytes > ENOUGH_RECORD_BYTES))
    }

    /// The latest time that a record or a host's connection bears.
    pub async fn latest_time(&self) -> Result<Option<Millis>> {
        let select = query_scalar::<_, i64>(
            "SELECT CAST(COALESCE(max(version), 0) AS BIGINT) \
             FROM (SELECT version FROM records UNION ALL SELECT version FROM hosts) AS times",
        );
        Ok(select.fetch_one(&self.pool).await?.try_into().ok().filter(|time| *time > 0))
    }

    fn columns(&self) -> String {
        let [member, id, body] = ["member", "id", "body"].map(|column| self.bytes_of(column));
        format!("{member}, {id}, CAST(version AS BIGINT), {body}")
    }

    async fn keyed(&self, table: Table, fleet: &FleetId, found: Vec<Columns>) -> Result<Vec<(Key, Row)>> {
        let mut rows = Vec::new();
        let mut unreadable = Vec::new();
        for (member, id, version, body) in found {
            let [member, id, body] = [member, id, body].map(as_text);
            match member.parse() {
                Ok(member) => {
                    let key = Key { table, fleet: fleet.clone(), member, id };
                    rows.push((key, Row { version: version.unsigned_abs(), body }));
                }
                Err(_) => {
                    let source = table.name();
                    unreadable.push(Unreadable { source, fleet: fleet.to_string(), member, id, version, body });
                }
            }
        }
        self.keep_unreadable(&unreadable).await?;
        Ok(rows)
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
