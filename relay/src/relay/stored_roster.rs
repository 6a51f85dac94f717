//! A roster as the database has it, which may be with a gap or a damaged entry: how much of it counts, and mending
//! it from memory or from what a member offers.

use crate::relay::Relay;
use crate::relay::tenant::Tenant;
use crate::store::{self, Repair, StoredEntries};
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::{Entry, Roster, Standing};
use beckon_protocol::signed::Signed;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    /// Entries are stored past one that is missing or not valid. The fleet is served with those before it.
    Gap,
    /// The first entry is such a one, so the fleet cannot be served.
    NoBeginning,
    /// The database holds a valid roster that has gone another way than the one in memory.
    Forked,
}

/// The fleet's roster, as far as the stored entries make a valid one.
pub fn valid_prefix(fleet: &str, stored: &StoredEntries) -> Option<Roster> {
    let mut roster = Roster::from_entries([stored.get(&0)?.clone()]).ok()?;
    lengthen(&mut roster, stored);
    (roster.fleet().as_str() == fleet).then_some(roster)
}

/// Takes the stored entries that follow, up to the first that is missing or not valid.
pub fn lengthen(roster: &mut Roster, stored: &StoredEntries) {
    while let Some(next) = stored.get(&i64::from(roster.head().len))
        && roster.append(next.clone()).is_ok()
    {}
}

pub fn has_gap(roster: &Roster, stored: &StoredEntries) -> bool {
    stored
        .range(i64::from(roster.head().len)..)
        .next()
        .is_some()
}

/// Stores again whichever entries in memory the database lacks.
pub async fn mend(relay: &Relay, fleet: &Tenant) -> store::Result<()> {
    let _alone = fleet.roster_writes.lock().await;
    mend_alone(relay, fleet).await.map(drop)
}

/// False where the database has forked, and so is left as it is. The caller holds `roster_writes`.
async fn mend_alone(relay: &Relay, fleet: &Tenant) -> store::Result<bool> {
    let known = fleet.with(|fleet| fleet.roster().clone());
    let stored = relay.store.entries(&fleet.id, 0).await?;
    let mut repairs = Vec::new();
    for (position, right) in (0..).zip(known.entries()) {
        let found = stored.get(&position);
        if found.is_none_or(|found| found.as_str() != right.as_str()) {
            repairs.push(Repair {
                position,
                found: found.cloned(),
                right: right.clone(),
            });
        }
    }
    if !repairs.is_empty() {
        let id = fleet.id.clone();
        let valid = fleet
            .slow_work
            .compute(move || valid_prefix(id.as_str(), &stored).map(|roster| roster.head()));
        let valid = valid.await.map_err(std::io::Error::other)?;
        if valid
            .as_ref()
            .is_some_and(|head| known.standing(head) == Standing::Forked)
        {
            relay.findings.found(&fleet.id, Damage::Forked);
            return Ok(false);
        }
        // One entry can have two valid signatures.
        repairs.retain(|repair| {
            valid
                .as_ref()
                .is_none_or(|head| repair.position >= i64::from(head.len))
        });
    }
    if !repairs.is_empty() {
        relay.store.repair_entries(&fleet.id, &repairs).await?;
        tracing::warn!(fleet = %fleet.id, entries = repairs.len(), "stored again the roster entries that were lost");
    }
    relay.findings.mended(&fleet.id, Damage::Forked);
    Ok(true)
}

/// Whether the stored roster has as many entries as these, and the same last one.
pub async fn ends_with(
    relay: &Relay,
    fleet: &FleetId,
    entries: &[Signed<Entry>],
) -> store::Result<bool> {
    let Some(last) = entries.last() else {
        return Ok(false);
    };
    let position = entries.len() as u32 - 1;
    let stored = relay.store.entries(fleet, position).await?;
    let is_last = stored.len() == 1
        && stored
            .get(&position.into())
            .is_some_and(|found| found.as_str() == last.as_str());
    Ok(is_last && relay.store.count_entries(fleet).await? == entries.len() as u64)
}

/// For new entries that do not follow on from the stored ones: fills any gap before them, and takes out what lies in their way.
/// False where valid entries got there first. The caller holds `roster_writes`.
pub async fn make_way(
    relay: &Arc<Relay>,
    fleet: &Tenant,
    from: u32,
    new: &[Signed<Entry>],
) -> store::Result<bool> {
    if !mend_alone(relay, fleet).await? {
        return Ok(false);
    }
    // Read first: whatever here is valid is then in memory too.
    let stored = relay.store.entries(&fleet.id, from).await?;
    relay.catch_up(&fleet.id).await?;
    if fleet.with(|fleet| fleet.roster().head().len) != from {
        return Ok(false);
    }
    let mut repairs = Vec::new();
    for (position, right) in (i64::from(from)..).zip(new) {
        repairs.push(Repair {
            position,
            found: stored.get(&position).cloned(),
            right: right.clone(),
        });
    }
    relay.store.clear_entries(&fleet.id, &repairs).await?;
    Ok(true)
}

/// Takes the first entry of a fleet that has lost it. Its hash is the fleet's id, so nobody can offer another.
pub async fn take_beginning(
    relay: &Arc<Relay>,
    id: &FleetId,
    first: &Signed<Entry>,
) -> store::Result<()> {
    if !Roster::from_entries([first.clone()]).is_ok_and(|roster| roster.fleet() == id) {
        return Ok(());
    }
    let found = relay.store.entries(id, 0).await?.remove(&0);
    relay
        .store
        .repair_entries(
            id,
            &[Repair {
                position: 0,
                found,
                right: first.clone(),
            }],
        )
        .await?;
    relay.catch_up(id).await.map(drop)
}
