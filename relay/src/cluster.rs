//! Several relays on one PostgreSQL. Each holds every fleet in memory and tells the others what its own
//! members did. There is no leader: whoever may have missed something reads the database again.
//! A relay that knows of no other tells nothing but that it lives.

use crate::fleet::{Change, Input, RelayId};
use crate::journal::Note;
use crate::relay::{Relay, polls, refill};
use crate::store::Bulletins;
use anyhow::Context;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{interval, sleep};

/// Each relay says this often that it lives. Members' heartbeats are never passed on.
const BEAT: Duration = Duration::from_secs(2);
/// A relay that was not heard for this long is taken for dead, and its hosts for out of contact.
const DEAD_AFTER: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_millis(500);

pub async fn beat(relay: Arc<Relay>) {
    loop {
        relay.journal.announce(&Note::Alive);
        sleep(BEAT).await;
    }
}

pub async fn follow(relay: Arc<Relay>, bulletins: Bulletins) {
    Peers {
        relay: &relay,
        heard: HashMap::new(),
    }
    .follow(bulletins)
    .await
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
            for heard in self.heard.values_mut() {
                *heard = now;
            }
            self.relay.journal.announce(&Note::Listening);
            if let Err(error) = self.listen(&mut bulletins).await {
                tracing::warn!(%error, "lost touch with the other relays; listening again");
            }
            bulletins = loop {
                sleep(RETRY).await;
                if let Ok(Some(bulletins)) = self.relay.store.listen().await
                    && self.relay.load().await.is_ok()
                {
                    break bulletins;
                }
            };
            // Another may have asked for it while this one was not listening.
            self.announce_connections();
        }
    }

    /// Returns when something may have been missed.
    async fn listen(&mut self, bulletins: &mut Bulletins) -> anyhow::Result<()> {
        let mut watch = interval(BEAT);
        loop {
            tokio::select! {
                biased;
                bulletin = bulletins.next() => self.read(&bulletin.context("the database has stopped telling")?).await?,
                _ = watch.tick() => self.forget_silent_peers().await?,
            }
        }
    }

    async fn read(&mut self, bulletin: &str) -> anyhow::Result<()> {
        let mut lines = bulletin.lines();
        let Some(peer) = lines.next().and_then(|id| id.parse().ok()).map(RelayId) else {
            return Ok(());
        };
        let relay = self.relay;
        let is_new = self.heard.insert(peer, Instant::now()).is_none();
        if peer == relay.journal.relay {
            return Ok(());
        }
        if is_new {
            self.meet(peer).await;
        }
        for note in lines.filter_map(|line| serde_json::from_str::<Note<Change>>(line).ok()) {
            match note {
                Note::PollRequest {
                    to,
                    ticket,
                    request,
                } if to == relay.journal.relay => {
                    tokio::spawn(polls::answer_for_peer(relay.clone(), ticket, request));
                }
                Note::Answer { ticket, answer } => relay.polls.answer(peer, &ticket, answer),
                Note::Alive | Note::PollRequest { .. } => {}
                Note::Listening => self.announce_connections(),
                Note::Missed => {
                    relay.load().await?;
                    relay.journal.announce(&Note::Listening);
                }
                Note::Spent(challenge) => {
                    relay.sign_ins.spend(challenge, Instant::now());
                }
                Note::Leaving => self.forget(peer),
                Note::Roster(fleet) => {
                    relay.catch_up(&fleet).await?;
                }
                Note::Change(fleet, change) => {
                    if let Some(fleet) = relay.fleet(&fleet) {
                        fleet.with(|fleet| fleet.tell(Input::Heard { change, from: peer }));
                    }
                }
            }
        }
        Ok(())
    }

    /// It may be one that was taken for dead.
    async fn meet(&self, peer: RelayId) {
        let journal = &self.relay.journal;
        self.relay.polls.meet(peer);
        if journal.join_company() {
            // This also waits out any change that is half made.
            self.announce_connections();
            journal.all_flushed().await;
            journal.announce(&Note::Missed);
        }
        journal.announce(&Note::Listening);
        tracing::info!(%peer, "another relay is on this database");
    }

    fn announce_connections(&self) {
        self.relay.tell_every_fleet(|| Input::AnnounceConnections);
    }

    /// Silence is measured against this relay's own last echo: a slow database is nobody's death.
    async fn forget_silent_peers(&mut self) -> anyhow::Result<()> {
        let echo = self
            .heard
            .get(&self.relay.journal.relay)
            .filter(|echo| echo.elapsed() < 3 * DEAD_AFTER);
        let echo = *echo.context("this relay does not hear itself")?;
        let dead: Vec<_> = self
            .heard
            .iter()
            .filter(|(_, heard)| **heard + DEAD_AFTER < echo)
            .map(|(id, _)| *id)
            .collect();
        for peer in dead {
            self.forget(peer);
            // It may have stored a roster entry and died before it said so.
            for fleet in self.relay.store.fleets().await? {
                self.relay.catch_up(&fleet).await?;
            }
        }
        Ok(())
    }

    fn forget(&mut self, peer: RelayId) {
        tracing::info!(%peer, "another relay has gone");
        self.heard.remove(&peer);
        if self.heard.len() == 1 {
            self.relay.journal.part_company();
        }
        self.relay.polls.lose(peer);
        self.relay.tell_every_fleet(|| Input::RelayLost(peer));
    }
}
