//! What a backup holds, and what of that a relay could not use.

use crate::ops::output::plural;
use crate::relay::status::{describe, describe_unreadable};
use crate::relay::stored_roster::{Damage, has_gap, valid_prefix};
use crate::store::{Row, StoredEntries, Table, Unreadable};
use beckon_protocol::ids::FleetId;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Contents {
    fleets: Vec<String>,
    runs: usize,
    records: usize,
    rosters: BTreeMap<String, StoredEntries>,
    /// By digest, since a row may be both in its place and among the copies.
    unreadable: BTreeSet<String>,
}

impl Contents {
    pub fn count(&mut self, table: &str, row: &Row) {
        let mut is_readable = Table::named(table).is_none_or(|table| table.read(row).is_some());
        match table {
            "fleets" if row.get::<FleetId>("id").is_ok() => {
                self.fleets.push(row.text("id").to_owned())
            }
            "fleets" => is_readable = false,
            "entries" => {
                if let Ok(position) = row.get("position") {
                    let roster = self
                        .rosters
                        .entry(row.text("fleet").to_owned())
                        .or_default();
                    roster.insert(position, row.text("entry").to_owned().into());
                }
            }
            "runs" => self.runs += 1,
            "records" => self.records += 1,
            "unreadable" => {
                self.unreadable.insert(row.text("digest").to_owned());
            }
            _ => {}
        }
        if !is_readable {
            self.unreadable
                .insert(Unreadable::new(table, row.clone()).digest());
        }
    }

    /// On standard error, since standard output may be the backup itself.
    pub fn warn_of_damage(&self) {
        let none = StoredEntries::new();
        for fleet in &self.fleets {
            let stored = self.rosters.get(fleet).unwrap_or(&none);
            match valid_prefix(fleet, stored) {
                None => tracing::warn!(?fleet, "in this backup, {}", describe(Damage::NoBeginning)),
                Some(roster) if has_gap(&roster, stored) => {
                    tracing::warn!(?fleet, "in this backup, {}", describe(Damage::Gap));
                }
                Some(_) => {}
            }
        }
        if let Some(warning) = describe_unreadable(self.unreadable.len() as u64) {
            tracing::warn!("in this backup, {warning}");
        }
    }
}

impl std::fmt::Display for Contents {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fleets = plural(self.fleets.len(), "fleet");
        let runs = plural(self.runs, "run");
        write!(
            to,
            "{fleets}, {runs} and {}",
            plural(self.records, "audit record")
        )
    }
}
