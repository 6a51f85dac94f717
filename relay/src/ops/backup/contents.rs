//! What a backup holds, and what of that a relay could not use.

use crate::fleet::Stored;
use crate::relay::status::{describe, describe_unreadable};
use crate::relay::stored_roster::{Damage, has_gap, valid_prefix};
use crate::store::{Cell, StoredEntries, Table, Unreadable};
use beckon_protocol::ids::{FleetId, MemberId};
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
    pub fn count(&mut self, table: &str, row: &[Cell]) {
        use Cell::{Number, Text};
        match (table, row) {
            ("fleets", [Text(id), ..]) if id.parse::<FleetId>().is_ok() => self.fleets.push(id.clone()),
            ("fleets", [Text(id), ..]) => {
                self.unreadable.insert(Unreadable::digest(table, id, "", "", ""));
            }
            ("entries", [Text(fleet), Number(position), Text(entry)]) => {
                self.rosters.entry(fleet.clone()).or_default().insert(*position, entry.clone().into());
            }
            ("unreadable", [Text(digest), ..]) => {
                self.unreadable.insert(digest.clone());
            }
            (_, [Text(fleet), Text(member), Text(id), Number(_), Text(body)]) => {
                let Some(known) = Table::named(table) else { return };
                self.runs += usize::from(known == Table::Runs);
                self.records += usize::from(known == Table::Records);
                let has_ids = fleet.parse::<FleetId>().is_ok() && member.parse::<MemberId>().is_ok();
                if !has_ids || !Stored::can_read(known, id, body) {
                    self.unreadable.insert(Unreadable::digest(table, fleet, member, id, body));
                }
            }
            _ => {}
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
        let (fleets, runs) = (plural(self.fleets.len(), "fleet"), plural(self.runs, "run"));
        write!(to, "{fleets}, {runs} and {}", plural(self.records, "audit record"))
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
