//! The host's place in a fleet, if it has one: its connection to the relay, and who is on the other side.

use super::counter::Counter;
use super::input::Inputs;
use super::joiner::{self, Unjoined};
use super::publisher::Publisher;
use crate::ipc::status::RelayStatus;
use crate::sys::clock::relay_lead;
use crate::sys::home::Home;
use crate::sys::runfiles::Stamp;
use crate::uplink::membership::{self, Membership};
use crate::uplink::{Event, Uplink};
use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::api::Code;
use beckon_protocol::ids::MemberId;
use beckon_protocol::roster::Roster;
use beckon_protocol::wire::{Audience, PushTrouble};
use beckon_tracker::Reach;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const DAY: Millis = 24 * 60 * MINUTE;
/// Time to put a new link wherever the old one is kept.
const EXPIRY_NOTICE: Millis = 7 * DAY;
/// A file that could not be read may be readable later with no change to it, as when its owner is corrected.
const READ_AGAIN_AFTER: Millis = MINUTE;

#[derive(Default)]
pub struct Link {
    fleet: Option<Fleet>,
    /// Of the membership's file, when it was last read.
    stamp: Option<Stamp>,
    read_at: Millis,
    /// Why the membership could not be read.
    broken: Option<String>,
    unjoined: Option<Unjoined>,
    joining: Option<JoinHandle<()>>,
}

struct Fleet {
    publisher: Publisher,
    events: mpsc::Receiver<Event>,
    contact: Contact,
    /// As the relay last said, on this connection.
    audience: Option<Audience>,
    /// The device that last showed a roster which differs from this host's.
    dissenter: Option<MemberId>,
}

enum Contact {
    /// No attempt has ended since then.
    Connecting(Millis),
    Up {
        transport: &'static str,
    },
    Down {
        since: Millis,
        reason: String,
        code: Option<Code>,
    },
}

impl Fleet {
    fn start(home: &Home, membership: Membership, now: Millis) -> Self {
        tracing::info!("connecting to {}", membership.relay);
        let (uplink, events) = Uplink::start(home.clone(), membership.clone().into());
        let publisher = Publisher::new(membership, uplink, Counter::open(home, now));
        Self {
            publisher,
            events,
            contact: Contact::Connecting(now),
            audience: None,
            dissenter: None,
        }
    }
}

impl Link {
    /// Takes up the membership on disk, which costs nothing if it is as it was. A connection to the same relay as
    /// the same host is kept, even one that is only being made.
    pub fn load(&mut self, home: &Home, now: Millis) {
        let stamp = membership::stamp(home);
        if stamp == self.stamp && self.fleet.is_some() {
            return;
        }
        self.stamp = stamp;
        self.read_at = now;
        let loaded = match &self.fleet {
            Some(fleet) => fleet.publisher.membership().reload(home),
            None => Membership::load(home),
        };
        self.broken = loaded.as_ref().err().map(|error| format!("{error:#}"));
        match (loaded, &self.fleet) {
            (Ok(Some(membership)), Some(fleet)) if fleet.publisher.is_for(&membership) => {
                fleet.publisher.uplink().hurry()
            }
            (Ok(Some(membership)), _) => self.fleet = Some(Fleet::start(home, membership, now)),
            (Ok(None), _) => self.fleet = None,
            (Err(error), _) => {
                tracing::warn!("{error:#}");
                self.fleet = None;
            }
        }
    }

    /// A host with no working link takes up a membership that someone has put in place or repaired by hand.
    pub fn mend(&mut self, home: &Home, now: Millis) {
        let has_none = self.fleet.is_none() || self.dead().is_some();
        let is_retry_due = self.broken.is_some() && now.abs_diff(self.read_at) >= READ_AGAIN_AFTER;
        if is_retry_due || has_none && membership::stamp(home) != self.stamp {
            self.load(home, now);
        }
    }

    /// Begins to join by this link, unless an attempt is under way.
    pub fn join(&mut self, link: String, home: &Home, inputs: &Inputs) {
        if self.joining.as_ref().is_none_or(JoinHandle::is_finished) {
            // The link is no longer known to be dead.
            self.unjoined.take_if(|unjoined| unjoined.is_final);
            self.joining = Some(tokio::spawn(joiner::join(
                home.clone(),
                link,
                inputs.clone(),
            )));
        }
    }

