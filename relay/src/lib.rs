//! Beckon's relay. It routes sealed text and signed answers between a fleet's hosts and devices, and
//! pages people. It can neither read nor approve.
//!
//! A message comes in at the `edge` and goes through a session to its [`fleet`], whose effects fill the other members'
//! outboxes, all in memory. The `journal` writes to the [`store`] behind that, and tells the other relays of the
//! `cluster`. The [`pager`] decides on pages, and `push` sends them.

// `println!` panics when its reader has left.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod cluster;
pub mod config;
mod edge;
pub mod fleet;
mod flow;
mod journal;
pub mod ops;
mod outbound;
pub mod pager;
mod push;
mod relay;
pub mod server;
pub mod store;

use beckon_protocol::Millis;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

fn now() -> Millis {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as Millis)
}

/// A panic in one connection's task must not take every other user of the lock with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the relay's types have only string keys")
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the one provider that the workspace builds"
)]
fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
