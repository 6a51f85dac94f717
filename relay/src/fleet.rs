//! One fleet, in memory. An [`Input`] and a [`Context`] go in, and [`Effect`]s come out. It knows no socket, clock,
//! database or other fleet.
//!
//! Whatever a member does becomes a [`Change`], which this relay and the others apply alike. `Hosts`, `Devices`,
//! `Reach` and the pager each keep their own state, and the other modules here hold the rules between them.

mod audience;
mod census;
mod devices;
mod hosts;
mod input;
mod items;
mod links;
mod marks;
mod members;
mod paging;
mod presence;
mod reports;
mod restore;
mod runs;
mod sandboxes;
mod settings;
#[cfg(test)]
mod tests;

pub use census::Census;
pub use input::{Change, Claim, ConnectionId, Context, Effect, Frame, Input, RelayId, frame};
pub use items::{
    AuditRecord, Contact, Item, Key, Kind, Listing, Presence, PushRecord, Report, Settings,
    SignedMark, Stored,
};
pub use members::{Who, refusal};

use crate::pager::{Event, Pager, Timing, delivery};
use audience::Reach;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{FleetId, MemberId};
use beckon_protocol::roster::Roster;
use beckon_protocol::signed::{Purpose, Signed};
use beckon_protocol::wire::{FromRelay, ToRelay};
use devices::Devices;
use hosts::Hosts;
use restore::Unplaced;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Rows and deletions that wait for the database. A row that is written again counts once.
const MAX_UNSTORED_ROWS: usize = 1_000_000;

/// The relay's settings that bear on a fleet.
#[derive(Clone, Copy)]
pub struct Delays {
    pub page_grace: Millis,
    pub silent_after: Millis,
    pub forget_after: Millis,
}

/// Where the change that is being applied comes from. Only this relay's own changes are stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Here,
    Relay(RelayId),
    Store,
}

/// The input that is being handled, and what has come of it so far.
struct Step {
    context: Context,
    source: Source,
    effects: Vec<Effect>,
}

pub struct Fleet {
    step: Step,
    roster: Arc<Roster>,
    hosts: Hosts,
    devices: Devices,
    reach: Reach,
    pager: Pager,
    links_warned_of: BTreeSet<MemberId>,
    unplaced: Unplaced,
}

impl Fleet {
    /// Its first input is [`Input::Restore`].
    pub fn new(roster: Roster, delays: Delays, context: Context) -> Self {
        let mut fleet = Self {
            step: Step {
                context,
                source: Source::Store,
                effects: Vec::new(),
            },
            roster: Arc::new(roster),
            hosts: Hosts::new(delays.forget_after),
            devices: Devices::default(),
            reach: Reach::new(delivery::confirm_within(delays.page_grace)),
            pager: Pager::new(
                Timing::new(delays.page_grace, delays.silent_after),
                context.now,
            ),
            links_warned_of: BTreeSet::new(),
            unplaced: Unplaced::default(),
        };
        fleet.follow_roster(false);
        fleet
    }

