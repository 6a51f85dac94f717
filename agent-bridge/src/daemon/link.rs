//! The host's place in a fleet, if it has one: its connection to the relay, and who is on the other side.

use super::kept::{self, Kept};
use super::publisher::Publisher;
use crate::home::Home;
use crate::membership::Membership;
use crate::status::RelayStatus;
use crate::tracker::Reach;
use crate::uplink::{Event, Uplink};
use beckon_protocol::Millis;
use beckon_protocol::ids::MemberId;
use beckon_protocol::wire::Audience;
use tokio::sync::mpsc;

/// More updates than one daemon ever signs.
const COUNTERS_RESERVED: u64 = 1_000_000_000;
/// Past this a browser cannot count, so a file that says more is damaged.
const MAX_COUNTER: u64 = 1 << 53;

#[derive(Default)]
pub struct Link {
    pub fleet: Option<Fleet>,
    /// Why the membership could not be read.
    broken: Option<String>,
    /// Why `BECKON_JOIN` has not worked.
    unjoined: Option<String>,
}

pub struct Fleet {
    pub publisher: Publisher,
    events: mpsc::Receiver<Event>,
    pub contact: Contact,
    /// As the relay last said, on this connection.
    pub audience: Option<Audience>,
    /// The device that last showed a roster which differs from this host's.
    pub dissenter: Option<MemberId>,
}

pub enum Contact {
    /// No attempt has ended since then.
    Connecting(Millis),
    Up {
        transport: &'static str,
    },
    Down {
        since: Millis,
        reason: String,
    },
}

impl Link {
    /// Takes up the membership on disk. A connection to the same relay as the same host is kept.
    pub fn load(&mut self, home: &Home, now: Millis) {
        let loaded = Membership::load(home);
        self.broken = loaded.as_ref().err().map(|error| format!("{error:#}"));
        let Ok(Some(membership)) = loaded else { return self.fleet = None };
        let up = self.fleet.as_ref().filter(|fleet| matches!(fleet.contact, Contact::Up { .. }));
        if up.is_none_or(|fleet| !fleet.publisher.is_for(&membership)) {
            let (uplink, events) = Uplink::start(home.clone(), membership.clone());
            let publisher = Publisher::new(membership, uplink, reserve_counters(home, now));
            self.fleet =
                Some(Fleet { publisher, events, contact: Contact::Connecting(now), audience: None, dissenter: None });
        }
    }

    pub fn joined(&mut self, outcome: Result<(), String>, home: &Home, now: Millis) {
        self.unjoined = outcome.err();
        if self.unjoined.is_none() {
            self.load(home, now);
        }
    }

    pub async fn next_event(&mut self) -> Event {
        if let Some(fleet) = &mut self.fleet
            && let Some(event) = fleet.events.recv().await
        {
            return event;
        }
        std::future::pending().await
    }

    /// The publisher, while the relay can hear it.
    pub fn publisher(&mut self) -> Option<&mut Publisher> {
        self.fleet
            .as_mut()
            .filter(|fleet| matches!(fleet.contact, Contact::Up { .. }))
            .map(|fleet| &mut fleet.publisher)
    }

    pub fn is_connecting(&self) -> bool {
        self.fleet.as_ref().is_some_and(|fleet| matches!(fleet.contact, Contact::Connecting(_)))
    }

    /// Resolves once the relay has read all that was sent, or is out of reach.
    pub fn flush(&self) -> impl Future<Output = ()> + use<> {
        let flush = self.fleet.as_ref().map(|fleet| fleet.publisher.uplink.flush());
        async {
            if let Some(flush) = flush {
                flush.await;
            }
        }
    }

    /// While a device of the fleet holds another roster, nothing is obeyed. Any device can claim so, even a
    /// viewer, so removing it ends that.
    pub fn dissenter(&self) -> Option<&MemberId> {
        let fleet = self.fleet.as_ref()?;
        fleet.dissenter.as_ref().filter(|device| fleet.publisher.roster().member(device).is_ok())
    }

    pub fn reach(&self) -> Reach {
        if self.dissenter().is_some() {
            return Reach::Nobody;
        }
        match self.fleet.as_ref().map(|fleet| (&fleet.contact, fleet.audience)) {
            None | Some((Contact::Up { .. }, Some(Audience { answerers: 0, .. }))) => Reach::Nobody,
            Some((Contact::Up { .. }, _)) => Reach::Answerable,
            Some((Contact::Connecting(since) | Contact::Down { since, .. }, _)) => Reach::Lost(*since),
        }
    }

    /// Why a block raised now would reach nobody, on a host that is meant to be in a fleet.
    pub fn warning(&self) -> Option<String> {
        let Some(fleet) = &self.fleet else { return self.broken.clone().or(self.unjoined.clone()) };
        match (&fleet.contact, fleet.audience) {
            (Contact::Down { reason, .. }, _) => Some(format!("blocks cannot be delivered: {reason}")),
            (Contact::Up { .. }, Some(Audience { pageable: 0, .. })) => {
                Some("no device can be paged; open the app and turn on notifications".to_owned())
            }
            _ => None,
        }
    }

    /// Whether a device has the app open.
    pub fn is_watched(&self) -> bool {
        self.fleet.as_ref().and_then(|fleet| fleet.audience).is_some_and(|audience| audience.connected > 0)
    }

    pub fn status(&self) -> Option<RelayStatus> {
        let fleet = self.fleet.as_ref()?;
        let transport = if let Contact::Up { transport } = fleet.contact { Some(transport.to_owned()) } else { None };
        let url = fleet.publisher.relay().to_owned();
        Some(RelayStatus {
            url,
            connected: transport.is_some(),
            transport,
            audience: fleet.audience,
            warning: self.warning(),
        })
    }
}

/// The first of a stretch of update counters that this host has not used. The file outlasts a clock that
/// is set back, and the clock outlasts a file that is lost.
fn reserve_counters(home: &Home, now: Millis) -> u64 {
    let folder = Kept(home.path().to_owned());
    let first = folder.read("counter").filter(|&kept| kept < MAX_COUNTER).unwrap_or(0).max(now * 1000);
    _ = kept::encode(&(first + COUNTERS_RESERVED)).and_then(|next| folder.write("counter", &next));
    first
}
