//! A daemon that is in a fleet, has carried one approval and followed one turn, and now waits.

use super::latency::approvals;
use crate::baselines::Ntfy;
use crate::device::Device;
use crate::figures::{MB, Sheet};
use crate::fleet::Fleet;
use crate::host::{Host, time_process};
use crate::relay::{Database, Relay};
use crate::server::{self, Server};
use beckon_protocol::wire::PING_SECONDS;
use std::time::Duration;

/// It takes in one of the relay's pings.
const WATCH: Duration = Duration::from_secs(PING_SECONDS);

pub async fn run(sheet: &mut Sheet) -> anyhow::Result<()> {
    sheet.heading("idle: a daemon that is connected over TLS, with one idle run");
    let (relay, ntfy) = (
        Relay::start_with_tls(Database::Sqlite).await?,
        Ntfy::start().await?,
    );
    let fleet = Fleet::found(&relay).await?;
    let host = Host::join(&relay, &fleet).await?;
    approvals(&host, &mut Device::connect(&fleet).await?, 1).await?;
    let mut subscriber = server::command("ntfy", host.folder());
    subscriber.args([
        "subscribe",
        &format!("http://127.0.0.1:{}/bench", ntfy.address.port),
    ]);
    let subscriber = Server::start(subscriber, "").await?;
    for event in ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"] {
        time_process(&mut host.hook()?, &host.payload(0, event, 0))?;
    }
    tokio::time::sleep(Duration::from_secs(1)).await;

    let before = [subscriber.cpu()?, host.daemon.cpu()?];
    tokio::time::sleep(WATCH).await;
    let show = |name, server: &Server, before: f64| {
        let (resident, private) = (server.resident()? / MB, server.private()? / MB);
        let share = 100.0 * (server.cpu()? - before) / WATCH.as_secs_f64();
        sheet.figure(
            name,
            format!(
                "{resident:.1} MB resident, {private:.1} MB of it private; {share:.3}% of a core"
            ),
        );
        anyhow::Ok(resident)
    };
    let baseline = show("ntfy subscribe", &subscriber, before[0])?;
    let resident = show("agent-bridge daemon", &host.daemon, before[1])?;
    sheet.target("under half of ntfy's memory", resident < baseline / 2.0);
    Ok(())
}
