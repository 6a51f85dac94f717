//! One host's runs. A change costs the same however many there are.

use super::items::summary_bytes;
use super::{Frame, Report, SignedMark, frame};
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::page::Summary;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Envelope, Reason, State};
use beckon_protocol::wire::{FromRelay, MAX_RUNS_PER_HOST};
use std::collections::{BTreeSet, HashMap};

/// All of a host's cards: the most runs that it may have, at a large card each.
const MAX_HOST_BYTES: usize = 128 * 1024 * 1024;
const MAX_FLEET_BYTES: usize = 1024 * 1024 * 1024;
/// What an open alert counts as beside its card, for its page to each device.
const ALERT_BYTES: usize = 4096;

/// A run as the relay holds it: a [`Report`], with its update ready to be sent on, and its mark.
pub struct HeldRun {
    received_at: Millis,
    counter: u64,
    envelope: Envelope,
    /// The `run` message for devices.
    frame: Frame,
    summaries: Vec<(RequestId, Signed<Summary>)>,
    mark: Option<SignedMark>,
}

impl HeldRun {
    pub fn new(report: Report, mark: Option<SignedMark>) -> Self {
        Self {
            received_at: report.received_at,
            counter: report.counter,
            envelope: report.envelope,
            frame: frame(&FromRelay::Run {
                update: report.update,
            }),
            summaries: report.summaries,
            mark,
        }
    }

    pub fn received_at(&self) -> Millis {
        self.received_at
    }

    pub fn counter(&self) -> u64 {
        self.counter
    }

    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    pub fn frame(&self) -> Frame {
        self.frame.clone()
    }

    pub fn mark(&self) -> Option<&SignedMark> {
        self.mark.as_ref()
    }

    pub fn summary(&self, alert: &RequestId) -> Option<&Signed<Summary>> {
        let (_, summary) = self.summaries.iter().find(|(id, _)| id == alert)?;
        Some(summary)
    }

    /// The report that it was made from.
    pub fn report(&self) -> Option<Report> {
        let FromRelay::Run { update } = serde_json::from_str(&self.frame).ok()? else {
            return None;
        };
        Some(Report {
            received_at: self.received_at,
            counter: self.counter,
            envelope: self.envelope.clone(),
            update,
            summaries: self.summaries.clone(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.frame.len() + alert_bytes(&self.envelope, &self.summaries)
    }

    /// As the app counts: each open request, or else the run itself if it is stuck.
    pub fn waiting(&self) -> u32 {
        let Envelope { state, alerts, .. } = &self.envelope;
        let requests = alerts
            .iter()
            .filter(|alert| alert.reason == Reason::Blocked)
            .count() as u32;
        let pages_a_stall = alerts
            .iter()
            .any(|alert| alert.reason == Reason::Stalled && !alert.quiet);
        requests.max(u32::from(
            pages_a_stall || matches!(state, State::Blocked | State::Stalled),
        ))
    }
}

#[derive(Default)]
pub struct Runs {
    /// Boxed, since most hosts have a few runs and a map keeps room for more.
    by_id: HashMap<RunId, Box<HeldRun>>,
    /// Oldest first.
    done: BTreeSet<(Millis, RunId)>,
    /// Those whose pages wait for the host's word.
    unconfirmed: BTreeSet<RunId>,
    busy: u32,
    bytes: usize,
}

impl Runs {
    pub fn get(&self, id: &RunId) -> Option<&HeldRun> {
        self.by_id.get(id).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &HeldRun> {
        self.by_id.values().map(Box::as_ref)
    }

    pub fn ids(&self) -> impl Iterator<Item = &RunId> {
        self.by_id.keys()
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn has_busy(&self) -> bool {
        self.busy > 0
    }

    /// Oldest first, each with when it ended.
    pub fn done(&self) -> impl Iterator<Item = &(Millis, RunId)> {
        self.done.iter()
    }

    pub fn unconfirmed(&self) -> Vec<RunId> {
        self.unconfirmed.iter().cloned().collect()
    }

    /// Gives whether that is news.
    pub fn set_confirmed(&mut self, id: &RunId, confirmed: bool) -> bool {
        if confirmed {
            self.unconfirmed.remove(id)
        } else {
            self.unconfirmed.insert(id.clone())
        }
    }

    pub fn set_mark(&mut self, mark: SignedMark) {
        if let Some(run) = self.by_id.get_mut(&mark.mark.run) {
            run.mark = Some(mark);
        }
    }

    /// No run of its id may be here.
    pub fn insert(&mut self, run: HeldRun) {
        let id = run.envelope.run.clone();
        self.bytes += run.bytes();
        self.busy += u32::from(run.envelope.busy);
        if run.envelope.state == State::Done {
            self.done.insert((run.received_at, id.clone()));
        }
        self.by_id.insert(id, Box::new(run));
    }

    pub fn remove(&mut self, id: &RunId) -> Option<HeldRun> {
        let (id, run) = self.by_id.remove_entry(id)?;
        self.bytes -= run.bytes();
        self.busy -= u32::from(run.envelope.busy);
        self.done.remove(&(run.received_at, id));
        Some(*run)
    }

    /// For a card of this size, in a fleet whose cards come to `fleet_bytes`. One that is no larger always fits.
    pub fn require_room(
        &self,
        run: &RunId,
        bytes: usize,
        fleet_bytes: usize,
    ) -> Result<(), Problem> {
        let known = self.by_id.get(run);
        let growth = bytes.saturating_sub(known.map_or(0, |known| known.bytes()));
        let limit = if known.is_none() && self.by_id.len() >= MAX_RUNS_PER_HOST {
            format!("a host has at most {MAX_RUNS_PER_HOST} runs")
        } else if growth > 0 && self.bytes + growth > MAX_HOST_BYTES {
            format!("a host has at most {} MB of cards", MAX_HOST_BYTES >> 20)
        } else if growth > 0 && fleet_bytes + growth > MAX_FLEET_BYTES {
            format!("a fleet has at most {} MB of cards", MAX_FLEET_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Problem::new(
            Code::Limit,
            format!("no room: {limit}; end some runs"),
        ))
    }
}

pub fn alert_bytes(envelope: &Envelope, summaries: &[(RequestId, Signed<Summary>)]) -> usize {
    envelope.alerts.len() * ALERT_BYTES + summary_bytes(summaries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleets_cards_stop_at_a_gigabyte_even_on_a_host_with_room() {
        let has_room =
            |bytes| Runs::default().require_room(&RunId::random(), bytes, (1 << 30) - 100);
        assert_eq!(has_room(100), Ok(()));
        assert_eq!(
            has_room(101).unwrap_err().message,
            "no room: a fleet has at most 1024 MB of cards; end some runs"
        );
    }
}
