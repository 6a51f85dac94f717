//! Who could answer or be paged: what the devices on all relays add up to.

use super::devices::Devices;
use super::{Effect, Fleet, Source, frame};
use crate::pager::{Event, delivery};
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, PersonId};
use beckon_protocol::roster::Roster;
use beckon_protocol::wire::{Audience, Delivery, DeviceDelivery, FromRelay};
use std::collections::BTreeMap;

pub struct Reach {
    /// Each relay's connected devices, and whether each is being looked at.
    connected: BTreeMap<Source, BTreeMap<MemberId, bool>>,
    /// As the members were last told: for the team's hosts, and for each person's.
    audience: Audience,
    personal: BTreeMap<PersonId, Audience>,
    deliveries: Vec<DeviceDelivery>,
    /// When someone last had the app in front of them, or the end of time while someone has.
    looked_until: Millis,
    confirm_within: Millis,
    /// When a device that still counts as reached will have had its time to confirm its pushes.
    receipt_due: Option<Millis>,
}

impl Reach {
    pub fn new(confirm_within: Millis) -> Self {
        Self {
            connected: BTreeMap::new(),
            audience: Audience::default(),
            personal: BTreeMap::new(),
            deliveries: Vec::new(),
            looked_until: 0,
            confirm_within,
            receipt_due: None,
        }
    }

    pub fn audience(&self) -> Audience {
        self.audience
    }

    pub fn deliveries(&self) -> FromRelay {
        FromRelay::Deliveries {
            devices: self.deliveries.clone(),
        }
    }

    pub fn receipt_due(&self) -> Option<Millis> {
        self.receipt_due
    }

    pub fn has_looked_since(&self, time: Millis) -> bool {
        self.looked_until >= time
    }

    pub fn has_devices_elsewhere(&self) -> bool {
        self.connected.keys().any(|source| *source != Source::Here)
    }

    pub fn knows_as_connected_here(&self, devices: &BTreeMap<MemberId, bool>) -> bool {
        self.connected.get(&Source::Here) == Some(devices)
    }

    pub(super) fn set_connected(&mut self, source: Source, devices: BTreeMap<MemberId, bool>) {
        if devices.is_empty() {
            self.connected.remove(&source);
        } else {
            self.connected.insert(source, devices);
        }
    }

    /// Gives whether they have changed.
    fn update_deliveries(&mut self, devices: &Devices, now: Millis) -> bool {
        let mut deliveries = Vec::new();
        let mut receipts_due = Vec::new();
        for (id, device) in devices.iter() {
            let attempts = &device.pushes().attempts;
            let delivery = match device.settings().subscription {
                Some(_) => attempts.delivery(self.confirm_within, now),
                None => Delivery::Off,
            };
            if delivery == Delivery::Working {
                receipts_due.extend(attempts.overdue_at(self.confirm_within));
            }
            deliveries.push(DeviceDelivery {
                device: id.clone(),
                delivery,
            });
        }
        self.receipt_due = receipts_due.into_iter().min();
        let has_changed = deliveries != self.deliveries;
        self.deliveries = deliveries;
        has_changed
    }

    /// Gives whether any has changed.
    fn update_audiences(&mut self, roster: &Roster, now: Millis) -> bool {
        let is_looking = self
            .deliveries
            .iter()
            .any(|one| self.is_looked_at(&one.device) == Some(true));
        self.looked_until = if is_looking {
            Millis::MAX
        } else {
            self.looked_until.min(now)
        };
        let audience = self.audience_of(None, roster);
        let personal = roster
            .people()
            .keys()
            .map(|person| (person.clone(), self.audience_of(Some(person), roster)))
            .collect();
        let has_changed = audience != self.audience || personal != self.personal;
        self.audience = audience;
        self.personal = personal;
        has_changed
    }

    /// `None` where it is not connected.
    fn is_looked_at(&self, device: &MemberId) -> Option<bool> {
        self.connected
            .values()
            .filter_map(|devices| devices.get(device))
            .max()
            .copied()
    }

    /// Cover is left out, since it ends with nothing to tell of that.
    fn audience_of(&self, holder: Option<&PersonId>, roster: &Roster) -> Audience {
        let mut audience = Audience::default();
        let mut answerers = Vec::new();
        let mut viewers = Vec::new();
        for DeviceDelivery { device, delivery } in &self.deliveries {
            let is_connected = self.is_looked_at(device).is_some();
            audience.connected += u32::from(is_connected);
            if !roster.reaches(device, holder, Millis::MAX) {
                continue;
            }
            audience.pageable += u32::from(*delivery == Delivery::Working);
            if roster.may_answer(device) {
                let may_be_reached = !matches!(delivery, Delivery::Off | Delivery::Refused { .. });
                audience.answerers += u32::from(may_be_reached || is_connected);
                answerers.push(delivery);
            } else {
                viewers.push(delivery);
            }
        }
        audience.trouble = delivery::trouble(&answerers, &viewers);
        audience
    }
}

impl Fleet {
    /// For a host, or for the hosts of a device's person.
    pub(super) fn audience_for(&self, member: &MemberId) -> Audience {
        let personal = self
            .person_of(member)
            .and_then(|person| self.reach.personal.get(person));
        personal.copied().unwrap_or(self.reach.audience)
    }

    pub(super) fn count_audience(&mut self) {
        let now = self.now();
        if self.reach.update_deliveries(&self.devices, now) {
            self.send_to_devices(frame(&self.reach.deliveries()));
        }
        let has_changed = self.reach.update_audiences(&self.roster, now);
        self.page(Event::Looking(self.reach.has_looked_since(Millis::MAX)));
        if has_changed {
            self.announce_audiences();
        }
    }

    pub(super) fn announce_audiences(&mut self) {
        let mut by_person = BTreeMap::new();
        for (id, connection) in self.hosts.connections().chain(self.devices.connections()) {
            let (_, to) = by_person
                .entry(self.person_of(id).cloned())
                .or_insert_with(|| (self.audience_for(id), Vec::new()));
            to.push(connection);
        }
        for (audience, to) in by_person.into_values() {
            self.emit(Effect::Send {
                to,
                frame: frame(&FromRelay::Audience { audience }),
            });
        }
    }
}
