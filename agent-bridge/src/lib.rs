//! The bridge: it follows the agents on one host, and reports them to a relay.

// `println!` panics when its reader has left; `output` and `log` do not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod agents;
pub mod allowlist;
pub mod ask;
pub mod attendant;
pub mod auto_approve;
pub mod cli;
pub mod clock;
pub mod config;
pub mod daemon;
pub mod doctor;
pub mod enforce;
pub mod event;
pub mod explain;
pub mod files;
pub mod fleet;
pub mod guard;
pub mod guess;
pub mod home;
pub mod hook;
pub mod install;
pub mod ipc;
pub mod jev;
pub mod ledger;
pub mod log;
pub mod membership;
pub mod net;
mod output;
mod overwrites;
pub mod place;
pub mod preflight;
pub mod process;
pub mod project;
pub mod readonly;
pub mod redact;
pub mod runfiles;
pub mod sensitive;
mod settings;
pub mod shell;
pub mod status;
pub mod terminal;
pub mod text;
pub mod tracker;
pub mod uplink;
pub mod watch;
pub mod wrapper;
