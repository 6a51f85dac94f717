//! Reading a fleet back from the store, at the start and whenever this relay may have missed what the others did, and
//! writing it all again. What is newer in memory stays.

use super::{Change, Effect, Fleet, Item, Key, Kind, SignedMark, Source, Stored};
use crate::pager::Event;
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, RunId};
use beckon_protocol::roster::{Roster, RosterError};
use std::collections::{BTreeSet, HashMap};

/// What the store has that cannot be used as things stand.
#[derive(Default)]
pub struct Unplaced {
    /// Of members whose entries the stored roster has lost.
    items: Vec<Item>,
    /// On runs that their hosts have yet to send again.
    marks: HashMap<(MemberId, RunId), SignedMark>,
    /// Any of these may have been a lock.
    unreadable_marks: BTreeSet<Key>,
}

impl Unplaced {
    pub fn has_unreadable_mark(&self, host: &MemberId, run: &RunId) -> bool {
        !self.unreadable_marks.is_empty()
            && self
                .unreadable_marks
                .contains(&Key::new(Kind::Mark, host, run.as_str()))
    }
}

impl Fleet {
    pub(super) fn restore(&mut self, stored: Stored, flushed: Millis) {
        let mut keys: BTreeSet<Key> = stored.items.iter().map(Item::key).collect();
        keys.extend(stored.unreadable.iter().cloned());
        self.delete_rows_of_removed_devices(&keys);
        for change in self.runs_missing_from(&keys, flushed) {
            self.apply_from(Source::Store, change);
        }

        let mut items: Vec<Item> = stored
            .items
            .into_iter()
            .filter_map(|item| self.as_believed(item))
            .collect();
        items.sort_by_cached_key(|item| match item {
            Item::Page(page) => (Kind::Page, page.view.updated),
            other => (other.key().kind, 0),
        });
        let unreadable_marks = stored
            .unreadable
            .into_iter()
            .filter(|key| key.kind == Kind::Mark)
            .collect();
        self.unplaced = Unplaced {
            unreadable_marks,
            ..Unplaced::default()
        };
        for item in items {
            self.place(item);
        }
        self.page(Event::Restored);
    }

    /// What a stored item is worth beside what this relay knows for itself.
    fn as_believed(&self, item: Item) -> Option<Item> {
        match item {
            // The store cannot tell that a host is still connected. Its relay will, if it lives.
            Item::Host { id, presence } => {
                let is_known = self
                    .hosts
                    .get(&id)
                    .is_some_and(|host| host.presence().connected_at == presence.connected_at);
                if is_known && presence.is_connected() {
                    return None;
                }
                Some(Item::Host {
                    id,
                    presence: presence.ended(self.now()),
                })
            }
            // A host that is connected here has told this relay more than the store knows.
            Item::Run { host, .. } if self.hosts.connection(&host).is_some() => None,
            other => Some(other),
        }
    }

    /// Takes a longer roster, and with it the stored items of any members that it brings back.
    pub(super) fn adopt(&mut self, roster: Roster) {
        self.set_roster(roster);
        for item in std::mem::take(&mut self.unplaced.items) {
            self.place(item);
        }
    }

    pub(super) fn place_mark(&mut self, host: &MemberId, run: &RunId) {
        if !self.unplaced.marks.is_empty()
            && let Some(mark) = self.unplaced.marks.remove(&(host.clone(), run.clone()))
        {
            self.place(Item::Mark(mark));
        }
    }

    fn place(&mut self, item: Item) {
        match item {
            Item::Mark(stored)
                if self
                    .hosts
                    .run(&stored.mark.host, &stored.mark.run)
                    .is_none() =>
            {
                self.unplaced
                    .marks
                    .insert((stored.mark.host.clone(), stored.mark.run.clone()), stored);
            }
            item if self.is_of_unknown_member(&item) => self.unplaced.items.push(item),
            item => self.apply_from(Source::Store, Change::Set(item)),
        }
    }

    fn is_of_unknown_member(&self, item: &Item) -> bool {
        let has_pass = matches!(item, Item::Host { presence, .. } if presence.pass.is_some());
        let member = item.key().member;
        !has_pass
            && matches!(self.roster.member(&member), Err(RosterError::Unknown))
            && self.hosts.get(&member).is_none()
    }

    /// A failover can undo their deletion.
    fn delete_rows_of_removed_devices(&mut self, stored: &BTreeSet<Key>) {
        for key in stored {
            let is_removed = matches!(self.roster.member(&key.member), Err(RosterError::Removed));
            if is_removed && matches!(key.kind, Kind::Device | Kind::Delivery) {
                self.emit(Effect::Delete(key.clone()));
            }
        }
    }

    /// The runs that another relay has deleted.
    fn runs_missing_from(&self, stored: &BTreeSet<Key>, flushed: Millis) -> Vec<Change> {
        let mut gone = Vec::new();
        for (id, host) in self
            .hosts
            .iter()
            .filter(|(_, host)| host.connection().is_none())
        {
            for run in host.runs().iter().filter(|run| run.received_at() < flushed) {
                let run = &run.envelope().run;
                if !stored.contains(&Key::new(Kind::Run, id, run.as_str())) {
                    gone.push(Change::RunGone {
                        host: id.clone(),
                        run: run.clone(),
                    });
                }
            }
        }
        gone
    }

    pub(super) fn store_again(&mut self) {
        let mut items = Vec::new();
        for (id, host) in self.hosts.iter() {
            items.push(Item::Host {
                id: id.clone(),
                presence: host.presence().clone(),
            });
            for run in host.runs().iter() {
                items.extend(run.report().map(|report| Item::Run {
                    host: id.clone(),
                    report,
                }));
                items.extend(run.mark().cloned().map(Item::Mark));
            }
        }
        for (id, device) in self.devices.iter() {
            items.push(Item::Device {
                id: id.clone(),
                settings: device.settings().clone(),
            });
            items.push(Item::Delivery {
                device: id.clone(),
                record: device.pushes().clone(),
            });
        }
        items.extend(self.pager.stored_pages().cloned().map(Item::Page));
        for item in items {
            self.save(item);
        }
    }
}
