//! Forgetting finished runs and audit records once they are past their time, by the steady clock.

use crate::fleet::Input;
use crate::relay::Relay;
use crate::store::{self, Period};
use beckon_protocol::Millis;

const DAY: Millis = 24 * 60 * 60 * 1000;
/// Time to notice that `--keep-records 9` was meant to be 90.
const SHORTENED_AFTER: Millis = DAY;

impl Period {
    fn asked_for(self, days: u32, now: Millis) -> Self {
        let since = self.shortened_at.unwrap_or(now);
        if days < self.days && now < since + SHORTENED_AFTER {
            Self {
                shortened_at: Some(since),
                ..self
            }
        } else {
            Self {
                days,
                shortened_at: None,
            }
        }
    }
}

/// In days.
pub struct Retention {
    runs: u32,
    records: u32,
}

impl Retention {
    /// What the settings ask for, unless that would shorten the stored retention too soon.
    pub async fn in_force(relay: &Relay) -> store::Result<Self> {
        let mut waiting = Vec::new();
        let runs = days_in_force(relay, "keep-runs", relay.config.keep_runs, &mut waiting).await?;
        let records = days_in_force(
            relay,
            "keep-records",
            relay.config.keep_records,
            &mut waiting,
        )
        .await?;
        relay.findings.set_shortened_retention(waiting);
        Ok(Self { runs, records })
    }

    pub async fn apply(&self, relay: &Relay) -> store::Result<()> {
        let days_ago = |days: u32| relay.clock.now().saturating_sub(Millis::from(days) * DAY);
        for fleet in relay.fleets() {
            let before = days_ago(self.runs);
            fleet.with(|fleet| fleet.tell(Input::ForgetRunsDoneBefore(before)));
            relay
                .store
                .forget_records(&fleet.id, days_ago(self.records))
                .await?;
        }
        tracing::debug!(
            runs = self.runs,
            records = self.records,
            "retention was applied"
        );
        Ok(())
    }
}

async fn days_in_force(
    relay: &Relay,
    flag: &str,
    asked: u32,
    waiting: &mut Vec<String>,
) -> store::Result<u32> {
    let stored = relay.store.retention(flag).await?;
    let period = stored
        .unwrap_or(Period {
            days: asked,
            shortened_at: None,
        })
        .asked_for(asked, relay.clock.now());
    if stored != Some(period) {
        relay.store.set_retention(flag, period).await?;
    }
    if period.days != asked {
        let days = period.days;
        waiting.push(format!(
            "--{flag} was shortened from {days} to {asked}, which deletes what is older within a day; if that is a \
             mistake, start the relay with --{flag} {days}"
        ));
    }
    Ok(period.days)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NINETY: Period = Period {
        days: 90,
        shortened_at: None,
    };

    #[test]
    fn a_longer_retention_holds_at_once_and_a_shorter_one_after_a_day() {
        assert_eq!(NINETY.asked_for(365, 0).days, 365);
        let doubted = NINETY.asked_for(9, 5 * DAY);
        assert_eq!(doubted.asked_for(9, 6 * DAY - 1).days, 90);
        assert_eq!(
            doubted.asked_for(9, 6 * DAY),
            Period {
                days: 9,
                shortened_at: None
            }
        );
    }

    #[test]
    fn a_mistake_that_is_put_right_leaves_no_trace() {
        assert_eq!(NINETY.asked_for(9, 0).asked_for(90, DAY - 1), NINETY);
    }
}
