//! A fleet's hosts: whether each is in contact, and what each is to the pager while it is not.

use super::runs::Runs;
use super::sandboxes::Departure;
use super::{Change, Fleet};
use crate::flow::outbox::{Outbox, frame};
use crate::journal::RelayId;
use crate::pager::{Event, Silence};
use crate::store::{Row, Table};
use beckon_protocol::api::{Code, Problem, StoredRecord};
use beckon_protocol::ids::MemberId;
use beckon_protocol::order::Parcel;
use beckon_protocol::roster::Pass;
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Record, Seen};
use beckon_protocol::wire::{FromRelay, HostView};
use beckon_protocol::{MAX_FRAME_BYTES, Millis};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The longest warnings of a host's health, in the widest characters, sealed and signed.
const MAX_SEEN_BYTES: usize = 32 * 1024;
/// The runs of a sandbox by which its silence can be muted. One with more is always paged.
const MAX_MUTABLE_RUNS: usize = 16;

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
    /// Its place under its invite's cap has gone to another host, and it is listed only for its cards.
    #[serde(default)]
    pub displaced: bool,
    /// It has left the list, and is known only for the finished and locked runs that are kept.
    #[serde(default)]
    pub left: bool,
}

impl Presence {
    pub fn absent(pass: Option<Signed<Pass>>, since: Millis) -> Self {
        Self { pass, seen: None, spell: 0, connected: false, online: false, since, displaced: false, left: false }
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
    /// Its key in the fleet's `leaving`.
    pub leaves: Option<Millis>,
    /// By the steady clock: when it was last in contact, or was first heard of since this relay started.
    pub absent_since: Millis,
    pub departure: Departure,
    pub runs: Runs,
}

impl Host {
    pub fn is_on(&self, outbox: &Arc<Outbox>) -> bool {
        self.outbox.as_ref().is_some_and(|own| Arc::ptr_eq(own, outbox))
    }

    fn silence(&self) -> Option<Silence> {
        if self.presence.connected || self.presence.left || self.runs.busy == 0 {
            return None;
        }
        // A sandbox is nothing but its work. A lasting host is worth a page of its own.
        let mut work = Vec::new();
        if self.invite.is_some() && self.runs.by_id.len() <= MAX_MUTABLE_RUNS {
            for run in self.runs.by_id.values().filter(|run| run.envelope.busy) {
                work.push((run.envelope.run.clone(), run.envelope.project.clone()));
            }
        }
        let Presence { spell, since, .. } = self.presence;
        Some(Silence { spell, since: since.max(spell), work })
    }

    pub fn view(&self, id: &MemberId) -> HostView {
        let Presence { pass, seen, online, since, left, .. } = self.presence.clone();
        HostView { id: id.clone(), pass, online, since, seen, left: left.then_some(true) }
    }
}

impl Fleet {
    pub fn host_views(&self) -> Vec<HostView> {
        self.hosts.iter().filter(|(_, host)| !host.presence.left).map(|(id, host)| host.view(id)).collect()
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
        let row = Row { version: self.steady, body: crate::to_json(&StoredRecord { host: id.clone(), pass, record }) };
        let key = self.key(Table::Records, id, request.as_str());
        if !self.journal.record(key.clone(), row.clone(), outbox.clone(), request) {
            return Err(Problem::new(Code::Limit, "too many audit records wait; send it again later"));
        }
        if let Some(recent) = &mut self.recent_records {
            recent.add(key, row);
        }
        Ok(())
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
        if let Some(known) = self.hosts.get(&id) {
            self.places.remove(known);
        }
        let host = self.hosts.entry(id.clone()).or_insert_with(|| Host {
            presence: presence.clone(),
            invite,
            outbox: None,
            relay: None,
            leaves: None,
            absent_since: self.steady,
            departure: Departure::Fresh,
            runs: Runs::default(),
        });
        if presence.spell > host.presence.spell {
            host.departure = Departure::Fresh;
        }
        if host.presence.connected || presence.spell > host.presence.spell || (host.presence.left && !presence.left) {
            host.absent_since = self.steady;
        }
        if let Some(older) = host.outbox.take_if(|_| presence.spell > host.presence.spell) {
            older.cut_off(Problem::new(
                Code::Conflict,
                "this host has connected again, which ends the older connection",
            ));
        }
        let vanished = presence.pass.is_some() && !presence.connected && !presence.left;
        let leaves = vanished.then_some(host.absent_since + self.forget_after);
        if let Some(before) = std::mem::replace(&mut host.leaves, leaves) {
            self.leaving.remove(&(before, id.clone()));
        }
        self.leaving.extend(leaves.map(|leaves| (leaves, id.clone())));
        host.relay = self.source.filter(|_| presence.connected);
        host.presence = presence;
        self.places.add(host);
        let view = host.view(&id);
        if view.online {
            self.confirm_runs(&id);
        }
        if shown.as_ref() != Some(&view) {
            self.to_devices(&frame(&FromRelay::Host { host: view }));
        }
        self.watch_for_silence(&id);
    }

    /// An idle laptop may sleep, and a sandbox that has finished may vanish.
    pub(super) fn watch_for_silence(&mut self, id: &MemberId) {
        self.page(Event::Host { host: id.clone(), silence: self.hosts.get(id).and_then(Host::silence) });
    }

    pub(super) fn drop_host(&mut self, id: &MemberId, why: Problem) {
        let runs: Vec<_> = self.hosts.get(id).into_iter().flat_map(|host| host.runs.by_id.keys().cloned()).collect();
        runs.iter().for_each(|run| _ = self.take_run(id, run));
        let Some(host) = self.hosts.remove(id) else { return };
        self.places.remove(&host);
        host.outbox.inspect(|outbox| outbox.close(why));
        if let Some(leaves) = host.leaves {
            self.leaving.remove(&(leaves, id.clone()));
        }
        self.delete(Table::Hosts, id, "");
        self.to_devices(&frame(&FromRelay::HostGone { host: id.clone() }));
        self.watch_for_silence(id);
    }
}
