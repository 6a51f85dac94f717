//! Who could answer or be paged: each device's delivery, as it is stored and passed between relays, and
//! what the devices add up to.

use super::{Change, Fleet};
use crate::flow::outbox::frame;
use crate::pager::Event;
use crate::pager::delivery::{self, Attempts};
use crate::store::Table;
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, PageId};
use beckon_protocol::wire::{Audience, Delivery, DeviceDelivery, FromRelay};
use serde::{Deserialize, Serialize};

/// The `id` of a device's second row in `devices`, which holds its [`PushRecord`].
pub const PUSH_RECORD: &str = "pushes";

/// Of two accounts, the greater wins.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PushRecord {
    pub changed: Millis,
    attempts: Attempts,
}

impl Fleet {
    pub(super) fn change_attempts(&mut self, id: &MemberId, change: impl FnOnce(&mut Attempts)) {
        let Some(known) = self.devices.get(id).map(|device| &device.pushes) else { return };
        let mut attempts = known.attempts.clone();
        change(&mut attempts);
        if attempts != known.attempts {
            let record = PushRecord { changed: self.now.max(known.changed + 1), attempts };
            self.commit(Change::Pushes { device: id.clone(), record });
        }
    }

    /// The relay that took a receipt may not yet have heard that its push was sent.
    pub(super) fn hear_receipt(&mut self, id: &MemberId, push: &PageId) {
        if self.devices.get(id).is_some_and(|device| device.pushes.attempts.awaits(push)) {
            self.acting_for(Some(self.journal.relay), |fleet| {
                fleet.change_attempts(id, |attempts| attempts.received(push.clone()));
            });
        }
    }

    pub(super) fn set_push_record(&mut self, id: &MemberId, record: PushRecord) {
        let Some(device) = self.devices.get_mut(id).filter(|device| device.pushes < record) else { return };
        device.pushes = record.clone();
        self.save(Table::Devices, id, PUSH_RECORD, record.changed, &record);
        self.count_audience();
    }

    pub(super) fn count_audience(&mut self) {
        self.show_deliveries();
        let mut audience = Audience::default();
        let mut is_looking = false;
        let mut answerers = Vec::new();
        let mut viewers = Vec::new();
        for DeviceDelivery { device, delivery } in &self.deliveries {
            let connected = self.connected.values().filter_map(|devices| devices.get(device)).max();
            is_looking |= connected == Some(&true);
            audience.connected += u32::from(connected.is_some());
            audience.pageable += u32::from(*delivery == Delivery::Working);
            if self.roster.member(device).is_ok_and(|member| member.grant.may_answer()) {
                let may_be_reached = !matches!(delivery, Delivery::Off | Delivery::Refused { .. });
                audience.answerers += u32::from(may_be_reached || connected.is_some());
                answerers.push(delivery);
            } else {
                viewers.push(delivery);
            }
        }
        audience.trouble = delivery::trouble(&answerers, &viewers);
        self.looked_until = if is_looking { Millis::MAX } else { self.looked_until.min(self.now) };
        self.page(Event::Looking(is_looking));
        if audience != self.audience {
            self.audience = audience;
            let frame = frame(&FromRelay::Audience { audience });
            self.to_hosts(&frame);
            self.to_devices(&frame);
        }
    }

    fn show_deliveries(&mut self) {
        let mut deliveries = Vec::new();
        let mut receipts_due = Vec::new();
        for (id, device) in &self.devices {
            let delivery = match device.settings.subscription {
                Some(_) => device.pushes.attempts.delivery(self.confirm_within, self.now),
                None => Delivery::Off,
            };
            if delivery == Delivery::Working {
                receipts_due.extend(device.pushes.attempts.overdue_at(self.confirm_within));
            }
            deliveries.push(DeviceDelivery { device: id.clone(), delivery });
        }
        self.receipt_due = receipts_due.into_iter().min();
        if deliveries != self.deliveries {
            self.to_devices(&frame(&FromRelay::Deliveries { devices: deliveries.clone() }));
            self.deliveries = deliveries;
        }
    }
}
