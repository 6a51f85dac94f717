//! `invite`: a link for one device, one host, or many sandboxes.

use super::authority::{Access, Authority};
use super::{RoleName, parse_name, show};
use crate::sys::clock::relay_now;
use crate::sys::home::Home;
use crate::sys::log::log;
use anyhow::{Result, bail};
use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::ids::PersonId;
use beckon_protocol::keys::Keyring;
use beckon_protocol::roster::link::Link;
use beckon_protocol::roster::{Grant, Role, Roster};
use jiff::{Span, SpanRelativeTo, Unit};
use serde_json::json;

const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;
/// Time to find a phone and install the app on it.
pub const DEVICE_LIFETIME: Millis = HOUR;
/// A device link can read the whole fleet, so it is never left lying about for long.
const MAX_DEVICE_DAYS: Millis = 7;
const HOST_LIFETIME: Millis = DAY;
/// It lives in a CI secret or an image.
const REUSABLE_LIFETIME: Millis = 90 * DAY;
const MAX_HOST_DAYS: Millis = 3650;
const DEFAULT_CAP: u32 = 100;
/// More hosts than a person's list can show.
const MAX_CAP: i64 = 10_000;

#[derive(clap::Subcommand)]
pub enum Invite {
    /// A link for `agent-bridge join` or BECKON_JOIN
    Host {
        /// Let many short-lived hosts use it
        #[arg(long)]
        reusable: bool,
        /// How many may be in the fleet at once; implies --reusable [default: 100]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_CAP))]
        cap: Option<u32>,
        /// How long it admits hosts, such as 30m or 7d [default: 1d; reusable: 90d]
        #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_lifetime(text, MAX_HOST_DAYS))]
        expires: Option<Millis>,
        #[command(flatten)]
        shared: Shared,
    },
    /// A link to open on a phone or in a browser, or for `agent-bridge pair`
    Device {
        /// [default: approver; owner if the fleet has none]
        #[arg(long, ignore_case = true)]
        role: Option<RoleName>,
        /// Let it also send prompts and stop runs
        #[arg(long)]
        steer: bool,
        /// How long it works, such as 10m or 2h [default: 1h]
        #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_lifetime(text, MAX_DEVICE_DAYS))]
        expires: Option<Millis>,
        #[command(flatten)]
        shared: Shared,
    },
}

#[derive(clap::Args)]
pub struct Shared {
    /// A name for the invite; hosts of a reusable one are shown under it
    #[arg(long, value_parser = parse_name)]
    label: Option<String>,
    /// Whose it will be, of the people named in the app [default: the team's]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    person: Option<String>,
    #[command(flatten)]
    access: Access,
}

impl Invite {
    pub async fn run(self, home: &Home) -> Result<()> {
        let (Self::Host {
            shared, expires, ..
        }
        | Self::Device {
            shared, expires, ..
        }) = &self;
        let mut authority = shared.access.sign_in(home).await?;
        let grant = self.grant(&authority.roster);
        let (label, lifetime) = match grant {
            Grant::Device { .. } => ("Device", DEVICE_LIFETIME),
            Grant::Host => ("Host", HOST_LIFETIME),
            Grant::Hosts { .. } => ("Sandbox", REUSABLE_LIFETIME),
        };
        let label = shared.label.as_deref().unwrap_or(label);
        let expires = relay_now() + expires.unwrap_or(lifetime);
        let person = shared
            .person
            .as_deref()
            .map(|name| find_person(&authority, name))
            .transpose()?;
        // Anyone but an owner invites only for themselves.
        let own = authority.roster.person_of(authority.key.id());
        let person = person.or(own
            .filter(|_| !authority.roster.is_owner(authority.key.id()))
            .cloned());
        if person.is_none() && grant.is_device() && !authority.roster.people().is_empty() {
            log("With no --person, this device will act only on the team's hosts.");
        }
        let invite = authority
            .change(|roster, key| {
                Ok(roster.invite_for(person.clone(), key, grant, label, relay_now(), expires)?)
            })
            .await?;
        let id = Keyring::new(&invite.seed).id().clone();
        let link = Link::Invite(invite).to_url(&authority.url);
        let mut json = json!({ "invite_url": link, "id": id, "grant": grant, "label": label, "expires": expires });
        let mut advice = show::invited(grant, expires, &link, authority.relay.target());
        if !grant.is_device() {
            let line = install_line(&mut authority, &link).await;
            advice = format!("{}\n\n{advice}", show::install_line(line.as_deref()));
            json["install_line"] = line.into();
        }
        // The link stands alone on stdout, for `$(…)`.
        show::print(shared.access.common.json, json, || link.clone())?;
        if !shared.access.common.json {
            log(&format!("\n{advice}"));
        }
        Ok(())
    }

