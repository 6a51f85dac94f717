//! The roster: a hash chain of signed entries that says who is in a fleet. This module judges entries;
//! [`crate::manage`] writes them. `web/src` holds the same rules, and shared cases keep the two equal.

mod approvals;
mod builds;
mod entry;
pub mod link;
mod people;

pub use approvals::{CLOCK_TOLERANCE, MAX_APPROVAL_MS, MAX_APPROVALS, Permit, Terms};
pub use builds::{BUILD_PART_BYTES, Build, INSTALL_SCRIPT, MAX_BUILD_BYTES, PLATFORMS};
pub use entry::{Action, Entry, Grant, Label, LinkKeys, Pass, Role, Rotation};
pub use people::{Cover, Escalation, MAX_COVER_MS, MAX_PEOPLE, Person, Profile};

use crate::ids::{Digest, FleetId, MemberId};
use crate::keys::{Keys, PublicKey};
use crate::seal::{Readers, ReadingSecret, Sealed, Wrapped};
use crate::signed::{SignatureError, Signed};
use crate::{MINUTE, Millis};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Years of joins and removals. Sandboxes use passes, which add no entry.
pub const MAX_ENTRIES: usize = 20_000;
/// Past this, the roster takes only what an owner needs to keep order, so that no other device can fill it.
pub const MAX_EVERYDAY_ENTRIES: usize = 12_000;
/// Devices and open device invites together: a new reading key is wrapped for each.
pub const MAX_READERS: usize = 200;
/// A removal in a fleet with [`MAX_READERS`] devices fits.
pub const MAX_ENTRY_BYTES: usize = 96 * 1024;

/// How far a member's roster goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Head {
    pub len: u32,
    /// The last entry's digest.
    pub hash: Digest,
}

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
    /// A device link that was made under a clock far ahead would otherwise outlast its time by as much.
    pub fn is_from_the_future(&self, now: Millis) -> bool {
        self.grant.is_device() && self.made > now.saturating_add(60 * MINUTE)
    }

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
    #[error(
        "this link has expired; ask an owner for a new one, or make one with `agent-bridge invite`"
    )]
    InviteExpired,
    #[error("this link was revoked; ask an owner for a new one")]
    InviteRevoked,
    #[error("a roster entry brings keys that are not valid, or not new")]
    BadKeys,
    #[error("a roster entry does not hand the reading key to exactly those who may read")]
    BadWraps,
    #[error("a cover lasts at most 31 days, and a standing approval one day")]
    TooLong,
    #[error(
        "the roster is past a limit ({MAX_ENTRIES} entries, or {MAX_EVERYDAY_ENTRIES} for what needs no owner; \
         {MAX_READERS} devices and open device invites; {MAX_PEOPLE} people; {MAX_APPROVALS} standing approvals at once)"
    )]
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
    /// Its secret half, for each reader.
    pub wraps: BTreeMap<MemberId, Wrapped<ReadingSecret>>,
}

/// A verified chain, and the state that it leads to.
#[derive(Clone, Debug)]
pub struct Roster {
    fleet: FleetId,
    entries: Vec<Signed<Entry>>,
    digests: Vec<Digest>,
    recovery: Keys,
    replaced_recoveries: BTreeMap<MemberId, Keys>,
    members: BTreeMap<MemberId, Member>,
    invites: BTreeMap<MemberId, Invite>,
    removed: BTreeSet<MemberId>,
    pub(crate) epochs: Vec<Epoch>,
    /// The device invites that were given the current reading key, open or not.
    keyed_links: BTreeSet<MemberId>,
    /// Those that this copy wrote. They are no part of the chain.
    pub(crate) link_keys: LinkKeys,
    people: people::People,
    /// Those that were not revoked, by their entries' digests.
    approvals: BTreeMap<Digest, approvals::Approval>,
    /// Each with its signer, oldest first.
    builds: Vec<(MemberId, Build)>,
}

impl<'a> From<&'a Roster> for Readers<'a> {
    fn from(roster: &'a Roster) -> Self {
        Self {
            fleet: roster.fleet(),
            epoch: roster.epoch(),
            reading_key: roster.reading_key(),
            summary_key: roster.summary_key(),
        }
    }
}

