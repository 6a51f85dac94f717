//! What connections may hold before they are known to be a member's, and what a fleet's may hold over HTTP.
//! When the lobby is full, the one that has been there longest makes way, so strangers lock nobody out.

use crate::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, TryAcquireError, watch};
use tokio::time::{Instant, timeout_at};

/// Or a quarter of the files that the relay may open, if that is less.
const MAX_GUESTS: u64 = 4096;
/// Nobody makes way sooner: an honest guest has signed in by then.
const SAFE_FOR: Duration = Duration::from_secs(2);
/// For one that has said its piece and waits on the relay, so that an overloaded relay still finishes work.
const SAFE_WHILE_SERVED: Duration = Duration::from_secs(10);
/// Large bodies being read or dealt with: those of strangers, and those of one fleet's members.
const STRANGERS_BODY_BYTES: usize = 16 * 1024 * 1024;
const FLEET_BODY_BYTES: usize = 64 * 1024 * 1024;
/// Large responses that one fleet's members have yet to read.
const FLEET_RESPONSE_BYTES: usize = 256 * 1024 * 1024;
/// One fleet's HTTP connections. Any more stay in the lobby.
const FLEET_SEATS: usize = 16_384;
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

pub struct Lobby {
    room: usize,
    patience: Patience,
    guests: Mutex<Guests>,
    may_have_room: Notify,
    bodies: Arc<Semaphore>,
}

#[derive(Default)]
struct Guests {
    arrivals: u64,
    /// In order of arrival.
    waiting: BTreeMap<u64, Place>,
}

struct Place {
    since: Instant,
    safe_for: Duration,
    turn_out: watch::Sender<bool>,
}

/// One fleet's own room, which no other can use up.
pub struct FleetQuota {
    seats: Arc<Semaphore>,
    polls: Arc<Semaphore>,
    bodies: Arc<Semaphore>,
    responses: Arc<Semaphore>,
    /// Of those who know the fleet's id but cannot sign in, such as a member that a restored relay has forgotten.
    visitors_bodies: Arc<Semaphore>,
}

impl Default for FleetQuota {
    fn default() -> Self {
        let room = [FLEET_SEATS, FLEET_POLLS, FLEET_BODY_BYTES, FLEET_RESPONSE_BYTES, STRANGERS_BODY_BYTES];
        let [seats, polls, bodies, responses, visitors_bodies] = room.map(|n| Arc::new(Semaphore::new(n)));
        Self { seats, polls, bodies, responses, visitors_bodies }
    }
}

impl FleetQuota {
    pub fn polling_session(&self) -> Option<OwnedSemaphorePermit> {
        self.polls.clone().try_acquire_owned().ok()
    }
}

/// One connection, until it ends or becomes a member's WebSocket.
pub struct Guest {
    lobby: Arc<Lobby>,
    number: u64,
    turned_out: watch::Receiver<bool>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    seat: Option<OwnedSemaphorePermit>,
    /// The rest are for the request under way, since a proxy carries anyone's on one connection.
    fleet_bodies: Option<Arc<Semaphore>>,
    fleet_responses: Option<Arc<Semaphore>>,
    body: Option<OwnedSemaphorePermit>,
}

impl Lobby {
    pub fn new(open_files: u64, patience: Patience) -> Arc<Self> {
        let (room, bodies) = ((open_files / 4).clamp(1, MAX_GUESTS) as usize, Semaphore::new(STRANGERS_BODY_BYTES));
        Arc::new(Self { room, patience, guests: Mutex::default(), may_have_room: Notify::new(), bodies: bodies.into() })
    }

    pub async fn enter(self: &Arc<Self>) -> Arc<Guest> {
        loop {
            match self.try_to_enter(Instant::now()) {
                Ok(guest) => return Arc::new(guest),
                Err(again) => _ = timeout_at(again, self.may_have_room.notified()).await,
            }
        }
    }

    /// If there is no room, says when there will be.
    fn try_to_enter(self: &Arc<Self>, now: Instant) -> Result<Guest, Instant> {
        let Guests { arrivals, waiting } = &mut *lock(&self.guests);
        if waiting.len() >= self.room {
            let safe_until = |place: &Place| place.since + place.safe_for;
            let Some((&oldest, place)) = waiting.iter().find(|(_, place)| safe_until(place) <= now) else {
                return Err(waiting.values().map(safe_until).min().unwrap_or(now));
            };
            place.turn_out.send_replace(true);
            waiting.remove(&oldest);
        }
        let (turn_out, turned_out) = watch::channel(false);
        *arrivals += 1;
        waiting.insert(*arrivals, Place { since: now, safe_for: SAFE_FOR, turn_out });
        Ok(Guest { lobby: self.clone(), number: *arrivals, turned_out, held: Mutex::default() })
    }
}

impl Guest {
    pub fn patience(&self) -> Patience {
        self.lobby.patience
    }

    /// Returns when this connection must end, to make way for another.
    pub async fn is_turned_out(&self) {
        if self.turned_out.clone().wait_for(|out| *out).await.is_err() {
            std::future::pending().await
        }
    }

