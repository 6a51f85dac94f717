//! What every request shares: the fleets, and the parts that serve them all.

use crate::cluster::RelayId;
use crate::config::Config;
use crate::fleet::{Fleet, Stored, Who};
use crate::journal::Journal;
use crate::metrics::Counters;
use crate::poll::Polls;
use crate::push::Pusher;
use crate::sign_in::Door;
use crate::store::{self, Store};
use crate::tenant::Tenant;
use crate::tokens::{Bearer, Tokens};
use crate::turns::OneAtATime;
use crate::{lock, now};
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{self, FleetId};
use beckon_protocol::roster::Roster;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::sleep;
use url::Url;

const DAY: Millis = 24 * 60 * 60 * 1000;
const TIDY_EVERY: Duration = Duration::from_secs(60 * 60);

pub struct Relay {
    pub config: Config,
    pub url: Url,
    pub store: Store,
    pub journal: Arc<Journal>,
    pub tokens: Tokens,
    pub pusher: Pusher,
    pub polls: Polls,
    pub counters: Counters,
    pub door: Door,
    pub founding: OneAtATime,
    /// Whatever should finish before the relay stops holds a receiver.
    pub stopping: watch::Sender<bool>,
    fleets: Mutex<HashMap<FleetId, Arc<Tenant>>>,
}

impl Relay {
    pub async fn new(config: Config, url: Url, store: Store) -> anyhow::Result<Arc<Self>> {
        let tokens = Tokens::new(store.secret("tokens", ids::encode(&ids::random::<32>())).await?.as_bytes())?;
        let vapid_key = store.secret("vapid", Pusher::fresh_key()).await?;
        let pusher = Pusher::new(&vapid_key, &url, config.push_contact.clone(), &config.push_origins)?;
        Ok(Arc::new(Self {
            journal: Arc::new(Journal::new(RelayId::random())),
            polls: Polls::default(),
            counters: Counters::default(),
            door: Door::default(),
            founding: OneAtATime::default(),
            stopping: watch::Sender::new(false),
            fleets: Mutex::default(),
            config,
            url,
            store,
            tokens,
            pusher,
        }))
    }

    pub fn fleet(&self, id: &FleetId) -> Option<Arc<Tenant>> {
        lock(&self.fleets).get(id).cloned()
    }

    pub fn fleets(&self) -> Vec<Arc<Tenant>> {
        lock(&self.fleets).values().cloned().collect()
    }

    /// Brings every fleet level with the store.
    pub async fn load(self: &Arc<Self>) -> store::Result<()> {
        let (known, flushed) = (self.fleets(), now());
        if !known.is_empty() {
            self.journal.all_flushed().await;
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
    pub async fn catch_up(self: &Arc<Self>, id: &FleetId) -> store::Result<Option<Arc<Tenant>>> {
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
        let Ok(roster) = longer.inspect_err(
            |error| tracing::error!(fleet = %id, %error, "the stored roster is damaged; restore a backup"),
        ) else {
            return Ok(known);
        };
        let fleet = match known {
            Some(fleet) => fleet,
            None => self.add(roster.clone(), Stored::read(&self.store, id).await?),
        };
        fleet.with(|fleet| fleet.set_roster(roster));
        Ok(Some(fleet))
    }

    fn add(self: &Arc<Self>, roster: Roster, stored: Stored) -> Arc<Tenant> {
        let mut fleet = Fleet::new(roster, self.journal.clone(), &self.config, now());
        fleet.restore(stored, 0);
        lock(&self.fleets).entry(fleet.id().clone()).or_insert_with(|| Tenant::start(fleet, self.clone())).clone()
    }

    /// Asks a fleet something. Where it lacks a member or entries, another relay may have just stored
    /// them, so it catches up and asks again.
    pub async fn ask<T>(
        self: &Arc<Self>,
        id: &FleetId,
        question: impl Fn(&mut Fleet) -> Result<T, Problem>,
    ) -> Result<(Arc<Tenant>, T), Problem> {
        let unknown = "this relay has no such fleet; check its address, or ask an owner for a new link";
        let (mut known, mut may_be_behind) = (self.fleet(id), self.store.is_shared());
        loop {
            let answer = match known {
                Some(fleet) => fleet.in_turn(&question).await.map(|answer| (fleet, answer)),
                None => Err(Problem::new(Code::UnknownFleet, unknown)),
            };
            match answer {
                Err(Problem { code: Code::UnknownFleet | Code::UnknownMember | Code::Conflict, .. })
                    if may_be_behind => {}
                answer => return answer,
            }
            (known, may_be_behind) = (self.catch_up(id).await.map_err(unavailable)?, false);
        }
    }

    pub async fn identify(self: &Arc<Self>, bearer: &Bearer) -> Result<(Arc<Tenant>, Who), Problem> {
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
