//! The order in which things happen to each run. Some steps need its files read first, and the steps behind them
//! wait for that, but not for long: a mount may hang. No run waits for another.

use super::{PeerId, Reading, Ticket};
use crate::Introduction;
use crate::event::{Asked, Carrier, Prompt, Report, Subagent};
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::order::Verified;
use beckon_protocol::{Millis, SECOND};
use std::collections::{BTreeMap, VecDeque};

/// How long a hook or a device waits for a reading. After that the run goes on without any, until this one is back.
const WAIT: Millis = SECOND;
/// The same, where only the run's own timers wait.
const ROUTINE_WAIT: Millis = 5 * SECOND;
/// Routine looks that may be under way at once, so that thousands of runs need few threads. One that has taken this
/// long no longer counts.
const ROUTINE_AT_ONCE: (usize, Millis) = (4, 50);

#[allow(clippy::large_enum_variant, reason = "each is short-lived")]
pub enum Step {
    Report {
        peer: PeerId,
        report: Report,
        sender: Introduction,
    },
    /// What a report calls for. With `holds_card`, devices hear of the report only together with what this finds.
    FollowUp {
        reading: Reading,
        holds_card: bool,
    },
    Carry {
        peer: PeerId,
        carrier: Carrier,
    },
    Listen {
        peer: PeerId,
        during_turns: bool,
    },
    AtPrompt {
        peer: PeerId,
        prompt: Prompt,
    },
    Pass {
        peer: PeerId,
        at: Millis,
        subagent: Option<Subagent>,
        asked: Asked,
    },
    Closed(PeerId),
    Order {
        ticket: Ticket,
        order: Verified,
    },
    Exited(Option<Exit>),
    AgentLeft,
    /// It is due by the clock.
    RoutineLook,
}

/// A step whose turn has come.
pub struct Ready {
    pub step: Step,
    /// False where it needed no reading, or had to go without.
    pub was_read: bool,
    pub words: Option<String>,
}

#[allow(clippy::large_enum_variant, reason = "each is short-lived")]
pub enum Next {
    Read(Reading),
    Take(Ready),
    Wait,
}

struct Waiting {
    ready: Ready,
    since: Millis,
    is_being_read: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Reader {
    #[default]
    Idle,
    Since(Millis),
    /// Nothing waits for it any more.
    Overdue,
}

#[derive(Default)]
struct Lane {
    steps: VecDeque<Waiting>,
    reader: Reader,
}

impl Lane {
    fn is_routine(&self) -> bool {
        self.steps
            .iter()
            .all(|waiting| matches!(waiting.ready.step, Step::RoutineLook))
    }

    fn deadline(&self) -> Option<Millis> {
        let Reader::Since(since) = self.reader else {
            return None;
        };
        // Counted from the longest wait, or readings that are each just in time would add up.
        let asked_for = self
            .steps
            .iter()
            .filter(|waiting| !matches!(waiting.ready.step, Step::RoutineLook));
        Some(match asked_for.map(|waiting| waiting.since).min() {
            Some(oldest) => oldest.min(since) + WAIT,
            None => since + ROUTINE_WAIT,
        })
    }
}

/// Only runs with something under way have a lane.
#[derive(Default)]
pub struct Lanes(BTreeMap<RunId, Lane>);

impl Lanes {
    pub fn push_back(&mut self, run: &RunId, step: Step, now: Millis) {
        self.0
            .entry(run.clone())
            .or_default()
            .steps
            .push_back(waiting(step, now));
    }

    pub fn push_front(&mut self, run: &RunId, step: Step, now: Millis) {
        self.0
            .entry(run.clone())
            .or_default()
            .steps
            .push_front(waiting(step, now));
    }

