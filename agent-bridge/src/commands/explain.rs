//! What the guards and the read-only rules make of one shell command, and why.

use std::fmt;
use std::path::Path;

use anyhow::Context;
use serde_json::json;

use crate::agents;
use crate::judge::guard::{self, Guard, Refusal};
use crate::judge::place::Place;
use crate::judge::readonly::{self, Doubt};
use crate::judge::shell::{self, Unreadable};
use crate::sys::config::{Config, InForce, switches};
use crate::sys::home::Home;
use crate::sys::log;
use crate::sys::output::{say, tame_json};
use beckon_redact::text;

#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    Refused(Refusal),
    ReadOnly,
    /// Left to the agent's own permission rules.
    Unproved(Doubt),
    Unreadable(Unreadable),
}

pub fn judge(command: &str, place: &Place, is_on: impl Fn(Guard) -> bool) -> Judgement {
    let script = match shell::parse(command) {
        Ok(script) => script,
        Err(why) => return Judgement::Unreadable(why),
    };
    if let Some(refusal) = guard::check_command(&script, place, is_on) {
        return Judgement::Refused(refusal);
    }
    let Some(reserved) = agents::reserved(place) else {
        return Judgement::Unproved(Doubt::unread_rules());
    };
    readonly::prove(&script, place, &reserved)
        .map_or_else(Judgement::Unproved, |()| Judgement::ReadOnly)
}

impl Judgement {
    pub fn guard(&self) -> Option<Guard> {
        match self {
            Judgement::Refused(refusal) => Some(refusal.guard),
            _ => None,
        }
    }
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Judgement::Refused(refusal) => refusal.fmt(f),
            Judgement::ReadOnly => {
                f.write_str("It only reads inside the project, and no secret file.")
            }
            Judgement::Unproved(doubt) => write!(
                f,
                "No guard refuses it, and it is not proved read-only: {doubt}."
            ),
            Judgement::Unreadable(why) => write!(f, "It is neither refused nor approved: {why}."),
        }
    }
}

#[derive(clap::Args)]
pub struct Command {
    /// Judge it as in a run that nobody watches, where gate-config applies
    #[arg(long)]
    unsupervised: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The shell command, as one quoted argument. It is not run
    command: String,
}

pub fn command(
    Command {
        unsupervised,
        json,
        command,
    }: Command,
    home: &Home,
) -> anyhow::Result<()> {
    let (place, config) = here(home)?;
    let verdict = judge(&command, &place, |guard| match guard {
        Guard::GateConfig => unsupervised,
        guard => switches::switched_off(guard, &place, &config).is_none(),
    });
    let guard = verdict.guard().map(Guard::name);
    let read_only = verdict == Judgement::ReadOnly;
    let reason = verdict.to_string();
    if let Some(warning) = switches::stray_switch(&config.guards) {
        log::log(&warning);
    }
    if json {
        return say(&tame_json(
            &json!({"guard": guard, "read_only": read_only, "reason": reason}).to_string(),
        ));
    }
    let outcome = match guard {
        Some(name) => format!("Refused by {name}."),
        None if !read_only => "Left to the agent's own rules.".into(),
        None if config.auto_approve.covers_project(&place.project) => {
            "Read-only: auto-approve passes it.".into()
        }
        None => "Read-only: auto-approve would pass it, but is off here.".into(),
    };
    say(&format!("{outcome}\n{}", text::printable(&reason)))
}

/// Prints which guards are on here.
pub fn guards(home: &Home) -> anyhow::Result<()> {
    let (place, config) = here(home)?;
    say(&format!("\n{}", switches::describe(&place, &config)))
}

/// With the configuration that the hook would go by.
fn here(home: &Home) -> anyhow::Result<(Place, Config)> {
    let place = agents::place(Path::new("."), None, home);
    let InForce { config, warning } = Config::in_force(home);
    if let Some(warning) = warning {
        log::complain(&warning);
    }
    Ok((
        place.context("the current folder is gone; change to the project's folder")?,
        config,
    ))
}

#[cfg(test)]
mod tests;
