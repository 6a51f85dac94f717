//! One fleet's latency alone on a relay, which is the baseline, and while another fleet floods that relay.

use super::latency::approvals;
use crate::crowd::{Crowd, News};
use crate::device::Device;
use crate::figures::Sheet;
use crate::fleet::Fleet;
use crate::host::Host;
use crate::relay::{Database, Relay};
use std::sync::Arc;
use std::time::Instant;

const ROUNDS: usize = 500;
const NOISY_HOSTS: usize = 100;
/// More than those hosts can send before the row ends.
const FLOOD: usize = 1_000_000;

pub async fn run(sheet: &mut Sheet, databases: &[Database]) -> anyhow::Result<()> {
    sheet.heading(format!(
        "noisy: one fleet, while {NOISY_HOSTS} hosts of another send as fast as they can"
    ));
    for &database in databases {
        let relay = Relay::start(database, &[]).await?;
        let (quiet, noisy) = (
            Fleet::found(&relay).await?,
            Arc::new(Fleet::found(&relay).await?),
        );
        let host = Host::join(&relay, &quiet).await?;
        let mut device = Device::connect(&quiet).await?;
        for (what, times) in approvals(&host, &mut device, ROUNDS).await? {
            sheet.figure(format!("{database}, alone, {what}"), times);
        }
        let crowd = Crowd::gather(&noisy, NOISY_HOSTS).await?;
        (0..FLOOD).for_each(|host| crowd.tell(host, News::Working));
        let (start, before) = (Instant::now(), crowd.updates());
        let both_ways = approvals(&host, &mut device, ROUNDS).await?;
        anyhow::ensure!(crowd.updates() < FLOOD, "the flood ended too soon");
        let rate = (crowd.updates() - before) as f64 / start.elapsed().as_secs_f64();
        anyhow::ensure!(rate > 1000.0, "there was no flood");
        sheet.figure(
            format!("{database}, the flood"),
            format!("{rate:.0} updates sent a second"),
        );
        for (what, times) in both_ways {
            sheet.figure(format!("{database}, beside it, {what}"), &times);
            sheet.target("p99 under 50 ms", times.percentile(99) < 50.0);
        }
    }
    Ok(())
}