    pub fn id(&self) -> &FleetId {
        self.roster.fleet()
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    /// The effects are to be carried out in order, and before those of the next input.
    pub fn handle(&mut self, input: Input, context: Context) -> Vec<Effect> {
        self.step.context = context;
        self.step.source = Source::Here;
        if let Err(problem) = self.dispatch(input) {
            self.emit(Effect::Refuse(problem));
        }
        std::mem::take(&mut self.step.effects)
    }

    /// When [`Input::Tick`] is next due, by the wall clock.
    pub fn next_wake(&self) -> Option<Millis> {
        // In whole seconds, or the time would waver as the two clocks tick apart.
        let by_the_wall_clock =
            |due: Millis| (self.now() + due.saturating_sub(self.steady())).next_multiple_of(1000);
        let leaving = self.hosts.next_leaving().map(by_the_wall_clock);
        [self.pager.next_wake(), leaving, self.reach.receipt_due()]
            .into_iter()
            .flatten()
            .min()
    }

    fn dispatch(&mut self, input: Input) -> Result<(), Problem> {
        match input {
            Input::Pass { host, pass } => self.show_pass(&host, &pass)?,
            Input::Connect {
                member,
                head,
                connection,
            } => self.connect(&member, &head, connection)?,
            Input::Message {
                member,
                connection,
                message,
            } => self.receive(&member, connection, message)?,
            Input::Disconnect { member, connection } => self.disconnect(&member, connection),
            Input::Mark { device, mark } => self.offer_mark(&device, mark)?,
            Input::Subscribe {
                device,
                subscription,
            } => self.subscribe(&device, subscription),
            Input::Paging { device, new } => self.replace_paging(&device, new)?,
            Input::TestPage { device, id } => self.page(Event::Test { device, id }),
            Input::Claimed { device, stored } => self.claimed(&device, stored),
            Input::Sent {
                device,
                to,
                outcome,
            } => self.sent(&device, &to, outcome),
            Input::Received { device, push } => self.received(&device, push),
            Input::Roster(roster) => self.adopt(*roster),
            Input::Restore { stored, flushed } => self.restore(stored, flushed),
            Input::StoreAgain => self.store_again(),
            Input::ForgetRunsDoneBefore(time) => self.forget_runs_done_before(time),
            Input::Heard { change, from } => self.apply_from(Source::Relay(from), change),
            Input::AnnounceConnections => self.announce_connections(),
            Input::RelayLost(relay) => self.lose_relay(relay),
            Input::Dismiss(problem) => self.dismiss_everyone(&problem),
            Input::Tick => self.tick(),
        }
        Ok(())
    }

    fn receive(
        &mut self,
        from: &MemberId,
        connection: ConnectionId,
        message: ToRelay,
    ) -> Result<(), Problem> {
        let is_host = self.hosts.connection(from) == Some(connection);
        let is_device = self.devices.connections_of(from).contains(&connection);
        match message {
            // It was removed or replaced, and has been told so.
            _ if !is_host && !is_device => {}
            ToRelay::Report { update, summaries } if is_host => {
                if let Err(problem) = self.report(from, &update, summaries) {
                    let run = update.unverified().ok().map(|update| update.envelope.run);
                    self.send(connection, &FromRelay::Refused { problem, run });
                }
            }
            ToRelay::Synced { runs } if is_host => self.synced(from, runs),
            ToRelay::Seen { seen } if is_host => self.seen(from, seen)?,
            ToRelay::Record { record } if is_host => self.record(from, connection, record)?,
            ToRelay::Live { live } if is_host => {
                self.check_signer(&live, from)?;
                if self.reach.audience().connected > 0 {
                    self.commit(Change::Live(live));
                }
            }
            ToRelay::Reply { device, reply } if is_host => {
                self.check_signer(&reply, from)?;
                self.commit(Change::Reply { device, reply });
            }
            ToRelay::Order { host, parcel } if is_device => self.order(connection, host, parcel),
            ToRelay::Looking { looking } if is_device => self.look(from, connection, looking),
            ToRelay::Hello { .. } | ToRelay::SignIn { .. } => {
                return Err(Problem::new(Code::BadRequest, "say hello once, first"));
            }
            _ => {
                return Err(Problem::new(
                    Code::Forbidden,
                    "that message is not for this kind of member to send",
                ));
            }
        }
        Ok(())
    }

    /// Tells the other relays who is connected here, and has live parts that they missed sent again.
    fn announce_connections(&mut self) {
        for (id, host) in self.hosts.iter() {
            if host.connection().is_some() {
                let item = Item::Host {
                    id: id.clone(),
                    presence: host.presence().clone(),
                };
                self.step.effects.push(Effect::Tell(Change::Set(item)));
            }
        }
        let here = self.devices.connected();
        if !here.is_empty() {
            self.commit(Change::Refresh);
        }
        self.emit(Effect::Tell(Change::Devices(here)));
    }

    fn lose_relay(&mut self, relay: RelayId) {
        self.apply_from(Source::Relay(relay), Change::Devices(BTreeMap::new()));
        self.lose_hosts_on(relay);
    }

    fn dismiss_everyone(&mut self, problem: &Problem) {
        let connections = self.connections();
        for (_, connection) in &connections {
            self.emit(Effect::Close {
                connection: *connection,
                problem: problem.clone(),
            });
        }
        for (member, connection) in connections {
            self.disconnect(&member, connection);
        }
    }

    fn tick(&mut self) {
        self.warn_of_expiring_links();
        self.forget_vanished_hosts();
        if self
            .reach
            .receipt_due()
            .is_some_and(|due| due <= self.now())
        {
            self.count_audience();
        }
        self.page(Event::Tick);
    }

    /// Applies a change of this relay's own, and tells the others.
    fn commit(&mut self, change: Change) {
        // What is for a member of this relay alone concerns no other.
        let stays_here = match &change {
            Change::Order { host, .. } => self.hosts.connection(host).is_some(),
            Change::Live(_) | Change::Reply { .. } => !self.reach.has_devices_elsewhere(),
            _ => false,
        };
        if !stays_here {
            self.emit(Effect::Tell(change.clone()));
        }
        self.apply(change);
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Set(Item::Host { id, presence }) => self.set_presence(id, presence),
            Change::Set(Item::Device { id, settings }) => self.set_settings(id, settings),
            Change::Set(Item::Delivery { device, record }) => self.set_push_record(device, record),
            Change::Set(Item::Run { host, report }) => self.set_run(&host, report),
            Change::Set(Item::Mark(mark)) => self.set_mark(mark),
            Change::Set(Item::Page(page)) => self.page(Event::Learned(page)),
            // Only the store keeps these.
            Change::Set(Item::Record(_)) => {}
            Change::HostGone { host, connected_at } => self.drop_vanished_host(&host, connected_at),
            Change::RunGone { host, run } => self.drop_run(&host, &run),
            Change::Devices(devices) => {
                self.reach.set_connected(self.step.source, devices);
                self.count_audience();
            }
            Change::Refresh => self.send_to_hosts(frame(&FromRelay::Refresh)),
            Change::Live(live) => self.send_to_devices(frame(&FromRelay::Live { live })),
            Change::Order { host, parcel } => {
                if let Some(connection) = self.hosts.connection(&host) {
                    self.send(connection, &FromRelay::Order { parcel });
                }
            }
            Change::Reply { device, reply } => {
                self.send_to_device(&device, &FromRelay::Reply { reply })
            }
            Change::Received { device, push } => {
                self.hear_receipt(&device, &push);
                self.page(Event::Received { device, push });
            }
        }
    }

