//! `members`, `remove` and `role`. The roster says who belongs; the relay adds only who is connected, and
//! what it says of passes and confirmations is verified.

use super::authority::{Access, Authority};
use super::{RoleName, show};
use crate::sys::clock::relay_now;
use crate::sys::home::Home;
use crate::uplink::net::one_line;
use anyhow::{Result, bail, ensure};
use beckon_protocol::Millis;
use beckon_protocol::ids::MemberId;
use beckon_protocol::roster::{Grant, InviteState, Label, Role, Roster, Standing};
use beckon_protocol::seal::Sealed;
use beckon_protocol::wire::HostView;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// So that a slip of the finger removes nobody.
const MIN_PREFIX: usize = 4;
/// A connected host confirms within a round trip.
const CONFIRM_WITHIN: Duration = Duration::from_secs(3);
const CONFIRM_POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub struct Remove {
    /// An id from `agent-bridge members`, or its first characters
    id: String,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
// Left to itself, clap shows the group before the id.
#[command(override_usage = "agent-bridge role [OPTIONS] <ID> <ROLE|--steer|--no-steer>")]
pub struct SetRole {
    /// A device's id from `agent-bridge members`, or its first characters
    id: String,
    #[arg(ignore_case = true, group = "change")]
    role: Option<RoleName>,
    /// Let it send prompts and stop runs
    #[arg(long, group = "change", conflicts_with = "no_steer")]
    steer: bool,
    /// Take that away
    #[arg(long, group = "change")]
    no_steer: bool,
    #[command(flatten)]
    access: Access,
}

/// A member or an open invite.
#[derive(Clone, Serialize)]
pub struct Row {
    pub id: MemberId,
    pub name: String,
    /// Whose it is, unless it is the team's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    #[serde(flatten)]
    pub grant: Grant,
    /// The invite that a member came by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invite: Option<MemberId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined: Option<Millis>,
    /// Set for invites alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Millis>,
    /// An invite whose maker has stopped being an owner, and still knows its link.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_former_owner: bool,
    /// Set for hosts alone.
    #[serde(flatten)]
    pub contact: Option<Contact>,
}

#[derive(Clone, Default, Serialize)]
pub struct Contact {
    pub online: bool,
    pub since: Option<Millis>,
    /// It has signed for the whole roster, every removal included.
    pub confirmed: bool,
}

impl List {
    pub async fn run(self, home: &Home) -> Result<()> {
        let mut authority = self.access.sign_in(home).await?;
        // From outside the fleet, a listing must not write: on a restored relay that would fork the roster.
        if authority.is_member {
            authority.change(|_, _| Ok(())).await?;
        }
        let rows = rows(&mut authority).await?;
        let (invites, members): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row.expires.is_some());
        let json =
            json!({ "fleet": authority.roster.fleet(), "members": members, "invites": invites });
        show::print(self.access.common.json, json, || {
            show::table(&rows) + &show::left_open(&left_open(&rows))
        })
    }
}

impl Remove {
    pub async fn run(self, home: &Home) -> Result<()> {
        let mut authority = self.access.sign_in(home).await?;
        let gone = find(rows(&mut authority).await?, &self.id)?;
        authority
            .change(|roster, key| Ok(roster.expel(key, &gone.id, relay_now())?))
            .await?;
        if gone.id == *authority.key.id() {
            let json = json!({ "removed": gone.id, "unconfirmed": [], "open_invites": [] });
            return show::print(self.access.common.json, json, || {
                "Removed this terminal.".to_owned()
            });
        }
        // A host has no authority over other hosts, so they have nothing to confirm.
        let waiting = if gone.grant.is_device() {
            unconfirmed(&mut authority).await?
        } else {
            Vec::new()
        };
        let rows = rows_after_change(&mut authority).await?;
        let open_invites = match gone.grant {
            Grant::Device { .. } => left_open(&rows),
            // The link that a sandbox came by lets it in again.
            _ => rows
                .into_iter()
                .filter(|row| Some(&row.id) == gone.invite.as_ref() && admits(row))
                .collect(),
        };
        let json =
            json!({ "removed": gone.id, "unconfirmed": waiting, "open_invites": open_invites });
        let verb = if gone.expires.is_some() {
            "Revoked"
        } else {
            "Removed"
        };
        let advice = match open_invites.first() {
            Some(invite) if !gone.grant.is_device() => show::may_come_back(invite),
            _ => show::left_open(&open_invites),
        };
        let news = show::changed(&format!("{verb} {}.", show::who(&gone)), &waiting);
        show::print(self.access.common.json, json, || news + &advice)
    }
}

impl SetRole {
    pub async fn run(self, home: &Home) -> Result<()> {
        let mut authority = self.access.sign_in(home).await?;
        let device = find(rows(&mut authority).await?, &self.id)?;
        let (Grant::Device { role, steer }, None) = (device.grant, device.expires) else {
            bail!(
                "{} is not a device, and only devices have roles; see `agent-bridge members`",
                show::who(&device)
            );
        };
        let role = self.role.map_or(role, Role::from);
        let steer = self.steer || (steer && !self.no_steer);
        authority
            .change(|roster, key| Ok(roster.set_role(key, &device.id, role, steer, relay_now())?))
            .await?;
        let waiting = unconfirmed(&mut authority).await?;
        let open_invites = left_open(&rows_after_change(&mut authority).await?);
        let json = json!({
            "id": device.id, "role": role, "steer": steer, "unconfirmed": waiting, "open_invites": open_invites,
        });
        let news = format!(
            "{} is now: {}.",
            show::who(&device),
            show::grant(Grant::Device { role, steer })
        );
        show::print(self.access.common.json, json, || {
            show::changed(&news, &waiting) + &show::left_open(&open_invites)
        })
    }
}

