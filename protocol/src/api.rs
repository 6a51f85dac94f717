//! The relay's HTTP routes. Bodies are JSON; a token goes in `Authorization: Bearer`; every refusal is
//! a [`Problem`]. All of them sit under the relay's URL, which may have a path.
//!
//! | route | who | takes | gives |
//! | --- | --- | --- | --- |
//! | `GET /v1/info` | anyone | | [`Info`] |
//! | `POST /v1/fleets` | anyone | [`Founding`] | [`Head`] |
//! | `POST /v1/challenge` | anyone | | [`Challenge`] |
//! | `POST /v1/sign-in` | anyone | [`SignIn`] | [`Session`] |
//! | `GET /v1/roster?from=N` | signed in | | [`Entries`] |
//! | `GET /v1/link-key` | a device invite | | its one of the [`LinkKeys`], or null |
//! | `POST /v1/fleets/{fleet}/roster` | see [`Entries`] | [`Entries`] | [`Head`] |
//! | `PUT /v1/builds/{sha256}/{part}` | owner, recovery key | that part's bytes | 204 |
//! | `GET /v1/fleets/{fleet}/builds/{sha256}` | anyone | | a build that the roster names; with `/{part}`, that part |
//! | `GET /v1/socket` | see [`crate::wire`] | | a WebSocket |
//! | `POST /v1/poll` | see [`Poll`] | a `hello` | [`Poll`] |
//! | `GET /v1/hosts` | device, recovery key | | a list of [`crate::wire::HostView`] |
//! | `GET /v1/hosts/absent` | host, device, recovery key | | since when each other host is out of contact |
//! | `GET /v1/records?before=CURSOR&limit=N` | device, recovery key | | [`Records`] |
//! | `POST /v1/marks` | owner, approver | a list of [`Mark`]s, signed | a [`Marked`] for each, once they are stored |
//! | `GET /v1/push` | device | | its subscription's endpoint, or null |
//! | `PUT`, `DELETE /v1/push` | device | [`crate::page::Subscription`] | 204 |
//! | `GET /v1/paging` | device | | [`Paging`] |
//! | `PUT /v1/paging` | device | [`NewPaging`] | [`Paging`], once it is stored |
//! | `GET /v1/pages` | device; a host sees its test pages | | the latest [`crate::page::PageView`]s |
//! | `POST /v1/pages/test` | device (to itself), host (to all) | | the [`crate::page::PageView`]s made |
//! | `POST /v1/pages/{id}/received` | device | | 204 |
//! | `POST /v1/receipts` | anyone | a push's `receipt`, as a JSON string | 204 |

use crate::Millis;
use crate::ids::MemberId;
use crate::page::Paging;
use crate::roster::{Entry, Head, LinkKeys, Pass, Roster};
use crate::signed::{Signed, purposes};
use crate::update::{Mark, Record};
use serde::{Deserialize, Serialize};

/// In one request.
pub const MAX_MARKS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Info {
    /// The newest and oldest protocol versions that the relay speaks.
    pub version: u32,
    pub oldest_version: u32,
    /// For `applicationServerKey`, in base64url.
    pub vapid_key: String,
    /// The relay's own version, for bug reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub release: Option<String>,
    /// The time by the relay's clock, which decides when links expire. Version 1 does not tell it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub now: Option<Millis>,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Founding {
    /// The relay's one-time token.
    pub token: String,
    pub entries: Vec<Signed<Entry>>,
    #[serde(default, skip_serializing_if = "LinkKeys::is_empty")]
    pub link_keys: LinkKeys,
}

