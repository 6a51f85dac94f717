//! One update on a host with a few runs, which is the baseline, and on the same host once it is full.

use crate::device::Device;
use crate::figures::{MB, Sheet, Times};
use crate::fleet::Fleet;
use crate::host::Host;
use crate::relay::{Database, Relay};
use agent_bridge::ipc::{Request, Response};
use beckon_protocol::update::State;
use std::time::{Duration, Instant};

const FEW: usize = 100;
const UPDATES: usize = 1000;
const PAUSE: Duration = Duration::from_millis(1);
const REST: Duration = Duration::from_secs(10);
/// A cost that grows by less than this for a hundred times the runs is flat.
const FLAT: f64 = 1.25;

pub async fn run(sheet: &mut Sheet, databases: &[Database], size: usize) -> anyhow::Result<()> {
    sheet.heading("runs: one update, from report to card");
    for &database in databases {
        let mut relay = Relay::start(database, &[]).await?;
        let fleet = Fleet::found(&relay).await?;
        let host = Host::join(&relay, &fleet).await?;
        let (mut device, mut medians) = (Device::connect(&fleet).await?, Vec::new());
        for sessions in [0..FEW, FEW..size] {
            for session in sessions.clone() {
                host.report(session, "Stop", 0).await?;
                device.sees(|_| true).await?;
            }
            let (times, cpu) = updates(&host, &relay, &mut device).await?;
            sheet.figure(
                format!("{database}, {} runs", sessions.end),
                format!("{times}; {cpu:.0} µs of the relay's time"),
            );
            medians.push(times.percentile(50));
        }
        let growth = medians[1] / medians[0];
        sheet.target(format!("a flat median ({growth:.2} times)"), growth < FLAT);

        let cpu = host.daemon.cpu()?;
        device.waits(REST).await?;
        let (share, resident) = (
            100.0 * (host.daemon.cpu()? - cpu) / REST.as_secs_f64(),
            host.daemon.resident()? / MB,
        );
        sheet.figure(
            "the full daemon at rest",
            format!("{resident:.0} MB resident, {share:.1}% of a core"),
        );
        let start = Instant::now();
        let status = host.call(&Request::Status).await?.response().await?;
        anyhow::ensure!(
            matches!(status, Response::Status(status) if status.runs.len() == size),
            "runs are missing"
        );
        sheet.figure("its status", format!("{:.0?}", start.elapsed()));
        sheet.figure(
            "its longest pause while it sends every run again",
            format!("{:.1?}", resend(&host, &mut relay, &fleet).await?),
        );
    }
    Ok(())
}

/// Starts and ends turns. Also gives the relay's processor time for each, in microseconds.
async fn updates(
    host: &Host,
    relay: &Relay,
    device: &mut Device<'_>,
) -> anyhow::Result<(Times, f64)> {
    device.waits(Duration::from_millis(500)).await?;
    let (mut times, cpu) = (Times::default(), relay.server.cpu()?);
    for step in 0..UPDATES / 2 {
        for (event, state) in [("UserPromptSubmit", State::Working), ("Stop", State::Idle)] {
            device.waits(PAUSE).await?;
            let start = Instant::now();
            host.report(step % FEW, event, step).await?;
            device.sees(|run| run.state == state).await?;
            times.add(start.elapsed());
        }
    }
    Ok((times, (relay.server.cpu()? - cpu) * 1e6 / UPDATES as f64))
}

/// Restarts the relay, and asks the daemon a small question over and over until it is online again.
async fn resend(host: &Host, relay: &mut Relay, fleet: &Fleet) -> anyhow::Result<Duration> {
    let mut longest = Duration::ZERO;
    let ask = async {
        loop {
            let start = Instant::now();
            host.call(&Request::Reach).await?.response().await?;
            longest = longest.max(start.elapsed());
            tokio::time::sleep(PAUSE).await;
        }
    };
    relay.server.restart().await?;
    let outcome: anyhow::Result<()> = tokio::select! { error = ask => error, device = Device::connect(fleet) => device.map(drop) };
    outcome.map(|()| longest)
}
