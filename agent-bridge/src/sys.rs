//! This machine: Beckon's home and settings, files, processes, terminals, the clock and the log.

pub mod ci;
pub mod clock;
pub mod config;
pub mod environment;
pub mod files;
pub mod home;
pub mod log;
pub mod output;
pub mod process;
pub mod program;
pub mod project;
pub mod runfiles;
pub mod runtime;
pub mod settings;
pub mod terminal;
