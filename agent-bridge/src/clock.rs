//! The wall clock, for the shell around the rules. Rules take the time as an argument.

use beckon_protocol::Millis;
use std::time::{SystemTime, UNIX_EPOCH};

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;

pub fn now() -> Millis {
    millis(SystemTime::now())
}

pub fn millis(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}
