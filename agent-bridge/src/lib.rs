//! The bridge: it follows the agents on one host, and reports them to a relay.

// `println!` panics when its reader has left; `output` and `log` do not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod agents;
pub mod commands;
pub mod daemon;
pub mod device;
pub mod hook;
pub mod ipc;
pub mod judge;
pub mod launch;
pub mod supervise;
pub mod sys;
pub mod uplink;
pub mod work;
pub mod wrapper;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic on one thread must not take every other user of the lock with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
