//! A busy day's events, as fast as they go through. The end of its first quarter is the baseline.

use crate::device::Device;
use crate::figures::{MB, Sheet};
use crate::fleet::Fleet;
use crate::host::Host;
use crate::relay::{Database, Relay};

/// Twenty agents, each with a turn every five minutes round the clock, and five tool calls in a turn.
const SESSIONS: usize = 20;
const TURNS: usize = 288;
const CALLS: usize = 5;
/// Growth over the last three quarters that still counts as level: a tenth, and a few of a database's pages.
const LEVEL: f64 = 1.1;
const SLACK_MB: f64 = 0.1;

pub async fn run(sheet: &mut Sheet, databases: &[Database]) -> anyhow::Result<()> {
    sheet.heading(format!(
        "day: {} events, with sizes after each quarter",
        SESSIONS * TURNS * (2 + 2 * CALLS)
    ));
    for &database in databases {
        let relay = Relay::start(database, &[]).await?;
        let fleet = Fleet::found(&relay).await?;
        let host = Host::join(&relay, &fleet).await?;
        let (mut device, mut quarters) = (Device::connect(&fleet).await?, Vec::new());
        for turn in 1..=TURNS {
            device.during(take_turns(&host, turn)).await?;
            if turn % (TURNS / 4) == 0 {
                quarters.push([
                    host.daemon.resident()?,
                    relay.server.resident()?,
                    relay.database_bytes()?,
                ]);
            }
        }
        for (column, name) in ["the daemon's memory", "the relay's memory", "the database"]
            .iter()
            .enumerate()
        {
            let sizes: Vec<_> = quarters
                .iter()
                .map(|quarter| quarter[column] / MB)
                .collect();
            sheet.figure(format!("{database}, {name}"), format!("{sizes:.2?} MB"));
            sheet.target("level", sizes[3] <= LEVEL * sizes[0] + SLACK_MB);
        }
    }
    Ok(())
}

async fn take_turns(host: &Host, turn: usize) -> anyhow::Result<()> {
    for session in 0..SESSIONS {
        host.report(session, "UserPromptSubmit", turn).await?;
        for step in turn * CALLS..(turn + 1) * CALLS {
            host.report(session, "PreToolUse", step).await?;
            host.report(session, "PostToolUse", step).await?;
        }
        host.report(session, "Stop", turn).await?;
    }
    host.flush().await
}
