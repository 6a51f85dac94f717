//! `vectors/rust.json`: this crate's output, which the web app's tests read too. Every later version must
//! still accept it. `BECKON_WRITE_VECTORS=1` writes it anew.

mod fleet;

use beckon_protocol::ids::{Digest, RequestId, RunId};
use beckon_protocol::keys::{Keys, Seed};
use beckon_protocol::order::{Act, Order, Parcel, Received};
use beckon_protocol::request::Choice;
use beckon_protocol::roster::link::{Link, RecoveryKey};
use beckon_protocol::roster::{Action, Entry, Grant, Label, Role, Roster, RosterError};
use beckon_protocol::seal::{Sealed, Sealer, Wrapped};
use beckon_protocol::signed::{SignatureError, Signed};
use fleet::*;
use serde_json::{Value, from_value, json};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/vectors/rust.json");

/// The action that `change` would append.
fn action(roster: &Roster, change: impl FnOnce(&mut Roster)) -> Action {
    let mut copy = roster.clone();
    change(&mut copy);
    copy.entries()[roster.entries().len()]
        .unverified()
        .unwrap()
        .action
}

fn make() -> Value {
    let Fleet {
        mut roster,
        recovery: replaced,
        host,
        owner,
        approver,
        viewer,
    } = Fleet::new();
    let old_label = Sealer::new(&roster, host.id()).seal(&Label {
        name: "before the removal".into(),
    });
    let (spent, removed) = (
        invite(&mut roster, &owner, device(Role::Owner)),
        Who::stranger(),
    );
    roster
        .join_with(&spent.ring, removed.ring.keys(), "lost", NOW)
        .unwrap();
    let revoked = invite(&mut roster, &removed, device(Role::Owner));
    roster.expel(&owner.ring, removed.id(), NOW).unwrap();
    let recovery = Who::stranger();
    roster
        .replace_recovery(&replaced.ring, recovery.ring.keys(), NOW)
        .unwrap();
    roster
        .invite(
            &owner.ring,
            device(Role::Viewer),
            "unused",
            NOW - 2,
            NOW - 1,
        )
        .unwrap();
    roster.renew_key(&owner.ring, NOW).unwrap();
    let (for_host, reusable) = (
        invite(&mut roster, &owner, Grant::Host),
        invite(&mut roster, &owner, Grant::Hosts { cap: 5 }),
    );
    let link = roster
        .invite(&owner.ring, device(Role::Viewer), "invite", NOW, LATER)
        .unwrap();
    let open = Who::new(link.seed.clone());

    let inviting = action(&roster, |roster| {
        _ = invite(roster, &owner, device(Role::Owner))
    });
    let joining = action(&roster, |roster| {
        roster
            .join_with(&open.ring, Who::stranger().ring.keys(), "new", NOW)
            .unwrap()
    });
    let removing = action(&roster, |roster| {
        roster.expel(&owner.ring, viewer.id(), NOW).unwrap()
    });
    let Action::Join {
        keys,
        label,
        rotation: Some(brought),
        ..
    } = joining.clone()
    else {
        panic!()
    };
    let Action::Remove {
        rotation: Some(rotation),
        ..
    } = removing.clone()
    else {
        panic!()
    };
    let join = |keys: &Keys, wrap, rotation| Action::Join {
        keys: keys.clone(),
        label: label.clone(),
        wrap,
        rotation,
    };
    let host_joining = join(&keys, None, None);
    let rejoining = join(removed.ring.keys(), None, Some(brought.clone()));
    let keeping_the_key = join(&keys, Some(brought.previous.clone()), None);
    let (mut to_its_link, mut not_to_the_owner) = (brought.clone(), brought.clone());
    to_its_link
        .wraps
        .insert(open.id().clone(), brought.previous.clone());
    not_to_the_owner.wraps.remove(owner.id());
    let rekeying = action(&roster, |roster| {
        roster.renew_key(&owner.ring, LATER + 1).unwrap()
    });
    let Action::Rekey {
        rotation: mut to_an_open_link,
    } = rekeying.clone()
    else {
        panic!()
    };
    to_an_open_link
        .wraps
        .insert(open.id().clone(), brought.previous.clone());
    let replacing = action(&roster, |roster| {
        roster
            .replace_recovery(&recovery.ring, Who::stranger().ring.keys(), NOW)
            .unwrap()
    });
    let Action::ReplaceRecovery {
        recovery: next,
        rotation: mut to_the_old,
    } = replacing.clone()
    else {
        panic!()
    };
    let reviving = Action::ReplaceRecovery {
        recovery: replaced.ring.keys().clone(),
        rotation: to_the_old.clone(),
    };
    to_the_old
        .wraps
        .insert(recovery.id().clone(), brought.previous.clone());
    let leaky_replacing = Action::ReplaceRecovery {
        recovery: next,
        rotation: to_the_old,
    };
    let remove = |who: &Who, rotation| Action::Remove {
        id: who.id().clone(),
        rotation,
    };
    let (mut leaky, mut stingy) = (rotation.clone(), rotation.clone());
    leaky
        .wraps
        .insert(viewer.id().clone(), rotation.previous.clone());
    stingy.wraps.remove(recovery.id());
    let promote = |who: &Who| Action::SetRole {
        device: who.id().clone(),
        role: Role::Owner,
        steer: true,
    };

    let by = |who: &Who, action: &Action| roster.entry(&who.ring, NOW, action.clone());
    let entry = |previous| Entry {
        previous,
        at: NOW,
        action: inviting.clone(),
        summary_key: None,
    };
    let (genuine, strangers) = (by(&owner, &inviting), by(&Who::stranger(), &inviting));
    let forged = format!(
        "{}.{}",
        genuine.as_str().rsplit_once('.').unwrap().0,
        strangers.as_str().rsplit_once('.').unwrap().1
    );
    use RosterError::*;
    let cases = [
        ("an owner invites", genuine, None),
        ("the recovery key invites", by(&recovery, &inviting), None),
        ("a device joins", by(&open, &joining), None),
        ("a host joins", by(&for_host, &host_joining), None),
        ("an owner removes a device", by(&owner, &removing), None),
        (
            "an owner removes a host",
            by(&owner, &remove(&host, None)),
            None,
        ),
        ("an owner promotes", by(&owner, &promote(&viewer)), None),
        ("an owner brings a new key", by(&owner, &rekeying), None),
        (
            "the recovery key is replaced",
            by(&recovery, &replacing),
            None,
        ),
        (
            "an approver brings a new key",
            by(&approver, &rekeying),
            Some(NotAnOwner),
        ),
        (
            "an owner replaces the recovery key",
            by(&owner, &replacing),
            Some(NotAnOwner),
        ),
        (
            "a replaced recovery key invites",
            by(&replaced, &inviting),
            Some(NotAnOwner),
        ),
        (
            "a replaced recovery key replaces",
            by(&replaced, &replacing),
            Some(NotAnOwner),
        ),
        (
            "a replaced recovery key comes back",
            by(&recovery, &reviving),
            Some(BadKeys),
        ),
        (
            "the new key goes to the old recovery key",
            by(&recovery, &leaky_replacing),
            Some(BadWraps),
        ),
        (
            "a device joins and keeps the key",
            by(&open, &keeping_the_key),
            Some(BadWraps),
        ),
        (
            "a device gives its link the new key",
            by(&open, &join(&keys, None, Some(to_its_link))),
            Some(BadWraps),
        ),
        (
            "a device leaves out an owner",
            by(&open, &join(&keys, None, Some(not_to_the_owner))),
            Some(BadWraps),
        ),
        (
            "a link's key goes into the chain",
            by(
                &owner,
                &Action::Rekey {
                    rotation: to_an_open_link,
                },
            ),
            Some(BadWraps),
        ),
        ("a stranger invites", strangers, Some(Unknown)),
        (
            "a signature is forged",
            forged.into(),
            Some(Signature(SignatureError::Forged)),
        ),
        ("a host invites", by(&host, &inviting), Some(NotAnOwner)),
        (
            "an approver promotes itself",
            by(&approver, &promote(&approver)),
            Some(NotAnOwner),
        ),
        (
            "a removed owner invites",
            by(&removed, &inviting),
            Some(NotAnOwner),
        ),
        ("an invite invites", by(&open, &inviting), Some(NotAnOwner)),
        (
            "a host is given a role",
            by(&owner, &promote(&host)),
            Some(Unknown),
        ),
        (
            "an owner signs a join",
            by(&owner, &joining),
            Some(NotAnOwner),
        ),
        (
            "a reusable invite signs a join",
            by(&reusable, &host_joining),
            Some(NotAnOwner),
        ),
        (
            "a host invite brings a device",
            by(&for_host, &joining),
            Some(BadWraps),
        ),
        (
            "a device joins with no key",
            by(&open, &host_joining),
            Some(BadWraps),
        ),
        (
            "an invite is spent twice",
            by(&spent, &joining),
            Some(InviteSpent),
        ),
        (
            "a removed owner's invite is used",
            by(&revoked, &joining),
            Some(InviteRevoked),
        ),
        (
            "an invite is used late",
            roster.entry(&open.ring, LATER + 1, joining.clone()),
            Some(InviteExpired),
        ),
        (
            "a removed device joins again",
            by(&open, &rejoining),
            Some(BadKeys),
        ),
        (
            "a device goes with no new key",
            by(&owner, &remove(&viewer, None)),
            Some(BadWraps),
        ),
        (
            "the new key goes to the removed device",
            by(&owner, &remove(&viewer, Some(leaky))),
            Some(BadWraps),
        ),
        (
            "the new key skips the recovery key",
            by(&owner, &remove(&viewer, Some(stingy))),
            Some(BadWraps),
        ),
        (
            "the recovery key is removed",
            by(&owner, &remove(&recovery, None)),
            Some(Unknown),
        ),
        (
            "a device is removed twice",
            by(&owner, &remove(&removed, Some(rotation))),
            Some(Removed),
        ),
        (
            "an entry is replayed",
            roster.entries()[1].clone(),
            Some(OutOfOrder),
        ),
        (
            "an entry has no link",
            Signed::new(&entry(None), &owner.ring, roster.fleet()),
            Some(OutOfOrder),
        ),
        (
            "an entry is for another fleet",
            Signed::new(
                &entry(Some(roster.head().hash)),
                &owner.ring,
                Fleet::new().roster.fleet(),
            ),
            Some(Signature(SignatureError::Misplaced)),
        ),
    ];
    let act = Act::Answer {
        request: RequestId::random(),
        digest: Digest::of("ä".as_bytes()),
        choice: Choice::Allow { rule: None },
    };
    let order = Order {
        by: None,
        host: host.id().clone(),
        run: RunId::random(),
        head: roster.head(),
        act,
    };
    let sandbox = Who::stranger();
    json!({
        "fleet": roster.fleet(),
        "head": roster.head(),
        "entries": roster.entries(),
        "seeds": {"recovery": recovery.seed, "host": host.seed, "owner": owner.seed, "removed": removed.seed},
        "ids": {"recovery": recovery.id(), "host": host.id(), "owner": owner.id(), "removed": removed.id(), "sandbox": sandbox.id()},
        "link_keys": roster.link_keys(),
        "device_link": Link::Invite(link).to_url("https://example.com/beckon"),
        "recovery_key": RecoveryKey { fleet: roster.fleet().clone(), seed: recovery.seed.clone() }.to_text(),
        "pass": roster.pass(&reusable.ring, sandbox.ring.keys()),
        "labels_by_host": [
            {"name": "before the removal", "sealed": old_label},
            {"name": "after it ✓", "sealed": Sealer::new(&roster, host.id()).seal(&Label { name: "after it ✓".into() })},
        ],
        "order_from_owner": {"order": order, "parcel": order.send(&owner.ring, host.ring.keys(), &roster)},
        "next_entries": Value::from_iter(cases.map(|(name, entry, refusal)| {
            json!({"name": name, "entry": entry, "refusal": refusal.map(|refusal| format!("{refusal:?}"))})
        })),
    })
}

