//! What connections may hold before they are known to be a member's, and what a fleet's may hold over HTTP.
//! When there are too many, the one that has been there longest makes way, so strangers lock nobody out.

use crate::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, TryAcquireError, watch};
use tokio::time::{Instant, timeout_at};

/// Or a quarter of the files that the relay may open, if that is less.
const MAX_ANONYMOUS: u64 = 4096;
/// Nobody makes way sooner: an honest client has signed in by then.
const SAFE_FOR: Duration = Duration::from_secs(2);
/// For one that has said its piece and waits on the relay, so that an overloaded relay still finishes work.
const SAFE_WHILE_SERVED: Duration = Duration::from_secs(10);
/// Large bodies being read or dealt with: those of strangers, and those of one fleet's members.
const STRANGERS_BODY_BYTES: usize = 16 * 1024 * 1024;
const FLEET_BODY_BYTES: usize = 64 * 1024 * 1024;
/// Large responses that one fleet's members have yet to read.
const FLEET_RESPONSE_BYTES: usize = 256 * 1024 * 1024;
/// One fleet's HTTP connections. Any more count as anonymous.
const FLEET_CONNECTIONS: usize = 16_384;
/// One fleet's polling sessions. Those that were replaced linger until they time out.
const FLEET_POLLS: usize = 100_000;

/// How long a connection may take over each thing that it must say.
#[derive(Clone, Copy)]
pub struct Patience {
    pub tls_handshake: Duration,
    /// And so also how long an HTTP connection may be idle. A load balancer often keeps its own for 60 s, and would
    /// send a request on one that the relay is closing.
    pub head: Duration,
    pub body: Duration,
    /// A WebSocket's first message.
    pub hello: Duration,
}

pub const PATIENCE: Patience = Patience {
    tls_handshake: Duration::from_secs(10),
    head: Duration::from_secs(75),
    body: Duration::from_secs(30),
    hello: Duration::from_secs(10),
};

pub struct AnonymousConnections {
    room: usize,
    patience: Patience,
    queue: Mutex<Queue>,
    may_have_room: Notify,
    bodies: Arc<Semaphore>,
}

#[derive(Default)]
struct Queue {
    arrivals: u64,
    /// In order of arrival.
    waiting: BTreeMap<u64, Place>,
}

struct Place {
    since: Instant,
    safe_for: Duration,
    evict: watch::Sender<bool>,
}

/// One fleet's own room, which no other can use up.
pub struct FleetQuota {
    connections: Arc<Semaphore>,
    polls: Arc<Semaphore>,
    bodies: Arc<Semaphore>,
    responses: Arc<Semaphore>,
    /// Of those who know the fleet's id but cannot sign in, such as a member that a restored relay has forgotten.
    visitors_bodies: Arc<Semaphore>,
}

impl Default for FleetQuota {
    fn default() -> Self {
        let room = [
            FLEET_CONNECTIONS,
            FLEET_POLLS,
            FLEET_BODY_BYTES,
            FLEET_RESPONSE_BYTES,
            STRANGERS_BODY_BYTES,
        ];
        let [connections, polls, bodies, responses, visitors_bodies] =
            room.map(|n| Arc::new(Semaphore::new(n)));
        Self {
            connections,
            polls,
            bodies,
            responses,
            visitors_bodies,
        }
    }
}

impl FleetQuota {
    pub fn polling_session(&self) -> Option<OwnedSemaphorePermit> {
        self.polls.clone().try_acquire_owned().ok()
    }
}

/// One connection, until it ends or becomes a member's WebSocket.
pub struct Permit {
    anonymous: Arc<AnonymousConnections>,
    number: u64,
    is_evicted: watch::Receiver<bool>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    of_fleet: Option<OwnedSemaphorePermit>,
    /// The rest are for the request under way, since a proxy carries anyone's on one connection.
    fleet_bodies: Option<Arc<Semaphore>>,
    fleet_responses: Option<Arc<Semaphore>>,
    body: Option<OwnedSemaphorePermit>,
}

