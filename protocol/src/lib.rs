//! What hosts, devices and the relay say to each other, and the cryptography that lets the first two
//! distrust the third. Nothing here does I/O or reads a clock.
//!
//! Start with [`wire`]. The web app's types are generated from this crate by its tests.

pub mod api;
pub mod card;
pub mod ids;
pub mod keys;
pub mod manage;
pub mod order;
pub mod page;
pub mod reading;
pub mod request;
pub mod roster;
pub mod seal;
pub mod signed;
pub mod update;
pub mod wire;

#[cfg(test)]
mod typescript;

/// The wire protocol's version. Additions do not change it: receivers ignore what they do not know.
pub const VERSION: u32 = 2;
/// A push has a version of its own, since the service worker that reads it may be older than the relay.
pub const PUSH_VERSION: u32 = 1;

/// Milliseconds since the Unix epoch, by the clock of whoever wrote them. No guarantee rests on one.
pub type Millis = u64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;

/// The largest message. A card with two of the largest requests fits, sealed and signed.
pub const MAX_FRAME_BYTES: usize = 2 * 1024 * 1024;
