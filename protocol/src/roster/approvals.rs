//! Standing approvals. They are in the roster, so that no relay can hand a host one and keep back its revocation
//! while it passes on what came later. A host has no reading key, so each is told by a wrap of its own.

use super::{Roster, RosterError, require};
use crate::ids::{Digest, MemberId};
use crate::keys::Keyring;
use crate::seal::Wrapped;
use crate::signed::purposes;
use crate::{MINUTE, Millis};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const MAX_APPROVAL_MS: Millis = 24 * 60 * MINUTE;
/// In force at once. A host opens each of them for a request.
pub const MAX_APPROVALS: usize = 100;
/// How far a host's clock may be from the relay's, for it to honour one.
pub const CLOCK_TOLERANCE: Millis = 2 * MINUTE;

/// What a standing approval allows. Its seal's subject is the device that signed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Terms {
    /// For people. What counts is `site`, as on a run's card.
    pub project: String,
    pub site: Digest,
    pub command: String,
}

/// The same, for a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Permit {
    /// Of the site, a line break, and the command.
    pub digest: Digest,
}

purposes!(Terms => "terms", Permit => "permit");

impl Terms {
    pub fn permit(&self) -> Permit {
        Permit {
            digest: Digest::of(format!("{}\n{}", self.site, self.command).as_bytes()),
        }
    }
}

/// It is named by its entry's digest.
#[derive(Clone, Debug)]
pub(super) struct Approval {
    by: MemberId,
    made: Millis,
    until: Millis,
    permits: BTreeMap<MemberId, Wrapped<Permit>>,
}

impl Roster {
    /// The approval by which this host may allow these terms now, and the device that signed it.
    pub fn approval_for(
        &self,
        terms: &Terms,
        host: &Keyring,
        invite: Option<&MemberId>,
        now: Millis,
    ) -> Option<(&Digest, &MemberId)> {
        let holder = self.holder(host.id(), invite);
        let wanted = terms.permit();
        let (id, approval) = self.approvals.iter().find(|(_, approval)| {
            let is_in_time =
                approval.made <= now.saturating_add(CLOCK_TOLERANCE) && now < approval.until;
            let is_its_host = holder.is_none() || holder == self.person_of(&approval.by);
            let opened = |permit: &Wrapped<Permit>| permit.open(host.seal_key(), self.fleet()).ok();
            is_in_time
                && is_its_host
                && approval
                    .permits
                    .get(host.id())
                    .and_then(opened)
                    .is_some_and(|permit| permit == wanted)
        })?;
        Some((id, &approval.by))
    }

    pub(super) fn add_approval(
        &mut self,
        id: Digest,
        by: MemberId,
        made: Millis,
        until: Millis,
        permits: BTreeMap<MemberId, Wrapped<Permit>>,
    ) -> Result<(), RosterError> {
        require(self.may_answer(&by), RosterError::Unknown)?;
        require(
            until <= made.saturating_add(MAX_APPROVAL_MS),
            RosterError::TooLong,
        )?;
        let in_force = self.approvals.values().filter(|approval| {
            approval.made <= made.saturating_add(CLOCK_TOLERANCE) && made < approval.until
        });
        require(in_force.count() < MAX_APPROVALS, RosterError::Full)?;
        self.approvals.insert(
            id,
            Approval {
                by,
                made,
                until,
                permits,
            },
        );
        Ok(())
    }

    /// For a device that has lost the right to answer, or become another person's. They do not come back with that right.
    pub(super) fn end_grants_by(&mut self, device: &MemberId) {
        self.approvals.retain(|_, approval| approval.by != *device);
        self.end_cover_by(device);
    }

    pub(super) fn revoke_approval(&mut self, id: &Digest) -> Result<(), RosterError> {
        require(self.approvals.remove(id).is_some(), RosterError::Unknown)
    }
}
