//! What `/healthz` says. It fails while something cannot be stored or a fleet cannot be served. Whatever else an
//! operator must know is a warning beside the `ok`, since a load balancer would turn every fleet away for a failure.

use crate::lock;
use crate::relay::stored_roster::Damage;
use crate::relay::{Relay, refill};
use axum::extract::State;
use axum::http::StatusCode;
use beckon_protocol::ids::FleetId;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

const GAP: &str = "a fleet's stored roster has a missing or damaged entry, and counts only up to there; the first \
                   member to connect that has the rest refills it";
const NO_BEGINNING: &str = "a fleet cannot be served, since the first entry of its stored roster is missing or \
                            damaged; start one of its hosts, or restore a backup";
const FORKED: &str = "a fleet's stored roster has forked from the one that this relay serves; restore the newest \
                      backup, or restart this relay to serve the stored one";
const EMPTY: &str = "a fleet's member is trying to sign in, but this relay's database holds no fleet; check --data or \
                     --database-url, unless that fleet was removed";

/// What the relay has found wrong with its database. Each is logged once, as it is found.
#[derive(Default)]
pub struct Findings {
    rosters: Mutex<BTreeMap<FleetId, Damage>>,
    shortened_retention: Mutex<Vec<String>>,
    was_asked_while_empty: AtomicBool,
}

impl Findings {
    pub fn found(&self, fleet: &FleetId, damage: Damage) {
        let mut rosters = lock(&self.rosters);
        // The far side of a fork also looks like a gap.
        if rosters
            .get(fleet)
            .is_none_or(|known| *known != damage && *known != Damage::Forked)
        {
            tracing::error!(%fleet, "{}", describe(damage));
            rosters.insert(fleet.clone(), damage);
        }
    }

    pub fn mended(&self, fleet: &FleetId, damage: Damage) {
        let mut rosters = lock(&self.rosters);
        if rosters.get(fleet) == Some(&damage) {
            tracing::info!(%fleet, "the stored roster is mended");
            rosters.remove(fleet);
        }
    }

    pub fn damage(&self, fleet: &FleetId) -> Option<Damage> {
        lock(&self.rosters).get(fleet).copied()
    }

    pub fn damaged_rosters(&self) -> Vec<FleetId> {
        lock(&self.rosters).keys().cloned().collect()
    }

    pub fn set_shortened_retention(&self, warnings: Vec<String>) {
        let mut known = lock(&self.shortened_retention);
        for warning in warnings.iter().filter(|warning| !known.contains(warning)) {
            tracing::warn!("{warning}");
        }
        *known = warnings;
    }

    pub fn asked_while_empty(&self) {
        if !self.was_asked_while_empty.swap(true, Ordering::Relaxed) {
            tracing::warn!("{EMPTY}");
        }
    }

    fn has(&self, damage: Damage) -> bool {
        lock(&self.rosters).values().any(|known| *known == damage)
    }
}

pub fn describe(damage: Damage) -> &'static str {
    match damage {
        Damage::Gap => GAP,
        Damage::NoBeginning => NO_BEGINNING,
        Damage::Forked => FORKED,
    }
}

pub fn describe_unreadable(rows: u64) -> Option<String> {
    match rows {
        0 => None,
        1 => Some(
            "1 stored row cannot be read; it is kept, and the relay copies it to the table `unreadable`".to_owned(),
        ),
        _ => Some(format!(
            "{rows} stored rows cannot be read; they are kept, and the relay copies them to the table `unreadable`"
        )),
    }
}

pub async fn health(State(relay): State<Arc<Relay>>) -> (StatusCode, String) {
    let (status, verdict) = match failure(&relay) {
        Some(failure) => (StatusCode::SERVICE_UNAVAILABLE, failure.trim_end()),
        None => (StatusCode::OK, "ok"),
    };
    let mut text = format!("{verdict}\n");
    for warning in warnings(&relay) {
        text += &format!("warning: {warning}\n");
    }
    (status, text)
}

fn failure(relay: &Relay) -> Option<&'static str> {
    if let Some(loss) = relay.store.loss() {
        return Some(loss);
    }
    if !relay.journal.is_healthy() {
        return Some("the relay cannot write to its database");
    }
    if refill::is_owed(relay) {
        return Some("the database has lost recent changes, which the relay is storing again");
    }
    [Damage::NoBeginning, Damage::Forked]
        .into_iter()
        .find(|damage| relay.findings.has(*damage))
        .map(describe)
}

fn warnings(relay: &Relay) -> Vec<String> {
    let findings = &relay.findings;
    let mut warnings = lock(&findings.shortened_retention).clone();
    warnings.extend(describe_unreadable(relay.store.unreadable_rows()));
    if findings.has(Damage::Gap) {
        warnings.push(GAP.to_owned());
    }
    if findings.was_asked_while_empty.load(Ordering::Relaxed) && relay.has_no_fleet() {
        warnings.push(EMPTY.to_owned());
    }
    warnings
}
