//! A fleet's hosts with their runs, and the totals and queues that are kept in step with them.

use super::runs::{HeldRun, Runs};
use super::{ConnectionId, Listing, Presence, RelayId, SignedMark, Source};
use crate::pager::Silence;
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, RunId};
use beckon_protocol::wire::HostView;
use std::collections::{BTreeSet, HashMap};

/// The runs of a sandbox by which its silence can be muted. One with more is always paged.
const MAX_MUTABLE_RUNS: usize = 16;

/// How far a vanished host has come towards leaving the list.
#[derive(Clone, Copy)]
pub enum Departure {
    Fresh,
    /// A page about it has yet to go out.
    Paging,
    /// Since this time it has waited for someone to look at the app.
    Unseen(Millis),
    /// Someone had by this time, on the steady clock.
    Seen(Millis),
}

pub struct Host {
    presence: Presence,
    /// The reusable invite that signed its pass.
    invite: Option<MemberId>,
    /// If it is connected to this relay.
    connection: Option<ConnectionId>,
    /// If it is connected to another.
    relay: Option<RelayId>,
    /// Its key in [`Hosts::leaving`].
    leaves_at: Option<Millis>,
    /// By the steady clock: when it was last in contact, or was first heard of since this relay started.
    absent_since: Millis,
    departure: Departure,
    runs: Runs,
}

impl Host {
    pub fn presence(&self) -> &Presence {
        &self.presence
    }

    pub fn invite(&self) -> Option<&MemberId> {
        self.invite.as_ref()
    }

    pub fn connection(&self) -> Option<ConnectionId> {
        self.connection
    }

    pub fn relay(&self) -> Option<RelayId> {
        self.relay
    }

    pub fn absent_since(&self) -> Millis {
        self.absent_since
    }

    pub fn departure(&self) -> Departure {
        self.departure
    }

    pub fn runs(&self) -> &Runs {
        &self.runs
    }

    /// Whether it counts towards its invite's cap, if it has one.
    pub fn has_place(&self) -> bool {
        self.presence.listing == Listing::Listed
    }

    pub fn is_unlisted(&self) -> bool {
        self.presence.listing == Listing::Unlisted
    }

    /// An idle laptop may sleep, and a sandbox that has finished may vanish.
    pub fn silence(&self) -> Option<Silence> {
        if self.presence.is_connected() || self.is_unlisted() || !self.runs.has_busy() {
            return None;
        }
        // A sandbox is nothing but its work. A lasting host is worth a page of its own.
        let mut work = Vec::new();
        if self.invite.is_some() && self.runs.count() <= MAX_MUTABLE_RUNS {
            for envelope in self.runs.iter().map(HeldRun::envelope) {
                if envelope.busy {
                    work.push((envelope.run.clone(), envelope.project.clone()));
                }
            }
        }
        let Presence {
            connected_at,
            since,
            ..
        } = self.presence;
        Some(Silence {
            connected_at,
            since: since.max(connected_at),
            work,
        })
    }

    pub fn view(&self, id: &MemberId) -> HostView {
        HostView {
            id: id.clone(),
            pass: self.presence.pass.clone(),
            online: self.presence.is_online(),
            since: self.presence.since,
            seen: self.presence.seen.clone(),
            left: self.is_unlisted().then_some(true),
        }
    }
}

/// Counts the hosts of reusable invites.
#[derive(Default)]
pub struct Places {
    taken: HashMap<MemberId, u32>,
    displaced: usize,
}

impl Places {
    pub fn taken(&self, invite: &MemberId) -> u32 {
        self.taken.get(invite).copied().unwrap_or(0)
    }

    /// Hosts that have given up their places, whether or not they have left the list.
    pub fn displaced(&self) -> usize {
        self.displaced
    }

    pub fn invites_in_use(&self) -> impl Iterator<Item = &MemberId> {
        self.taken
            .iter()
            .filter(|(_, taken)| **taken > 0)
            .map(|(invite, _)| invite)
    }

    fn add(&mut self, host: &Host) {
        let Some(invite) = &host.invite else { return };
        if host.has_place() {
            *self.taken.entry(invite.clone()).or_default() += 1;
        } else {
            self.displaced += 1;
        }
    }

    fn remove(&mut self, host: &Host) {
        let Some(invite) = &host.invite else { return };
        if !host.has_place() {
            self.displaced -= 1;
        } else if let Some(taken) = self.taken.get_mut(invite) {
            *taken -= 1;
        }
    }
}

pub struct Hosts {
    by_id: HashMap<MemberId, Host>,
    /// Hosts with a pass that are out of contact, by when they leave the list on the steady clock.
    leaving: BTreeSet<(Millis, MemberId)>,
    forget_after: Millis,
    places: Places,
    /// The sums over all runs.
    waiting: u32,
    bytes: usize,
}

impl Hosts {
    pub fn new(forget_after: Millis) -> Self {
        Self {
            by_id: HashMap::new(),
            leaving: BTreeSet::new(),
            forget_after,
            places: Places::default(),
            waiting: 0,
            bytes: 0,
        }
    }