    /// `needs` says what must be read before a step.
    pub fn next(
        &mut self,
        run: &RunId,
        now: Millis,
        needs: impl FnOnce(&Step) -> Option<Reading>,
    ) -> Next {
        let Some(lane) = self.0.get_mut(run) else {
            return Next::Wait;
        };
        if lane.deadline().is_some_and(|deadline| deadline <= now) {
            tracing::warn!(%run, "its files or processes do not answer, so it goes on by its reports alone");
            lane.reader = Reader::Overdue;
        }
        match (lane.reader, lane.steps.front_mut()) {
            (Reader::Since(_), _) | (Reader::Overdue, None) => return Next::Wait,
            (Reader::Idle, None) => {
                self.0.remove(run);
                return Next::Wait;
            }
            (Reader::Idle, Some(first)) if !first.ready.was_read => {
                if let Some(reading) = needs(&first.ready.step) {
                    first.is_being_read = true;
                    lane.reader = Reader::Since(now);
                    return Next::Read(reading);
                }
            }
            _ => {}
        }
        lane.steps
            .pop_front()
            .map_or(Next::Wait, |first| Next::Take(first.ready))
    }

    /// Gives whether it came in time, before any step went ahead without it.
    pub fn reading_is_back(&mut self, run: &RunId, words: Option<String>) -> bool {
        let Some(lane) = self.0.get_mut(run) else {
            return false;
        };
        if let Some(waiting) = lane.steps.iter_mut().find(|waiting| waiting.is_being_read) {
            waiting.is_being_read = false;
            waiting.ready.was_read = true;
            waiting.ready.words = words;
        }
        std::mem::take(&mut lane.reader) != Reader::Overdue
    }

    /// Whether steps are waiting, after which the run will be due again if it still needs a look.
    pub fn is_busy(&self, run: &RunId) -> bool {
        self.0.get(run).is_some_and(|lane| !lane.steps.is_empty())
    }

    pub fn holds_card(&self, run: &RunId) -> bool {
        self.steps(run).any(|step| {
            matches!(
                step,
                Step::FollowUp {
                    holds_card: true,
                    ..
                }
            )
        })
    }

    pub fn steps(&self, run: &RunId) -> impl Iterator<Item = &Step> {
        self.0
            .get(run)
            .into_iter()
            .flat_map(|lane| &lane.steps)
            .map(|waiting| &waiting.ready.step)
    }

    /// Whether word of this hook's end waits behind the step that is being taken.
    pub fn has_left(&self, run: &RunId, hook: PeerId) -> bool {
        self.steps(run)
            .any(|step| matches!(step, Step::Closed(peer) if *peer == hook))
    }

    /// Whether nothing waits that anyone has asked for.
    pub fn is_settled(&self) -> bool {
        self.0.values().all(Lane::is_routine)
    }

    pub fn overdue(&self) -> impl Iterator<Item = &RunId> {
        self.0
            .iter()
            .filter(|(_, lane)| lane.reader == Reader::Overdue)
            .map(|(run, _)| run)
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.0.values().filter_map(Lane::deadline).min()
    }

    pub fn past_deadline(&self, now: Millis) -> Vec<RunId> {
        let late = self
            .0
            .iter()
            .filter(|(_, lane)| lane.deadline().is_some_and(|deadline| deadline <= now));
        late.map(|(run, _)| run.clone()).collect()
    }

    /// From when another routine look may begin.
    pub fn room_from(&self) -> Millis {
        let (most, counts_for) = ROUTINE_AT_ONCE;
        let mut starts = Vec::new();
        for lane in self.0.values() {
            if let Reader::Since(since) = lane.reader {
                starts.push(since);
            }
        }
        starts.sort_unstable();
        starts
            .iter()
            .rev()
            .nth(most - 1)
            .map_or(0, |since| since + counts_for)
    }

    pub fn clock_went_back(&mut self, now: Millis) {
        for lane in self.0.values_mut() {
            if let Reader::Since(since) = &mut lane.reader {
                *since = now.min(*since);
            }
            for waiting in &mut lane.steps {
                waiting.since = now.min(waiting.since);
            }
        }
    }
}

fn waiting(step: Step, since: Millis) -> Waiting {
    Waiting {
        since,
        ready: Ready {
            step,
            was_read: false,
            words: None,
        },
        is_being_read: false,
    }
}
