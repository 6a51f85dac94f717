//! What the relay does to its database unasked: it saves the steady clock, looks for damage and applies retention.

use crate::relay::retention::Retention;
use crate::relay::{Relay, stored_roster};
use crate::store::steady_clock::SAVE_EVERY;
use crate::store::{self, Cursor};
use beckon_protocol::Millis;
use beckon_protocol::ids::FleetId;
use std::sync::Arc;
use tokio::time::sleep;

const HOUR: Millis = 60 * 60_000;
const TIDY_EVERY: Millis = HOUR;
/// All else is read at the start, and then lives in memory.
const READ_RECORDS_EVERY: Millis = 24 * HOUR;
const RECORDS_PER_READ: usize = 500;

/// When each job is next due, by the steady clock.
#[derive(Default)]
struct Due {
    tidy: Millis,
    read_records: Millis,
}

pub async fn keep_up(relay: Arc<Relay>) {
    let mut due = Due::default();
    loop {
        if let Err(error) = do_what_is_due(&relay, &mut due).await {
            tracing::warn!(%error, "cannot tidy the database; trying again in a minute");
        }
        sleep(SAVE_EVERY).await;
    }
}

async fn do_what_is_due(relay: &Arc<Relay>, due: &mut Due) -> store::Result<()> {
    relay.clock.save(&relay.store).await?;
    relay.store.count_unreadable().await?;
    let now = relay.clock.now();
    if due.read_records <= now {
        for fleet in relay.fleets() {
            read_all_records(relay, &fleet.id).await?;
        }
        due.read_records = now + READ_RECORDS_EVERY;
    }
    if due.tidy <= now {
        for fleet in relay.fleets() {
            stored_roster::mend(relay, &fleet).await?;
        }
        Retention::in_force(relay).await?.apply(relay).await?;
        due.tidy = now + TIDY_EVERY;
    }
    Ok(())
}

/// Reading a record is what finds one that cannot be read.
async fn read_all_records(relay: &Relay, fleet: &FleetId) -> store::Result<()> {
    let mut next = Some(Cursor::NEWEST);
    while let Some(before) = next {
        next = relay
            .store
            .records(fleet, &before, RECORDS_PER_READ)
            .await?
            .next;
    }
    Ok(())
}