impl Roster {
    /// Verifies a whole chain. The caller checks that [`Self::fleet`] is the fleet that it meant.
    pub fn from_entries(
        entries: impl IntoIterator<Item = Signed<Entry>>,
    ) -> Result<Self, RosterError> {
        let mut entries = entries.into_iter();
        let first = entries.next().ok_or(RosterError::OutOfOrder)?;
        require(first.as_str().len() <= MAX_ENTRY_BYTES, RosterError::Full)?;
        let Entry {
            previous: None,
            action: Action::Found { recovery, reading },
            ..
        } = first.unverified()?
        else {
            return Err(RosterError::OutOfOrder);
        };
        first.check(&recovery, None)?;
        require(
            recovery.are_on_the_curve() && reading.point().is_some(),
            RosterError::BadKeys,
        )?;
        let mut roster = Self {
            fleet: FleetId(first.digest().0),
            digests: vec![first.digest()],
            entries: vec![first],
            recovery,
            replaced_recoveries: BTreeMap::new(),
            members: BTreeMap::new(),
            invites: BTreeMap::new(),
            removed: BTreeSet::new(),
            epochs: vec![Epoch {
                reading,
                previous: None,
                summary_key: None,
                wraps: BTreeMap::new(),
            }],
            keyed_links: BTreeSet::new(),
            link_keys: LinkKeys::new(),
            people: people::People::default(),
            approvals: BTreeMap::new(),
            builds: Vec::new(),
        };
        entries.try_for_each(|entry| roster.append(entry))?;
        Ok(roster)
    }

    /// Takes entries from index `from` on, passing over those that it has.
    pub fn extend(
        &mut self,
        from: u32,
        entries: impl IntoIterator<Item = Signed<Entry>>,
    ) -> Result<(), RosterError> {
        (from as usize..)
            .zip(entries)
            .try_for_each(|(index, entry)| match self.digests.get(index) {
                Some(known) => require(*known == entry.digest(), RosterError::OutOfOrder),
                None => self.append(entry),
            })
    }

    /// Adds one entry, or changes nothing.
    pub fn append(&mut self, signed: Signed<Entry>) -> Result<(), RosterError> {
        require(
            self.entries.len() < MAX_ENTRIES && signed.as_str().len() <= MAX_ENTRY_BYTES,
            RosterError::Full,
        )?;
        let signer = signed.header()?.kid;
        let Entry {
            previous,
            at,
            action,
            summary_key,
        } = signed.verify(self.keys(&signer).ok_or(RosterError::Unknown)?, &self.fleet)?;
        require(
            previous.as_ref() == self.digests.last(),
            RosterError::OutOfOrder,
        )?;
        let names_keys = self.is_owner(&signer)
            || matches!(
                action,
                Action::Join {
                    rotation: Some(_),
                    ..
                } | Action::Remove {
                    rotation: Some(_),
                    ..
                }
            );
        self.check_authority(&signer, &action)?;
        let summary_key = summary_key.filter(|key| names_keys && key.point().is_some());
        match action {
            Action::Found { .. } => return Err(RosterError::OutOfOrder),
            Action::Join {
                keys,
                label,
                wrap,
                rotation,
            } => self.join(signer, at, keys, label, wrap, rotation)?,
            Action::Invite {
                keys,
                grant,
                expires,
                label,
                wrap,
                person,
            } => {
                self.check_newcomer(&keys)?;
                self.require_named(person.as_ref())?;
                require(wrap.is_none() || grant.is_device(), RosterError::BadWraps)?;
                if grant.is_device() {
                    require(
                        self.readers().len() + self.open_links(at).count() <= MAX_READERS,
                        RosterError::Full,
                    )?;
                    self.keyed_links.insert(keys.id());
                    self.current_mut()
                        .wraps
                        .extend(wrap.map(|wrap| (keys.id(), wrap)));
                }
                self.give_to(keys.id(), person);
                let state = InviteState::Open;
                self.invites.insert(
                    keys.id(),
                    Invite {
                        keys,
                        grant,
                        label,
                        made: at,
                        expires,
                        by: signer,
                        state,
                    },
                );
            }
            Action::SetRole {
                device,
                role,
                steer,
            } => {
                require(
                    self.member(&device)?.grant.is_device(),
                    RosterError::Unknown,
                )?;
                self.members
                    .entry(device.clone())
                    .and_modify(|member| member.grant = Grant::Device { role, steer });
                if role == Role::Viewer {
                    self.end_grants_by(&device);
                }
                if role != Role::Owner {
                    self.revoke_device_invites_by(&device);
                }
            }
            Action::Remove { id, rotation } => self.remove(id, at, rotation)?,
            Action::Rekey { rotation } => {
                self.check_rotation(&rotation, None, None, at)?;
                self.rotate(rotation, at);
            }
            Action::ReplaceRecovery { recovery, rotation } => {
                self.change_recovery(signer, at, recovery, rotation)?
            }
            Action::Name { person, profile } => self.name_person(signer, person, profile)?,
            Action::Assign { id, person } => {
                self.require_named(person.as_ref())?;
                require(
                    self.member(&id).is_ok() || self.invites.contains_key(&id),
                    RosterError::Unknown,
                )?;
                if !self.is_owner(&id) {
                    self.revoke_device_invites_by(&id);
                }
                self.end_grants_by(&id);
                self.give_to(id, person);
            }
            Action::Cover { cover } => self.set_cover(signer, at, cover)?,
            Action::Approve { until, permits, .. } => {
                self.add_approval(signed.digest(), signer, at, until, permits)?
            }
            Action::Revoke { approval } => self.revoke_approval(&approval)?,
            Action::Publish { build } => self.builds.push((signer, build)),
        }
        if summary_key.is_some() {
            self.current_mut().summary_key = summary_key;
        }
        self.digests.push(signed.digest());
        self.entries.push(signed);
        Ok(())
    }

