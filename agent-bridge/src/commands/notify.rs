//! `agent-bridge notify`: a page with no question. The note is a run of its own, which ends as it begins.

use super::asking::{guest_origin, has_fleet};
use crate::ipc::{Client, Request, Response, Role};
use crate::sys::clock;
use crate::sys::home::Home;
use crate::sys::output::{say, tame_json};
use crate::sys::runtime::block_on;
use crate::uplink::joining;
use anyhow::{Result, bail, ensure};
use beckon_protocol::card::Exit;
use beckon_tracker::event::{Event, Report};
use serde_json::json;

/// As much as a card keeps of a message.
const MAX_NOTE_CHARS: usize = 1200;

#[derive(clap::Args)]
pub struct Command {
    /// What to tell them
    #[arg(value_parser = note)]
    text: String,
    /// The notification's title
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn note(text: &str) -> Result<String, String> {
    if !text.trim().is_empty() && text.chars().count() <= MAX_NOTE_CHARS {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "give some text, of up to {MAX_NOTE_CHARS} characters"
        ))
    }
}

pub fn command(Command { text, title, json }: Command, home: &Home) -> Result<()> {
    let sent = send(home, text, title);
    if json {
        let reason = sent.as_ref().err().map(|error| format!("{error:#}"));
        say(&tame_json(
            &json!({ "sent": sent.is_ok(), "reason": reason }).to_string(),
        ))?;
    }
    sent
}

/// Returns once the relay has it, and fails if it would reach nobody now.
pub fn send(home: &Home, text: String, title: Option<String>) -> Result<()> {
    ensure!(
        has_fleet(home),
        "there is nobody to tell: this host is in no fleet; to join one, run `agent-bridge join LINK`"
    );
    if let Some(link) = joining::unused_link(home) {
        block_on(joining::join_unattended(home, &link))?;
        crate::ipc::control::reload(home)?;
    }
    let report = Report {
        origin: guest_origin("notify", true),
        at: clock::now(),
        title: title
            .filter(|title| !title.trim().is_empty())
            .or(Some("A note".to_owned())),
        events: vec![Event::Told { text }, Event::Exited { exit: Exit::Closed }],
        ..Report::default()
    };
    let mut daemon = Client::connect_or_start(home)?;
    daemon.report(&report, Role::Other)?;
    daemon.call(&Request::Flush)?;
    if let Response::Warning(why) = daemon.call(&Request::Reach)? {
        bail!("the note is kept, but nobody has been paged yet. {why}");
    }
    Ok(())
}
