//! Reading a run's work for a device: its conversation, its changes and its output. All of it can block, so none of
//! it runs on the daemon's main thread. What leaves here is redacted.

pub mod baseline;
pub mod changes;
mod comparison;
pub mod conversation;
mod git;
pub mod output;
pub mod pending;
mod renames;
mod secrets;
mod untracked;