impl Founding {
    pub fn of(roster: &Roster, token: String) -> Self {
        Self {
            token,
            entries: roster.entries().to_vec(),
            link_keys: roster.link_keys().clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Challenge {
    pub challenge: String,
}

purposes!(Challenge => "sign-in");

/// The proof's header names the fleet and the signer: a host, a device, the recovery key, or an open
/// invite, whose token only reads the roster and its link key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SignIn {
    pub proof: Signed<Challenge>,
    pub pass: Option<Signed<Pass>>,
    /// The signer's protocol version. Version 1 does not tell it.
    pub version: Option<u32>,
}

impl SignIn {
    pub fn new(proof: Signed<Challenge>, pass: Option<Signed<Pass>>) -> Self {
        Self {
            proof,
            pass,
            version: Some(crate::VERSION),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Session {
    /// A JWT.
    pub token: String,
    /// In seconds.
    pub expires_in: u32,
    pub head: Head,
}

/// A stretch of the roster, within [`crate::MAX_FRAME_BYTES`]. A reader asks on until it has
/// `head`.
///
/// Entries prove themselves, so anyone may offer them, and the relay passes over those that it has.
/// It checks a join's expiry by its own clock unless a member's token comes along: that is how a
/// member refills a relay that was restored from an older backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Entries {
    /// The index of the first.
    pub from: u32,
    pub entries: Vec<Signed<Entry>>,
    /// The sender's.
    pub head: Head,
    /// Only on the way to the relay, with the entries that reach `head`.
    #[serde(default, skip_serializing_if = "LinkKeys::is_empty")]
    pub link_keys: LinkKeys,
}

impl Entries {
    /// As many of a roster's entries from an index on as fit in one message.
    pub fn of(roster: &Roster, from: u32) -> Self {
        let mut room = crate::MAX_FRAME_BYTES / 2;
        let fits = |entry: &&Signed<Entry>| {
            room.checked_sub(entry.as_str().len())
                .map(|left| room = left)
                .is_some()
        };
        let entries: Vec<_> = roster
            .entries()
            .iter()
            .skip(from as usize)
            .take_while(fits)
            .cloned()
            .collect();
        let is_last = from as usize + entries.len() == roster.entries().len();
        let link_keys = if is_last {
            roster.link_keys().clone()
        } else {
            LinkKeys::new()
        };
        Self {
            from,
            entries,
            head: roster.head(),
            link_keys,
        }
    }
}

/// Long polling, for where no WebSocket gets through. The session's id is a secret and goes in a
/// `Beckon-Poll` header. `POST /v1/poll/send` takes a JSON list of messages. `POST /v1/poll/receive`
/// gives one, possibly empty, within 25 s. After any failure the client starts a new session, which
/// like a new socket repairs whatever was lost.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Poll {
    pub session: String,
}

/// Audit records, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Records {
    pub records: Vec<StoredRecord>,
    /// The records of the same stretch of time that follow another, which may be on a later page.
    #[serde(default)]
    pub sequels: Vec<StoredRecord>,
    /// How many more are stored for that stretch, that the relay cannot decode.
    #[serde(default)]
    pub unreadable: u32,
    /// The cursor for older ones, if there are any.
    pub before: Option<String>,
    /// With a cursor: no older one reached the relay after this time. A record's own time is its host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub back_to: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StoredRecord {
    pub host: MemberId,
    pub pass: Option<Signed<Pass>>,
    pub record: Signed<Record>,
}

/// What became of one mark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Marked {
    Saved,
    /// Another mark came first. The device makes its change again, on top of that one.
    Behind {
        latest: Signed<Mark>,
    },
    /// Its run has left the list.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct NewPaging {
    #[serde(flatten)]
    pub paging: Paging,
    /// What the device last read. If the relay holds anything else, it refuses with `conflict`.
    pub replaces: Option<Paging>,
}

/// A refusal by the relay itself. A response that is not one came from something in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    /// One line, with the cause and the fix.
    pub message: String,
    /// With `unknown_member` and `conflict`: how far the relay's roster goes.
    pub head: Option<Head>,
}

impl Problem {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            head: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadRequest,
    /// No token, a stale one, or a bad proof: sign in again.
    Unauthorized,
    Forbidden,
    UnknownFleet,
    UnknownMember,
    Removed,
    /// These also answer a spent or wrong one-time token.
    InviteSpent,
    InviteExpired,
    InviteRevoked,
    /// What was to be changed has moved on: read it, and make the change again.
    Conflict,
    /// The message says which side to upgrade.
    Version,
    /// Past a size, a count or a rate.
    Limit,
    NotFound,
    Unavailable,
    #[serde(other)]
    Other,
}