fn check(vectors: &Value) {
    let roster =
        Roster::from_entries(from_value::<Vec<_>>(vectors["entries"].clone()).unwrap()).unwrap();
    assert_eq!(
        json!([roster.fleet(), roster.head()]),
        json!([vectors["fleet"], vectors["head"]])
    );
    for case in vectors["next_entries"].as_array().unwrap() {
        let mut copy = roster.clone();
        let refusal = copy
            .append(from_value(case["entry"].clone()).unwrap())
            .err();
        assert_eq!(
            json!(refusal.map(|refusal| format!("{refusal:?}"))),
            case["refusal"],
            "{}",
            case["name"]
        );
        assert_eq!(
            format!("{copy:?}") == format!("{roster:?}"),
            refusal.is_some(),
            "{}",
            case["name"]
        );
    }
    let who = |name: &str| Who::new(from_value::<Seed>(vectors["seeds"][name].clone()).unwrap());
    let host = who("host");
    for label in vectors["labels_by_host"].as_array().unwrap() {
        let sealed: Sealed<Label> = from_value(label["sealed"].clone()).unwrap();
        assert_eq!(
            sealed
                .open(&roster.reading_keys(&who("owner").ring).unwrap(), host.id())
                .unwrap()
                .name,
            label["name"]
        );
    }
    let parcel: Wrapped<Parcel> =
        from_value(vectors["order_from_owner"]["parcel"].clone()).unwrap();
    let verified = Received::open(&parcel, &host.ring, &roster)
        .unwrap()
        .verify(&roster, None, 0)
        .unwrap();
    assert_eq!(
        json!(verified.act()),
        vectors["order_from_owner"]["order"]["act"]
    );
    assert_eq!(
        json!(
            roster
                .check_pass(&from_value(vectors["pass"].clone()).unwrap())
                .unwrap()
                .id()
        ),
        vectors["ids"]["sandbox"]
    );
    assert!(
        matches!(Link::parse(vectors["device_link"].as_str().unwrap()), Ok((_, Link::Invite(link))) if link.matches(&roster))
    );
    assert_eq!(
        RecoveryKey::parse(vectors["recovery_key"].as_str().unwrap())
            .unwrap()
            .seed,
        who("recovery").seed
    );
}

