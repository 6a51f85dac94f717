//! Making good what PostgreSQL has lost in a failover, by storing again all that this relay has in memory. No write
//! replaces a later one, so several relays may do so at once.

use crate::journal::Note;
use crate::relay::{Relay, links, stored_roster};
use crate::store;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::sleep;

const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Refills {
    under_way: Mutex<()>,
    /// How many of the store's losses are made good.
    made_good: AtomicU64,
}

pub fn is_owed(relay: &Relay) -> bool {
    *relay.store.losses().borrow() > relay.refills.made_good.load(Ordering::SeqCst)
}

pub async fn after_each_loss(relay: Arc<Relay>) {
    let mut losses = relay.store.losses();
    loop {
        until_done(&relay).await;
        if losses.changed().await.is_err() {
            return;
        }
    }
}

pub async fn until_done(relay: &Arc<Relay>) {
    while let Err(error) = if_owed(relay).await {
        tracing::warn!(%error, "cannot refill the database; trying again");
        sleep(RETRY).await;
    }
}

/// Returns once the database has all that was in memory.
pub async fn if_owed(relay: &Arc<Relay>) -> store::Result<()> {
    let _alone = relay.refills.under_way.lock().await;
    while is_owed(relay) {
        let losses = *relay.store.losses().borrow();
        tracing::error!(
            "the database has lost changes that it had confirmed; storing them again from memory"
        );
        relay.store.store_remembered().await?;
        for fleet in relay.fleets() {
            stored_roster::mend(relay, &fleet).await?;
            links::store_keys_again(relay, &fleet).await?;
            fleet.with(|fleet| fleet.store_again());
            relay.journal.flushed(&fleet.id).await;
        }
        relay.refills.made_good.store(losses, Ordering::SeqCst);
        // Another relay may have read the database meanwhile, and taken what it lacked for deleted.
        relay.journal.announce(&Note::Missed);
        tracing::info!("the database is refilled");
    }
    Ok(())
}
