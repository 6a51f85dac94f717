//! Whose each device and host is, who may act on whose hosts, and whose turn it is to be paged.
//! A host that is nobody's is the team's, so a fleet that has named nobody is all one team.

use super::{Action, CLOCK_TOLERANCE, Grant, Invite, Label, Role, Roster, RosterError, require};
use crate::ids::{MemberId, PersonId};
use crate::seal::Sealed;
use crate::{MINUTE, Millis};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// More than can have a device.
pub const MAX_PEOPLE: usize = 500;
/// A long holiday.
pub const MAX_COVER_MS: Millis = 31 * 24 * 60 * MINUTE;

/// What an owner says of a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Profile {
    /// The seal's subject is the owner who signed it.
    pub label: Sealed<Label>,
    /// Beside their own hosts and the team's, they act on everyone's, or on these people's.
    pub reaches_all: bool,
    pub reaches: Vec<PersonId>,
    /// How long a block on their hosts waits before it pages the next in turn.
    pub patience: Millis,
}

/// Until then, `by` acts on a person's hosts, and is paged next after that person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Cover {
    pub by: PersonId,
    pub until: Millis,
}

#[derive(Clone, Debug)]
pub struct Person {
    pub profile: Profile,
    pub named_by: MemberId,
    cover: Option<AskedCover>,
}

#[derive(Clone, Debug)]
struct AskedCover {
    cover: Cover,
    by_device: MemberId,
    at: Millis,
}

#[derive(Clone, Debug, Default)]
pub(super) struct People {
    named: BTreeMap<PersonId, Person>,
    /// Of members and invites.
    belongs_to: BTreeMap<MemberId, PersonId>,
}

/// How far the pages about something go beyond its host's person.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Escalation {
    ToCover,
    ToEveryone,
}

impl Roster {
    pub fn people(&self) -> &BTreeMap<PersonId, Person> {
        &self.people.named
    }

    /// Of a member or an invite.
    pub fn person_of(&self, id: &MemberId) -> Option<&PersonId> {
        self.people.belongs_to.get(id)
    }

    /// Whose a host is. A sandbox is whoever's the reusable `invite` behind its pass is.
    pub fn holder(&self, host: &MemberId, invite: Option<&MemberId>) -> Option<&PersonId> {
        self.person_of(invite.unwrap_or(host))
    }

    /// Whether the hosts of `holder` are within a device's scope. What it may do there is for its grant to say.
    pub fn reaches(&self, device: &MemberId, holder: Option<&PersonId>, now: Millis) -> bool {
        let Some(holder) = holder else { return true };
        // Or else a lost phone would leave that person's hosts with nobody.
        if self.is_owner(device) && !self.is_reachable(holder) {
            return true;
        }
        let Some(person) = self.person_of(device) else {
            return false;
        };
        let profile = &self.people.named[person].profile;
        person == holder
            || profile.reaches_all
            || profile.reaches.contains(holder)
            || self
                .cover_of(holder, now)
                .is_some_and(|cover| cover.by == *person)
    }

    /// When a device is paged for what began at `since` on a host of `holder`'s, if it is, as things stand now.
    pub fn turn(
        &self,
        device: &MemberId,
        holder: &PersonId,
        escalation: Escalation,
        since: Millis,
        now: Millis,
    ) -> Option<Millis> {
        let person = self.person_of(device);
        if person == Some(holder) {
            return Some(since);
        }
        if !self.may_answer(device) {
            return None;
        }
        let patience = self.people.named[holder].profile.patience;
        let is_reachable = self.is_reachable(holder);
        let next = if is_reachable {
            since.saturating_add(patience)
        } else {
            since
        };
        let cover = self.cover_of(holder, now.max(next));
        if cover.is_some_and(|cover| Some(&cover.by) == person) {
            return Some(next);
        }
        let last = if cover.is_some() {
            next.saturating_add(patience)
        } else {
            next
        };
        let goes_further = escalation == Escalation::ToEveryone || !is_reachable;
        (goes_further && self.reaches(device, Some(holder), now.max(last))).then_some(last)
    }

