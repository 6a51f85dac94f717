//! Writing roster entries. Each function appends to the caller's roster, which judges the entry as any
//! other member will; the caller then offers the new entries to the relay.

use crate::Millis;
use crate::ids::{MemberId, PersonId};
use crate::keys::{Keyring, Keys, PublicKey, SecretKey, Seed};
use crate::roster::link::InviteLink;
use crate::roster::{
    Action, Build, Entry, Epoch, Grant, Label, Pass, Profile, Role, Roster, RosterError, Rotation,
};
use crate::seal::{CannotOpen, ReadingKeys, Sealed, Sealer, Wrapped};
use crate::signed::Signed;

/// Time to come back from the coffee machine.
pub const USUAL_PATIENCE_MS: Millis = 5 * crate::MINUTE;

impl Roster {
    /// A new fleet, whose only authority is the recovery key.
    pub fn found(recovery: &Keyring, at: Millis) -> Self {
        let reading = recovery.seed().first_reading_key().public();
        let action = Action::Found {
            recovery: recovery.keys().clone(),
            reading,
        };
        let entry = Entry {
            previous: None,
            at,
            action,
            summary_key: None,
        };
        Self::from_entries([Signed::sign(&entry, recovery, None)])
            .expect("a first entry made here is valid")
    }

    pub fn invite(
        &mut self,
        owner: &Keyring,
        grant: Grant,
        name: &str,
        at: Millis,
        expires: Millis,
    ) -> Result<InviteLink, RosterError> {
        self.invite_for(None, owner, grant, name, at, expires)
    }

    pub fn invite_for(
        &mut self,
        person: Option<PersonId>,
        owner: &Keyring,
        grant: Grant,
        name: &str,
        at: Millis,
        expires: Millis,
    ) -> Result<InviteLink, RosterError> {
        let seed = Seed::random();
        let keys = Keyring::new(&seed).keys().clone();
        let reading = grant
            .is_device()
            .then(|| self.current_reading_key(owner))
            .transpose();
        let reading = reading.map_err(|_| RosterError::NotAnOwner)?;
        let label = self.label(&keys, name);
        self.write(
            owner,
            at,
            Action::Invite {
                keys: keys.clone(),
                grant,
                expires,
                label,
                wrap: None,
                person,
            },
        )?;
        if let Some(reading) = reading {
            self.link_keys.insert(
                keys.id(),
                Wrapped::reading_key(&reading, &keys.seal, self.fleet()),
            );
        }
        Ok(InviteLink {
            fleet: self.fleet().clone(),
            entry: self.head().hash,
            seed,
            device: grant.is_device(),
        })
    }

    /// Spends a single-use invite on a newcomer's keys. A device brings a new reading key, which its link never gets.
    pub fn join_with(
        &mut self,
        invite: &Keyring,
        keys: &Keys,
        name: &str,
        at: Millis,
    ) -> Result<(), RosterError> {
        let offer = self
            .invites()
            .get(invite.id())
            .ok_or(RosterError::Unknown)?;
        offer.admits(at)?;
        let label = self.label(keys, name);
        let join = |rotation| Action::Join {
            keys: keys.clone(),
            label,
            wrap: None,
            rotation,
        };
        if offer.grant.is_device() {
            self.write_rotation(invite, None, Some(keys), at, |rotation| {
                join(Some(rotation))
            })
        } else {
            self.append(self.entry(invite, at, join(None)))
        }
    }

    /// Vouches for a host with a reusable invite.
    pub fn pass(&self, invite: &Keyring, keys: &Keys) -> Signed<Pass> {
        Signed::new(&Pass { keys: keys.clone() }, invite, self.fleet())
    }

    pub fn set_role(
        &mut self,
        owner: &Keyring,
        device: &MemberId,
        role: Role,
        steer: bool,
        at: Millis,
    ) -> Result<(), RosterError> {
        self.write(
            owner,
            at,
            Action::SetRole {
                device: device.clone(),
                role,
                steer,
            },
        )
    }

    /// Names a new person, who acts on their own hosts and the team's, or on everyone's.
    pub fn add_person(
        &mut self,
        owner: &Keyring,
        name: &str,
        reaches_all: bool,
        at: Millis,
    ) -> Result<PersonId, RosterError> {
        let person = PersonId::random();
        let profile = Profile {
            label: self.label(owner.keys(), name),
            reaches_all,
            reaches: Vec::new(),
            patience: USUAL_PATIENCE_MS,
        };
        self.write(
            owner,
            at,
            Action::Name {
                person: person.clone(),
                profile,
            },
        )?;
        Ok(person)
    }

    pub fn publish(
        &mut self,
        owner: &Keyring,
        build: Build,
        at: Millis,
    ) -> Result<(), RosterError> {
        self.write(owner, at, Action::Publish { build })
    }

    /// Removes a member or revokes an invite, and replaces the reading key if it could read.
    pub fn expel(&mut self, owner: &Keyring, id: &MemberId, at: Millis) -> Result<(), RosterError> {
        if !self.removal_rotates(id) {
            return self.write(
                owner,
                at,
                Action::Remove {
                    id: id.clone(),
                    rotation: None,
                },
            );
        }
        self.write_rotation(owner, Some(id), None, at, |rotation| Action::Remove {
            id: id.clone(),
            rotation: Some(rotation),
        })
    }

