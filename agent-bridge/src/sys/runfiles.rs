//! A run's folder: `status.json`, `log.jsonl` and `done.json`, which other programs read and write too.
//! This owns where the folder is, its formats, and keeping every write inside it. It knows no tracker.

mod folder;
mod format;
mod retention;
mod root;
mod writer;

#[cfg(test)]
mod tests;

pub use folder::{Folder, Stamp};
pub use format::{Broken, DONE, Done, LOG, LogLine, Reading, STATUS, StatusFile, timestamp};
pub use retention::sweep;
pub use root::Root;
pub use writer::{STARTED, StartError, Writer};
