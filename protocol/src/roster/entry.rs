//! What a roster's entries say. Whether one may say it is for [`super::Roster`] to judge.

use super::{Build, Cover, Permit, Profile, Terms};
use crate::Millis;
use crate::ids::{Digest, MemberId, PersonId};
use crate::keys::{Keys, PublicKey};
use crate::seal::{ReadingSecret, Sealed, Wrapped};
use crate::signed::purposes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Owner,
    Approver,
    Viewer,
}

/// What a member may do, or an invite confers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Grant {
    Device {
        role: Role,
        steer: bool,
    },
    Host,
    /// A reusable invite: up to `cap` hosts at a time, each showing a [`Pass`].
    Hosts {
        cap: u32,
    },
}

impl Grant {
    pub fn is_device(self) -> bool {
        matches!(self, Self::Device { .. })
    }

    pub fn may_answer(self) -> bool {
        matches!(
            self,
            Self::Device {
                role: Role::Owner | Role::Approver,
                ..
            }
        )
    }

    pub fn may_steer(self) -> bool {
        matches!(self, Self::Device { steer: true, .. })
    }

    pub fn is_owner(self) -> bool {
        matches!(
            self,
            Self::Device {
                role: Role::Owner,
                ..
            }
        )
    }
}

/// A name for people. Its seal's subject is the member or invite that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Label {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Entry {
    /// The digest of the entry before; null in the first.
    pub previous: Option<Digest>,
    pub at: Millis,
    pub action: Action,
    /// The public half of the summary key that goes with the reading key in force after this entry. It counts
    /// only from an owner or from whoever brings that reading key, and never makes an entry invalid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub summary_key: Option<PublicKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    /// The first entry, signed by the recovery key.
    Found { recovery: Keys, reading: PublicKey },
    /// By an owner, or by a person's device for that person. A device invite's reading key is among the [`LinkKeys`], or in `wrap` if version 1 wrote it.
    Invite {
        keys: Keys,
        grant: Grant,
        expires: Millis,
        label: Sealed<Label>,
        wrap: Option<Wrapped<ReadingSecret>>,
        /// Whose the newcomer will be.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        person: Option<PersonId>,
    },
    /// Signed by an invite, which it spends. A device brings a new reading key, which its link does not get. If
    /// version 1 wrote it, it has the old key in `wrap` instead.
    Join {
        keys: Keys,
        label: Sealed<Label>,
        wrap: Option<Wrapped<ReadingSecret>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        rotation: Option<Rotation>,
    },
    /// By an owner, of a device.
    SetRole {
        device: MemberId,
        role: Role,
        steer: bool,
    },
    /// By an owner, of a member, an invite, or a host with a pass; or by an invite's maker. Whoever could read takes a rotation.
    Remove {
        id: MemberId,
        rotation: Option<Rotation>,
    },
    /// By an owner, to shut out the links that were given the reading key and admit nobody any more.
    Rekey { rotation: Rotation },
    /// By the recovery key alone, so that it can always remove a stolen owner's device.
    ReplaceRecovery { recovery: Keys, rotation: Rotation },
    /// By an owner: names a person, or changes what was said of them.
    Name { person: PersonId, profile: Profile },
    /// By an owner: gives a member or an invite to a person, or to the team.
    Assign {
        id: MemberId,
        person: Option<PersonId>,
    },
    /// By a person's own device that may answer. It replaces their cover, or ends it.
    Cover { cover: Option<Cover> },
    /// By a device that may answer: a standing approval, for the hosts that it has a permit for.
    Approve {
        until: Millis,
        terms: Sealed<Terms>,
        permits: BTreeMap<MemberId, Wrapped<Permit>>,
    },
    /// By any device that may answer.
    Revoke { approval: Digest },
    /// By an owner: the bridge that hosts of one platform are to run.
    Publish { build: Build },
}

/// A new reading key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Rotation {
    pub reading: PublicKey,
    /// The old key, wrapped to the new one, so that history stays readable.
    pub previous: Wrapped<ReadingSecret>,
    /// The new key, for the recovery key and each device. Version 1 also listed its open device invites.
    pub wraps: BTreeMap<MemberId, Wrapped<ReadingSecret>>,
}

/// The current reading key, wrapped to open device invites. Nothing can be erased from a hash chain, so these
/// travel beside it, and only the relay keeps them, for as long as their links work.
pub type LinkKeys = BTreeMap<MemberId, Wrapped<ReadingSecret>>;

/// A host's keys, signed by a reusable invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Pass {
    pub keys: Keys,
}

purposes!(Entry => "entry", Label => "label", Pass => "pass");
