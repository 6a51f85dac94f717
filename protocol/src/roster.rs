//! The roster: a hash chain of signed entries that says who is in a fleet. This module judges entries;
//! [`crate::manage`] writes them. `web/src` holds the same rules, and shared cases keep the two equal.

use crate::Millis;
use crate::ids::{Digest, FleetId, MemberId};
use crate::keys::{Keys, PublicKey};
use crate::seal::{ReadingSecret, Sealed, Wrapped};
use crate::signed::{SignatureError, Signed, purposes};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Years of joins and removals. Sandboxes use passes, which add no entry.
pub const MAX_ENTRIES: usize = 20_000;
/// Devices and open device invites together: a removal wraps the new reading key for each.
pub const MAX_READERS: usize = 200;
/// A removal in a fleet with [`MAX_READERS`] devices fits.
pub const MAX_ENTRY_BYTES: usize = 96 * 1024;

/// How far a member's roster goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Head {
    pub len: u32,
    /// The last entry's digest.
    pub hash: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Owner,
    Approver,
    Viewer,
}

/// What a member may do, or an invite confers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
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
        matches!(self, Self::Device { role: Role::Owner | Role::Approver, .. })
    }

    pub fn may_steer(self) -> bool {
        matches!(self, Self::Device { steer: true, .. })
    }

    fn is_owner(self) -> bool {
        matches!(self, Self::Device { role: Role::Owner, .. })
    }
}

/// A name for people. Its seal's subject is the member or invite that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Label {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Entry {
    /// The digest of the entry before; null in the first.
    pub previous: Option<Digest>,
    pub at: Millis,
    pub action: Action,
    /// The public half of the summary key that goes with the reading key in force after this entry. It counts
    /// only from an owner, and never makes an entry invalid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub summary_key: Option<PublicKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    /// The first entry, signed by the recovery key.
    Found { recovery: Keys, reading: PublicKey },
    /// By an owner. A device invite, and no other, carries the reading key wrapped to it.
    Invite { keys: Keys, grant: Grant, expires: Millis, label: Sealed<Label>, wrap: Option<Wrapped<ReadingSecret>> },
    /// Signed by an invite, which it spends. A device brings the reading key, wrapped to itself.
    Join { keys: Keys, label: Sealed<Label>, wrap: Option<Wrapped<ReadingSecret>> },
    /// By an owner, of a device.
    SetRole { device: MemberId, role: Role, steer: bool },
    /// By an owner, of a member, an invite, or a host with a pass. Whoever could read takes a rotation.
    Remove { id: MemberId, rotation: Option<Rotation> },
}

/// A new reading key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Rotation {
    pub reading: PublicKey,
    /// The old key, wrapped to the new one, so that history stays readable.
    pub previous: Wrapped<ReadingSecret>,
    /// The new key, for exactly those whom [`Roster::readers_without`] lists.
    pub wraps: BTreeMap<MemberId, Wrapped<ReadingSecret>>,
}

/// A host's keys, signed by a reusable invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Pass {
    pub keys: Keys,
}

purposes!(Entry => "entry", Label => "label", Pass => "pass");

#[derive(Clone, Debug)]
pub struct Member {
    pub keys: Keys,
    pub grant: Grant,
    pub label: Sealed<Label>,
    pub invite: MemberId,
    pub joined: Millis,
}

