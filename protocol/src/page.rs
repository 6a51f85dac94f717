//! Pages: what a push carries, what a device asks to be paged for, and what became of each page.

use crate::Millis;
use crate::ids::{MemberId, PageId, ProjectTag, RequestId, RunId};
use crate::roster::Pass;
use crate::seal::{Sealed, Sealer};
use crate::signed::{Signed, purposes};
use crate::update::{Alert, Reason};
use serde::{Deserialize, Serialize};

/// The most plaintext that a push holds (RFC 8291, section 4).
pub const MAX_PUSH_BYTES: usize = 3993;
/// A [`Gist`] of this much JSON, sealed and signed, still fits in a push beside its host's pass.
pub const MAX_GIST_BYTES: usize = 900;

/// One alert, as a host words it for a notification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Summary {
    pub run: RunId,
    pub alert: RequestId,
    pub reason: Reason,
    /// The run is done, and has failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>", optional))]
    pub failed: bool,
    /// As in its alert.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>", optional))]
    pub is_note: bool,
    /// When the limit that holds the run is lifted, for the device to give in its own time zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub until: Option<Millis>,
    pub gist: Sealed<Gist>,
}

impl Summary {
    /// Seals the gist so that the summary key opens it too, which is all that a locked phone may have.
    pub fn new(run: &RunId, alert: &Alert, gist: &Gist, sealer: &Sealer) -> Self {
        Self {
            run: run.clone(),
            alert: alert.id.clone(),
            reason: alert.reason,
            failed: alert.reason == Reason::Done && !alert.quiet && !alert.is_note,
            is_note: alert.is_note,
            until: alert.limit.as_ref().and_then(|limit| limit.until),
            gist: sealer.seal_gist(gist),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Gist {
    /// The run's name.
    pub name: String,
    pub project: String,
    /// The request's title, or the evidence.
    pub text: String,
    /// The whole `ask` of a shell command that is unmasked, answerable and short enough. Only then may
    /// a notification offer Allow and Deny.
    pub ask: Option<String>,
}

purposes!(Summary => "summary", Gist => "gist");

/// A push's body is a Declarative Web Push message with generic text:
/// `{"web_push": 8030, "notification": {"title", "body", "tag", "navigate", "data": PUSH}}`, with `mutable` and
/// `app_badge` at both levels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Push {
    pub version: u32,
    pub id: PageId,
    /// How many of the fleet's requests and stuck runs wait now, for the app's badge.
    pub waiting: u32,
    pub news: News,
    /// Lets the device confirm this push in one request, with no keys: see `POST /v1/receipts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub receipt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum News {
    /// `count` alerts, and as many of their summaries as fit: blocks before the rest, and oldest first.
    Alerts {
        count: u32,
        items: Vec<Item>,
        reminder: bool,
    },
    /// `count` hosts went silent with work in progress; as many of their ids as fit.
    Silent {
        count: u32,
        hosts: Vec<MemberId>,
    },
    NewDevice {
        device: MemberId,
    },
    /// A reusable host link that is in use expires within a week. Only owners are told.
    LinkExpiring {
        invite: MemberId,
        expires: Millis,
    },
    Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Item {
    pub summary: Signed<Summary>,
    /// For a host that is not in the chain.
    pub pass: Option<Signed<Pass>>,
}

/// A browser's `PushSubscription`, with its keys in base64url.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Subscription {
    pub endpoint: String,
    pub p256dh: String,
    pub auth: String,
    /// Where the device's app is, which a notification opens. Absent, it is the relay's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub app_url: Option<String>,
}

/// One device's wishes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default)]
pub struct Paging {
    /// Quiet alerts of these kinds page too.
    pub also: Vec<Reason>,
    /// Every alert of these runs pages.
    pub watched_runs: Vec<RunId>,
    pub muted_runs: Vec<RunId>,
    pub muted_projects: Vec<ProjectTag>,
    /// Page again this often while a block lasts.
    pub remind_minutes: Option<u32>,
    pub quiet_hours: Option<QuietHours>,
    /// Every turn's end pages, from then until a person is back at a terminal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub away_since: Option<Millis>,
}

/// Pages are held from one minute of the day until another, which may be past midnight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct QuietHours {
    pub from: u16,
    pub until: u16,
    /// An IANA name, such as `Europe/Oslo`.
    pub time_zone: String,
}

/// One page to one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct PageView {
    pub id: PageId,
    pub device: MemberId,
    pub cause: Cause,
    pub created: Millis,
    pub updated: Millis,
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Cause {
    Alert {
        host: MemberId,
        run: RunId,
        alert: RequestId,
        reason: Reason,
    },
    Silent {
        host: MemberId,
    },
    NewDevice {
        device: MemberId,
    },
    LinkExpiring {
        invite: MemberId,
        expires: Millis,
    },
    Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Fate {
    Held {
        why: Hold,
        until: Option<Millis>,
    },
    /// The push service took it.
    Accepted,
    /// The device's service worker confirmed it.
    Received,
    /// Its cause ended before it was sent.
    Dropped,
    /// A page for the same limit had already gone to this device.
    Covered,
    Failed {
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Grace,
    AtDesk,
    Looking,
    QuietHours,
    Muted,
    /// The host is another person's. With a time, that is when this device's turn comes.
    OthersTurn,
    /// The device has no push subscription.
    Unsubscribed,
    /// The relay read its cause back from the database, and the host has yet to say that it still holds.
    Unconfirmed,
    /// The push service asked for another try, or could not be reached.
    Retry,
}
