//! Making, listing and removing fleets.

use super::admissions::admission;
use super::entries::insert_entries;
use super::{LinkKeyChange, Result, Store, Unreadable};
use beckon_protocol::Millis;
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::Entry;
use beckon_protocol::signed::Signed;
use serde_json::json;

#[derive(Debug, PartialEq)]
pub enum Founded {
    /// Now, or by an earlier try of the same request.
    Yes,
    TokenSpent,
    TokenUnknown,
}

/// What is stored of a fleet, beside its roster.
pub struct FleetSize {
    /// Hosts of reusable invites that are still listed. The roster has the others.
    pub sandboxes: u64,
    pub runs: u64,
    pub records: u64,
    /// When a host last came or went, or a run changed its state.
    pub last_active: Option<Millis>,
}

impl Store {
    /// Spends the token and stores the fleet, or does neither.
    pub async fn found(
        &self,
        token: &str,
        fleet: &FleetId,
        entries: &[Signed<Entry>],
        links: &LinkKeyChange,
    ) -> Result<Founded> {
        self.require_in_place()?;
        let mut change = self.writer.begin_writing().await?;
        let digest = [admission(token)];
        if change
            .execute("DELETE FROM admissions WHERE digest = $1", &digest)
            .await?
            == 0
        {
            let select = "SELECT id AS value FROM fleets WHERE admission = $1";
            return Ok(match change.fetch_value::<String>(select, &digest).await? {
                Some(made) if made == fleet.as_str() => Founded::Yes,
                Some(_) => Founded::TokenSpent,
                None => Founded::TokenUnknown,
            });
        }
        let insert = "INSERT INTO fleets (id, admission) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        if change
            .execute(insert, &[json!(fleet), admission(token)])
            .await?
            == 0
        {
            return Ok(Founded::TokenSpent);
        }
        insert_entries(&mut change, fleet, 0, entries).await?;
        self.commit_with_link_keys(change, fleet, links).await?;
        Ok(Founded::Yes)
    }

    pub async fn fleets(&self) -> Result<Vec<FleetId>> {
        let mut fleets = Vec::new();
        let mut unreadable = Vec::new();
        for row in self.readers.fetch("SELECT * FROM fleets", &[]).await? {
            match row.get("id") {
                Ok(id) => fleets.push(id),
                Err(_) => unreadable.push(Unreadable::new("fleets", row)),
            }
        }
        self.keep_unreadable(&unreadable).await?;
        Ok(fleets)
    }

    pub async fn fleet_size(&self, fleet: &FleetId) -> Result<FleetSize> {
        let select = "SELECT \
            (SELECT count(*) FROM hosts WHERE fleet = $1 AND invite IS NOT NULL AND listing <> 'unlisted') AS sandboxes, \
            (SELECT count(*) FROM runs WHERE fleet = $1) AS runs, \
            (SELECT count(*) FROM records WHERE fleet = $1) AS records, \
            (SELECT max(since) FROM hosts WHERE fleet = $1) AS host_since, \
            (SELECT max(since) FROM runs WHERE fleet = $1) AS run_since";
        let row = self
            .readers
            .fetch(select, &[json!(fleet)])
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?;
        Ok(FleetSize {
            sandboxes: row.get("sandboxes")?,
            runs: row.get("runs")?,
            records: row.get("records")?,
            last_active: row
                .get::<Millis>("host_since")
                .ok()
                .max(row.get("run_since").ok()),
        })
    }

    /// For a fleet whose row was deleted with foreign keys off, as they are in the `sqlite3` shell.
    pub async fn delete_rows_left_by(&self, fleet: &FleetId) -> Result<()> {
        let mut change = self.writer.begin_writing().await?;
        for table in [
            "entries",
            "link_keys",
            "builds",
            "hosts",
            "devices",
            "deliveries",
            "runs",
            "marks",
            "pages",
            "records",
        ] {
            let sql = format!(
                "DELETE FROM {table} WHERE fleet = $1 AND NOT EXISTS (SELECT 1 FROM fleets WHERE id = $1)"
            );
            change.execute(&sql, &[json!(fleet)]).await?;
        }
        change.commit().await
    }

    /// Deletes its rows. Free space in the database's files may still hold rows that were replaced earlier.
    pub async fn remove_fleet(&self, fleet: &FleetId) -> Result<()> {
        let mut change = self.writer.begin_writing().await?;
        self.overwrite_freed_space(&mut change, true).await?;
        change
            .execute("DELETE FROM fleets WHERE id = $1", &[json!(fleet)])
            .await?;
        change
            .execute("DELETE FROM unreadable WHERE fleet = $1", &[json!(fleet)])
            .await?;
        self.overwrite_freed_space(&mut change, false).await?;
        change.commit().await?;
        self.scrub().await;
        Ok(())
    }
}
