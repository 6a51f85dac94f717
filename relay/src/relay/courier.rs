//! Taking due pages to the push service. Where relays share a database, one of them claims the device
//! first, and gives it up only when the outcome is stored. With that database out of reach, a relay sends
//! unclaimed: one that is alone repeats nothing that way, and among several a repeat is better than silence.

use crate::fleet::{Claim, Effect, Input};
use crate::pager::{Outcome, Page};
use crate::relay::Relay;
use crate::relay::tenant::Tenant;
use crate::relay::tokens::Receipt;
use crate::{now, store};
use beckon_protocol::Millis;
use beckon_protocol::ids::MemberId;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::timeout;

/// Well over a push's own timeout. If its relay dies, a device's pages wait for this long.
const CLAIM: Millis = 20_000;
/// What is left of a claim must cover the push, or a second relay could take it over and send as well.
const TAKE_WITHIN: Duration = Duration::from_secs(5);

/// The relay waits for whoever holds `_stopping` before it stops.
pub async fn deliver(
    relay: Arc<Relay>,
    fleet: Arc<Tenant>,
    claim: Claim,
    _stopping: watch::Receiver<bool>,
) {
    if !relay.store.is_shared() || !relay.journal.is_healthy() {
        return send(&relay, &fleet, &claim.device, Some(Vec::new())).await;
    }
    let expires = now() + CLAIM;
    let taken = timeout(TAKE_WITHIN, take(&relay, &fleet, &claim, expires)).await;
    let is_taken = matches!(taken, Ok(Ok(None)));
    let stored = taken
        .unwrap_or(Err(sqlx::Error::PoolTimedOut))
        .unwrap_or_else(|error| {
            tracing::warn!(fleet = %fleet.id, %error, "cannot claim a device's pages");
            // Among several, a short stall is waited out. The journal soon finds a real outage.
            relay.journal.is_alone().then(Vec::new)
        });
    send(&relay, &fleet, &claim.device, stored).await;
    if !is_taken {
        relay.journal.flushed(&fleet.id).await;
        if let Err(error) = relay.store.release(&fleet.id, &claim.device, expires).await {
            tracing::debug!(fleet = %fleet.id, %error, "a claim is left to lapse");
        }
    }
}

/// The claimed pages as they are stored, which shows whether another relay has sent them.
async fn take(
    relay: &Relay,
    fleet: &Tenant,
    claim: &Claim,
    expires: Millis,
) -> store::Result<Option<Vec<Page>>> {
    if !relay
        .store
        .claim(&fleet.id, &claim.device, now(), expires)
        .await?
    {
        return Ok(None);
    }
    relay
        .store
        .pages(&fleet.id, &claim.device, &claim.pages)
        .await
        .map(Some)
}

async fn send(relay: &Relay, fleet: &Tenant, device: &MemberId, stored: Option<Vec<Page>>) {
    let claimed = fleet
        .in_turn(|fleet| {
            fleet.handle(Input::Claimed {
                device: device.clone(),
                stored,
            })
        })
        .await;
    let Some(Effect::Push { to, mut push }) = claimed.unwrap_or_default().pop() else {
        return;
    };
    let receipt = Receipt {
        fleet: fleet.id.clone(),
        device: device.clone(),
        push: push.id.clone(),
    };
    push.receipt = Some(relay.tokens.receipt(&receipt));
    let outcome = relay.pusher.send(&to, push).await;
    relay.counters.push(&outcome);
    match outcome {
        Outcome::Accepted => tracing::debug!(fleet = %fleet.id, %device, "a push was accepted"),
        _ => tracing::warn!(fleet = %fleet.id, %device, ?outcome, "a push was not accepted"),
    }
    fleet
        .in_turn(|fleet| {
            fleet.tell(Input::Sent {
                device: device.clone(),
                to,
                outcome,
            })
        })
        .await;
}
