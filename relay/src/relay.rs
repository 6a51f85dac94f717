//! What every request shares: the fleets, and the parts that serve them all.

use crate::cluster::RelayId;
use crate::config::Config;
use crate::fleet::{Fleet, Stored, Who};
use crate::journal::Journal;
use crate::metrics::Counters;
use crate::poll::Polls;
use crate::push::Pusher;
use crate::store::{self, Store};
use crate::tokens::{Bearer, Tokens};
use crate::{courier, lock, now};
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{self, FleetId};
use beckon_protocol::roster::Roster;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::sleep;
use url::Url;

const DAY: Millis = 24 * 60 * 60 * 1000;
const TIDY_EVERY: Duration = Duration::from_secs(60 * 60);
/// WebSockets that have yet to say hello. An honest one does so within a round trip.
const MAX_STRANGERS: usize = 4096;

pub struct Relay {
    pub config: Config,
    pub url: Url,
    pub store: Store,
    pub journal: Arc<Journal>,
    pub tokens: Tokens,
    pub pusher: Pusher,
    pub polls: Polls,
    pub counters: Counters,
    pub strangers: Arc<Semaphore>,
    /// Whatever should finish before the relay stops holds a receiver.
    pub stopping: watch::Sender<bool>,
    fleets: Mutex<HashMap<FleetId, Arc<FleetLock>>>,
}

/// A fleet and its one timer.
pub struct FleetLock {
    pub id: FleetId,
    fleet: Mutex<Fleet>,
    wake_at: AtomicU64,
    wake_sooner: Notify,
}

impl FleetLock {
    pub fn with<T>(&self, act: impl FnOnce(&mut Fleet) -> T) -> T {
        let mut fleet = lock(&self.fleet);
        fleet.now = now();
        let result = act(&mut fleet);
        let wake_at = fleet.next_wake().unwrap_or(Millis::MAX);
        if wake_at < self.wake_at.swap(wake_at, Ordering::Relaxed) {
            self.wake_sooner.notify_one();
        }
        result
    }

    async fn keep_time(self: Arc<Self>, relay: Arc<Relay>) {
        /// The wall clock may jump while the timer sleeps.
        const LONGEST_SLEEP: Millis = 10_000;
        let mut stopping = relay.stopping.subscribe();
        while !*stopping.borrow() {
            for claim in self.with(Fleet::tick) {
                tokio::spawn(courier::deliver(relay.clone(), self.clone(), claim, stopping.clone()));
            }
            let wait = self.wake_at.load(Ordering::Relaxed).saturating_sub(now()).min(LONGEST_SLEEP);
            tokio::select! {
                () = sleep(Duration::from_millis(wait)) => {}
                () = self.wake_sooner.notified() => {}
                _ = stopping.changed() => {}
            }
        }
    }
}

impl Relay {
    pub async fn new(config: Config, url: Url, store: Store) -> anyhow::Result<Arc<Self>> {
        let tokens = Tokens::new(store.secret("tokens", ids::encode(&ids::random::<32>())).await?.as_bytes())?;
        let pusher = Pusher::new(&store.secret("vapid", Pusher::fresh_key()).await?, &url, &config.push_origins)?;
        Ok(Arc::new(Self {
            journal: Arc::new(Journal::new(RelayId::random(), store.is_shared())),
            polls: Polls::default(),
            counters: Counters::default(),
            strangers: Arc::new(Semaphore::new(MAX_STRANGERS)),
            stopping: watch::Sender::new(false),
            fleets: Mutex::default(),
            config,
            url,
            store,
            tokens,
            pusher,
        }))
    }

    pub fn fleet(&self, id: &FleetId) -> Option<Arc<FleetLock>> {
        lock(&self.fleets).get(id).cloned()
    }

    pub fn fleets(&self) -> Vec<Arc<FleetLock>> {
        lock(&self.fleets).values().cloned().collect()
    }

    /// Brings every fleet level with the store.
    pub async fn load(self: &Arc<Self>) -> store::Result<()> {
        let (known, flushed) = (self.fleets(), now());
        if !known.is_empty() {
            self.journal.flushed().await;
        }
        for id in self.store.fleets().await? {
            self.catch_up(&id).await?;
        }
        for fleet in known {
            let stored = Stored::read(&self.store, &fleet.id).await?;
            fleet.with(|fleet| fleet.restore(stored, flushed));
        }
        Ok(())
    }

