//! The shell around one fleet: its lock, its one timer, and its share of what all fleets use.

use crate::fleet::{Effect, Input};
use crate::flow::connections::FleetQuota;
use crate::flow::time_slices::{OneAtATime, TimeSlices};
use crate::relay::served::ServedFleet;
use crate::relay::{Relay, courier};
use crate::{lock, now};
use beckon_protocol::Millis;
use beckon_protocol::ids::FleetId;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::sleep;

/// The wall clock may jump while the timer sleeps.
const LONGEST_SLEEP: Millis = 10_000;

pub struct Tenant {
    pub id: FleetId,
    pub quota: FleetQuota,
    pub slow_work: OneAtATime,
    /// Held while the stored roster is changed.
    pub roster_writes: tokio::sync::Mutex<()>,
    fleet: Mutex<ServedFleet>,
    time_slices: TimeSlices,
    wake_at: AtomicU64,
    wake_sooner: Notify,
}

impl Tenant {
    pub fn start(fleet: ServedFleet, relay: Arc<Relay>) -> Arc<Self> {
        let tenant = Arc::new(Self {
            id: fleet.id().clone(),
            quota: FleetQuota::default(),
            slow_work: OneAtATime::default(),
            roster_writes: tokio::sync::Mutex::default(),
            fleet: Mutex::new(fleet),
            time_slices: TimeSlices::default(),
            wake_at: AtomicU64::new(0),
            wake_sooner: Notify::new(),
        });
        tokio::spawn(tenant.clone().keep_time(relay));
        tenant
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut ServedFleet) -> T) -> T {
        let mut fleet = lock(&self.fleet);
        let result = act(&mut fleet);
        let wake_at = fleet.next_wake().unwrap_or(Millis::MAX);
        if wake_at < self.wake_at.swap(wake_at, Ordering::Relaxed) {
            self.wake_sooner.notify_one();
        }
        result
    }

    /// For whatever a member can ask for again and again.
    pub async fn in_turn<T>(&self, act: impl FnOnce(&mut ServedFleet) -> T) -> T {
        self.time_slices.take(|| self.with(act)).await
    }

    async fn keep_time(self: Arc<Self>, relay: Arc<Relay>) {
        let mut stopping = relay.stopping.subscribe();
        while !*stopping.borrow() && !self.with(|fleet| fleet.is_dismissed()) {
            for effect in self
                .in_turn(|fleet| fleet.handle(Input::Tick))
                .await
                .unwrap_or_default()
            {
                if let Effect::Claim(claim) = effect {
                    tokio::spawn(courier::deliver(
                        relay.clone(),
                        self.clone(),
                        claim,
                        stopping.clone(),
                    ));
                }
            }
            let wait = self
                .wake_at
                .load(Ordering::Relaxed)
                .saturating_sub(now())
                .min(LONGEST_SLEEP);
            tokio::select! {
                () = sleep(Duration::from_millis(wait)) => {}
                () = self.wake_sooner.notified() => {}
                _ = stopping.changed() => {}
            }
        }
    }
}
