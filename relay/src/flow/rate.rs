//! A rate limit that says how long to pause, so that a noisy sender is slowed and loses nothing.

use std::time::{Duration, Instant};

pub struct Rate {
    unit: Duration,
    burst: Duration,
    /// When all that was spent so far will have been paid for.
    paid: Instant,
}

impl Rate {
    /// One unit each `unit` of time, after `burst` units at once.
    pub fn new(unit: Duration, burst: u32) -> Self {
        Self {
            unit,
            burst: unit * burst,
            paid: Instant::now(),
        }
    }

    pub fn spend(&mut self, units: u32, now: Instant) -> Duration {
        self.paid = self.paid.max(now) + self.unit * units;
        (self.paid - now).saturating_sub(self.burst)
    }

    /// Spends one unit, if that needs no pause.
    pub fn allows(&mut self, now: Instant) -> bool {
        let allowed = self.spend(1, now).is_zero();
        if !allowed {
            self.paid -= self.unit;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_what_follows_is_paced() {
        let mut rate = Rate::new(Duration::from_millis(10), 100);
        let start = Instant::now();
        assert_eq!(rate.spend(100, start), Duration::ZERO);
        assert!(!rate.allows(start));
        assert_eq!(rate.spend(5, start), Duration::from_millis(50));
        assert_eq!(
            rate.spend(100, start + Duration::from_secs(3600)),
            Duration::ZERO
        );
    }
}
