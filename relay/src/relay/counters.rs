//! What the metrics count.

use crate::pager::Outcome;
use axum::http::StatusCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const OUTCOMES: [&str; 4] = ["accepted", "gone", "retry", "refused"];
pub const STATUS_CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

/// What has happened on this relay since it started.
#[derive(Default)]
pub struct Counters {
    pub pushes: [AtomicU64; OUTCOMES.len()],
    pub responses: [AtomicU64; STATUS_CLASSES.len()],
}

impl Counters {
    pub fn push(&self, outcome: &Outcome) {
        let [accepted, gone, retry, refused] = &self.pushes;
        let counter = match outcome {
            Outcome::Accepted => accepted,
            Outcome::Gone => gone,
            Outcome::Retry(_) => retry,
            Outcome::Refused(_) => refused,
        };
        counter.fetch_add(1, Relaxed);
    }

    pub fn response(&self, status: StatusCode) {
        if let Some(counter) = self.responses.get(usize::from(status.as_u16() / 100 - 1)) {
            counter.fetch_add(1, Relaxed);
        }
    }
}
