//! Counting what fleets hold, for the operator's metrics.

use super::Fleet;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Census {
    pub fleets: u64,
    pub hosts_online: u64,
    pub hosts_offline: u64,
    pub devices: u64,
    pub pageable_devices: u64,
    /// Of hosts and devices, to this relay.
    pub connections: u64,
    /// By state.
    pub runs: BTreeMap<&'static str, u64>,
    pub card_bytes: u64,
}

impl Fleet {
    pub fn add_to(&self, census: &mut Census) {
        census.fleets += 1;
        census.devices += self.devices.len() as u64;
        census.pageable_devices += u64::from(self.audience.pageable);
        census.connections += self.outboxes().count() as u64;
        census.card_bytes += self.bytes as u64;
        for host in self.hosts.values() {
            *if host.presence.online { &mut census.hosts_online } else { &mut census.hosts_offline } += 1;
            for run in host.runs.by_id.values() {
                *census.runs.entry(run.envelope.state.as_str()).or_default() += 1;
            }
        }
    }
}