fn find(rows: Vec<Row>, typed: &str) -> Result<Row> {
    let prefix = one_line(typed.trim()).to_lowercase();
    ensure!(
        prefix.len() >= MIN_PREFIX,
        "give at least {MIN_PREFIX} characters of an id from `agent-bridge members`"
    );
    let mut matching = rows
        .into_iter()
        .filter(|row| row.id.as_str().starts_with(&prefix));
    match (matching.next(), matching.next()) {
        (Some(row), None) => Ok(row),
        (None, _) => bail!(
            "no member or open invite has an id that starts with {prefix}; see `agent-bridge members`"
        ),
        _ => bail!(
            "several ids start with {prefix}; give more of it, from `agent-bridge members --json`"
        ),
    }
}

/// The hosts that have not signed for the change, after the connected ones have had a moment.
pub async fn unconfirmed(authority: &mut Authority<'_>) -> Result<Vec<Row>> {
    let deadline = Instant::now() + CONFIRM_WITHIN;
    loop {
        let mut waiting = rows_after_change(authority).await?;
        waiting.retain(|row| {
            row.contact
                .as_ref()
                .is_some_and(|contact| !contact.confirmed)
        });
        if Instant::now() >= deadline
            || !waiting
                .iter()
                .flat_map(|row| &row.contact)
                .any(|contact| contact.online)
        {
            return Ok(waiting);
        }
        tokio::time::sleep(CONFIRM_POLL).await;
    }
}

/// The invites by which a former owner could still add hosts.
pub fn left_open(rows: &[Row]) -> Vec<Row> {
    rows.iter()
        .filter(|row| row.by_former_owner && admits(row))
        .cloned()
        .collect()
}

fn admits(row: &Row) -> bool {
    row.expires.is_some_and(|expires| relay_now() <= expires)
}

pub async fn rows_after_change(authority: &mut Authority<'_>) -> Result<Vec<Row>> {
    rows(authority)
        .await
        .map_err(|error| error.context("the change is made"))
}

/// Devices, hosts, and then invites.
async fn rows(authority: &mut Authority<'_>) -> Result<Vec<Row>> {
    let views: Vec<HostView> = authority.relay.get("hosts").await?;
    let views: BTreeMap<_, _> = views.iter().map(|view| (&view.id, view)).collect();
    let roster = &authority.roster;
    let reading = authority.roster.reading_keys(&authority.key)?;
    let people = authority.people()?;
    let row = |id: &MemberId, grant, label: &Sealed<Label>| {
        let name = label
            .open(&reading, id)
            .map_or_else(|_| "(unreadable)".to_owned(), |label| label.name);
        Row {
            id: id.clone(),
            name,
            person: roster
                .person_of(id)
                .and_then(|person| people.get(person))
                .cloned(),
            grant,
            invite: None,
            joined: None,
            expires: None,
            by_former_owner: false,
            contact: None,
        }
    };
    let mut rows = Vec::new();
    for (id, member) in roster.members() {
        let contact = (!member.grant.is_device())
            .then(|| contact(roster, &member.keys, views.get(id).copied()));
        let invite = Some(member.invite.clone());
        let joined = Some(member.joined);
        rows.push(Row {
            invite,
            joined,
            contact,
            ..row(id, member.grant, &member.label)
        });
    }
    for view in views.values() {
        let Some((pass, Ok(keys))) = view
            .pass
            .as_ref()
            .map(|pass| (pass, roster.check_pass(pass)))
        else {
            continue;
        };
        let invite = pass.header()?.kid;
        let named = row(&invite, Grant::Host, &roster.invites()[&invite].label);
        rows.push(Row {
            id: keys.id(),
            invite: Some(invite),
            contact: Some(contact(roster, &keys, Some(view))),
            ..named
        });
    }
    for (id, invite) in roster.invites() {
        // An expired reusable invite still vouches for the hosts that it let in.
        let vouches =
            invite.state == InviteState::Open && matches!(invite.grant, Grant::Hosts { .. });
        if vouches || invite.admits(relay_now()).is_ok() {
            let is_for_its_maker = roster.may_answer(&invite.by)
                && roster
                    .person_of(id)
                    .is_some_and(|person| roster.person_of(&invite.by) == Some(person));
            let by_former_owner = !roster.is_owner(&invite.by) && !is_for_its_maker;
            rows.push(Row {
                expires: Some(invite.expires),
                by_former_owner,
                ..row(id, invite.grant, &invite.label)
            });
        }
    }
    rows.sort_by_key(|row| {
        (
            row.expires,
            !row.grant.is_device(),
            row.joined.is_none(),
            row.joined,
        )
    });
    Ok(rows)
}

fn contact(
    roster: &Roster,
    keys: &beckon_protocol::keys::Keys,
    view: Option<&HostView>,
) -> Contact {
    let Some(view) = view else {
        return Contact::default();
    };
    let seen = view
        .seen
        .as_ref()
        .and_then(|seen| seen.verify(keys, roster.fleet()).ok());
    let confirmed = seen.is_some_and(|seen| {
        matches!(
            roster.standing(&seen.head),
            Standing::Level | Standing::Behind
        )
    });
    Contact {
        online: view.online,
        since: Some(view.since),
        confirmed,
    }
}
