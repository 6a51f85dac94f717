//! A limit is one page at each address, however many runs it holds. Pure.

use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;

/// Each run works out by itself when a limit ends, from a wait that it is told in seconds or minutes.
const SAME_LIMIT_WITHIN: Millis = 5 * MINUTE;

#[derive(Clone)]
pub struct Limit {
    pub url: String,
    pub agent: String,
    pub until: Option<Millis>,
}

impl Limit {
    pub fn is_same(&self, other: &Self) -> bool {
        let end_together = match (self.until, other.until) {
            (Some(one), Some(other)) => one.abs_diff(other) <= SAME_LIMIT_WITHIN,
            (one, other) => one == other,
        };
        self.url == other.url && self.agent == other.agent && end_together
    }
}

struct Told {
    limit: Limit,
    runs: Vec<RunId>,
    /// When it last caught a run.
    at: Millis,
}

/// The limits whose page has been delivered.
#[derive(Default)]
pub struct Limits(Vec<Told>);

impl Limits {
    pub fn delivered(&mut self, limit: Limit, run: RunId, now: Millis) {
        self.0.push(Told {
            limit,
            runs: vec![run],
            at: now,
        });
    }

    /// Gives whether the page that has gone out stands for this run too.
    pub fn cover(&mut self, limit: &Limit, run: &RunId, now: Millis) -> bool {
        let Some(told) = self.0.iter_mut().find(|told| told.limit.is_same(limit)) else {
            return false;
        };
        told.runs.push(run.clone());
        told.at = now;
        true
    }

    /// A limit that names no end is over once it has held no run for a while.
    pub fn forget_ended(&mut self, is_blocked: impl Fn(&RunId) -> bool, now: Millis) {
        self.0.retain_mut(|told| {
            told.runs.retain(&is_blocked);
            match told.limit.until {
                Some(until) => now < until,
                None => !told.runs.is_empty() || now.abs_diff(told.at) < SAME_LIMIT_WITHIN,
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(url: &str, agent: &str, minutes: Option<Millis>) -> Limit {
        Limit {
            url: url.into(),
            agent: agent.into(),
            until: minutes.map(|minutes| minutes * MINUTE),
        }
    }

    #[test]
    fn a_page_stands_for_one_agents_runs_at_one_address_until_the_limit_ends() {
        let (mut limits, run): (_, RunId) = (Limits::default(), "run".parse().unwrap());
        limits.delivered(limit("a", "claude", Some(60)), run.clone(), 0);
        assert!(limits.cover(&limit("a", "claude", Some(62)), &run, 0));
        for other in [
            limit("b", "claude", Some(60)),
            limit("a", "codex", Some(60)),
            limit("a", "claude", Some(300)),
        ] {
            assert!(!limits.cover(&other, &run, 0));
        }
        limits.forget_ended(|_| true, 60 * MINUTE);
        assert!(!limits.cover(&limit("a", "claude", Some(62)), &run, 60 * MINUTE));
    }

    #[test]
    fn a_limit_with_no_end_lasts_while_it_holds_a_run() {
        let (mut limits, run): (_, RunId) = (Limits::default(), "run".parse().unwrap());
        let empty_account = limit("a", "claude", None);
        limits.delivered(empty_account.clone(), run.clone(), 0);
        limits.forget_ended(|_| true, 60 * MINUTE);
        assert!(limits.cover(&empty_account, &run, 60 * MINUTE));
        limits.forget_ended(|_| false, 70 * MINUTE);
        assert!(!limits.cover(&empty_account, &run, 70 * MINUTE));
    }
}
