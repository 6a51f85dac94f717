//! A fleet as this relay serves it: it is given the time with each input, and its effects are carried out on
//! outboxes and the journal. All of this runs under the fleet's lock, and never waits.

use super::Relay;
use super::tokens::Bearer;
use crate::fleet::{AuditRecord, ConnectionId, Context, Delays, Effect, Fleet, Input, Item, Who};
use crate::flow::outbox::Outbox;
use crate::flow::pace;
use crate::flow::rate::Rate;
use crate::journal::Journal;
use crate::now;
use crate::store::steady_clock::SteadyClock;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Marked, Problem};
use beckon_protocol::ids::{MemberId, PageId};
use beckon_protocol::page::PageView;
use beckon_protocol::roster::{Head, Roster};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Of each fleet. That is several thousand records, where a copy that takes over lags by seconds.
const RECENT_RECORD_BYTES: usize = 16 * 1024 * 1024;

pub struct ServedFleet {
    fleet: Fleet,
    journal: Arc<Journal>,
    clock: Arc<SteadyClock>,
    outboxes: HashMap<ConnectionId, Arc<Outbox>>,
    connections_made: u64,
    /// Why it takes no more connections.
    dismissal: Option<Problem>,
    messages: Rate,
    test_pages: Rate,
    device_connects: HashMap<MemberId, Rate>,
    /// None on SQLite, which has no failover.
    recent_records: Option<RecentRecords>,
}

impl std::ops::Deref for ServedFleet {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl ServedFleet {
    pub fn new(roster: Roster, relay: &Relay) -> Self {
        let millis = |seconds: u32| Millis::from(seconds) * 1000;
        let delays = Delays {
            page_grace: millis(relay.config.page_grace),
            silent_after: millis(relay.config.silent_after),
            forget_after: millis(relay.config.forget_after),
        };
        Self {
            fleet: Fleet::new(
                roster,
                delays,
                Context {
                    now: now(),
                    steady: relay.clock.now(),
                    unstored_rows: 0,
                },
            ),
            journal: relay.journal.clone(),
            clock: relay.clock.clone(),
            outboxes: HashMap::new(),
            connections_made: 0,
            dismissal: None,
            messages: pace::fleet_rate(),
            // Ten at once, and then one every six seconds.
            test_pages: Rate::new(Duration::from_secs(6), 10),
            device_connects: HashMap::new(),
            recent_records: relay.store.is_shared().then(RecentRecords::default),
        }
    }

    /// Gives the effects that are for a courier.
    pub fn handle(&mut self, input: Input) -> Result<Vec<Effect>, Problem> {
        let id = self.fleet.id().clone();
        let context = Context {
            now: now(),
            steady: self.clock.now(),
            unstored_rows: self.journal.unstored_rows(&id),
        };
        let mut for_courier = Vec::new();
        let mut refusal = None;
        for effect in self.fleet.handle(input, context) {
            match effect {
                Effect::Refuse(problem) => refusal = Some(problem),
                Effect::Open { connection, frames } => {
                    self.on(connection, |outbox| outbox.open_with(frames))
                }
                Effect::Send { to, frame } => {
                    for connection in to {
                        self.on(connection, |outbox| outbox.push(frame.clone()));
                    }
                }
                Effect::Close {
                    connection,
                    problem,
                } => self.on(connection, |outbox| outbox.close(problem)),
                Effect::CutOff {
                    connection,
                    problem,
                } => self.on(connection, |outbox| outbox.cut_off(problem)),
                Effect::Save(item) => self.journal.save(&id, item),
                Effect::SaveSoon(item) => self.journal.save_soon(&id, item),
                Effect::Delete(key) => self.journal.delete(&id, key),
                Effect::Record { record, connection } => {
                    refusal = self.record(record, connection).err()
                }
                Effect::Tell(change) => self.journal.tell_change(&id, &change),
                Effect::Claim(_) | Effect::Push { .. } => for_courier.push(effect),
            }
        }
        refusal.map_or(Ok(for_courier), Err)
    }

    /// For an input that nobody waits on.
    pub fn tell(&mut self, input: Input) {
        if let Err(problem) = self.handle(input) {
            tracing::error!(fleet = %self.id(), "a fleet refused what the relay told it: {}", problem.message);
        }
    }

    /// What the bearer of a token is to this fleet now. A host with a new pass is listed.
    pub fn identify(&mut self, bearer: &Bearer) -> Result<Who, Problem> {
        if let Some(pass) = &bearer.pass {
            self.handle(Input::Pass {
                host: bearer.id.clone(),
                pass: pass.clone(),
            })?;
        }
        self.fleet.who(&bearer.id, now())
    }