    /// A join is judged by its invite.
    fn check_authority(&self, signer: &MemberId, action: &Action) -> Result<(), RosterError> {
        let is_everyday = match action {
            Action::Found { .. } | Action::Join { .. } => return Ok(()),
            Action::Cover { cover: Some(_) } | Action::Approve { .. } => true,
            // There is at most one for each approval, and it must always be possible.
            Action::Revoke { .. } => false,
            _ => !self.is_owner(signer),
        };
        require(
            self.is_owner(signer) || self.is_own_business(signer, action),
            RosterError::NotAnOwner,
        )?;
        require(
            !is_everyday || self.entries.len() < MAX_EVERYDAY_ENTRIES,
            RosterError::Full,
        )
    }

    fn check_newcomer(&self, keys: &Keys) -> Result<(), RosterError> {
        let is_new = self.keys(&keys.id()).is_none() && !self.removed.contains(&keys.id());
        require(is_new && keys.are_on_the_curve(), RosterError::BadKeys)
    }

    fn join(
        &mut self,
        invite: MemberId,
        joined: Millis,
        keys: Keys,
        label: Sealed<Label>,
        wrap: Option<Wrapped<ReadingSecret>>,
        rotation: Option<Rotation>,
    ) -> Result<(), RosterError> {
        let single_use = |invite: &&Invite| !matches!(invite.grant, Grant::Hosts { .. });
        let offer = self
            .invites
            .get(&invite)
            .filter(single_use)
            .ok_or(RosterError::NotAnOwner)?;
        offer.admits(joined)?;
        let grant = offer.grant;
        self.check_newcomer(&keys)?;
        match (&wrap, &rotation) {
            (None, None) if !grant.is_device() => {}
            (None, Some(rotation)) if grant.is_device() => {
                self.check_rotation(rotation, Some(&invite), Some(&keys), joined)?;
            }
            // Only an invite of version 1 can be spent as that version did.
            (Some(_), None) if self.current().wraps.contains_key(&invite) => {}
            _ => return Err(RosterError::BadWraps),
        }
        self.close(&invite, InviteState::Spent);
        self.give_to(keys.id(), self.person_of(&invite).cloned());
        self.current_mut()
            .wraps
            .extend(wrap.map(|wrap| (keys.id(), wrap)));
        if let Some(rotation) = rotation {
            self.rotate(rotation, joined);
        }
        self.members.insert(
            keys.id(),
            Member {
                keys,
                grant,
                label,
                invite,
                joined,
            },
        );
        Ok(())
    }

    fn remove(
        &mut self,
        id: MemberId,
        at: Millis,
        rotation: Option<Rotation>,
    ) -> Result<(), RosterError> {
        require(!self.removed.contains(&id), RosterError::Removed)?;
        require(id != self.recovery.id(), RosterError::Unknown)?;
        require(
            rotation.is_some() == self.removal_rotates(&id),
            RosterError::BadWraps,
        )?;
        if let Some(rotation) = &rotation {
            self.check_rotation(rotation, Some(&id), None, at)?;
        }
        self.close(&id, InviteState::Revoked);
        self.revoke_device_invites_by(&id);
        self.end_grants_by(&id);
        if let Some(rotation) = rotation {
            self.rotate(rotation, at);
        }
        self.removed.insert(id);
        Ok(())
    }

