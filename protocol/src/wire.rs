//! The messages on a member's one connection: JSON text frames on a WebSocket, or the same over long
//! polling. A receiver ignores kinds and fields that it does not know.
//!
//! The member opens with `hello`. The relay answers `welcome` and the roster entries that the member
//! lacks; to a device it then sends every host, run and mark, and `synced`. A host sends `seen`, a
//! `report` for each run, and `synced`. Roster entries always come before whatever depends on them.

use crate::Millis;
use crate::api::{Entries, Problem, SignIn};
use crate::ids::{MemberId, RequestId, RunId};
use crate::order::{Parcel, Reply};
use crate::page::{PageView, Summary};
use crate::roster::{Head, Pass};
use crate::seal::Wrapped;
use crate::signed::Signed;
use crate::update::{LiveUpdate, Mark, Record, Seen, Update};
use serde::{Deserialize, Serialize};

/// The relay pings this often: within the idle limit of every common proxy.
pub const PING_SECONDS: u64 = 20;
/// Either side gives up on a connection that was silent for this long: two missed pings.
pub const SILENCE_SECONDS: u64 = 50;
/// Finished ones included; a host forgets the oldest of those first.
pub const MAX_RUNS_PER_HOST: usize = 10_000;
/// Open at once on one run.
pub const MAX_ALERTS_PER_RUN: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToRelay {
    /// The first message, with a token from signing in.
    Hello {
        version: u32,
        token: String,
        head: Head,
    },
    /// In place of `hello`, with the proof that would buy a token. That spares the app a round trip.
    SignIn { sign_in: SignIn, head: Head },
    /// Host: a run's state, and a summary for each of its alerts.
    Report {
        update: Signed<Update>,
        summaries: Vec<Signed<Summary>>,
    },
    /// Host: a run's live part, sent while any device is connected.
    Live { live: Signed<LiveUpdate> },
    /// Host: these are all of my runs. The relay drops any other that is not done.
    Synced { runs: Vec<RunId> },
    /// Host: how far my roster goes, and what is wrong here. Sent again when either changes.
    Seen { seen: Signed<Seen> },
    /// Host: sent again on each connection until it is `recorded`.
    Record { record: Signed<Record> },
    /// Host: what came of an order.
    Reply {
        device: MemberId,
        reply: Signed<Reply>,
    },
    /// Device: an answer or another order.
    Order {
        host: MemberId,
        parcel: Wrapped<Parcel>,
    },
    /// Device: whether a person has the app in front of them, which delays pages.
    Looking { looking: bool },
    /// Asks for a `pong`, to test the connection.
    Ping { n: u32 },
    /// Answers a `ping`.
    Pong { n: u32 },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromRelay {
    /// A member whose roster goes further than `head` refills the relay.
    Welcome {
        version: u32,
        head: Head,
        now: Millis,
    },
    /// Entries that the member lacks.
    Roster { roster: Entries },
    /// Who could answer or be paged; sent after `welcome`, and whenever it changes.
    Audience { audience: Audience },
    /// To a device: whether pages reach each of the fleet's devices; sent before `synced`, and when it changes.
    Deliveries { devices: Vec<DeviceDelivery> },
    /// To a host: a device has connected, so send every live part afresh.
    Refresh,
    /// To a host: from a device.
    Order { parcel: Wrapped<Parcel> },
    /// To a host: this audit record is stored.
    Recorded { request: RequestId },
    /// To a device: a host came, went, or confirmed a roster. It precedes that host's runs.
    Host { host: HostView },
    /// To a device: a host and its runs have left the list.
    HostGone { host: MemberId },
    /// To a device: a run's latest state.
    Run { update: Signed<Update> },
    /// To a device: a run has left the list.
    RunGone { host: MemberId, run: RunId },
    /// To a device: a run's live part.
    Live { live: Signed<LiveUpdate> },
    /// To a device: what was noted on a run.
    Mark { mark: Signed<Mark> },
    /// To a device: that was everything.
    Synced,
    /// To a device: from a host.
    Reply { reply: Signed<Reply> },
    /// To a device: its order was not passed on, since that host is out of contact.
    Undelivered { host: MemberId },
    /// To a device: a page to it was made or changed its fate.
    Page { page: PageView },
    /// To a device: a person is back at a terminal, so its `away_since` is gone.
    Back,
    /// A message was refused; the connection stays.
    Refused {
        problem: Problem,
        /// For a report, its run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        run: Option<RunId>,
    },
    /// The relay closes the connection.
    Bye { problem: Problem },
    /// Asks for a `pong`.
    Ping { n: u32 },
    /// Answers a `ping`.
    Pong { n: u32 },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Audience {
    /// Devices that are connected now.
    pub connected: u32,
    /// Devices whose pages are [`Delivery::Working`].
    pub pageable: u32,
    /// Owners and approvers that are connected, or have a push subscription that is not refused.
    pub answerers: u32,
    /// Why no owner or approver can be paged, though some device has turned notifications on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub trouble: Option<PushTrouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum PushTrouble {
    /// See [`Delivery`] for these three.
    Refused,
    Unreachable,
    Unconfirmed,
    /// Only viewers are paged, and they cannot answer.
    OnlyViewers,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DeviceDelivery {
    pub device: MemberId,
    pub delivery: Delivery,
}

/// Whether pages reach a device, by what became of the latest ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Delivery {
    /// It has no push subscription.
    Off,
    /// Nothing shows otherwise.
    Working,
    /// The push service refused the last push.
    Refused { reason: String },
    /// The push service has failed, or been out of the relay's reach, for several tries in a row.
    Unreachable,
    /// The push service took several in a row, and the device confirmed none.
    Unconfirmed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HostView {
    pub id: MemberId,
    /// For a host that is not in the chain.
    pub pass: Option<Signed<Pass>>,
    /// It is connected and has sent its whole state.
    pub online: bool,
    /// When `online` last changed, by the relay's clock.
    pub since: Millis,
    pub seen: Option<Signed<Seen>>,
    /// True for a sandbox that has left the list, and is sent only for its finished and locked runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub left: Option<bool>,
}
