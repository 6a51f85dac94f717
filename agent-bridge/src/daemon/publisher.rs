//! Seals and signs what the tracker knows, and sends what has changed.

use super::counter::Counter;
use crate::sys::clock;
use crate::sys::program;
use crate::uplink::Uplink;
use crate::uplink::membership::Membership;
use beckon_protocol::Millis;
use beckon_protocol::card::Card;
use beckon_protocol::ids::{MemberId, RequestId, RunId};
use beckon_protocol::keys::Keyring;
use beckon_protocol::order::{OrderError, Parcel, Received, Verdict, Verified};
use beckon_protocol::page::Summary;
use beckon_protocol::reading::LastLines;
use beckon_protocol::request::Request;
use beckon_protocol::roster::Roster;
use beckon_protocol::seal::{Sealer, Wrapped};
use beckon_protocol::signed::{Purpose, Signed};
use beckon_protocol::update::{Alert, Audit, Health, LiveUpdate, Record, Seen, Update};
use beckon_protocol::wire::ToRelay;
use beckon_tracker::Run;
use serde::Serialize;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

/// Of a failed command's last lines. Any further device asks the host for them.
const MAX_COPIES: usize = 16;

pub struct Publisher {
    uplink: Uplink,
    keyring: Keyring,
    membership: Membership,
    sealer: Sealer,
    counter: Counter,
    /// The warnings that this connection has carried, with the roster as it is now.
    seen: Option<Vec<String>>,
    /// Hashes of what this connection has carried for each run.
    cards: HashMap<RunId, u64>,
    lives: HashMap<RunId, u64>,
}

impl Publisher {
    pub fn new(membership: Membership, uplink: Uplink, counter: Counter) -> Self {
        let keyring = membership.keyring();
        let sealer = Sealer::new(&membership.roster, keyring.id());
        Self {
            uplink,
            keyring,
            membership,
            sealer,
            counter,
            seen: None,
            cards: HashMap::new(),
            lives: HashMap::new(),
        }
    }

    pub fn is_for(&self, membership: &Membership) -> bool {
        self.membership.relay == membership.relay
            && self.membership.seed == membership.seed
            && self.membership.roster.head().len >= membership.roster.head().len
    }

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    pub fn uplink(&self) -> &Uplink {
        &self.uplink
    }

    pub fn host_id(&self) -> &MemberId {
        self.keyring.id()
    }

    pub fn send(&self, message: ToRelay) {
        self.uplink.send(message);
    }

    pub fn open(&self, parcel: &Wrapped<Parcel>) -> Result<Received, OrderError> {
        Received::open(parcel, &self.keyring, self.roster())
    }

    pub fn verify(&self, order: &Received) -> Result<Verified, OrderError> {
        order.verify(self.roster(), self.invite().as_ref(), clock::latest())
    }

    pub fn standing_answer(&self, run: &Run, request: &Request) -> Option<Verified> {
        let invite = self.invite();
        Verified::standing(
            self.roster(),
            (&self.keyring, invite.as_ref()),
            run.id(),
            (&run.project_name(), run.project().site.as_ref()?),
            request,
            clock::latest(),
        )
    }

    /// The reusable invite that this host came by.
    fn invite(&self) -> Option<MemberId> {
        Some(self.membership.pass.as_ref()?.header().ok()?.kid)
    }

    pub fn relay(&self) -> &str {
        &self.membership.relay
    }

    pub fn roster(&self) -> &Roster {
        &self.membership.roster
    }

    /// A new reading key brings a new content key, so a removed device reads nothing from here on.
    pub fn set_roster(&mut self, roster: Roster) {
        if !self.sealer.is_current(&roster) {
            self.sealer = Sealer::new(&roster, self.keyring.id());
        }
        self.membership.roster = roster;
        self.seen = None;
    }

    /// The relay has none of it: the connection is new.
    pub fn start_over(&mut self) {
        self.seen = None;
        self.cards.clear();
        self.lives.clear();
    }

    pub fn resend_lives(&mut self) {
        self.lives.clear();
    }

    pub fn forget(&mut self, run: &RunId) {
        self.cards.remove(run);
        self.lives.remove(run);
    }

