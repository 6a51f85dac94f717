//! `beckon-relay fleets` and `fleets remove`: the fleets in a relay's database, whether or not it is running.

use crate::config::Storage;
use crate::ops::output::{plural, say};
use crate::relay::stored_roster::valid_prefix;
use crate::store::Store;
use anyhow::{Context, ensure};
use beckon_protocol::Millis;
use beckon_protocol::ids::FleetId;
use clap::{Args, Subcommand};
use serde::Serialize;
use std::io::{self, IsTerminal, Write};

#[derive(Args)]
pub struct Fleets {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pub(crate) storage: Storage,
}

#[derive(Subcommand)]
enum Action {
    /// Delete a fleet, with its runs and audit records; its hosts and devices are turned away
    Remove {
        /// The fleet's id, as `fleets` lists it
        #[arg(allow_hyphen_values = true)]
        id: String,
        /// Do not ask first, as it does at a terminal
        #[arg(long)]
        yes: bool,
    },
}

/// Names are sealed, so the relay knows a fleet only by these.
#[derive(Serialize)]
struct Summary {
    id: FleetId,
    /// None where the roster is damaged.
    made: Option<Millis>,
    last_active: Option<Millis>,
    hosts: u64,
    devices: u64,
    runs: u64,
    records: u64,
}

impl Fleets {
    pub async fn run(self) -> anyhow::Result<()> {
        let store = Store::open_existing(&self.storage).await?;
        let text = match &self.action {
            None => self.list(&store).await?,
            Some(Action::Remove { id, yes }) => self.remove(&store, id.trim(), *yes).await?,
        };
        store.close().await;
        say(&text)
    }

    async fn list(&self, store: &Store) -> anyhow::Result<String> {
        let mut fleets = Vec::new();
        for id in store.fleets().await? {
            fleets.push(summarize(store, id).await?);
        }
        fleets.sort_by(|a, b| (a.made, &a.id).cmp(&(b.made, &b.id)));
        if self.json {
            return Ok(serde_json::to_string_pretty(&fleets)?);
        }
        if fleets.is_empty() {
            return Ok(format!("There is no fleet in {}.", self.storage.name()));
        }
        let mut lines = vec![line(
            [
                "FLEET",
                "MADE",
                "LAST ACTIVE",
                "HOSTS",
                "DEVICES",
                "RUNS",
                "RECORDS",
            ]
            .map(String::from),
        )];
        for fleet in fleets {
            lines.push(line([
                fleet.id.to_string(),
                date(fleet.made),
                date(fleet.last_active),
                fleet.hosts.to_string(),
                fleet.devices.to_string(),
                fleet.runs.to_string(),
                fleet.records.to_string(),
            ]));
        }
        Ok(lines.join("\n"))
    }

    async fn remove(&self, store: &Store, id: &str, is_confirmed: bool) -> anyhow::Result<String> {
        let database = self.storage.name();
        ensure!(
            !self.storage.ignores_data(),
            "this would remove a fleet from {database}, and not from what --data names; leave out --data, or unset the \
             database URL"
        );
        let id = store.fleets().await?.into_iter().find(|fleet| fleet.as_str() == id).with_context(|| {
            format!("there is no fleet {id:?} in {database}; give a whole id from `beckon-relay fleets`")
        })?;
        let fleet = summarize(store, id).await?;
        let what = format!(
            "the fleet {}, with {}, {}, {} and {}",
            fleet.id,
            plural(fleet.hosts as usize, "host"),
            plural(fleet.devices as usize, "device"),
            plural(fleet.runs as usize, "run"),
            plural(fleet.records as usize, "audit record"),
        );
        if !is_confirmed && io::stdin().is_terminal() {
            confirm(&what)?;
        }
        store.remove_fleet(&fleet.id).await?;
        Ok(format!(
            "Removed {what}. A relay that is running disconnects its members within seconds."
        ))
    }
}

async fn summarize(store: &Store, id: FleetId) -> anyhow::Result<Summary> {
    let size = store.fleet_size(&id).await?;
    let roster = valid_prefix(id.as_str(), &store.entries(&id, 0).await?);
    let mut summary = Summary {
        made: roster
            .as_ref()
            .and_then(|roster| Some(roster.entries().first()?.unverified().ok()?.at)),
        last_active: size.last_active,
        hosts: size.sandboxes,
        devices: 0,
        runs: size.runs,
        records: size.records,
        id,
    };
    for (_, member) in roster.iter().flat_map(|roster| roster.members()) {
        if member.grant.is_device() {
            summary.devices += 1;
        } else {
            summary.hosts += 1;
        }
    }
    Ok(summary)
}

fn confirm(what: &str) -> anyhow::Result<()> {
    write!(
        io::stderr(),
        "Delete {what}? Only a backup could bring it back. [y/N] "
    )?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was removed"
    );
    Ok(())
}

fn line([id, made, active, hosts, devices, runs, records]: [String; 7]) -> String {
    format!("{id:43}  {made:17}  {active:17}  {hosts:>5}  {devices:>7}  {runs:>5}  {records:>7}")
}

fn date(time: Option<Millis>) -> String {
    let time = time.and_then(|time| jiff::Timestamp::from_millisecond(time.try_into().ok()?).ok());
    time.map_or("-".to_owned(), |time| {
        time.strftime("%Y-%m-%dT%H:%MZ").to_string()
    })
}
