//! Beckon's relay. It routes sealed text and signed answers between a fleet's hosts and devices, and
//! pages people. It can neither read nor approve.
//!
//! A message comes in by `socket` or `poll`, goes through a `session` to its `fleet`, and leaves by the
//! other members' `outbox`es, all in memory. The `journal` writes to the [`store`] behind that, and
//! tells the other relays of the `cluster`. The [`pager`] decides on pages; a `courier` sends them.
//!
//! Strangers wait in the `lobby`. Each fleet is a `tenant`, with its own `turns` and its own lane in the `backlog`.

// `println!` panics when its reader has left.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod admit;
mod app;
mod backlog;
mod backup;
pub mod cli;
mod cluster;
pub mod config;
mod courier;
mod delivery;
mod demo;
mod export_app;
mod fleet;
mod health;
mod http;
mod journal;
mod links;
mod listener;
mod lobby;
mod logging;
mod metrics;
mod outbound;
mod outbox;
mod output;
mod pace;
pub mod pager;
mod poll;
mod push;
mod rate;
mod refill;
mod relay;
mod retention;
mod rosters;
mod routes;
pub mod server;
mod session;
mod sign_in;
mod socket;
mod status;
mod steady_clock;
pub mod store;
mod stored_roster;
mod tenant;
mod tls;
mod tokens;
mod turns;
mod upkeep;
mod variables;

use beckon_protocol::Millis;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

/// A panic in one connection's task must not take every other user of the lock with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the relay's types have only string keys")
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider that the workspace builds")]
fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
