//! The audit records that were sent lately, to send again on each connection. The relay has called them stored, but
//! a failover that takes the relay down too leaves only this host with them. The relay takes a record twice without harm.

use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A database's copy lags by seconds or minutes, and each reconnection pays for this.
const KEPT_FOR: Duration = Duration::from_secs(60 * 60);
const MAX_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub struct RecentRecords {
    /// Oldest first, each with when it was sent.
    records: VecDeque<(Instant, Signed<Record>)>,
    bytes: usize,
}

impl RecentRecords {
    pub fn add(&mut self, record: &Signed<Record>, now: Instant) {
        if self
            .records
            .iter()
            .all(|(_, known)| known.as_str() != record.as_str())
        {
            self.bytes += record.as_str().len();
            self.records.push_back((now, record.clone()));
        }
        self.trim(now);
    }

    /// Those that were sent within the hour before the link was last up, however long it has been down since.
    pub fn to_send_again(&self) -> impl Iterator<Item = &Signed<Record>> {
        self.records.iter().map(|(_, record)| record)
    }

    /// For while the link is up.
    pub fn trim(&mut self, now: Instant) {
        while let Some((sent, oldest)) = self.records.front()
            && (*sent + KEPT_FOR < now || (self.bytes > MAX_BYTES && self.records.len() > 1))
        {
            self.bytes -= oldest.as_str().len();
            self.records.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_kept_once_for_an_hour_or_until_a_megabyte_of_newer_ones() {
        let (mut recent, start) = (RecentRecords::default(), Instant::now());
        let sizes = |recent: &RecentRecords| {
            Vec::from_iter(recent.to_send_again().map(|record| record.as_str().len()))
        };
        for (bytes, minutes) in [(1, 0), (1, 1), (2, 30)] {
            recent.add(
                &"x".repeat(bytes).into(),
                start + Duration::from_secs(minutes * 60),
            );
        }
        assert_eq!(sizes(&recent), [1, 2]);
        recent.trim(start + Duration::from_secs(61 * 60));
        assert_eq!(sizes(&recent), [2]);
        recent.add(&"x".repeat(MAX_BYTES + 1).into(), start);
        assert_eq!(sizes(&recent), [MAX_BYTES + 1]);
    }
}
