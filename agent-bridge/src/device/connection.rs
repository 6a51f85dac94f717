//! A paired terminal while it runs: its connection, which comes back by itself, and its orders.

use super::directory::Directory;
use super::identity::{Identity, REMOVED};
use super::view::{Change, RunKey, View};
use crate::sys::clock;
use crate::sys::home::Home;
use crate::uplink::{Event, Member, Uplink};
use anyhow::{Context, Result, anyhow, bail, ensure};
use beckon_protocol::api::Code;
use beckon_protocol::ids::{Digest, MemberId};
use beckon_protocol::keys::Keyring;
use beckon_protocol::order::{Act, MAX_ORDER_BYTES, Order, Parcel, Reply, Verdict};
use beckon_protocol::reading::{Query, Reading};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::wire::{FromRelay, ToRelay};
use std::collections::VecDeque;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// A host replies within a moment; past this, a person is better served by being told.
const REPLY_WITHIN: Duration = Duration::from_secs(20);

pub struct Device {
    keyring: Keyring,
    view: View,
    uplink: Uplink,
    events: mpsc::Receiver<Event>,
    is_live: bool,
    /// Oldest first.
    pending: VecDeque<Pending>,
    news: VecDeque<News>,
}

struct Pending {
    host: MemberId,
    order: Digest,
    deadline: Instant,
}

pub enum News {
    /// The view is whole and current.
    Live,
    /// It is not, for this reason, until the next `Live`.
    Lost(String),
    Changed(Change),
    /// The host's own signed word on an order, or why none came, which settles nothing.
    Verdict(Digest, Result<Verdict>),
}

impl Device {
    /// Asks for the passphrase, and begins to connect.
    pub fn start(home: &Home) -> Result<Self> {
        let identity = Identity::require(home)?;
        let seed = identity.unlock()?;
        let keyring = Keyring::new(&seed);
        let view = View::new(Directory::new(identity.roster.clone(), &keyring)?);
        let member = Member {
            relay: identity.relay,
            keyring: Keyring::new(&seed),
            pass: None,
            roster: identity.roster,
            save_roster: Identity::save_roster,
        };
        let (uplink, events) = Uplink::start(home.clone(), member);
        Ok(Self {
            keyring,
            view,
            uplink,
            events,
            is_live: false,
            pending: VecDeque::new(),
            news: VecDeque::new(),
        })
    }

    /// Returns once the view is whole, and fails with the first attempt to connect.
    pub async fn connect(home: &Home) -> Result<Self> {
        let mut device = Self::start(home)?;
        loop {
            match device.next().await? {
                News::Live => return Ok(device),
                News::Lost(why) => bail!(why),
                News::Changed(_) | News::Verdict(..) => {}
            }
        }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn id(&self) -> &MemberId {
        self.keyring.id()
    }

    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// Whether a host is within this device's scope.
    pub fn reaches(&self, host: &MemberId) -> bool {
        let roster = self.view.directory().roster();
        let invite = self
            .view
            .hosts()
            .get(host)
            .and_then(|host| host.identity.invite.as_ref());
        roster.reaches(self.id(), roster.holder(host, invite), clock::latest())
    }

    /// Fails only where waiting would mend nothing. Nothing is lost if it is cancelled.
    pub async fn next(&mut self) -> Result<News> {
        loop {
            if let Some(news) = self.news.pop_front() {
                return Ok(news);
            }
            let deadline = self.pending.front().map(|pending| pending.deadline);
            tokio::select! {
                biased;
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    let now = Instant::now();
                    self.give_up(|pending| pending.deadline <= now, "the host has not confirmed it in time; look before you try again");
                }
                event = self.events.recv() => self.take(event.context("the connection has ended")?)?,
            }
        }
    }

    /// Gives the digest by which its verdict will come.
    pub fn send(&mut self, run: &RunKey, act: Act) -> Result<Digest> {
        ensure!(
            self.is_live,
            "this terminal is not connected, so nothing was sent"
        );
        let host = self
            .view
            .hosts()
            .get(&run.host)
            .context("that host has left the fleet")?;
        ensure!(
            host.view.online,
            "{} is out of contact, so nothing was sent",
            host.identity.name
        );
        ensure!(
            !self.view.is_forked_from(host),
            "the fleet's roster has forked, so answers are stopped"
        );
        let directory = self.view.directory();
        let roster = directory.roster();
        let order = Order {
            host: run.host.clone(),
            run: run.run.clone(),
            head: roster.head(),
            act,
            by: Some(directory.who(self.id(), clock::latest())),
        };
        let order = Signed::new(&order, &self.keyring, roster.fleet());
        let digest = order.digest();
        let parcel = Wrapped::new(&Parcel { order }, &host.identity.keys.seal, roster.fleet());
        ensure!(
            parcel.as_str().len() <= MAX_ORDER_BYTES,
            "that text is too long to send; shorten it"
        );
        self.uplink.send(ToRelay::Order {
            host: run.host.clone(),
            parcel,
        });
        self.pending.push_back(Pending {
            host: run.host.clone(),
            order: digest.clone(),
            deadline: Instant::now() + REPLY_WITHIN,
        });
        Ok(digest)
    }

