//! What every request shares: the fleets, and the parts that serve them all.

pub mod counters;
mod courier;
pub mod links;
pub mod polls;
pub mod refill;
pub mod removals;
mod retention;
pub mod rosters;
pub mod served;
pub mod session;
pub mod sign_ins;
pub mod status;
pub mod stored_roster;
pub mod tenant;
pub mod tokens;
pub mod upkeep;

use crate::config::Config;
use crate::fleet::{Input, RelayId, Stored, Who};
use crate::flow::time_slices::OneAtATime;
use crate::journal::Journal;
use crate::lock;
use crate::push::Pusher;
use crate::store::steady_clock::SteadyClock;
use crate::store::{self, Store};
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{self, FleetId};
use beckon_protocol::roster::Roster;
use counters::Counters;
use polls::Polls;
use refill::Refills;
use served::ServedFleet;
use sign_ins::SignIns;
use status::{Findings, describe};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use stored_roster::Damage;
use tenant::Tenant;
use tokens::{Bearer, Tokens};
use tokio::sync::watch;
use url::Url;

pub struct Relay {
    pub config: Config,
    pub url: Url,
    pub store: Store,
    pub journal: Arc<Journal>,
    pub clock: Arc<SteadyClock>,
    pub refills: Refills,
    pub findings: Findings,
    pub tokens: Tokens,
    pub pusher: Pusher,
    pub polls: Polls,
    pub counters: Counters,
    pub sign_ins: SignIns,
    pub founding: OneAtATime,
    /// Whatever should finish before the relay stops holds a receiver.
    pub stopping: watch::Sender<bool>,
    fleets: Mutex<HashMap<FleetId, Arc<Tenant>>>,
}

