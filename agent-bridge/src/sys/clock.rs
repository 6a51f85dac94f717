//! The wall clock, for the shell around the rules. Rules take the time as an argument.

use beckon_protocol::Millis;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

/// How far the relay's clock was ahead of this one when it last told the time. A process has one relay.
static RELAY_LEAD: AtomicI64 = AtomicI64::new(0);

pub fn now() -> Millis {
    millis(SystemTime::now())
}

pub fn millis(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as Millis)
}

pub fn note_relay_time(time: Millis) {
    RELAY_LEAD.store(
        (time as i64).saturating_sub(now() as i64),
        Ordering::Relaxed,
    );
}

pub fn relay_lead() -> i64 {
    RELAY_LEAD.load(Ordering::Relaxed)
}

/// The time by the relay's clock, which decides when links expire.
pub fn relay_now() -> Millis {
    now().saturating_add_signed(relay_lead())
}
