//! What a device asks the relay to keep: its push subscription, and what it wishes to be paged for.

use super::{Change, Fleet, Item, Settings};
use crate::pager::delivery::Attempts;
use crate::pager::{Event, Wishes};
use beckon_protocol::api::{Code, NewPaging, Problem};
use beckon_protocol::ids::MemberId;
use beckon_protocol::page::Subscription;
use beckon_protocol::wire::FromRelay;
use beckon_protocol::{MINUTE, Millis};

/// How far a host's clock may lag, and its word of a person at a terminal still count as later than Away began.
const CLOCK_SLACK: Millis = MINUTE;

impl Fleet {
    /// The subscription is gone once the push service has retired it, which a browser does not notice by itself.
    pub fn settings(&self, id: &MemberId) -> Settings {
        self.devices
            .get(id)
            .map(|device| device.settings().clone())
            .unwrap_or_default()
    }

    pub(super) fn replace_paging(&mut self, id: &MemberId, new: NewPaging) -> Result<(), Problem> {
        let settings = self.settings(id);
        if new.replaces.is_some_and(|read| read != settings.paging) {
            return Err(Problem::new(
                Code::Conflict,
                "another window changed these settings first; try again",
            ));
        }
        Wishes::new(new.paging.clone())
            .map_err(|message| Problem::new(Code::BadRequest, message))?;
        self.change_settings(
            id,
            Settings {
                paging: new.paging,
                ..settings
            },
        );
        Ok(())
    }

    pub(super) fn subscribe(&mut self, id: &MemberId, subscription: Option<Subscription>) {
        let settings = self.settings(id);
        let is_new = settings.subscription != subscription;
        self.change_settings(
            id,
            Settings {
                subscription,
                ..settings
            },
        );
        if is_new {
            self.change_attempts(id, |attempts| *attempts = Attempts::default());
        }
    }

    /// Somebody was at a terminal of this host at that time, by its clock. In a team, that was the host's person.
    pub(super) fn end_away(&mut self, host: &MemberId, at_desk: Millis) {
        let is_alone = self.roster.people().len() < 2;
        let mut back = Vec::new();
        for (id, device) in self.devices.iter() {
            let since = device.settings().paging.away_since;
            let is_theirs = is_alone || self.person_of(id) == self.person_of(host);
            if is_theirs && since.is_some_and(|since| since <= at_desk.saturating_add(CLOCK_SLACK))
            {
                back.push((id.clone(), device.settings().clone()));
            }
        }
        for (id, mut settings) in back {
            settings.paging.away_since = None;
            self.change_settings(&id, settings);
        }
    }

    fn change_settings(&mut self, id: &MemberId, mut settings: Settings) {
        settings.changed_at = self.now().max(settings.changed_at + 1);
        self.commit(Change::Set(Item::Device {
            id: id.clone(),
            settings,
        }));
    }

    pub(super) fn set_settings(&mut self, id: MemberId, settings: Settings) {
        let Some(device) = self.devices.get_mut(&id) else {
            return;
        };
        let Some(before) = device.replace_settings(settings.clone()) else {
            return;
        };
        self.save(Item::Device {
            id: id.clone(),
            settings: settings.clone(),
        });
        if before.paging.away_since.is_some() && settings.paging.away_since.is_none() {
            self.send_to_device(&id, &FromRelay::Back);
        }
        if settings.paging != before.paging {
            // Settings that no longer pass, such as a time zone that has gone, must not silence a device.
            let wishes = Wishes::new(settings.paging).unwrap_or_default();
            self.page(Event::Wishes {
                device: id.clone(),
                wishes,
            });
        }
        if settings.subscription != before.subscription {
            self.page(Event::Subscribed {
                device: id,
                subscribed: settings.subscription.is_some(),
            });
            self.count_audience();
        }
    }
}
