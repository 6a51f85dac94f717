//! One member's connection, whatever carries it: the hello, the pace, and the pings. A transport hands
//! in what it reads and sends what the outbox holds.

use crate::lock;
use crate::outbox::Outbox;
use crate::rate::Rate;
use crate::relay::{FleetLock, Relay};
use beckon_protocol::VERSION;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::MemberId;
use beckon_protocol::order::MAX_ORDER_BYTES;
use beckon_protocol::roster::Standing;
use beckon_protocol::wire::{FromRelay, PING_SECONDS, SILENCE_SECONDS, ToRelay};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::time::{sleep, sleep_until};

pub const OLDEST_VERSION: u32 = 1;
/// 2,000 units a second, after 40,000 at once: a host can send all of its runs without a pause.
const RATE: (Duration, u32) = (Duration::from_micros(500), 40_000);
/// A message costs one unit, and one more for each of these.
const UNIT_BYTES: usize = 4096;
/// An order is signed and wrapped, and each step grows it by a third.
const MAX_DEVICE_BYTES: usize = 2 * MAX_ORDER_BYTES;

pub struct Session {
    pub outbox: Arc<Outbox>,
    fleet: Arc<FleetLock>,
    member: MemberId,
    pace: Mutex<Pace>,
}

struct Pace {
    rate: Rate,
    heard: Instant,
}

impl Session {
    pub async fn open(relay: &Arc<Relay>, hello: &[u8]) -> Result<Self, Problem> {
        let Ok(ToRelay::Hello { version, token, head }) = serde_json::from_slice(hello) else {
            return Err(Problem::new(Code::BadRequest, "the first message must be a hello"));
        };
        if !(OLDEST_VERSION..=VERSION).contains(&version) {
            let behind = if version > VERSION { "beckon-relay" } else { "agent-bridge, or reload the app" };
            let message = format!("this relay speaks protocol version {VERSION}, not {version}; upgrade {behind}");
            return Err(Problem::new(Code::Version, message));
        }
        let bearer = relay.tokens.bearer(&token)?;
        let (fleet, _) = relay.identify(&bearer).await?;
        if relay.store.is_shared() && fleet.with(|fleet| fleet.roster().standing(&head)) == Standing::Behind {
            // If this fails, the member offers the entries itself.
            _ = relay.catch_up(&bearer.fleet).await;
        }
        let outbox = Arc::new(Outbox::default());
        fleet.with(|fleet| {
            if *relay.stopping.borrow() {
                return Err(Problem::new(Code::Unavailable, "the relay is stopping; connect again in a moment"));
            }
            // Again, under the same lock as connecting: no removal can come between the two.
            let who = fleet.identify(&bearer.id, bearer.pass.as_ref())?;
            fleet.connect(&bearer.id, who, &head, &outbox)
        })?;
        let pace = Mutex::new(Pace { rate: Rate::new(RATE.0, RATE.1), heard: Instant::now() });
        Ok(Self { outbox, fleet, member: bearer.id, pace })
    }

    /// Takes one message, and then waits for as long as its sender is over its rate.
    pub async fn receive(&self, text: &str) {
        let pause = self.handle(text);
        if pause.is_zero() {
            // A socket with many messages in its buffer must let the other tasks run.
            tokio::task::consume_budget().await;
        } else {
            sleep(pause).await;
        }
    }

    fn handle(&self, text: &str) -> Duration {
        let (now, units) = (Instant::now(), 1 + (text.len() / UNIT_BYTES) as u32);
        let message = serde_json::from_str(text);
        let (outcome, fleet_pause) = self.fleet.with(|fleet| {
            let outcome = match message {
                Ok(ToRelay::Ping { n }) => {
                    self.outbox.send(&FromRelay::Pong { n });
                    Ok(())
                }
                Ok(ToRelay::Pong { .. } | ToRelay::Unknown) => Ok(()),
                Ok(ToRelay::Order { .. }) if text.len() > MAX_DEVICE_BYTES => {
                    Err(Problem::new(Code::Limit, format!("an order is at most {MAX_ORDER_BYTES} bytes; shorten it")))
                }
                Ok(message) => fleet.receive(&self.member, &self.outbox, message),
                Err(_) => Err(Problem::new(Code::BadRequest, "that is not a message of Beckon's protocol")),
            };
            (outcome, fleet.rate.spend(units, now))
        });
        if let Err(problem) = outcome {
            self.outbox.send(&FromRelay::Refused { problem });
        }
        let mut pace = lock(&self.pace);
        let pause = pace.rate.spend(units, now).max(fleet_pause);
        pace.heard = now + pause;
        pause
    }

    pub fn hear(&self) {
        lock(&self.pace).heard = Instant::now();
    }

    /// Pings, and returns once the member has been silent for too long.
    pub async fn keep_alive(&self) {
        let (period, silence) = (Duration::from_secs(PING_SECONDS), Duration::from_secs(SILENCE_SECONDS));
        let (mut ping_at, mut n) = (Instant::now() + period, 0_u32);
        loop {
            let (now, give_up_at) = (Instant::now(), lock(&self.pace).heard + silence);
            if now >= give_up_at {
                return;
            }
            if now >= ping_at {
                (ping_at, n) = (now + period, n.wrapping_add(1));
                self.outbox.send(&FromRelay::Ping { n });
            }
            sleep_until(ping_at.min(give_up_at).into()).await;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.fleet.with(|fleet| fleet.disconnect(&self.member, &self.outbox));
    }
}
