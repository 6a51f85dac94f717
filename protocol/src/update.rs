//! What a host signs about its runs, and what a device notes on them. The relay reads the fields here
//! and nothing that is sealed inside them.

use crate::Millis;
use crate::card::{Card, Live};
use crate::ids::{Digest, LimitTag, MemberId, ProjectTag, RequestId, RunId};
use crate::order::Order;
use crate::request::{Outcome, Sequel};
use crate::roster::{Head, Label};
use crate::seal::Sealed;
use crate::signed::{Signed, purposes};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum State {
    Working,
    Blocked,
    /// Its turn is over.
    Idle,
    Stalled,
    /// Its process exited.
    Done,
}

impl State {
    pub const ALL: [Self; 5] = [
        Self::Working,
        Self::Blocked,
        Self::Idle,
        Self::Stalled,
        Self::Done,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Blocked => "blocked",
            Self::Idle => "idle",
            Self::Stalled => "stalled",
            Self::Done => "done",
        }
    }
}

/// All that the relay knows of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Envelope {
    pub run: RunId,
    pub parent: Option<RunId>,
    pub project: ProjectTag,
    pub state: State,
    /// When it entered that state.
    pub since: Millis,
    /// Work is in progress: it is working, blocked or stalled, or idle with verified background work.
    pub busy: bool,
    /// A key was pressed at its terminal just before its newest alert, which delays the page.
    pub attended: bool,
    pub alerts: Vec<Alert>,
    /// When a person was last seen to work at its terminal. Each change of it ends Away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub at_desk: Option<Millis>,
}

/// Something that may be worth one page. It keeps its id for as long as it lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Alert {
    /// For a block, its request's id.
    pub id: RequestId,
    pub reason: Reason,
    pub since: Millis,
    /// It pages only those who asked to be paged for this reason or this run.
    pub quiet: bool,
    /// It tells of a limit, which is one page however many runs it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub limit: Option<Limit>,
    /// The device that began the turn whose end this is. For that device it is not quiet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub begun_by: Option<MemberId>,
    /// The turn has ended while background work goes on, which only that device and those that are away hear of.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>", optional))]
    pub in_background: bool,
    /// It is a program's note to a person, whose run is done and has not failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>", optional))]
    pub is_note: bool,
}

impl Alert {
    pub fn new(id: RequestId, reason: Reason, since: Millis, quiet: bool) -> Self {
        Self {
            id,
            reason,
            since,
            quiet,
            limit: None,
            begun_by: None,
            in_background: false,
            is_note: false,
        }
    }
}

/// A usage limit, a spent quota or an empty account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Limit {
    /// The same for all of one agent's runs on one host.
    pub tag: LimitTag,
    /// A hash of the agent's name, the same on every host. Hosts share no secret to key it with.
    pub agent: Digest,
    /// When it is lifted, where the agent says.
    pub until: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Blocked,
    /// A stall, a loop, or idling on background work that is all unverified.
    Stalled,
    Idle,
    Done,
}

/// A run's whole stored state: the latest one wins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Update {
    pub head: Head,
    /// Grows with everything that the host signs. A device drops an update older than the one it has.
    pub counter: u64,
    pub envelope: Envelope,
    pub card: Sealed<Card>,
}

/// Forwarded, never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct LiveUpdate {
    pub run: RunId,
    pub counter: u64,
    pub live: Sealed<Live>,
}

/// A host's word on how far its roster goes, which confirms a removal, and on its own health.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Seen {
    pub head: Head,
    /// Absent while nothing is wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub health: Option<Sealed<Health>>,
    /// `PLATFORM=SHA256` of the bridge that it runs, once the roster names any build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub bridge: Option<String>,
}

/// A [`Health`] has at most this many warnings, of this many characters each.
pub const MAX_WARNINGS: usize = 8;
pub const MAX_WARNING_CHARS: usize = 400;

/// What keeps a host from seeing its agents, or from telling of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Health {
    /// Each is one redacted line, with the cause and the fix.
    pub warnings: Vec<String>,
}

/// The audit record of one settled request, or of what the agent did after one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Record {
    pub request: RequestId,
    pub run: RunId,
    pub at: Millis,
    pub audit: Sealed<Audit>,
    /// For a sequel, the request whose record it follows. Its own `request` is then only an id of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub follows: Option<RequestId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Audit {
    /// The run's name.
    pub name: String,
    pub project: String,
    /// As on the run's card.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub site: Option<Digest>,
    pub title: String,
    /// The request's `ask`, as redacted. Empty in a sequel's record.
    pub ask: String,
    pub masked: bool,
    pub since: Millis,
    pub outcome: Outcome,
    /// The device's own signed answer, where one settled it.
    pub answer: Option<Signed<Order>>,
    /// Where that was known when the record was made. With none here or in a later record, it is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub sequel: Option<Sequel>,
}

/// What devices have noted on a run. The relay keeps the latest, so it works with the host away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Mark {
    pub host: MemberId,
    pub run: RunId,
    /// One more than in the mark that it replaces.
    pub counter: u64,
    /// A new name. The seal's subject is the device that signed the mark.
    pub name: Option<Sealed<Label>>,
    pub locked: bool,
    /// The envelope's `since` when the run was cleared: it is hidden until its state changes.
    pub cleared: Option<Millis>,
}

purposes!(
    Update => "update",
    LiveUpdate => "live-update",
    Seen => "seen",
    Health => "health",
    Record => "record",
    Audit => "audit",
    Mark => "mark",
);