    /// The request under way has proved to be from this fleet.
    pub fn seat(&self, quota: &FleetQuota) {
        let mut held = lock(&self.held);
        (held.fleet_bodies, held.fleet_responses) = (Some(quota.bodies.clone()), Some(quota.responses.clone()));
        if let Ok(seat) = quota.seats.clone().try_acquire_owned() {
            held.seat = Some(seat);
            self.leave();
        }
    }

    /// The request under way names this fleet, whose id no mere stranger knows.
    pub fn visit(&self, quota: &FleetQuota) {
        lock(&self.held).fleet_bodies.get_or_insert_with(|| quota.visitors_bodies.clone());
    }

    /// Waits for room for a body, and keeps it until [`Self::end_request`].
    pub async fn make_room(&self, bytes: u32) {
        let bodies = lock(&self.held).fleet_bodies.clone().unwrap_or_else(|| self.lobby.bodies.clone());
        let room = bodies.acquire_many_owned(bytes).await.ok();
        lock(&self.held).body = room;
    }

    /// Room for a member's response, if its fleet has any left. Strangers get only the app's files, which cost none.
    pub fn room_for_response(&self, bytes: usize) -> Option<Result<OwnedSemaphorePermit, TryAcquireError>> {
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
        (held.fleet_bodies, held.fleet_responses, held.body) = (None, None, None);
    }

    fn keep_safe_for(&self, time: Duration) {
        let mut guests = lock(&self.lobby.guests);
        if guests.waiting.get_mut(&self.number).is_some_and(|place| std::mem::replace(&mut place.safe_for, time) > time)
        {
            self.lobby.may_have_room.notify_one();
        }
    }

    fn leave(&self) {
        if lock(&self.lobby.guests).waiting.remove(&self.number).is_some() {
            self.lobby.may_have_room.notify_one();
        }
    }
}

impl Drop for Guest {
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
        let (lobby, start) = (Lobby::new(8, PATIENCE), Instant::now());
        let enter = |now| lobby.try_to_enter(now);
        let member = enter(start).unwrap();
        member.seat(&FleetQuota::default());
        let [oldest, younger] = [start; 2].map(|now| enter(now).unwrap());
        assert_eq!(enter(start).err(), Some(start + SAFE_FOR));
        let newcomer = enter(start + SAFE_FOR).unwrap();
        let is_out = |guest: &Guest| guest.is_turned_out().now_or_never().is_some();
        assert_eq!([&member, &oldest, &younger, &newcomer].map(is_out), [false, true, false, false]);
    }

    #[test]
    fn one_that_waits_on_the_relay_has_longer_until_it_is_answered() {
        let (lobby, start) = (Lobby::new(4, PATIENCE), Instant::now());
        let guest = lobby.try_to_enter(start).unwrap();
        guest.begin_serving();
        assert_eq!(lobby.try_to_enter(start + SAFE_FOR).err(), Some(start + SAFE_WHILE_SERVED));
        guest.end_request();
        assert!(lobby.try_to_enter(start + SAFE_FOR).is_ok());
    }

    #[test]
    fn a_fleet_past_its_seats_waits_among_the_strangers_and_takes_no_other_fleets() {
        let (lobby, now, noisy) = (Lobby::new(4, PATIENCE), Instant::now(), FleetQuota::default());
        let seated = |quota| lobby.try_to_enter(now + SAFE_FOR).inspect(|guest| guest.seat(quota));
        let _all: Vec<_> = (0..FLEET_SEATS).map(|_| seated(&noisy).unwrap()).collect();
        let one_more = lobby.try_to_enter(now).inspect(|guest| guest.seat(&noisy)).unwrap();
        assert!(seated(&FleetQuota::default()).is_ok() && one_more.is_turned_out().now_or_never().is_some());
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
        let (lobby, fleet, other) = (Lobby::new(u64::MAX, PATIENCE), FleetQuota::default(), FleetQuota::default());
        let gets_a_megabyte = |guest: &Guest| guest.make_room(1 << 20).now_or_never().is_some();
        let fill = |introduce: &dyn Fn(&Guest)| -> Vec<Guest> {
            let guests = std::iter::repeat_with(|| lobby.try_to_enter(Instant::now()).unwrap());
            guests.inspect(introduce).take_while(gets_a_megabyte).collect()
        };
        let strangers = fill(&|_| {});
        let visitors = fill(&|guest| guest.visit(&fleet));
        let members = fill(&|guest| {
            guest.seat(&fleet);
            guest.visit(&fleet);
        });
        let neighbours = fill(&|guest| guest.seat(&other));
        assert_eq!([&strangers, &visitors, &members, &neighbours].map(Vec::len), [16, 16, 64, 64]);

        members[0].end_request();
        assert!(!gets_a_megabyte(&members[0]), "a proxy's next request may be a stranger's");
        assert_eq!(fill(&|guest| guest.seat(&fleet)).len(), 1);
    }
}
