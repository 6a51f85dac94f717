//! Hosts that come with a reusable invite's pass: their places under its cap, and how they leave the list.
//! Giving up a place and leaving the list are apart, so that the next job costs the last one no card or page.
//! One that has left the list is remembered for as long as any of its finished or locked runs is kept.

use super::hosts::{Departure, Host};
use super::{Change, Fleet, Listing, Presence, refusal};
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::MemberId;
use beckon_protocol::roster::{Grant, Pass, RosterError};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::State;
use beckon_protocol::wire::MAX_RUNS_PER_HOST;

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

impl Fleet {
    /// Gives a place to a host that has none, within its invite's expiry and cap.
    pub(super) fn show_pass(&mut self, id: &MemberId, pass: &Signed<Pass>) -> Result<(), Problem> {
        if !self
            .who(id, self.now())
            .is_err_and(|problem| problem.code == Code::UnknownMember)
        {
            return Ok(());
        }
        let roster = self.roster.clone();
        let keys = roster
            .check_pass(pass)
            .map_err(|error| refusal(error, &roster))?;
        let invite = pass
            .header()
            .ok()
            .and_then(|header| roster.invites().get_key_value(&header.kid));
        let (invite_id, invite) = invite
            .filter(|_| keys.id() == *id && pass.as_str().len() <= MAX_PASS_BYTES)
            .ok_or_else(|| refusal(RosterError::BadKeys, &roster))?;
        invite
            .admits(self.now())
            .map_err(|error| refusal(error, &roster))?;
        self.require_room_to_store()?;
        let cap = if let Grant::Hosts { cap } = invite.grant {
            cap
        } else {
            0
        };
        if let Err(full) = has_place(
            self.hosts.places().taken(invite_id),
            cap,
            self.hosts.count(),
        ) {
            let absent = self.next_to_give_way(invite_id).ok_or(full)?;
            self.displace(&absent);
        }
        let presence = match self.hosts.presence(id) {
            Some(known) => Presence {
                listing: Listing::Listed,
                ..known
            },
            None => Presence::absent(Some(pass.clone()), self.now()),
        };
        self.change_presence(id, presence);
        Ok(())
    }

    fn next_to_give_way(&self, invite: &MemberId) -> Option<MemberId> {
        for (id, host) in self.hosts.vanished() {
            let is_finished = host.presence().connected_at > 0 && !host.runs().has_busy();
            let is_long_gone = host.absent_since() + PLACE_KEPT <= self.steady();
            if host.invite() == Some(invite) && host.has_place() && (is_finished || is_long_gone) {
                return Some(id.clone());
            }
        }
        None
    }

    fn displace(&mut self, id: &MemberId) {
        let Some(host) = self.hosts.get(id) else {
            return;
        };
        if host.runs().count() == 0 {
            return self.forget(id);
        }
        self.change_presence(
            id,
            Presence {
                listing: Listing::Displaced,
                ..host.presence().clone()
            },
        );
        self.limit_displaced(MAX_DISPLACED);
    }

    /// A host with a locked run never goes.
    fn limit_displaced(&mut self, most: usize) {
        if self.hosts.places().displaced() <= most {
            return;
        }
        let may_go = |(id, host): &(&MemberId, &Host)| {
            !host.has_place() && !host.runs().ids().any(|run| self.is_locked(id, run))
        };
        let worth = |(id, host): &(&MemberId, &Host)| {
            let is_listed = !host.is_unlisted();
            let is_paging = is_listed && self.is_paging(id, host);
            (
                is_paging,
                is_listed && needs_person(host),
                host.absent_since(),
                host.presence().since,
            )
        };
        if let Some(id) = self
            .hosts
            .iter()
            .filter(may_go)
            .min_by_key(worth)
            .map(|(id, _)| id.clone())
        {
            self.forget(&id);
        }
    }

