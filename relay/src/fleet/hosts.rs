//! A fleet's hosts: whether each is in contact, and the coming and going of those with a pass.

use super::runs::Runs;
use super::{Change, Fleet};
use crate::cluster::RelayId;
use crate::outbox::{Outbox, frame};
use crate::pager::{Event, Silence};
use crate::rosters::refusal;
use crate::store::{Row, Table};
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem, StoredRecord};
use beckon_protocol::ids::MemberId;
use beckon_protocol::order::Parcel;
use beckon_protocol::roster::{Grant, Pass, RosterError};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Record, Seen};
use beckon_protocol::wire::{FromRelay, HostView, MAX_FRAME_BYTES};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A pass is about 600 bytes.
const MAX_PASS_BYTES: usize = 2048;
/// The longest warnings of a host's health, in the widest characters, sealed and signed.
const MAX_SEEN_BYTES: usize = 32 * 1024;
/// Whatever caps the invites name.
const MAX_HOSTS: usize = 100_000;
/// At the cap, a host that may still have work keeps its place for this long out of contact.
const PLACE_KEPT: Millis = 60_000;

/// A row of `hosts`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Presence {
    pub pass: Option<Signed<Pass>>,
    pub seen: Option<Signed<Seen>>,
    /// When its latest connection began, or 0. Of two connections, the later wins.
    pub spell: Millis,
    pub connected: bool,
    pub online: bool,
    pub since: Millis,
}

impl Presence {
    pub fn absent(pass: Option<Signed<Pass>>, since: Millis) -> Self {
        Self { pass, seen: None, spell: 0, connected: false, online: false, since }
    }

    pub fn ended(&self, now: Millis) -> Self {
        Self { connected: false, online: false, since: if self.online { now } else { self.since }, ..self.clone() }
    }
}

pub struct Host {
    pub presence: Presence,
    /// The reusable invite that signed its pass.
    pub invite: Option<MemberId>,
    /// If it is connected to this relay.
    pub outbox: Option<Arc<Outbox>>,
    /// The relay that it is connected to.
    relay: Option<RelayId>,
    leaves: Option<Millis>,
    pub runs: Runs,
}

impl Host {
    pub fn is_on(&self, outbox: &Arc<Outbox>) -> bool {
        self.outbox.as_ref().is_some_and(|own| Arc::ptr_eq(own, outbox))
    }

    pub fn view(&self, id: &MemberId) -> HostView {
        let Presence { pass, seen, online, since, .. } = self.presence.clone();
        HostView { id: id.clone(), pass, online, since, seen }
    }
}

impl Fleet {
    pub fn host_views(&self) -> Vec<HostView> {
        self.hosts.iter().map(|(id, host)| host.view(id)).collect()
    }

    /// Lists a host that shows a pass, within its invite's expiry and cap.
    pub(super) fn admit(&mut self, id: &MemberId, pass: &Signed<Pass>) -> Result<(), Problem> {
        let roster = self.roster.clone();
        let keys = roster.check_pass(pass).map_err(|error| refusal(error, &roster))?;
        let invite = pass.header().ok().and_then(|header| roster.invites().get_key_value(&header.kid));
        let (invite_id, invite) = invite
            .filter(|_| keys.id() == *id && pass.as_str().len() <= MAX_PASS_BYTES)
            .ok_or_else(|| refusal(RosterError::BadKeys, &roster))?;
        invite.admits(self.now).map_err(|error| refusal(error, &roster))?;
        self.has_room_to_store()?;
        let cap = if let Grant::Hosts { cap } = invite.grant { cap } else { 0 };
        if let Err(full) = has_place(self.passes.get(invite_id).copied().unwrap_or(0), cap, self.hosts.len()) {
            let gives_way = |host: &Host| {
                let is_finished = host.presence.spell > 0 && host.runs.busy == 0;
                let is_long_gone = host.presence.since.max(self.started) + PLACE_KEPT <= self.now;
                host.invite.as_ref() == Some(invite_id) && (is_finished || is_long_gone)
            };
            let mut absent = self.leaving.iter().filter_map(|(_, id)| self.hosts.get_key_value(id));
            let (id, host) = absent.find(|(_, host)| gives_way(host)).ok_or(full)?;
            self.commit(Change::HostGone { host: id.clone(), spell: host.presence.spell });
        }
        self.commit(Change::Presence { host: id.clone(), presence: Presence::absent(Some(pass.clone()), self.now) });
        Ok(())
    }