    pub fn connect(
        &mut self,
        bearer: &Bearer,
        head: Head,
        outbox: &Arc<Outbox>,
    ) -> Result<ConnectionId, Problem> {
        if let Some(problem) = &self.dismissal {
            return Err(problem.clone());
        }
        if self.identify(bearer)? == Who::Device {
            // Each connection costs a copy of the whole fleet's state: two a second, after sixty at once.
            let rate = self.device_connects.entry(bearer.id.clone());
            if !rate
                .or_insert_with(|| Rate::new(Duration::from_millis(500), 60))
                .allows(Instant::now())
            {
                return Err(Problem::new(
                    Code::Limit,
                    "this device connects too often; wait a second",
                ));
            }
        }
        self.connections_made += 1;
        let connection = ConnectionId(self.connections_made);
        self.outboxes.insert(connection, outbox.clone());
        if let Err(problem) = self.handle(Input::Connect {
            member: bearer.id.clone(),
            head,
            connection,
        }) {
            self.outboxes.remove(&connection);
            return Err(problem);
        }
        Ok(connection)
    }

    pub fn disconnect(&mut self, member: MemberId, connection: ConnectionId) {
        self.tell(Input::Disconnect { member, connection });
        self.outboxes.remove(&connection);
    }

    /// Ends every connection, and takes no new one.
    pub fn dismiss_everyone(&mut self, problem: Problem) {
        self.dismissal = Some(problem.clone());
        self.tell(Input::Dismiss(problem));
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissal.is_some()
    }

    /// Of all its connections together.
    pub fn message_rate(&mut self) -> &mut Rate {
        &mut self.messages
    }

    pub fn offer_mark(
        &mut self,
        device: &MemberId,
        signed: Signed<Mark>,
    ) -> Result<Marked, Problem> {
        let Err(problem) = self.handle(Input::Mark {
            device: device.clone(),
            mark: signed.clone(),
        }) else {
            return Ok(Marked::Saved);
        };
        let latest = signed
            .unverified()
            .ok()
            .and_then(|mark| self.fleet.mark(&mark.host, &mark.run));
        match (problem.code, latest) {
            (Code::Conflict, Some(latest)) => Ok(Marked::Behind {
                latest: latest.signed.clone(),
            }),
            (Code::NotFound, _) => Ok(Marked::Gone),
            _ => Err(problem),
        }
    }

    /// A device tests itself, and a host all of them.
    pub fn send_test_pages(
        &mut self,
        member: &MemberId,
        who: Who,
    ) -> Result<Vec<PageView>, Problem> {
        if !self.test_pages.allows(Instant::now()) {
            return Err(Problem::new(
                Code::Limit,
                "too many test pages; wait a few seconds",
            ));
        }
        let mut ids = Vec::new();
        for device in self.fleet.device_ids() {
            if who == Who::Host || device == *member {
                let id = PageId::random();
                ids.push(id.clone());
                self.tell(Input::TestPage { device, id });
            }
        }
        Ok(self.fleet.pages_among(&ids))
    }

    /// For a database that has lost some of what it had confirmed.
    pub fn store_again(&mut self) {
        self.tell(Input::StoreAgain);
        for record in self
            .recent_records
            .iter()
            .flat_map(|recent| &recent.records)
        {
            self.journal.save(self.fleet.id(), record.clone());
        }
    }

    fn on(&self, connection: ConnectionId, act: impl FnOnce(&Outbox)) {
        if let Some(outbox) = self.outboxes.get(&connection) {
            act(outbox);
        }
    }

    fn record(&mut self, record: AuditRecord, connection: ConnectionId) -> Result<(), Problem> {
        let outbox = self.outboxes.get(&connection).cloned().unwrap_or_default();
        if !self.journal.record(self.fleet.id(), record.clone(), outbox) {
            return Err(Problem::new(
                Code::Limit,
                "too many audit records wait; send it again later",
            ));
        }
        if let Some(recent) = &mut self.recent_records {
            recent.add(Item::Record(record));
        }
        Ok(())
    }
}

/// The latest audit records. Their hosts have been told that they are safe, and only the database has the older ones.
#[derive(Default)]
struct RecentRecords {
    records: VecDeque<Item>,
    bytes: usize,
}

impl RecentRecords {
    fn add(&mut self, record: Item) {
        self.bytes += record.bytes();
        self.records.push_back(record);
        while self.bytes > RECENT_RECORD_BYTES
            && let Some(oldest) = self.records.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }
}
