//! One fleet, in memory. Everything here runs under the fleet's own lock and never waits: it changes
//! state, fills outboxes and notes rows in the journal. It knows no transport and no other fleet.
//!
//! Whatever a member does becomes a [`Change`], which this relay and the others apply alike.

mod audience;
mod census;
mod devices;
mod hosts;
mod links;
mod members;
mod paging;
mod restore;
mod runs;
mod sandboxes;
mod store_again;
mod stored;
#[cfg(test)]
mod tests;

pub use census::Census;
pub use members::{Who, refusal};
pub use paging::Claim;
pub use stored::Stored;

use crate::config::Config;
use crate::flow::outbox::{Frame, Outbox, frame};
use crate::flow::pace;
use crate::flow::rate::Rate;
use crate::journal::{Journal, RelayId};
use crate::pager::{Event, Page, Pager, Timing, delivery};
use crate::store::{Key, Row, Table};
use audience::PushRecord;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{FleetId, MemberId, PageId, RunId};
use beckon_protocol::order::{Parcel, Reply};
use beckon_protocol::roster::Roster;
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::{Purpose, Signed};
use beckon_protocol::update::{LiveUpdate, Mark};
use beckon_protocol::wire::{Audience, DeviceDelivery, FromRelay, ToRelay};
use devices::{Device, Settings};
use hosts::{Host, Presence};
use restore::Unplaced;
use runs::Report;
use sandboxes::Places;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;
use store_again::RecentRecords;

/// Ten test pages at once, and then one every six seconds.
const TEST_RATE: (Duration, u32) = (Duration::from_secs(6), 10);
/// Rows and deletions that wait for the database. A row that is written again counts once.
const MAX_UNSTORED_ROWS: usize = 1_000_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Presence {
        host: MemberId,
        presence: Presence,
    },
    HostGone {
        host: MemberId,
        spell: Millis,
    },
    Report {
        host: MemberId,
        report: Report,
    },
    RunGone {
        host: MemberId,
        run: RunId,
    },
    Mark(Signed<Mark>),
    Settings {
        device: MemberId,
        settings: Settings,
    },
    Pushes {
        device: MemberId,
        record: PushRecord,
    },
    /// The devices that are connected to the sender, and whether each is being looked at.
    Devices(BTreeMap<MemberId, bool>),
    Refresh,
    Live(Signed<LiveUpdate>),
    Order {
        host: MemberId,
        parcel: Wrapped<Parcel>,
    },
    Reply {
        device: MemberId,
        reply: Signed<Reply>,
    },
    Page(Page),
    Received {
        device: MemberId,
        push: PageId,
    },
}

pub struct Fleet {
    /// Set by whoever takes the lock.
    pub now: Millis,
    /// Likewise, by the steady clock. Nothing is deleted by any other.
    pub steady: Millis,
    pub rate: Rate,
    roster: Arc<Roster>,
    journal: Arc<Journal>,
    /// Where the change being applied comes from; none for the store. Only this relay's own are written.
    source: Option<RelayId>,
    forget_after: Millis,
    hosts: HashMap<MemberId, Host>,
    /// Hosts with a pass that are out of contact, by when they leave the list on the steady clock.
    leaving: BTreeSet<(Millis, MemberId)>,
    places: Places,
    links_warned_of: BTreeSet<MemberId>,
    /// When someone last had the app in front of them, or the end of time while someone has.
    looked_until: Millis,
    devices: BTreeMap<MemberId, Device>,
    /// From each relay's [`Change::Devices`].
    connected: BTreeMap<RelayId, BTreeMap<MemberId, bool>>,
    audience: Audience,
    /// As the devices were last told.
    deliveries: Vec<DeviceDelivery>,
    confirm_within: Millis,
    /// When a device that still counts as reached will have had its time to confirm its pushes.
    receipt_due: Option<Millis>,
    waiting: u32,
    bytes: usize,
    pager: Pager,
    tests: Rate,
    unplaced: Unplaced,
    /// None on SQLite, which has no failover.
    recent_records: Option<RecentRecords>,
}

impl Fleet {
    pub fn new(roster: Roster, journal: Arc<Journal>, config: &Config, now: Millis) -> Self {
        let millis = |seconds: u32| Millis::from(seconds) * 1000;
        let mut fleet = Self {
            now,
            steady: now,
            rate: pace::fleet_rate(),
            roster: Arc::new(roster),
            source: Some(journal.relay),
            journal,
            forget_after: millis(config.forget_after),
            hosts: HashMap::new(),
            leaving: BTreeSet::new(),
            places: Places::default(),
            links_warned_of: BTreeSet::new(),
            looked_until: 0,
            devices: BTreeMap::new(),
            connected: BTreeMap::new(),
            audience: Audience::default(),
            deliveries: Vec::new(),
            confirm_within: delivery::confirm_within(millis(config.page_grace)),
            receipt_due: None,
            waiting: 0,
            bytes: 0,
            pager: Pager::new(Timing::new(millis(config.page_grace), millis(config.silent_after)), now),
            tests: Rate::new(TEST_RATE.0, TEST_RATE.1),
            unplaced: Unplaced::default(),
            recent_records: config.storage.postgres_url().map(|_| RecentRecords::default()),
        };
        fleet.acting_for(None, |fleet| fleet.follow_roster(false));
        fleet
    }