    /// Its finished and locked runs stay.
    fn take_off_the_list(&mut self, id: &MemberId) {
        let Some(host) = self.hosts.get(id) else {
            return;
        };
        let unfinished = host
            .runs()
            .iter()
            .map(|run| run.envelope())
            .filter(|envelope| envelope.state != State::Done);
        let (locked, dropped): (Vec<_>, Vec<_>) = unfinished
            .map(|envelope| envelope.run.clone())
            .partition(|run| self.is_locked(id, run));
        if dropped.len() == host.runs().count() {
            return self.forget(id);
        }
        if !host.is_unlisted() {
            self.change_presence(
                id,
                Presence {
                    listing: Listing::Unlisted,
                    ..host.presence().clone()
                },
            );
        }
        for run in dropped {
            self.commit(Change::RunGone {
                host: id.clone(),
                run,
            });
        }
        for run in locked {
            self.set_confirmed(id, &run, false);
        }
    }

    /// Of those that have left the list, now that runs have grown old or been unlocked.
    pub(super) fn forget_emptied_hosts(&mut self) {
        let unlisted = self.hosts.iter().filter(|(_, host)| host.is_unlisted());
        for id in unlisted.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.take_off_the_list(&id);
        }
    }

    pub(super) fn forget_vanished_hosts(&mut self) {
        while let Some(id) = self.hosts.pop_leaving(self.steady()) {
            if let Some((departure, until)) = self.stay(&id) {
                self.hosts.postpone_leaving(&id, departure, until);
            } else {
                self.take_off_the_list(&id);
                self.limit_displaced(MAX_DISPLACED);
            }
        }
    }

    /// For a host whose time is up: why it stays, and until when. It waits for its pages to go out, then
    /// for someone to look at the app, and then gives them as long again to read its cards.
    fn stay(&self, id: &MemberId) -> Option<(Departure, Millis)> {
        let host = self.hosts.get(id)?;
        let steady = self.steady();
        if host.absent_since() + LONGEST_STAY <= steady {
            return None;
        }
        let forget_after = self.hosts.forget_after();
        let look_again = steady + forget_after.clamp(LOOK_AGAIN.0, LOOK_AGAIN.1);
        if self.is_paging(id, host) {
            return Some((Departure::Paging, look_again));
        }
        match host.departure() {
            Departure::Fresh if !needs_person(host) => None,
            Departure::Fresh | Departure::Paging => {
                Some((Departure::Unseen(self.now()), look_again))
            }
            Departure::Unseen(since) if self.reach.has_looked_since(since) => {
                Some((Departure::Seen(steady), look_again))
            }
            Departure::Unseen(since) => Some((Departure::Unseen(since), look_again)),
            Departure::Seen(at) if steady < at + forget_after => {
                Some((Departure::Seen(at), at + forget_after))
            }
            Departure::Seen(_) => None,
        }
    }

    fn is_paging(&self, id: &MemberId, host: &Host) -> bool {
        self.pager.has_pages_coming(id, host.runs().ids())
    }

    fn forget(&mut self, id: &MemberId) {
        if let Some(host) = self.hosts.get(id) {
            self.commit(Change::HostGone {
                host: id.clone(),
                connected_at: host.presence().connected_at,
            });
        }
    }

    pub(super) fn drop_vanished_host(&mut self, id: &MemberId, connected_at: Millis) {
        let Some(host) = self.hosts.get(id) else {
            return;
        };
        if host.invite().is_some() && host.presence().connected_at <= connected_at {
            self.drop_host(
                id,
                Problem::new(
                    Code::Unavailable,
                    "this host was taken for gone; connect again",
                ),
            );
        }
    }
}

/// It went in mid-work, or with a failure on a card.
fn needs_person(host: &Host) -> bool {
    let mut alerts = host.runs().iter().flat_map(|run| &run.envelope().alerts);
    host.runs().has_busy() || alerts.any(|alert| !alert.quiet)
}

/// For one more host of a reusable invite.
fn has_place(of_invite: u32, cap: u32, of_fleet: usize) -> Result<(), Problem> {
    let message = if of_fleet >= MAX_HOSTS {
        format!("a fleet has at most {MAX_HOSTS} hosts; end some, or make another fleet")
    } else if of_invite >= cap {
        format!(
            "this link has all of its {cap} hosts; end one, or ask an owner for a larger invite"
        )
    } else {
        return Ok(());
    };
    Err(Problem::new(Code::Limit, message))
}

#[cfg(test)]
mod tests;
