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
        census.devices += self.devices.iter().count() as u64;
        census.pageable_devices += u64::from(self.reach.audience().pageable);
        census.connections += self
            .hosts
            .connections()
            .chain(self.devices.connections())
            .count() as u64;
        census.card_bytes += self.hosts.bytes() as u64;
        for (_, host) in self.hosts.iter() {
            if host.presence().is_online() {
                census.hosts_online += 1;
            } else {
                census.hosts_offline += 1;
            }
            for run in host.runs().iter() {
                *census
                    .runs
                    .entry(run.envelope().state.as_str())
                    .or_default() += 1;
            }
        }
    }
}