    /// Tells how far this host's roster goes and what is wrong here, if either is news.
    pub fn publish_seen(&mut self, warnings: Vec<String>) {
        if self.seen.as_ref() == Some(&warnings) {
            return;
        }
        self.seen = Some(warnings.clone());
        let health = (!warnings.is_empty()).then(|| self.sealer.seal(&Health { warnings }));
        // Hashing the program takes a moment, which a fleet with no build to compare it with is spared.
        static HASH: LazyLock<Option<String>> = LazyLock::new(|| program::own_hash().ok());
        let hash = self
            .roster()
            .latest_builds()
            .next()
            .and_then(|_| HASH.as_ref());
        self.uplink.send(ToRelay::Seen {
            seen: self.sign(&Seen {
                bridge: hash.map(|hash| format!("{}={hash}", program::platform())),
                head: self.roster().head(),
                health,
            }),
        });
    }

    pub fn publish(&mut self, run: &Run, mut card: Card, last_lines: Option<&str>) {
        let tags = &self.membership.tag_seed;
        let envelope = run.envelope(
            tags.project_tag(&run.project().name),
            &tags.limit_tag(&run.origin().agent),
        );
        if is_news(&mut self.cards, run.id(), &(&envelope, &card, last_lines)) {
            if let Some(text) = last_lines {
                card.last_lines = self.for_each_approver(&LastLines {
                    text: text.to_owned(),
                });
            }
            let summaries = envelope
                .alerts
                .iter()
                .map(|alert| self.summary(run, alert))
                .collect();
            let head = self.roster().head();
            let counter = self.counter.next();
            let update = self.sign(&Update {
                head,
                counter,
                envelope,
                card: self.sealer.seal(&card),
            });
            self.uplink.send(ToRelay::Report { update, summaries });
        }
    }

    pub fn publish_live(&mut self, run: &Run) {
        let live = run.live();
        if is_news(&mut self.lives, run.id(), &live) {
            let update = LiveUpdate {
                run: run.id().clone(),
                counter: self.counter.next(),
                live: self.sealer.seal(&live),
            };
            self.uplink.send(ToRelay::Live {
                live: self.sign(&update),
            });
        }
    }

    pub fn record(
        &self,
        run: RunId,
        request: RequestId,
        audit: &Audit,
        at: Millis,
    ) -> Signed<Record> {
        self.sign(&Record {
            request,
            run,
            at,
            audit: self.sealer.seal(audit),
            follows: None,
        })
    }

    /// `id` is the record's own, and `request` the one that it follows.
    pub fn sequel(
        &self,
        run: RunId,
        id: RequestId,
        request: RequestId,
        audit: &Audit,
        at: Millis,
    ) -> Signed<Record> {
        self.sign(&Record {
            request: id,
            run,
            at,
            audit: self.sealer.seal(audit),
            follows: Some(request),
        })
    }

    pub fn reply(&self, order: &Received, verdict: &Verdict) {
        if let Some(reply) = order.reply(verdict, &self.keyring, self.roster()) {
            self.uplink.send(ToRelay::Reply {
                device: order.device.clone(),
                reply,
            });
        }
    }

    fn for_each_approver(&self, lines: &LastLines) -> Vec<Wrapped<LastLines>> {
        let roster = self.roster();
        let holder = roster.holder(self.host_id(), self.invite().as_ref());
        let approvers = roster.members().filter(|(id, member)| {
            member.grant.may_answer() && roster.reaches(id, holder, clock::latest())
        });
        approvers
            .take(MAX_COPIES)
            .map(|(_, member)| Wrapped::new(lines, &member.keys.seal, roster.fleet()))
            .collect()
    }

    fn summary(&self, run: &Run, alert: &Alert) -> Signed<Summary> {
        self.sign(&Summary::new(
            run.id(),
            alert,
            &run.gist(alert),
            &self.sealer,
        ))
    }

    fn sign<T: Purpose>(&self, payload: &T) -> Signed<T> {
        Signed::new(payload, &self.keyring, self.roster().fleet())
    }
}

/// Notes a value as sent, and gives whether it differs from the last one.
fn is_news(sent: &mut HashMap<RunId, u64>, run: &RunId, value: &impl Serialize) -> bool {
    let hash = hash_of(&serde_json::to_vec(value).unwrap_or_default());
    sent.insert(run.clone(), hash) != Some(hash)
}

pub fn hash_of(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    hasher.finish()
}
