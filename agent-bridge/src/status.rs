//! `agent-bridge status`: this host's runs, and whether a block would reach anyone.

use crate::guess::mark_guess;
use crate::home::Home;
use crate::ipc::{Client, Request, Response};
use crate::output::{say, tame_json};
use crate::runfiles::exit_note;
use crate::text::{printable, shorten};
use anyhow::{Context, bail};
use beckon_protocol::Millis;
use beckon_protocol::card::{Card, Live};
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use beckon_protocol::wire::Audience;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// The daemon's version and process.
    pub version: String,
    pub pid: u32,
    /// Null on a host that is in no fleet.
    pub relay: Option<RelayStatus>,
    /// Each is one line with a cause and a fix.
    pub warnings: Vec<String>,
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
        let asked = self.card.requests.first().map(|request| request.title.clone());
        let ended = self.card.exit.map(exit_note).filter(|note| !note.is_empty());
        mark_guess(note(asked.or(self.card.trouble.clone()).or(ended), &self.live), self.card.guess)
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
        (count, unverified) if unverified == count => Some(format!("{count} in background, unverified")),
        (count, _) => Some(format!("{count} in background")),
    };
    wrong.or(tool).into_iter().chain(background).collect::<Vec<_>>().join("; ")
}

/// Asks the daemon, and starts one if none runs.
pub fn fetch(home: &Home) -> anyhow::Result<Status> {
    let response = Client::connect_or_start(home)?.call(&Request::Status);
    match response.context("the daemon does not answer; end it with `agent-bridge daemon stop`, and try again")? {
        Response::Status(status) => Ok(*status),
        _ => bail!("the daemon is of another version; end it with `agent-bridge daemon stop`, and try again"),
    }
}

pub fn command(home: &Home, json: bool) -> anyhow::Result<()> {
    let status = fetch(home)?;
    let text = if json { tame_json(&serde_json::to_string_pretty(&status)?) } else { table(&status) };
    say(&text)
}

fn table(status: &Status) -> String {
    let mut lines = vec![match &status.relay {
        None => "In no fleet, so nothing is paged. To join one: agent-bridge join LINK".to_owned(),
        Some(RelayStatus { url, transport: Some(transport), .. }) => format!("Connected to {url} by {transport}."),
        Some(RelayStatus { url, .. }) => format!("Not connected to {url}."),
    }];
    lines.extend(status.warnings.iter().map(|warning| format!("Warning: {warning}")));
    lines.push(String::new());
    let row = |id: &str, state: &str, project: &str, name: &str, note: &str| {
        let (project, name) = (shorten(project, 20), shorten(name, 32));
        format!("{id:16}  {state:7}  {project:20}  {name:32}  {note}").trim_end().to_owned()
    };
    lines.push(if status.runs.is_empty() { "No runs.".into() } else { row("RUN", "STATE", "PROJECT", "NAME", "NOTE") });
    for run in &status.runs {
        lines.push(row(run.id.as_str(), run.state.as_str(), &run.card.project, &run.card.name, &run.note()));
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
