//! One member's connection, whatever carries it: the hello, the pace, and the pings. A transport hands
//! in what it reads and sends what the outbox holds.

use crate::fleet::{ConnectionId, Input};
use crate::flow::connections::Permit;
use crate::flow::outbox::Outbox;
use crate::flow::pace::{Next, Pace};
use crate::lock;
use crate::relay::served::ServedFleet;
use crate::relay::tenant::Tenant;
use crate::relay::{Relay, stopping};
use beckon_protocol::VERSION;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::MemberId;
use beckon_protocol::order::MAX_ORDER_BYTES;
use beckon_protocol::roster::Standing;
use beckon_protocol::wire::{FromRelay, ToRelay};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use tokio::time::{sleep, sleep_until};

pub const OLDEST_VERSION: u32 = 2;
/// An order is signed and wrapped, and each step grows it by a third.
const MAX_WRAPPED_ORDER_BYTES: usize = 2 * MAX_ORDER_BYTES;

pub struct Session {
    pub outbox: Arc<Outbox>,
    pub fleet: Arc<Tenant>,
    member: MemberId,
    connection: ConnectionId,
    pace: Mutex<Pace>,
}

impl Session {
    pub async fn open(relay: &Arc<Relay>, permit: &Permit, hello: &[u8]) -> Result<Self, Problem> {
        let (fleet, bearer, head) = match serde_json::from_slice(hello) {
            Ok(ToRelay::Hello {
                version,
                token,
                head,
            }) => {
                check_version(version)?;
                let bearer = relay.tokens.bearer(&token)?;
                permit.begin_serving();
                (relay.identify(&bearer).await?.0, bearer, head)
            }
            Ok(ToRelay::SignIn { sign_in, head }) => {
                permit.begin_serving();
                let (fleet, bearer) = relay.prove(sign_in).await?;
                (fleet, bearer, head)
            }
            _ => {
                return Err(Problem::new(
                    Code::BadRequest,
                    "the first message must be a hello",
                ));
            }
        };
        permit.count_as_member(&fleet.quota);
        let is_behind = fleet.with(|fleet| fleet.roster().standing(&head)) == Standing::Behind;
        if relay.store.is_shared()
            && is_behind
            && let Err(error) = relay.catch_up(&bearer.fleet).await
        {
            tracing::debug!(%error, "cannot read the roster; the member will offer its entries");
        }
        let outbox = Arc::new(Outbox::default());
        let connect = |fleet: &mut ServedFleet| {
            if *relay.stopping.borrow() {
                return Err(stopping());
            }
            fleet.connect(&bearer, head, &outbox)
        };
        let connection = fleet.in_turn(connect).await?;
        Ok(Self {
            outbox,
            fleet,
            member: bearer.id,
            connection,
            pace: Mutex::new(Pace::new(Instant::now())),
        })
    }

    pub async fn receive(&self, text: &str) {
        let parse = || match serde_json::from_str(text).map_err(|_| nonsense())? {
            ToRelay::Order { .. } if text.len() > MAX_WRAPPED_ORDER_BYTES => Err(Problem::new(
                Code::Limit,
                format!("an order is at most {MAX_ORDER_BYTES} bytes; shorten it"),
            )),
            message => Ok(Some(message)),
        };
        self.take(text.len(), parse).await
    }

    /// Takes a frame in its fleet's turn, and then waits for as long as its sender is over its rate.
    pub async fn take(
        &self,
        bytes: usize,
        parse: impl FnOnce() -> Result<Option<ToRelay>, Problem>,
    ) {
        let handle = |fleet: &mut ServedFleet| {
            let outcome = parse().and_then(|message| match message {
                Some(ToRelay::Ping { n }) => {
                    self.outbox.send(&FromRelay::Pong { n });
                    Ok(())
                }
                None | Some(ToRelay::Pong { .. } | ToRelay::Unknown) => Ok(()),
                Some(message) => fleet
                    .handle(Input::Message {
                        member: self.member.clone(),
                        connection: self.connection,
                        message,
                    })
                    .map(drop),
            });
            if let Err(problem) = outcome {
                self.outbox.send(&FromRelay::Refused { problem, run: None });
            }
            let now = Instant::now();
            let pause = lock(&self.pace).spend(bytes, fleet.message_rate(), now);
            self.hear(now + pause);
            pause
        };
        let pause = self.fleet.in_turn(handle).await;
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }

    /// A member that was told `bye` cannot stay by talking on without reading it.
    pub fn hear(&self, at: Instant) {
        if !self.outbox.is_closed() {
            lock(&self.pace).hear(at);
        }
    }

    /// Pings, and returns once the member has been silent for too long.
    pub async fn keep_alive(&self) {
        loop {
            let next = lock(&self.pace).next(Instant::now());
            match next {
                Next::Ping(n) => self.outbox.send(&FromRelay::Ping { n }),
                Next::WakeAt(at) => sleep_until(at.into()).await,
                Next::GiveUp => return,
            }
        }
    }
}

pub fn check_version(version: u32) -> Result<(), Problem> {
    if !(OLDEST_VERSION..=VERSION).contains(&version) {
        let behind = if version > VERSION {
            "beckon-relay"
        } else {
            "agent-bridge, or reload the app"
        };
        let message = format!(
            "this relay speaks protocol version {VERSION}, not {version}; upgrade {behind}"
        );
        return Err(Problem::new(Code::Version, message));
    }
    Ok(())
}

pub fn nonsense() -> Problem {
    Problem::new(
        Code::BadRequest,
        "that is not a message of Beckon's protocol",
    )
}

impl Drop for Session {
    fn drop(&mut self) {
        self.fleet
            .with(|fleet| fleet.disconnect(self.member.clone(), self.connection));
    }
}
