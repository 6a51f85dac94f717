//! Which of several relays sends a device's pages.

use super::{Result, Store};
use beckon_protocol::Millis;
use beckon_protocol::ids::{FleetId, MemberId};
use serde_json::json;

/// A claim that ends further ahead was taken by a clock that was wrong, and would hold a device's pages until then.
const LONGEST_CLAIM: Millis = 60_000;

impl Store {
    /// Takes the right to send a device's pages until `expires`, unless another relay has it.
    pub async fn claim(
        &self,
        fleet: &FleetId,
        device: &MemberId,
        now: Millis,
        expires: Millis,
    ) -> Result<bool> {
        let take = format!(
            "INSERT INTO claims (fleet, device, expires) VALUES ($1, $2, $4) ON CONFLICT (fleet, device) \
             DO UPDATE SET expires = $4 WHERE claims.expires <= $3 OR claims.expires > $4 + {LONGEST_CLAIM}"
        );
        Ok(self
            .writer
            .execute(
                &take,
                &[json!(fleet), json!(device), json!(now), json!(expires)],
            )
            .await?
            == 1)
    }

    /// Ends the claim that was taken until `expires`, and no later one.
    pub async fn release(&self, fleet: &FleetId, device: &MemberId, expires: Millis) -> Result<()> {
        let delete = "DELETE FROM claims WHERE fleet = $1 AND device = $2 AND expires = $3";
        self.writer
            .execute(delete, &[json!(fleet), json!(device), json!(expires)])
            .await
            .map(drop)
    }
}