    pub(super) fn connect_host(&mut self, id: &MemberId, outbox: &Arc<Outbox>) {
        outbox.send(&FromRelay::Audience { audience: self.audience });
        self.change_presence(id, |before, now| Presence {
            spell: now.max(before.spell + 1),
            connected: true,
            ..before.ended(now)
        });
        if let Some(host) = self.hosts.get_mut(id) {
            host.outbox = Some(outbox.clone());
        }
    }

    pub(super) fn disconnect_host(&mut self, id: &MemberId, outbox: &Arc<Outbox>) {
        if let Some(host) = self.hosts.get_mut(id).filter(|host| host.is_on(outbox)) {
            host.outbox = None;
            self.change_presence(id, Presence::ended);
        }
    }

    /// Each relay that is left finds this out for itself.
    pub(super) fn lose_hosts_on(&mut self, relay: RelayId) {
        let lost = self.hosts.iter().filter(|(_, host)| host.relay == Some(relay));
        for (id, presence) in lost.map(|(id, host)| (id.clone(), host.presence.ended(self.now))).collect::<Vec<_>>() {
            self.set_presence(id, presence);
        }
    }

    pub(super) fn seen(&mut self, id: &MemberId, seen: Signed<Seen>) -> Result<(), Problem> {
        self.read(&seen, id, MAX_SEEN_BYTES)?;
        self.change_presence(id, |before, _| Presence { seen: Some(seen), ..before.clone() });
        Ok(())
    }

    pub(super) fn record(
        &mut self,
        id: &MemberId,
        outbox: &Arc<Outbox>,
        record: Signed<Record>,
    ) -> Result<(), Problem> {
        let request = self.read(&record, id, MAX_FRAME_BYTES)?.request;
        let pass = self.hosts.get(id).and_then(|host| host.presence.pass.clone());
        let row = Row { version: self.now, body: crate::to_json(&StoredRecord { host: id.clone(), pass, record }) };
        let taken = self.journal.record(self.key(Table::Records, id, request.as_str()), row, outbox.clone(), request);
        taken.then_some(()).ok_or_else(|| Problem::new(Code::Limit, "too many audit records wait; send it again later"))
    }

    pub(super) fn order(&mut self, device: &Outbox, host: MemberId, parcel: Wrapped<Parcel>) {
        if self.hosts.get(&host).is_some_and(|host| host.presence.connected) {
            self.commit(Change::Order { host, parcel });
        } else {
            device.send(&FromRelay::Undelivered { host });
        }
    }

    pub(super) fn change_presence(&mut self, id: &MemberId, change: impl FnOnce(&Presence, Millis) -> Presence) {
        if let Some(host) = self.hosts.get(id) {
            self.commit(Change::Presence { host: id.clone(), presence: change(&host.presence, self.now) });
        }
    }

