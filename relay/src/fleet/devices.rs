//! A fleet's devices: their connections, and what they ask the relay to keep.

use super::audience::PushRecord;
use super::{Change, Fleet};
use crate::flow::outbox::{Outbox, frame};
use crate::flow::rate::Rate;
use crate::pager::delivery::Attempts;
use crate::pager::{Event, Wishes};
use crate::store::Table;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Marked, NewPaging, Problem};
use beckon_protocol::ids::{MemberId, PageId};
use beckon_protocol::page::{Paging, Subscription};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use beckon_protocol::wire::FromRelay;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A browser's tabs share one device. Past this, the oldest connection is closed.
const MAX_CONNECTIONS: usize = 16;
/// Each connection costs a copy of the whole fleet's state: two a second, after sixty at once.
const CONNECT_RATE: (Duration, u32) = (Duration::from_millis(500), 60);

/// A row of `devices`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    /// When they last changed. Of two accounts, the later wins.
    pub at: Millis,
    pub subscription: Option<Subscription>,
    pub paging: Paging,
}

pub struct Device {
    pub settings: Settings,
    pub pushes: PushRecord,
    /// The push that this relay is sending to it.
    pub sending: Option<PageId>,
    connects: Rate,
    /// Those to this relay, and whether each is being looked at.
    connections: Vec<(Arc<Outbox>, bool)>,
}

impl Device {
    pub fn new() -> Self {
        Self {
            settings: Settings::default(),
            pushes: PushRecord::default(),
            sending: None,
            connects: Rate::new(CONNECT_RATE.0, CONNECT_RATE.1),
            connections: Vec::new(),
        }
    }

    pub fn outboxes(&self) -> impl Iterator<Item = &Arc<Outbox>> {
        self.connections.iter().map(|(outbox, _)| outbox)
    }

    pub fn is_on(&self, outbox: &Arc<Outbox>) -> bool {
        self.outboxes().any(|own| Arc::ptr_eq(own, outbox))
    }
}

impl Fleet {
    pub(super) fn connect_device(&mut self, id: &MemberId, outbox: &Arc<Outbox>) -> Result<(), Problem> {
        let device =
            self.devices.get_mut(id).and_then(|device| device.connects.allows(Instant::now()).then_some(device));
        let device =
            device.ok_or_else(|| Problem::new(Code::Limit, "this device connects too often; wait a second"))?;
        if device.connections.len() >= MAX_CONNECTIONS {
            let message = format!("this device has over {MAX_CONNECTIONS} connections; close some tabs");
            device.connections.remove(0).0.cut_off(Problem::new(Code::Limit, message));
        }
        device.connections.push((outbox.clone(), false));
        let before = self.audience;
        self.announce_connected();
        let audience = (self.audience == before).then(|| frame(&FromRelay::Audience { audience: before }));
        let state = self.hosts.iter().flat_map(|(id, host)| {
            let runs = host.runs.by_id.values().flat_map(|run| run.frames());
            [frame(&FromRelay::Host { host: host.view(id) })].into_iter().chain(runs)
        });
        let deliveries = frame(&FromRelay::Deliveries { devices: self.deliveries.clone() });
        outbox.open_with(audience.into_iter().chain([deliveries]).chain(state).chain([frame(&FromRelay::Synced)]));
        self.commit(Change::Refresh);
        Ok(())
    }

    pub(super) fn disconnect_device(&mut self, id: &MemberId, outbox: &Arc<Outbox>) {
        if let Some(device) = self.devices.get_mut(id) {
            device.connections.retain(|(own, _)| !Arc::ptr_eq(own, outbox));
            self.announce_connected();
        }
    }

    pub(super) fn look(&mut self, id: &MemberId, outbox: &Arc<Outbox>, looking: bool) {
        let connections = self.devices.get_mut(id).into_iter().flat_map(|device| &mut device.connections);
        connections.filter(|(own, _)| Arc::ptr_eq(own, outbox)).for_each(|connection| connection.1 = looking);
        self.announce_connected();
    }

    fn announce_connected(&mut self) {
        let here = self.devices.iter().filter(|(_, device)| !device.connections.is_empty());
        let here =
            here.map(|(id, device)| (id.clone(), device.connections.iter().any(|(_, looking)| *looking))).collect();
        if self.connected.get(&self.journal.relay) != Some(&here) {
            self.commit(Change::Devices(here));
        }
    }

    pub(super) fn set_connected(&mut self, devices: BTreeMap<MemberId, bool>) {
        self.connected.extend(self.source.map(|relay| (relay, devices)));
        self.connected.retain(|_, devices| !devices.is_empty());
        self.count_audience();
    }

    pub fn offer_marks(&mut self, device: &MemberId, marks: Vec<Signed<Mark>>) -> Result<Vec<Marked>, Problem> {
        let offer = |mark| match self.offer_mark(device, mark) {
            Ok(None) => Ok(Marked::Saved),
            Ok(Some(latest)) => Ok(Marked::Behind { latest }),
            Err(problem) if problem.code == Code::NotFound => Ok(Marked::Gone),
            Err(problem) => Err(problem),
        };
        marks.into_iter().map(offer).collect()
    }

    pub fn paging(&self, id: &MemberId) -> Paging {
        self.devices.get(id).map(|device| device.settings.paging.clone()).unwrap_or_default()
    }

    pub fn replace_paging(&mut self, id: &MemberId, new: NewPaging) -> Result<(), Problem> {
        if new.replaces.is_some_and(|read| read != self.paging(id)) {
            return Err(Problem::new(Code::Conflict, "another window changed these settings first; try again"));
        }
        self.set_paging(id, new.paging)
    }

    pub(super) fn set_paging(&mut self, id: &MemberId, paging: Paging) -> Result<(), Problem> {
        Wishes::new(paging.clone()).map_err(|message| Problem::new(Code::BadRequest, message))?;
        self.change_settings(id, |settings| settings.paging = paging);
        Ok(())
    }

    /// None once the push service has retired it, which a browser does not notice by itself.
    pub fn endpoint(&self, id: &MemberId) -> Option<String> {
        Some(self.devices.get(id)?.settings.subscription.as_ref()?.endpoint.clone())
    }

    pub fn subscribe(&mut self, id: &MemberId, subscription: Option<Subscription>) {
        let is_new = self.devices.get(id).is_some_and(|device| device.settings.subscription != subscription);
        self.change_settings(id, |settings| settings.subscription = subscription);
        if is_new {
            self.change_attempts(id, |attempts| *attempts = Attempts::default());
        }
    }

    fn change_settings(&mut self, id: &MemberId, change: impl FnOnce(&mut Settings)) {
        let Some(mut settings) = self.devices.get(id).map(|device| device.settings.clone()) else { return };
        change(&mut settings);
        settings.at = self.now.max(settings.at + 1);
        self.commit(Change::Settings { device: id.clone(), settings });
    }

    pub(super) fn set_settings(&mut self, id: MemberId, settings: Settings) {
        let Some(device) = self.devices.get_mut(&id).filter(|device| device.settings.at < settings.at) else { return };
        let before = std::mem::replace(&mut device.settings, settings.clone());
        self.save(Table::Devices, &id, "", settings.at, &settings);
        if settings.paging != before.paging {
            // Settings that no longer pass, such as a time zone that has gone, must not silence a device.
            self.page(Event::Wishes { device: id.clone(), wishes: Wishes::new(settings.paging).unwrap_or_default() });
        }
        if settings.subscription != before.subscription {
            self.page(Event::Subscribed { device: id, subscribed: settings.subscription.is_some() });
            self.count_audience();
        }
    }
}