    /// Brings a fleet's roster level with the store, and loads the fleet if it is new here.
    pub async fn catch_up(self: &Arc<Self>, id: &FleetId) -> store::Result<Option<Arc<FleetLock>>> {
        let known = self.fleet(id);
        let roster = known.as_ref().map(|fleet| fleet.with(|fleet| fleet.roster().clone()));
        let from = roster.as_ref().map_or(0, |roster| roster.head().len);
        let entries = self.store.entries(id, from).await?;
        if entries.is_empty() {
            return Ok(known);
        }
        let longer = match roster.map(Arc::unwrap_or_clone) {
            Some(mut roster) => roster.extend(from, entries).map(|()| roster),
            None => Roster::from_entries(entries),
        };
        let Ok(roster) =
            longer.inspect_err(|error| tracing::error!(fleet = %id, %error, "the stored roster is damaged"))
        else {
            return Ok(known);
        };
        let fleet = match known {
            Some(fleet) => fleet,
            None => self.add(roster.clone(), Stored::read(&self.store, id).await?),
        };
        fleet.with(|fleet| fleet.set_roster(roster));
        Ok(Some(fleet))
    }

    fn add(self: &Arc<Self>, roster: Roster, stored: Stored) -> Arc<FleetLock> {
        let mut fleet = Fleet::new(roster, self.journal.clone(), &self.config, now());
        fleet.restore(stored, 0);
        let id = fleet.id().clone();
        let start = || {
            let (fleet, wake_at) = (Mutex::new(fleet), AtomicU64::new(0));
            let fleet = Arc::new(FleetLock { id: id.clone(), fleet, wake_at, wake_sooner: Notify::new() });
            tokio::spawn(fleet.clone().keep_time(self.clone()));
            fleet
        };
        lock(&self.fleets).entry(id.clone()).or_insert_with(start).clone()
    }

    /// Asks a fleet something. Where it lacks a member or entries, another relay may have just stored
    /// them, so it catches up and asks again.
    pub async fn ask<T>(
        self: &Arc<Self>,
        id: &FleetId,
        question: impl Fn(&mut Fleet) -> Result<T, Problem>,
    ) -> Result<(Arc<FleetLock>, T), Problem> {
        let ask = |fleet: Option<Arc<FleetLock>>| {
            let unknown = "this relay has no such fleet; check its address, or ask an owner for a new link";
            let fleet = fleet.ok_or_else(|| Problem::new(Code::UnknownFleet, unknown))?;
            fleet.with(&question).map(|answer| (fleet, answer))
        };
        match ask(self.fleet(id)) {
            Err(Problem { code: Code::UnknownFleet | Code::UnknownMember | Code::Conflict, .. })
                if self.store.is_shared() => {}
            answer => return answer,
        }
        ask(self.catch_up(id).await.map_err(unavailable)?)
    }

    pub async fn identify(self: &Arc<Self>, bearer: &Bearer) -> Result<(Arc<FleetLock>, Who), Problem> {
        self.ask(&bearer.fleet, |fleet| fleet.identify(&bearer.id, bearer.pass.as_ref())).await
    }

    /// Forgets finished runs and audit records once they are past their time.
    pub async fn keep_tidy(self: Arc<Self>) {
        loop {
            let days_ago = |days: u32| now().saturating_sub(Millis::from(days) * DAY);
            for fleet in self.fleets() {
                fleet.with(|fleet| fleet.forget_runs_done_before(days_ago(self.config.keep_runs)));
                if let Err(error) = self.store.forget_records(&fleet.id, days_ago(self.config.keep_records)).await {
                    tracing::warn!(%error, "cannot forget old audit records");
                }
            }
            sleep(TIDY_EVERY).await;
        }
    }
}

pub fn unavailable(error: impl std::fmt::Display) -> Problem {
    tracing::warn!(%error, "a request failed on the database");
    Problem::new(Code::Unavailable, "the relay cannot reach its database; try again in a moment")
}