    pub fn may_answer(&self, device: &MemberId) -> bool {
        self.member(device)
            .is_ok_and(|member| member.grant.may_answer())
    }

    pub fn cover_of(&self, person: &PersonId, now: Millis) -> Option<&Cover> {
        let AskedCover { cover, at, .. } = self.people.named.get(person)?.cover.as_ref()?;
        (*at <= now.saturating_add(CLOCK_TOLERANCE) && now < cover.until).then_some(cover)
    }

    /// Whether a person has a device that may answer.
    fn is_reachable(&self, person: &PersonId) -> bool {
        self.people
            .belongs_to
            .iter()
            .any(|(id, holder)| holder == person && self.may_answer(id))
    }

    pub(super) fn end_cover_by(&mut self, device: &MemberId) {
        for person in self.people.named.values_mut() {
            person.cover.take_if(|asked| asked.by_device == *device);
        }
    }

    /// What a device may sign with no owner: nothing that gives anyone more than it has itself.
    pub(super) fn is_own_business(&self, device: &MemberId, action: &Action) -> bool {
        let Ok(Grant::Device { role, steer }) = self.member(device).map(|member| member.grant)
        else {
            return false;
        };
        let own = self.person_of(device);
        match action {
            Action::Invite {
                grant,
                person,
                wrap,
                ..
            } => {
                let is_no_wider = match *grant {
                    Grant::Device {
                        role: new_role,
                        steer: new_steer,
                    } => (new_role == role || new_role == Role::Viewer) && (steer || !new_steer),
                    Grant::Host => role != Role::Viewer,
                    Grant::Hosts { .. } => false,
                };
                own.is_some() && person.as_ref() == own && wrap.is_none() && is_no_wider
            }
            Action::Remove { id, .. } => {
                let is_its_link = |invite: &Invite| {
                    invite.by == *device && !matches!(invite.grant, Grant::Hosts { .. })
                };
                own.is_some()
                    && self.person_of(id) == own
                    && self.invites.get(id).is_some_and(is_its_link)
            }
            Action::Cover { .. } | Action::Approve { .. } | Action::Revoke { .. } => {
                role != Role::Viewer
            }
            _ => false,
        }
    }

    pub(super) fn require_named(&self, person: Option<&PersonId>) -> Result<(), RosterError> {
        require(
            person.is_none_or(|person| self.people.named.contains_key(person)),
            RosterError::Unknown,
        )
    }

    pub(super) fn name_person(
        &mut self,
        named_by: MemberId,
        id: PersonId,
        profile: Profile,
    ) -> Result<(), RosterError> {
        profile
            .reaches
            .iter()
            .try_for_each(|other| self.require_named(Some(other)))?;
        let named = &mut self.people.named;
        require(
            named.len() < MAX_PEOPLE || named.contains_key(&id),
            RosterError::Full,
        )?;
        let cover = named.remove(&id).and_then(|person| person.cover);
        named.insert(
            id,
            Person {
                profile,
                named_by,
                cover,
            },
        );
        Ok(())
    }

    pub(super) fn give_to(&mut self, id: MemberId, person: Option<PersonId>) {
        match person {
            Some(person) => self.people.belongs_to.insert(id, person),
            None => self.people.belongs_to.remove(&id),
        };
    }

    pub(super) fn set_cover(
        &mut self,
        device: MemberId,
        at: Millis,
        cover: Option<Cover>,
    ) -> Result<(), RosterError> {
        let own = self.person_of(&device).ok_or(RosterError::Unknown)?.clone();
        if let Some(cover) = &cover {
            self.require_named(Some(&cover.by))?;
            require(
                cover.until <= at.saturating_add(MAX_COVER_MS),
                RosterError::TooLong,
            )?;
        }
        let person = self
            .people
            .named
            .get_mut(&own)
            .ok_or(RosterError::Unknown)?;
        person.cover = cover.map(|cover| AskedCover {
            cover,
            by_device: device,
            at,
        });
        Ok(())
    }
}
