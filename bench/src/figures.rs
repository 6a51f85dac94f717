//! Samples, and the sheet on which figures are printed and targets counted.

use std::fmt::{self, Display};
use std::process::ExitCode;
use std::time::Duration;

/// Memory and sizes are in these units throughout.
pub const KB: f64 = 1000.0;
pub const MB: f64 = KB * KB;

#[derive(Default)]
pub struct Times(Vec<Duration>);

impl Times {
    pub fn add(&mut self, time: Duration) {
        self.0
            .insert(self.0.partition_point(|other| *other < time), time);
    }

    /// In milliseconds, by nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100).saturating_sub(1);
        self.0
            .get(rank)
            .map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
    }
}

impl Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "p50 {:.2} ms, p99 {:.2} ms",
            self.percentile(50),
            self.percentile(99)
        )
    }
}

#[derive(Default)]
pub struct Sheet {
    met: usize,
    missed: usize,
}

impl Sheet {
    pub fn heading(&self, text: impl Display) {
        println!("\n{text}");
    }

    pub fn figure(&self, what: impl Display, value: impl Display) {
        println!("  {:<52} {value}", what.to_string());
    }

    pub fn target(&mut self, what: impl Display, is_met: bool) {
        *(if is_met {
            &mut self.met
        } else {
            &mut self.missed
        }) += 1;
        println!("    {} {what}", if is_met { "met:" } else { "MISSED:" });
    }

    pub fn finish(self) -> ExitCode {
        println!("\n{} targets met, {} missed", self.met, self.missed);
        if self.missed == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank_whatever_the_order() {
        let mut times = Times::default();
        (1..=200)
            .rev()
            .for_each(|millis| times.add(Duration::from_millis(millis)));
        assert_eq!(
            [50, 99, 100].map(|percent| times.percentile(percent).round()),
            [100.0, 198.0, 200.0]
        );
    }
}