    pub fn id(&self) -> &FleetId {
        self.roster.fleet()
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    /// A message from a member, on the connection that has this outbox.
    pub fn receive(&mut self, from: &MemberId, outbox: &Arc<Outbox>, message: ToRelay) -> Result<(), Problem> {
        let is_host = self.hosts.get(from).is_some_and(|host| host.is_on(outbox));
        let is_device = self.devices.get(from).is_some_and(|device| device.is_on(outbox));
        match message {
            // It was removed or replaced, and has been told so.
            _ if !is_host && !is_device => {}
            ToRelay::Report { update, summaries } if is_host => {
                if let Err(problem) = self.report(from, &update, summaries) {
                    let run = update.unverified().ok().map(|update| update.envelope.run);
                    outbox.send(&FromRelay::Refused { problem, run });
                }
            }
            ToRelay::Synced { runs } if is_host => self.synced(from, runs),
            ToRelay::Seen { seen } if is_host => self.seen(from, seen)?,
            ToRelay::Record { record } if is_host => self.record(from, outbox, record)?,
            ToRelay::Live { live } if is_host => {
                self.check_signer(&live, from)?;
                if self.audience.connected > 0 {
                    self.commit(Change::Live(live));
                }
            }
            ToRelay::Reply { device, reply } if is_host => {
                self.check_signer(&reply, from)?;
                self.commit(Change::Reply { device, reply });
            }
            ToRelay::Order { host, parcel } if is_device => self.order(outbox, host, parcel),
            ToRelay::Mark { mark } if is_device => self.mark(from, outbox, mark)?,
            ToRelay::Looking { looking } if is_device => self.look(from, outbox, looking),
            ToRelay::Hello { .. } => return Err(Problem::new(Code::BadRequest, "say hello once, first")),
            _ => return Err(Problem::new(Code::Forbidden, "that message is not for this kind of member to send")),
        }
        Ok(())
    }

    /// A change that another relay made, and has stored.
    pub fn hear(&mut self, change: Change, from: RelayId) {
        self.acting_for(Some(from), |fleet| fleet.apply(change));
    }

    /// Tells the other relays who is connected here, and has live parts that they missed sent again.
    pub fn announce_connections(&mut self) {
        for (id, host) in self.hosts.iter().filter(|(_, host)| host.outbox.is_some()) {
            self.tell(&Change::Presence { host: id.clone(), presence: host.presence.clone() });
        }
        let here = self.connected.get(&self.journal.relay).cloned().unwrap_or_default();
        if !here.is_empty() {
            self.commit(Change::Refresh);
        }
        self.tell(&Change::Devices(here));
    }

    pub fn lose_relay(&mut self, relay: RelayId) {
        self.hear(Change::Devices(BTreeMap::new()), relay);
        self.lose_hosts_on(relay);
    }

    pub fn dismiss_everyone(&mut self) {
        let outboxes: Vec<_> = self.outboxes().map(|(id, outbox)| (id.clone(), outbox.clone())).collect();
        outboxes.iter().for_each(|(_, outbox)| outbox.close(stopping()));
        outboxes.iter().for_each(|(id, outbox)| self.disconnect(id, outbox));
    }

    pub fn next_wake(&self) -> Option<Millis> {
        // In whole seconds, or the time would waver as the two clocks tick apart.
        let by_the_wall_clock = |due: Millis| (self.now + due.saturating_sub(self.steady)).next_multiple_of(1000);
        let leaving = self.leaving.first().map(|(due, _)| by_the_wall_clock(*due));
        [self.pager.next_wake(), leaving, self.receipt_due].into_iter().flatten().min()
    }

    /// Each claim must be answered with [`Self::claimed`].
    pub fn tick(&mut self) -> Vec<Claim> {
        self.warn_of_expiring_links();
        self.forget_vanished_hosts();
        if self.receipt_due.is_some_and(|due| due <= self.now) {
            self.count_audience();
        }
        self.due_pages()
    }

    fn commit(&mut self, change: Change) {
        // What is for a member of this relay alone concerns no other.
        let stays_here = match &change {
            Change::Order { host, .. } => self.hosts.get(host).is_some_and(|host| host.outbox.is_some()),
            Change::Live(_) | Change::Reply { .. } => self.connected.keys().all(|relay| *relay == self.journal.relay),
            _ => false,
        };
        if !stays_here {
            self.tell(&change);
        }
        self.apply(change);
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Presence { host, presence } => self.set_presence(host, presence),
            Change::HostGone { host, spell } => self.drop_vanished_host(&host, spell),
            Change::Report { host, report } => self.set_run(&host, report),
            Change::RunGone { host, run } => self.drop_run(&host, &run),
            Change::Mark(mark) => _ = self.set_mark(mark),
            Change::Settings { device, settings } => self.set_settings(device, settings),
            Change::Pushes { device, record } => self.set_push_record(&device, record),
            Change::Devices(devices) => self.set_connected(devices),
            Change::Refresh => self.to_hosts(&frame(&FromRelay::Refresh)),
            Change::Live(live) => self.to_devices(&frame(&FromRelay::Live { live })),
            Change::Order { host, parcel } => {
                if let Some(outbox) = self.hosts.get(&host).and_then(|host| host.outbox.as_ref()) {
                    outbox.send(&FromRelay::Order { parcel });
                }
            }
            Change::Reply { device, reply } => self.to_device(&device, &FromRelay::Reply { reply }),
            Change::Page(page) => self.page(Event::Learned(page)),
            Change::Received { device, push } => {
                self.hear_receipt(&device, &push);
                self.page(Event::Received { device, push });
            }
        }
    }

