//! What is stored of a fleet. Each item is one row, and of two accounts of it the later wins.

use crate::pager::Page;
use crate::pager::delivery::Attempts;
use beckon_protocol::Millis;
use beckon_protocol::api::StoredRecord;
use beckon_protocol::ids::{MemberId, RequestId, RunId};
use beckon_protocol::page::{Paging, Subscription, Summary};
use beckon_protocol::roster::Pass;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Envelope, Mark, Seen, Update};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Host {
        id: MemberId,
        presence: Presence,
    },
    Device {
        id: MemberId,
        settings: Settings,
    },
    Delivery {
        device: MemberId,
        record: PushRecord,
    },
    Run {
        host: MemberId,
        report: Report,
    },
    Mark(SignedMark),
    Page(Page),
    Record(AuditRecord),
}

/// In the order in which a fleet takes its items back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Host,
    Device,
    Delivery,
    Run,
    Mark,
    Page,
    Record,
}

/// Names an item within its fleet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    /// The host or device that it belongs to.
    pub member: MemberId,
    /// The run, page or request. It is empty where a member has only one item of the kind.
    pub id: String,
}

impl Key {
    pub fn new(kind: Kind, member: &MemberId, id: &str) -> Self {
        Self {
            kind,
            member: member.clone(),
            id: id.to_owned(),
        }
    }
}

impl Item {
    pub fn key(&self) -> Key {
        match self {
            Self::Host { id, .. } => Key::new(Kind::Host, id, ""),
            Self::Device { id, .. } => Key::new(Kind::Device, id, ""),
            Self::Delivery { device, .. } => Key::new(Kind::Delivery, device, ""),
            Self::Run { host, report } => Key::new(Kind::Run, host, report.envelope.run.as_str()),
            Self::Mark(SignedMark { mark, .. }) => {
                Key::new(Kind::Mark, &mark.host, mark.run.as_str())
            }
            Self::Page(page) => Key::new(Kind::Page, &page.view.device, page.view.id.as_str()),
            Self::Record(record) => {
                Key::new(Kind::Record, &record.stored.host, record.request.as_str())
            }
        }
    }

    /// The size of the signed texts that it holds, which are all that can be large.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Host { presence, .. } => {
                presence.seen.as_ref().map_or(0, |seen| seen.as_str().len())
            }
            Self::Run { report, .. } => {
                report.update.as_str().len() + summary_bytes(&report.summaries)
            }
            Self::Mark(mark) => mark.signed.as_str().len(),
            Self::Record(record) => record.stored.record.as_str().len(),
            Self::Device { .. } | Self::Delivery { .. } | Self::Page(_) => 0,
        }
    }
}

/// A fleet as the store has it, but for its roster and its audit records.
#[derive(Default)]
pub struct Stored {
    pub items: Vec<Item>,
    pub unreadable: Vec<Key>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub pass: Option<Signed<Pass>>,
    pub seen: Option<Signed<Seen>>,
    /// When its latest connection began, or 0. Of two connections, the later wins.
    pub connected_at: Millis,
    pub contact: Contact,
    /// When it came online, or stopped being so.
    pub since: Millis,
    pub listing: Listing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contact {
    Offline,
    /// It is connected, and has yet to send all of its runs.
    Syncing,
    Online,
}

/// How far a host of a reusable invite has gone. Any other host is always listed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    Listed,
    /// Its place under its invite's cap has gone to another host, and it is listed only for its cards.
    Displaced,
    /// It has left the list, and is known only for the finished and locked runs that are kept.
    Unlisted,
}

impl Presence {
    pub(super) fn absent(pass: Option<Signed<Pass>>, since: Millis) -> Self {
        Self {
            pass,
            seen: None,
            connected_at: 0,
            contact: Contact::Offline,
            since,
            listing: Listing::Listed,
        }
    }

    pub(super) fn ended(&self, now: Millis) -> Self {
        let since = if self.is_online() { now } else { self.since };
        Self {
            contact: Contact::Offline,
            since,
            ..self.clone()
        }
    }

    /// The reusable invite that signed its pass.
    pub fn invite(&self) -> Option<MemberId> {
        Some(self.pass.as_ref()?.header().ok()?.kid)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.contact != Contact::Offline
    }

    pub(super) fn is_online(&self) -> bool {
        self.contact == Contact::Online
    }
}

/// What a device has asked the relay to keep.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub changed_at: Millis,
    pub subscription: Option<Subscription>,
    pub paging: Paging,
}

/// A subscription is a secret.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings")
            .field("changed_at", &self.changed_at)
            .field("paging", &self.paging)
            .finish_non_exhaustive()
    }
}

/// What became of the pushes to a device. Of two accounts, the greater wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PushRecord {
    pub changed_at: Millis,
    pub attempts: Attempts,
}

/// A run's latest update.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// By the steady clock.
    pub received_at: Millis,
    pub counter: u64,
    pub envelope: Envelope,
    pub update: Signed<Update>,
    pub summaries: Vec<(RequestId, Signed<Summary>)>,
}

pub(super) fn summary_bytes(summaries: &[(RequestId, Signed<Summary>)]) -> usize {
    summaries
        .iter()
        .map(|(_, summary)| summary.as_str().len())
        .sum()
}

/// A mark, and the signed text that it was read from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignedMark {
    pub mark: Mark,
    pub signed: Signed<Mark>,
}

impl SignedMark {
    pub fn read(signed: Signed<Mark>) -> Option<Self> {
        Some(Self {
            mark: signed.unverified().ok()?,
            signed,
        })
    }
}

/// An audit record, and what it says in clear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditRecord {
    /// By the steady clock.
    pub stored_at: Millis,
    pub request: RequestId,
    pub run: RunId,
    /// By its host's clock.
    pub made_at: Millis,
    pub follows: Option<RequestId>,
    pub stored: StoredRecord,
}

impl AuditRecord {
    pub fn read(stored: StoredRecord, stored_at: Millis) -> Option<Self> {
        let record = stored.record.unverified().ok()?;
        Some(Self {
            stored_at,
            request: record.request,
            run: record.run,
            made_at: record.at,
            follows: record.follows,
            stored,
        })
    }
}
