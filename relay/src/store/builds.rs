//! The parts of published bridge binaries.

use super::{Result, Store};
use beckon_protocol::ids::{self, FleetId};
use serde_json::json;

impl Store {
    /// Deletes every other build but those that are `kept`, so an upload that was cut short takes room only until the next.
    pub async fn make_room_for_build(&self, fleet: &FleetId, kept: &[String]) -> Result<()> {
        let stored = self
            .readers
            .fetch(
                "SELECT DISTINCT sha256 FROM builds WHERE fleet = $1",
                &[json!(fleet)],
            )
            .await?;
        for sha256 in stored.iter().map(|row| row.text("sha256")) {
            if kept.iter().all(|kept| kept != sha256) {
                let delete = "DELETE FROM builds WHERE fleet = $1 AND sha256 = $2";
                self.writer
                    .execute(delete, &[json!(fleet), json!(sha256)])
                    .await?;
            }
        }
        Ok(())
    }

    pub async fn put_build_part(
        &self,
        fleet: &FleetId,
        sha256: &str,
        part: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let insert = "INSERT INTO builds (fleet, sha256, part, data) VALUES ($1, $2, $3, $4) \
                      ON CONFLICT (fleet, sha256, part) DO UPDATE SET data = excluded.data";
        let values = [
            json!(fleet),
            json!(sha256),
            json!(part),
            ids::encode(bytes).into(),
        ];
        self.writer.execute(insert, &values).await.map(drop)
    }

    pub async fn build_part(
        &self,
        fleet: &FleetId,
        sha256: &str,
        part: u64,
    ) -> Result<Option<Vec<u8>>> {
        let select = "SELECT data FROM builds WHERE fleet = $1 AND sha256 = $2 AND part = $3";
        let rows = self
            .readers
            .fetch(select, &[json!(fleet), json!(sha256), json!(part)])
            .await?;
        Ok(rows.first().and_then(|row| ids::decode(row.text("data"))))
    }
}