    fn grant(&self, roster: &Roster) -> Grant {
        match *self {
            Self::Host {
                reusable: false,
                cap: None,
                ..
            } => Grant::Host,
            Self::Host { cap, .. } => Grant::Hosts {
                cap: cap.unwrap_or(DEFAULT_CAP),
            },
            Self::Device { role, steer, .. } => {
                let is_owner = |grant| {
                    matches!(
                        grant,
                        Grant::Device {
                            role: Role::Owner,
                            ..
                        }
                    )
                };
                let usual = if roster.members().any(|(_, m)| is_owner(m.grant)) {
                    Role::Approver
                } else {
                    Role::Owner
                };
                Grant::Device {
                    role: role.map_or(usual, Role::from),
                    steer,
                }
            }
        }
    }
}

/// None where the relay lacks a program for it to install, as after a restore.
async fn install_line(authority: &mut Authority<'_>, link: &str) -> Option<String> {
    let build = authority.roster.latest_builds().next()?;
    let route = format!(
        "fleets/{}/builds/{}/0",
        authority.roster.fleet(),
        build.sha256
    );
    let first_part = authority
        .relay
        .call(hyper::Method::GET, &route, Vec::new())
        .await;
    let is_lost =
        first_part.is_err_and(|error| error.code() == Some(beckon_protocol::api::Code::NotFound));
    authority
        .roster
        .install_line(&authority.url, link)
        .filter(|_| !is_lost)
}

fn find_person(authority: &Authority, wanted: &str) -> Result<PersonId> {
    let names = authority.people()?;
    let mut found = names
        .iter()
        .filter(|(_, name)| name.to_lowercase() == wanted.to_lowercase());
    match (found.next(), found.next()) {
        (Some((id, _)), None) => Ok(id.clone()),
        (Some(_), Some(_)) => {
            bail!("several people have that name; rename one in the app, under Members")
        }
        (None, _) => bail!(
            "nobody in this fleet has that name; an owner adds people in the app, under Members"
        ),
    }
}

fn parse_lifetime(text: &str, max_days: Millis) -> Result<Millis, String> {
    let span = text.trim().to_lowercase().parse::<Span>();
    let millis =
        span.and_then(|span| span.total((Unit::Millisecond, SpanRelativeTo::days_are_24_hours())));
    match millis {
        Ok(millis) if (1000.0..=(max_days * DAY) as f64).contains(&millis) => Ok(millis as Millis),
        _ => Err(format!(
            "give a time from 1s to {max_days}d, such as 30m, 2h or 7d"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_has_a_unit_and_a_limit() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h 30m", HOUR * 3 / 2),
            ("2 Days", 2 * DAY),
            ("1w", 7 * DAY),
        ] {
            assert_eq!(parse_lifetime(text, 7), Ok(millis));
        }
        for text in [
            "",
            "10",
            "-1h",
            "0s",
            "8d",
            "1y",
            "soon",
            "99999999999999999999d",
        ] {
            assert!(parse_lifetime(text, 7).is_err(), "{text}");
        }
    }
}
