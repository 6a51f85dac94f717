//! Writing a whole fleet from memory, for a database that has lost some of it.

use super::Fleet;
use super::audience::PUSH_RECORD;
use crate::store::{Key, Row, Table};
use std::collections::VecDeque;

/// Of each fleet. That is several thousand records, where a copy that takes over lags by seconds.
const RECENT_RECORD_BYTES: usize = 16 * 1024 * 1024;

/// The latest audit records. Their hosts have been told that they are safe, and only the database has the older ones.
#[derive(Default)]
pub struct RecentRecords {
    rows: VecDeque<(Key, Row)>,
    bytes: usize,
}

impl RecentRecords {
    pub fn add(&mut self, key: Key, row: Row) {
        self.bytes += row.body.len();
        self.rows.push_back((key, row));
        while self.bytes > RECENT_RECORD_BYTES
            && let Some((_, oldest)) = self.rows.pop_front()
        {
            self.bytes -= oldest.body.len();
        }
    }
}

impl Fleet {
    pub fn store_again(&self) {
        for (id, host) in &self.hosts {
            self.save(Table::Hosts, id, "", host.presence.spell, &host.presence);
            for run in host.runs.by_id.values() {
                self.store_run_again(id, run);
            }
        }
        for (id, device) in &self.devices {
            self.save(Table::Devices, id, "", device.settings.at, &device.settings);
            self.save(Table::Devices, id, PUSH_RECORD, device.pushes.changed, &device.pushes);
        }
        for page in self.pager.stored_pages() {
            self.save(Table::Pages, &page.view.device, page.view.id.as_str(), page.version(), page);
        }
        for (key, row) in self.recent_records.iter().flat_map(|recent| &recent.rows) {
            self.journal.put(key.clone(), Some(row.clone()));
        }
    }
}
