//! How long to wait before dialing again.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(250);
/// A relay that was restarted or upgraded is noticed within this.
const LONGEST_AT_FIRST: Duration = Duration::from_secs(3);
const SHORT_OUTAGE: Duration = Duration::from_secs(10 * 60);
const LONGEST: Duration = Duration::from_secs(20);
/// A connection that ends sooner does not earn a quick retry, or a flapping relay would be hammered.
const STEADY: Duration = Duration::from_secs(5);

pub struct Backoff {
    down_since: Instant,
    delay: Duration,
}

impl Backoff {
    pub fn new(now: Instant) -> Self {
        Self {
            down_since: now,
            delay: FIRST,
        }
    }

    pub fn was_up(&mut self, since: Instant, now: Instant) {
        self.down_since = now;
        if now - since >= STEADY {
            self.delay = FIRST;
        }
    }

    /// `shut_out` is a refusal that waiting will not mend; `jitter` is from 0 to 1.
    pub fn next(&mut self, now: Instant, shut_out: bool, jitter: f32) -> Duration {
        let longest = if now - self.down_since < SHORT_OUTAGE {
            LONGEST_AT_FIRST
        } else {
            LONGEST
        };
        let delay = if shut_out {
            LONGEST
        } else {
            self.delay.min(longest)
        };
        self.delay = delay * 2;
        delay.mul_f32(0.5 + jitter / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_stay_short_through_a_short_outage_and_start_over_after_a_steady_connection() {
        let start = Instant::now();
        let mut backoff = Backoff::new(start);
        let mut waits = |now| [(); 6].map(|()| backoff.next(now, false, 1.0).as_millis());
        assert_eq!(waits(start), [250, 500, 1000, 2000, 3000, 3000]);
        let later = start + SHORT_OUTAGE;
        assert_eq!(waits(later), [6000, 12000, 20000, 20000, 20000, 20000]);
        backoff.was_up(later, later);
        assert_eq!(backoff.next(later, false, 1.0), LONGEST_AT_FIRST);
        backoff.was_up(later, later + STEADY);
        assert_eq!(backoff.next(later + STEADY, false, 0.0), FIRST / 2);
    }
}
