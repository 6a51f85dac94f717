//! One module for each row of docs/contributing/benchmarks.md.

pub mod crowd;
pub mod day;
pub mod hook;
pub mod idle;
pub mod latency;
pub mod memory;
pub mod noisy;
pub mod reading;
pub mod runs;