    fn change_recovery(
        &mut self,
        old: MemberId,
        at: Millis,
        new: Keys,
        rotation: Rotation,
    ) -> Result<(), RosterError> {
        require(old == self.recovery.id(), RosterError::NotAnOwner)?;
        self.check_newcomer(&new)?;
        self.check_rotation(&rotation, Some(&old), Some(&new), at)?;
        self.revoke_device_invites_by(&old);
        self.rotate(rotation, at);
        self.replaced_recoveries
            .insert(old.clone(), std::mem::replace(&mut self.recovery, new));
        self.removed.insert(old);
        Ok(())
    }

    /// The new key must go to every reader, and to nobody else but invites of version 1 that stay open.
    fn check_rotation(
        &self,
        rotation: &Rotation,
        gone: Option<&MemberId>,
        newcomer: Option<&Keys>,
        at: Millis,
    ) -> Result<(), RosterError> {
        require(rotation.reading.point().is_some(), RosterError::BadKeys)?;
        let readers = self.readers_after(gone, newcomer);
        let is_lasting_link = |id: &MemberId| {
            let stays = |invite: &Invite| {
                Some(id) != gone && Some(&invite.by) != gone && invite.admits(at).is_ok()
            };
            self.current().wraps.contains_key(id) && self.invites.get(id).is_some_and(stays)
        };
        require(
            readers.keys().all(|id| rotation.wraps.contains_key(id)),
            RosterError::BadWraps,
        )?;
        require(
            rotation
                .wraps
                .keys()
                .all(|id| readers.contains_key(id) || is_lasting_link(id)),
            RosterError::BadWraps,
        )
    }

    fn rotate(
        &mut self,
        Rotation {
            reading,
            previous,
            wraps,
        }: Rotation,
        at: Millis,
    ) {
        let open: BTreeSet<MemberId> = self.open_links(at).map(|(id, _)| id.clone()).collect();
        for id in &self.keyed_links - &open {
            self.close(&id, InviteState::Lapsed);
        }
        self.keyed_links = open;
        self.link_keys.clear();
        self.epochs.push(Epoch {
            reading,
            previous: Some(previous),
            summary_key: None,
            wraps,
        });
    }

    /// A former owner knows the secrets of the invites that it made, and could come back through one.
    fn revoke_device_invites_by(&mut self, owner: &MemberId) {
        for id in self.keyed_links.clone() {
            if self.invites[&id].by == *owner {
                self.close(&id, InviteState::Revoked);
            }
        }
    }

    fn close(&mut self, id: &MemberId, state: InviteState) {
        if let Some(invite) = self
            .invites
            .get_mut(id)
            .filter(|invite| invite.state == InviteState::Open)
        {
            invite.state = state;
            self.current_mut().wraps.remove(id);
            self.link_keys.remove(id);
        }
    }

    /// Whether `id` is a device or a device invite, and so may hold the reading key.
    pub fn removal_rotates(&self, id: &MemberId) -> bool {
        let member = self.members.get(id).map(|member| member.grant);
        member
            .or(self.invites.get(id).map(|invite| invite.grant))
            .is_some_and(Grant::is_device)
    }

    /// The recovery key and the devices.
    fn readers(&self) -> BTreeMap<MemberId, &Keys> {
        let devices = self
            .members()
            .filter(|(_, member)| member.grant.is_device());
        devices
            .map(|(id, member)| (id.clone(), &member.keys))
            .chain([(self.recovery.id(), &self.recovery)])
            .collect()
    }