    pub fn came_up(&mut self, transport: &'static str) {
        tracing::info!("connected to the relay by {transport}");
        if let Some(fleet) = &mut self.fleet {
            fleet.contact = Contact::Up { transport };
            fleet.publisher.start_over();
        }
    }

    pub fn went_down(&mut self, reason: String, code: Option<Code>, now: Millis) {
        tracing::warn!("out of contact: {reason}");
        let Some(fleet) = &mut self.fleet else { return };
        let since = match fleet.contact {
            Contact::Down { since, .. } | Contact::Connecting(since) => since,
            Contact::Up { .. } => now,
        };
        fleet.contact = Contact::Down {
            since,
            reason,
            code,
        };
        fleet.audience = None;
    }

    pub fn set_roster(&mut self, roster: Roster) {
        tracing::info!(entries = roster.head().len, "the roster has grown");
        if let Some(fleet) = &mut self.fleet {
            fleet.publisher.set_roster(roster);
        }
    }

    pub fn set_audience(&mut self, audience: Audience) {
        tracing::debug!(?audience, "the audience has changed");
        if let Some(fleet) = &mut self.fleet {
            fleet.audience = Some(audience);
        }
    }

    pub fn note_dissenter(&mut self, device: MemberId) {
        if let Some(fleet) = &mut self.fleet {
            fleet.dissenter = Some(device);
        }
    }

    /// The host's keys and roster, if it is in a fleet, whether or not the relay is in reach.
    pub fn signer(&self) -> Option<&Publisher> {
        self.fleet.as_ref().map(|fleet| &fleet.publisher)
    }

    /// What to say at a terminal whose request nobody would be told of.
    pub fn undeliverable(&self) -> Option<String> {
        self.warning()
            .filter(|_| !self.is_watched())
            .map(|why| format!("Beckon cannot page you: {why}"))
    }

    pub fn joined(&mut self, outcome: Result<(), Unjoined>, home: &Home, now: Millis) {
        match outcome {
            Ok(()) => {
                self.unjoined = None;
                self.load(home, now);
            }
            Err(unjoined) if self.unjoined.as_ref() == Some(&unjoined) => {}
            Err(unjoined) => {
                tracing::warn!("{}", unjoined.reason);
                self.unjoined = Some(unjoined);
            }
        }
    }

    pub async fn next_event(&mut self) -> Event {
        if let Some(fleet) = &mut self.fleet {
            if let Some(event) = fleet.events.recv().await {
                return event;
            }
            // Only a panic ends the uplink's task. `mend` starts another.
            self.fleet = None;
            self.stamp = None;
            self.broken = Some(
                "the connection to the relay failed inside the daemon; it is being made anew"
                    .into(),
            );
        }
        std::future::pending().await
    }

    /// Why no device will answer until a person mends the link. A relay that is only away is no such reason.
    pub fn dead(&self) -> Option<&str> {
        use Code::{InviteExpired, InviteRevoked, Removed, UnknownFleet, Version};
        match self.fleet.as_ref().map(|fleet| &fleet.contact) {
            Some(Contact::Down {
                reason,
                code: Some(Removed | InviteRevoked | InviteExpired | UnknownFleet | Version),
                ..
            }) => Some(reason),
            Some(_) => None,
            None if self.stamp.is_some() => self.broken.as_deref(),
            None => self
                .unjoined
                .as_ref()
                .filter(|unjoined| unjoined.is_final)
                .map(|unjoined| &*unjoined.reason),
        }
    }

    /// The publisher, while the relay can hear it.
    pub fn publisher(&mut self) -> Option<&mut Publisher> {
        self.fleet
            .as_mut()
            .filter(|fleet| matches!(fleet.contact, Contact::Up { .. }))
            .map(|fleet| &mut fleet.publisher)
    }

    pub fn is_connecting(&self) -> bool {
        self.fleet
            .as_ref()
            .is_some_and(|fleet| matches!(fleet.contact, Contact::Connecting(_)))
    }

