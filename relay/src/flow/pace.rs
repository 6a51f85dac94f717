//! One connection's timekeeping: how fast its member may send, when to ping it, and when to give it up.
//! Time is an argument.

use crate::flow::rate::Rate;
use beckon_protocol::wire::{PING_SECONDS, SILENCE_SECONDS};
use std::time::{Duration, Instant};

/// 2,000 units a second, after 40,000 at once: a host can send all of its runs without a pause.
const RATE: (Duration, u32) = (Duration::from_micros(500), 40_000);
/// All of a fleet's connections together: 20,000 units a second, after 200,000 at once.
const FLEET_RATE: (Duration, u32) = (Duration::from_micros(50), 200_000);
/// A message costs one unit, and one more for each of these.
const UNIT_BYTES: usize = 4096;
const PING_EVERY: Duration = Duration::from_secs(PING_SECONDS);
const SILENCE: Duration = Duration::from_secs(SILENCE_SECONDS);

pub fn fleet_rate() -> Rate {
    Rate::new(FLEET_RATE.0, FLEET_RATE.1)
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Ping(u32),
    WakeAt(Instant),
    GiveUp,
}

pub struct Pace {
    rate: Rate,
    heard: Instant,
    ping_at: Instant,
    pings: u32,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            rate: Rate::new(RATE.0, RATE.1),
            heard: now,
            ping_at: now + PING_EVERY,
            pings: 0,
        }
    }

    /// How long the sender of a message must now pause, for its own rate and for its fleet's.
    pub fn spend(&mut self, bytes: usize, fleet: &mut Rate, now: Instant) -> Duration {
        let units = 1 + (bytes / UNIT_BYTES) as u32;
        self.rate.spend(units, now).max(fleet.spend(units, now))
    }

    /// A pause that the relay imposed is no silence, so `at` may lie ahead.
    pub fn hear(&mut self, at: Instant) {
        self.heard = self.heard.max(at);
    }

    pub fn next(&mut self, now: Instant) -> Next {
        if now >= self.heard + SILENCE {
            Next::GiveUp
        } else if now >= self.ping_at {
            self.ping_at = now + PING_EVERY;
            self.pings = self.pings.wrapping_add(1);
            Next::Ping(self.pings)
        } else {
            Next::WakeAt(self.ping_at.min(self.heard + SILENCE))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size of the largest message that costs this much.
    fn of_units(units: usize) -> usize {
        units * 4096 - 1
    }

    /// The seconds at which a member is pinged and, last, given up. It answers the first `answers` pings.
    fn life(answers: u32) -> Vec<u64> {
        let start = Instant::now();
        let (mut pace, mut now, mut seconds) = (Pace::new(start), start, Vec::new());
        loop {
            match pace.next(now) {
                Next::WakeAt(at) => now = at,
                Next::Ping(n) => {
                    seconds.push((now - start).as_secs());
                    pace.hear(if n <= answers { now } else { start });
                }
                Next::GiveUp => return [seconds, vec![(now - start).as_secs()]].concat(),
            }
        }
    }

    #[test]
    fn a_member_is_pinged_every_twenty_seconds_and_given_up_after_fifty_of_silence() {
        assert_eq!(life(0), [20, 40, 50]);
        assert_eq!(life(3), [20, 40, 60, 80, 100, 110]);
    }

    #[test]
    fn past_its_burst_a_sender_gets_two_thousand_units_a_second() {
        let (mut pace, mut fleet, now) = (Pace::new(Instant::now()), fleet_rate(), Instant::now());
        assert_eq!(
            pace.spend(of_units(40_000), &mut fleet, now),
            Duration::ZERO
        );
        assert_eq!(
            pace.spend(of_units(2000), &mut fleet, now),
            Duration::from_secs(1)
        );
    }

    #[test]
    fn senders_that_each_keep_their_own_pace_share_twenty_thousand_units_a_second() {
        let mut fleet = fleet_rate();
        let (senders, now) = ([(); 12].map(|()| Pace::new(Instant::now())), Instant::now());
        let pauses =
            senders.map(|mut pace| pace.spend(of_units(20_000), &mut fleet, now).as_millis());
        assert_eq!(pauses, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1000, 2000]);
    }
}