    /// Replaces the reading key if a dead link was given it, or if whoever brought it kept it from this owner.
    pub fn renew_key(&mut self, owner: &Keyring, at: Millis) -> Result<(), RosterError> {
        if !self.has_dead_link(at) && self.current_reading_key(owner).is_ok() {
            return Ok(());
        }
        self.write_rotation(owner, None, None, at, |rotation| Action::Rekey { rotation })
    }

    /// From here on the old recovery key signs nothing, and reads nothing new.
    pub fn replace_recovery(
        &mut self,
        old: &Keyring,
        new: &Keys,
        at: Millis,
    ) -> Result<(), RosterError> {
        let action = |rotation| Action::ReplaceRecovery {
            recovery: new.clone(),
            rotation,
        };
        self.write_rotation(old, Some(old.id()), Some(new), at, action)
    }

    /// Every reading key so far, for a device, an open device invite or the recovery key. Nobody can check a wrap
    /// that is for another, so a key that its bringer spoiled is left out, and does not hide those before it.
    pub fn reading_keys(&self, reader: &Keyring) -> Result<ReadingKeys, CannotOpen> {
        let is_listed = self.current().wraps.contains_key(reader.id())
            || self.link_keys.contains_key(reader.id());
        if !is_listed && reader.keys() != self.recovery() {
            return Err(CannotOpen);
        }
        let mut by_epoch = Vec::new();
        let mut handed_down = self.current_reading_key(reader).ok();
        for epoch in self.epochs.iter().rev() {
            let key = handed_down
                .take_if(|key| key.public() == epoch.reading)
                .or_else(|| self.own_key(reader, epoch));
            if let (Some(key), Some(previous)) = (&key, &epoch.previous) {
                handed_down = previous.open_reading_key(key, self.fleet()).ok();
            }
            by_epoch.push(key);
        }
        by_epoch.reverse();
        Ok(ReadingKeys {
            fleet: self.fleet().clone(),
            by_epoch,
        })
    }

    fn current_reading_key(&self, reader: &Keyring) -> Result<SecretKey, CannotOpen> {
        self.own_key(reader, self.current()).ok_or(CannotOpen)
    }

    /// An epoch's key, if it was given to this reader itself.
    fn own_key(&self, reader: &Keyring, epoch: &Epoch) -> Option<SecretKey> {
        let key = match self
            .link_keys
            .get(reader.id())
            .or(epoch.wraps.get(reader.id()))
        {
            Some(wrap) => wrap
                .open_reading_key(reader.seal_key(), self.fleet())
                .ok()?,
            None if epoch.previous.is_none() => reader.seed().first_reading_key(),
            None => return None,
        };
        (key.public() == epoch.reading).then_some(key)
    }

    /// Appends an entry that brings a new reading key, and wraps that key for the links that stay open.
    fn write_rotation(
        &mut self,
        signer: &Keyring,
        gone: Option<&MemberId>,
        newcomer: Option<&Keys>,
        at: Millis,
        action: impl FnOnce(Rotation) -> Action,
    ) -> Result<(), RosterError> {
        let old = self
            .epochs
            .iter()
            .rev()
            .find_map(|epoch| self.own_key(signer, epoch));
        let old = old.ok_or(RosterError::NotAnOwner)?;
        let new = SecretKey::random();
        let fleet = self.fleet().clone();
        let wrap = |keys: &Keys| Wrapped::reading_key(&new, &keys.seal, &fleet);
        let rotation = Rotation {
            reading: new.public(),
            previous: Wrapped::reading_key(&old, &new.public(), &fleet),
            wraps: self
                .readers_after(gone, newcomer)
                .into_iter()
                .map(|(id, keys)| (id, wrap(keys)))
                .collect(),
        };
        self.append(self.entry_naming(
            signer,
            at,
            action(rotation),
            new.summary_key().map(|key| key.public()),
        ))?;
        self.link_keys = self
            .open_links(at)
            .map(|(id, invite)| (id.clone(), wrap(&invite.keys)))
            .collect();
        Ok(())
    }

    fn label(&self, subject: &Keys, name: &str) -> Sealed<Label> {
        Sealer::new(self, &subject.id()).seal(&Label {
            name: name.to_owned(),
        })
    }

    /// The next entry, signed but not judged or appended.
    pub fn entry(&self, signer: &Keyring, at: Millis, action: Action) -> Signed<Entry> {
        self.entry_naming(signer, at, action, None)
    }

    fn entry_naming(
        &self,
        signer: &Keyring,
        at: Millis,
        action: Action,
        summary_key: Option<PublicKey>,
    ) -> Signed<Entry> {
        Signed::new(
            &Entry {
                previous: Some(self.head().hash),
                at,
                action,
                summary_key,
            },
            signer,
            self.fleet(),
        )
    }

    /// Appends an owner's entry that keeps the reading key. It names the summary key, if no entry has yet.
    fn write(&mut self, owner: &Keyring, at: Millis, action: Action) -> Result<(), RosterError> {
        let mut summary_key = None;
        if self.summary_key().is_none()
            && let Ok(reading) = self.current_reading_key(owner)
        {
            summary_key = reading.summary_key().map(|key| key.public());
        }
        self.append(self.entry_naming(owner, at, action, summary_key))
    }
}
