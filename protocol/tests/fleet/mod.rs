//! A fleet with one of everything.
#![allow(dead_code, reason = "each test file uses its own part")]

use beckon_protocol::ids::MemberId;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::{Grant, Role, Roster};

pub const NOW: u64 = 1_800_000_000_000;
pub const LATER: u64 = NOW + 600_000;

pub fn device(role: Role) -> Grant {
    Grant::Device { role, steer: false }
}

pub struct Who {
    pub seed: Seed,
    pub ring: Keyring,
}

impl Who {
    pub fn new(seed: Seed) -> Self {
        Self {
            ring: Keyring::new(&seed),
            seed,
        }
    }

    pub fn stranger() -> Self {
        Self::new(Seed::random())
    }

    pub fn id(&self) -> &MemberId {
        self.ring.id()
    }
}

pub fn invite(roster: &mut Roster, by: &Who, grant: Grant) -> Who {
    Who::new(
        roster
            .invite(&by.ring, grant, "invite", NOW, LATER)
            .unwrap()
            .seed,
    )
}

pub fn add(roster: &mut Roster, by: &Who, grant: Grant, name: &str) -> Who {
    let (invite, newcomer) = (invite(roster, by, grant), Who::stranger());
    roster
        .join_with(&invite.ring, newcomer.ring.keys(), name, NOW)
        .unwrap();
    newcomer
}

pub struct Fleet {
    pub roster: Roster,
    pub recovery: Who,
    pub host: Who,
    pub owner: Who,
    pub approver: Who,
    pub viewer: Who,
}

impl Fleet {
    pub fn new() -> Self {
        let recovery = Who::stranger();
        let mut roster = Roster::found(&recovery.ring, NOW);
        let host = add(&mut roster, &recovery, Grant::Host, "laptop");
        let owner = add(&mut roster, &recovery, device(Role::Owner), "phone");
        let approver = add(&mut roster, &owner, device(Role::Approver), "tablet");
        let viewer = add(&mut roster, &owner, device(Role::Viewer), "wall");
        Self {
            roster,
            recovery,
            host,
            owner,
            approver,
            viewer,
        }
    }
}
