//! The wall clock, for the shell around the rules. Rules take the time as an argument.

use beckon_protocol::Millis;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

/// How far the relay's clock was ahead of this one when it last told the time. A process has one relay.
static RELAY_LEAD: AtomicI64 = AtomicI64::new(0);
/// The relay's time as it last gave it, and when that was, by a clock that nobody sets.
static RELAY_TIME: Mutex<Option<(Millis, Instant)>> = Mutex::new(None);

pub fn now() -> Millis {
    millis(SystemTime::now())
}

pub fn millis(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as Millis)
}

pub fn note_relay_time(time: Millis) {
    *crate::lock(&RELAY_TIME) = Some((time, Instant::now()));
    RELAY_LEAD.store(
        (time as i64).saturating_sub(now() as i64),
        Ordering::Relaxed,
    );
}

/// False too once this clock has been set since the relay gave its time.
pub fn agrees_with_relay(within: Millis) -> bool {
    crate::lock(&RELAY_TIME).is_some_and(|(time, noted)| {
        now().abs_diff(time.saturating_add(noted.elapsed().as_millis() as Millis)) <= within
    })
}

/// The later of this clock's time and the relay's, so that neither alone can keep something from ending.
pub fn latest() -> Millis {
    now().max(relay_now())
}

pub fn relay_lead() -> i64 {
    RELAY_LEAD.load(Ordering::Relaxed)
}

/// The time by the relay's clock, which decides when links expire.
pub fn relay_now() -> Millis {
    now().saturating_add_signed(relay_lead())
}
