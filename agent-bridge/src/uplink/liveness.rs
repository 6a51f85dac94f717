//! Whether a connection still leads anywhere. A socket that a sleep or a new network has cut takes writes
//! without complaint, so whatever is sent is followed by a ping. Time is an argument.

use crate::uplink::net::time_to_send;
use beckon_protocol::wire::SILENCE_SECONDS;
use std::time::{Duration, Instant, SystemTime};

/// How often [`Liveness::check`] is called.
pub const TICK: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(SILENCE_SECONDS);
/// Many round trips on a poor link.
const PONG_WITHIN: Duration = Duration::from_secs(8);

#[derive(Debug, PartialEq)]
pub enum Check {
    Fine,
    Ping(u32),
    Dead,
}

struct Probe {
    n: u32,
    asked: Instant,
    patience: Duration,
}

pub struct Liveness {
    heard: Instant,
    /// By the wall clock, which unlike the other runs on through a sleep.
    checked: SystemTime,
    unconfirmed_bytes: usize,
    pings: u32,
    probe: Option<Probe>,
}

impl Liveness {
    pub fn new(now: Instant, wall: SystemTime) -> Self {
        Self {
            heard: now,
            checked: wall,
            unconfirmed_bytes: 0,
            pings: 0,
            probe: None,
        }
    }

    pub fn sent(&mut self, bytes: usize) {
        self.unconfirmed_bytes += bytes;
    }

    pub fn heard(&mut self, now: Instant) {
        self.heard = now;
    }

    pub fn next_ping(&mut self) -> u32 {
        self.pings = self.pings.wrapping_add(1);
        self.pings
    }

    pub fn pong(&mut self, n: u32) {
        self.probe.take_if(|probe| probe.n == n);
    }

    pub fn check(&mut self, now: Instant, wall: SystemTime) -> Check {
        let slept = !wall
            .duration_since(self.checked)
            .is_ok_and(|passed| passed < TICK * 3);
        self.checked = wall;
        let overdue = |probe: &Probe| now - probe.asked.max(self.heard) >= probe.patience;
        if now - self.heard >= SILENCE || self.probe.as_ref().is_some_and(overdue) {
            return Check::Dead;
        }
        if self.probe.is_some() || !(slept || self.unconfirmed_bytes > 0) {
            return Check::Fine;
        }
        let n = self.next_ping();
        let patience = PONG_WITHIN + time_to_send(std::mem::take(&mut self.unconfirmed_bytes));
        self.probe = Some(Probe {
            n,
            asked: now,
            patience,
        });
        Check::Ping(n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Story(Liveness, Instant, SystemTime);

    impl Story {
        fn new() -> Self {
            let (now, wall) = (Instant::now(), SystemTime::now());
            Self(Liveness::new(now, wall), now, wall)
        }

        /// The next verdict other than `Fine`, and the seconds until it.
        fn next(&mut self) -> (Check, u64) {
            let start = self.1;
            loop {
                (self.1, self.2) = (self.1 + TICK, self.2 + TICK);
                match self.0.check(self.1, self.2) {
                    Check::Fine => {}
                    verdict => return (verdict, (self.1 - start).as_secs()),
                }
            }
        }
    }

    #[test]
    fn an_idle_connection_is_given_up_after_two_missed_pings() {
        assert_eq!(Story::new().next(), (Check::Dead, SILENCE_SECONDS));
    }

    #[test]
    fn a_report_into_a_half_open_socket_is_noticed_in_seconds_and_an_old_pong_does_not_count() {
        let mut story = Story::new();
        story.0.sent(2000);
        assert_eq!(story.next(), (Check::Ping(1), 2));
        story.0.pong(1);
        story.0.sent(2000);
        assert_eq!(story.next(), (Check::Ping(2), 2));
        story.0.pong(1);
        assert_eq!(story.next(), (Check::Dead, 8));
    }

    #[test]
    fn waking_from_sleep_tests_the_connection_at_once() {
        let mut story = Story::new();
        story.2 += Duration::from_secs(3600);
        assert_eq!(
            [story.next(), story.next()],
            [(Check::Ping(1), 2), (Check::Dead, 8)]
        );
    }

    #[test]
    fn a_long_resend_is_given_time() {
        let mut story = Story::new();
        story.0.sent(30_000_000);
        assert_eq!(
            [story.next(), story.next()],
            [(Check::Ping(1), 2), (Check::Dead, SILENCE_SECONDS - 2)]
        );
    }
}
