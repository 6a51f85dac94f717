//! `fleet history`.

use super::{Format, present};
use crate::device::directory::Directory;
use crate::device::history::{Checked, Proof, export};
use crate::device::identity::Identity;
use crate::sys::home::Home;
use crate::sys::log::warn;
use crate::uplink::net::{Dialer, Relay};
use anyhow::{Result, ensure};
use beckon_protocol::api::Records;
use beckon_protocol::keys::Keyring;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

/// A few screens.
const USUAL_LIMIT: u32 = 100;

#[derive(clap::Args)]
pub struct History {
    /// How many of the newest to give [default: 100; with --json, all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

impl History {
    pub async fn run(self, home: &Home, format: Format) -> Result<()> {
        let mut identity = Identity::require(home)?;
        let keyring = Keyring::new(&identity.unlock()?);
        let mut relay = Relay::new(&Dialer::new(home), &identity.relay)?;
        identity.sign_in(home, &mut relay, &keyring).await?;
        let mut directory = Directory::new(identity.roster, &keyring)?;

        let limit = self.limit.unwrap_or(if format == Format::Json {
            u32::MAX
        } else {
            USUAL_LIMIT
        });
        let (records, left_out) = fetch(&mut relay, &mut directory, limit as usize).await?;
        let rows: Vec<_> = records
            .iter()
            .map(|record| export::row(record, &directory))
            .collect();
        format.print(
            || json!({ "version": export::FORMAT, "left_out": left_out, "records": rows, "roster": directory.roster().entries() }),
            || table(&rows),
        )?;
        if format == Format::Text && self.limit.is_none() && rows.len() == limit as usize {
            warn("these are the newest; --limit N gives more");
        }
        let disputed = records
            .iter()
            .filter(|record| record.proof == Proof::Disputed)
            .count();
        ensure!(
            left_out == 0,
            "{left_out} of the records failed the signature check or cannot be read, and are left out"
        );
        ensure!(
            disputed == 0,
            "{disputed} of the records name a device whose signature does not bear them out"
        );
        Ok(())
    }
}

/// Newest first, with how many failed their check.
async fn fetch(
    relay: &mut Relay,
    directory: &mut Directory,
    limit: usize,
) -> Result<(Vec<Checked>, u32)> {
    let mut records = BTreeMap::new();
    let mut sequels: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut left_out = 0;
    let mut cursor = String::new();
    let mut cursors = HashSet::new();
    while records.len() < limit {
        let page: Records = relay
            .get(&format!(
                "records?before={}",
                utf8_percent_encode(&cursor, NON_ALPHANUMERIC)
            ))
            .await?;
        left_out += page.unreadable;
        // Which is which goes by what the host signed, not by the relay's two lists.
        for stored in page.records.into_iter().chain(page.sequels) {
            match Checked::of(stored, directory) {
                Ok(sequel) if sequel.record.follows.is_some() => {
                    sequels.entry(sequel.subject()).or_default().push(sequel)
                }
                Ok(record) => _ = records.insert(record.subject(), record),
                Err(_) => left_out += 1,
            }
        }
        let Some(next) = page.before else { break };
        ensure!(
            cursors.insert(next.clone()),
            "the relay repeats its records; tell whoever runs it"
        );
        cursor = next;
    }
    for (subject, record) in &mut records {
        record.follow_with(sequels.remove(subject).unwrap_or_default());
    }
    let mut records: Vec<_> = records.into_values().collect();
    records.sort_by_key(|record| Reverse(record.record.at));
    records.truncate(limit);
    Ok((records, left_out))
}

fn table(rows: &[Value]) -> String {
    let cells = rows.iter().map(|row| {
        let [time, outcome, signatures, host, title] =
            ["time", "outcome", "signatures", "host", "title"]
                .map(|field| row[field].as_str().unwrap_or_default().to_owned());
        let local = time.parse::<jiff::Timestamp>().map(|time| {
            time.to_zoned_datetime(jiff::tz::TimeZone::system())
                .strftime("%F %R")
                .to_string()
        });
        [local.unwrap_or(time), outcome, signatures, host, title]
    });
    present::table(
        ["TIME", "OUTCOME", "CHECKED HERE", "HOST", "REQUEST"],
        cells,
    )
}
