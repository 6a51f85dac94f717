//! Who belongs to the fleet. The roster is asked each time, so a removal or a new role holds at once,
//! whatever tokens and connections exist.

use super::Fleet;
use super::audience::PUSH_RECORD;
use super::devices::Device;
use super::hosts::Presence;
use crate::flow::outbox::{Frame, Outbox, frame};
use crate::pager::Event;
use crate::store::Table;
use beckon_protocol::VERSION;
use beckon_protocol::api::{Code, Entries, Problem};
use beckon_protocol::ids::MemberId;
use beckon_protocol::roster::{Head, Pass, Roster, RosterError, Standing};
use beckon_protocol::signed::Signed;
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
    /// What someone who has proved to be `id` is to this fleet now. A host with a new pass is listed.
    pub fn identify(&mut self, id: &MemberId, pass: Option<&Signed<Pass>>) -> Result<Who, Problem> {
        let roster = self.roster.clone();
        let refuse = |error| refusal(error, &roster);
        match (roster.member(id), roster.invites().get(id), pass) {
            (Ok(member), ..) => Ok(if member.grant.is_device() { Who::Device } else { Who::Host }),
            (_, Some(invite), _) if invite.is_from_the_future(self.now) => Err(refuse(RosterError::InviteExpired)),
            (_, Some(invite), _) => invite.admits(self.now).map(|()| Who::Invite).map_err(refuse),
            (Err(RosterError::Removed), ..) => Err(refuse(RosterError::Removed)),
            _ if *id == roster.recovery().id() => Ok(Who::Recovery),
            _ if self.hosts.get(id).is_some_and(|host| !host.presence.displaced) => Ok(Who::Host),
            (_, _, Some(pass)) => self.admit(id, pass).map(|()| Who::Host),
            (Err(error), ..) => Err(refuse(error)),
        }
    }

    /// Takes a roster that extends this fleet's. An older one changes nothing.
    pub fn set_roster(&mut self, roster: Roster) {
        let had = self.roster.head();
        if roster.standing(&had) != Standing::Ahead {
            return;
        }
        self.roster = Arc::new(roster);
        for frame in self.entries_from(had.len) {
            self.outboxes().for_each(|(_, outbox)| outbox.push(frame.clone()));
        }
        self.follow_roster(true);
    }

    /// Lets go of whoever was removed, and lists whoever joined.
    pub(super) fn follow_roster(&mut self, is_news: bool) {
        let roster = self.roster.clone();
        let removed = || refusal(RosterError::Removed, &roster);
        let hosts = self.hosts.iter().filter(|(id, host)| !self.belongs(id, host.invite.as_ref()));
        for id in hosts.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.drop_host(&id, removed());
        }
        let gone: Vec<_> = self.devices.extract_if(.., |id, _| roster.member(id).is_err()).collect();
        for (id, device) in gone {
            device.outboxes().for_each(|outbox| outbox.close(removed()));
            self.delete(Table::Devices, &id, "");
            self.delete(Table::Devices, &id, PUSH_RECORD);
            self.page(Event::Removed { device: id });
        }
        let mut members: Vec<_> = roster.members().collect();
        members.sort_by_key(|(_, member)| member.joined);
        for (id, member) in members {
            let joined = member.joined.min(self.now);
            if member.grant.is_device() && !self.devices.contains_key(id) {
                self.devices.insert(id.clone(), Device::new());
                self.page(Event::Joined { device: id.clone(), at: joined, is_news });
            } else if !member.grant.is_device() && !self.hosts.contains_key(id) {
                self.acting_for(None, |fleet| fleet.set_presence(id.clone(), Presence::absent(None, joined)));
            }
        }
        self.count_audience();
        self.drop_warnings_of_revoked_links();
    }

    /// Whether a host is in the chain, or neither it nor the invite behind its pass was removed.
    pub(super) fn belongs(&self, host: &MemberId, invite: Option<&MemberId>) -> bool {
        let is_removed = |id| matches!(self.roster.member(id), Err(RosterError::Removed));
        match self.roster.member(host) {
            Ok(member) => !member.grant.is_device(),
            Err(_) => !is_removed(host) && invite.is_some_and(|invite| !is_removed(invite)),
        }
    }

    pub fn connect(&mut self, id: &MemberId, who: Who, head: &Head, outbox: &Arc<Outbox>) -> Result<(), Problem> {
        let ours = self.roster.head();
        let lacks_from = match self.roster.standing(head) {
            // One entry that it cannot have shows it the fork.
            Standing::Forked => head.len.min(ours.len).saturating_sub(1),
            _ => head.len,
        };
        let welcome = frame(&FromRelay::Welcome { version: VERSION, head: ours, now: self.now });
        outbox.open_with([welcome].into_iter().chain(self.entries_from(lacks_from)));
        match who {
            Who::Host => self.connect_host(id, outbox),
            Who::Device => self.connect_device(id, outbox)?,
            Who::Recovery | Who::Invite => return Err(Problem::new(Code::Forbidden, "only hosts and devices connect")),
        }
        Ok(())
    }

    pub fn disconnect(&mut self, id: &MemberId, outbox: &Arc<Outbox>) {
        self.disconnect_host(id, outbox);
        self.disconnect_device(id, outbox);
    }

    fn entries_from(&self, mut from: u32) -> Vec<Frame> {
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
        RosterError::Signature(_) | RosterError::BadKeys | RosterError::BadWraps => Code::BadRequest,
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
    Problem { code, message: error.to_string(), head }
}
