//! One real roster and its members' signed orders. Sealing is slow in a debug build, so every schedule
//! uses the same names, and each distinct order is made once.

use beckon_protocol::ids::{Digest, RequestId, RunId};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::order::{Act, Order, Received};
use beckon_protocol::request::Choice;
use beckon_protocol::roster::{Grant, Role, Roster};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

pub const OWNER: usize = 0;
pub const APPROVER: usize = 1;
pub const DEVICES: [&str; 3] = ["owner", "approver", "viewer"];

pub struct Fleet {
    /// As it starts, with the approver made a viewer, and with the approver removed.
    pub rosters: [Roster; 3],
    host: Keyring,
    devices: [Keyring; 3],
    orders: Mutex<HashMap<String, Arc<Received>>>,
}

/// What a person did, which the checks hold against what the agent is told.
#[derive(Clone, Debug)]
pub struct Tap {
    pub device: usize,
    pub run: RunId,
    pub request: RequestId,
    pub shown: String,
    pub choice: Choice,
}

pub static FLEET: LazyLock<Fleet> = LazyLock::new(|| {
    let keyring = || Keyring::new(&Seed::random());
    let recovery = keyring();
    let mut first = Roster::found(&recovery, 0);
    let mut add = |grant| {
        let (link, member) = (first.invite(&recovery, grant, "", 0, 1).unwrap(), keyring());
        first.join_with(&Keyring::new(&link.seed), member.keys(), "", 0).unwrap();
        member
    };
    let host = add(Grant::Host);
    let devices = [Role::Owner, Role::Approver, Role::Viewer].map(|role| add(Grant::Device { role, steer: false }));
    let mut demoted = first.clone();
    demoted.set_role(&devices[OWNER], devices[APPROVER].id(), Role::Viewer, false, 0).unwrap();
    let mut removed = demoted.clone();
    removed.expel(&devices[OWNER], devices[APPROVER].id(), 0).unwrap();
    Fleet { rosters: [first, demoted, removed], host, devices, orders: Mutex::default() }
});

impl Fleet {
    /// Every order names the first roster, as that of a device which ignores its demotion would.
    pub fn order(&self, tap: &Tap) -> Arc<Received> {
        let make = || {
            let (roster, digest) = (&self.rosters[0], Digest::of(tap.shown.as_bytes()));
            let act = Act::Answer { request: tap.request.clone(), digest, choice: tap.choice.clone() };
            let order = Order { host: self.host.id().clone(), run: tap.run.clone(), head: roster.head(), act };
            let parcel = order.send(&self.devices[tap.device], self.host.keys(), roster);
            Arc::new(Received::open(&parcel, &self.host, roster).unwrap())
        };
        self.orders.lock().unwrap().entry(format!("{tap:?}")).or_insert_with(make).clone()
    }
}
