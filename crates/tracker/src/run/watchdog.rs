//! Whether a run is getting anywhere, judged by bytes that moved and never by its process being alive.
//! Pure: the daemon takes the samples.

use beckon_protocol::Millis;
use beckon_protocol::card::Tick;
use beckon_protocol::{MINUTE, SECOND};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

const DEFAULT_TICK: Millis = 120 * SECOND;
const STALLED_AFTER_TICKS: u64 = 3;
/// An hour of them, at the default length.
const MAX_TICKS_SHOWN: usize = 30;
/// A working run is looked at every second, so a gap this long means that the machine was asleep.
const SLEEP: Millis = 5 * SECOND;
const RECHECK: Millis = 3 * SECOND;

/// The time between two ticks, which people give in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct TickLength(pub Millis);

impl Default for TickLength {
    fn default() -> Self {
        Self(DEFAULT_TICK)
    }
}

impl TryFrom<f64> for TickLength {
    type Error = &'static str;
    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let length = (0.1..=86_400.0)
            .contains(&seconds)
            .then_some(Self((seconds * 1000.0) as Millis));
        length.ok_or("a tick is a number of seconds from 0.1 to 86400")
    }
}

/// What the daemon finds outside a run's reports.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// The size of the files that grow as it works.
    pub bytes: u64,
    /// Its process is suspended.
    pub stopped: bool,
}

/// Something wrong with a run, and what shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub since: Millis,
    pub evidence: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Watchdog {
    /// The totals at the last tick. The files' is absent until their first sample.
    output: u64,
    files: Option<u64>,
    /// Ticks in a row with no movement and no excuse.
    still: u64,
    stall: Option<Trouble>,
    /// When the current tick began; absent in a daemon that has yet to sample.
    #[serde(skip)]
    began: Option<Millis>,
    /// The current tick does not count against the run.
    #[serde(skip)]
    excused: bool,
    #[serde(skip)]
    length: Millis,
    #[serde(skip)]
    sampled: Millis,
    #[serde(skip)]
    looked: Millis,
    /// How long the machine has slept since the last movement. A tool's own timer stands still meanwhile.
    #[serde(skip)]
    slept: Millis,
    #[serde(skip)]
    ticks: VecDeque<Tick>,
}

impl Watchdog {
    pub fn stall(&self) -> Option<&Trouble> {
        self.stall.as_ref()
    }

    pub fn slept(&self) -> Millis {
        self.slept
    }

    pub fn ticks(&self) -> &VecDeque<Tick> {
        &self.ticks
    }

    pub fn last_files(&self) -> u64 {
        self.files.unwrap_or(0)
    }

    /// Of a tick; `None` before the first look.
    pub fn length(&self) -> Option<Millis> {
        (self.length > 0).then_some(self.length)
    }

    /// When the current tick ends; `None` before the first sample.
    pub fn next_tick(&self) -> Option<Millis> {
        self.began.map(|began| began.saturating_add(self.length))
    }

    /// While a run is stalled its files are sampled between ticks too, so that movement soon shows.
    pub fn wants_sample(&self, now: Millis) -> bool {
        self.next_tick().is_none_or(|due| due <= now)
            || self.stall.is_some() && now.abs_diff(self.sampled) >= RECHECK
    }

    /// The run did something, or is waiting on a person.
    pub fn clear(&mut self) {
        self.still = 0;
        self.stall = None;
        self.slept = 0;
        self.excused = true;
    }

    /// A total that differs from the last tick's ends a stall there and then.
    pub fn compare(&mut self, output: u64, files: Option<u64>) {
        if self.stall.is_some() && self.delta(output, files) > 0 {
            self.clear();
        }
    }

    /// The daemon is awake and looking.
    pub fn looked(&mut self, length: Millis, now: Millis) {
        self.length = length;
        let gap = now.abs_diff(std::mem::replace(&mut self.looked, now));
        if self.began.is_none() {
            self.excused = false;
        } else if gap > SLEEP {
            if self.stall.is_none() {
                self.still = 0;
            }
            self.excused = true;
            self.slept = self.slept.saturating_add(gap);
        }
        self.began = self.began.map(|began| began.min(now));
    }

    /// It ends a tick, if one is due. `waiting` says that a tool is inside its own timeout.
    pub fn sample(&mut self, output: u64, sample: Sample, waiting: bool, now: Millis) {
        self.sampled = now;
        self.files.get_or_insert(sample.bytes);
        self.began.get_or_insert(now);
        if self.next_tick().is_some_and(|due| now < due) {
            self.compare(output, Some(sample.bytes));
            return;
        }
        self.began = Some(now);
        let output = output.max(self.output);
        let tick = Tick {
            at: now,
            bytes: output.saturating_add(sample.bytes),
            delta: self.delta(output, Some(sample.bytes)),
        };
        self.output = output;
        self.files = Some(sample.bytes);
        if tick.delta > 0 {
            self.clear();
        } else if waiting {
            self.still = 0;
            self.stall = None;
        } else if !self.excused {
            self.still += 1;
        }
        self.excused = false;
        if self.still >= STALLED_AFTER_TICKS {
            let process = process_word(sample);
            let span = span(self.still.saturating_mul(self.length));
            let evidence = format!("{process}, {}, nothing for {span}", size(tick.bytes));
            self.stall = Some(Trouble {
                since: self.stall.as_ref().map_or(now, |stall| stall.since),
                evidence,
            });
        }
        if self.ticks.len() == MAX_TICKS_SHOWN {
            self.ticks.pop_front();
        }
        self.ticks.push_back(tick);
    }

    /// A file that shrank was rotated or rewritten, which is work too. Output only grows: a lower
    /// total is that of a new daemon, which the wrapper has yet to tell.
    fn delta(&self, output: u64, files: Option<u64>) -> u64 {
        let files = files
            .zip(self.files)
            .map_or(0, |(new, old)| new.abs_diff(old));
        output.saturating_sub(self.output).saturating_add(files)
    }
}

pub fn process_word(sample: Sample) -> &'static str {
    if sample.stopped { "suspended" } else { "alive" }
}

fn size(bytes: u64) -> String {
    match bytes {
        1 => "1 byte".to_owned(),
        ..100_000 => format!("{bytes} bytes"),
        100_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// A length of time, rounded down to what a person cares about.
pub fn span(length: Millis) -> String {
    match length / MINUTE {
        ..2 => format!("{} s", length / SECOND),
        minutes @ 2..120 => format!("{minutes} min"),
        minutes @ 120..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}