    pub(super) fn set_presence(&mut self, id: MemberId, presence: Presence) {
        let invite = presence.pass.as_ref().and_then(|pass| Some(pass.header().ok()?.kid));
        let is_stale = |host: &Host| {
            presence.spell < host.presence.spell
                || (presence.spell == host.presence.spell && host.outbox.is_some() && !self.is_own_change())
        };
        if !self.belongs(&id, invite.as_ref()) || self.hosts.get(&id).is_some_and(is_stale) {
            return;
        }
        self.save(Table::Hosts, &id, "", presence.spell, &presence);
        let shown = self.hosts.get(&id).map(|host| host.view(&id));
        let host = self.hosts.entry(id.clone()).or_insert_with(|| {
            invite.iter().for_each(|invite| *self.passes.entry(invite.clone()).or_default() += 1);
            Host { presence: presence.clone(), invite, outbox: None, relay: None, leaves: None, runs: Runs::default() }
        });
        if let Some(older) = host.outbox.take_if(|_| presence.spell > host.presence.spell) {
            older.cut_off(Problem::new(
                Code::Conflict,
                "this host has connected again, which ends the older connection",
            ));
        }
        let vanished = presence.pass.is_some() && !presence.connected;
        let leaves = vanished.then(|| presence.since.max(presence.spell).max(self.started) + self.forget_after);
        if let Some(before) = std::mem::replace(&mut host.leaves, leaves) {
            self.leaving.remove(&(before, id.clone()));
        }
        self.leaving.extend(leaves.map(|leaves| (leaves, id.clone())));
        host.relay = self.source.filter(|_| presence.connected);
        host.presence = presence;
        let view = host.view(&id);
        if shown.as_ref() != Some(&view) {
            self.to_devices(&frame(&FromRelay::Host { host: view }));
        }
        self.watch_for_silence(&id);
    }

    /// An idle laptop may sleep, and a sandbox is expected to vanish.
    pub(super) fn watch_for_silence(&mut self, id: &MemberId) {
        let matters = |host: &&Host| !host.presence.connected && host.runs.busy > 0 && host.invite.is_none();
        let silence =
            |Host { presence, .. }: &Host| Silence { spell: presence.spell, since: presence.since.max(presence.spell) };
        self.page(Event::Host { host: id.clone(), silence: self.hosts.get(id).filter(matters).map(silence) });
    }

    pub(super) fn forget_vanished_hosts(&mut self) {
        while self.leaving.first().is_some_and(|(due, _)| *due <= self.now) {
            let Some((_, id)) = self.leaving.pop_first() else { break };
            if let Some(spell) = self.hosts.get(&id).map(|host| host.presence.spell) {
                self.commit(Change::HostGone { host: id, spell });
            }
        }
    }

    pub(super) fn drop_vanished_host(&mut self, id: &MemberId, spell: Millis) {
        if self.hosts.get(id).is_some_and(|host| host.invite.is_some() && host.presence.spell <= spell) {
            self.drop_host(id, Problem::new(Code::Unavailable, "this host was taken for gone; connect again"));
        }
    }

    pub(super) fn drop_host(&mut self, id: &MemberId, why: Problem) {
        let runs: Vec<_> = self.hosts.get(id).into_iter().flat_map(|host| host.runs.by_id.keys().cloned()).collect();
        runs.iter().for_each(|run| _ = self.take_run(id, run));
        let Some(host) = self.hosts.remove(id) else { return };
        host.outbox.inspect(|outbox| outbox.close(why));
        if let Some(leaves) = host.leaves {
            self.leaving.remove(&(leaves, id.clone()));
        }
        if let Some(listed) = host.invite.and_then(|invite| self.passes.get_mut(&invite)) {
            *listed -= 1;
        }
        self.delete(Table::Hosts, id, "");
        self.to_devices(&frame(&FromRelay::HostGone { host: id.clone() }));
        self.watch_for_silence(id);
    }
}

/// For one more host of a reusable invite.
fn has_place(of_invite: u32, cap: u32, of_fleet: usize) -> Result<(), Problem> {
    let message = if of_fleet >= MAX_HOSTS {
        format!("a fleet has at most {MAX_HOSTS} hosts; end some, or make another fleet")
    } else if of_invite >= cap {
        format!("this link has all of its {cap} hosts; end one, or ask an owner for a larger invite")
    } else {
        return Ok(());
    };
    Err(Problem::new(Code::Limit, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_stops_at_a_hundred_thousand_hosts_and_does_not_blame_the_invite() {
        assert_eq!(has_place(5, u32::MAX, 99_999), Ok(()));
        assert!(has_place(5, u32::MAX, 100_000).unwrap_err().message.starts_with("a fleet has at most 100000 hosts"));
    }
}
