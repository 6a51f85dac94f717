//! Lines for the person who ran a command, on standard error; and in `file`, the log for whoever debugs.

mod file;

pub use file::{FILE, level, open, panicked, start_for_daemon, start_for_hook, tail};

use beckon_redact::text::printable;
use std::fmt::Display;
use std::io::Write;

/// A full disk or a closed pipe loses the line. `eprintln!` would panic there, and end whichever task had
/// something to say.
pub fn log(line: &str) {
    _ = writeln!(std::io::stderr(), "{line}");
}

/// For a failure that changes nothing about what comes next.
pub trait OrLog {
    /// `action` follows "cannot".
    fn or_log(self, action: &str);
}

impl<T, E: Display> OrLog for Result<T, E> {
    fn or_log(self, action: &str) {
        if let Err(error) = self {
            tracing::debug!("cannot {action}: {error}");
        }
    }
}

/// One line for the person who ran a command, whoever's text is in it.
pub fn complain(text: &str) {
    log(&format!(
        "agent-bridge: {}",
        printable(&text.replace('\n', " "))
    ));
}

/// As [`complain`], for one of the daemon's warnings beside a table.
pub fn warn(warning: &str) {
    log(&format!("Warning: {}", printable(warning)));
}
