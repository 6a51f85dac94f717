//! What the daemon says of itself and its runs, and asking it for that.

use super::{Client, Request, Response};
use crate::sys::home::Home;
use anyhow::{Context, bail};
use beckon_protocol::Millis;
use beckon_protocol::card::{Card, Live};
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use beckon_protocol::wire::Audience;
use beckon_tracker::exit_note;
use beckon_tracker::guess::mark_guess;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// How the warnings about a copied and a shared folder begin.
pub const COPIED_HOME: &str = "another machine has this host's keys";
pub const SHARED_HOME: &str = "a sandbox with processes of its own shares this host's folder";
/// A daemon that was only just started has connected within this, if it can.
const CONNECTED_WITHIN: Duration = Duration::from_secs(2);
const CONNECTED_POLL: Duration = Duration::from_millis(25);

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// The daemon's version and process.
    pub version: String,
    pub pid: u32,
    /// False once another program has been installed in the daemon's place.
    #[serde(default)]
    pub is_current: bool,
    /// Null on a host that is in no fleet.
    pub relay: Option<RelayStatus>,
    /// Each is one line with a cause and a fix.
    pub warnings: Vec<String>,
    /// When each agent's hook last ran, by the agent's name.
    #[serde(default)]
    pub hooks: BTreeMap<String, Millis>,
    /// Blocked first, then by age.
    pub runs: Vec<RunStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RelayStatus {
    pub url: String,
    pub connected: bool,
    pub transport: Option<String>,
    pub audience: Option<Audience>,
    /// The one of the warnings that is about the relay or its devices.
    pub warning: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunStatus {
    /// The id that it was given, else one of Beckon's.
    pub id: String,
    /// The id that the relay sees.
    pub run: RunId,
    pub state: State,
    pub since: Millis,
    pub parent: Option<String>,
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub card: Card,
    #[serde(flatten)]
    pub live: Live,
}

impl RunStatus {
    /// What it waits on, is doing, or ended with.
    pub fn note(&self) -> String {
        let asked = self
            .card
            .requests
            .first()
            .map(|request| request.title.clone());
        let ended = self
            .card
            .exit
            .map(exit_note)
            .filter(|note| !note.is_empty());
        mark_guess(
            note(asked.or(self.card.trouble.clone()).or(ended), &self.live),
            self.card.guess,
        )
    }
}

/// What is `wrong` with a run, else its current tool; and its background work.
pub fn note(wrong: Option<String>, live: &Live) -> String {
    let tool = live.tool.as_ref().map(|tool| match &tool.detail {
        Some(detail) => format!("{}: {detail}", tool.name),
        None => tool.name.clone(),
    });
    let background = match (live.background_count, live.unverified_count) {
        (0, _) => None,
        (count, unverified) if unverified == count => {
            Some(format!("{count} in background, unverified"))
        }
        (count, _) => Some(format!("{count} in background")),
    };
    wrong
        .or(tool)
        .into_iter()
        .chain(background)
        .collect::<Vec<_>>()
        .join("; ")
}

/// Asks the daemon, and starts one if none runs.
pub fn fetch(home: &Home) -> anyhow::Result<Status> {
    let response = Client::connect_or_start(home)?.call(&Request::Status);
    match response
        .context("the daemon does not answer; run `agent-bridge daemon restart`, and try again")?
    {
        Response::Status(status) => Ok(*status),
        _ => bail!(
            "the daemon is of another version; run `agent-bridge daemon restart`, and try again"
        ),
    }
}

/// As [`fetch`], once the daemon's first attempt to connect has ended one way or the other.
pub fn fetch_settled(home: &Home) -> anyhow::Result<Status> {
    let deadline = Instant::now() + CONNECTED_WITHIN;
    loop {
        let status = fetch(home)?;
        let is_settled = status
            .relay
            .as_ref()
            .is_none_or(|relay| relay.audience.is_some() || relay.warning.is_some());
        if is_settled || Instant::now() >= deadline {
            return Ok(status);
        }
        std::thread::sleep(CONNECTED_POLL);
    }
}
