//! What every tool call pays: a hook's whole process, reporting to a daemon that is in a fleet.

use crate::figures::{MB, Sheet, Times};
use crate::fleet::Fleet;
use crate::host::{Host, time_process};
use crate::relay::{Database, Relay};
use crate::server;
use agent_bridge::ipc::{Request, Response};
use std::time::Duration;

const ROUNDS: usize = 500;
/// The shell's hook is slow, so it runs in one round of this many.
const SHELL_EVERY: usize = 10;
/// Each process starts on a machine that has finished with the last.
const PAUSE: Duration = Duration::from_millis(2);
const EVENTS: [&str; 2] = ["PostToolUse", "PreToolUse"];

pub async fn run(sheet: &mut Sheet) -> anyhow::Result<()> {
    sheet.heading("hook: the whole process");
    let relay = Relay::start(Database::Sqlite, &[]).await?;
    let host = Host::join(&relay, &Fleet::found(&relay).await?).await?;
    let (mut hook, mut nothing) = (
        host.hook()?,
        server::command(server::built("nothing")?, host.folder()),
    );
    let mut shell = server::command("sh", host.folder());
    shell.args(["-c", include_str!("../../shell-hook.sh")]);

    let (mut floor, mut by_shell, mut by_event) = (
        Times::default(),
        Times::default(),
        EVENTS.map(|_| Times::default()),
    );
    for round in 0..ROUNDS {
        for (event, times) in EVENTS.iter().zip(&mut by_event).rev() {
            tokio::time::sleep(PAUSE).await;
            times.add(time_process(&mut hook, &host.payload(0, event, round))?);
        }
        let payload = host.payload(0, EVENTS[0], round);
        tokio::time::sleep(PAUSE).await;
        floor.add(time_process(&mut nothing, &payload)?);
        if round % SHELL_EVERY == 0 {
            by_shell.add(time_process(&mut shell, &payload)?);
        }
    }
    // A hook exits 0 whatever goes wrong.
    let status = host.call(&Request::Status).await?.response().await?;
    anyhow::ensure!(
        matches!(status, Response::Status(status) if status.runs.len() == 1),
        "the hooks reported nothing"
    );

    sheet.figure("a Rust program that does nothing", &floor);
    sheet.figure("a hook in shell and jq", &by_shell);
    for (event, times) in EVENTS.iter().zip(by_event) {
        sheet.figure(
            format!("agent-bridge hook, {event} of a shell command"),
            &times,
        );
        let over = times.percentile(50) / floor.percentile(50);
        sheet.target(
            format!("at most twice doing nothing ({over:.2})"),
            over <= 2.0,
        );
    }
    let size = server::built("agent-bridge")?.metadata()?.len() as f64 / MB;
    sheet.figure("the binary", format!("{size:.2} MB"));
    Ok(())
}
