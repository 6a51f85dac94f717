//! Reading a fleet back from the store: at the start, and whenever this relay may have missed what the
//! others did. What is newer in memory stays.

use super::{Change, Fleet, Stored};
use crate::pager::Event;
use crate::store::Table;
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, RunId};
use beckon_protocol::roster::{Roster, RosterError};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use std::collections::{HashMap, HashSet};

/// What the store has that cannot be used as things stand.
#[derive(Default)]
pub struct Unplaced {
    /// Of members whose entries the stored roster has lost.
    changes: Vec<Change>,
    /// On runs that their hosts have yet to send again.
    marks: HashMap<(MemberId, RunId), Signed<Mark>>,
    /// The runs whose marks cannot be read. Any of those may have been a lock.
    unreadable_marks: HashSet<(MemberId, String)>,
}

impl Unplaced {
    pub fn has_unreadable_mark(&self, host: &MemberId, run: &RunId) -> bool {
        !self.unreadable_marks.is_empty() && self.unreadable_marks.contains(&(host.clone(), run.to_string()))
    }
}

impl Fleet {
    /// All that this relay knew before `flushed`, by the steady clock, was in the store when it was read.
    pub fn restore(&mut self, stored: Stored, flushed: Millis) {
        self.delete_rows_of_removed_devices(&stored);
        let mut changes = self.runs_gone_from(&stored, flushed);
        for (host, presence) in stored.hosts {
            // The store cannot tell that a host is still connected. Its relay will, if it lives.
            let is_known = self.hosts.get(&host).is_some_and(|known| known.presence.spell == presence.spell);
            if !(is_known && presence.connected) {
                changes.push(Change::Presence { host, presence: presence.ended(self.now) });
            }
        }
        changes.extend(stored.devices.into_iter().map(|(device, settings)| Change::Settings { device, settings }));
        changes.extend(stored.pushes.into_iter().map(|(device, record)| Change::Pushes { device, record }));
        let runs = stored.runs.into_iter().filter(|(host, _)| self.is_elsewhere(host));
        changes.extend(runs.map(|(host, report)| Change::Report { host, report }));
        changes.extend(stored.marks.into_iter().map(|(_, mark)| Change::Mark(mark)));
        let mut pages = stored.pages;
        pages.sort_by_key(|(_, page)| page.view.updated);
        changes.extend(pages.into_iter().map(|(_, page)| Change::Page(page)));

        let marks = stored.unreadable.into_iter().filter(|key| key.table == Table::Marks);
        let unreadable_marks = marks.map(|key| (key.member, key.id)).collect();
        self.unplaced = Unplaced { unreadable_marks, ..Unplaced::default() };
        self.place(changes);
        self.page(Event::Restored);
    }

    /// Takes a longer roster, and with it the stored rows of any members that it brings back.
    pub fn adopt(&mut self, roster: Roster) {
        self.set_roster(roster);
        let changes = std::mem::take(&mut self.unplaced.changes);
        self.place(changes);
    }

    pub(super) fn place_mark(&mut self, host: &MemberId, run: &RunId) {
        if !self.unplaced.marks.is_empty()
            && let Some(mark) = self.unplaced.marks.remove(&(host.clone(), run.clone()))
        {
            self.place(vec![Change::Mark(mark)]);
        }
    }

    fn place(&mut self, changes: Vec<Change>) {
        for change in changes {
            if self.is_of_unknown_member(&change) {
                self.unplaced.changes.push(change);
            } else if let Change::Mark(signed) = &change
                && let Ok(mark) = signed.unverified()
                && self.run(&mark.host, &mark.run).is_none()
            {
                self.unplaced.marks.insert((mark.host, mark.run), signed.clone());
            } else {
                self.acting_for(None, |fleet| fleet.apply(change));
            }
        }
    }

    fn is_of_unknown_member(&self, change: &Change) -> bool {
        let member = match change {
            Change::Presence { host, presence } if presence.pass.is_none() => host,
            Change::Report { host, .. } => host,
            Change::Settings { device, .. } | Change::Pushes { device, .. } => device,
            Change::Page(page) => &page.view.device,
            _ => return false,
        };
        matches!(self.roster.member(member), Err(RosterError::Unknown)) && !self.hosts.contains_key(member)
    }

    /// A failover can undo their deletion.
    fn delete_rows_of_removed_devices(&self, stored: &Stored) {
        for key in &stored.device_keys {
            if matches!(self.roster.member(&key.member), Err(RosterError::Removed)) {
                self.journal.put(key.clone(), None);
            }
        }
    }

    /// The runs that another relay has deleted.
    fn runs_gone_from(&self, stored: &Stored, flushed: Millis) -> Vec<Change> {
        let mut kept: HashSet<_> =
            stored.runs.iter().map(|(host, report)| (host, report.envelope.run.as_str())).collect();
        let unreadable = stored.unreadable.iter().filter(|key| key.table == Table::Runs);
        kept.extend(unreadable.map(|key| (&key.member, key.id.as_str())));
        let mut gone = Vec::new();
        for (host, known) in self.hosts.iter().filter(|(host, _)| self.is_elsewhere(host)) {
            for (id, run) in &known.runs.by_id {
                if run.at < flushed && !kept.contains(&(host, id.as_str())) {
                    gone.push(Change::RunGone { host: host.clone(), run: id.clone() });
                }
            }
        }
        gone
    }

    /// A host that is connected here has told this relay more than the store knows.
    fn is_elsewhere(&self, host: &MemberId) -> bool {
        self.hosts.get(host).is_none_or(|host| host.outbox.is_none())
    }
}
