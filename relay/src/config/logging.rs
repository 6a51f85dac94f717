//! The relay's log, on standard error: lines for people, or one JSON object a line for programs.

use clap::ValueEnum;
use std::io::IsTerminal;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// `BECKON_LOG` sets the level of the relay's own lines only: at their finer levels, libraries log
/// whole messages and tokens.
pub fn start(format: LogFormat, default_level: tracing::Level) {
    let level = std::env::var("BECKON_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(default_level);
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("error,beckon_relay={level}")))
        .with_writer(std::io::stderr)
        // Its complaint about a full disk goes to the same place, and would panic.
        .log_internal_errors(false)
        .with_target(false);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
