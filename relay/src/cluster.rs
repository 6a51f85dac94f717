//! Several relays on one PostgreSQL. Each holds every fleet in memory and tells the others what its own
//! members did. There is no leader: whoever may have missed something reads the database again.
//! A relay that knows of no other tells nothing but that it lives.

use crate::fleet::Change;
use crate::poll::{self, Answer, Errand};
use crate::refill;
use crate::relay::Relay;
use crate::store::Bulletins;
use beckon_protocol::ids::{self, FleetId, Nonce};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{interval, sleep};

/// Each relay says this often that it lives. Members' heartbeats are never passed on.
const BEAT: Duration = Duration::from_secs(2);
/// A relay that was not heard for this long is taken for dead, and its hosts for out of contact.
const DEAD_AFTER: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_millis(500);

/// One life of one relay process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RelayId(u64);

impl RelayId {
    pub fn random() -> Self {
        Self(u64::from_le_bytes(ids::random()))
    }
}

impl std::fmt::Display for RelayId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// A bulletin is its relay's id and then these, a line each. One that is not understood is passed over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "each lives for one call, and nearly all are changes")]
pub enum Note<'a> {
    Alive,
    /// I have just begun to listen: say who is connected to you.
    Listening,
    /// Some of my notes were lost: read the database.
    Missed,
    Leaving,
    /// This fleet was made, or its roster grew.
    Roster(FleetId),
    /// Someone has signed in with this challenge.
    Spent(Nonce),
    Change(Cow<'a, FleetId>, Cow<'a, Change>),
    /// A request for a polling session that lives on that relay.
    Errand {
        to: RelayId,
        ticket: Nonce,
        errand: Errand,
    },
    Answer {
        ticket: Nonce,
        answer: Answer,
    },
}

pub async fn beat(relay: Arc<Relay>) {
    loop {
        relay.journal.announce(&Note::Alive);
        sleep(BEAT).await;
    }
}

pub async fn follow(relay: Arc<Relay>, bulletins: Bulletins) {
    Peers { relay: &relay, heard: HashMap::new() }.follow(bulletins).await
}

/// Returns once all is stored, and the others have been told so.
pub async fn leave(relay: &Arc<Relay>) {
    relay.journal.all_flushed().await;
    refill::until_done(relay).await;
    // A successor may be listening that has yet to be heard.
    if relay.journal.join_company() {
        relay.journal.announce(&Note::Missed);
    }
    relay.journal.tell(None, &Note::Leaving);
    relay.journal.all_flushed().await;
}

struct Peers<'a> {
    relay: &'a Arc<Relay>,
    /// When each relay was last heard, this one included.
    heard: HashMap<RelayId, Instant>,
}

impl Peers<'_> {
    async fn follow(mut self, mut bulletins: Bulletins) {
        loop {
            let now = Instant::now();
            self.heard.insert(self.relay.journal.relay, now);
            self.heard.values_mut().for_each(|heard| *heard = now);
            self.relay.journal.announce(&Note::Listening);
            self.listen(&mut bulletins).await;
            tracing::warn!("lost touch with the other relays; listening again");
            bulletins = loop {
                sleep(RETRY).await;
                if let Ok(Some(bulletins)) = self.relay.store.listen().await
                    && self.relay.load().await.is_ok()
                {
                    break bulletins;
                }
            };
            // Another may have asked for it while this one was not listening.
            self.call_the_roll();
        }
    }

    /// Returns when something may have been missed.
    async fn listen(&mut self, bulletins: &mut Bulletins) -> Option<()> {
        let mut watch = interval(BEAT);
        loop {
            tokio::select! {
                biased;
                bulletin = bulletins.next() => self.read(&bulletin?).await?,
                _ = watch.tick() => self.bury_the_silent().await?,
            }
        }
    }

    async fn read(&mut self, bulletin: &str) -> Option<()> {
        let mut lines = bulletin.lines();
        let Some(peer) = lines.next().and_then(|id| id.parse().ok()).map(RelayId) else { return Some(()) };
        let (relay, is_new) = (self.relay, self.heard.insert(peer, Instant::now()).is_none());
        if peer == relay.journal.relay {
            return Some(());
        }
        if is_new {
            self.meet(peer).await;
        }
        for note in lines.filter_map(|line| serde_json::from_str(line).ok()) {
            match note {
                Note::Errand { to, ticket, errand } if to == relay.journal.relay => {
                    tokio::spawn(poll::oblige(relay.clone(), ticket, errand));
                }
                Note::Answer { ticket, answer } => relay.polls.answer(peer, &ticket, answer),
                Note::Alive | Note::Errand { .. } => {}
                Note::Listening => self.call_the_roll(),
                Note::Missed => {
                    relay.load().await.ok()?;
                    relay.journal.announce(&Note::Listening);
                }
                Note::Spent(challenge) => _ = relay.door.spend(challenge, Instant::now()),
                Note::Leaving => self.bury(peer),
                Note::Roster(fleet) => _ = relay.catch_up(&fleet).await.ok()?,
                Note::Change(fleet, change) => {
                    if let Some(fleet) = relay.fleet(&fleet) {
                        fleet.with(|fleet| fleet.hear(change.into_owned(), peer));
                    }
                }
            }
        }
        Some(())
    }

    /// It may be one that was taken for dead.
    async fn meet(&self, peer: RelayId) {
        let journal = &self.relay.journal;
        self.relay.polls.meet(peer);
        if journal.join_company() {
            // This also waits out any change that is half made.
            self.call_the_roll();
            journal.all_flushed().await;
            journal.announce(&Note::Missed);
        }
        journal.announce(&Note::Listening);
        tracing::info!(%peer, "another relay is on this database");
    }

    fn call_the_roll(&self) {
        self.relay.fleets().iter().for_each(|fleet| fleet.with(|fleet| fleet.call_the_roll()));
    }

    /// Silence is measured against this relay's own last echo: a slow database is nobody's death.
    async fn bury_the_silent(&mut self) -> Option<()> {
        let echo = *self.heard.get(&self.relay.journal.relay).filter(|echo| echo.elapsed() < 3 * DEAD_AFTER)?;
        let dead: Vec<_> =
            self.heard.iter().filter(|(_, heard)| **heard + DEAD_AFTER < echo).map(|(id, _)| *id).collect();
        for peer in dead {
            self.bury(peer);
            // It may have stored a roster entry and died before it said so.
            for fleet in self.relay.store.fleets().await.ok()? {
                self.relay.catch_up(&fleet).await.ok()?;
            }
        }
        Some(())
    }

    fn bury(&mut self, peer: RelayId) {
        tracing::info!(%peer, "another relay has gone");
        self.heard.remove(&peer);
        if self.heard.len() == 1 {
            self.relay.journal.part_company();
        }
        self.relay.polls.lose(peer);
        self.relay.fleets().iter().for_each(|fleet| fleet.with(|fleet| fleet.lose_relay(peer)));
    }
}
