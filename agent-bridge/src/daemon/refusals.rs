//! Cards that the relay has refused, until each has been sent again and taken. The relay confirms no card, so one
//! counts as taken when no new refusal follows it.

use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::ids::RunId;
use std::collections::BTreeMap;

/// Before a card is sent again. It doubles with each refusal.
const FIRST_PAUSE: Millis = SECOND;
const LONGEST_PAUSE: Millis = 30 * SECOND;
/// A refusal comes back within this, even over long polling.
const REFUSED_WITHIN: Millis = 3 * SECOND;

#[derive(Default)]
pub struct Refusals {
    runs: BTreeMap<RunId, Refusal>,
    /// The relay's latest words.
    reason: String,
}

struct Refusal {
    since: Millis,
    pause: Millis,
    is_sent_again: bool,
}

impl Refusals {
    pub fn refused(&mut self, run: RunId, reason: String, now: Millis) {
        self.reason = reason;
        let pause = match self.runs.get(&run) {
            None => FIRST_PAUSE,
            Some(last) if last.is_sent_again => (2 * last.pause).min(LONGEST_PAUSE),
            Some(_) => return,
        };
        self.runs.insert(
            run,
            Refusal {
                since: now,
                pause,
                is_sent_again: false,
            },
        );
    }

    /// The runs whose cards are to be sent again now.
    pub fn take_due(&mut self, now: Millis) -> Vec<RunId> {
        self.runs.retain(|_, refusal| {
            !refusal.is_sent_again || now.abs_diff(refusal.since) < REFUSED_WITHIN
        });
        let mut due = Vec::new();
        for (run, refusal) in &mut self.runs {
            if !refusal.is_sent_again && now.abs_diff(refusal.since) >= refusal.pause {
                refusal.is_sent_again = true;
                refusal.since = now;
                due.push(run.clone());
            }
        }
        due
    }

    pub fn warning(&self) -> Option<String> {
        let cards = match self.runs.len() {
            0 => return None,
            1 => "the card of one run".to_owned(),
            count => format!("the cards of {count} runs"),
        };
        let fix = "this host keeps trying; check the relay's log if it lasts";
        Some(format!(
            "the relay refuses {cards}, which no device sees or is paged for ({}); {fix}",
            self.reason
        ))
    }
}