impl AnonymousConnections {
    pub fn new(open_files: u64, patience: Patience) -> Arc<Self> {
        let room = (open_files / 4).clamp(1, MAX_ANONYMOUS) as usize;
        let bodies = Semaphore::new(STRANGERS_BODY_BYTES);
        Arc::new(Self {
            room,
            patience,
            queue: Mutex::default(),
            may_have_room: Notify::new(),
            bodies: bodies.into(),
        })
    }

    pub async fn admit(self: &Arc<Self>) -> Arc<Permit> {
        loop {
            match self.try_to_admit(Instant::now()) {
                Ok(permit) => return Arc::new(permit),
                Err(again) => {
                    timeout_at(again, self.may_have_room.notified()).await.ok();
                }
            }
        }
    }

    /// If there is no room, says when there will be.
    fn try_to_admit(self: &Arc<Self>, now: Instant) -> Result<Permit, Instant> {
        let Queue { arrivals, waiting } = &mut *lock(&self.queue);
        if waiting.len() >= self.room {
            let safe_until = |place: &Place| place.since + place.safe_for;
            let Some((&oldest, place)) = waiting.iter().find(|(_, place)| safe_until(place) <= now)
            else {
                return Err(waiting.values().map(safe_until).min().unwrap_or(now));
            };
            place.evict.send_replace(true);
            waiting.remove(&oldest);
        }
        let (evict, is_evicted) = watch::channel(false);
        *arrivals += 1;
        waiting.insert(
            *arrivals,
            Place {
                since: now,
                safe_for: SAFE_FOR,
                evict,
            },
        );
        Ok(Permit {
            anonymous: self.clone(),
            number: *arrivals,
            is_evicted,
            held: Mutex::default(),
        })
    }
}

impl Permit {
    pub fn patience(&self) -> Patience {
        self.anonymous.patience
    }

    /// Returns when this connection must end, to make way for another.
    pub async fn evicted(&self) {
        if self.is_evicted.clone().wait_for(|out| *out).await.is_err() {
            std::future::pending().await
        }
    }

    /// The request under way has proved to be from this fleet.
    pub fn count_as_member(&self, quota: &FleetQuota) {
        let mut held = lock(&self.held);
        held.fleet_bodies = Some(quota.bodies.clone());
        held.fleet_responses = Some(quota.responses.clone());
        if let Ok(of_fleet) = quota.connections.clone().try_acquire_owned() {
            held.of_fleet = Some(of_fleet);
            self.leave();
        }
    }

    /// The request under way names this fleet, whose id no mere stranger knows.
    pub fn count_as_visitor(&self, quota: &FleetQuota) {
        lock(&self.held)
            .fleet_bodies
            .get_or_insert_with(|| quota.visitors_bodies.clone());
    }

    /// Waits for room for a body, and keeps it until [`Self::end_request`].
    pub async fn make_room(&self, bytes: u32) {
        let bodies = lock(&self.held)
            .fleet_bodies
            .clone()
            .unwrap_or_else(|| self.anonymous.bodies.clone());
        let room = bodies.acquire_many_owned(bytes).await.ok();
        lock(&self.held).body = room;
    }

    /// Room for a member's response, if its fleet has any left. Strangers get only the app's files, which cost none.
    pub fn room_for_response(
        &self,
        bytes: usize,
    ) -> Option<Result<OwnedSemaphorePermit, TryAcquireError>> {
        let responses = lock(&self.held).fleet_responses.clone()?;
        Some(responses.try_acquire_many_owned(bytes.min(FLEET_RESPONSE_BYTES) as u32))
    }

    /// Its request or its hello has arrived whole.
    pub fn begin_serving(&self) {
        self.keep_safe_for(SAFE_WHILE_SERVED);
    }

    pub fn end_request(&self) {
        self.keep_safe_for(SAFE_FOR);
        let mut held = lock(&self.held);
        held.fleet_bodies = None;
        held.fleet_responses = None;
        held.body = None;
    }

    fn keep_safe_for(&self, time: Duration) {
        let mut queue = lock(&self.anonymous.queue);
        if queue
            .waiting
            .get_mut(&self.number)
            .is_some_and(|place| std::mem::replace(&mut place.safe_for, time) > time)
        {
            self.anonymous.may_have_room.notify_one();
        }
    }

