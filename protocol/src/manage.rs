//! Writing roster entries. Each function appends to the caller's roster, which judges the entry as any
//! other member will; the caller then offers the new entries to the relay.

use crate::Millis;
use crate::ids::MemberId;
use crate::keys::{Keyring, Keys, PublicKey, SecretKey, Seed};
use crate::link::InviteLink;
use crate::roster::{Action, Entry, Grant, Label, Pass, Role, Roster, RosterError, Rotation};
use crate::seal::{CannotOpen, ReadingKeys, ReadingSecret, Sealed, Sealer, Wrapped};
use crate::signed::Signed;

impl Roster {
    /// A new fleet, whose only authority is the recovery key.
    pub fn found(recovery: &Keyring, at: Millis) -> Self {
        let reading = recovery.seed().first_reading_key().public();
        let action = Action::Found { recovery: recovery.keys().clone(), reading };
        let entry = Entry { previous: None, at, action, summary_key: None };
        Self::from_entries([Signed::sign(&entry, recovery, None)]).expect("a first entry made here is valid")
    }

    pub fn invite(
        &mut self,
        owner: &Keyring,
        grant: Grant,
        name: &str,
        at: Millis,
        expires: Millis,
    ) -> Result<InviteLink, RosterError> {
        let seed = Seed::random();
        let keys = Keyring::new(&seed).keys().clone();
        let (label, wrap) = (self.label(&keys, name), self.hand_over(owner, &keys, grant)?);
        self.write(owner, at, Action::Invite { keys, grant, expires, label, wrap })?;
        Ok(InviteLink { fleet: self.fleet().clone(), entry: self.head().hash, seed, device: grant.is_device() })
    }

    /// Spends a single-use invite on a newcomer's keys.
    pub fn join_with(&mut self, invite: &Keyring, keys: &Keys, name: &str, at: Millis) -> Result<(), RosterError> {
        let offer = self.invites().get(invite.id()).ok_or(RosterError::Unknown)?;
        offer.admits(at)?;
        let (label, wrap) = (self.label(keys, name), self.hand_over(invite, keys, offer.grant)?);
        self.append(self.entry(invite, at, Action::Join { keys: keys.clone(), label, wrap }))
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
        self.write(owner, at, Action::SetRole { device: device.clone(), role, steer })
    }

    /// Removes a member or revokes an invite, and replaces the reading key if it could read.
    pub fn expel(&mut self, owner: &Keyring, id: &MemberId, at: Millis) -> Result<(), RosterError> {
        if !self.removal_rotates(id) {
            return self.write(owner, at, Action::Remove { id: id.clone(), rotation: None });
        }
        let new = SecretKey::random();
        let action = Action::Remove { id: id.clone(), rotation: Some(self.rotation(owner, &new, id, at)?) };
        self.append(self.entry_naming(owner, at, action, new.summary_key().map(|key| key.public())))
    }

    /// Every reading key so far, for a device, an open device invite or the recovery key.
    pub fn reading_keys(&self, reader: &Keyring) -> Result<ReadingKeys, CannotOpen> {
        let mut by_epoch = vec![self.current_reading_key(reader)?];
        for pair in self.epochs.windows(2).rev() {
            let (wrap, newer) = pair[1].previous.as_ref().zip(by_epoch.last()).ok_or(CannotOpen)?;
            by_epoch.push(wrap.open_reading_key(newer, self.fleet(), &pair[0].reading)?);
        }
        by_epoch.reverse();
        Ok(ReadingKeys { fleet: self.fleet().clone(), by_epoch })
    }

    fn current_reading_key(&self, reader: &Keyring) -> Result<SecretKey, CannotOpen> {
        match self.wraps.get(reader.id()) {
            Some(wrap) => wrap.open_reading_key(reader.seal_key(), self.fleet(), self.reading_key()),
            None if reader.keys() == self.recovery() => Ok(reader.seed().first_reading_key()),
            None => Err(CannotOpen),
        }
    }

    fn hand_over(
        &self,
        from: &Keyring,
        to: &Keys,
        grant: Grant,
    ) -> Result<Option<Wrapped<ReadingSecret>>, RosterError> {
        if !grant.is_device() {
            return Ok(None);
        }
        let key = self.current_reading_key(from).map_err(|_| RosterError::NotAnOwner)?;
        Ok(Some(Wrapped::reading_key(&key, &to.seal, self.fleet())))
    }

    fn rotation(&self, owner: &Keyring, new: &SecretKey, gone: &MemberId, at: Millis) -> Result<Rotation, RosterError> {
        let old = self.current_reading_key(owner).map_err(|_| RosterError::NotAnOwner)?;
        let wrap = |(id, keys): (MemberId, &Keys)| (id, Wrapped::reading_key(new, &keys.seal, self.fleet()));
        Ok(Rotation {
            reading: new.public(),
            previous: Wrapped::reading_key(&old, &new.public(), self.fleet()),
            wraps: self.readers_without(Some(gone), at).into_iter().map(wrap).collect(),
        })
    }

    fn label(&self, subject: &Keys, name: &str) -> Sealed<Label> {
        Sealer::new(self, &subject.id()).seal(&Label { name: name.to_owned() })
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
        Signed::new(&Entry { previous: Some(self.head().hash), at, action, summary_key }, signer, self.fleet())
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
