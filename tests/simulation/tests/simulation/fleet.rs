//! One real roster and its members' signed orders. Cryptography is slow in a debug build, so every schedule
//! uses the same names, and each distinct order is opened and each roster entry judged once.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use beckon_protocol::ids::{Digest, MemberId, RequestId, RunId};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::order::{Act, Order, Received};
use beckon_protocol::request::Choice;
use beckon_protocol::roster::{Action, Entry, Grant, Role, Roster};
use beckon_protocol::signed::{Header, Purpose, Signed};
use serde::Serialize;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

pub const OWNER: usize = 0;
pub const APPROVER: usize = 1;
pub const VIEWER: usize = 2;
pub const DEVICES: usize = 3;

/// An entry that the relay offers the host. Each follows the first roster, so one at most can be taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    OwnerDemotesApprover,
    OwnerRemovesApprover,
    ViewerPromotesItself,
    /// The first host was the team's. It becomes the owner's own, and so leaves the approver's scope.
    OwnerTakesTheHost,
    ApproverTakesTheHost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Address {
    /// With the first roster's head, as a device that ignores its demotion would send it.
    ThisHost,
    OtherHost,
    /// With the head that follows the approver's removal: the host may be behind that, or on another branch.
    AfterRemoval,
}

/// What a person did, which the checks hold against what the agent is told.
#[derive(Clone, Debug)]
pub struct Tap {
    pub device: usize,
    pub address: Address,
    pub run: RunId,
    pub request: RequestId,
    pub shown: String,
    pub choice: Choice,
}

pub struct Fleet {
    pub first: Arc<Roster>,
    after_removal: Roster,
    /// In the order of [`Change`].
    entries: [Signed<Entry>; 5],
    hosts: [Keyring; 2],
    devices: [Keyring; 3],
    orders: Memo<Option<Arc<Received>>>,
    rosters: Memo<Arc<Roster>>,
}

#[derive(Default)]
struct Memo<T>(Mutex<HashMap<String, T>>);

impl<T: Clone> Memo<T> {
    fn get(&self, key: String, make: impl FnOnce() -> T) -> T {
        self.0
            .lock()
            .unwrap()
            .entry(key)
            .or_insert_with(make)
            .clone()
    }
}

pub static FLEET: LazyLock<Fleet> = LazyLock::new(|| {
    let keyring = || Keyring::new(&Seed::random());
    let recovery = keyring();
    let mut first = Roster::found(&recovery, 0);
    let mut add = |grant| {
        let (link, member) = (first.invite(&recovery, grant, "", 0, 1).unwrap(), keyring());
        first
            .join_with(&Keyring::new(&link.seed), member.keys(), "", 0)
            .unwrap();
        member
    };
    let hosts = [Grant::Host; 2].map(&mut add);
    let devices = [Role::Owner, Role::Approver, Role::Viewer]
        .map(|role| add(Grant::Device { role, steer: false }));
    let people = [OWNER, APPROVER].map(|device| {
        let person = first.add_person(&recovery, "", false, 0).unwrap();
        let action = Action::Assign {
            id: devices[device].id().clone(),
            person: Some(person.clone()),
        };
        first.append(first.entry(&recovery, 0, action)).unwrap();
        person
    });
    let take_host = |by: usize| {
        let action = Action::Assign {
            id: hosts[0].id().clone(),
            person: Some(people[by].clone()),
        };
        first.entry(&devices[by], 0, action)
    };
    let set_role = |by: usize, device: usize, role| {
        first.entry(
            &devices[by],
            0,
            Action::SetRole {
                device: devices[device].id().clone(),
                role,
                steer: false,
            },
        )
    };
    let mut after_removal = first.clone();
    after_removal
        .expel(&devices[OWNER], devices[APPROVER].id(), 0)
        .unwrap();
    let removal = after_removal.entries().last().unwrap().clone();
    let entries = [
        set_role(OWNER, APPROVER, Role::Viewer),
        removal,
        set_role(VIEWER, VIEWER, Role::Owner),
        take_host(OWNER),
        take_host(APPROVER),
    ];
    let (orders, rosters) = (Memo::default(), Memo(Mutex::default()));
    Fleet {
        first: first.into(),
        after_removal,
        entries,
        hosts,
        devices,
        orders,
        rosters,
    }
});

fn encode(value: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(value).unwrap())
}

impl Fleet {
    pub fn host(&self) -> MemberId {
        self.hosts[0].id().clone()
    }

    pub fn device(&self, index: usize) -> MemberId {
        self.devices[index].id().clone()
    }

    /// In the first host's name, with no signature: the relay leaves those to members.
    pub fn as_if_signed<T: Purpose>(&self, payload: &T) -> Signed<T> {
        let fleet = Some(self.first.fleet().clone());
        let header = Header {
            alg: "ES256".into(),
            typ: T::PURPOSE.into(),
            kid: self.host(),
            fleet,
        };
        format!("{}.{}.", encode(&header), encode(payload)).into()
    }

    /// The tap's order as the first host opens it.
    pub fn order(&self, tap: &Tap) -> Option<Arc<Received>> {
        self.orders.get(format!("{tap:?}"), || {
            let host = self.hosts[usize::from(tap.address == Address::OtherHost)]
                .id()
                .clone();
            let head = if tap.address == Address::AfterRemoval {
                &self.after_removal
            } else {
                &self.first
            }
            .head();
            let digest = Digest::of(tap.shown.as_bytes());
            let act = Act::Answer {
                request: tap.request.clone(),
                digest,
                choice: tap.choice.clone(),
            };
            let order = Order {
                by: None,
                host,
                run: tap.run.clone(),
                head,
                act,
            };
            let parcel = order.send(&self.devices[tap.device], self.hosts[0].keys(), &self.first);
            Received::open(&parcel, &self.hosts[0], &self.first)
                .ok()
                .map(Arc::new)
        })
    }

    /// What a roster is once it has taken the change, or refused it.
    pub fn offer(&self, roster: &Roster, change: Change) -> Arc<Roster> {
        self.rosters
            .get(format!("{:?} {change:?}", roster.head()), || {
                let mut roster = roster.clone();
                _ = roster.extend(
                    self.first.head().len,
                    [self.entries[change as usize].clone()],
                );
                roster.into()
            })
    }
}
