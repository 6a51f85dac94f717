//! The relay's part in a device link: it keeps the link's wrapped reading key for as long as the link works, and
//! for no longer.

use crate::now;
use crate::relay::Relay;
use crate::relay::tenant::Tenant;
use crate::store::{self, LinkKey, LinkKeyChange};
use beckon_protocol::Millis;
use beckon_protocol::ids::MemberId;
use beckon_protocol::roster::{Invite, InviteState, LinkKeys, Roster};
use std::sync::Arc;
use std::time::Duration;

/// Another relay may store a link that expires sooner than any that this one knows of.
const LONGEST_SLEEP: Millis = 5000;

/// What to store with the entries that lead to `roster`, from one that was in `epoch_before`.
pub fn key_change(roster: &Roster, epoch_before: u32, offered: &LinkKeys) -> LinkKeyChange {
    let mut change = LinkKeyChange::default();
    for (id, invite) in roster.open_links(now()) {
        if roster.epoch() == epoch_before {
            change.kept.push(id.clone());
        }
        if let Some(wrap) = offered.get(id).filter(|wrap| wrap.is_well_formed()) {
            change.added.push(LinkKey {
                invite: id.clone(),
                epoch: roster.epoch(),
                expires: invite.expires,
                wrap: wrap.as_str().to_owned(),
            });
        }
    }
    change
}

/// For a database that has lost what it had confirmed.
pub async fn store_keys_again(relay: &Relay, fleet: &Tenant) -> store::Result<()> {
    let _alone = fleet.roster_writes.lock().await;
    let roster = fleet.with(|fleet| fleet.roster().clone());
    let is_good = |key: &LinkKey| {
        key.epoch == roster.epoch() && roster.open_links(now()).any(|(id, _)| *id == key.invite)
    };
    relay.store.store_link_keys_again(&fleet.id, is_good).await
}

/// Needs no member to be online.
pub async fn keep_erasing_keys(relay: Arc<Relay>) {
    // The relay may have been killed between erasing a key and this.
    relay.store.scrub().await;
    loop {
        let wait = erase_dead_keys(&relay).await.unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot erase dead links' keys");
            LONGEST_SLEEP
        });
        tokio::time::sleep(Duration::from_millis(wait)).await;
    }
}

/// Gives how long to wait before the next round.
async fn erase_dead_keys(relay: &Relay) -> store::Result<Millis> {
    let mut wait = LONGEST_SLEEP;
    for (fleet, invite, expires) in relay.store.keyed_links().await? {
        // A failover to a lagging copy can bring back the key of a link that is spent.
        if expires < now() || is_closed(relay, &fleet, &invite) {
            relay.store.erase_link_key(&fleet, &invite).await?;
        } else {
            wait = wait.min(expires.saturating_sub(now()) + 1);
        }
    }
    Ok(wait)
}

fn is_closed(relay: &Relay, fleet: &str, invite: &str) -> bool {
    let (Some(fleet), Ok(invite)) = (
        fleet.parse().ok().and_then(|id| relay.fleet(&id)),
        invite.parse::<MemberId>(),
    ) else {
        return false;
    };
    let is_dead =
        |invite: &Invite| invite.state != InviteState::Open || invite.is_from_the_future(now());
    fleet.with(|fleet| fleet.roster().invites().get(&invite).is_some_and(is_dead))
}
