//! Hosts that come with a reusable invite's pass: their places under its cap, and how they leave the list.
//! Giving up a place and leaving the list are apart, so that the next job costs the last one no card or page.
//! One that has left the list is remembered for as long as any of its finished or locked runs is kept.

use super::hosts::{Host, Presence};
use super::{Change, Fleet};
use crate::fleet::refusal;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::MemberId;
use beckon_protocol::roster::{Grant, Pass, RosterError};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::State;
use beckon_protocol::wire::MAX_RUNS_PER_HOST;
use std::collections::HashMap;

/// A pass is about 600 bytes.
const MAX_PASS_BYTES: usize = 2048;
/// Whatever caps the invites name.
const MAX_HOSTS: usize = 100_000;
/// Hosts that have given up their places, whether or not they have left the list. Every device is sent all of their
/// cards, so this is as many as one lasting host may have runs.
const MAX_DISPLACED: usize = MAX_RUNS_PER_HOST;
/// At the cap, a host that may still have work keeps its place for this long out of contact.
const PLACE_KEPT: Millis = 60_000;
/// A host that needs a person waits this long for one to open the app: a long weekend, or a week away.
const LONGEST_STAY: Millis = 7 * 24 * 60 * 60_000;
/// A host that stays is looked at again after `--forget-after`, within these bounds.
const LOOK_AGAIN: (Millis, Millis) = (1000, 60_000);

/// Counts the listed hosts of reusable invites.
#[derive(Default)]
pub struct Places {
    taken: HashMap<MemberId, u32>,
    displaced: usize,
}

impl Places {
    pub fn add(&mut self, host: &Host) {
        let Some(invite) = &host.invite else { return };
        if host.presence.displaced {
            self.displaced += 1;
        } else {
            *self.taken.entry(invite.clone()).or_default() += 1;
        }
    }

    pub fn remove(&mut self, host: &Host) {
        let Some(invite) = &host.invite else { return };
        if host.presence.displaced {
            self.displaced -= 1;
        } else if let Some(taken) = self.taken.get_mut(invite) {
            *taken -= 1;
        }
    }

    pub fn invites_in_use(&self) -> impl Iterator<Item = &MemberId> {
        self.taken.iter().filter(|(_, taken)| **taken > 0).map(|(invite, _)| invite)
    }
}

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