    fn apply_from(&mut self, source: Source, change: Change) {
        let before = std::mem::replace(&mut self.step.source, source);
        self.apply(change);
        self.step.source = before;
    }

    fn now(&self) -> Millis {
        self.step.context.now
    }

    fn steady(&self) -> Millis {
        self.step.context.steady
    }

    fn is_own_change(&self) -> bool {
        self.step.source == Source::Here
    }

    fn emit(&mut self, effect: Effect) {
        self.step.effects.push(effect);
    }

    fn require_room_to_store(&self) -> Result<(), Problem> {
        if self.step.context.unstored_rows < MAX_UNSTORED_ROWS {
            return Ok(());
        }
        let message = format!(
            "{MAX_UNSTORED_ROWS} changes wait for the relay's database; tell whoever runs the relay"
        );
        Err(Problem::new(Code::Limit, message))
    }

    fn save(&mut self, item: Item) {
        if self.is_own_change() {
            self.emit(Effect::Save(item));
        }
    }

    fn delete(&mut self, key: Key) {
        if self.is_own_change() {
            self.emit(Effect::Delete(key));
        }
    }

    /// Members verify signatures. The relay only keeps a connection from speaking in another's name.
    fn check_signer<T: Purpose>(&self, signed: &Signed<T>, from: &MemberId) -> Result<(), Problem> {
        let header = signed
            .header()
            .map_err(|error| Problem::new(Code::BadRequest, error.to_string()))?;
        if header.kid != *from || header.fleet.as_ref() != Some(self.id()) {
            return Err(Problem::new(
                Code::Forbidden,
                "a member sends only what it signed itself",
            ));
        }
        Ok(())
    }

    fn read<T: Purpose>(
        &self,
        signed: &Signed<T>,
        from: &MemberId,
        max_bytes: usize,
    ) -> Result<T, Problem> {
        if signed.as_str().len() > max_bytes {
            return Err(Problem::new(
                Code::Limit,
                format!("a message of that kind is at most {max_bytes} bytes"),
            ));
        }
        self.check_signer(signed, from)?;
        signed
            .unverified()
            .map_err(|error| Problem::new(Code::BadRequest, error.to_string()))
    }

    /// Of hosts and devices, to this relay.
    fn connections(&self) -> Vec<(MemberId, ConnectionId)> {
        let all = self.hosts.connections().chain(self.devices.connections());
        all.map(|(id, connection)| (id.clone(), connection))
            .collect()
    }

    fn send(&mut self, connection: ConnectionId, message: &FromRelay) {
        self.emit(Effect::Send {
            to: vec![connection],
            frame: frame(message),
        });
    }

    fn send_to_hosts(&mut self, frame: Frame) {
        let to = self
            .hosts
            .connections()
            .map(|(_, connection)| connection)
            .collect();
        self.emit(Effect::Send { to, frame });
    }

    fn send_to_devices(&mut self, frame: Frame) {
        let to = self
            .devices
            .connections()
            .map(|(_, connection)| connection)
            .collect();
        self.emit(Effect::Send { to, frame });
    }

    fn send_to_device(&mut self, device: &MemberId, message: &FromRelay) {
        self.emit(Effect::Send {
            to: self.devices.connections_of(device),
            frame: frame(message),
        });
    }
}