    fn acting_for(&mut self, source: Option<RelayId>, act: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(&mut self.source, source);
        act(self);
        self.source = before;
    }

    fn is_own_change(&self) -> bool {
        self.source == Some(self.journal.relay)
    }

    fn tell(&self, change: &Change) {
        self.journal.tell_change(self.id(), change);
    }

    fn has_room_to_store(&self) -> Result<(), Problem> {
        if self.journal.unstored_rows(self.id()) < MAX_UNSTORED_ROWS {
            return Ok(());
        }
        let message = format!("{MAX_UNSTORED_ROWS} changes wait for the relay's database; tell whoever runs the relay");
        Err(Problem::new(Code::Limit, message))
    }

    fn key(&self, table: Table, member: &MemberId, id: &str) -> Key {
        Key { table, fleet: self.id().clone(), member: member.clone(), id: id.to_owned() }
    }

    fn save(&self, table: Table, member: &MemberId, id: &str, version: u64, body: &impl Serialize) {
        if self.is_own_change() {
            self.journal.put(self.key(table, member, id), Some(Row { version, body: crate::to_json(body) }));
        }
    }

    fn delete(&self, table: Table, member: &MemberId, id: &str) {
        if self.is_own_change() {
            self.journal.put(self.key(table, member, id), None);
        }
    }

    /// Members verify signatures. The relay only keeps a connection from speaking in another's name.
    fn check_signer<T: Purpose>(&self, signed: &Signed<T>, from: &MemberId) -> Result<(), Problem> {
        let header = signed.header().map_err(|error| Problem::new(Code::BadRequest, error.to_string()))?;
        let is_own = header.kid == *from && header.fleet.as_ref() == Some(self.id());
        is_own.then_some(()).ok_or_else(|| Problem::new(Code::Forbidden, "a member sends only what it signed itself"))
    }

    fn read<T: Purpose>(&self, signed: &Signed<T>, from: &MemberId, max_bytes: usize) -> Result<T, Problem> {
        if signed.as_str().len() > max_bytes {
            return Err(Problem::new(Code::Limit, format!("a message of that kind is at most {max_bytes} bytes")));
        }
        self.check_signer(signed, from)?;
        signed.unverified().map_err(|error| Problem::new(Code::BadRequest, error.to_string()))
    }

    fn outboxes(&self) -> impl Iterator<Item = (&MemberId, &Arc<Outbox>)> {
        let hosts = self.hosts.iter().filter_map(|(id, host)| Some((id, host.outbox.as_ref()?)));
        hosts.chain(self.devices.iter().flat_map(|(id, device)| device.outboxes().map(move |outbox| (id, outbox))))
    }

    fn to_hosts(&self, frame: &Frame) {
        self.hosts.values().filter_map(|host| host.outbox.as_ref()).for_each(|outbox| outbox.push(frame.clone()));
    }

    fn to_devices(&self, frame: &Frame) {
        self.devices.values().flat_map(Device::outboxes).for_each(|outbox| outbox.push(frame.clone()));
    }

    fn to_device(&self, device: &MemberId, message: &FromRelay) {
        self.devices.get(device).into_iter().flat_map(Device::outboxes).for_each(|outbox| outbox.send(message));
    }
}

pub fn stopping() -> Problem {
    Problem::new(Code::Unavailable, "the relay is stopping; connect again in a moment")
}