    pub fn get(&self, id: &MemberId) -> Option<&Host> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&MemberId, &Host)> {
        self.by_id.iter()
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn presence(&self, id: &MemberId) -> Option<Presence> {
        Some(self.get(id)?.presence.clone())
    }

    pub fn run(&self, host: &MemberId, run: &RunId) -> Option<&HeldRun> {
        self.get(host)?.runs.get(run)
    }

    pub fn connection(&self, id: &MemberId) -> Option<ConnectionId> {
        self.get(id)?.connection
    }

    pub fn connections(&self) -> impl Iterator<Item = (&MemberId, ConnectionId)> {
        self.by_id
            .iter()
            .filter_map(|(id, host)| Some((id, host.connection?)))
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    pub fn forget_after(&self) -> Millis {
        self.forget_after
    }

    pub fn waiting(&self) -> u32 {
        self.waiting
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set_connection(&mut self, id: &MemberId, connection: Option<ConnectionId>) {
        if let Some(host) = self.by_id.get_mut(id) {
            host.connection = connection;
        }
    }

    /// Adds the host if it is new. Gives its connection to this relay, if a later one has replaced that.
    pub(super) fn set_presence(
        &mut self,
        id: &MemberId,
        presence: Presence,
        source: Source,
        steady: Millis,
    ) -> Option<ConnectionId> {
        let mut host = self.take(id).unwrap_or_else(|| Host {
            presence: presence.clone(),
            invite: presence.invite(),
            connection: None,
            relay: None,
            leaves_at: None,
            absent_since: steady,
            departure: Departure::Fresh,
            runs: Runs::default(),
        });
        let has_reconnected = presence.connected_at > host.presence.connected_at;
        let is_listed = presence.listing != Listing::Unlisted;
        let mut replaced = None;
        if has_reconnected {
            host.departure = Departure::Fresh;
            replaced = host.connection.take();
        }
        if host.presence.is_connected() || has_reconnected || (host.is_unlisted() && is_listed) {
            host.absent_since = steady;
        }
        let has_vanished = presence.pass.is_some() && !presence.is_connected() && is_listed;
        host.leaves_at = has_vanished.then_some(host.absent_since + self.forget_after);
        host.relay = match source {
            Source::Relay(relay) if presence.is_connected() => Some(relay),
            _ => None,
        };
        host.presence = presence;
        self.put(id, host);
        replaced
    }

    /// It must have no runs left.
    pub fn remove(&mut self, id: &MemberId) -> Option<Host> {
        self.take(id)
    }

    /// The sandboxes that are out of contact, and still listed: the next to leave first.
    pub fn vanished(&self) -> impl Iterator<Item = (&MemberId, &Host)> {
        self.leaving
            .iter()
            .filter_map(|(_, id)| self.by_id.get_key_value(id))
    }

    /// By the steady clock.
    pub fn next_leaving(&self) -> Option<Millis> {
        self.leaving.first().map(|(due, _)| *due)
    }

    /// Takes from the queue a host whose time is up.
    pub fn pop_leaving(&mut self, steady: Millis) -> Option<MemberId> {
        if self.next_leaving()? > steady {
            return None;
        }
        self.leaving.pop_first().map(|(_, id)| id)
    }

    pub fn postpone_leaving(&mut self, id: &MemberId, departure: Departure, until: Millis) {
        if let Some(mut host) = self.take(id) {
            host.departure = departure;
            host.leaves_at = Some(until);
            self.put(id, host);
        }
    }

    /// Gives the run that it replaces.
    pub fn insert_run(&mut self, host: &MemberId, run: HeldRun) -> Option<HeldRun> {
        let replaced = self.remove_run(host, &run.envelope().run);
        let runs = &mut self.by_id.get_mut(host)?.runs;
        self.waiting += run.waiting();
        self.bytes += run.bytes();
        runs.insert(run);
        replaced
    }

    pub fn remove_run(&mut self, host: &MemberId, id: &RunId) -> Option<HeldRun> {
        let run = self.by_id.get_mut(host)?.runs.remove(id)?;
        self.waiting -= run.waiting();
        self.bytes -= run.bytes();
        Some(run)
    }

    pub fn set_mark(&mut self, mark: SignedMark) {
        if let Some(host) = self.by_id.get_mut(&mark.mark.host) {
            host.runs.set_mark(mark);
        }
    }

    /// Gives whether that is news.
    pub fn set_confirmed(&mut self, host: &MemberId, run: &RunId, confirmed: bool) -> bool {
        self.by_id
            .get_mut(host)
            .is_some_and(|host| host.runs.set_confirmed(run, confirmed))
    }

    /// Out of the map, the count of places and the queue.
    fn take(&mut self, id: &MemberId) -> Option<Host> {
        let host = self.by_id.remove(id)?;
        self.places.remove(&host);
        if let Some(leaves_at) = host.leaves_at {
            self.leaving.remove(&(leaves_at, id.clone()));
        }
        Some(host)
    }

    fn put(&mut self, id: &MemberId, host: Host) {
        self.places.add(&host);
        if let Some(leaves_at) = host.leaves_at {
            self.leaving.insert((leaves_at, id.clone()));
        }
        self.by_id.insert(id.clone(), host);
    }
}
