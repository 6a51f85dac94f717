//! Whether pages reach a device, by what became of the pushes to its current subscription. Outcomes and a
//! time go in; a [`Delivery`] comes out. It never holds a page back.

use crate::pager::Outcome;
use beckon_protocol::Millis;
use beckon_protocol::ids::PageId;
use beckon_protocol::wire::{Delivery, PushTrouble};
use serde::{Deserialize, Serialize};

/// One or two failed tries are a hiccup that the next one, seconds later, makes up for.
const FAILURES_TO_TELL: u32 = 3;
/// A push service that puts a page off for this long is as good as out of reach.
const LONG_RETRY: Millis = 60_000;
/// A phone may miss a push or two in a tunnel, or fail to send a receipt.
const UNCONFIRMED_TO_TELL: usize = 3;
/// A phone that is on and in reach confirms a push within this.
const CONFIRM_WITHIN: Millis = 30_000;

/// How long a device has to confirm a push. Like the pager's delays, it shrinks with the grace.
pub fn confirm_within(grace: Millis) -> Millis {
    (6 * grace).min(CONFIRM_WITHIN)
}

/// What has happened since the device last confirmed a push or subscribed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempts {
    /// Why a push was refused, if none has been accepted since.
    pub refusal: Option<String>,
    /// Tries in a row that the push service put off or did not answer.
    pub failures: u32,
    /// The first few pushes that the push service took, and when.
    pub unconfirmed: Vec<(PageId, Millis)>,
    /// A device may confirm a push before the push service's answer is in.
    pub confirmed: Option<PageId>,
}

impl Attempts {
    pub fn sent(&mut self, push: PageId, outcome: &Outcome, now: Millis) {
        match outcome {
            Outcome::Accepted => {
                self.refusal = None;
                self.failures = 0;
                let is_known = self.confirmed.as_ref() == Some(&push) || self.awaits(&push);
                if !is_known && self.unconfirmed.len() < UNCONFIRMED_TO_TELL {
                    self.unconfirmed.push((push, now));
                }
            }
            Outcome::Refused(reason) => self.refusal = Some(reason.clone()),
            Outcome::Retry(Some(after)) if *after >= LONG_RETRY => self.failures = FAILURES_TO_TELL,
            Outcome::Retry(_) => self.failures = FAILURES_TO_TELL.min(self.failures + 1),
            Outcome::Gone => {}
        }
    }

    pub fn received(&mut self, push: PageId) {
        *self = Self {
            confirmed: Some(push),
            ..Self::default()
        };
    }

    pub fn awaits(&self, push: &PageId) -> bool {
        self.unconfirmed.iter().any(|(id, _)| id == push)
    }

    /// When so many pushes will have gone unconfirmed for so long that it shows.
    pub fn overdue_at(&self, confirm_within: Millis) -> Option<Millis> {
        let (_, accepted) = self.unconfirmed.get(UNCONFIRMED_TO_TELL - 1)?;
        Some(accepted + confirm_within)
    }

    pub fn delivery(&self, confirm_within: Millis, now: Millis) -> Delivery {
        if let Some(reason) = &self.refusal {
            Delivery::Refused {
                reason: reason.clone(),
            }
        } else if self.failures >= FAILURES_TO_TELL {
            Delivery::Unreachable
        } else if self
            .overdue_at(confirm_within)
            .is_some_and(|overdue| overdue <= now)
        {
            Delivery::Unconfirmed
        } else {
            Delivery::Working
        }
    }
}

/// Why nobody who can answer is paged, given the deliveries of those who can and of the viewers.
pub fn trouble(answerers: &[&Delivery], viewers: &[&Delivery]) -> Option<PushTrouble> {
    if answerers.contains(&&Delivery::Working) {
        None
    } else if answerers
        .iter()
        .any(|delivery| matches!(delivery, Delivery::Refused { .. }))
    {
        Some(PushTrouble::Refused)
    } else if answerers.contains(&&Delivery::Unreachable) {
        Some(PushTrouble::Unreachable)
    } else if answerers.contains(&&Delivery::Unconfirmed) {
        Some(PushTrouble::Unconfirmed)
    } else if viewers.iter().any(|delivery| **delivery != Delivery::Off) {
        Some(PushTrouble::OnlyViewers)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(outcomes: &[Outcome]) -> Attempts {
        let mut attempts = Attempts::default();
        for outcome in outcomes {
            attempts.sent(PageId::random(), outcome, 0);
        }
        attempts
    }

    #[test]
    fn the_latest_outcomes_decide_and_a_receipt_clears_them_all() {
        use Outcome::{Accepted, Refused, Retry};
        let no = || Refused("no".to_owned());
        let refused = || Delivery::Refused {
            reason: "no".to_owned(),
        };
        for (outcomes, delivery) in [
            (vec![], Delivery::Working),
            (vec![no()], refused()),
            (vec![no(), Retry(None)], refused()),
            (vec![no(), Accepted], Delivery::Working),
            (vec![Retry(None); 2], Delivery::Working),
            (vec![Retry(None); 3], Delivery::Unreachable),
            (vec![Retry(Some(LONG_RETRY))], Delivery::Unreachable),
            (
                vec![Retry(None), Retry(None), Accepted, Retry(None)],
                Delivery::Working,
            ),
            (vec![Accepted; 2], Delivery::Working),
            (vec![Accepted; 3], Delivery::Unconfirmed),
            (
                vec![Accepted, Accepted, no(), Accepted],
                Delivery::Unconfirmed,
            ),
        ] {
            let mut attempts = after(&outcomes);
            assert_eq!(attempts.delivery(0, 0), delivery, "{outcomes:?}");
            attempts.received(PageId::random());
            assert_eq!(attempts.delivery(0, 0), Delivery::Working, "{outcomes:?}");
        }
    }

    #[test]
    fn the_third_push_has_a_while_to_be_confirmed_which_later_ones_do_not_lengthen() {
        let mut attempts = after(&[const { Outcome::Accepted }; 3]);
        attempts.sent(PageId::random(), &Outcome::Accepted, 29_000);
        assert_eq!(
            attempts.delivery(confirm_within(5000), 29_999),
            Delivery::Working
        );
        assert_eq!(
            attempts.delivery(confirm_within(5000), 30_000),
            Delivery::Unconfirmed
        );
    }

    #[test]
    fn a_push_that_is_confirmed_before_the_service_answers_is_not_counted() {
        let mut attempts = Attempts::default();
        let early = PageId::random();
        attempts.received(early.clone());
        for push in [early, PageId::random(), PageId::random()] {
            attempts.sent(push, &Outcome::Accepted, 0);
        }
        assert_eq!(attempts.delivery(0, 0), Delivery::Working);
    }

    #[test]
    fn there_is_trouble_only_where_notifications_are_on_and_reach_nobody_who_can_answer() {
        use Delivery::{Off, Unconfirmed, Unreachable, Working};
        assert_eq!(trouble(&[&Off], &[&Off]), None);
        assert_eq!(trouble(&[&Unconfirmed, &Working], &[]), None);
        assert_eq!(
            trouble(&[&Off, &Unreachable], &[&Working]),
            Some(PushTrouble::Unreachable)
        );
        assert_eq!(
            trouble(&[&Off], &[&Working]),
            Some(PushTrouble::OnlyViewers)
        );
    }
}
