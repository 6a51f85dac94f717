//! A roster as a device reads it: who is called what, whose each member was, and whose keys are whose.

use anyhow::{Context, Result, ensure};
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, PersonId};
use beckon_protocol::keys::{Keyring, Keys};
use beckon_protocol::roster::{Action, Grant, Label, Pass, Roster};
use beckon_protocol::seal::{Reader, Sealed};
use beckon_protocol::signed::{Purpose, Signed};
use std::collections::HashMap;

pub struct Directory {
    roster: Roster,
    reader: Reader,
    /// Of members and invites, removed ones too.
    names: HashMap<MemberId, String>,
    grants: HashMap<MemberId, Grant>,
    people: HashMap<PersonId, String>,
    /// Whose each member or invite was from each time on.
    holders: HashMap<MemberId, Vec<(Millis, Option<PersonId>)>>,
}

pub struct HostIdentity {
    pub keys: Keys,
    pub name: String,
    /// For a sandbox, the reusable invite that let it in.
    pub invite: Option<MemberId>,
}

impl Directory {
    pub fn new(roster: Roster, device: &Keyring) -> Result<Self> {
        let keys = roster
            .reading_keys(device)
            .ok()
            .context(super::identity::REMOVED)?;
        let mut directory = Self {
            roster,
            reader: Reader::new(keys),
            names: HashMap::new(),
            grants: HashMap::new(),
            people: HashMap::new(),
            holders: HashMap::new(),
        };
        directory.read_entries()?;
        Ok(directory)
    }

    fn read_entries(&mut self) -> Result<()> {
        let mut namesakes: HashMap<String, u32> = HashMap::new();
        for signed in self.roster.entries().to_vec() {
            let entry = signed.unverified()?;
            let signer = signed.header()?.kid;
            let (id, person) = match entry.action {
                Action::Invite {
                    keys,
                    label,
                    person,
                    grant,
                    ..
                } => {
                    let name = self.label(&label, &keys.id());
                    self.names.insert(keys.id(), name);
                    self.grants.insert(keys.id(), grant);
                    (keys.id(), person)
                }
                Action::Join { keys, label, .. } => {
                    let name = self.label(&label, &keys.id());
                    // Two phones often pair under one name, and an outcome must say which of them answered.
                    let count = namesakes.entry(name.clone()).or_default();
                    *count += 1;
                    self.names.insert(
                        keys.id(),
                        if *count > 1 {
                            format!("{name} ({count})")
                        } else {
                            name
                        },
                    );
                    self.grants.insert(keys.id(), self.grants[&signer]);
                    (keys.id(), self.holder_at(&signer, Millis::MAX).cloned())
                }
                Action::Assign { id, person } => (id, person),
                Action::Name { person, profile } => {
                    let name = self.label(&profile.label, &signer);
                    self.people.insert(person, name);
                    continue;
                }
                _ => continue,
            };
            self.holders.entry(id).or_default().push((entry.at, person));
        }
        Ok(())
    }

    fn label(&mut self, label: &Sealed<Label>, subject: &MemberId) -> String {
        self.open(label, subject)
            .map_or_else(|| format!("{subject:.8}"), |label| label.name)
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn open<T: Purpose>(&mut self, sealed: &Sealed<T>, subject: &MemberId) -> Option<T> {
        self.reader.open(sealed, subject).ok()
    }

    pub fn name(&self, id: &MemberId) -> String {
        self.names
            .get(id)
            .cloned()
            .unwrap_or_else(|| format!("{id:.8}"))
    }

    /// The name of the person whose member or invite this was at a time.
    pub fn person(&self, id: &MemberId, at: Millis) -> Option<String> {
        self.people.get(self.holder_at(id, at)?).cloned()
    }

    /// A device, after its person's name if it has one.
    pub fn who(&self, id: &MemberId, at: Millis) -> String {
        match self.person(id, at) {
            Some(person) => format!("{person} ({})", self.name(id)),
            None => self.name(id),
        }
    }

    fn holder_at(&self, id: &MemberId, at: Millis) -> Option<&PersonId> {
        let changes = self.holders.get(id)?;
        // Before it was first anyone's, it counts as that person's.
        let changes = &changes[changes.iter().position(|(_, person)| person.is_some())?..];
        let latest = changes.iter().rfind(|(since, _)| *since <= at);
        latest.unwrap_or(&changes[0]).1.as_ref()
    }

    /// Of a device that is or was in the fleet.
    pub fn device_keys(&self, id: &MemberId) -> Option<&Keys> {
        let is_device = self.grants.get(id)?.is_device() && !self.roster.invites().contains_key(id);
        self.roster.keys(id).filter(|_| is_device)
    }

    pub fn is_in_fleet(&self, host: &MemberId, pass: Option<&Signed<Pass>>) -> bool {
        match pass {
            Some(pass) => self.roster.check_pass(pass).is_ok(),
            None => self.roster.member(host).is_ok(),
        }
    }

    /// Of a host that is or was in the fleet.
    pub fn host(&self, id: &MemberId, pass: Option<&Signed<Pass>>) -> Result<HostIdentity> {
        const UNKNOWN: &str = "its host was never in this fleet";
        let Some(pass) = pass else {
            ensure!(
                self.grants.get(id) == Some(&Grant::Host)
                    && !self.roster.invites().contains_key(id),
                UNKNOWN
            );
            let keys = self.roster.keys(id).context(UNKNOWN)?.clone();
            return Ok(HostIdentity {
                keys,
                name: self.name(id),
                invite: None,
            });
        };
        let invite = pass.header()?.kid;
        ensure!(
            matches!(self.grants.get(&invite), Some(Grant::Hosts { .. })),
            UNKNOWN
        );
        let Pass { keys } = pass.verify(
            self.roster.keys(&invite).context(UNKNOWN)?,
            self.roster.fleet(),
        )?;
        ensure!(keys.id() == *id && self.roster.keys(id).is_none(), UNKNOWN);
        Ok(HostIdentity {
            keys,
            name: format!("{} {id:.4}", self.name(&invite)),
            invite: Some(invite),
        })
    }
}