impl Fleet {
    /// Gives a place to a host that shows a pass, within its invite's expiry and cap.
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
        let taken = self.places.taken.get(invite_id).copied().unwrap_or(0);
        if let Err(full) = has_place(taken, cap, self.hosts.len()) {
            let absent = self.next_to_give_way(invite_id).ok_or(full)?;
            self.displace(&absent);
        }
        let presence = match self.hosts.get(id) {
            Some(known) => Presence { displaced: false, left: false, ..known.presence.clone() },
            None => Presence::absent(Some(pass.clone()), self.now),
        };
        self.commit(Change::Presence { host: id.clone(), presence });
        Ok(())
    }

    fn absent_hosts(&self) -> impl Iterator<Item = (&MemberId, &Host)> {
        self.leaving.iter().filter_map(|(_, id)| self.hosts.get_key_value(id))
    }

    fn next_to_give_way(&self, invite: &MemberId) -> Option<MemberId> {
        let gives_way = |host: &Host| {
            let has_place = host.invite.as_ref() == Some(invite) && !host.presence.displaced;
            let is_finished = host.presence.spell > 0 && host.runs.busy == 0;
            let is_long_gone = host.absent_since + PLACE_KEPT <= self.steady;
            has_place && (is_finished || is_long_gone)
        };
        self.absent_hosts().find(|(_, host)| gives_way(host)).map(|(id, _)| id.clone())
    }

    fn displace(&mut self, id: &MemberId) {
        if self.hosts.get(id).is_some_and(|host| host.runs.by_id.is_empty()) {
            return self.forget(id);
        }
        self.change_presence(id, |before, _| Presence { displaced: true, ..before.clone() });
        self.limit_displaced(MAX_DISPLACED);
    }

    /// A host with a locked run never goes.
    fn limit_displaced(&mut self, most: usize) {
        if self.places.displaced <= most {
            return;
        }
        let may_go = |(id, host): &(&MemberId, &Host)| {
            host.presence.displaced && !host.runs.by_id.keys().any(|run| self.is_locked(id, run))
        };
        let worth = |(id, host): &(&MemberId, &Host)| {
            let is_listed = !host.presence.left;
            let is_paging = is_listed && self.is_paging(id, host);
            (is_paging, is_listed && needs_person(host), host.absent_since, host.presence.since)
        };
        if let Some(id) = self.hosts.iter().filter(may_go).min_by_key(worth).map(|(id, _)| id.clone()) {
            self.forget(&id);
        }
    }

    /// Its finished and locked runs stay.
    fn take_off_the_list(&mut self, id: &MemberId) {
        let Some(host) = self.hosts.get(id) else { return };
        let unfinished = host.runs.by_id.iter().filter(|(_, run)| run.envelope.state != State::Done);
        let (locked, dropped): (Vec<_>, Vec<_>) =
            unfinished.map(|(run, _)| run.clone()).partition(|run| self.is_locked(id, run));
        if dropped.len() == host.runs.by_id.len() {
            return self.forget(id);
        }
        if !host.presence.left {
            self.change_presence(id, |before, _| Presence { displaced: true, left: true, ..before.clone() });
        }
        for run in dropped {
            self.commit(Change::RunGone { host: id.clone(), run });
        }
        for run in locked {
            self.set_confirmed(id, &run, false);
        }
    }

    /// Of those that have left the list, now that runs have grown old or been unlocked.
    pub(super) fn forget_emptied_hosts(&mut self) {
        let left: Vec<_> = self.hosts.iter().filter(|(_, host)| host.presence.left).map(|(id, _)| id.clone()).collect();
        for id in left {
            self.take_off_the_list(&id);
        }
    }

    pub(super) fn forget_vanished_hosts(&mut self) {
        while self.leaving.first().is_some_and(|(due, _)| *due <= self.steady) {
            let Some((_, id)) = self.leaving.pop_first() else { break };
            let Some(host) = self.hosts.get(&id) else { continue };
            let Some((departure, until)) = self.stay(&id, host) else {
                self.take_off_the_list(&id);
                self.limit_displaced(MAX_DISPLACED);
                continue;
            };
            if let Some(host) = self.hosts.get_mut(&id) {
                host.departure = departure;
                host.leaves = Some(until);
                self.leaving.insert((until, id));
            }
        }
    }

    /// For a host whose time is up: why it stays, and until when. It waits for its pages to go out, then
    /// for someone to look at the app, and then gives them as long again to read its cards.
    fn stay(&self, id: &MemberId, host: &Host) -> Option<(Departure, Millis)> {
        if host.absent_since + LONGEST_STAY <= self.steady {
            return None;
        }
        let look_again = self.steady + self.forget_after.clamp(LOOK_AGAIN.0, LOOK_AGAIN.1);
        if self.is_paging(id, host) {
            return Some((Departure::Paging, look_again));
        }
        match host.departure {
            Departure::Fresh if !needs_person(host) => None,
            Departure::Fresh | Departure::Paging => Some((Departure::Unseen(self.now), look_again)),
            Departure::Unseen(since) if self.looked_until < since => Some((host.departure, look_again)),
            Departure::Unseen(_) => Some((Departure::Seen(self.steady), look_again)),
            Departure::Seen(at) if self.steady < at + self.forget_after => {
                Some((host.departure, at + self.forget_after))
            }
            Departure::Seen(_) => None,
        }
    }

    fn is_paging(&self, id: &MemberId, host: &Host) -> bool {
        self.pager.has_pages_coming(id, host.runs.by_id.keys())
    }

    fn forget(&mut self, id: &MemberId) {
        if let Some(host) = self.hosts.get(id) {
            self.commit(Change::HostGone { host: id.clone(), spell: host.presence.spell });
        }
    }

    pub(super) fn drop_vanished_host(&mut self, id: &MemberId, spell: Millis) {
        if self.hosts.get(id).is_some_and(|host| host.invite.is_some() && host.presence.spell <= spell) {
            self.drop_host(id, Problem::new(Code::Unavailable, "this host was taken for gone; connect again"));
        }
    }
}

/// It went in mid-work, or with a failure on a card.
fn needs_person(host: &Host) -> bool {
    let mut alerts = host.runs.by_id.values().flat_map(|run| &run.envelope.alerts);
    host.runs.busy > 0 || alerts.any(|alert| !alert.quiet)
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
mod tests;
