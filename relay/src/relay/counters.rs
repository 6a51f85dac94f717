//! What has happened on this relay since it started, for the metrics.

use crate::pager::Outcome;
use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

/// One label, and its value.
pub type Label = [(&'static str, &'static str); 1];

const OUTCOMES: [&str; 4] = ["accepted", "gone", "retry", "refused"];
const STATUS_CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

pub struct Counters {
    pub pushes: Family<Label, Counter>,
    pub responses: Family<Label, Counter>,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            pushes: at_zero("outcome", &OUTCOMES),
            responses: at_zero("status", &STATUS_CLASSES),
        }
    }
}

impl Counters {
    pub fn push(&self, outcome: &Outcome) {
        let outcome = match outcome {
            Outcome::Accepted => "accepted",
            Outcome::Gone => "gone",
            Outcome::Retry(_) => "retry",
            Outcome::Refused(_) => "refused",
        };
        self.pushes.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn response(&self, status: StatusCode) {
        if let Some(class) = STATUS_CLASSES.get(usize::from(status.as_u16() / 100 - 1)) {
            self.responses.get_or_create(&[("status", class)]).inc();
        }
    }
}

/// A series that appeared only with its first event would hide that event from a rate.
fn at_zero(label: &'static str, values: &[&'static str]) -> Family<Label, Counter> {
    let family = Family::<Label, Counter>::default();
    for value in values {
        family.get_or_create(&[(label, value)]).inc_by(0);
    }
    family
}
