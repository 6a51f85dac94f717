//! What goes into a fleet, and what comes out.

use super::{AuditRecord, Item, Key, Stored};
use crate::pager::{Outcome, Page};
use beckon_protocol::Millis;
use beckon_protocol::api::{NewPaging, Problem};
use beckon_protocol::ids::{MemberId, PageId, RunId};
use beckon_protocol::order::{Parcel, Reply};
use beckon_protocol::page::{Push, Subscription};
use beckon_protocol::roster::{Head, Pass, Roster};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{LiveUpdate, Mark};
use beckon_protocol::wire::{FromRelay, ToRelay};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tokio_tungstenite::tungstenite::Utf8Bytes;

/// What a fleet is told of the world with each input.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub now: Millis,
    /// The time by the steady clock. Nothing is deleted by any other.
    pub steady: Millis,
    /// How many of this fleet's changes wait for the database.
    pub unstored_rows: usize,
}

/// One connection of a member to this relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(pub u64);

/// One life of one relay process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RelayId(pub u64);

impl std::fmt::Display for RelayId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// A message as JSON. Clones share it, so it is encoded once for all who get it.
pub type Frame = Utf8Bytes;

pub fn frame(message: &FromRelay) -> Frame {
    // A copy of the exact size: a run's frame is kept, and the encoder's buffer is up to twice as large.
    crate::to_json(message).as_str().into()
}

#[allow(clippy::large_enum_variant, reason = "each lives for one call")]
pub enum Input {
    /// Someone who has proved to be `host` shows a reusable invite's pass.
    Pass {
        host: MemberId,
        pass: Signed<Pass>,
    },
    Connect {
        member: MemberId,
        head: Head,
        connection: ConnectionId,
    },
    Message {
        member: MemberId,
        connection: ConnectionId,
        message: ToRelay,
    },
    Disconnect {
        member: MemberId,
        connection: ConnectionId,
    },
    /// It is refused as a conflict if its signer had yet to see the latest one.
    Mark {
        device: MemberId,
        mark: Signed<Mark>,
    },
    Subscribe {
        device: MemberId,
        subscription: Option<Subscription>,
    },
    Paging {
        device: MemberId,
        new: NewPaging,
    },
    TestPage {
        device: MemberId,
        id: PageId,
    },
    /// Answers [`Effect::Claim`] with what the store has of the claimed pages, or with none if the claim was lost.
    Claimed {
        device: MemberId,
        stored: Option<Vec<Page>>,
    },
    /// Answers [`Effect::Push`].
    Sent {
        device: MemberId,
        to: Subscription,
        outcome: Outcome,
    },
    /// The device has confirmed a push.
    Received {
        device: MemberId,
        push: PageId,
    },
    /// A roster that is stored. One that does not extend the fleet's changes nothing.
    Roster(Box<Roster>),
    /// All that this relay knew before `flushed`, by the steady clock, was in the store when it was read.
    Restore {
        stored: Stored,
        flushed: Millis,
    },
    /// The database has lost some of what it had confirmed.
    StoreAgain,
    /// The time is the steady clock's.
    ForgetRunsDoneBefore(Millis),
    /// A change that another relay made, and has stored.
    Heard {
        change: Change,
        from: RelayId,
    },
    /// Another relay may not know who is connected to this one.
    AnnounceConnections,
    RelayLost(RelayId),
    /// Every connection ends, for this reason.
    Dismiss(Problem),
    Tick,
}

pub enum Effect {
    /// Whoever brought the input is to be told this.
    Refuse(Problem),
    /// The state that a connection starts with, which may be of any size.
    Open {
        connection: ConnectionId,
        frames: Vec<Frame>,
    },
    Send {
        to: Vec<ConnectionId>,
        frame: Frame,
    },
    /// Says `bye` after all that waits to be sent.
    Close {
        connection: ConnectionId,
        problem: Problem,
    },
    /// Says `bye` in place of all that waits.
    CutOff {
        connection: ConnectionId,
        problem: Problem,
    },
    Save(Item),
    /// Its host would send it again after a crash, so it may wait for the next.
    SaveSoon(Item),
    Delete(Key),
    /// Stores an audit record, and then says so to its host.
    Record {
        record: AuditRecord,
        connection: ConnectionId,
    },
    /// Tells the other relays.
    Tell(Change),
    /// Only a tick brings this.
    Claim(Claim),
    Push {
        to: Subscription,
        push: Push,
    },
}

/// These pages are due for this device.
pub struct Claim {
    pub device: MemberId,
    pub pages: Vec<PageId>,
}

/// What one relay tells the others of a fleet.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(
    clippy::large_enum_variant,
    reason = "each lives for one call, and nearly all are items"
)]
pub enum Change {
    Set(Item),
    /// A sandbox is forgotten, unless it has connected again since this time.
    HostGone {
        host: MemberId,
        connected_at: Millis,
    },
    RunGone {
        host: MemberId,
        run: RunId,
    },
    /// The devices that are connected to the sender, and whether each is being looked at.
    Devices(BTreeMap<MemberId, bool>),
    /// Hosts are to send their live parts again.
    Refresh,
    Live(Signed<LiveUpdate>),
    Order {
        host: MemberId,
        parcel: Wrapped<Parcel>,
    },
    Reply {
        device: MemberId,
        reply: Signed<Reply>,
    },
    Received {
        device: MemberId,
        push: PageId,
    },
}