impl Relay {
    pub async fn new(config: Config, url: Url, store: Store) -> anyhow::Result<Arc<Self>> {
        let tokens = Tokens::new(
            store
                .secret("tokens", ids::encode(&ids::random::<32>()))
                .await?
                .as_bytes(),
        )?;
        let vapid_key = store.secret("vapid", Pusher::fresh_key()).await?;
        let pusher = Pusher::new(
            &vapid_key,
            &url,
            config.push_contact.clone(),
            &config.push_origins,
        )?;
        Ok(Arc::new(Self {
            journal: Arc::new(Journal::new(RelayId(u64::from_le_bytes(ids::random())))),
            clock: Arc::new(SteadyClock::start(&store).await?),
            refills: Refills::default(),
            findings: Findings::default(),
            polls: Polls::default(),
            counters: Counters::default(),
            sign_ins: SignIns::default(),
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

    pub fn tell_every_fleet(&self, input: impl Fn() -> Input) {
        for fleet in self.fleets() {
            fleet.with(|fleet| fleet.tell(input()));
        }
    }

    pub fn has_no_fleet(&self) -> bool {
        lock(&self.fleets).is_empty()
    }

    /// Brings every fleet level with the store.
    pub async fn load(self: &Arc<Self>) -> store::Result<()> {
        let known = self.fleets();
        let flushed = self.clock.now();
        if !known.is_empty() {
            self.journal.all_flushed().await;
            refill::if_owed(self).await?;
        }
        for id in self.store.fleets().await? {
            if self.catch_up(&id).await?.is_none() {
                self.findings.found(&id, Damage::NoBeginning);
            }
        }
        for fleet in known {
            let stored = self.read_whole(&fleet.id).await?;
            fleet.with(|fleet| fleet.tell(Input::Restore { stored, flushed }));
        }
        Ok(())
    }

    /// What a read lacks is taken for deleted, so it must not come from a database that has just lost something.
    async fn read_whole(self: &Arc<Self>, id: &FleetId) -> store::Result<Stored> {
        loop {
            let losses = self.store.losses();
            refill::if_owed(self).await?;
            let stored = self.store.read_fleet(id).await?;
            self.store.ping().await?;
            if !losses.has_changed().unwrap_or(false) {
                return Ok(stored);
            }
        }
    }

    /// Brings a fleet's roster level with the store, and loads the fleet if it is new here.
    pub async fn catch_up(self: &Arc<Self>, id: &FleetId) -> store::Result<Option<Arc<Tenant>>> {
        let known = self.fleet(id);
        let roster = known
            .as_ref()
            .map(|fleet| fleet.with(|fleet| fleet.roster().clone()));
        let from = roster.as_ref().map_or(0, |roster| roster.head().len);
        let entries = self.store.entries(id, from).await?;
        if entries.is_empty() {
            self.findings.mended(id, Damage::Gap);
            return Ok(known);
        }
        let roster = match roster.map(Arc::unwrap_or_clone) {
            Some(mut roster) => {
                stored_roster::lengthen(&mut roster, &entries);
                roster
            }
            None => match stored_roster::valid_prefix(id.as_str(), &entries) {
                Some(roster) => roster,
                None => return Ok(None),
            },
        };
        let fleet = match known {
            Some(fleet) => fleet,
            None => self.add(roster.clone()).await?,
        };
        if stored_roster::has_gap(&roster, &entries) {
            self.findings.found(id, Damage::Gap);
        } else {
            self.findings.mended(id, Damage::Gap);
        }
        fleet.with(|fleet| fleet.tell(Input::Roster(roster.into())));
        Ok(Some(fleet))
    }

    async fn add(self: &Arc<Self>, roster: Roster) -> store::Result<Arc<Tenant>> {
        let id = roster.fleet().clone();
        self.store.remember_fleet(&id).await?;
        let stored = self.store.read_fleet(&id).await?;
        let mut fleet = ServedFleet::new(roster, self);
        fleet.tell(Input::Restore { stored, flushed: 0 });
        self.findings.mended(&id, Damage::NoBeginning);
        Ok(lock(&self.fleets)
            .entry(id)
            .or_insert_with(|| Tenant::start(fleet, self.clone()))
            .clone())
    }

    /// Asks a fleet something. Where it lacks a member or entries, another relay may have just stored
    /// them, so it catches up and asks again.
    pub async fn ask<T>(
        self: &Arc<Self>,
        id: &FleetId,
        question: impl Fn(&mut ServedFleet) -> Result<T, Problem>,
    ) -> Result<(Arc<Tenant>, T), Problem> {
        let mut known = self.fleet(id);
        let mut may_be_behind = self.store.is_shared();
        loop {
            let answer = match known {
                Some(fleet) => fleet.in_turn(&question).await.map(|answer| (fleet, answer)),
                None => Err(self.unknown_fleet(id)),
            };
            match answer {
                Err(Problem {
                    code: Code::UnknownFleet | Code::UnknownMember | Code::Conflict,
                    ..
                }) if may_be_behind => {}
                answer => return answer,
            }
            known = self.catch_up(id).await.map_err(unavailable)?;
            may_be_behind = false;
        }
    }

    fn unknown_fleet(&self, id: &FleetId) -> Problem {
        if self.findings.damage(id) == Some(Damage::NoBeginning) {
            return Problem::new(Code::UnknownFleet, describe(Damage::NoBeginning));
        }
        if self.has_no_fleet() {
            self.findings.asked_while_empty();
        }
        no_such_fleet()
    }

    pub async fn identify(
        self: &Arc<Self>,
        bearer: &Bearer,
    ) -> Result<(Arc<Tenant>, Who), Problem> {
        self.ask(&bearer.fleet, |fleet| fleet.identify(bearer))
            .await
    }
}

fn no_such_fleet() -> Problem {
    Problem::new(
        Code::UnknownFleet,
        "this relay has no such fleet; check its address, or ask an owner for a new link",
    )
}

pub fn stopping() -> Problem {
    Problem::new(
        Code::Unavailable,
        "the relay is stopping; connect again in a moment",
    )
}

pub fn unavailable(error: impl std::fmt::Display) -> Problem {
    tracing::warn!(%error, "a request failed on the database");
    Problem::new(
        Code::Unavailable,
        "the relay cannot reach its database; try again in a moment",
    )
}