    fn leave(&self) {
        if lock(&self.anonymous.queue)
            .waiting
            .remove(&self.number)
            .is_some()
        {
            self.anonymous.may_have_room.notify_one();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.leave();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[test]
    fn the_oldest_stranger_makes_way_once_it_has_had_its_time_and_a_member_never_does() {
        let (anonymous, start) = (AnonymousConnections::new(8, PATIENCE), Instant::now());
        let enter = |now| anonymous.try_to_admit(now);
        let member = enter(start).unwrap();
        member.count_as_member(&FleetQuota::default());
        let [oldest, younger] = [start; 2].map(|now| enter(now).unwrap());
        assert_eq!(enter(start).err(), Some(start + SAFE_FOR));
        let newcomer = enter(start + SAFE_FOR).unwrap();
        let is_out = |permit: &Permit| permit.evicted().now_or_never().is_some();
        assert_eq!(
            [&member, &oldest, &younger, &newcomer].map(is_out),
            [false, true, false, false]
        );
    }

    #[test]
    fn one_that_waits_on_the_relay_has_longer_until_it_is_answered() {
        let (anonymous, start) = (AnonymousConnections::new(4, PATIENCE), Instant::now());
        let permit = anonymous.try_to_admit(start).unwrap();
        permit.begin_serving();
        assert_eq!(
            anonymous.try_to_admit(start + SAFE_FOR).err(),
            Some(start + SAFE_WHILE_SERVED)
        );
        permit.end_request();
        assert!(anonymous.try_to_admit(start + SAFE_FOR).is_ok());
    }

    #[test]
    fn a_fleet_past_its_connections_waits_among_the_strangers_and_takes_no_other_fleets() {
        let (anonymous, now, noisy) = (
            AnonymousConnections::new(4, PATIENCE),
            Instant::now(),
            FleetQuota::default(),
        );
        let member_of = |quota| {
            anonymous
                .try_to_admit(now + SAFE_FOR)
                .inspect(|permit| permit.count_as_member(quota))
        };
        let _all: Vec<_> = (0..FLEET_CONNECTIONS)
            .map(|_| member_of(&noisy).unwrap())
            .collect();
        let one_more = anonymous
            .try_to_admit(now)
            .inspect(|permit| permit.count_as_member(&noisy))
            .unwrap();
        assert!(
            member_of(&FleetQuota::default()).is_ok()
                && one_more.evicted().now_or_never().is_some()
        );
    }

    #[test]
    fn a_fleet_has_a_hundred_thousand_polling_sessions_and_one_that_ends_frees_its_place() {
        let quota = FleetQuota::default();
        let mut all: Vec<_> = std::iter::from_fn(|| quota.polling_session()).collect();
        assert_eq!(all.len(), 100_000);
        all.pop();
        assert!(quota.polling_session().is_some());
    }

    #[test]
    fn strangers_a_fleets_visitors_and_its_members_each_have_their_own_room_for_large_bodies() {
        let (anonymous, fleet, other) = (
            AnonymousConnections::new(u64::MAX, PATIENCE),
            FleetQuota::default(),
            FleetQuota::default(),
        );
        let gets_a_megabyte = |permit: &Permit| permit.make_room(1 << 20).now_or_never().is_some();
        let fill = |introduce: &dyn Fn(&Permit)| -> Vec<Permit> {
            let queue = std::iter::repeat_with(|| anonymous.try_to_admit(Instant::now()).unwrap());
            queue
                .inspect(introduce)
                .take_while(gets_a_megabyte)
                .collect()
        };
        let strangers = fill(&|_| {});
        let visitors = fill(&|permit| permit.count_as_visitor(&fleet));
        let members = fill(&|permit| {
            permit.count_as_member(&fleet);
            permit.count_as_visitor(&fleet);
        });
        let neighbours = fill(&|permit| permit.count_as_member(&other));
        assert_eq!(
            [&strangers, &visitors, &members, &neighbours].map(Vec::len),
            [16, 16, 64, 64]
        );

        members[0].end_request();
        assert!(
            !gets_a_megabyte(&members[0]),
            "a proxy's next request may be a stranger's"
        );
        assert_eq!(fill(&|permit| permit.count_as_member(&fleet)).len(), 1);
    }
}
