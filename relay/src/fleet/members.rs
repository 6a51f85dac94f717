//! Who belongs to the fleet. The roster is asked each time, so a removal or a new role holds at once,
//! whatever tokens and connections exist.

use super::{Change, Effect, Fleet, Frame, Item, Key, Kind, Presence, Source, frame};
use crate::pager::Event;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Entries, Problem};
use beckon_protocol::ids::{MemberId, PersonId};
use beckon_protocol::roster::{Roster, RosterError, Standing};
use beckon_protocol::wire::FromRelay;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Who {
    Host,
    Device,
    Recovery,
    /// An open invite, which only reads the roster.
    Invite,
}

impl Fleet {
    /// What someone who has proved to be `id` is to this fleet. A host with a pass must have shown that first.
    pub fn who(&self, id: &MemberId, now: Millis) -> Result<Who, Problem> {
        let roster = &self.roster;
        let who = match (roster.member(id), roster.invites().get(id)) {
            (Ok(member), _) if member.grant.is_device() => Ok(Who::Device),
            (Ok(_), _) => Ok(Who::Host),
            (_, Some(invite)) if invite.is_from_the_future(now) => Err(RosterError::InviteExpired),
            (_, Some(invite)) => invite.admits(now).map(|()| Who::Invite),
            (Err(RosterError::Removed), _) => Err(RosterError::Removed),
            _ if *id == roster.recovery().id() => Ok(Who::Recovery),
            _ if self.hosts.get(id).is_some_and(|host| host.has_place()) => Ok(Who::Host),
            (Err(error), _) => Err(error),
        };
        who.map_err(|error| refusal(error, roster))
    }

    /// Whose a device or a host is.
    pub(super) fn person_of(&self, id: &MemberId) -> Option<&PersonId> {
        self.roster
            .holder(id, self.hosts.get(id).and_then(|host| host.invite()))
    }

    pub fn device_ids(&self) -> Vec<MemberId> {
        self.devices.ids()
    }

    /// Takes a roster that extends this fleet's. An older one changes nothing.
    pub(super) fn set_roster(&mut self, roster: Roster) {
        let had = self.roster.head();
        if roster.standing(&had) != Standing::Ahead {
            return;
        }
        self.roster = Arc::new(roster);
        for frame in self.entries_from(had.len) {
            self.send_to_hosts(frame.clone());
            self.send_to_devices(frame);
        }
        self.follow_roster(true);
        // A member may now be another person's.
        if !self.roster.people().is_empty() {
            self.announce_audiences();
        }
    }

    /// Lets go of whoever was removed, and lists whoever joined.
    pub(super) fn follow_roster(&mut self, is_news: bool) {
        let roster = self.roster.clone();
        self.page(Event::Roster(roster.clone()));
        let removed = refusal(RosterError::Removed, &roster);
        let hosts = self
            .hosts
            .iter()
            .filter(|(id, host)| !self.belongs(id, host.invite()));
        for id in hosts.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.drop_host(&id, removed.clone());
        }
        for id in self.devices.ids() {
            if roster.member(&id).is_err() {
                self.drop_device(id, &removed);
            }
        }
        let mut members: Vec<_> = roster.members().collect();
        members.sort_by_key(|(_, member)| member.joined);
        for (id, member) in members {
            let joined = member.joined.min(self.now());
            if member.grant.is_device() && self.devices.get(id).is_none() {
                self.devices.add(id.clone());
                self.page(Event::Joined {
                    device: id.clone(),
                    at: joined,
                    is_news,
                });
            } else if !member.grant.is_device() && self.hosts.get(id).is_none() {
                let host = Item::Host {
                    id: id.clone(),
                    presence: Presence::absent(None, joined),
                };
                self.apply_from(Source::Store, Change::Set(host));
            }
        }
        self.count_audience();
        self.drop_warnings_of_revoked_links();
    }

    fn drop_device(&mut self, id: MemberId, problem: &Problem) {
        for connection in self.devices.connections_of(&id) {
            self.emit(Effect::Close {
                connection,
                problem: problem.clone(),
            });
        }
        self.devices.remove(&id);
        self.delete(Key::new(Kind::Device, &id, ""));
        self.delete(Key::new(Kind::Delivery, &id, ""));
        self.page(Event::Removed { device: id });
    }

    /// Whether a host is in the chain, or neither it nor the invite behind its pass was removed.
    pub(super) fn belongs(&self, host: &MemberId, invite: Option<&MemberId>) -> bool {
        let is_removed = |id| matches!(self.roster.member(id), Err(RosterError::Removed));
        match self.roster.member(host) {
            Ok(member) => !member.grant.is_device(),
            Err(_) => !is_removed(host) && invite.is_some_and(|invite| !is_removed(invite)),
        }
    }

    pub(super) fn entries_from(&self, mut from: u32) -> Vec<Frame> {
        let mut frames = Vec::new();
        while (from as usize) < self.roster.entries().len() {
            let roster = Entries::of(&self.roster, from);
            from += roster.entries.len() as u32;
            frames.push(frame(&FromRelay::Roster { roster }));
        }
        frames
    }
}

pub fn refusal(error: RosterError, roster: &Roster) -> Problem {
    let code = match error {
        RosterError::Signature(_)
        | RosterError::BadKeys
        | RosterError::BadWraps
        | RosterError::TooLong => Code::BadRequest,
        RosterError::OutOfOrder => Code::Conflict,
        RosterError::NotAnOwner => Code::Forbidden,
        RosterError::Unknown => Code::UnknownMember,
        RosterError::Removed => Code::Removed,
        RosterError::InviteSpent => Code::InviteSpent,
        RosterError::InviteExpired => Code::InviteExpired,
        RosterError::InviteRevoked => Code::InviteRevoked,
        RosterError::Full => Code::Limit,
    };
    let head = matches!(code, Code::Conflict | Code::UnknownMember).then(|| roster.head());
    Problem {
        code,
        message: error.to_string(),
        head,
    }
}
