//! The clock by which things grow old. It moves only as the relay runs, and goes on from where it stopped: to a
//! relay that starts, a wall clock that is 100 days ahead looks exactly like 100 days of having been down.

use crate::store::{self, Store};
use crate::{lock, now};
use beckon_protocol::Millis;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A crash leaves the stored reading this far behind at most.
pub const SAVE_EVERY: Duration = Duration::from_secs(60);
/// It is read at least as often as it is saved. A longer step is a jump of the machine's monotonic clock, which
/// some virtual machines make.
const LONGEST_STEP: Duration = Duration::from_secs(120);

pub struct SteadyClock(Mutex<Reading>);

struct Reading {
    time: Duration,
    taken: Instant,
}

impl SteadyClock {
    pub async fn start(store: &Store) -> store::Result<Self> {
        let time = match store.steady_time().await? {
            Some(saved) => resume(saved, now()),
            None => store
                .latest_time()
                .await?
                .map_or(now(), |latest| latest.min(now())),
        };
        store.set_steady_time(time).await?;
        Ok(Self(Mutex::new(Reading {
            time: Duration::from_millis(time),
            taken: Instant::now(),
        })))
    }

    /// It began as the time since the Unix epoch, and lags by however long no relay ran.
    pub fn now(&self) -> Millis {
        let mut reading = lock(&self.0);
        reading.advance(Instant::now());
        reading.time.as_millis() as Millis
    }

    /// When it read `time`, by the wall clock. That was earlier still if the relay has been down since.
    pub fn latest_date_of(&self, time: Millis) -> Millis {
        now().saturating_sub(self.now().saturating_sub(time))
    }

    /// Relays that share a database keep level with the one that is furthest.
    pub async fn save(&self, store: &Store) -> store::Result<()> {
        if let Some(saved) = store.steady_time().await? {
            let mut reading = lock(&self.0);
            reading.advance(Instant::now());
            reading.time = reading.time.max(Duration::from_millis(saved));
        }
        store.set_steady_time(self.now()).await
    }
}

impl Reading {
    fn advance(&mut self, to: Instant) {
        self.time += to.saturating_duration_since(self.taken).min(LONGEST_STEP);
        self.taken = to;
    }
}

/// The wall clock counts only where it could be the moment at which the last relay stopped.
fn resume(saved: Millis, wall: Millis) -> Millis {
    let latest = saved + SAVE_EVERY.as_millis() as Millis;
    if (saved..latest).contains(&wall) {
        wall
    } else {
        latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Millis = 24 * 60 * 60_000;

    #[test]
    fn a_start_moves_it_on_by_a_minute_at_most_whatever_the_wall_clock_says() {
        let saved = 20_000 * DAY;
        assert_eq!(resume(saved, saved + 5000), saved + 5000);
        for wall in [0, saved - 100 * DAY, saved + 100 * DAY, 2 * saved] {
            assert_eq!(resume(saved, wall), saved + 60_000);
        }
    }

    #[test]
    fn a_reading_is_dated_by_its_age_however_far_the_clock_lags() {
        let clock = SteadyClock(Mutex::new(Reading {
            time: Duration::from_millis(9 * DAY),
            taken: Instant::now(),
        }));
        assert!(clock.latest_date_of(7 * DAY).abs_diff(now() - 2 * DAY) < DAY / 24);
    }

    #[test]
    fn it_follows_the_monotonic_clock_but_not_its_jumps() {
        let start = Instant::now();
        let mut reading = Reading {
            time: Duration::ZERO,
            taken: start,
        };
        reading.advance(start + SAVE_EVERY);
        assert_eq!(reading.time, SAVE_EVERY);
        reading.advance(start + Duration::from_millis(100 * DAY));
        reading.advance(start);
        assert_eq!(reading.time, SAVE_EVERY + LONGEST_STEP);
    }
}
