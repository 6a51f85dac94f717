//! The commands that an operator runs. Nothing else imports them.

mod admit;
mod backup;
pub mod cli;
mod demo;
mod export_app;
mod fleets;
mod health;
mod output;
