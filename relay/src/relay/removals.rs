//! Letting go of a fleet that an operator has removed from the database while the relay ran.

use super::stored_roster::Damage;
use super::{Relay, no_such_fleet, refill};
use crate::{lock, store};
use beckon_protocol::ids::FleetId;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_secs(2);

pub async fn follow(relay: Arc<Relay>) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if let Err(error) = drop_removed_fleets(&relay).await {
            tracing::debug!(%error, "cannot look for removed fleets");
        }
    }
}

async fn drop_removed_fleets(relay: &Relay) -> store::Result<()> {
    let mut missing: HashSet<FleetId> = relay
        .fleets()
        .iter()
        .map(|fleet| fleet.id.clone())
        .collect();
    missing.extend(relay.findings.damaged_rosters());
    let losses = relay.store.losses();
    let was_owed = refill::is_owed(relay);
    for id in relay.store.fleets().await? {
        missing.remove(&id);
    }
    if missing.is_empty() {
        return Ok(());
    }
    // A failover can take a fleet away too, and then it is stored again.
    relay.store.ping().await?;
    if was_owed || losses.has_changed().unwrap_or(true) {
        return Ok(());
    }
    for id in missing {
        relay.store.delete_rows_left_by(&id).await?;
        tracing::info!(fleet = %id, "a fleet was removed");
        let fleet = lock(&relay.fleets).remove(&id);
        if let Some(fleet) = fleet {
            fleet.with(|fleet| fleet.dismiss_everyone(no_such_fleet()));
        }
        relay.store.forget_fleet(&id);
        for damage in [Damage::Gap, Damage::NoBeginning, Damage::Forked] {
            relay.findings.mended(&id, damage);
        }
    }
    relay.store.count_unreadable().await.map(drop)
}