    /// Sends an order and waits for its verdict. The view is kept up meanwhile, and other news is dropped.
    pub async fn order(&mut self, run: &RunKey, act: Act) -> Result<Verdict> {
        let sent = self.send(run, act)?;
        loop {
            if let News::Verdict(order, verdict) = self.next().await?
                && order == sent
            {
                return verdict;
            }
        }
    }

    pub async fn read(&mut self, run: &RunKey, query: Query) -> Result<Reading> {
        let verdict = self.order(run, Act::Read { query }).await?;
        Ok(serde_json::from_str(&text(verdict, &self.view)?)?)
    }

    fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Up { .. } => self.view.connected(),
            Event::Roster(roster) => {
                ensure!(roster.member(self.id()).is_ok(), REMOVED);
                self.view.adopt(Directory::new(*roster, &self.keyring)?);
                self.news.push_back(News::Changed(Change::Other));
            }
            Event::Down {
                code: Some(Code::Removed),
                ..
            } => bail!(REMOVED),
            Event::Down {
                code: Some(Code::Version),
                reason,
            } => bail!(reason),
            Event::Down { reason, .. } => {
                self.is_live = false;
                self.give_up(|_| true, "the connection dropped before the host confirmed it; look before you try again");
                self.news.push_back(News::Lost(reason));
            }
            Event::Message(FromRelay::Reply { reply }) => self.take_reply(&reply),
            Event::Message(FromRelay::Undelivered { host }) => {
                self.give_up(
                    |pending| pending.host == host,
                    "its host is out of contact, so nothing was sent",
                );
            }
            Event::Message(FromRelay::Refused { problem, .. }) => {
                self.give_up(|_| true, &format!("the relay refused: {problem}"));
            }
            Event::Message(message) => {
                let is_last = message == FromRelay::Synced;
                match self.view.take(message) {
                    Ok(_) if is_last => {
                        self.is_live = true;
                        self.news.push_back(News::Live);
                    }
                    Ok(change) if self.is_live => self.news.push_back(News::Changed(change)),
                    Ok(_) => {}
                    Err(error) => tracing::debug!("a message was dropped: {error}"),
                }
            }
        }
        Ok(())
    }

    fn take_reply(&mut self, signed: &Signed<Reply>) {
        let Ok((host, Reply { order, result })) = self.view.verify(signed) else {
            return;
        };
        let is_its = |pending: &Pending| pending.host == host && pending.order == order;
        let Some(index) = self.pending.iter().position(is_its) else {
            return;
        };
        self.pending.remove(index);
        let verdict = result.open(
            self.keyring.seal_key(),
            self.view.directory().roster().fleet(),
        );
        let verdict = verdict
            .map_err(|_| anyhow!("the host's reply cannot be read; upgrade agent-bridge here"));
        self.news.push_back(News::Verdict(order, verdict));
    }

    fn give_up(&mut self, which: impl Fn(&Pending) -> bool, why: &str) {
        for pending in std::mem::take(&mut self.pending) {
            if which(&pending) {
                self.news
                    .push_back(News::Verdict(pending.order, Err(anyhow!("{why}"))));
            } else {
                self.pending.push_back(pending);
            }
        }
    }
}

/// Fails with the host's reason unless it carried the order out.
pub fn done(verdict: Verdict, view: &View) -> Result<()> {
    match verdict {
        Verdict::Done => Ok(()),
        other => Err(refusal(other, view)),
    }
}

/// As [`done`], for an order that asks for text.
pub fn text(verdict: Verdict, view: &View) -> Result<String> {
    match verdict {
        Verdict::Text { text } => Ok(text),
        other => Err(refusal(other, view)),
    }
}

fn refusal(verdict: Verdict, view: &View) -> anyhow::Error {
    match verdict {
        Verdict::Late { outcome } => {
            let words = super::history::words::outcome(&outcome, None, None, |id| {
                view.directory().who(id, clock::latest())
            });
            anyhow!("that request is settled already: {words}")
        }
        Verdict::Refused { reason } => anyhow!("the host refused: {reason}"),
        Verdict::Done | Verdict::Text { .. } => anyhow!("the host's reply does not fit the order"),
    }
}
