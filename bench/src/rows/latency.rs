//! From a hook's report to the opened card on a device, and from a tap to the answer in the hook's hands.

use crate::baselines::Ntfy;
use crate::device::Device;
use crate::figures::{Sheet, Times};
use crate::fleet::Fleet;
use crate::host::Host;
use crate::relay::{Database, Relay};
use agent_bridge::ipc::Response;
use beckon_protocol::request::Choice;
use beckon_protocol::update::State;
use std::time::{Duration, Instant};

const ROUNDS: usize = 1000;
/// Between samples, the baseline's too: each finds the machine at rest, as a real one would.
const PAUSE: Duration = Duration::from_millis(2);

pub async fn run(sheet: &mut Sheet, databases: &[Database]) -> anyhow::Result<()> {
    sheet.heading("latency: one host, one device");
    let ntfy = Ntfy::start().await?.deliveries(2 * ROUNDS, PAUSE).await?;
    sheet.figure("ntfy, publish to delivery", &ntfy);
    for &database in databases {
        for (what, times) in alone(database).await? {
            let ratio = times.percentile(99) / ntfy.percentile(99);
            sheet.figure(
                format!("{database}, {what}"),
                format!("{times}; {ratio:.1} times ntfy's p99"),
            );
            sheet.target("p99 under 5 ms", times.percentile(99) < 5.0);
        }
    }
    Ok(())
}

async fn alone(database: Database) -> anyhow::Result<BothWays> {
    let relay = Relay::start(database, &[]).await?;
    let fleet = Fleet::found(&relay).await?;
    let host = Host::join(&relay, &fleet).await?;
    approvals(&host, &mut Device::connect(&fleet).await?, ROUNDS).await
}

pub type BothWays = [(&'static str, Times); 2];

/// Blocks a run and allows it, over and over, and times both ways.
pub async fn approvals(
    host: &Host,
    device: &mut Device<'_>,
    rounds: usize,
) -> anyhow::Result<BothWays> {
    let (mut up, mut down) = (Times::default(), Times::default());
    host.report(0, "UserPromptSubmit", 0).await?;
    for step in 0..rounds {
        host.report(0, "PreToolUse", step).await?;
        device.waits(PAUSE).await?;

        let start = Instant::now();
        let mut hook = host.report(0, "PermissionRequest", step).await?;
        let (envelope, card) = device.sees(|run| run.state == State::Blocked).await?;
        up.add(start.elapsed());
        hook.response().await?;
        device.waits(PAUSE).await?;

        let start = Instant::now();
        device.allows(envelope, &card).await?;
        let response = hook.response().await?;
        down.add(start.elapsed());
        anyhow::ensure!(
            matches!(response, Response::Answer(Choice::Allow { .. })),
            "the hook got {response:?}"
        );
        device.sees(|run| run.state != State::Blocked).await?;
        host.report(0, "PostToolUse", step).await?;
    }
    Ok([("report to card", up), ("tap to reply", down)])
}
