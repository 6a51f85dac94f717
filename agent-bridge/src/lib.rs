//! The bridge: it follows the agents on one host, and reports them to a relay.

// `println!` panics when its reader has left; `output` and `log` do not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod agents;
pub mod commands;
pub mod daemon;
pub mod hook;
pub mod ipc;
pub mod judge;
pub mod redact;
pub mod supervise;
pub mod sys;
pub mod text;
pub mod tracker;
pub mod uplink;
pub mod wrapper;