#[test]
fn fresh_and_recorded_output_both_open_and_each_bad_entry_is_refused_for_its_reason() {
    let fresh = make();
    check(&fresh);
    if std::env::var_os("BECKON_WRITE_VECTORS").is_some() {
        std::fs::write(PATH, format!("{fresh:#}\n")).unwrap();
    }
    check(&serde_json::from_str(&std::fs::read_to_string(PATH).unwrap()).unwrap());
}

#[test]
fn what_version_1_wrote_is_judged_as_it_was_and_its_links_are_retired() {
    let vectors: Value = serde_json::from_str(include_str!("../vectors/rust-v1.json")).unwrap();
    check(&vectors);
    let mut roster =
        Roster::from_entries(from_value::<Vec<_>>(vectors["entries"].clone()).unwrap()).unwrap();
    let Ok((_, Link::Invite(link))) = Link::parse(vectors["device_link"].as_str().unwrap()) else {
        panic!()
    };
    let (link, owner) = (
        Who::new(link.seed),
        Who::new(from_value(vectors["seeds"]["owner"].clone()).unwrap()),
    );
    let links_keys = roster.reading_keys(&link.ring).unwrap();
    let opens_news = |roster: &Roster| {
        Sealer::new(roster, owner.id())
            .seal(&Label {
                name: "news".into(),
            })
            .open(&links_keys, owner.id())
            .is_ok()
    };

    let mut spent_here = roster.clone();
    spent_here
        .join_with(&link.ring, Who::stranger().ring.keys(), "new", NOW)
        .unwrap();
    assert!(!opens_news(&spent_here));

    let joining = vectors["next_entries"]
        .as_array()
        .unwrap()
        .iter()
        .find(|case| case["name"] == "a device joins");
    roster
        .append(from_value(joining.unwrap()["entry"].clone()).unwrap())
        .unwrap();
    assert!(opens_news(&roster) && roster.has_dead_link(NOW));
    roster.renew_key(&owner.ring, NOW).unwrap();
    assert!(!opens_news(&roster) && !roster.has_dead_link(NOW));
}

#[test]
fn links_and_recovery_keys_are_read_as_chats_and_terminals_leave_them() {
    let vectors: Value = serde_json::from_str(include_str!("../vectors/pasted.json")).unwrap();
    for (cases, original) in [("links", "link"), ("recovery_keys", "recovery_key")] {
        for case in vectors[cases].as_array().unwrap() {
            let text = case["text"].as_str().unwrap();
            let read = match cases {
                "links" => Link::parse(text).map(|(relay, link)| link.to_url(&relay)),
                _ => RecoveryKey::parse(text).map(|key| key.to_text()),
            };
            let expected = if case["refusal"].is_null() {
                &vectors[original]
            } else {
                &case["refusal"]
            };
            assert_eq!(
                read.unwrap_or_else(|error| format!("{error:?}")),
                *expected,
                "{}",
                case["name"]
            );
        }
    }
}