    /// Resolves once the relay has read all that was sent, or is out of reach.
    pub fn flush(&self) -> impl Future<Output = ()> + use<> {
        let flush = self
            .fleet
            .as_ref()
            .map(|fleet| fleet.publisher.uplink().flush());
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
        fleet
            .dissenter
            .as_ref()
            .filter(|device| fleet.publisher.roster().member(device).is_ok())
    }

    pub fn reach(&self) -> Reach {
        if self.dissenter().is_some() {
            return Reach::Nobody;
        }
        match self
            .fleet
            .as_ref()
            .map(|fleet| (&fleet.contact, fleet.audience))
        {
            None | Some((Contact::Up { .. }, Some(Audience { answerers: 0, .. }))) => Reach::Nobody,
            Some((Contact::Up { .. }, _)) => Reach::Answerable,
            Some((Contact::Connecting(since) | Contact::Down { since, .. }, _)) => {
                Reach::Lost(*since)
            }
        }
    }

    /// Why a block raised now would reach nobody, on a host that is meant to be in a fleet.
    pub fn warning(&self) -> Option<String> {
        let Some(fleet) = &self.fleet else {
            return self
                .broken
                .clone()
                .or_else(|| Some(self.unjoined.as_ref()?.reason.clone()));
        };
        match (&fleet.contact, fleet.audience) {
            (Contact::Down { reason, .. }, _) => {
                Some(format!("blocks cannot be delivered: {reason}"))
            }
            (
                Contact::Up { .. },
                Some(Audience {
                    trouble: Some(trouble),
                    ..
                }),
            ) => Some(push_warning(trouble).into()),
            (Contact::Up { .. }, Some(Audience { pageable: 0, .. })) => {
                Some("no device can be paged; open the app and turn on notifications".to_owned())
            }
            _ => None,
        }
    }

    /// For a host that came by a reusable link: it stays in the fleet, but the next sandbox would not get in.
    pub fn expiry_warning(&self, now: Millis) -> Option<String> {
        let Membership { pass, roster, .. } = self.fleet.as_ref()?.publisher.membership();
        let invite = roster.invites().get(&pass.as_ref()?.header().ok()?.kid)?;
        let when = match invite
            .expires
            .checked_sub(now.saturating_add_signed(relay_lead()))
        {
            None => "has expired".to_owned(),
            Some(left) if left <= DAY => "expires within a day".to_owned(),
            Some(left) if left <= EXPIRY_NOTICE => {
                format!("expires within {} days", left.div_ceil(DAY))
            }
            Some(_) => return None,
        };
        let fix =
            "make a new one with `agent-bridge invite host --reusable`, and put it in BECKON_JOIN";
        Some(format!(
            "the link that this host joined by {when}, and from then on admits no new host; {fix}"
        ))
    }

    /// Whether a device has the app open.
    pub fn is_watched(&self) -> bool {
        self.fleet
            .as_ref()
            .and_then(|fleet| fleet.audience)
            .is_some_and(|audience| audience.connected > 0)
    }

    pub fn status(&self) -> Option<RelayStatus> {
        let fleet = self.fleet.as_ref()?;
        let transport = if let Contact::Up { transport } = fleet.contact {
            Some(transport.to_owned())
        } else {
            None
        };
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

fn push_warning(trouble: PushTrouble) -> &'static str {
    match trouble {
        PushTrouble::Refused => {
            "no device can be paged, since the push service refuses its pages; in the app's Settings, turn \
             notifications off and on again"
        }
        PushTrouble::Unreachable => {
            "no device can be paged, since the relay cannot reach the push service; check the relay's network and log"
        }
        PushTrouble::Unconfirmed => {
            "no device has confirmed its last pages, so they may not be arriving; open the app, and in its Settings \
             turn notifications off and on again"
        }
        PushTrouble::OnlyViewers => {
            "only viewers can be paged, and they cannot answer; turn on notifications on an owner's or approver's device"
        }
        PushTrouble::Other => "no device that can answer is being paged; see Settings in the app",
    }
}