    /// Who reads once `gone` has left and `newcomer` has come.
    pub(crate) fn readers_after<'a>(
        &'a self,
        gone: Option<&MemberId>,
        newcomer: Option<&'a Keys>,
    ) -> BTreeMap<MemberId, &'a Keys> {
        let mut readers = self.readers();
        readers.retain(|id, _| Some(id) != gone);
        readers.extend(newcomer.map(|keys| (keys.id(), keys)));
        readers
    }

    /// The device invites that admit a newcomer at this time.
    pub fn open_links(&self, at: Millis) -> impl Iterator<Item = (&MemberId, &Invite)> {
        self.keyed_links
            .iter()
            .map(|id| (id, &self.invites[id]))
            .filter(move |(_, invite)| invite.admits(at).is_ok())
    }

    /// Whether the current reading key was given to a link that is spent, expired or revoked.
    pub fn has_dead_link(&self, at: Millis) -> bool {
        self.open_links(at).count() < self.keyed_links.len()
    }

    /// Takes the reading key that the relay keeps for a device invite, so that the invite can be spent.
    pub fn take_link_key(&mut self, invite: MemberId, key: Wrapped<ReadingSecret>) {
        self.link_keys.insert(invite, key);
    }

    /// To be offered to the relay with the entries that were written on this copy.
    pub fn link_keys(&self) -> &LinkKeys {
        &self.link_keys
    }

    /// The keys that a pass vouches for, while neither it nor its invite is removed. The invite's
    /// expiry and cap bind new hosts only, and are the relay's to enforce.
    pub fn check_pass(&self, pass: &Signed<Pass>) -> Result<Keys, RosterError> {
        let reusable = |invite: &&Invite| matches!(invite.grant, Grant::Hosts { .. });
        let invite = self
            .invites
            .get(&pass.header()?.kid)
            .filter(reusable)
            .ok_or(RosterError::Unknown)?;
        let Pass { keys } = pass.verify(&invite.keys, &self.fleet)?;
        require(
            invite.state == InviteState::Open && !self.removed.contains(&keys.id()),
            RosterError::Removed,
        )?;
        require(
            keys.are_on_the_curve() && self.keys(&keys.id()).is_none(),
            RosterError::BadKeys,
        )?;
        Ok(keys)
    }

    pub fn standing(&self, other: &Head) -> Standing {
        match (other.len as usize)
            .checked_sub(1)
            .map(|last| self.digests.get(last))
        {
            Some(None) => Standing::Behind,
            Some(Some(hash)) if *hash == other.hash && other.len == self.head().len => {
                Standing::Level
            }
            Some(Some(hash)) if *hash == other.hash => Standing::Ahead,
            _ => Standing::Forked,
        }
    }

    pub fn head(&self) -> Head {
        Head {
            len: self.digests.len() as u32,
            hash: self.digests[self.digests.len() - 1].clone(),
        }
    }

    pub fn fleet(&self) -> &FleetId {
        &self.fleet
    }

    pub fn entries(&self) -> &[Signed<Entry>] {
        &self.entries
    }

    pub fn entry_by(&self, digest: &Digest) -> Option<&Signed<Entry>> {
        self.entries
            .get(self.digests.iter().position(|known| known == digest)?)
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
        self.members
            .iter()
            .filter(|(id, _)| !self.removed.contains(id))
    }

    pub fn invites(&self) -> &BTreeMap<MemberId, Invite> {
        &self.invites
    }

    /// The keys of anything that was ever in the chain, removed or not.
    pub fn keys(&self, id: &MemberId) -> Option<&Keys> {
        let member = self.members.get(id).map(|member| &member.keys);
        let invite = || self.invites.get(id).map(|invite| &invite.keys);
        let recovery = || (*id == self.recovery.id()).then_some(&self.recovery);
        member
            .or_else(invite)
            .or_else(|| self.replaced_recoveries.get(id))
            .or_else(recovery)
    }

    /// Whether `id` is an owner's device or the recovery key.
    pub fn is_owner(&self, id: &MemberId) -> bool {
        *id == self.recovery.id() || self.member(id).is_ok_and(|member| member.grant.is_owner())
    }

    pub fn epoch(&self) -> u32 {
        self.epochs.len() as u32 - 1
    }

    pub fn reading_key(&self) -> &PublicKey {
        &self.current().reading
    }

    pub(crate) fn current(&self) -> &Epoch {
        self.epochs
            .last()
            .expect("the first entry names a reading key")
    }

    fn current_mut(&mut self) -> &mut Epoch {
        self.epochs
            .last_mut()
            .expect("the first entry names a reading key")
    }

    /// The key that opens summaries and nothing else, once an owner has named it for the current reading key.
    pub fn summary_key(&self) -> Option<&PublicKey> {
        self.current().summary_key.as_ref()
    }
}

fn require(holds: bool, otherwise: RosterError) -> Result<(), RosterError> {
    if holds { Ok(()) } else { Err(otherwise) }
}
