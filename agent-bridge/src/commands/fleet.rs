//! `agent-bridge fleet`: every host, from a terminal that is paired as a device.

mod answer;
mod follow;
mod history;
mod json;
mod list;
mod present;
mod read;
mod screen;
mod steer;
mod verify;

use crate::device::Device;
use crate::sys::home::Home;
use crate::sys::output::{say, tame_json};
use anyhow::Result;
use serde_json::Value;

#[derive(clap::Args)]
pub struct Command {
    /// With none, the whole fleet is shown live
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the runs, those that need you first
    Runs(list::Runs),
    /// List the open requests, each in full
    Requests,
    /// List the hosts
    Hosts,
    /// List what can be started, and where
    Launchers(steer::Where),
    /// Allow a tool call, or approve a plan
    Allow(answer::Allow),
    /// Deny a request, or send a plan back
    Deny(answer::Deny),
    /// Answer a request's questions
    Answer(answer::Answer),
    /// Show a masked request's exact input
    Reveal(answer::Target),
    /// Print a run's conversation, or a command's last output
    Log(read::Log),
    /// Print what a run has changed
    Diff(read::Diff),
    /// Give a run a message, as your own turn
    Send(steer::Send),
    /// Interrupt a run's turn or command
    Stop(steer::Target),
    /// Start a run from a launcher, and print its id
    Start(steer::Start),
    /// Take an ended run's conversation up again, and print the new run's id
    Resume(steer::Target),
    /// Wait until runs have stopped working, or have reached a state
    Wait(follow::Wait),
    /// Print what happens as JSON Lines, until interrupted
    Events,
    /// List settled requests, and check their signatures
    History(history::History),
    /// Check an exported history or an `ask --json` receipt, with no network
    Verify(verify::Verify),
}

/// How a result is printed.
#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
}

impl Format {
    fn print(self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::Text => say(&text()),
            Self::Json => say(&tame_json(&json().to_string())),
        }
    }
}

pub async fn run(Command { action, json }: Command, home: &Home) -> Result<()> {
    let format = if json { Format::Json } else { Format::Text };
    let device = || Device::connect(home);
    match action {
        None if json => list::Runs::default().run(&device().await?, format),
        None => screen::run(home).await,
        Some(Action::Runs(runs)) => runs.run(&device().await?, format),
        Some(Action::Requests) => list::requests(&device().await?, format),
        Some(Action::Hosts) => list::hosts(&device().await?, format),
        Some(Action::Launchers(place)) => place.list(&mut device().await?, format).await,
        Some(Action::Allow(allow)) => allow.run(&mut device().await?, format).await,
        Some(Action::Deny(deny)) => deny.run(&mut device().await?, format).await,
        Some(Action::Answer(answer)) => answer.run(&mut device().await?, format).await,
        Some(Action::Reveal(target)) => target.reveal(&mut device().await?, format).await,
        Some(Action::Log(log)) => log.run(&mut device().await?, format).await,
        Some(Action::Diff(diff)) => diff.run(&mut device().await?, format).await,
        Some(Action::Send(send)) => send.run(home, format).await,
        Some(Action::Stop(target)) => target.stop(&mut device().await?, format).await,
        Some(Action::Start(start)) => start.run(home, format).await,
        Some(Action::Resume(target)) => target.resume(&mut device().await?, format).await,
        Some(Action::Wait(wait)) => wait.run(Device::start(home)?, format).await,
        Some(Action::Events) => follow::events(Device::start(home)?).await,
        Some(Action::History(history)) => history.run(home, format).await,
        Some(Action::Verify(verify)) => verify.run(home, format),
    }
}