#[derive(Clone, Debug)]
pub struct Invite {
    pub keys: Keys,
    pub grant: Grant,
    pub label: Sealed<Label>,
    pub made: Millis,
    pub expires: Millis,
    pub by: MemberId,
    pub state: InviteState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InviteState {
    Open,
    Spent,
    Revoked,
    /// It had expired when the reading key changed.
    Lapsed,
}

impl Invite {
    /// Whether it admits a newcomer at this time.
    pub fn admits(&self, at: Millis) -> Result<(), RosterError> {
        match self.state {
            InviteState::Open if at <= self.expires => Ok(()),
            InviteState::Open | InviteState::Lapsed => Err(RosterError::InviteExpired),
            InviteState::Spent => Err(RosterError::InviteSpent),
            InviteState::Revoked => Err(RosterError::InviteRevoked),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum RosterError {
    #[error("a roster entry is not valid: {0}")]
    Signature(#[from] SignatureError),
    #[error("a roster entry does not follow the one before")]
    OutOfOrder,
    #[error("only an owner or the recovery key can change the fleet")]
    NotAnOwner,
    #[error("that id is not in this fleet")]
    Unknown,
    #[error("that member was removed from the fleet")]
    Removed,
    #[error("this link was already used; ask an owner for a new one")]
    InviteSpent,
    #[error("this link has expired; ask an owner for a new one")]
    InviteExpired,
    #[error("this link was revoked; ask an owner for a new one")]
    InviteRevoked,
    #[error("a roster entry brings keys that are not valid, or not new")]
    BadKeys,
    #[error("a roster entry does not hand the reading key to exactly those who may read")]
    BadWraps,
    #[error("the roster is past its limits ({MAX_ENTRIES} entries, {MAX_READERS} devices and open device invites)")]
    Full,
}

/// Where this roster stands, against someone else's head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Level,
    Behind,
    Ahead,
    Forked,
}

#[derive(Clone, Debug)]
pub(crate) struct Epoch {
    pub reading: PublicKey,
    pub previous: Option<Wrapped<ReadingSecret>>,
    pub summary_key: Option<PublicKey>,
}

/// A verified chain, and the state that it leads to.
#[derive(Clone, Debug)]
pub struct Roster {
    fleet: FleetId,
    entries: Vec<Signed<Entry>>,
    digests: Vec<Digest>,
    recovery: Keys,
    members: BTreeMap<MemberId, Member>,
    invites: BTreeMap<MemberId, Invite>,
    removed: BTreeSet<MemberId>,
    pub(crate) epochs: Vec<Epoch>,
    pub(crate) wraps: BTreeMap<MemberId, Wrapped<ReadingSecret>>,
}

impl Roster {
    /// Verifies a whole chain. The caller checks that [`Self::fleet`] is the fleet that it meant.
    pub fn from_entries(entries: impl IntoIterator<Item = Signed<Entry>>) -> Result<Self, RosterError> {
        let mut entries = entries.into_iter();
        let first = entries.next().ok_or(RosterError::OutOfOrder)?;
        require(first.as_str().len() <= MAX_ENTRY_BYTES, RosterError::Full)?;
        let Entry { previous: None, action: Action::Found { recovery, reading }, .. } = first.unverified()? else {
            return Err(RosterError::OutOfOrder);
        };
        first.check(&recovery, None)?;
        require(recovery.are_on_the_curve() && reading.point().is_some(), RosterError::BadKeys)?;
        let mut roster = Self {
            fleet: FleetId(first.digest().0),
            digests: vec![first.digest()],
            entries: vec![first],
            recovery,
            members: BTreeMap::new(),
            invites: BTreeMap::new(),
            removed: BTreeSet::new(),
            epochs: vec![Epoch { reading, previous: None, summary_key: None }],
            wraps: BTreeMap::new(),
        };
        entries.try_for_each(|entry| roster.append(entry))?;
        Ok(roster)
    }

    /// Takes entries from index `from` on, passing over those that it has.
    pub fn extend(&mut self, from: u32, entries: impl IntoIterator<Item = Signed<Entry>>) -> Result<(), RosterError> {
        (from as usize..).zip(entries).try_for_each(|(index, entry)| match self.digests.get(index) {
            Some(known) => require(*known == entry.digest(), RosterError::OutOfOrder),
            None => self.append(entry),
        })
    }

    /// Adds one entry, or changes nothing.
    pub fn append(&mut self, signed: Signed<Entry>) -> Result<(), RosterError> {
        require(self.entries.len() < MAX_ENTRIES && signed.as_str().len() <= MAX_ENTRY_BYTES, RosterError::Full)?;
        let signer = signed.header()?.kid;
        let Entry { previous, at, action, summary_key } =
            signed.verify(self.keys(&signer).ok_or(RosterError::Unknown)?, &self.fleet)?;
        require(previous.as_ref() == self.digests.last(), RosterError::OutOfOrder)?;
        let summary_key = summary_key.filter(|key| self.is_owner(&signer) && key.point().is_some());
        match action {
            Action::Found { .. } => return Err(RosterError::OutOfOrder),
            Action::Join { keys, label, wrap } => self.join(signer, at, keys, label, wrap)?,
            _ if !self.is_owner(&signer) => return Err(RosterError::NotAnOwner),
            Action::Invite { keys, grant, expires, label, wrap } => {
                self.check_newcomer(&keys, grant, &wrap)?;
                let room = wrap.is_none() || self.readers_without(None, at).len() <= MAX_READERS;
                require(room, RosterError::Full)?;
                self.wraps.extend(wrap.map(|wrap| (keys.id(), wrap)));
                let state = InviteState::Open;
                self.invites.insert(keys.id(), Invite { keys, grant, label, made: at, expires, by: signer, state });
            }
            Action::SetRole { device, role, steer } => {
                require(self.member(&device)?.grant.is_device(), RosterError::Unknown)?;
                self.members.entry(device.clone()).and_modify(|member| member.grant = Grant::Device { role, steer });
                if role != Role::Owner {
                    self.revoke_device_invites_by(&device);
                }
            }
            Action::Remove { id, rotation } => self.remove(id, at, rotation)?,
        }
        if let Some(epoch) = self.epochs.last_mut()
            && summary_key.is_some()
        {
            epoch.summary_key = summary_key;
        }
        self.digests.push(signed.digest());
        self.entries.push(signed);
        Ok(())
    }

    fn check_newcomer(
        &self,
        keys: &Keys,
        grant: Grant,
        wrap: &Option<Wrapped<ReadingSecret>>,
    ) -> Result<(), RosterError> {
        let is_new = self.keys(&keys.id()).is_none() && !self.removed.contains(&keys.id());
        require(is_new && keys.are_on_the_curve(), RosterError::BadKeys)?;
        require(wrap.is_some() == grant.is_device(), RosterError::BadWraps)
    }

    fn join(
        &mut self,
        invite: MemberId,
        joined: Millis,
        keys: Keys,
        label: Sealed<Label>,
        wrap: Option<Wrapped<ReadingSecret>>,
    ) -> Result<(), RosterError> {
        let single_use = |invite: &&Invite| !matches!(invite.grant, Grant::Hosts { .. });
        let offer = self.invites.get(&invite).filter(single_use).ok_or(RosterError::NotAnOwner)?;
        offer.admits(joined)?;
        let grant = offer.grant;
        self.check_newcomer(&keys, grant, &wrap)?;
        self.close(&invite, InviteState::Spent);
        self.wraps.extend(wrap.map(|wrap| (keys.id(), wrap)));
        self.members.insert(keys.id(), Member { keys, grant, label, invite, joined });
        Ok(())
    }

    fn remove(&mut self, id: MemberId, at: Millis, rotation: Option<Rotation>) -> Result<(), RosterError> {
        require(!self.removed.contains(&id), RosterError::Removed)?;
        require(id != self.recovery.id(), RosterError::Unknown)?;
        require(rotation.is_some() == self.removal_rotates(&id), RosterError::BadWraps)?;
        if let Some(rotation) = &rotation {
            require(rotation.reading.point().is_some(), RosterError::BadKeys)?;
            require(rotation.wraps.keys().eq(self.readers_without(Some(&id), at).keys()), RosterError::BadWraps)?;
        }
        self.close(&id, InviteState::Revoked);
        self.revoke_device_invites_by(&id);
        if let Some(Rotation { reading, previous, wraps }) = rotation {
            let left_out: Vec<_> = self.wraps.keys().filter(|id| !wraps.contains_key(id)).cloned().collect();
            left_out.iter().for_each(|id| self.close(id, InviteState::Lapsed));
            self.epochs.push(Epoch { reading, previous: Some(previous), summary_key: None });
            self.wraps = wraps;
        }
        self.removed.insert(id);
        Ok(())
    }

    /// A former owner knows the secrets of the invites that it made, and could come back through one.
    fn revoke_device_invites_by(&mut self, owner: &MemberId) {
        let made = |id: &&MemberId| self.invites.get(id).is_some_and(|invite| invite.by == *owner);
        let open: Vec<_> = self.wraps.keys().filter(made).cloned().collect();
        open.iter().for_each(|id| self.close(id, InviteState::Revoked));
    }

    fn close(&mut self, id: &MemberId, state: InviteState) {
        if let Some(invite) = self.invites.get_mut(id).filter(|invite| invite.state == InviteState::Open) {
            invite.state = state;
            self.wraps.remove(id);
        }
    }

    /// Whether `id` is a device or a device invite, and so may hold the reading key.
    pub fn removal_rotates(&self, id: &MemberId) -> bool {
        let member = self.members.get(id).map(|member| member.grant);
        member.or(self.invites.get(id).map(|invite| invite.grant)).is_some_and(Grant::is_device)
    }

    /// Who still reads once `gone` is removed: the recovery key, the other devices, and the device
    /// invites that are open at that time and were not made by `gone`.
    pub fn readers_without(&self, gone: Option<&MemberId>, at: Millis) -> BTreeMap<MemberId, &Keys> {
        let stays = |id: &&MemberId| {
            let invite = self.invites.get(id);
            Some(*id) != gone && invite.is_none_or(|invite| Some(&invite.by) != gone && invite.admits(at).is_ok())
        };
        let readers = self.wraps.keys().filter(stays).filter_map(|id| Some((id.clone(), self.keys(id)?)));
        readers.chain([(self.recovery.id(), &self.recovery)]).collect()
    }

    /// The keys that a pass vouches for, while neither it nor its invite is removed. The invite's
    /// expiry and cap bind new hosts only, and are the relay's to enforce.
    pub fn check_pass(&self, pass: &Signed<Pass>) -> Result<Keys, RosterError> {
        let reusable = |invite: &&Invite| matches!(invite.grant, Grant::Hosts { .. });
        let invite = self.invites.get(&pass.header()?.kid).filter(reusable).ok_or(RosterError::Unknown)?;
        let Pass { keys } = pass.verify(&invite.keys, &self.fleet)?;
        require(invite.state == InviteState::Open && !self.removed.contains(&keys.id()), RosterError::Removed)?;
        require(keys.are_on_the_curve() && self.keys(&keys.id()).is_none(), RosterError::BadKeys)?;
        Ok(keys)
    }

    pub fn standing(&self, other: &Head) -> Standing {
        match (other.len as usize).checked_sub(1).map(|last| self.digests.get(last)) {
            Some(None) => Standing::Behind,
            Some(Some(hash)) if *hash == other.hash && other.len == self.head().len => Standing::Level,
            Some(Some(hash)) if *hash == other.hash => Standing::Ahead,
            _ => Standing::Forked,
        }
    }

    pub fn head(&self) -> Head {
        Head { len: self.digests.len() as u32, hash: self.digests[self.digests.len() - 1].clone() }
    }

    pub fn fleet(&self) -> &FleetId {
        &self.fleet
    }

    pub fn entries(&self) -> &[Signed<Entry>] {
        &self.entries
    }

    pub fn recovery(&self) -> &Keys {
        &self.recovery
    }

    /// A host or device that has joined and is not removed.
    pub fn member(&self, id: &MemberId) -> Result<&Member, RosterError> {
        require(!self.removed.contains(id), RosterError::Removed)?;
        self.members.get(id).ok_or(RosterError::Unknown)
    }

    pub fn members(&self) -> impl Iterator<Item = (&MemberId, &Member)> {
        self.members.iter().filter(|(id, _)| !self.removed.contains(id))
    }

    pub fn invites(&self) -> &BTreeMap<MemberId, Invite> {
        &self.invites
    }

    /// The keys of anything that was ever in the chain, removed or not.
    pub fn keys(&self, id: &MemberId) -> Option<&Keys> {
        let member = self.members.get(id).map(|member| &member.keys);
        let invite = || self.invites.get(id).map(|invite| &invite.keys);
        member.or_else(invite).or_else(|| (*id == self.recovery.id()).then_some(&self.recovery))
    }

    fn is_owner(&self, id: &MemberId) -> bool {
        *id == self.recovery.id() || self.member(id).is_ok_and(|member| member.grant.is_owner())
    }

    pub fn epoch(&self) -> u32 {
        self.epochs.len() as u32 - 1
    }

    pub fn reading_key(&self) -> &PublicKey {
        &self.epochs[self.epochs.len() - 1].reading
    }

    /// The key that opens summaries and nothing else, once an owner has named it for the current reading key.
    pub fn summary_key(&self) -> Option<&PublicKey> {
        self.epochs.last()?.summary_key.as_ref()
    }
}

fn require(holds: bool, otherwise: RosterError) -> Result<(), RosterError> {
    if holds { Ok(()) } else { Err(otherwise) }
}
