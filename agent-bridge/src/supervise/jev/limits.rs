//! How often Jev may be asked, over all of a host's runs. Pure.

use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, RunId};
use beckon_protocol::{MINUTE, SECOND};
use std::collections::{HashMap, VecDeque};

const HOUR: Millis = 60 * MINUTE;
/// Each is so many asks in so long.
const FOR_A_RUN: [(usize, Millis); 2] = [(1, 15 * SECOND), (12, HOUR)];
const FOR_THE_HOST: (usize, Millis) = (10, MINUTE);
/// More than the largest count above.
const REMEMBERED: usize = 16;
const AFTER_ERROR: Millis = MINUTE;
const AFTER_REFUSAL: Millis = 15 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// An error, a rate limit or no answer in time.
    Passing { retry_after: Millis },
    /// The key or the request was refused.
    Refused,
}

#[derive(Default)]
pub struct Limits {
    host: Asks,
    runs: HashMap<RunId, (Asks, Digest)>,
    paused_until: Millis,
}

/// When each was made, newest first.
#[derive(Default)]
struct Asks(VecDeque<Millis>);

impl Asks {
    fn free_at(&self, (count, span): (usize, Millis)) -> Millis {
        self.0.get(count - 1).map_or(0, |at| at + span)
    }

    fn add(&mut self, now: Millis) {
        self.0.push_front(now);
        self.0.truncate(REMEMBERED);
    }
}

impl Limits {
    /// The earliest time to ask about this output, or `None` if it is what this run was last asked about.
    pub fn free_at(&self, run: &RunId, output: &Digest) -> Option<Millis> {
        let own = match self.runs.get(run) {
            Some((_, last)) if last == output => return None,
            Some((asks, _)) => FOR_A_RUN
                .map(|limit| asks.free_at(limit))
                .into_iter()
                .max()?,
            None => 0,
        };
        Some(
            own.max(self.host.free_at(FOR_THE_HOST))
                .max(self.paused_until),
        )
    }

    pub fn asked(&mut self, run: RunId, output: Digest, now: Millis) {
        let mut asks = self
            .runs
            .remove(&run)
            .map(|(asks, _)| asks)
            .unwrap_or_default();
        asks.add(now);
        self.runs.insert(run, (asks, output));
        self.host.add(now);
    }

    pub fn failed(&mut self, failure: Failure, now: Millis) {
        let pause = match failure {
            Failure::Passing { retry_after } => retry_after.clamp(AFTER_ERROR, HOUR),
            Failure::Refused => AFTER_REFUSAL,
        };
        self.paused_until = self.paused_until.max(now + pause);
    }

    pub fn forget(&mut self, run: &RunId) {
        self.runs.remove(run);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks as soon as it may, each time about new output, and gives when in seconds.
    fn times(runs: impl Iterator<Item = RunId>) -> Vec<Millis> {
        let mut limits = Limits::default();
        let ask = |run: RunId| {
            let at = limits.free_at(&run, &Digest::random()).unwrap();
            limits.asked(run, Digest::random(), at);
            at / SECOND
        };
        runs.map(ask).collect()
    }

    #[test]
    fn a_run_is_asked_about_every_fifteen_seconds_and_twelve_times_an_hour() {
        let times = times(std::iter::repeat_n(RunId::random(), 14));
        assert_eq!(
            times,
            [
                0, 15, 30, 45, 60, 75, 90, 105, 120, 135, 150, 165, 3600, 3615
            ]
        );
    }

    #[test]
    fn a_host_asks_ten_times_a_minute_in_all() {
        assert_eq!(
            times((0..21).map(|_| RunId::random())),
            [&[0; 10][..], &[60; 10], &[120]].concat()
        );
    }

    #[test]
    fn the_same_output_is_not_asked_about_twice_in_a_row() {
        let (mut limits, run, output) = (Limits::default(), RunId::random(), Digest::random());
        limits.asked(run.clone(), output.clone(), 0);
        assert_eq!(limits.free_at(&run, &output), None);
        limits.asked(run.clone(), Digest::random(), MINUTE);
        assert!(limits.free_at(&run, &output).is_some());
    }

    #[test]
    fn a_failure_pauses_every_run() {
        let passing = |retry_after| Failure::Passing { retry_after };
        for (failure, minutes) in [
            (passing(0), 1),
            (passing(5 * MINUTE), 5),
            (Failure::Refused, 15),
        ] {
            let mut limits = Limits::default();
            limits.failed(failure, 0);
            assert_eq!(
                limits.free_at(&RunId::random(), &Digest::random()),
                Some(minutes * MINUTE)
            );
        }
    }
}
